/* Over a large batch, a weight gradient is summed in pieces, and a tile takes one piece's rows
 * through the whole step. Their activations may be too many for local memory. So the tile goes
 * through its rows in several passes, and adds each pass's sums to the piece's, in that order.
 *
 * The pieces become the task's members, and the passes a loop. */
#include "passes/plan/context.h"

#include "ir/plan/geometry.h"

/* What is known of a buffer. */
typedef struct {
    int uses;         /* In the whole entry. */
    const Task *task; /* The rest holds for this one. */
    int uses_in_task;
    bool is_written, is_sum; /* A sum is one that the passes add up. */
    int64_t period;
} Facts;

typedef struct {
    Planner *planner;
    Facts *facts; /* By buffer id, for the buffers that there were before. */
    int buffer_count;
    Task *task;
    int64_t passes;
    int depth; /* Of the new loop. */
    Steps before, body;
} Divider;

static void count_use(Buffer *buffer, bool writes, void *context) {
    (void)writes;
    ((Divider *)context)->facts[buffer->id].uses++;
}

static void count_use_in_task(Buffer *buffer, bool writes, void *context) {
    Divider *d = context;
    Facts *facts = &d->facts[buffer->id];
    if (facts->task != d->task)
        *facts = (Facts){facts->uses, d->task};
    facts->uses_in_task++;
    facts->is_written |= writes;
}

/* Whether it has one index for each piece, and so must sum over a piece's rows. */
static bool sums_piece(const Divider *d, const Kernel *kernel) {
    return kernel->axes[kernel->row_axis].extent.size == d->task->rows;
}

static bool is_sum(const Kernel *kernel, const Instr *instr) {
    return kernel->kind == KERNEL_MATMUL ? instr_writes(instr) : instr->kind == INSTR_REDUCE;
}

static bool holds_sum(const Divider *d, const Kernel *kernel, const Access *access) {
    FOR_EACH (instr, kernel->body)
        if (instr->access != NO_VALUE && &kernel->accesses.items[instr->access] == access)
            return sums_piece(d, kernel) && is_sum(kernel, instr);
    return false;
}

/* The axis that goes through a piece's rows, or NO_VALUE. */
static int pass_axis(const Divider *d, const Kernel *kernel) {
    if (!sums_piece(d, kernel))
        return kernel->row_axis;
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        bool continues = kernel->axes[axis].role == AXIS_REDUCED;
        FOR_EACH (access, kernel->accesses)
            continues &= holds_sum(d, kernel, access) ||
                         access->strides[kernel->row_axis] ==
                             access->strides[axis] * kernel->axes[axis].extent.size;
        if (continues)
            return axis;
    }
    return NO_VALUE;
}

static bool only_adds_up(const Kernel *kernel) {
    if (kernel->kind == KERNEL_MATMUL)
        return !kernel->panel && kernel->body.count == 2;
    FOR_EACH (instr, kernel->body)
        if (instr->kind == INSTR_REDUCE && (instr->op != OP_ADD || !is_float(instr->dtype)))
            return false;
    return kernel->kind == KERNEL_MAP;
}

/* Whether each pass keeps to its own part of what the task writes, as its other kernels do. */
static bool keeps_passes_apart(Divider *d, const Kernel *kernel, int axis) {
    Kernel flat = *kernel; /* With all the rows along `axis`. */
    if (axis != kernel->row_axis) {
        flat.axes[axis].extent.size *= d->task->rows;
        flat.axes[kernel->row_axis].extent.size = 1;
    }
    FOR_EACH (access, kernel->accesses) {
        Facts *facts = access->buffer ? &d->facts[access->buffer->id] : NULL;
        if (!facts || !facts->is_written)
            continue;
        facts->is_sum = holds_sum(d, kernel, access);
        int64_t period = facts->is_sum ? row_period(kernel, access, kernel->row_axis)
                                       : row_period(&flat, access, axis);
        if (!period || (facts->period && facts->period != period) ||
            (facts->is_sum && (facts->uses_in_task > 1 || access->buffer->is_mutable)))
            return false;
        facts->period = period;
    }
    return true;
}

static bool can_divide(Divider *d, const Kernel *kernel) {
    int axis = pass_axis(d, kernel);
    if (axis == NO_VALUE || kernel->axes[axis].extent.bound ||
        kernel->axes[kernel->row_axis].extent.bound)
        return false;
    int64_t piece = kernel->axes[axis].extent.size / (sums_piece(d, kernel) ? 1 : d->task->rows);
    return piece % d->passes == 0 &&
           (!sums_piece(d, kernel) || (only_adds_up(kernel) && piece > d->passes)) &&
           keeps_passes_apart(d, kernel, axis);
}

/* From the first weight gradient's piece. 1 if there is none, or if it needs no dividing. */
static int64_t count_passes(const Divider *d) {
    FOR_EACH (step, d->task->steps) {
        const Kernel *kernel = (*step)->kernel;
        if (kernel->kind != KERNEL_MATMUL || !sums_piece(d, kernel) ||
            kernel->row_axis >= m_axis(kernel))
            continue;
        int64_t rows = d->planner->schedule->pass_rows;
        while (k_size(kernel) % rows)
            rows--;
        return k_size(kernel) / rows;
    }
    return 1;
}

static bool should_divide(Divider *d) {
    const Task *task = d->task;
    if (task->rows == 1 || task->members > 1 || task->steps.count == 1)
        return false;
    FOR_EACH (step, task->steps) {
        if (!(*step)->kernel)
            return false;
        step_visit_buffers(*step, count_use_in_task, d);
    }
    const int64_t *loop_counts = task->steps.items[0]->kernel->loop_counts;
    for (d->depth = 0; d->depth < MAX_LOOP_DEPTH && loop_counts[d->depth];)
        d->depth++;
    d->passes = count_passes(d);
    bool can = d->passes > 1 && d->depth < MAX_LOOP_DEPTH;
    FOR_EACH (step, task->steps)
        can = can && can_divide(d, (*step)->kernel);
    return can;
}

/* What only this task uses needs room for one pass, which the next one writes over. */
static bool is_temporary(const Divider *d, const Buffer *buffer) {
    const Facts *facts = &d->facts[buffer->id];
    return buffer->space == SPACE_SCRATCH && facts->task == d->task && facts->is_written &&
           !facts->is_sum && facts->uses_in_task == facts->uses;
}

static void cut_axes(Divider *d, Kernel *kernel) {
    int axis = pass_axis(d, kernel), rows = kernel->row_axis;
    int64_t indices_per_piece = kernel->axes[rows].extent.size / d->task->rows;
    FOR_EACH (access, kernel->accesses) {
        int64_t piece_stride = access->strides[rows] * indices_per_piece;
        access->member_stride = piece_stride;
        if (access->buffer && is_temporary(d, access->buffer)) {
            int64_t period = d->facts[access->buffer->id].period;
            access_shrink_period(access, period, period / d->passes);
            access->member_stride /= d->passes;
        } else if (!holds_sum(d, kernel, access)) {
            access->loop_strides[d->depth] = piece_stride / d->passes;
        }
    }
    kernel->axes[rows].extent.size = indices_per_piece;
    kernel->axes[axis].extent.size /= d->passes;
    if (axis != rows)
        kernel_remove_axis(kernel, rows);
    kernel->row_axis = NO_VALUE;
    kernel->loop_counts[d->depth] = d->passes;
}

/* An empty map over the elements of a sum, which is its one access. */
static Kernel *map_over_sum(Compiler *c, const Kernel *kernel, const Access *sum) {
    Kernel *map = kernel_clone(c, kernel);
    map->kind = KERNEL_MAP;
    map->accesses.items[0] = *sum;
    map->accesses.count = 1;
    map->body.count = 0;
    for (int axis = map->axis_count - 1; axis >= 0; axis--)
        if (map->axes[axis].role != AXIS_PARALLEL)
            kernel_remove_axis(map, axis);
    return map;
}

static void add_to_sum(Compiler *c, Kernel *kernel, int value, Access sum) {
    Instr add = instr_of(INSTR_COMPUTE, F32, value);
    add.op = OP_ADD;
    add.args[1] = kernel_append(c, kernel, instr_of(INSTR_LOAD, F32, NO_VALUE), &sum);
    kernel_append(c, kernel, instr_of(INSTR_STORE, F32, kernel_append(c, kernel, add, NULL)), &sum);
}

static void start_at_zero(Divider *d, const Kernel *kernel, const Access *access) {
    Compiler *c = d->planner->compiler;
    Kernel *zero = map_over_sum(c, kernel, access);
    Access sum = zero->accesses.items[--zero->accesses.count];
    zero->loop_counts[d->depth] = 0;
    int value = kernel_append(c, zero, instr_of(INSTR_CONST, F32, NO_VALUE), NULL);
    kernel_append(c, zero, instr_of(INSTR_STORE, F32, value), &sum);
    append_kernel(d->planner, &d->before, zero);
    sum.buffer->is_mutable = true;
}

/* A reduction can only store, so it gets a buffer of its own, and a map adds that. */
static void add_reduction(Divider *d, const Kernel *kernel, Access *result) {
    Compiler *c = d->planner->compiler;
    Kernel *adder = map_over_sum(c, kernel, result);
    Access sum = adder->accesses.items[--adder->accesses.count], term = sum;
    term.buffer = result->buffer = buffer_new(d->planner, SPACE_SCRATCH, F32, sum.buffer->elements);
    add_to_sum(c, adder, kernel_append(c, adder, instr_of(INSTR_LOAD, F32, NO_VALUE), &term), sum);
    append_kernel(d->planner, &d->body, adder);
}

static void divide_kernel(Divider *d, Step *step) {
    Compiler *c = d->planner->compiler;
    Kernel *kernel = step->kernel;
    bool has_sums = sums_piece(d, kernel);
    cut_axes(d, kernel);
    PUSH(c, d->body, step);
    if (has_sums && kernel->kind == KERNEL_MATMUL) {
        Access sum = kernel->accesses.items[--kernel->accesses.count];
        kernel->body.count--;
        start_at_zero(d, kernel, &sum);
        add_to_sum(c, kernel, 0, sum);
        return;
    }
    FOR_EACH (instr, kernel->body)
        if (has_sums && instr->kind == INSTR_REDUCE) {
            start_at_zero(d, kernel, &kernel->accesses.items[instr->access]);
            add_reduction(d, kernel, &kernel->accesses.items[instr->access]);
        }
}

static void shrink_temporary(Buffer *buffer, bool writes, void *context) {
    (void)writes;
    Divider *d = context;
    if (buffer->id >= d->buffer_count || !is_temporary(d, buffer))
        return;
    buffer->elements /= d->passes;
    d->facts[buffer->id].task = NULL; /* Once. */
}

static void divide_task(Task *task, void *context) {
    Divider *d = context;
    Compiler *c = d->planner->compiler;
    d->task = task;
    if (!should_divide(d))
        return;
    d->before = d->body = (Steps){0};
    FOR_EACH (step, task->steps)
        divide_kernel(d, *step);
    Step loop = {STEP_LOOP, .control = {.count = d->passes, .depth = d->depth},
                 .bodies = {d->body}};
    step_visit_buffers(&loop, shrink_temporary, d);
    PUSH(c, d->before, COPY_ARRAY(c, &loop, 1));
    *task = (Task){.steps = d->before, .members = task->rows, .rows = 1, .tile_rows = 1};
}

void divide_into_passes(Planner *p) {
    if (!p->schedule->pass_rows)
        return;
    int count = p->plan->buffers.count;
    Divider d = {p, NEW_ARRAY(p->compiler, Facts, count), count};
    stages_visit_buffers(&p->plan->stages, count_use, &d);
    stages_visit_tasks(&p->plan->stages, divide_task, &d);
}
