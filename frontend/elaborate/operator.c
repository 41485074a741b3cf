/* Operators: Python's on numbers and lists, PyTorch's on tensors. */
#include "frontend/elaborate/tensor.h"
#include "ir/scalar.h"

#include <math.h>
#include <string.h>

enum { INT_BITS = 64 };

static _Noreturn void reject_operands(Elaborator *e, Operator op, Value x, Value y) {
    FAIL(e, "cannot apply '%s' to %s and %s", operator_symbol(op), describe(e, x), describe(e, y));
}

Value apply_cast(Elaborator *e, Value x, Dtype dtype) {
    if (is_number(x) && dtype != U8)
        return number_value(number_as(x, dtype), dtype);
    if (x.kind == VALUE_DIM && dtype == I64)
        return x;
    return tensor_value(e, build_cast(&e->b, to_node(e, x), dtype));
}

static void check_overflow(Elaborator *e, Op op, int64_t x, int64_t y) {
    int64_t result;
    if ((op == OP_ADD && __builtin_add_overflow(x, y, &result)) ||
        (op == OP_SUB && __builtin_sub_overflow(x, y, &result)) ||
        (op == OP_MUL && __builtin_mul_overflow(x, y, &result)))
        FAIL(e, "this integer does not fit in 64 bits");
}

static Value compute_numbers(Elaborator *e, Op op, Dtype dtype, Value x, Value y) {
    Scalar operands[] = {number_as(x, dtype), number_as(y, dtype)};
    if ((op == OP_DIV || op == OP_FMOD) && number_as_double(y) == 0)
        FAIL(e, "division by zero");
    if (!is_float(dtype))
        check_overflow(e, op, operands[0].i, operands[1].i);
    if (is_float(dtype) && op_is(op, COMPARES)) {
        double a = operands[0].f, b = operands[1].f;
        return bool_value((op != OP_LT && a == b) || (op != OP_EQ && a < b));
    }
    return number_value(scalar_compute(op, dtype, operands), op_is(op, COMPARES) ? BOOL : dtype);
}

Value apply_primitive(Elaborator *e, Op op, Value x, Value y) {
    Value operands[2];
    operands[0] = expect_numeric(e, x);
    operands[1] = expect_numeric(e, y);
    Dtype dtype = common_dtype(operands, 2);
    bool is_native = is_float(dtype) || (dtype == BOOL && op_is(op, ON_BOOL));
    Dtype working = is_native ? dtype : I64;
    if (is_number(x) && is_number(y))
        return compute_numbers(e, op, working, x, y);
    if (dtype == BOOL && op == OP_SUB)
        FAIL(e, "cannot subtract bools; use ~ or ^, or convert them with f32(...)");
    Type type = {working, common_shape(e, operands, 2)};
    Node *first = to_node_as(e, operands[0], type);
    Node *second = values_identical(x, y) ? first : to_node_as(e, operands[1], type);
    Node *result = build_binary(&e->b, op, first, second);
    return tensor_value(e, op_is(op, COMPARES) ? result : build_cast(&e->b, result, dtype));
}

static Dtype dtype_of_both(Value x, Value y) {
    return common_dtype((Value[]){x, y}, 2);
}

static Value divide(Elaborator *e, Value x, Value y) {
    return apply_primitive(e, OP_DIV, apply_cast(e, x, F32), y);
}

static Value floor_divide(Elaborator *e, Value x, Value y) {
    if (is_float(dtype_of_both(x, y)))
        return call_library(e, "_floor_quotient", (Value[]){x, y}, 2);
    return apply_primitive(e, OP_DIV, x, y);
}

static Value modulo(Elaborator *e, Value x, Value y) {
    if (is_float(dtype_of_both(x, y)))
        return call_library(e, "_floor_remainder", (Value[]){x, y}, 2);
    Value multiple = apply_primitive(e, OP_MUL, floor_divide(e, x, y), y);
    return apply_primitive(e, OP_SUB, x, multiple);
}

static Value repeated_product(Elaborator *e, Value x, int64_t count) {
    if (count == 1)
        return x;
    Value half = repeated_product(e, x, count / 2);
    Value square = apply_primitive(e, OP_MUL, half, half);
    return count % 2 ? apply_primitive(e, OP_MUL, square, x) : square;
}

static Value power(Elaborator *e, Value x, Value y) {
    if (y.kind == VALUE_INT && y.i >= 0 && !is_float(numeric_type(x).dtype)) {
        Value zero = apply_primitive(e, OP_MUL, x, int_value(0));
        return y.i ? repeated_product(e, x, y.i) : apply_primitive(e, OP_ADD, zero, int_value(1));
    }
    if (!is_number(y) && !is_float(dtype_of_both(x, y)))
        return call_library(e, "_integer_power", (Value[]){x, y}, 2);
    x = apply_cast(e, x, F32);
    double exponent = is_number(y) && !is_number(x) ? number_as_double(y) : 0;
    double size = fabs(exponent);
    if (size != 0.5 && size != 1 && size != 2 && size != 3 && size != 4)
        return apply_primitive(e, OP_POW, x, y);
    if (size != 0.5)
        return repeated_product(e, exponent < 0 ? divide(e, float_value(1), x) : x, (int64_t)size);
    Value root = tensor_value(e, build_unary(&e->b, OP_SQRT, x.node));
    return exponent < 0 ? divide(e, float_value(1), root) : root;
}

static Value bitwise(Elaborator *e, Operator op, Op primitive, Value x, Value y) {
    if (is_float(dtype_of_both(x, y)))
        FAIL(e,
             "'%s' needs bools or integers, found %s and %s; a comparison beside it needs "
             "parentheses",
             operator_symbol(op), describe(e, x), describe(e, y));
    return apply_primitive(e, primitive, x, y);
}

static Value shift(Elaborator *e, Operator op, Value x, Value y) {
    int64_t distance = expect_int(e, y, "a shift");
    if (is_float(numeric_type(x).dtype) || distance < 0 || distance >= INT_BITS - 1)
        reject_operands(e, op, x, y);
    Op primitive = op == OPERATOR_SHIFT_LEFT ? OP_MUL : OP_DIV;
    return apply_primitive(e, primitive, x, int_value(INT64_C(1) << distance));
}

/* What is known at compile time about a bounded size; otherwise an unbound value. */
static Value combine_dim(Operator op, Value x, Value y, const Entry *entry) {
    if (op == OPERATOR_MULTIPLY && y.kind == VALUE_DIM && x.kind == VALUE_INT)
        return combine_dim(op, y, x, entry);
    if (x.kind != VALUE_DIM)
        return (Value){0};
    Dim dim = x.dim;
    int64_t factor = dim.size / entry->bounds.items[dim.bound - 1].limit;
    if (y.kind == VALUE_DIM && y.dim.bound == dim.bound) {
        if (op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL)
            return bool_value((dim.size == y.dim.size) == (op == OPERATOR_EQUAL));
        if (op == OPERATOR_FLOOR_DIVIDE)
            return int_value(dim.size / y.dim.size);
    }
    if (y.kind == VALUE_INT && y.i > 0) {
        if (op == OPERATOR_MULTIPLY && y.i <= MAX_ELEMENTS / dim.size)
            return dim_value((Dim){dim.size * y.i, dim.bound});
        if (op == OPERATOR_FLOOR_DIVIDE && factor % y.i == 0)
            return dim_value((Dim){dim.size / y.i, dim.bound});
    }
    return (Value){0};
}

static Value logical_not(Elaborator *e, Value x) {
    if (!is_numeric(x) || is_number(x))
        return bool_value(!expect_truth(e, x, "a condition"));
    return apply_primitive(e, OP_XOR, apply_cast(e, x, BOOL), bool_value(true));
}

static Value combine_numeric(Elaborator *e, Operator op, Value x, Value y) {
    Value known = combine_dim(op, x, y, e->b.entry);
    if (known.kind != VALUE_UNBOUND)
        return known;
    switch (op) {
    case OPERATOR_ADD: return apply_primitive(e, OP_ADD, x, y);
    case OPERATOR_SUBTRACT: return apply_primitive(e, OP_SUB, x, y);
    case OPERATOR_MULTIPLY: return apply_primitive(e, OP_MUL, x, y);
    case OPERATOR_DIVIDE: return divide(e, x, y);
    case OPERATOR_FLOOR_DIVIDE: return floor_divide(e, x, y);
    case OPERATOR_MODULO: return modulo(e, x, y);
    case OPERATOR_POWER: return power(e, x, y);
    case OPERATOR_MATMUL: return apply_matmul(e, x, y);
    case OPERATOR_BIT_AND: return bitwise(e, op, OP_AND, x, y);
    case OPERATOR_BIT_OR: return bitwise(e, op, OP_OR, x, y);
    case OPERATOR_BIT_XOR: return bitwise(e, op, OP_XOR, x, y);
    case OPERATOR_SHIFT_LEFT:
    case OPERATOR_SHIFT_RIGHT: return shift(e, op, x, y);
    case OPERATOR_EQUAL: return apply_primitive(e, OP_EQ, x, y);
    case OPERATOR_NOT_EQUAL: return logical_not(e, apply_primitive(e, OP_EQ, x, y));
    case OPERATOR_LESS: return apply_primitive(e, OP_LT, x, y);
    case OPERATOR_LESS_EQUAL: return apply_primitive(e, OP_LE, x, y);
    case OPERATOR_GREATER: return apply_primitive(e, OP_LT, y, x);
    case OPERATOR_GREATER_EQUAL: return apply_primitive(e, OP_LE, y, x);
    default: reject_operands(e, op, x, y);
    }
}

static Value join_lists(Elaborator *e, const List *a, const List *b) {
    Value *items = NEW_ARRAY(e->c, Value, a->count + b->count);
    for (int i = 0; i < a->count + b->count; i++)
        items[i] = i < a->count ? a->items[i] : b->items[i - a->count];
    return list_value(e, items, a->count + b->count);
}

static Value repeat_list(Elaborator *e, const List *list, int64_t times) {
    if (times <= 0 || !list->count)
        return list_value(e, NULL, 0);
    if (times > MAX_LIST_LENGTH / list->count)
        FAIL(e, "this list is too long: the limit is %d items", MAX_LIST_LENGTH);
    int count = list->count * (int)times;
    Value *items = NEW_ARRAY(e->c, Value, count);
    for (int i = 0; i < count; i++)
        items[i] = list->items[i % list->count];
    return list_value(e, items, count);
}

/* Equality at compile time, where 1 equals 1.0. */
static bool values_equal(Elaborator *e, Value x, Value y) {
    spend(e, 1);
    if (is_number(x) && is_number(y))
        return apply_primitive(e, OP_EQ, x, y).i;
    if (!same_layout(x, y))
        return values_identical(x, y);
    for (int i = 0; i < x.list->count; i++)
        if (!values_equal(e, x.list->items[i], y.list->items[i]))
            return false;
    return true;
}

static bool contains(Elaborator *e, Value list, Value x) {
    if (is_numeric(x) && !is_number(x))
        FAIL(e, "'in' works at compile time, and %s is not known then", describe(e, x));
    if (list.kind == VALUE_STRING)
        return strstr(list.text, expect_string(e, x, "what is sought in a string")) != NULL;
    const List *candidates = expect_list(e, list, "what follows 'in'");
    for (int i = 0; i < candidates->count; i++)
        if (values_equal(e, x, candidates->items[i]))
            return true;
    return false;
}

static bool is_tensor(Value value) {
    return value.kind == VALUE_TENSOR || value.kind == VALUE_STATE;
}

Value apply_binary(Elaborator *e, Operator op, Value x, Value y) {
    if (op == OPERATOR_IS)
        return bool_value(is_number(x) ? values_identical(x, y) : values_equal(e, x, y));
    if (op == OPERATOR_IN)
        return bool_value(contains(e, y, x));
    if (is_tensor(x) && y.kind == VALUE_LIST)
        y = expect_numeric(e, y);
    if (is_tensor(y) && x.kind == VALUE_LIST)
        x = expect_numeric(e, x);
    if (is_numeric(x) && is_numeric(y))
        return combine_numeric(e, op, x, y);
    if (op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL)
        return bool_value(values_equal(e, x, y) == (op == OPERATOR_EQUAL));
    if (op == OPERATOR_ADD && x.kind == VALUE_LIST && y.kind == VALUE_LIST)
        return join_lists(e, x.list, y.list);
    if (op == OPERATOR_ADD && x.kind == VALUE_STRING && y.kind == VALUE_STRING)
        return string_value(e, string_format(e->c, "%s%s", x.text, y.text));
    if (op == OPERATOR_MULTIPLY && x.kind == VALUE_LIST && y.kind == VALUE_INT)
        return repeat_list(e, x.list, y.i);
    if (op == OPERATOR_MULTIPLY && x.kind == VALUE_INT && y.kind == VALUE_LIST)
        return repeat_list(e, y.list, x.i);
    reject_operands(e, op, x, y);
}

Value apply_unary(Elaborator *e, Operator op, Value x) {
    if (op == OPERATOR_NOT)
        return logical_not(e, x);
    x = expect_numeric(e, x);
    Dtype dtype = numeric_type(x).dtype;
    if (op == OPERATOR_INVERT && is_float(dtype))
        FAIL(e, "'~' needs bools or integers, found %s", describe(e, x));
    if (op == OPERATOR_INVERT)
        return dtype == BOOL ? logical_not(e, x) : apply_primitive(e, OP_XOR, x, int_value(-1));
    if (!is_float(dtype))
        return apply_primitive(e, OP_SUB, int_value(0), x);
    if (is_number(x))
        return float_value(-x.f);
    return tensor_value(e, build_unary(&e->b, OP_NEG, to_node(e, x)));
}
