/* A machine, as a back end describes it to the planner: what it can do, what that costs, and
 * which schedules are worth trying on it. */
#ifndef POLC_IR_PLAN_TARGET_H
#define POLC_IR_PLAN_TARGET_H

#include "ir/plan/plan.h"

/* What an entry may have, that some schedules exist for. */
typedef enum {
    HAS_RECURRENCE = 1 << 0,  /* A matmul within a scan. */
    HAS_MEMBERS = 1 << 1,     /* A batch of matmuls. */
    HAS_LARGE_BATCH = 1 << 2, /* A matmul over enough rows to give each SM a piece. */
} EntryTrait;

typedef struct {
    Schedule schedule;
    unsigned needs;  /* The EntryTraits without which it is not worth planning. */
    bool on_request; /* Tried only if it is asked for by name. */
} Candidate;

typedef struct {
    double modelled_us; /* Of one call. Never a measurement. */
    double rank;        /* The lowest wins. It also counts what the model leaves out. */
} Price;

typedef struct Target Target;

struct Target {
    Devices device;
    const Candidate
        *candidates; /* The first is the base of a schedule that a file gives in part. */
    int candidate_count;
    const Schedule *init_schedule;

    /* The most local memory that a tile may use. What does not fit stays in scratch. */
    int64_t local_bytes;
    /* Enough of its speed to tell a long loop from a short one. Zeros if a call never pauses. */
    double kernel_nanoseconds, work_per_nanosecond;
    /* It divides a task of one kernel along whichever axes suit it, and ignores the tiles. */
    bool divides_lone_kernels;
    /* It reads a matrix of so many elements faster in whole rows than in strips. 0 for never. */
    int64_t streamed_elements;
    /* A matmul with up to so many columns may run faster as a sum of products. */
    int few_columns;
    /* Whether it runs a KERNEL_SORT. If not, a sort becomes maps that merge longer and longer runs.
     */
    bool sorts;
    /* The most elements that a worker should take a running sum through, or 0 for any number. */
    int64_t longest_run;
    /* It has so many workers that a long scatter or running product is worth several passes. */
    bool divides_ordered_work;
    /* So many random draws are faster apart from the costly ops that follow them. 0 for never. */
    int64_t lone_draws;
    /* Whether its library can take the operands. NULL if it has none. */
    bool (*library_accepts)(const Kernel *matmul);
    /* The width of the panels that it wants a right operand in, or 0. They would serve so many
     * `runs` of the matmul: UNLIMITED if they are kept between calls. NULL if it never wants any.
     */
    int (*pack_panel)(const Target *target, const Kernel *matmul, int64_t runs);
    /* The local memory that it wants for itself in a tiled task. NULL for none. */
    int64_t (*workspace_bytes)(const Target *target, const Task *task);

    /* The cheapest rows for a tile of `task`, which would like so much local memory for each. */
    int64_t (*tile_rows)(Compiler *c, const Target *target, const Schedule *schedule,
                         const Task *task, int64_t local_bytes_per_row);
    /* Whether it is cheaper for every worker to run this than to wait. NULL for never. */
    bool (*accepts_prologue)(Compiler *c, const Target *target, const Task *prologue);
    Price (*price)(Compiler *c, const Target *target, const EntryPlan *plan);

    const void *machine; /* The back end's own. */
};

#endif
