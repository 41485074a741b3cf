/* A prefix is a map with a running value. Where the target wants short runs, a long one goes in
 * pieces, and each piece then takes in the prefix of the totals before it. */
#include "passes/plan/lower.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"
#include "ir/scalar.h"

static int last_dim(const Tensor *tensor) {
    return tensor->type.shape.rank - 1;
}

static Kernel *running_kernel(Lowering *l, const Tensor *to, const Tensor *from,
                              const Attrs *attrs) {
    Kernel *kernel = kernel_over(l, &from->type.shape);
    kernel->axes[last_dim(from)].role = AXIS_ORDERED;
    kernel->reverse = attrs->reverse;
    Instr running = instr_of(INSTR_RUNNING, from->type.dtype, add_load(l, kernel, from));
    running.op = attrs->combine;
    add_store(l, kernel, to, kernel_append(l->compiler, kernel, running, NULL));
    return kernel;
}

static Tensor run_along_last_dim(Lowering *l, const Tensor *x, const Attrs *attrs);

/* For each piece, the combination of those that run before it. */
static Tensor carried_into_pieces(Lowering *l, const Tensor *within, int64_t piece,
                                  const Attrs *attrs) {
    int last = last_dim(within);
    int64_t pieces = within->type.shape.dims[last].size / piece;
    Tensor totals = *within;
    totals.type.shape.dims[last].size = pieces - 1;
    totals.access.strides[last] = piece;
    totals.access.offset = attrs->reverse ? piece : piece - 1;
    Scalar identity = scalar_identity(attrs->combine, within->type.dtype);
    Tensor shifted = padded_copy(l, &totals, attrs->reverse ? 0 : 1, pieces, identity);
    return run_along_last_dim(l, &shifted, attrs);
}

static Tensor run_in_pieces(Lowering *l, const Tensor *x, int64_t piece, const Attrs *attrs) {
    int last = last_dim(x);
    Dim length = x->type.shape.dims[last];
    Tensor whole = length.bound || length.size % piece
                       ? padded_copy(l, x, 0, round_up(length.size, piece),
                                     scalar_identity(attrs->combine, x->type.dtype))
                       : *x;
    Tensor within = tensor_new(l->planner, whole.type, layout_row_major());
    Kernel *runs = running_kernel(l, &within, &whole, attrs);
    kernel_split_last_axis(runs, piece);
    finish_map(l, runs, layout_row_major());

    Tensor carried = carried_into_pieces(l, &within, piece, attrs);
    Tensor result = tensor_new(l->planner, whole.type, layout_row_major());
    Kernel *join = kernel_over(l, &whole.type.shape);
    int before = add_load(l, join, &carried), own = add_load(l, join, &within);
    add_store(l, join, &result, add_binary(l, join, attrs->combine, before, own));
    kernel_split_last_axis(join, piece);
    int64_t *strides = join->accesses.items[0].strides;
    strides[last] = carried.access.strides[last];
    strides[last + 1] = 0;
    finish_map(l, join, layout_row_major());
    result.type = x->type;
    return result;
}

static Tensor run_along_last_dim(Lowering *l, const Tensor *x, const Attrs *attrs) {
    int64_t piece = l->planner->target->longest_run;
    if (piece && attrs->combine != OP_MUL && x->type.shape.dims[last_dim(x)].size > 2 * piece)
        return run_in_pieces(l, x, piece, attrs);
    Layout layout = tensor_layout(x);
    Tensor result = tensor_new(l->planner, x->type, layout);
    finish_map(l, running_kernel(l, &result, x, attrs), layout);
    return result;
}

Tensor lower_prefix(Lowering *l, const Node *node) {
    int axis = node->attrs.axis, last = node->type.shape.rank - 1;
    Tensor x = tensor_move_dim(*operand_of(l, node, 0), axis, last);
    return tensor_move_dim(run_along_last_dim(l, &x, &node->attrs), last, axis);
}
