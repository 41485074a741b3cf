/* Cuts a long sum into pieces that run in parallel, and a short sum of those. The cut depends on
 * shapes alone, and the pieces of a sum over rows line up with row tiles, so a weight gradient over
 * a large batch is gathered while its rows are still in cache. */
#include "passes/plan/lower.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"

enum {
    LONG_AXIS = 2048,
    SHORTEST_PIECE = 192,
    MOST_PIECES = 256,
    MOST_PARTIAL_ELEMENTS = 4 << 20,
    LONG_SUM = 1024, /* Over several axes. */
    FEWEST_ROWS = 8,
    FEW_RESULTS = 16,  /* Too few to share out. */
    SHORTEST_ROW = 16, /* Shorter rows are not worth a partial sum each. */
};

static Access *result_access(const Kernel *kernel) {
    return &kernel->accesses.items[kernel->accesses.count - 1];
}

/* Emits the sum of the `pieces` results in `partials` into the result of `whole`. */
static void emit_total(Lowering *l, const Kernel *whole, Buffer *partials, int64_t pieces) {
    const Instr *last = &whole->body.items[whole->body.count - 1];
    Kernel *total = kernel_clone(l->compiler, whole);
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

    Instr load = {INSTR_LOAD, last->dtype, 0, {NO_VALUE, NO_VALUE, NO_VALUE}, NO_VALUE, 0};
    Op combine = whole->kind == KERNEL_MATMUL ? OP_ADD : last->op;
    Instr reduce = {INSTR_REDUCE, last->dtype, combine, {0, NO_VALUE, NO_VALUE}, NO_VALUE, 1};
    total->body.items[0] = load;
    total->body.items[1] = reduce;
    total->body.count = 2;
    emit_sum(l, total);
}

static Buffer *new_partials(Lowering *l, const Kernel *kernel, int64_t pieces) {
    const Buffer *result = result_access(kernel)->buffer;
    return buffer_new(l->planner, SPACE_SCRATCH, result->dtype, pieces * result->elements);
}

/* A power of two, so that the cuts of different sums over the same rows nest. */
static int64_t count_pieces(const Kernel *kernel, int64_t length) {
    int64_t results = result_access(kernel)->buffer->elements, pieces = 1;
    while (pieces < MOST_PIECES && length / (2 * pieces) >= SHORTEST_PIECE &&
           2 * pieces * results <= MOST_PARTIAL_ELEMENTS)
        pieces *= 2;
    int64_t even = gcd(pieces, length);
    return even >= 8 ? even : pieces;
}

static void split_long_axis(Lowering *l, const Kernel *kernel, int axis, int64_t pieces) {
    int64_t length = kernel->axes[axis].extent.size;
    int64_t piece = length / pieces, rest = length % pieces;
    /* What is left over is a piece of its own, and must be long enough to be a sum. */
    if (rest == 1) {
        piece--;
        rest += pieces;
    }
    int64_t results = result_access(kernel)->buffer->elements;
    Buffer *partials = new_partials(l, kernel, pieces + (rest > 0));

    Kernel *even = kernel_clone(l->compiler, kernel);
    even->axes[axis].extent.size = piece;
    kernel_insert_axis(even, 0, (Axis){{pieces}, AXIS_PARALLEL});
    FOR_EACH (access, even->accesses)
        access->strides[0] = piece * access->strides[axis + 1];
    result_access(even)->buffer = partials;
    result_access(even)->strides[0] = results;
    place_kernel(l, even);

    if (rest) {
        Kernel *tail = kernel_clone(l->compiler, kernel);
        tail->axes[axis].extent.size = rest;
        FOR_EACH (access, tail->accesses)
            access->offset += pieces * piece * access->strides[axis];
        result_access(tail)->buffer = partials;
        result_access(tail)->offset = pieces * results;
        place_kernel(l, tail);
    }
    emit_total(l, kernel, partials, pieces + (rest > 0));
}

/* Sums along the reduced axes from `first_inner` on first: each row, where it was computed. */
static void split_outer_axes(Lowering *l, const Kernel *kernel, int first_inner) {
    Kernel *rows = kernel_clone(l->compiler, kernel);
    int64_t results = result_access(kernel)->buffer->elements, pieces = 1;
    for (int axis = first_inner - 1; axis >= 0; axis--)
        if (rows->axes[axis].role == AXIS_REDUCED) {
            rows->axes[axis].role = AXIS_PARALLEL;
            result_access(rows)->strides[axis] = pieces * results;
            pieces *= rows->axes[axis].extent.size;
        }
    Buffer *partials = result_access(rows)->buffer = new_partials(l, kernel, pieces);
    emit_sum(l, rows);
    emit_total(l, kernel, partials, pieces);
}

/* As a sum over [batch, time] or [batch, height, width] is. */
static bool is_sum_of_long_rows(const Kernel *kernel, int outermost) {
    int64_t rows = kernel->axes[outermost].extent.size;
    int64_t points = kernel_role_points(kernel, AXIS_REDUCED);
    return points >= LONG_AXIS && rows >= FEWEST_ROWS && points / rows >= SHORTEST_ROW &&
           rows * result_access(kernel)->buffer->elements <= MOST_PARTIAL_ELEMENTS;
}

void emit_sum(Lowering *l, Kernel *kernel) {
    int longest = NO_VALUE, outermost = NO_VALUE, innermost = NO_VALUE;
    bool is_static = true;
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        const Axis *each = &kernel->axes[axis];
        if (each->role != AXIS_REDUCED)
            continue;
        outermost = outermost == NO_VALUE ? axis : outermost;
        innermost = axis;
        is_static &= !each->extent.bound;
        if (longest == NO_VALUE || each->extent.size > kernel->axes[longest].extent.size)
            longest = axis;
    }
    const Target *target = l->planner->target;
    bool stays_whole = kernel->kind == KERNEL_MATMUL && target->keeps_sum_whole &&
                       target->keeps_sum_whole(target, kernel);
    /* A sum of constants has no operand to make room for the partial sums in. */
    if (stays_whole || outermost == NO_VALUE || !is_static || kernel->accesses.count < 2 ||
        kernel->axis_count == MAX_AXES) {
        place_kernel(l, kernel);
        return;
    }
    int64_t length = kernel->axes[longest].extent.size;
    int64_t pieces = length >= LONG_AXIS ? count_pieces(kernel, length) : 1;
    if (is_sum_of_long_rows(kernel, outermost))
        split_outer_axes(l, kernel, outermost + 1);
    else if (pieces >= 4)
        split_long_axis(l, kernel, longest, pieces);
    else if (outermost != innermost && kernel_role_points(kernel, AXIS_REDUCED) >= LONG_SUM &&
             kernel_role_points(kernel, AXIS_PARALLEL) < FEW_RESULTS &&
             kernel->axes[innermost].extent.size >= SHORTEST_ROW)
        split_outer_axes(l, kernel, innermost);
    else
        place_kernel(l, kernel);
}
