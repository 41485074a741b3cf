/* What lowering must know ahead of time about how each node is used. */
#ifndef POLC_PASSES_PLAN_USES_H
#define POLC_PASSES_PLAN_USES_H

#include "ir/graph.h"

typedef struct {
    /* Element-wise, and computed inside the one kernel that uses it; or a concat, whose parts go
     * straight into the one concat that uses it. */
    bool is_inlined;
    bool needs_snapshot; /* A read that is still in use when its state is next written. */
    bool ends_base;      /* A scatter that is the last use of a carry, or of another scatter. */
    /* Of a scan, by result: whether a kernel can read it as it lies. An output cannot, nor can a
     * reshape that merges its steps or its last axis with another, unless the steps are outermost.
     */
    bool *is_read_in_place;
} NodeUse;

/* One for each node id. */
const NodeUse *analyse_uses(Compiler *c, const Program *program, const Entry *entry);

#endif
