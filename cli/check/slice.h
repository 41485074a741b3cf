/* The part of an entry that some of its values depend on, so that the reference can run it alone.
 */
#ifndef POLC_CLI_CHECK_SLICE_H
#define POLC_CLI_CHECK_SLICE_H

#include "ir/graph.h"

/* Where a node stands in its entry. */
typedef struct {
    const Node *owner; /* The `if` or the scan around it, or NULL. */
    int arm;           /* Which of the owner's regions. */
    int position;      /* In program order. Nodes within one scan share that of the scan. */
} Standing;

typedef struct {
    Compiler *compiler;
    const Entry *entry;
    Standing *standings; /* By id. */
    Nodes *writes;       /* By state. */

    bool *wanted; /* By id. */
    VEC(const Node *) nodes;
    bool stops_at_floats;
} Slice;

/* An empty slice. */
Slice slice_new(Compiler *c, const Program *program, const Entry *entry);
void slice_clear(Slice *slice);
/* Adds the node, and all that it depends on. */
void slice_add(Slice *slice, const Node *node);

/* Roughly what the reference takes, in elements of an element-wise op: a nanosecond or so each. */
int64_t slice_work(const Slice *slice);
int64_t entry_work(const Entry *entry);

#endif
