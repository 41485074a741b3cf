/* Where a call can go wrong, and how a fault word says so.
 *
 * Raising a fault takes the maximum of its word and a mark that holds the site and the index. So
 * the earliest site wins, with its largest bad index, whatever the order of threads. */
#ifndef POLC_IR_FAULTS_H
#define POLC_IR_FAULTS_H

#include "base/numbers.h"
#include "ir/graph.h"

enum { FAULT_INDEX_BITS = 44, FAULT_SITE_LIMIT = (1 << (63 - FAULT_INDEX_BITS)) - 1 };

/* An index that is further from zero is reported as this one. */
static const int64_t FAULT_LARGEST_INDEX = (INT64_C(1) << (FAULT_INDEX_BITS - 1)) - 1;

static inline int64_t fault_mark(int site, int64_t index) {
    return ((int64_t)(FAULT_SITE_LIMIT - site) << FAULT_INDEX_BITS) +
           max_i64(-FAULT_LARGEST_INDEX, min_i64(index, FAULT_LARGEST_INDEX));
}

/* Lists the nodes that can raise a fault, in program order, and gives each its `site`. */
void number_fault_sites(Compiler *c, Program *program);
/* The dimension that a node's indices point into. It has size 0 for a `require`. */
Dim indexed_dim(const Node *node);

#endif
