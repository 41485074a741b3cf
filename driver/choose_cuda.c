/* Plans each entry under several policies, and keeps the one that the cost model likes best. */
#include "codegen/cuda/schedule/launch.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"
#include "passes/plan/planner.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_ARCHS "sm_80,sm_90"

enum {
    FIRST_TF32_ARCH = 80,
    SHARED_BYTES = 96 << 10,       /* What a block can have on every card from sm_80 on. */
    OLDER_SHARED_BYTES = 64 << 10, /* And on sm_75. */
    PROLOGUE_BYTES = 20 << 10,
    PROLOGUE_WORK = 1 << 18,
    LITTLE_WORK = 4 << 10,
    FEWEST_TILES = 32,
    LIBRARY_WORK = 1 << 28,
    LIBRARY_EXTENT = 128,
    TILE_ROW_LIMIT = 1024,
    /* How many times faster a schedule must be to get away with launches for each step of a scan.
     */
    STEPWISE_HANDICAP = 3,
    /* What several launches must gain over one. So short a call mostly waits for the host, which
     * takes longer to submit a chain. */
    CHAIN_HANDICAP = 3 * CYCLES_PER_US / 2,
};

static const int known_archs[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};

typedef struct {
    const char *name;
    CudaSchedule schedule;              /* The option that asks for it. */
    int64_t weight_limit;               /* A matmul with a larger right operand is tiled alone. */
    int rival_tasks;                    /* How many tasks of rows are expected to share the GPU. */
    int64_t serial_work, prologue_work; /* As in Target. */
} Policy;

static const Policy policies[] = {
    {"rows", SCHEDULE_ROWS, INT64_MAX, 1, LITTLE_WORK, 32 << 10},
    {"rows", SCHEDULE_ROWS, INT64_MAX, 3, LITTLE_WORK, 32 << 10},
    {"rows", SCHEDULE_AUTO, INT64_MAX, 1, 512 << 10, 0},
    {"mixed", SCHEDULE_AUTO, 32 << 10, 2, LITTLE_WORK, 32 << 10},
    {"mixed", SCHEDULE_AUTO, 32 << 10, 2, 128 << 10, 0},
    {"layers", SCHEDULE_LAYERS, 0, 1, LITTLE_WORK, 0},
    {"cublas", SCHEDULE_CUBLAS, 0, 1, LITTLE_WORK, 0},
};

/* `init` runs once, so it only has to compile quickly. */
static const Policy init_policy = {"rows", SCHEDULE_ROWS, INT64_MAX, 1, 128 << 10, 0};

typedef struct {
    Compiler *compiler;
    const Policy *policy;
    bool allow_tf32;
    bool is_recurrent;
} TargetContext;

static void find_matmul(Node *node, void *found) {
    *(bool *)found |= node->op == OP_MATMUL;
}

static void find_recurrence(Node *node, void *found) {
    if (node->op == OP_SCAN && !node_has_effects(node))
        region_visit(node->regions[0], find_matmul, found);
}

static bool suits_library(const Kernel *matmul, const TargetContext *context) {
    if (context->policy->schedule == SCHEDULE_CUBLAS)
        return library_accepts(matmul);
    /* The steps take most of the time, and more of them must not mean more launches. */
    if (context->is_recurrent)
        return false;
    for (int axis = m_axis(matmul); axis < matmul->axis_count; axis++)
        if (matmul->axes[axis].extent.size < LIBRARY_EXTENT)
            return false;
    return kernel_points(matmul) >= LIBRARY_WORK && library_accepts(matmul);
}

static Placement place_matmul(const Target *target, const Kernel *matmul) {
    const Policy *policy = ((const TargetContext *)target->context)->policy;
    int k = k_axis(matmul);
    int64_t weights = matmul->axes[k].extent.size * matmul->axes[k - 1].extent.size;
    if (!matmul_crosses_rows(matmul) && weights <= policy->weight_limit)
        return PLACE_IN_ROWS;
    return suits_library(matmul, target->context) ? PLACE_LIBRARY : PLACE_ALONE;
}

static int64_t tile_rows(const Target *target, const Task *task, int64_t local_bytes_per_row) {
    const TargetContext *context = target->context;
    double sms = (double)SM_COUNT / context->policy->rival_tasks;
    int64_t fitting = target->local_bytes / max_i64(local_bytes_per_row, 1);
    /* Tiles too large for shared memory still beat tiles too small to reuse a weight. */
    int64_t most = min_i64(max_i64(fitting, 16), TILE_ROW_LIMIT);
    int64_t best = 0;
    double best_cycles = 0;
    for (int64_t rows = 1; rows <= most && rows < 2 * task->rows; rows *= 2) {
        Task trial = *task;
        trial.tile_rows = min_i64(rows, task->rows);
        double cycles = grid_cycles(task_cost(context->compiler, &trial, context->allow_tf32),
                                    task_tiles(&trial), sms);
        if (!best || cycles <= best_cycles) {
            best = trial.tile_rows;
            best_cycles = cycles;
        }
    }
    return best;
}

static bool accepts_prologue(const Target *target, const Task *prologue) {
    const TargetContext *context = target->context;
    int64_t work = 0;
    FOR_EACH (step, prologue->steps)
        work += kernel_work((*step)->kernel);
    if (prologue->local_bytes > PROLOGUE_BYTES || work > PROLOGUE_WORK)
        return false;
    Cost cost = task_cost(context->compiler, prologue, context->allow_tf32);
    return grid_cycles(cost, 1, SM_COUNT) <= LAUNCH_CYCLES;
}

/* Entry names may be any identifier of the language, so the position keeps them apart. */
static const char *kernel_prefix(Compiler *c, const Entry *entry, int position) {
    char *prefix = (char *)string_format(c, "e%d_%.40s", position, entry->name);
    for (char *letter = prefix; *letter; letter++)
        if (!isascii(*letter) || !isalnum(*letter))
            *letter = '_';
    return prefix;
}

static LaunchList plan_with(Compiler *c, const CudaProgram *program, const Entry *entry,
                            const Policy *policy) {
    bool allow_tf32 = program->allow_tf32 && entry != program->plan->program->init;
    int shared_bytes = program->archs.items[0] < 80 ? OLDER_SHARED_BYTES : SHARED_BYTES;
    TargetContext context = {c, policy, allow_tf32};
    region_visit(entry->body, find_recurrence, &context.is_recurrent);
    Target target = {
        .local_bytes = shared_bytes - ROW_WORKSPACE_BYTES - PROLOGUE_BYTES,
        .serial_work = policy->serial_work,
        .fewest_tiles = policy->serial_work > LITTLE_WORK ? 0 : FEWEST_TILES,
        .place_matmul = place_matmul,
        .tile_rows = tile_rows,
        .accepts_prologue = accepts_prologue,
        .prologue_work = policy->prologue_work,
        .context = &context,
    };
    EntryPlan *plan = NEW(c, EntryPlan);
    *plan = plan_entry(c, program->plan, entry, &target);
    const char *prefix = kernel_prefix(c, entry, program->entries.count);
    LaunchList list = launch_list(c, plan, prefix, allow_tf32);
    list.schedule = policy->name;
    return list;
}

static int count_loops(const LaunchList *list) {
    int loops = 0;
    FOR_EACH (launch, list->launches)
        loops += launch->code.kind == CUDA_LOOP;
    return loops;
}

static double handicapped_cycles(const LaunchList *list, const LaunchList *rival) {
    double cycles = list->cycles + (list->launch_count > 1 ? CHAIN_HANDICAP : 0);
    /* The model is rough, so near ties go to the fewer launches. */
    cycles *= 1 + (double)list->launches.count / 100;
    return cycles * (count_loops(list) > count_loops(rival) ? STEPWISE_HANDICAP : 1);
}

static void schedule_entry(Compiler *c, CudaProgram *program, const Entry *entry,
                           CudaSchedule schedule, EntryPlan *out_plan) {
    LaunchList best = {0};
    for (const Policy *policy = policies; policy < policies + COUNT(policies); policy++) {
        bool is_candidate = schedule == SCHEDULE_AUTO && policy->schedule != SCHEDULE_CUBLAS;
        if (!is_candidate && schedule != policy->schedule)
            continue;
        LaunchList list = plan_with(c, program, entry, policy);
        if (!best.plan || handicapped_cycles(&list, &best) < handicapped_cycles(&best, &list)) {
            best = list;
            *out_plan = *list.plan;
        }
    }
    PUSH(c, program->entries, best);
}

static int find_arch(Compiler *c, const char *name, int length) {
    Text known = {c};
    for (int i = 0; i < COUNT(known_archs); i++) {
        const char *candidate = string_format(c, "sm_%d", known_archs[i]);
        if ((int)strlen(candidate) == length && strncmp(candidate, name, length) == 0)
            return i;
        text_printf(&known, "%s%s", i ? ", " : "", candidate);
    }
    fail_at(c, NULL, "unknown CUDA architecture '%.*s'; the choices are %s", length, name,
            text_string(&known));
}

static void parse_archs(Compiler *c, CudaProgram *program, const char *names) {
    unsigned wanted = 0;
    for (const char *name = names;; name++) {
        int length = (int)strcspn(name, ",");
        wanted |= 1U << find_arch(c, name, length);
        name += length;
        if (!*name)
            break;
    }
    for (int i = 0; i < COUNT(known_archs); i++)
        if (wanted >> i & 1)
            PUSH(c, program->archs, known_archs[i]);
}

const CudaProgram *cuda_schedule(Compiler *c, const Program *program, const CudaOptions *options) {
    CudaProgram *result = NEW(c, CudaProgram);
    parse_archs(c, result, options->archs ? options->archs : DEFAULT_ARCHS);
    result->allow_tf32 = options->allow_tf32 && result->archs.items[0] >= FIRST_TF32_ARCH;
    result->plan = plan_new(c, program);
    for (int i = 0; i < program->entries.count; i++)
        schedule_entry(c, result, program->entries.items[i], options->schedule,
                       &result->plan->entries[i]);
    LaunchList init = plan_with(c, result, program->init, &init_policy);
    result->plan->init = *init.plan;
    PUSH(c, result->entries, init);
    return result;
}

const Plan *cuda_plan(const CudaProgram *program) {
    return program->plan;
}
