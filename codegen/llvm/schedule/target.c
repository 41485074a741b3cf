/* The CPU as the planner sees it, and the schedules that it offers. */
#include "codegen/llvm/schedule/staging.h"
#include "codegen/llvm/schedule/tiles.h"

enum {
    LOCAL_BYTES = 16 << 20, /* Even beyond the cache, it is warmer than scratch. */
    /* 1 MiB of floats, which no core's own cache holds beside a tile's activations. */
    UNCACHED_WEIGHTS = 256 << 10,
    /* The price's core: two vector multiply-adds a cycle, at 2.5 GHz. */
    VECTORS_PER_US = 2 * 2500,
};

/* clang-format off */
#define DEFAULTS                                                                                   \
    .tile_weights = UNCACHED_WEIGHTS,                                                              \
    .loop_weights = UNCACHED_WEIGHTS, /* On Zen 3 the two ways tie from 1 to 4 MiB. */             \
    .whole_sum_weights = UNCACHED_WEIGHTS,                                                         \
    .shortest_piece = 192,            /* Its operands stay in L2, and outweigh its result. */      \
    .members_as_rows = 8,             /* As many tiles as rows give, and 10% faster on Zen 3. */   \
    .member_rows = 1024,              /* A member's activations still mostly stay in L2. */        \
    .members_apart = 4,               /* Twin critics' weights fit L2 together. */                 \
    .repeats_expansions = true,                                                                    \
    .maps_join_loops = true,                                                                       \
    .serial_work = 200000,            /* From polc tune on Zen 3, on one thread and on two. */     \
    .tile_work = TILE_WORK,                                                                        \
    .tile_rows = 32,                  /* Eight register tiles for each fetch of a panel. */        \
    .task_tiles = 8,                  /* With halved tiles, work for 16 threads. */                \
    .cached_bytes = 384 << 10         /* Three quarters of the smallest L2 in use. */
/* clang-format on */

static const Candidate candidates[] = {
    {{"rows", DEFAULTS}},
    /* These two force what the first does only for large models, to compare it and to test it. */
    {{"stepwise", DEFAULTS, .loop_weights = 0}, .on_request = true},
    {{"members", DEFAULTS, .members_as_rows = 4, .members_apart = 2}, .on_request = true},
};

static void add_work(Kernel *kernel, int64_t repeats, void *total) {
    *(double *)total += (double)repeats * (double)kernel_cost(kernel);
}

/* On one thread, since a plan must not depend on how many there are. */
static Price price(Compiler *c, const Target *target, const EntryPlan *plan) {
    (void)c;
    const InstructionSet *isa = target->machine;
    double work = 0;
    stages_visit(&plan->stages, add_work, &work);
    double us = work / VECTORS_PER_US / isa->lanes;
    return (Price){us, us};
}

Target describe_cpu(const InstructionSet *isa) {
    return (Target){.device = ON_CPU,
                    .candidates = candidates,
                    .candidate_count = COUNT(candidates),
                    .init_schedule = &candidates[0].schedule,
                    .local_bytes = LOCAL_BYTES,
                    .streamed_elements = BEYOND_L2,
                    .few_columns = isa->lanes / 2,
                    .sorts = true,
                    .lone_draws = 1024, /* A quarter faster on Ice Lake. */
                    .kernel_nanoseconds = 4,
                    .work_per_nanosecond = 4,
                    .pack_panel = pack_panel,
                    .workspace_bytes = workspace_bytes,
                    .tile_rows = tile_rows,
                    .price = price,
                    .machine = isa};
}
