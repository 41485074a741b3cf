/* Identities that hold for every value of their type. */
#include "passes/simplify/simplify.h"

#include <math.h>

/* Adding +0 turns -0 into +0. The sign of a zero gradient means nothing, so there it may stay. */
static bool adds_nothing(const Node *node, const Node *term) {
    if (!node_is_splat(term, 0))
        return false;
    bool is_negative = (signbit(term->attrs.value.f) != 0) != (node->op == OP_SUB);
    return !is_float(node->type.dtype) || node->backward || is_negative;
}

static Node *simplify_add(Builder *b, const Node *node, Node *x, Node *y) {
    if (adds_nothing(node, y))
        return x;
    Op opposite = node->op == OP_ADD ? OP_SUB : OP_ADD;
    return y->op == OP_NEG ? build_binary(b, opposite, x, y->inputs[0]) : NULL;
}

static Node *simplify_mul(Builder *b, Node *x, Node *y) {
    if (node_is_splat(y, 1))
        return x;
    if (node_is_splat(y, -1))
        return build_unary(b, OP_NEG, x);
    if (!is_float(y->type.dtype) && node_is_splat(y, 0))
        return y;
    if (x->op == OP_NEG && y->op == OP_CONST)
        return build_binary(b, OP_MUL, x->inputs[0], build_unary(b, OP_NEG, y));
    return NULL;
}

static Node *simplify_div(Builder *b, Node *x, const Node *y) {
    enum { MAX_EXPONENT = 126 };
    if (node_is_splat(y, 1))
        return x;
    if (y->op != OP_CONST || !is_float(y->type.dtype))
        return NULL;
    int exponent = 0;
    double divisor = y->attrs.value.f;
    if (fabs(frexp(divisor, &exponent)) != 0.5 || exponent > MAX_EXPONENT ||
        exponent < -MAX_EXPONENT)
        return NULL;
    return build_binary(b, OP_MUL, x, build_like(b, x, 1 / divisor));
}

static Node *reciprocal(Builder *b, Node *x) {
    return build_binary(b, OP_DIV, build_like(b, x, 1), x);
}

/* The exponents that PyTorch, too, computes without a logarithm. */
static Node *simplify_pow(Builder *b, Node *x, const Node *exponent) {
    if (exponent->op != OP_CONST)
        return NULL;
    double power = exponent->attrs.value.f, size = fabs(power);
    Node *value = NULL;
    if (size == 0)
        value = build_like(b, x, 1);
    else if (size == 0.5)
        value = build_unary(b, OP_SQRT, x);
    else if (size == 1)
        value = x;
    else if (size == 2)
        value = build_binary(b, OP_MUL, x, x);
    else if (power == 3)
        value = build_binary(b, OP_MUL, build_binary(b, OP_MUL, x, x), x);
    return value && power < 0 ? reciprocal(b, value) : value;
}

/* The bool that `node` negates, or NULL. */
static Node *negated_bool(const Node *node) {
    if (node->op != OP_XOR || node->type.dtype != BOOL)
        return NULL;
    for (int i = 0; i < 2; i++)
        if (node_is_splat(node->inputs[i], true))
            return node->inputs[1 - i];
    return NULL;
}

static Node *simplify_logic(const Node *node, Node *x, Node *y) {
    if (x == y && node->op != OP_XOR)
        return x;
    if (node_is_splat(y, 0))
        return node->op == OP_AND ? y : x;
    if (node->type.dtype != BOOL || !node_is_splat(y, true))
        return NULL;
    if (node->op == OP_XOR)
        return negated_bool(x);
    return node->op == OP_AND ? x : y;
}

static Node *simplify_where(Builder *b, Node *condition, Node *then, Node *otherwise) {
    if (condition->op == OP_CONST)
        return condition->attrs.value.i ? then : otherwise;
    if (then == otherwise)
        return then;
    if (negated_bool(condition))
        return build_ternary(b, OP_WHERE, negated_bool(condition), otherwise, then);
    if (then->op == OP_WHERE && then->inputs[0] == condition)
        return build_ternary(b, OP_WHERE, condition, then->inputs[1], otherwise);
    if (otherwise->op == OP_WHERE && otherwise->inputs[0] == condition)
        return build_ternary(b, OP_WHERE, condition, then, otherwise->inputs[2]);
    return NULL;
}

static Node *simplify_cast(Builder *b, Node *x, Dtype dtype) {
    if (x->type.dtype == dtype)
        return x;
    if (x->op != OP_CAST)
        return NULL;
    Dtype source = x->inputs[0]->type.dtype;
    bool is_exact = source == BOOL || (source == U8 && x->type.dtype != BOOL);
    return is_exact ? build_cast(b, x->inputs[0], dtype) : NULL;
}

static Node *simplify_binary(Builder *b, const Node *node, Node *x, Node *y) {
    switch (node->op) {
    case OP_ADD:
    case OP_SUB: return simplify_add(b, node, x, y);
    case OP_MUL: return simplify_mul(b, x, y);
    case OP_DIV: return simplify_div(b, x, y);
    case OP_POW: return simplify_pow(b, x, y);
    case OP_MAX:
    case OP_MIN: return x == y ? x : NULL;
    case OP_AND:
    case OP_OR:
    case OP_XOR: return simplify_logic(node, x, y);
    case OP_SHR: return node_is_splat(y, 0) ? x : NULL;
    default: return NULL;
    }
}

Node *simplify_arithmetic(Builder *b, Node *node) {
    Node *const *x = node->inputs;
    switch (node->op) {
    case OP_NEG: return x[0]->op == OP_NEG ? x[0]->inputs[0] : NULL;
    case OP_SLOPE: return x[0];
    case OP_CAST: return simplify_cast(b, x[0], node->type.dtype);
    case OP_WHERE: return simplify_where(b, x[0], x[1], x[2]);
    default: break;
    }
    if (node->input_count != 2)
        return NULL;
    /* The rules look for a constant, or else a negation, on the right. */
    bool swaps = op_is(node->op, COMMUTES) && x[1]->op != OP_CONST &&
                 (x[0]->op == OP_CONST || x[0]->op == OP_NEG);
    return simplify_binary(b, node, x[swaps], x[!swaps]);
}
