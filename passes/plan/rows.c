/* Infers the row axis. A matmul's rows are the first guess, and from there the axis spreads,
 * forward and backward, to each kernel that can be cut so as to touch the same rows of a shared
 * buffer. */
#include "passes/plan/context.h"

#include "ir/plan/geometry.h"

enum {
    MANY_ROWS = 16, /* Enough to give each thread of a CPU a tile. A matmul is content with half. */
    TINY_WORK = 8192, /* Not worth sharing out, unless it lines up with something that is. */
};

typedef struct {
    Kernel *kernel;
    int64_t work;
} Item;

typedef struct {
    int64_t period;
    int position; /* Of the kernel that set it. */
} Hint;

typedef struct {
    Compiler *compiler;
    const Schedule *schedule;
    VEC(Item) items;
    Hint *hints; /* By buffer id. */
    int buffer_count;
} Inference;

static void collect(Kernel *kernel, int64_t repeats, void *context) {
    Inference *inference = context;
    PUSH(inference->compiler, inference->items, (Item){kernel, repeats * kernel_work(kernel)});
}

static int candidate_count(const Kernel *kernel) {
    return kernel->kind == KERNEL_MATMUL ? n_axis(kernel) : kernel->axis_count;
}

/* Weights are written along their own rows, which say nothing of the batch that reads them. */
static bool is_broadcast_state(const Kernel *kernel, const Access *access) {
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (access->strides[axis] == 0)
            return access->buffer->space == SPACE_STATE;
    return false;
}

/* The axis that lines up with the largest hinted buffer, or among equals the latest. */
static int hinted_axis(const Inference *inference, const Kernel *kernel, bool by_writes) {
    int best = NO_VALUE, best_position = 0;
    int64_t best_elements = 0;
    for (int i = 0; i < kernel->accesses.count; i++) {
        const Access *access = &kernel->accesses.items[i];
        if (!access->buffer || kernel_writes(kernel, i) != by_writes ||
            is_broadcast_state(kernel, access))
            continue;
        Hint hint = inference->hints[access->buffer->id];
        int64_t elements = access->buffer->elements;
        if (!hint.period || elements < best_elements ||
            (elements == best_elements && hint.position < best_position))
            continue;
        for (int axis = candidate_count(kernel) - 1; axis >= 0; axis--)
            if (kernel->axes[axis].role == AXIS_PARALLEL &&
                row_period(kernel, access, axis) == hint.period) {
                best = axis;
                best_elements = elements;
                best_position = hint.position;
            }
    }
    return best;
}

/* The outermost parallel axis that is long, or else the longest. */
static int own_axis(const Kernel *kernel) {
    int m = m_axis(kernel);
    /* A batch whose rows lie apart, as the groups of a convolution leave them. */
    if (kernel->kind == KERNEL_MATMUL && m > 1 && !kernel->accesses.items[1].strides[0] &&
        kernel->accesses.items[0].strides[0] > kernel->accesses.items[0].strides[1] &&
        kernel->axes[0].extent.size >= MANY_ROWS / 2)
        return 0;
    if (kernel->kind == KERNEL_MATMUL && kernel->axes[m].extent.size >= MANY_ROWS / 2)
        return m;
    int best = NO_VALUE;
    for (int axis = 0; axis < candidate_count(kernel); axis++) {
        int64_t size = kernel->axes[axis].extent.size;
        if (kernel->axes[axis].role != AXIS_PARALLEL || size == 1)
            continue;
        if (size >= MANY_ROWS)
            return axis;
        if (best == NO_VALUE || size >= kernel->axes[best].extent.size)
            best = axis;
    }
    return best;
}

/* With many small members, a tile takes one through its whole step: weight gradients do not cross
 * members, and its weights stay in cache from the forward pass to the optimizer. */
static int member_axis(const Schedule *schedule, const Kernel *kernel) {
    if (kernel->kind != KERNEL_MATMUL || m_size(kernel) > schedule->member_rows)
        return NO_VALUE;
    const Access *weights = &kernel->accesses.items[1];
    for (int axis = 0; axis < m_axis(kernel); axis++)
        if (weights->strides[axis] && kernel->axes[axis].extent.size >= schedule->members_as_rows)
            return axis;
    return NO_VALUE;
}

/* A scatter into a few rows of a table can only be cut into columns. What sweeps the whole table,
 * such as its optimizer, must not be. */
static bool picks_from_table(const Kernel *kernel, const Access *access) {
    return kernel->row_axis != NO_VALUE &&
           access->indirect_stride > access->strides[kernel->row_axis] &&
           access->buffer->elements > kernel_points(kernel);
}

static void leave_hints(Inference *inference, int position, bool by_writes) {
    const Kernel *kernel = inference->items.items[position].kernel;
    for (int i = 0; i < kernel->accesses.count; i++) {
        const Access *access = &kernel->accesses.items[i];
        if (!access->buffer || kernel_writes(kernel, i) != by_writes)
            continue;
        int64_t period =
            picks_from_table(kernel, access) ? 0 : row_period(kernel, access, kernel->row_axis);
        Hint *hint = &inference->hints[access->buffer->id];
        /* A weight gradient reads across the rows, and must not outvote a reader along them. */
        if (by_writes || period > hint->period)
            *hint = (Hint){period, position};
    }
}

static void clear_hints(Inference *inference) {
    for (int i = 0; i < inference->buffer_count; i++)
        inference->hints[i] = (Hint){0};
}

/* Which kernels choose an axis of their own when nothing gives them one. A loop comes before the
 * maps around it, since it cannot be cut along its steps and they could. */
typedef enum { MATMULS_CHOOSE, LOOPS_CHOOSE, ALL_CHOOSE } Choosers;

static void spread_forward(Inference *inference, Choosers choosers) {
    clear_hints(inference);
    for (int position = 0; position < inference->items.count; position++) {
        const Item *item = &inference->items.items[position];
        Kernel *kernel = item->kernel;
        int members = member_axis(inference->schedule, kernel);
        if (kernel->row_axis == NO_VALUE && members != NO_VALUE &&
            kernel->accesses.items[1].buffer->space == SPACE_STATE)
            kernel->row_axis = members;
        if (kernel->row_axis == NO_VALUE)
            kernel->row_axis = hinted_axis(inference, kernel, false);
        /* The heads of attention are members too, unless their rows line up with a batch. */
        if (kernel->row_axis == NO_VALUE)
            kernel->row_axis = members;
        Choosers needed = kernel->loop_counts[0] ? LOOPS_CHOOSE : ALL_CHOOSE;
        bool may_choose =
            kernel->kind == KERNEL_MATMUL || (choosers >= needed && item->work > TINY_WORK);
        if (kernel->row_axis == NO_VALUE && may_choose)
            kernel->row_axis = own_axis(kernel);
        leave_hints(inference, position, true);
    }
}

/* As a weight gradient does: its rows are the columns of whatever made its operands. */
static bool reads_across(const Kernel *kernel) {
    return matmul_crosses_rows(kernel) && kernel->row_axis == m_axis(kernel);
}

static void spread_backward(Inference *inference, bool follows_any_reader) {
    clear_hints(inference);
    for (int position = inference->items.count - 1; position >= 0; position--) {
        Kernel *kernel = inference->items.items[position].kernel;
        if (kernel->row_axis == NO_VALUE)
            kernel->row_axis = hinted_axis(inference, kernel, true);
        if (follows_any_reader || !reads_across(kernel))
            leave_hints(inference, position, false);
    }
}

void infer_row_axes(Planner *p) {
    Inference inference = {.compiler = p->compiler,
                           .schedule = p->schedule,
                           .hints = NEW_ARRAY(p->compiler, Hint, p->plan->buffers.count),
                           .buffer_count = p->plan->buffers.count};
    stages_visit(&p->plan->stages, collect, &inference);
    spread_forward(&inference, MATMULS_CHOOSE);
    spread_backward(&inference, false);
    for (Choosers choosers = LOOPS_CHOOSE; choosers <= ALL_CHOOSE; choosers++) {
        spread_forward(&inference, choosers);
        spread_backward(&inference, true);
    }
}

static void refine(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    const Schedule *schedule = context;
    while (kernel->row_axis != NO_VALUE &&
           kernel->axes[kernel->row_axis].extent.size < schedule->task_tiles &&
           kernel_refine_rows(kernel))
        continue;
}

void refine_rows(Planner *p) {
    stages_visit(&p->plan->stages, refine, &p->plan->schedule);
}
