/* A prefix is a map with a running value. Where the target wants short runs, a long one goes in
 * pieces, and each piece then takes in the prefix of the totals before it. */
#include "passes/plan/formula.h"

#include "base/numbers.h"
#include "ir/scalar.h"

#include <math.h>

enum {
    LONG_PRODUCT = 1024, /* A guess: a shorter one is over before a dozen more stages would pay. */
    FRACTION_BITS = 24,  /* Of a logarithm in fixed point. */
    WIDEST_SHIFT = 62,   /* The greatest power of two that an i64 holds. */
    SHIFTS = 3,          /* So many take a number near 1 past either end of f32's range. */
};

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

static Tensor run_in_order(Lowering *l, const Tensor *x, const Attrs *attrs) {
    Layout layout = tensor_layout(x);
    Tensor result = tensor_new(l->planner, x->type, layout);
    finish_map(l, running_kernel(l, &result, x, attrs), layout);
    return result;
}

static Tensor run_along_last_dim(Lowering *l, const Tensor *x, const Attrs *attrs) {
    int64_t piece = l->planner->target->longest_run;
    return piece && length_of(x) > 2 * piece ? run_in_pieces(l, x, piece, attrs)
                                             : run_in_order(l, x, attrs);
}

/* In fixed point, to base 2. That of zero, an infinity or NaN counts as 0. */
static Tensor logarithms_of(Lowering *l, const Tensor *x) {
    Formula f = formula_over(l, x);
    int natural = unary(f, OP_LOG, F32, unary(f, OP_ABS, F32, load(f, x)));
    int scaled =
        op(f, OP_MUL, natural, constant(f, F32, (Scalar){.f = (1 << FRACTION_BITS) / M_LN2}));
    int is_finite =
        op(f, OP_LT, unary(f, OP_ABS, F32, natural), constant(f, F32, (Scalar){.f = INFINITY}));
    int logarithm = choose(f, is_finite, unary(f, OP_CAST, I64, scaled), number(f, 0));
    return finish_formula(f, logarithm, layout_row_major());
}

static int whole_part(Formula f, int logarithm) {
    return op_number(f, OP_DIV, logarithm, 1 << FRACTION_BITS);
}

/* Exactly, unless it overflows or underflows. */
static int times_power_of_two(Formula f, int x, int exponent) {
    for (int done = 0; done < SHIFTS; done++) {
        int shift = clamped(f, exponent, -WIDEST_SHIFT, WIDEST_SHIFT);
        int rest = op(f, OP_SUB, number(f, WIDEST_SHIFT), unary(f, OP_ABS, I64, shift));
        int power =
            unary(f, OP_CAST, F32, op(f, OP_SHR, number(f, INT64_C(1) << WIDEST_SHIFT), rest));
        x = choose(f, op_number(f, OP_LT, shift, 0), op(f, OP_DIV, x, power),
                   op(f, OP_MUL, x, power));
        exponent = op(f, OP_SUB, exponent, shift);
    }
    return x;
}

/* A piece's product could overflow where the running one does not. So the factors give up powers of
 * two, which keep every run of them near 1, and a running sum of logarithms restores those. */
static Tensor multiply_in_pieces(Lowering *l, const Tensor *x, const Attrs *attrs) {
    Tensor logarithms = logarithms_of(l, x);
    Attrs summing = {.combine = OP_ADD, .reverse = attrs->reverse};
    Tensor sums = run_along_last_dim(l, &logarithms, &summing);

    Formula f = formula_over(l, x);
    int sum = load(f, &sums), before = whole_part(f, op(f, OP_SUB, sum, load(f, &logarithms)));
    int exponent = op(f, OP_SUB, before, whole_part(f, sum));
    Tensor factors =
        finish_formula(f, times_power_of_two(f, load(f, x), exponent), layout_row_major());
    Tensor products = run_along_last_dim(l, &factors, attrs);

    f = formula_over(l, x);
    exponent = whole_part(f, load(f, &sums));
    return finish_formula(f, times_power_of_two(f, load(f, &products), exponent),
                          layout_row_major());
}

static Tensor multiply_along_last_dim(Lowering *l, const Tensor *x, const Attrs *attrs) {
    bool divides = l->planner->target->divides_ordered_work && length_of(x) >= LONG_PRODUCT;
    return divides ? multiply_in_pieces(l, x, attrs) : run_in_order(l, x, attrs);
}

Tensor lower_prefix(Lowering *l, const Node *node) {
    int axis = node->attrs.axis, last = node->type.shape.rank - 1;
    Tensor x = tensor_move_dim(*operand_of(l, node, 0), axis, last);
    bool multiplies_floats = node->attrs.combine == OP_MUL && is_float(node->type.dtype);
    Tensor result =
        (multiplies_floats ? multiply_along_last_dim : run_along_last_dim)(l, &x, &node->attrs);
    return tensor_move_dim(result, last, axis);
}
