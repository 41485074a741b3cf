#include "passes/autodiff/rules.h"

#include <math.h>

static Node *times(Builder *b, Node *x, Node *y) {
    return build_binary(b, OP_MUL, x, y);
}

static Node *scaled(Builder *b, Node *x, double factor) {
    return times(b, x, build_like(b, x, factor));
}

static Node *plus(Builder *b, Node *x, double term) {
    return build_binary(b, OP_ADD, x, build_like(b, x, term));
}

static Node *one_minus(Builder *b, Node *x) {
    return build_binary(b, OP_SUB, build_like(b, x, 1), x);
}

static Node *negated(Builder *b, Node *x) {
    return build_unary(b, OP_NEG, x);
}

static Node *compared_with_zero(Builder *b, Op op, Node *x) {
    return build_binary(b, op, x, build_like(b, x, 0));
}

/* A select and not a product, so that a NaN behind the mask stays there. */
static Node *zero_where(Builder *b, Node *condition, Node *x) {
    return build_ternary(b, OP_WHERE, condition, build_like(b, x, 0), x);
}

static Node *sign_of(Builder *b, Node *x) {
    Node *positive = build_cast(b, build_binary(b, OP_LT, build_like(b, x, 0), x), F32);
    Node *negative = build_cast(b, compared_with_zero(b, OP_LT, x), F32);
    return build_binary(b, OP_SUB, positive, negative);
}

static Node *erf_slope(Builder *b, Node *x) {
    return scaled(b, build_unary(b, OP_EXP, negated(b, times(b, x, x))), M_2_SQRTPI);
}

static Node *base_gradient(Builder *b, Node *base, Node *exponent, Node *g) {
    Node *power = build_binary(b, OP_POW, base, plus(b, exponent, -1));
    Node *gradient = times(b, g, times(b, exponent, power));
    return zero_where(b, compared_with_zero(b, OP_EQ, exponent), gradient);
}

static Node *exponent_gradient(Builder *b, Node *power, Node *g) {
    Node *base = power->inputs[0], *exponent = power->inputs[1];
    Node *is_whole = build_binary(b, OP_LE, build_like(b, exponent, 0), exponent);
    Node *is_flat = build_binary(b, OP_AND, compared_with_zero(b, OP_EQ, base), is_whole);
    return times(b, g, zero_where(b, is_flat, times(b, power, build_unary(b, OP_LOG, base))));
}

/* The whole quotient comes from the remainder, since a division may round up to the next. */
static Node *divisor_gradient(Builder *b, Node *remainder, Node *g) {
    Node *multiple = build_binary(b, OP_SUB, remainder, remainder->inputs[0]);
    return times(b, g, build_binary(b, OP_DIV, multiple, remainder->inputs[1]));
}

/* Operands that tie get half each. */
static Node *extreme_gradient(Builder *b, Node *node, int index, Node *g) {
    Node *own = node->inputs[index], *other = node->inputs[1 - index];
    Node *loses = node->op == OP_MAX ? build_binary(b, OP_LT, own, other)
                                     : build_binary(b, OP_LT, other, own);
    Node *ties = build_binary(b, OP_EQ, node->inputs[0], node->inputs[1]);
    return zero_where(b, loses, build_ternary(b, OP_WHERE, ties, scaled(b, g, 0.5), g));
}

static Node *elementwise_gradient(Builder *b, Node *y, int index, Node *g) {
    Node *x = y->inputs[0];
    switch (y->op) {
    case OP_NEG: return negated(b, g);
    case OP_ABS: return times(b, g, sign_of(b, x));
    case OP_RELU: return zero_where(b, compared_with_zero(b, OP_LE, y), g);
    case OP_FLOOR:
    case OP_ROUND: return NULL;
    case OP_SQRT: return build_binary(b, OP_DIV, g, scaled(b, y, 2));
    case OP_EXP: return times(b, g, y);
    case OP_EXPM1: return times(b, g, plus(b, y, 1));
    case OP_LOG: return build_binary(b, OP_DIV, g, x);
    case OP_LOG1P: return build_binary(b, OP_DIV, g, plus(b, x, 1));
    case OP_SIN: return times(b, g, build_unary(b, OP_COS, x));
    case OP_COS: return times(b, g, negated(b, build_unary(b, OP_SIN, x)));
    case OP_TANH: return times(b, g, one_minus(b, times(b, y, y)));
    case OP_SIGMOID: return times(b, times(b, g, one_minus(b, y)), y);
    case OP_ERF: return times(b, g, erf_slope(b, x));
    case OP_ADD:
    case OP_CAST: return g;
    case OP_SUB: return index ? negated(b, g) : g;
    case OP_MUL: return times(b, g, y->inputs[1 - index]);
    case OP_FMA: return index == 2 ? g : times(b, g, y->inputs[1 - index]);
    case OP_DIV:
        if (index == 0)
            return build_binary(b, OP_DIV, g, y->inputs[1]);
        return negated(b, times(b, g, build_binary(b, OP_DIV, y, y->inputs[1])));
    case OP_POW: return index ? exponent_gradient(b, y, g) : base_gradient(b, x, y->inputs[1], g);
    case OP_SLOPE: return index == 0 ? g : index == 1 ? times(b, g, y->inputs[2]) : NULL;
    case OP_FMOD: return index ? divisor_gradient(b, y, g) : g;
    case OP_MAX:
    case OP_MIN: return extreme_gradient(b, y, index, g);
    case OP_WHERE:
        return index == 2 ? zero_where(b, x, g)
                          : build_ternary(b, OP_WHERE, x, g, build_like(b, g, 0));
    default: fail_internal(b->compiler, "%s has no gradient rule", op_name(y->op));
    }
}

static Node *broadcast_gradient(Builder *b, const Shape *thin, Node *g) {
    unsigned axes = 0;
    for (int axis = 0; axis < thin->rank; axis++)
        if (thin->dims[axis].size != g->type.shape.dims[axis].size)
            axes |= 1U << axis;
    return build_reshape(b, build_reduce(b, OP_ADD, g, axes), *thin);
}

static Node *concat_gradient(Builder *b, const Node *node, int index, Node *g) {
    int axis = node->attrs.axis;
    int64_t start = 0;
    for (int i = 0; i < index; i++)
        start += node->inputs[i]->type.shape.dims[axis].size;
    return build_slice(b, g, axis, start, node->inputs[index]->type.shape.dims[axis].size, 1);
}

static Node *one_where(Builder *b, Node *condition, Node *x) {
    return build_ternary(b, OP_WHERE, condition, build_like(b, x, 1), x);
}

static Node *without_zeros(Builder *b, Node *x) {
    return one_where(b, compared_with_zero(b, OP_EQ, x), x);
}

static Node *ones_at_zeros(Builder *b, Node *x) {
    return build_cast(b, compared_with_zero(b, OP_EQ, x), F32);
}

/* A factor gets the product of the others: that of all but the zeros, over its own value. Any zero
 * among the others makes that 0. */
static Node *product_of_others(Builder *b, Node *x, Node *nonzero_product, Node *zeros) {
    Node *others = build_binary(b, OP_DIV, nonzero_product, without_zeros(b, x));
    return zero_where(b, build_binary(b, OP_LT, ones_at_zeros(b, x), zeros), others);
}

static Node *product_gradient(Builder *b, Node *node, Node *g) {
    Node *x = node->inputs[0];
    Shape shape = x->type.shape;
    Node *zeros = build_reduce(b, OP_ADD, ones_at_zeros(b, x), node->attrs.axes);
    Node *rest = build_reduce(b, OP_MUL, without_zeros(b, x), node->attrs.axes);
    Node *others =
        product_of_others(b, x, build_broadcast(b, rest, shape), build_broadcast(b, zeros, shape));
    return times(b, build_broadcast(b, g, shape), others);
}

/* Likewise for each running product from the factor's own on. Only the first zero has products
 * that hold no other, so it alone is taken out. */
static Node *running_product_gradient(Builder *b, Node *node, Node *g) {
    int axis = node->attrs.axis;
    bool reverse = node->attrs.reverse;
    Node *x = node->inputs[0], *is_zero = compared_with_zero(b, OP_EQ, x);
    Node *zeros = build_prefix(b, OP_ADD, build_cast(b, is_zero, F32), axis, reverse);
    Node *is_before = compared_with_zero(b, OP_EQ, zeros);
    Node *is_first =
        build_binary(b, OP_AND, is_zero, build_binary(b, OP_EQ, zeros, build_like(b, zeros, 1)));
    Node *terms = times(b, g, build_prefix(b, OP_MUL, one_where(b, is_first, x), axis, reverse));
    Node *until_zero = build_prefix(b, OP_ADD, times(b, g, node), axis, !reverse);
    Node *from_zero = build_reduce(b, OP_ADD, zero_where(b, is_before, terms), 1U << axis);
    Node *at_zero = build_ternary(
        b, OP_WHERE, is_first, build_broadcast(b, from_zero, x->type.shape), build_like(b, x, 0));
    return build_ternary(b, OP_WHERE, is_before,
                         build_binary(b, OP_DIV, until_zero, one_where(b, is_zero, x)), at_zero);
}

static Node *prefix_gradient(Builder *b, Node *node, Node *g) {
    const Attrs *attrs = &node->attrs;
    if (attrs->combine == OP_ADD)
        return build_prefix(b, OP_ADD, g, attrs->axis, !attrs->reverse);
    return attrs->combine == OP_MUL ? running_product_gradient(b, node, g) : NULL;
}

/* What each element of a scatter's operand finds of `x`, at the place that it goes to. */
static Node *at_own_place(Builder *b, const Node *scatter, int index, Node *x) {
    return index ? build_gather(b, x, scatter->inputs[1], scatter->attrs.axis) : x;
}

static Node *scattered_product_gradient(Builder *b, Node *node, int index, Node *g) {
    Node *base = node->inputs[0], *indices = node->inputs[1], *values = node->inputs[2];
    int axis = node->attrs.axis;
    Node *zeros =
        build_scatter(b, OP_ADD, ones_at_zeros(b, base), indices, ones_at_zeros(b, values), axis);
    Node *rest =
        build_scatter(b, OP_MUL, without_zeros(b, base), indices, without_zeros(b, values), axis);
    rest = at_own_place(b, node, index, rest);
    Node *others =
        product_of_others(b, node->inputs[index], rest, at_own_place(b, node, index, zeros));
    return times(b, at_own_place(b, node, index, g), others);
}

/* As in PyTorch, a value that a later one replaces gets gradient too. */
static Node *scatter_gradient(Builder *b, Node *node, int index, Node *g) {
    Op combine = node->attrs.combine;
    if (combine == OP_MAX || combine == OP_MIN)
        return NULL;
    if (combine == OP_MUL)
        return scattered_product_gradient(b, node, index, g);
    if (combine == OP_ADD || index)
        return at_own_place(b, node, index, g);
    Node *zeros = build_like(b, node->inputs[2], 0);
    return build_scatter(b, REPLACE, g, node->inputs[1], zeros, node->attrs.axis);
}

/* Elements that tie for the extreme share the gradient evenly. */
static Node *reduce_gradient(Builder *b, Node *node, Node *g) {
    Node *x = node->inputs[0];
    Shape shape = x->type.shape;
    if (node->attrs.combine == OP_ADD)
        return build_broadcast(b, g, shape);
    if (node->attrs.combine == OP_MUL)
        return product_gradient(b, node, g);
    Node *wins = build_cast(b, build_binary(b, OP_EQ, x, build_broadcast(b, node, shape)), F32);
    Node *share = build_binary(b, OP_DIV, g, build_reduce(b, OP_ADD, wins, node->attrs.axes));
    return times(b, build_broadcast(b, share, shape), wins);
}

Node *operand_gradient(Builder *b, Node *node, int index, Node *g) {
    Node *const *inputs = node->inputs;
    Node *x = inputs[0];
    int axis = node->attrs.axis;
    switch (node->op) {
    case OP_DETACH: return NULL;
    case OP_RESHAPE: return build_reshape(b, g, x->type.shape);
    case OP_PERMUTE: return build_unpermute(b, g, node->attrs.order);
    case OP_BROADCAST: return broadcast_gradient(b, &x->type.shape, g);
    case OP_WINDOW: return build_node(b, OP_FOLD, x->type, &g, 1, node->attrs);
    case OP_FOLD: return build_node(b, OP_WINDOW, x->type, &g, 1, node->attrs);
    case OP_CONCAT: return concat_gradient(b, node, index, g);
    case OP_REDUCE: return reduce_gradient(b, node, g);
    case OP_PREFIX: return prefix_gradient(b, node, g);
    case OP_MATMUL:
        return index ? build_matmul(b, build_transpose(b, x), g)
                     : build_matmul(b, g, build_transpose(b, inputs[1]));
    case OP_GATHER: return build_scatter(b, OP_ADD, build_like(b, x, 0), inputs[1], g, axis);
    case OP_SCATTER: return scatter_gradient(b, node, index, g);
    case OP_RANK_SUM: return build_rank_sum(b, g);
    default: return elementwise_gradient(b, node, index, g);
    }
}
