#include "codegen/cuda/schedule/intervals.h"

#include "base/numbers.h"
#include "codegen/cuda/schedule/loads.h"

#include <math.h>

enum {
    WARPS = THREADS / WARP,
    REACH = 12,            /* How many intervals a kernel may move up. */
    HELD_REGISTERS = 128,  /* Half of a thread's, which leaves room for its sums. */
    FEWEST_HELD_STEPS = 4, /* Fewer do not pay for having an SM to itself. */
    MOST_KERNELS = 64,     /* In one interval, which keeps the search for conflicts linear. */
};

const Buffer fault_words = {NO_VALUE, SPACE_CALL, .dtype = I64, .elements = FAULT_COUNT};

static int64_t buffer_end(const Buffer *buffer) {
    return buffer->offset + buffer->elements * dtype_bytes(buffer->dtype);
}

/* Buffers that are not alive together may share memory. Faults are raised atomically. */
static bool buffers_overlap(const Buffer *a, const Buffer *b) {
    bool is_port = a->space == SPACE_INPUT || a->space == SPACE_OUTPUT;
    if (a->space != b->space || (is_port && a->index != b->index) ||
        (a == &fault_words && b == &fault_words))
        return false;
    return a->offset < buffer_end(b) && b->offset < buffer_end(a);
}

bool uses_conflict(const Uses *uses, Use use) {
    FOR_EACH (other, *uses)
        if ((use.writes || other->writes) && buffers_overlap(use.buffer, other->buffer))
            return true;
    return false;
}

static void add_use(Compiler *c, Uses *uses, Use use) {
    FOR_EACH (known, *uses) {
        if (known->buffer == use.buffer) {
            known->writes |= use.writes;
            return;
        }
    }
    PUSH(c, *uses, use);
}

bool kernel_can_fault(const Kernel *kernel) {
    FOR_EACH (instr, kernel->body)
        if (instr_can_fault(instr))
            return true;
    return false;
}

static void add_kernel_uses(Compiler *c, const Kernel *kernel, Uses *uses) {
    for (int i = 0; i < kernel->accesses.count; i++)
        if (kernel->accesses.items[i].buffer)
            add_use(c, uses, (Use){kernel->accesses.items[i].buffer, kernel_writes(kernel, i)});
    if (kernel_can_fault(kernel))
        add_use(c, uses, (Use){&fault_words, true});
}

void collect_uses(Compiler *c, const Steps *steps, Uses *uses) {
    FOR_EACH (item, *steps) {
        const Step *step = *item;
        if (step->kind == STEP_KERNEL)
            add_kernel_uses(c, step->kernel, uses);
        if (step->kind == STEP_IF)
            add_use(c, uses, (Use){step->control.condition.buffer, false});
        for (int i = 0; i < COUNT(step->bodies); i++)
            collect_uses(c, &step->bodies[i], uses);
    }
}

static bool must_follow(const Interval *interval, const Uses *uses) {
    if (interval->control || interval->kernels.count == MOST_KERNELS)
        return true;
    FOR_EACH (use, *uses)
        if (uses_conflict(&interval->uses, *use))
            return true;
    return false;
}

static void add_kernel(Compiler *c, Intervals *intervals, Tiling tiling) {
    Uses uses = {0};
    add_kernel_uses(c, tiling.kernel, &uses);
    int place = intervals->count;
    while (place > max_i64(0, intervals->count - REACH) &&
           !must_follow(&intervals->items[place - 1], &uses))
        place--;
    if (place == intervals->count)
        PUSH(c, *intervals, (Interval){0});
    Interval *interval = &intervals->items[place];
    int warps = tiling_warps(&tiling);
    tiling.first_warp = interval->next_warp + warps <= WARPS ? interval->next_warp : 0;
    interval->next_warp = tiling.first_warp + warps;
    PUSH(c, interval->kernels, tiling);
    add_kernel_uses(c, tiling.kernel, &interval->uses);
}

/* Whether every step of the loop multiplies by the same right operand. */
static bool reuses_weights(const Kernel *kernel, const Control *loop, const Uses *in_loop) {
    if (!kernel || kernel->kind != KERNEL_MATMUL || !loop || loop->count < FEWEST_HELD_STEPS)
        return false;
    const Access *weights = &kernel->accesses.items[1];
    return !weights->loop_strides[loop->depth] &&
           !uses_conflict(in_loop, (Use){weights->buffer, false});
}

/* The registers that each of a loop's matmuls may keep weights in. Only an innermost loop has any.
 */
static int share_registers(const Steps *steps, const Control *loop, const Uses *in_loop) {
    int matmuls = 0;
    FOR_EACH (step, *steps) {
        if ((*step)->kind != STEP_KERNEL)
            return 0;
        matmuls += reuses_weights((*step)->kernel, loop, in_loop);
    }
    return matmuls ? HELD_REGISTERS / matmuls : 0;
}

Intervals group_intervals(Compiler *c, const Steps *steps, const Control *loop, Setting setting) {
    Uses in_loop = {0};
    if (loop)
        collect_uses(c, steps, &in_loop);
    int registers = share_registers(steps, loop, &in_loop);
    Intervals intervals = {0};
    FOR_EACH (item, *steps) {
        const Step *step = *item;
        const Kernel *looped = private_loop_kernel(step);
        setting.loop = looped ? &step->control : NULL;
        setting.held_floats = reuses_weights(step->kernel, loop, &in_loop) ? registers : 0;
        if (looped || step->kind == STEP_KERNEL)
            add_kernel(c, &intervals, tile_kernel(looped ? looped : step->kernel, &setting));
        else
            PUSH(c, intervals, (Interval){step});
    }
    return intervals;
}

static Cost kernels_cost(const Interval *interval) {
    Cost total = {0};
    double waiting[WARPS] = {0};
    FOR_EACH (tiling, interval->kernels) {
        total.busy += tiling->cost.busy;
        total.bytes += tiling->cost.bytes;
        total.holds_weights |= tiling->held_steps > 0;
        for (int i = 0; i < tiling_warps(tiling); i++) {
            waiting[tiling->first_warp + i] += tiling->cost.waiting;
            total.waiting = fmax(total.waiting, waiting[tiling->first_warp + i]);
        }
    }
    return total;
}

static Cost steps_cost(Compiler *c, const Steps *steps, const Control *loop, Setting setting) {
    Cost total = {0};
    Intervals intervals = group_intervals(c, steps, loop, setting);
    FOR_EACH (interval, intervals) {
        const Step *step = interval->control;
        const Control *inner = step && step->kind == STEP_LOOP ? &step->control : NULL;
        total.waiting += SHARED_LATENCY;
        cost_add(&total, kernels_cost(interval), 1);
        for (int i = 0; step && i < COUNT(step->bodies); i++)
            cost_add(&total, steps_cost(c, &step->bodies[i], inner, setting),
                     inner ? (double)inner->count : 1);
    }
    return total;
}

Cost task_cost(Compiler *c, const Task *task, CudaPrecision precision) {
    return steps_cost(c, &task->steps, NULL, (Setting){.task = task, .precision = precision});
}
