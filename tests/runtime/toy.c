#include "tests/runtime/toy.h"

#include "runtime/artifact.h"
#include "runtime/cpu/program.h"

enum { HEAVY = 100000000 }; /* Enough work, as far as the runtime knows, for every thread. */

typedef struct {
    float left[TOY_TILES], right[TOY_TILES];
} ToyState;

static void add_one(const CpuFrame *frame, void *local, int64_t first, int64_t end) {
    ToyState *state = frame->state;
    float *own = local;
    for (int64_t i = first; i < end; i++) {
        *own = state->left[i];
        state->left[i] = *own + 1;
    }
}

static void mirror(const CpuFrame *frame, void *local, int64_t first, int64_t end) {
    (void)local;
    ToyState *state = frame->state;
    for (int64_t i = first; i < end; i++)
        state->right[i] = state->left[TOY_TILES - 1 - i];
}

static void fill_cache(const CpuFrame *frame, void *local, int64_t first, int64_t end) {
    (void)local;
    const ToyState *state = frame->state;
    for (int64_t side = first; side < end; side++) {
        float sum = 0;
        for (int i = 0; i < TOY_TILES; i++)
            sum += side ? state->right[i] : state->left[i];
        ((float *)frame->cache)[side] = sum;
    }
}

static void give_cache(const CpuFrame *frame, void *local, int64_t first, int64_t end) {
    (void)local;
    for (int64_t side = first; side < end; side++)
        ((float *)frame->outputs[0])[side] = ((const float *)frame->cache)[side];
}

#define STAGE(index, run, tiles)                                                                   \
    (&(const CpuStage){CPU_TASKS, index, 1, (const CpuTask[]){{run, tiles, HEAVY}}})
#define STAGES(count, ...) {(const CpuStage *const[]){__VA_ARGS__}, count}

static const CpuEntry code[] = {
    {.stages = STAGES(2, STAGE(0, add_one, TOY_TILES), STAGE(1, mirror, TOY_TILES)),
     .local_bytes = sizeof(float),
     .stage_count = 2,
     .dependent_count = 1,
     .dependents = (const int32_t[]){TOY_TOTALS}},
    {.prepare = STAGES(1, STAGE(0, fill_cache, 2)),
     .stages = STAGES(1, STAGE(1, give_cache, 2)),
     .cache_bytes = 2 * sizeof(float),
     .stage_count = 2},
    {.stage_count = 0},
};

#define FLOATS(name, role, count)                                                                  \
    (&(const polc_tensor_info){name,                                                               \
                               role,                                                               \
                               {POLC_FLOAT, 32, 1},                                                \
                               1,                                                                  \
                               (const int64_t[]){count},                                           \
                               (const int32_t[]){-1},                                              \
                               (count) * sizeof(float)})

static const polc_tensor_info *const states[] = {FLOATS("left", POLC_BUFFER, TOY_TILES),
                                                 FLOATS("right", POLC_BUFFER, TOY_TILES)};
static const polc_tensor_info *const sums[] = {FLOATS("sums", POLC_OUTPUT, 2)};
static const polc_entry_info advance = {"advance"};
static const polc_entry_info totals = {"totals", .output_count = 1, .outputs = sums};
static const polc_info info = {"toy", .entry_count = 2, .state_count = 2,
                               .entries = (const polc_entry_info *const[]){&advance, &totals},
                               .states = states};
static const CpuProgram program = {"", NULL, code};
static const Artifact artifact = {ARTIFACT_API(&info),
                                  (const int64_t[]){0, offsetof(ToyState, right), sizeof(ToyState)},
                                  {&polc_cpu_device, &program}};

polc_artifact toy_artifact(void) {
    return (polc_artifact){&artifact.api, &info};
}
