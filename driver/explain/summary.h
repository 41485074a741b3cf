/* Facts about a plan, for `polc explain` and `polc bench`. */
#ifndef POLC_DRIVER_EXPLAIN_SUMMARY_H
#define POLC_DRIVER_EXPLAIN_SUMMARY_H

#include "codegen/artifact/unit.h"

typedef VEC(const Kernel *) KernelList;

/* A stage of tasks, or a sum over the ranks. */
typedef struct {
    const Stage *stage;
    int64_t repeats; /* By enclosing loops. */
    bool is_prepare, is_conditional;
} ListedStage;

typedef VEC(ListedStage) StageList;

/* In order, those of `prepare` first. A stage's position here is its index at run time. */
StageList list_stages(Compiler *c, const EntryPlan *plan);
KernelList task_kernels(Compiler *c, const Task *task);
KernelList stage_kernels(Compiler *c, const Stage *stage);

/* The user's lines behind kernels, such as "sac.ir:18-19,34". */
const char *source_lines(Compiler *c, const Kernel *const *kernels, int count);
const char *stage_label(Compiler *c, const ListedStage *listed);
const char *launch_label(Compiler *c, const CudaLaunchReport *launch);
/* "matmul", "reduce", "map" or "pack". */
const char *kernel_kind_name(const Kernel *kernel);
const char *state_role_name(StateRole role);

/* Of one call. Those of a back end that the artifact lacks are 0. */
typedef struct {
    int64_t cuda_launches, cpu_barriers, matmul_flops, scratch_bytes;
} EntryTotals;

EntryTotals entry_totals(const Unit *unit, int entry);

#endif
