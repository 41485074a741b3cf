#include "codegen/cuda/schedule/dram.h"

#include "codegen/cuda/schedule/cost.h"

#include <math.h>

typedef struct {
    const Buffer *buffer;
    double read, written; /* Bytes. What has been written already is not read from DRAM. */
} Touch;

/* What one run of some code touches, with all steps of the loops from `depth` on. */
typedef struct {
    Compiler *compiler;
    int depth;
    VEC(Touch) touches;
} Footprint;

static double buffer_bytes(const Buffer *buffer) {
    return (double)buffer->elements * dtype_bytes(buffer->dtype);
}

static double access_bytes(const Kernel *kernel, const Access *access, int first_depth) {
    double bytes = dtype_bytes(access->buffer->dtype);
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (access->strides[axis] || access->indirect_stride)
            bytes *= (double)kernel->axes[axis].extent.size;
    for (int depth = first_depth; depth < MAX_LOOP_DEPTH; depth++)
        if (access->loop_strides[depth])
            bytes *= (double)kernel->loop_counts[depth];
    return fmin(bytes, buffer_bytes(access->buffer));
}

static Touch *touch_of(Footprint *footprint, const Buffer *buffer) {
    FOR_EACH (touch, footprint->touches)
        if (touch->buffer == buffer)
            return touch;
    PUSH(footprint->compiler, footprint->touches, (Touch){buffer});
    return &footprint->touches.items[footprint->touches.count - 1];
}

/* Two accesses to one buffer are taken to overlap. */
static void add_kernel(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    Footprint *footprint = context;
    for (int i = 0; i < kernel->accesses.count; i++) {
        const Access *access = &kernel->accesses.items[i];
        if (!access->buffer || is_in_shared_memory(access->buffer))
            continue;
        Touch *touch = touch_of(footprint, access->buffer);
        double bytes = access_bytes(kernel, access, footprint->depth);
        if (kernel_writes(kernel, i))
            touch->written = fmax(touch->written, bytes);
        else
            touch->read = fmax(touch->read, bytes - touch->written);
    }
}

static double traffic_bytes(const Footprint *footprint) {
    double bytes = 0;
    FOR_EACH (touch, footprint->touches)
        bytes += touch->read + touch->written;
    return bytes;
}

/* A cache that evicts at random keeps about the square of what it has room for. */
static double footprint_miss_rate(const Footprint *footprint, const EntryPlan *plan) {
    double scratch = 0, other = 0;
    FOR_EACH (touch, footprint->touches)
        *(touch->buffer->space == SPACE_SCRATCH ? &scratch : &other) +=
            fmax(touch->read, touch->written);
    /* Buffers in scratch take turns at the same memory. */
    double room = L2_BYTES / fmax(L2_BYTES, other + fmin(scratch, (double)plan->scratch_bytes));
    return 1 - room * room;
}

double miss_rate(Compiler *c, const EntryPlan *plan, const Stages *stages, int depth) {
    Footprint footprint = {c, depth};
    stages_visit(stages, add_kernel, &footprint);
    return footprint_miss_rate(&footprint, plan);
}

/* What a task's loops fetch again after their first steps. Its tiles keep pace with each other. */
static double refetched_bytes(Compiler *c, const EntryPlan *plan, const Steps *steps) {
    double bytes = 0;
    FOR_EACH (item, *steps) {
        const Step *step = *item;
        double runs = step->kind == STEP_LOOP ? (double)step->control.count : 1;
        for (int i = 0; i < COUNT(step->bodies); i++)
            bytes += runs * refetched_bytes(c, plan, &step->bodies[i]);
        if (step->kind == STEP_LOOP) {
            Footprint turn = {c, step->control.depth + 1};
            steps_visit(&step->bodies[0], add_kernel, &turn);
            bytes += (runs - 1) * traffic_bytes(&turn) * footprint_miss_rate(&turn, plan);
        }
    }
    return bytes;
}

double dram_cycles(Compiler *c, const EntryPlan *plan, const Stage *stage, int depth,
                   double misses) {
    if (misses == 0)
        return 0;
    Footprint footprint = {c, depth};
    double bytes = 0;
    FOR_EACH (task, stage->tasks) {
        steps_visit(&(*task)->steps, add_kernel, &footprint);
        bytes += refetched_bytes(c, plan, &(*task)->steps);
    }
    return (bytes + misses * traffic_bytes(&footprint)) / DRAM_BYTES_PER_CYCLE;
}
