/* A block's steps, grouped between as few barriers as their use of memory allows. Small kernels of
 * one interval go to different warps, so their latencies overlap. */
#ifndef POLC_CODEGEN_CUDA_SCHEDULE_INTERVALS_H
#define POLC_CODEGEN_CUDA_SCHEDULE_INTERVALS_H

#include "codegen/cuda/schedule/tiling.h"

typedef struct {
    const Buffer *buffer;
    bool writes;
} Use;

typedef VEC(Use) Uses;

/* What a kernel that can raise a fault is taken to write, though it has no access for that. */
extern const Buffer fault_words;

bool kernel_can_fault(const Kernel *kernel);
void collect_uses(Compiler *c, const Steps *steps, Uses *uses);
/* Whether one of `uses` shares memory with `use`, and either of the two writes. */
bool uses_conflict(const Uses *uses, Use use);

typedef struct {
    const Step *control; /* A loop or a branch, which has its interval to itself; or NULL. */
    VEC(Tiling) kernels;
    Uses uses;
    int next_warp;
} Interval;

typedef VEC(Interval) Intervals;

/* The steps are within the setting's task. `loop` is NULL unless they are that loop's body. */
Intervals group_intervals(Compiler *c, const Steps *steps, const Control *loop, Setting setting);
/* What one block takes for its tile of a task. */
Cost task_cost(Compiler *c, const Task *task, CudaPrecision precision);

#endif
