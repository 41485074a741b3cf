/* Cuts a long sum into pieces that run in parallel, and a short sum of those. The cut depends on
 * shapes alone, and the pieces of a sum over rows line up with row tiles, so a weight gradient over
 * a large batch is gathered while its rows are still in cache. */
#include "passes/plan/context.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"

/* These are guesses, each from the reason beside it. */
enum {
    /* A sum of fewer terms is over before a barrier would have paid. */
    LONG_SUM = 2048,
    /* Fewer pieces do not pay for the sum that adds them up. */
    FEWEST_PIECES = 4,
    /* About two for each SM of a large GPU. More would only lengthen that last sum. */
    MOST_PIECES = 256,
    /* Enough equal pieces to prefer them to more pieces and a remainder, which is one more kernel.
     */
    ENOUGH_EVEN_PIECES = 8,
    /* 16 MiB of partial sums, which a last-level cache still holds. */
    MOST_PARTIALS = 4 << 20,
    /* With fewer rows, a sum for each would leave most workers idle. */
    FEWEST_ROWS = 8,
    /* A shorter row does not fill a vector, so it is not worth a partial sum. */
    SHORTEST_ROW = 16,
    /* Too few results to share out. A sum with so few is split from half the usual length. */
    FEW_RESULTS = 16,
    /* So many pieces become the rows of a task. With eight terms each, their sums cost little. */
    BANDS = 16,
    SHORTEST_BAND = 8,
};

typedef struct {
    Planner *planner;
    Compiler *compiler;
    Steps *steps; /* Where the pieces go. */
} Splitter;

static void emit_sum(const Splitter *s, Kernel *kernel);

/* Before fusion, a sum's last instruction writes the whole of a dense buffer. */
static Access *result_access(const Kernel *kernel) {
    return &kernel->accesses.items[kernel->accesses.count - 1];
}

/* Emits the sum of the `pieces` results in `partials` into the result of `whole`. */
static void emit_total(const Splitter *s, const Kernel *whole, Buffer *partials, int64_t pieces) {
    const Instr *last = &whole->body.items[whole->body.count - 1];
    Kernel *total = kernel_clone(s->compiler, whole);
    int parallel[MAX_AXES], count = 0;
    for (int axis = 0; axis < whole->axis_count; axis++)
        if (whole->axes[axis].role == AXIS_PARALLEL)
            parallel[count++] = axis;
    total->kind = KERNEL_MAP;
    total->accesses.items[0] = total->accesses.items[1] = *result_access(whole);
    total->accesses.count = 2;
    kernel_select_axes(total, parallel, count);
    kernel_insert_axis(total, 0, (Axis){{pieces}, AXIS_REDUCED});
    total->accesses.items[0].buffer = partials;
    total->accesses.items[0].strides[0] = partials->elements / pieces;

    Instr load = instr_of(INSTR_LOAD, last->dtype, NO_VALUE);
    Instr reduce = instr_of(INSTR_REDUCE, last->dtype, 0);
    reduce.op = whole->kind == KERNEL_MATMUL ? OP_ADD : last->op;
    load.access = 0;
    reduce.access = 1;
    total->body.items[0] = load;
    total->body.items[1] = reduce;
    total->body.count = 2;
    emit_sum(s, total);
}

static Buffer *new_partials(const Splitter *s, const Kernel *kernel, int64_t pieces) {
    const Buffer *result = result_access(kernel)->buffer;
    return buffer_new(s->planner, SPACE_SCRATCH, result->dtype, pieces * result->elements);
}

/* A power of two, so that the cuts of different sums over the same rows nest. */
static int64_t count_pieces(const Splitter *s, const Kernel *kernel, int64_t length) {
    int64_t results = result_access(kernel)->buffer->elements, pieces = 1;
    while (pieces < MOST_PIECES && length / (2 * pieces) >= s->planner->schedule->shortest_piece &&
           2 * pieces * results <= MOST_PARTIALS)
        pieces *= 2;
    int64_t even = gcd(pieces, length);
    return even >= ENOUGH_EVEN_PIECES ? even : pieces;
}

static void split_long_axis(const Splitter *s, const Kernel *kernel, int axis, int64_t pieces) {
    int64_t length = kernel->axes[axis].extent.size;
    int64_t piece = length / pieces, rest = length % pieces;
    /* What is left over is a piece of its own, and must be long enough to be a sum. */
    if (rest == 1) {
        piece--;
        rest += pieces;
    }
    int64_t results = result_access(kernel)->buffer->elements;
    Buffer *partials = new_partials(s, kernel, pieces + (rest > 0));

    Kernel *even = kernel_clone(s->compiler, kernel);
    even->axes[axis].extent.size = piece;
    kernel_insert_axis(even, 0, (Axis){{pieces}, AXIS_PARALLEL});
    FOR_EACH (access, even->accesses)
        access->strides[0] = piece * access->strides[axis + 1];
    result_access(even)->buffer = partials;
    result_access(even)->strides[0] = results;
    append_kernel(s->planner, s->steps, even);

    if (rest) {
        Kernel *tail = kernel_clone(s->compiler, kernel);
        tail->axes[axis].extent.size = rest;
        FOR_EACH (access, tail->accesses)
            access->offset += pieces * piece * access->strides[axis];
        result_access(tail)->buffer = partials;
        result_access(tail)->offset = pieces * results;
        append_kernel(s->planner, s->steps, tail);
    }
    emit_total(s, kernel, partials, pieces + (rest > 0));
}

/* Sums along the reduced axes from `first_inner` on first: each row, where it was computed. */
static void split_outer_axes(const Splitter *s, const Kernel *kernel, int first_inner) {
    Kernel *rows = kernel_clone(s->compiler, kernel);
    int64_t results = result_access(kernel)->buffer->elements, pieces = 1;
    for (int axis = first_inner - 1; axis >= 0; axis--)
        if (rows->axes[axis].role == AXIS_REDUCED) {
            rows->axes[axis].role = AXIS_PARALLEL;
            result_access(rows)->strides[axis] = pieces * results;
            pieces *= rows->axes[axis].extent.size;
        }
    Buffer *partials = result_access(rows)->buffer = new_partials(s, kernel, pieces);
    emit_sum(s, rows);
    emit_total(s, kernel, partials, pieces);
}

/* As a sum over [batch, time] or [batch, height, width] is. One with many results is long enough
 * if its terms would leave the cache before a later stage. */
static bool is_sum_of_long_rows(const Schedule *schedule, const Kernel *kernel, int outermost) {
    int64_t rows = kernel->axes[outermost].extent.size;
    int64_t points = kernel_role_points(kernel, AXIS_REDUCED);
    bool is_large = schedule->cached_bytes &&
                    kernel_points(kernel) * (int64_t)sizeof(float) > schedule->cached_bytes;
    return (points >= LONG_SUM || is_large) && rows >= FEWEST_ROWS &&
           points / rows >= SHORTEST_ROW &&
           rows * result_access(kernel)->buffer->elements <= MOST_PARTIALS;
}

/* As a loss over [batch, actions] is. */
static bool is_long_sum_with_few_results(const Kernel *kernel, int innermost) {
    return kernel_role_points(kernel, AXIS_REDUCED) >= LONG_SUM / 2 &&
           kernel_role_points(kernel, AXIS_PARALLEL) < FEW_RESULTS &&
           kernel->axes[innermost].extent.size >= SHORTEST_ROW;
}

/* A sum down the columns of a large matrix that the entry is given. Tiles of its columns would each
 * read a little of every page. */
static bool goes_down_given_matrix(const Target *target, const Kernel *kernel, int axis) {
    if (kernel->kind != KERNEL_MAP || !target->streamed_elements ||
        kernel_points(kernel) < target->streamed_elements)
        return false;
    FOR_EACH (access, kernel->accesses)
        if (access->buffer && access->strides[axis] == kernel_role_points(kernel, AXIS_PARALLEL) &&
            access->strides[axis] > 1 &&
            (access->buffer->space == SPACE_INPUT || access->buffer->space == SPACE_STATE))
            return true;
    return false;
}

/* Blocks of a large result give the workers enough to do, and need no memory for partial sums. */
static bool is_large_matmul(const Schedule *schedule, const Kernel *kernel) {
    if (kernel->kind != KERNEL_MATMUL ||
        n_size(kernel) * k_size(kernel) <= schedule->whole_sum_weights)
        return false;
    return kernel->accesses.items[1].buffer->space == SPACE_STATE ||
           m_size(kernel) * n_size(kernel) > schedule->whole_sum_weights;
}

static bool can_split(const Kernel *kernel) {
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (kernel->axes[axis].role == AXIS_REDUCED && kernel->axes[axis].extent.bound)
            return false;
    /* A sum of constants has no operand to make room for the partial sums in. */
    return kernel_has_role(kernel, AXIS_REDUCED) && kernel->accesses.count >= 2 &&
           kernel->axis_count < MAX_AXES;
}

/* A sum over a few long sequences becomes one over all their positions, which splits into pieces.
 */
static void merge_few_rows(Kernel *kernel) {
    const Axis *axes = kernel->axes;
    bool merges = kernel->axis_count >= 2 && axes[0].role == AXIS_REDUCED &&
                  axes[1].role == AXIS_REDUCED && axes[0].extent.size < FEWEST_ROWS &&
                  axes[0].extent.size * axes[1].extent.size >= LONG_SUM;
    FOR_EACH (access, kernel->accesses)
        merges &= access->strides[0] == access->strides[1] * axes[1].extent.size;
    if (!merges)
        return;
    kernel->axes[1].extent.size *= axes[0].extent.size;
    kernel_remove_axis(kernel, 0);
}

static void emit_sum(const Splitter *s, Kernel *kernel) {
    if (!can_split(kernel) || is_large_matmul(s->planner->schedule, kernel)) {
        append_kernel(s->planner, s->steps, kernel);
        return;
    }
    merge_few_rows(kernel);
    int longest = 0, outermost = NO_VALUE, innermost = 0;
    int64_t length = 0;
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        if (kernel->axes[axis].role != AXIS_REDUCED)
            continue;
        outermost = outermost == NO_VALUE ? axis : outermost;
        innermost = axis;
        if (kernel->axes[axis].extent.size > length) {
            longest = axis;
            length = kernel->axes[axis].extent.size;
        }
    }
    int64_t pieces = length >= LONG_SUM ? count_pieces(s, kernel, length) : 1;
    if (pieces < BANDS && outermost == innermost && length >= (int64_t)BANDS * SHORTEST_BAND &&
        goes_down_given_matrix(s->planner->target, kernel, longest))
        pieces = BANDS;
    if (outermost != innermost && is_sum_of_long_rows(s->planner->schedule, kernel, outermost))
        split_outer_axes(s, kernel, outermost + 1);
    else if (pieces >= FEWEST_PIECES)
        split_long_axis(s, kernel, longest, pieces);
    else if (outermost != innermost && is_long_sum_with_few_results(kernel, innermost))
        split_outer_axes(s, kernel, innermost);
    else
        append_kernel(s->planner, s->steps, kernel);
}

static void split_steps(Planner *p, Steps *steps) {
    Steps before = *steps;
    *steps = (Steps){0};
    FOR_EACH (step, before) {
        for (int i = 0; i < COUNT((*step)->bodies); i++)
            split_steps(p, &(*step)->bodies[i]);
        if ((*step)->kernel && can_split((*step)->kernel))
            emit_sum(&(Splitter){p, p->compiler, steps}, (*step)->kernel);
        else
            PUSH(p->compiler, *steps, *step);
    }
}

void split_sums(Planner *p) {
    split_steps(p, unstaged_steps(p, &p->plan->stages));
}
