/* Element-wise ops. What C has no exact operator or function for is the helper OP_DTYPE. Integers
 * are compared by helpers too, since compilers warn of a comparison that they can decide. */
#include "codegen/c/printer.h"

Expression primary(const char *text) {
    return (Expression){text, PRIMARY};
}

Expression constant_expression(Compiler *c, Dtype dtype, Scalar value) {
    const char *text = literal_text(c, dtype, value);
    return (Expression){text, text[0] == '-' ? UNARY : PRIMARY};
}

static const char *at_least(const Printer *p, Precedence precedence, Expression x) {
    return x.precedence >= precedence ? x.text : string_format(p->compiler, "(%s)", x.text);
}

static Expression prefix(const Printer *p, const char *symbol, Expression x) {
    return (Expression){string_format(p->compiler, "%s%s", symbol, at_least(p, PRIMARY, x)), UNARY};
}

/* Only sums and products chain without brackets, and only to the left, as they round. */
static Expression infix(const Printer *p, Precedence precedence, const char *symbol,
                        const Expression *operands) {
    Precedence right = precedence + 1, left = precedence >= SUM ? precedence : right;
    return (Expression){string_format(p->compiler, "%s %s %s", at_least(p, left, operands[0]),
                                      symbol, at_least(p, right, operands[1])),
                        precedence};
}

static Expression call(const Printer *p, const char *function, const Expression *operands,
                       int count) {
    Text text = {p->compiler};
    for (int i = 0; i < count; i++)
        text_printf(&text, "%s%s", i ? ", " : "", operands[i].text);
    return primary(string_format(p->compiler, "%s(%s)", function, text_string(&text)));
}

static Expression call_helper(Printer *p, Op op, Dtype dtype, const Expression *operands) {
    const char *name = string_format(p->compiler, "%s_%s", op_name(op), dtype_name(dtype));
    return call(p, use_helper(p, name), operands, op_input_count(op));
}

Expression convert(const Printer *p, Dtype to, Expression x) {
    return prefix(p, string_format(p->compiler, "(%s)", dtype_c_name(to)), x);
}

static Expression cast(Printer *p, Dtype from, Dtype to, Expression x) {
    Expression pair[] = {x, constant_expression(p->compiler, from, (Scalar){0})};
    if (from == to)
        return x;
    if (to == BOOL)
        return is_float(from) ? infix(p, COMPARISON, "!=", pair)
                              : prefix(p, "!", call(p, use_helper(p, "eq_i64"), pair, 2));
    if (!is_float(from))
        return convert(p, to, x);
    x = call(p, use_helper(p, "truncate_f32"), &x, 1);
    return to == I64 ? x : convert(p, to, x);
}

static Expression choose(const Printer *p, Dtype dtype, const Expression *operands) {
    Expression chosen = {
        string_format(p->compiler, "%s ? %s : %s", at_least(p, COMPARISON, operands[0]),
                      at_least(p, COMPARISON, operands[1]), at_least(p, COMPARISON, operands[2])),
        LOOSE};
    return dtype == U8 ? convert(p, U8, chosen) : chosen;
}

static Expression on_floats(Printer *p, Op op, const Expression *operands) {
    switch (op) {
    case OP_NEG: return prefix(p, "-", operands[0]);
    case OP_ADD: return infix(p, SUM, "+", operands);
    case OP_SUB: return infix(p, SUM, "-", operands);
    case OP_MUL: return infix(p, PRODUCT, "*", operands);
    case OP_FMA: /* fmaf is slow where the processor lacks it. */
        return infix(p, SUM, "+", (Expression[]){infix(p, PRODUCT, "*", operands), operands[2]});
    case OP_DIV: return infix(p, PRODUCT, "/", operands);
    case OP_EQ: return infix(p, COMPARISON, "==", operands);
    case OP_LT: return infix(p, COMPARISON, "<", operands);
    case OP_LE: return infix(p, COMPARISON, "<=", operands);
    default: break;
    }
    const char *function = libm_function(op);
    return function ? call(p, function, operands, op_input_count(op))
                    : call_helper(p, op, F32, operands);
}

const char *libm_function(Op op) {
    static const char *const functions[] = {
        [OP_ABS] = "fabsf",    [OP_FLOOR] = "floorf", [OP_SQRT] = "sqrtf",   [OP_EXP] = "expf",
        [OP_EXPM1] = "expm1f", [OP_LOG] = "logf",     [OP_LOG1P] = "log1pf", [OP_SIN] = "sinf",
        [OP_COS] = "cosf",     [OP_TANH] = "tanhf",   [OP_ERF] = "erff",     [OP_POW] = "powf",
        [OP_FMOD] = "fmodf",   [OP_ROUND] = "rintf"};
    return (int)op < COUNT(functions) ? functions[op] : NULL;
}

Expression compute(Printer *p, Op op, Dtype from, Dtype to, const Expression *operands) {
    if (op == OP_CAST)
        return cast(p, from, to, operands[0]);
    if (op == OP_WHERE)
        return choose(p, to, operands);
    if (is_float(from))
        return on_floats(p, op, operands);
    if (from == BOOL && op != OP_XOR)
        return infix(p, LOOSE, op == OP_AND ? "&&" : "||", operands);
    if (from == BOOL && strcmp(operands[1].text, "true") == 0)
        return prefix(p, "!", operands[0]);
    return call_helper(p, op, from, operands);
}
