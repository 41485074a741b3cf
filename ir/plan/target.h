/* What the planner needs to know about a machine. Each back end fills one in. */
#ifndef POLC_IR_PLAN_TARGET_H
#define POLC_IR_PLAN_TARGET_H

#include "ir/plan/plan.h"

typedef struct Target Target;

struct Target {
    /* The most local memory that a tile may use. What does not fit stays in scratch. */
    int64_t local_bytes;
    /* Up to this kernel_work, dependent kernels run on one worker instead of waiting at barriers.
     */
    int64_t serial_work;
    /* Whether to copy the patches of a convolution again for its gradient, rather than keep them.
     */
    bool repeats_expansions;
    /* A kernel is not cut into fewer tiles than this just to share them with another. May be 0. */
    int64_t fewest_tiles;
    /* Asked of each matmul, before fusion gives it an epilogue. */
    Placement (*place_matmul)(const Target *target, const Kernel *matmul);
    /* Whether a matmul with a long k is better not split into partial sums. May be NULL. */
    bool (*keeps_sum_whole)(const Target *target, const Kernel *matmul);
    /* The panel width to pack a matmul's right operand to, or 0 to leave it. `is_free` says that
     * this would happen between calls. May be NULL. */
    int (*pack_panel)(const Target *target, const Kernel *matmul, bool is_free);
    /* Rows in a tile of `task`, given the local memory that it would like for each row. */
    int64_t (*tile_rows)(const Target *target, const Task *task, int64_t local_bytes_per_row);
    /* The local memory that the back end wants for itself in a tiled task. May be NULL. */
    int64_t (*workspace_bytes)(const Target *target, const Task *task);
    /* Whether it is better for every worker to run this than to wait at a barrier. May be NULL. */
    bool (*accepts_prologue)(const Target *target, const Task *prologue);
    /* If positive, stages are arranged in the hope that up to this kernel_work is accepted. */
    int64_t prologue_work;
    const void *context; /* The back end's own. */
};

#endif
