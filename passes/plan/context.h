/* What the planning passes share while they work on one entry, and the passes in their order. */
#ifndef POLC_PASSES_PLAN_CONTEXT_H
#define POLC_PASSES_PLAN_CONTEXT_H

#include "ir/plan/target.h"

typedef struct BufferUsers BufferUsers;

typedef struct {
    Compiler *compiler;
    Plan *plan;
    const Entry *entry;
    const Target *target;
    VEC(Buffer *) buffers;
    int kernel_count;
    Buffer *fault_words[FAULT_COUNT]; /* Those that the entry itself reads. */
    Buffer *ranks;      /* Stands for the other ranks, so that collectives keep their order. */
    BufferUsers *users; /* Working memory of the dependence analysis. */
} Planner;

Buffer *buffer_new(Planner *p, Space space, Dtype dtype, int64_t elements);

typedef struct {
    Steps prepare, steps;
    bool writes_state;
} Lowered;

/* Kernels in program order, with views turned into strides. */
Lowered lower_entry(Planner *p);
/* Makes large copies of small sources again, rather than keeping them. */
void repeat_expansions(Planner *p, Steps *steps);
/* Gives each kernel the axis along which it lines up with its neighbours. */
void infer_row_axes(Planner *p, const Steps *steps);
/* Merges kernels that visit the same points, and drops the stores that this makes dead. */
void fuse_kernels(Planner *p, Steps *steps);
/* Groups steps into tasks and stages, with as few barriers as their dependences allow. */
Stages schedule_steps(Planner *p, const Steps *steps);
/* Merges each stage that does little into the next, as far as the target accepts prologues. */
void fold_small_stages(Planner *p, Stages *stages);
/* Sizes the tiles, and moves what never leaves one into local memory. Returns the most used. */
int64_t tile_tasks(Planner *p, const Stages *stages);
/* Places the buffers of a space, reusing memory between stages. Returns the size of the space. */
int64_t place_scratch(Planner *p, const Stages *stages);
int64_t place_cache(Planner *p);

#endif
