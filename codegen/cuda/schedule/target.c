/* The GPU as the planner sees it, and the schedules that it offers. No number here has been
 * measured on a card. */
#include "codegen/cuda/schedule/launch.h"

#include "base/numbers.h"

enum {
    OLDER_SHARED_BYTES = 64 << 10, /* What a block can have on sm_75. */
    PROLOGUE_BYTES = 20 << 10,     /* Of those: the statistics of a few thousand rows. */
    PROLOGUE_WORK = 1 << 18,       /* More would take a block longer than a launch, in any case. */
    TILE_ROW_LIMIT = 4 * THREADS,  /* A longer tile only makes each thread loop. */
    REUSING_ROWS = 16,             /* Fewer rows wait on L2 for the weights. */
    /* What several launches must gain over one. So short a call mostly waits for the host, which
     * takes longer to submit a chain. */
    CHAIN_HANDICAP = 3 * CYCLES_PER_US / 2,
    /* 128 KiB, which an SM gets from L2 in about the time of a launch. */
    LAUNCH_WEIGHTS = 32 << 10,
};

/* clang-format off */
#define DEFAULTS                                                                                   \
    .tile_weights = UNLIMITED,                                                                     \
    .loop_weights = UNLIMITED,                                                                     \
    .gradients_alone = true,     /* Their long sums suit tiles of their own. */                    \
    .library_work = 1 << 28,     /* About 10 us, beside which the lost epilogue is little. */      \
    .library_extent = 128,       /* The side of cuBLAS's own tiles. */                             \
    .async_copies = true,        /* Where the cost model finds that they win. */                   \
    .shortest_piece = 192,       /* A few rounds of a block's staged loads. */                     \
    .whole_sum_weights = UNLIMITED,                                                                \
    .members_as_rows = UNLIMITED,                                                                  \
    .member_rows = TILE_ROW_LIMIT,                                                                 \
    .members_apart = UNLIMITED,                                                                    \
    .serial_work = 16 * THREADS, /* A block is through with it in a fraction of a launch. */       \
    .fewest_tiles = 32,          /* A quarter of the SMs. */                                       \
    .rival_tasks = 1
/* clang-format on */

/* Worth a launch if a block can do it in about that time. */
#define WITH_PROLOGUES .prologue_work = (128 * THREADS)
/* One block does all that is small, to save launches at the price of idle SMs. */
#define SERIAL(work) .serial_work = (work), .fewest_tiles = 0

/* Splitting a step's sum would add a kernel to each step. */
#define STEPWISE(weights)                                                                          \
    WITH_PROLOGUES, .loop_weights = (weights), .tile_weights = LAUNCH_WEIGHTS,                     \
        .whole_sum_weights = LAUNCH_WEIGHTS

static const Candidate candidates[] = {
    /* Narrow layers: a block takes rows through the whole step, so launches are fewest. */
    {{"rows", DEFAULTS, WITH_PROLOGUES}},
    /* The same for an actor and twin critics, whose tasks share each launch. */
    {{"rows", DEFAULTS, WITH_PROLOGUES, .rival_tasks = 3}},
    {{"serial", DEFAULTS, SERIAL(512 << 10)}},
    /* Wide layers are cut up by themselves, and the narrow ones between them stay in rows. */
    {{"mixed", DEFAULTS, WITH_PROLOGUES, .tile_weights = LAUNCH_WEIGHTS, .rival_tasks = 2}},
    {{"mixed", DEFAULTS, SERIAL(128 << 10), .tile_weights = LAUNCH_WEIGHTS, .rival_tasks = 2}},
    /* Wide layers and few rows: each matmul has the whole GPU. */
    {{"layers", DEFAULTS, .tile_weights = 0}},
    /* A cell whose weights fit no SM: split its columns over all, and pay launches at each step. */
    {{"stepwise", DEFAULTS, STEPWISE(0), .step_tiles = SM_COUNT}, HAS_RECURRENCE},
    /* A long sum with few results needs splitting too, and small kernels may share their tiles. */
    {{"stepwise", DEFAULTS, STEPWISE(0), .whole_sum_weights = UNLIMITED}, HAS_RECURRENCE},
    /* A cell with wide and narrow layers, as in a world model. */
    {{"mixed", DEFAULTS, STEPWISE(LAUNCH_WEIGHTS)}, HAS_RECURRENCE},
    /* Many small networks: a block takes one through its whole step, optimizer included. */
    {{"members", DEFAULTS, WITH_PROLOGUES, .members_as_rows = 4, .gradients_alone = false},
     HAS_MEMBERS},
    /* A few of them: a block takes rows of one, and fetches only that one's weights. */
    {{"members", DEFAULTS, WITH_PROLOGUES, .members_apart = 2}, HAS_MEMBERS},
    /* A large batch: a block keeps a few rows' activations on chip, and adds up their gradients. */
    {{"passes", DEFAULTS, WITH_PROLOGUES, .gradients_alone = false, .pass_rows = WARP},
     HAS_LARGE_BATCH},
    /* For comparisons: cuBLAS gets every matmul that it can take. */
    {{"cublas", DEFAULTS, .loop_weights = 0, .tile_weights = 0, .library_work = 0,
      .library_extent = 1},
     .on_request = true},
};

/* `init` runs once, so it only has to compile quickly. */
static const Schedule init_schedule = {"serial", DEFAULTS, SERIAL(128 << 10)};

static CudaPrecision precision_of(const Target *target) {
    return ((const CudaMachine *)target->machine)->precision;
}

static int64_t tile_rows(Compiler *c, const Target *target, const Schedule *schedule,
                         const Task *task, int64_t local_bytes_per_row) {
    double sms = (double)SM_COUNT / (double)schedule->rival_tasks;
    int64_t fitting = target->local_bytes / max_i64(local_bytes_per_row, 1);
    /* Tiles too large for shared memory still beat tiles too small to reuse a weight. */
    int64_t most = min_i64(max_i64(fitting, REUSING_ROWS), TILE_ROW_LIMIT);
    int64_t best = 0;
    double best_cycles = 0;
    for (int64_t rows = 1; rows <= most && rows < 2 * task->rows; rows *= 2) {
        Task trial = *task;
        trial.tile_rows = min_i64(rows, task->rows);
        double cycles =
            grid_cycles(task_cost(c, &trial, precision_of(target)), task_tiles(&trial), sms);
        if (!best || cycles <= best_cycles) {
            best = trial.tile_rows;
            best_cycles = cycles;
        }
    }
    return best;
}

static bool accepts_prologue(Compiler *c, const Target *target, const Task *prologue) {
    int64_t work = 0;
    FOR_EACH (step, prologue->steps)
        work += kernel_work((*step)->kernel);
    if (prologue->local_bytes > PROLOGUE_BYTES || work > PROLOGUE_WORK)
        return false;
    Cost cost = task_cost(c, prologue, precision_of(target));
    return grid_cycles(cost, 1, SM_COUNT) <= LAUNCH_CYCLES;
}

static Price price(Compiler *c, const Target *target, const EntryPlan *plan) {
    LaunchList list = launch_list(c, plan, "trial", target->machine);
    double cycles = list.cycles + (list.launch_count > 1 ? CHAIN_HANDICAP : 0);
    /* The model is rough, so each kernel adds 1%, and near ties go to the fewer. */
    return (Price){list.cycles / CYCLES_PER_US, cycles * (1 + list.launches.count / 100.0)};
}

Target describe_gpu(const CudaMachine *machine) {
    int shared_bytes = machine->archs.items[0] < AMPERE ? OLDER_SHARED_BYTES : SHARED_BYTES;
    return (Target){.device = ON_CUDA,
                    .candidates = candidates,
                    .candidate_count = COUNT(candidates),
                    .init_schedule = &init_schedule,
                    .local_bytes = shared_bytes - ROW_WORKSPACE_BYTES - PROLOGUE_BYTES,
                    .kernel_nanoseconds = 500,
                    .work_per_nanosecond = 500,
                    .divides_lone_kernels = true,
                    .longest_run = WARP, /* A guess: a thread's piece is one cache line. */
                    .divides_ordered_work = true,
                    .library_accepts = library_accepts,
                    .tile_rows = tile_rows,
                    .accepts_prologue = accepts_prologue,
                    .price = price,
                    .machine = machine};
}
