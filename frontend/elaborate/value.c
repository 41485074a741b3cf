#include "base/numbers.h"
#include "frontend/elaborate/elaborator.h"
#include "frontend/elaborate/module.h"
#include "ir/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

Value bool_value(bool truth) {
    return (Value){VALUE_BOOL, .i = truth};
}

Value int_value(int64_t number) {
    return (Value){VALUE_INT, .i = number};
}

Value float_value(double number) {
    return (Value){VALUE_FLOAT, .f = number};
}

Value number_value(Scalar number, Dtype dtype) {
    if (is_float(dtype))
        return float_value(number.f);
    return dtype == BOOL ? bool_value(number.i) : int_value(number.i);
}

Value string_value(Elaborator *e, const char *text) {
    size_t length = strlen(text);
    if (length > MAX_STRING_LENGTH)
        FAIL(e, "this string or name is too long: the limit is %d bytes", MAX_STRING_LENGTH);
    spend(e, (int64_t)length / 8);
    return (Value){VALUE_STRING, .text = intern(&e->names, text)};
}

Value dim_value(Dim dim) {
    return dim.bound ? (Value){VALUE_DIM, .dim = dim} : int_value(dim.size);
}

Value tensor_value(const Elaborator *e, Node *node) {
    return (Value){VALUE_TENSOR, .node = node, .entry = e->b.entry};
}

Value record_value(Elaborator *e, const char *const *fields, const Value *items, int count) {
    int64_t weight = count, depth = 1;
    for (int i = 0; i < count; i++) {
        if (!has_items(items[i]))
            continue;
        weight += items[i].list->weight;
        depth = max_i64(depth, 1 + items[i].list->depth);
    }
    if (weight > MAX_LIST_LENGTH)
        FAIL(e, "this list is too long: the limit is %d items", MAX_LIST_LENGTH);
    if (depth > MAX_NESTING)
        FAIL(e, "lists are nested too deeply: the limit is %d", MAX_NESTING);
    spend(e, count);
    List list = {items, fields, count, (int)depth, (int)weight};
    return (Value){fields ? VALUE_RECORD : VALUE_LIST, .list = COPY_ARRAY(e->c, &list, 1)};
}

Value list_value(Elaborator *e, const Value *items, int count) {
    return record_value(e, NULL, items, count);
}

Value pair_value(Elaborator *e, Value first, Value second) {
    return list_value(e, COPY_ARRAY(e->c, ((Value[]){first, second}), 2), 2);
}

Value shape_value(Elaborator *e, const Shape *shape) {
    Value *sizes = NEW_ARRAY(e->c, Value, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++)
        sizes[axis] = dim_value(shape->dims[axis]);
    return list_value(e, sizes, shape->rank);
}

Value closure_value(Elaborator *e, ValueKind kind, Closure closure) {
    return (Value){kind, .closure = COPY_ARRAY(e->c, &closure, 1)};
}

bool is_number(Value value) {
    return value.kind == VALUE_BOOL || value.kind == VALUE_INT || value.kind == VALUE_FLOAT;
}

bool is_numeric(Value value) {
    return is_number(value) || value.kind == VALUE_DIM || value.kind == VALUE_TENSOR ||
           value.kind == VALUE_STATE;
}

bool is_callable(Value value) {
    return value.kind == VALUE_FUNCTION || value.kind == VALUE_LAYER ||
           value.kind == VALUE_BLUEPRINT || value.kind == VALUE_MODULE;
}

bool has_items(Value value) {
    return value.kind == VALUE_LIST || value.kind == VALUE_RECORD;
}

Type numeric_type(Value value) {
    switch (value.kind) {
    case VALUE_TENSOR: return value.node->type;
    case VALUE_STATE: return value.state->type;
    case VALUE_FLOAT: return (Type){F32};
    case VALUE_BOOL: return (Type){BOOL};
    default: return (Type){I64};
    }
}

double number_as_double(Value number) {
    return number.kind == VALUE_FLOAT ? number.f : (double)number.i;
}

Scalar number_as(Value number, Dtype dtype) {
    if (number.kind == VALUE_FLOAT)
        return scalar_cast((Scalar){.f = number.f}, F32, dtype);
    return scalar_cast((Scalar){.i = number.i}, I64, dtype);
}

const Value *record_field(Value record, const char *name) {
    for (int i = 0; i < record.list->count; i++)
        if (strcmp(record.list->fields[i], name) == 0)
            return &record.list->items[i];
    return NULL;
}

bool same_layout(Value a, Value b) {
    if (!has_items(a) || a.kind != b.kind || a.list->count != b.list->count)
        return false;
    for (int i = 0; a.kind == VALUE_RECORD && i < a.list->count; i++)
        if (a.list->fields[i] != b.list->fields[i])
            return false;
    return true;
}

Value in_order_of(Elaborator *e, Value like, Value value) {
    if (!has_items(like) || like.kind != value.kind || like.list->count != value.list->count ||
        like.list == value.list)
        return value;
    const char *const *fields = like.list->fields;
    bool is_ordered = same_layout(like, value);
    Value *items = NEW_ARRAY(e->c, Value, like.list->count);
    for (int i = 0; i < like.list->count; i++) {
        spend(e, is_ordered ? 0 : like.list->count / 8);
        const Value *item = is_ordered ? &value.list->items[i] : record_field(value, fields[i]);
        if (!item)
            return value;
        items[i] = in_order_of(e, like.list->items[i], *item);
    }
    return record_value(e, fields, items, like.list->count);
}

static bool items_identical(Value a, Value b) {
    if (!same_layout(a, b))
        return false;
    for (int i = 0; a.list != b.list && i < a.list->count; i++)
        if (!values_identical(a.list->items[i], b.list->items[i]))
            return false;
    return true;
}

static Value required_field(Elaborator *e, Value record, const char *name) {
    spend(e, record.list->count / 8);
    const Value *field = record_field(record, name);
    if (!field)
        FAIL(e, "one of these records has no field '%s'", name);
    return *field;
}

Value matching_field(Elaborator *e, Value record, Value value, int index) {
    if (value.kind != VALUE_RECORD)
        return value;
    for (int i = 0; value.list->count > record.list->count; i++)
        required_field(e, record, value.list->fields[i]);
    return required_field(e, value, record.list->fields[index]);
}

bool is_data_record(Value value) {
    return value.kind == VALUE_RECORD && !is_distribution(value);
}

bool is_named_item(Value value) {
    return value.kind == VALUE_LIST && value.list->count == 2 &&
           value.list->items[0].kind == VALUE_STRING;
}

bool holds_state(Value value) {
    for (int i = 0; value.kind == VALUE_RECORD && i < value.list->count; i++)
        if (holds_state(value.list->items[i]))
            return true;
    return value.kind == VALUE_STATE;
}

bool values_identical(Value a, Value b) {
    if (a.kind != b.kind || a.is_detached != b.is_detached)
        return false;
    switch (a.kind) {
    case VALUE_BOOL:
    case VALUE_INT: return a.i == b.i;
    case VALUE_FLOAT: return a.f == b.f;
    case VALUE_INVALID:
    case VALUE_STRING: return a.text == b.text;
    case VALUE_DIM: return dim_equal(a.dim, b.dim);
    case VALUE_TENSOR: return a.node == b.node;
    case VALUE_STATE: return a.state == b.state;
    case VALUE_LIST:
    case VALUE_RECORD: return items_identical(a, b);
    case VALUE_DTYPE: return a.dtype == b.dtype;
    case VALUE_TYPE: return type_equal(a.type, b.type);
    case VALUE_FUNCTION:
    case VALUE_LAYER: return a.closure == b.closure;
    case VALUE_BLUEPRINT: return a.blueprint == b.blueprint;
    case VALUE_MODULE: return a.module == b.module;
    default: return true;
    }
}

Value map_items(Elaborator *e, Value container, Transform *transform, void *context) {
    const List *list = container.list;
    Value *items = NEW_ARRAY(e->c, Value, list->count);
    for (int i = 0; i < list->count; i++)
        items[i] = transform(e, list->items[i], context);
    return record_value(e, list->fields, items, list->count);
}

int64_t expect_int(Elaborator *e, Value value, const char *what) {
    if (value.kind == VALUE_INT)
        return value.i;
    if (value.kind == VALUE_FLOAT && value.f == floor(value.f) && fabs(value.f) < 0x1p63)
        return (int64_t)value.f;
    FAIL(e, "%s must be an integer%s, found %s", what,
         is_number(value) ? "" : " known at compile time", describe(e, value));
}

const List *expect_list(Elaborator *e, Value value, const char *what) {
    if (value.kind != VALUE_LIST)
        FAIL(e, "%s must be a list, found %s", what, describe(e, value));
    return value.list;
}

const char *expect_string(Elaborator *e, Value value, const char *what) {
    if (value.kind != VALUE_STRING)
        FAIL(e, "%s must be a string, found %s", what, describe(e, value));
    return value.text;
}

bool expect_truth(Elaborator *e, Value value, const char *what) {
    if (is_number(value))
        return number_as_double(value) != 0;
    if (is_numeric(value))
        FAIL(e, "%s must be known at compile time, found %s", what, describe(e, value));
    if (value.kind == VALUE_STRING)
        return *value.text;
    return value.kind == VALUE_LIST ? value.list->count > 0 : value.kind != VALUE_NONE;
}

int expect_axis(Elaborator *e, Value value, int rank) {
    int64_t axis = expect_int(e, value, "dim");
    if (rank == 0)
        FAIL(e, "dim %" PRId64 " is out of range: a scalar has no dimensions", axis);
    if (axis < -rank || axis >= rank)
        FAIL(e, "dim %" PRId64 " is out of range: it must be from %d to %d here", axis, -rank,
             rank - 1);
    return (int)(axis < 0 ? axis + rank : axis);
}

Type expect_type(Elaborator *e, Value value) {
    if (value.kind == VALUE_DTYPE)
        return (Type){value.dtype};
    if (value.kind != VALUE_TYPE)
        FAIL(e, "expected a type such as f32[B, 3], found %s", describe(e, value));
    return *value.type;
}

Dim expect_dim(Elaborator *e, Value value) {
    if (value.kind == VALUE_DIM)
        return value.dim;
    int64_t size = expect_int(e, value, "a size");
    if (size < 1)
        FAIL(e, "a size must be at least 1, found %" PRId64, size);
    return (Dim){size, 0};
}

static void collect_sizes(Elaborator *e, Value value, Values *sizes) {
    spend(e, 1);
    if (value.kind == VALUE_LIST) {
        for (int i = 0; i < value.list->count; i++)
            collect_sizes(e, value.list->items[i], sizes);
        return;
    }
    if (sizes->count == MAX_RANK)
        FAIL(e, "this has too many dimensions: the limit is %d", MAX_RANK);
    PUSH(e->c, *sizes, value);
}

const List *expect_sizes(Elaborator *e, Value value) {
    Values sizes = {0};
    collect_sizes(e, value, &sizes);
    return list_value(e, sizes.items, sizes.count).list;
}

Shape expect_shape(Elaborator *e, Value value) {
    const List *sizes = expect_sizes(e, value);
    Shape shape = {sizes->count};
    int64_t elements = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = expect_dim(e, sizes->items[axis]);
        if (__builtin_mul_overflow(elements, shape.dims[axis].size, &elements) ||
            elements > MAX_ELEMENTS)
            FAIL(e, "this tensor is too large: the limit is %" PRId64 " elements", MAX_ELEMENTS);
    }
    return shape;
}

bool is_distribution(Value value) {
    return value.kind == VALUE_RECORD && record_field(value, "family");
}
