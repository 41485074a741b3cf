/* What the planner's steps share while they work on one entry. planner.c gives their order. */
#ifndef POLC_PASSES_PLAN_CONTEXT_H
#define POLC_PASSES_PLAN_CONTEXT_H

#include "ir/plan/target.h"

typedef struct BufferUsers BufferUsers;
typedef struct Unit Unit;

typedef struct {
    Compiler *compiler;
    const Program *program;
    const Constants *constants;
    const Target *target;
    const Schedule *schedule;
    EntryPlan *plan;
    Buffer *fault_words[FAULT_COUNT]; /* Those that the entry itself reads. */
    Buffer *ranks;      /* Stands for the other ranks, so that collectives keep their order. */
    Buffer *pauses;     /* Likewise keeps writes to state on their side of a pause. Or NULL. */
    BufferUsers *users; /* Working memory of the dependence analysis. */
    Unit *controls;     /* By step id: the loops and branches that it has described. */
    int control_count;
} Planner;

Buffer *buffer_new(Planner *p, Space space, Dtype dtype, int64_t elements);
/* Gives the kernel its id, and makes it the last of `steps`. */
void append_kernel(Planner *p, Steps *steps, Kernel *kernel);
/* The steps of a list that is not yet staged. An empty list gains its one task. */
Steps *unstaged_steps(Planner *p, Stages *stages);

/* Kernels in program order, with views turned into strides. */
void lower_entry(Planner *p);
/* Makes long loops pause every few milliseconds. */
void add_pauses(Planner *p);
/* Cuts long sums into pieces that run in parallel. */
void split_sums(Planner *p);
/* Says of each matmul whether it shares tiles of rows, stands alone, or goes to the library. */
void place_matmuls(Planner *p);
/* Makes large copies of small sources again, rather than keeping them. */
void repeat_expansions(Planner *p);
/* Gives each kernel the axis along which it lines up with its neighbours. */
void infer_row_axes(Planner *p);
/* Gives a map with few rows more and shorter ones, where its axes allow. */
void refine_rows(Planner *p);
/* Copies right operands into the panels that the target wants. */
void pack_operands(Planner *p);
/* Merges kernels that visit the same points, and drops the stores that this makes dead. */
void fuse_kernels(Planner *p);
/* Leaves unread each stored multiple of a value that is stored too. */
void rescale_loads(Planner *p, const Steps *steps);
/* Moves maps into the loop of maps beside them, and fuses them there. */
void join_loops(Planner *p);
/* Gives random bits a map of their own, where costly work follows them. */
void separate_draws(Planner *p);
/* Groups steps into tasks and stages, with as few barriers as their dependences allow. */
void form_stages(Planner *p);
/* Merges each stage that does little into the next, as far as the target accepts prologues. */
void fold_small_stages(Planner *p);
/* Takes a large batch's pieces through their tiles in passes, and adds up their weight gradients.
 */
void divide_into_passes(Planner *p);
/* Gives each tile one member of an ensemble, in the tasks that keep them apart. */
void separate_members(Planner *p);
/* Takes runs of maps through a large tile in strips. */
void divide_into_strips(Planner *p);
/* Sizes the tiles, and moves what never leaves one into local memory. */
void tile_tasks(Planner *p);
/* Fixes the offsets of scratch, which stages reuse, and of the cache. */
void place_buffers(Planner *p);

#endif
