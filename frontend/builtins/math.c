/* Builtins that compute. On numbers alone, the element-wise ones give a number. */
#include "frontend/builtins/builtin.h"
#include "frontend/elaborate/module.h"
#include "ir/scalar.h"

#include <inttypes.h>

static Op called_op(const Elaborator *e) {
    return e->frame->closure->builtin->op;
}

static Value apply_in(Elaborator *e, Op op, Value x, Dtype dtype) {
    if (is_number(x))
        return number_value(scalar_compute(op, dtype, (Scalar[]){number_as(x, dtype)}), dtype);
    return tensor_value(e, build_unary(&e->b, op, build_cast(&e->b, to_node(e, x), dtype)));
}

static Value float_function(Elaborator *e, const Value *args) {
    return apply_in(e, called_op(e), args[0], F32);
}

/* These leave an integer an integer. */
static Value exact_function(Elaborator *e, const Value *args) {
    Op op = called_op(e);
    Value x = expect_numeric(e, args[0]);
    Dtype dtype = numeric_type(x).dtype;
    if (is_float(dtype) || (dtype == I64 && op == OP_ABS))
        return apply_in(e, op, x, dtype);
    return op == OP_RELU ? apply_primitive(e, OP_MAX, x, int_value(0)) : x;
}

static Value binary_function(Elaborator *e, const Value *args) {
    return apply_primitive(e, called_op(e), args[0], args[1]);
}

static Value nearest_f32(Elaborator *e, const Value *args) {
    (void)e;
    return float_value((float)number_as_double(args[0]));
}

static Value where(Elaborator *e, const Value *args);

/* The condition goes with the leading dimensions of each field. */
static Value where_by_field(Elaborator *e, const Value *args, Value record) {
    const List *fields = record.list;
    Value *items = NEW_ARRAY(e->c, Value, fields->count);
    for (int i = 0; i < fields->count; i++) {
        Value arms[] = {matching_field(e, record, args[1], i),
                        matching_field(e, record, args[2], i)};
        Node *condition = to_node(e, args[0]);
        for (int arm = 0; arm < COUNT(arms); arm++)
            while (condition->type.shape.rank < numeric_type(arms[arm]).shape.rank)
                condition =
                    build_new_axis(&e->b, condition, condition->type.shape.rank, (Dim){1, 0});
        items[i] = where(e, (Value[]){tensor_value(e, condition), arms[0], arms[1]});
    }
    return record_value(e, fields->fields, items, fields->count);
}

static Value where(Elaborator *e, const Value *args) {
    if (is_data_record(args[1]) || is_data_record(args[2]))
        return where_by_field(e, args, args[is_data_record(args[1]) ? 1 : 2]);
    Value operands[3];
    for (int i = 0; i < COUNT(operands); i++)
        operands[i] = expect_numeric(e, args[i]);
    if (numeric_type(operands[0]).dtype != BOOL)
        FAIL(e,
             "a condition or mask must be bool, found %s; compare it, or convert it with "
             "bool(...)",
             describe(e, operands[0]));
    Type type = {common_dtype(operands + 1, 2), common_shape(e, operands, COUNT(operands))};
    if (is_number(operands[0]) && is_number(operands[1]) && is_number(operands[2]))
        return apply_cast(e, operands[operands[0].i ? 1 : 2], type.dtype);
    Node *condition = to_node_as(e, operands[0], (Type){BOOL, type.shape});
    Node *then = to_node_as(e, operands[1], type);
    Node *otherwise = to_node_as(e, operands[2], type);
    return tensor_value(e, build_ternary(&e->b, OP_WHERE, condition, then, otherwise));
}

static Value apply_to_three_floats(Elaborator *e, Op op, const Value *operands) {
    Node *nodes[3];
    Type type = {F32, common_shape(e, operands, COUNT(nodes))};
    for (int i = 0; i < COUNT(nodes); i++)
        nodes[i] = to_node_as(e, operands[i], type);
    return tensor_value(e, build_ternary(&e->b, op, nodes[0], nodes[1], nodes[2]));
}

static Value add_slope(Elaborator *e, const Value *args) {
    Value operands[3];
    for (int i = 0; i < COUNT(operands); i++)
        operands[i] = expect_numeric(e, args[i]);
    return is_number(operands[1]) ? operands[0] : apply_to_three_floats(e, OP_SLOPE, operands);
}

static Value multiply_add(Elaborator *e, const Value *args) {
    return apply_to_three_floats(e, OP_FMA, args);
}

static unsigned reduced_axes(Elaborator *e, Value dims, int rank) {
    const List *listed = expect_sizes(e, dims);
    if (dims.kind == VALUE_NONE || !listed->count)
        return (1U << rank) - 1;
    unsigned axes = 0;
    for (int i = 0; i < listed->count; i++) {
        int axis = expect_axis(e, listed->items[i], rank ? rank : 1);
        if (axes >> axis & 1)
            FAIL(e, "dim %d is listed twice", axis);
        axes |= 1U << axis;
    }
    return rank ? axes : 0;
}

/* In a type that has arithmetic. */
static Node *widened(Builder *b, Node *x) {
    return build_cast(b, x, is_float(x->type.dtype) ? F32 : I64);
}

static Value reduce(Elaborator *e, const Value *args) {
    Builder *b = &e->b;
    Node *x = to_node(e, args[0]);
    Dtype dtype = x->type.dtype;
    unsigned axes = reduced_axes(e, args[1], x->type.shape.rank);
    x = build_reduce(b, called_op(e), widened(b, x), axes);
    if (called_op(e) == OP_MAX || called_op(e) == OP_MIN)
        x = build_cast(b, x, dtype);
    Shape shape = x->type.shape;
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        if (axes >> axis & 1)
            shape = shape_remove(shape, axis);
    return tensor_value(e, expect_truth(e, args[2], "keepdim") ? x : build_reshape(b, x, shape));
}

/* As in Python, the sum of a list adds its items to each other. */
static Value sum(Elaborator *e, const Value *args) {
    if (args[0].kind != VALUE_LIST || args[1].kind != VALUE_NONE)
        return reduce(e, args);
    Value total = int_value(0);
    for (int i = 0; i < args[0].list->count; i++) {
        spend(e, 1);
        total = apply_primitive(e, OP_ADD, total, args[0].list->items[i]);
    }
    return total;
}

static Value prefix(Elaborator *e, const Value *args) {
    Node *x = widened(&e->b, to_node(e, args[0]));
    int axis = expect_axis(e, args[1], x->type.shape.rank);
    return tensor_value(e, build_prefix(&e->b, called_op(e), x, axis, false));
}

static Dim expect_sortable(Elaborator *e, Dim length) {
    if (length.bound)
        FAIL(e, "cannot sort along a bounded dimension");
    if (length.size > LONGEST_SORT)
        FAIL(e, "cannot sort more than %d elements", LONGEST_SORT);
    return length;
}

static Value positions_of_ranks(Elaborator *e, const Value *args) {
    Node *x = widened(&e->b, to_node(e, args[0]));
    int axis = expect_axis(e, args[1], x->type.shape.rank);
    expect_sortable(e, x->type.shape.dims[axis]);
    Node *ranks = build_cast(&e->b, to_node(e, args[2]), I64);
    Shape shape = x->type.shape;
    shape.dims[axis] = ranks->type.shape.rank ? ranks->type.shape.dims[axis] : (Dim){1, 0};
    ranks = to_node_as(e, tensor_value(e, ranks), (Type){I64, shape});
    return tensor_value(e, build_select(&e->b, x, ranks, axis));
}

static Value shuffle(Elaborator *e, const Value *args) {
    Node *draws = to_node(e, args[0]);
    expect_sortable(e, draws->type.shape.dims[0]);
    return tensor_value(e, build_shuffle(&e->b, draws, 0));
}

static Value first_in_order(Elaborator *e, const Value *args) {
    Node *x = widened(&e->b, to_node(e, args[0]));
    int axis = expect_axis(e, args[1], x->type.shape.rank);
    Dim length = expect_sortable(e, x->type.shape.dims[axis]);
    int64_t count = expect_int(e, args[2], "k");
    if (count < 1 || count > length.size)
        FAIL(e, "cannot take %" PRId64 " elements from dim %d of %s", count, axis,
             describe(e, args[0]));
    bool descending = expect_truth(e, args[3], "the direction of a sort");
    return tensor_value(e, build_argsort(&e->b, x, axis, count, descending));
}

static Value reduced_count(Elaborator *e, const Value *args) {
    Shape shape = numeric_type(expect_numeric(e, args[0])).shape;
    unsigned axes = reduced_axes(e, args[1], shape.rank);
    Value count = int_value(1);
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1)
            count = apply_binary(e, OPERATOR_MULTIPLY, count, dim_value(shape.dims[axis]));
    return count;
}

static Value detach_value(Elaborator *e, Value value, void *context) {
    if (has_items(value))
        return map_items(e, value, detach_value, context);
    if (value.kind == VALUE_MODULE)
        return detach_module(e, value);
    if (value.kind == VALUE_BLUEPRINT)
        FAIL(e, "detach shares the state of a module, so declare that module first");
    if (value.kind == VALUE_FUNCTION)
        value.is_detached = value.closure->scope != e->library;
    if (is_number(value) || !is_numeric(value) || !is_float(numeric_type(value).dtype))
        return value;
    return tensor_value(e, build_unary(&e->b, OP_DETACH, to_node(e, value)));
}

static Value detach(Elaborator *e, const Value *args) {
    return detach_value(e, args[0], NULL);
}

const Builtin math_builtins[] = {
    {"sqrt", float_function, OP_SQRT},
    {"exp", float_function, OP_EXP},
    {"expm1", float_function, OP_EXPM1},
    {"log", float_function, OP_LOG},
    {"log1p", float_function, OP_LOG1P},
    {"sin", float_function, OP_SIN},
    {"cos", float_function, OP_COS},
    {"tanh", float_function, OP_TANH},
    {"sigmoid", float_function, OP_SIGMOID},
    {"erf", float_function, OP_ERF},
    {"abs", exact_function, OP_ABS},
    {"relu", exact_function, OP_RELU},
    {"floor", exact_function, OP_FLOOR},
    {"round", exact_function, OP_ROUND},
    {"maximum", binary_function, OP_MAX},
    {"minimum", binary_function, OP_MIN},
    {"_fmod", binary_function, OP_FMOD},
    {"_nearest_f32", nearest_f32},
    {"_shift_in_zeros", binary_function, OP_SHR},
    {"where", where},
    {"_add_slope", add_slope},
    {"_multiply_add", multiply_add},
    {"sum", sum, OP_ADD},
    {"amax", reduce, OP_MAX},
    {"amin", reduce, OP_MIN},
    {"_product", reduce, OP_MUL},
    {"cumsum", prefix, OP_ADD},
    {"cumprod", prefix, OP_MUL},
    {"_running_max", prefix, OP_MAX},
    {"_running_min", prefix, OP_MIN},
    {"_positions_of_ranks", positions_of_ranks},
    {"_shuffle", shuffle},
    {"_first_in_order", first_in_order},
    {"_reduced_count", reduced_count},
    {"detach", detach},
    {NULL},
};
