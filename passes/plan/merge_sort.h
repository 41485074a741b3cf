/* A stable sort along the last dim, made of maps. */
#ifndef POLC_PASSES_PLAN_MERGE_SORT_H
#define POLC_PASSES_PLAN_MERGE_SORT_H

#include "passes/plan/formula.h"

/* Sorted runs of `width`, one after another along the last dim. */
typedef struct {
    Tensor keys, positions;
    int64_t width;
} Runs;

/* One run, of the first `kept` of the keys, which are in memory. Those of a bounded dim are
 * followed by keys that none goes after. */
Runs merge_sort(Lowering *l, const Tensor *keys, int64_t kept, bool descending);

/* Whether the integer key at the point's own place is the last of those that equal it. */
int ends_its_ties(Formula f, const Tensor *sorted_keys);

#endif
