/* Builtins that arrange and pick elements. */
#include "frontend/builtins/builtin.h"

#include <inttypes.h>

static bool is_minus_one(Value size) {
    return size.kind == VALUE_INT && size.i == -1;
}

/* The size that makes up for the -1, which `shape` has as 1. */
static Dim inferred_dim(const Shape *from, const Shape *shape) {
    Dim dim = {shape_elements(from) / shape_elements(shape), 0};
    int unmatched[MAX_BOUNDS + 1] = {0};
    for (int axis = 0; axis < from->rank; axis++)
        unmatched[from->dims[axis].bound]++;
    for (int axis = 0; axis < shape->rank; axis++)
        unmatched[shape->dims[axis].bound]--;
    for (int bound = 1; bound <= MAX_BOUNDS; bound++)
        if (unmatched[bound] > 0)
            dim.bound = bound;
    return dim;
}

static Value reshape(Elaborator *e, const Value *args) {
    Node *x = to_node(e, args[0]);
    const Shape *from = &x->type.shape;
    const List *sizes = expect_sizes(e, args[1]);
    Value *known = COPY_ARRAY(e->c, sizes->items, sizes->count);
    int inferred = -1;
    for (int axis = 0; axis < sizes->count; axis++) {
        if (!is_minus_one(known[axis]))
            continue;
        if (inferred >= 0)
            FAIL(e, "only one size may be -1");
        inferred = axis;
        known[axis] = int_value(1);
    }
    Shape shape = expect_shape(e, list_value(e, known, sizes->count));
    if (inferred >= 0)
        shape.dims[inferred] = inferred_dim(from, &shape);
    if (shape_elements(&shape) != shape_elements(from))
        FAIL(e, "cannot reshape %s, which has %" PRId64 " elements, to %s", describe(e, args[0]),
             shape_elements(from), describe(e, (Value){VALUE_LIST, .list = sizes}));
    return tensor_value(e, build_reshape(&e->b, x, shape));
}

static Value permute(Elaborator *e, const Value *args) {
    Node *x = to_node(e, args[0]);
    int rank = x->type.shape.rank, order[MAX_RANK] = {0};
    const List *dims = expect_sizes(e, args[1]);
    unsigned seen = 0;
    for (int axis = 0; axis < dims->count; axis++) {
        order[axis] = expect_axis(e, dims->items[axis], rank);
        seen |= 1U << order[axis];
    }
    if (dims->count != rank || seen != (1U << rank) - 1)
        FAIL(e, "%s does not list each dimension of %s once",
             describe(e, (Value){VALUE_LIST, .list = dims}), describe(e, args[0]));
    return tensor_value(e, build_permute(&e->b, x, order));
}

static Value expand(Elaborator *e, const Value *args) {
    Value x = expect_numeric(e, args[0]);
    Type type = numeric_type(x);
    const List *sizes = expect_sizes(e, args[1]);
    Value *known = COPY_ARRAY(e->c, sizes->items, sizes->count);
    int added = sizes->count - type.shape.rank;
    for (int axis = added; axis >= 0 && axis < sizes->count; axis++)
        if (is_minus_one(known[axis]))
            known[axis] = dim_value(type.shape.dims[axis - added]);
    Shape shape = expect_shape(e, list_value(e, known, sizes->count));
    if (!broadcasts_to(&type.shape, &shape))
        FAIL(e, "cannot expand %s to %s: only a size of 1 stretches", describe(e, x),
             describe(e, shape_value(e, &shape)));
    return tensor_value(e, to_node_as(e, x, (Type){type.dtype, shape}));
}

static bool equal_but_for(Shape a, Shape b, int axis) {
    a.dims[axis] = b.dims[axis];
    return shape_equal(&a, &b);
}

static Value cat(Elaborator *e, const Value *args) {
    const List *given = expect_list(e, args[0], "what is joined");
    if (!given->count)
        FAIL(e, "there is nothing to join");
    if (is_data_record(given->items[0])) {
        Value self = {VALUE_FUNCTION, .closure = e->frame->closure};
        return call_library(e, "_joined_by_field", (Value[]){self, args[0], args[1]}, 3);
    }
    Value *parts = NEW_ARRAY(e->c, Value, given->count);
    for (int i = 0; i < given->count; i++)
        parts[i] = expect_numeric(e, given->items[i]);
    Shape first = numeric_type(parts[0]).shape;
    int axis = expect_axis(e, args[1], first.rank);
    Dtype dtype = common_dtype(parts, given->count);
    Nodes nodes = {0};
    for (int i = 0; i < given->count; i++) {
        spend(e, 1);
        if (!equal_but_for(first, numeric_type(parts[i]).shape, axis))
            FAIL(e, "cannot join %s and %s along dim %d: their other dimensions differ",
                 describe(e, parts[0]), describe(e, parts[i]), axis);
        PUSH(e->c, nodes, build_cast(&e->b, to_node(e, parts[i]), dtype));
    }
    return tensor_value(e, build_concat(&e->b, nodes.items, nodes.count, axis));
}

static Value unfold(Elaborator *e, const Value *args) {
    Node *x = to_node(e, args[0]);
    int rank = x->type.shape.rank, axis = expect_axis(e, args[1], rank);
    int64_t size = expect_int(e, args[2], "a window's size");
    int64_t step = expect_int(e, args[3], "a window's step");
    if (size < 1 || step < 1 || step > MAX_ELEMENTS || size > x->type.shape.dims[axis].size)
        FAIL(e, "a window of %" PRId64 " with a step of %" PRId64 " does not fit dim %d of %s",
             size, step, axis, describe(e, args[0]));
    Node *windows = build_window(&e->b, x, axis, size, step);
    return tensor_value(e, build_move_axis(&e->b, windows, axis + 1, rank));
}

/* The adjoint of a window: an axis of positions and the next, of offsets, add up into one. */
static Value fold(Elaborator *e, const Value *args) {
    Node *x = to_node(e, args[0]);
    int axis = expect_axis(e, args[1], x->type.shape.rank);
    return tensor_value(e, build_fold(&e->b, x, axis, args[2].i, args[3].i));
}

static Value iota(Elaborator *e, const Value *args) {
    return tensor_value(e, build_iota(&e->b, expect_dim(e, args[0])));
}

/* x[:, ..., :, index], where `index` is at that axis. */
static Value index_axis(Elaborator *e, Value x, int64_t axis, Value index) {
    Value whole = {VALUE_SLICE, .list = list_value(e, (Value[]){NONE, NONE, NONE}, 3).list};
    Value indices[MAX_RANK];
    for (int i = 0; i <= axis; i++)
        indices[i] = i < axis ? whole : index;
    return tensor_subscript(e, x, list_value(e, indices, (int)axis + 1).list);
}

static Value slice(Elaborator *e, const Value *args) {
    Value parts[] = {args[2], args[3], NONE};
    Value index = {VALUE_SLICE, .list = list_value(e, parts, COUNT(parts)).list};
    return index_axis(e, args[0], args[1].i, index);
}

static Value take(Elaborator *e, const Value *args) {
    return index_axis(e, args[0], args[1].i, args[2]);
}

/* As in PyTorch, the indices may cover only the start of `x` along its other axes. */
static Node *trim_to(Elaborator *e, Node *x, const Node *indices, int kept_axis) {
    const Shape *shape = &indices->type.shape;
    bool fits = x->type.shape.rank == shape->rank;
    for (int axis = 0; fits && axis < shape->rank; axis++) {
        Dim have = x->type.shape.dims[axis], want = shape->dims[axis];
        fits = axis == kept_axis || (have.bound == want.bound && have.size >= want.size);
    }
    if (!fits)
        FAIL(e,
             "the indices, %s, do not fit %s: they need the same rank, and may be larger only "
             "along dim%s",
             describe_type(e, indices->type), describe_type(e, x->type),
             x->type.shape.rank > shape->rank ? "; unsqueeze them" : "");
    for (int axis = 0; axis < shape->rank; axis++)
        if (axis != kept_axis)
            x = build_slice(&e->b, x, axis, 0, shape->dims[axis].size, 1);
    return x;
}

static Value gather(Elaborator *e, const Value *args) {
    Node *x = to_node(e, args[0]);
    int axis = expect_axis(e, args[1], x->type.shape.rank);
    Node *indices = to_index_node(e, args[2]);
    return tensor_value(e, build_gather(&e->b, trim_to(e, x, indices, axis), indices, axis));
}

/* `whole`, with `corner` in place of its first elements along each axis. */
static Node *fill_out(Builder *b, Node *corner, Node *whole) {
    for (int axis = 0; axis < whole->type.shape.rank; axis++) {
        int64_t covered = corner->type.shape.dims[axis].size;
        int64_t rest = whole->type.shape.dims[axis].size - covered;
        if (!rest)
            continue;
        Node *parts[2];
        parts[0] = fill_out(b, corner, build_slice(b, whole, axis, 0, covered, 1));
        parts[1] = build_slice(b, whole, axis, covered, rest, 1);
        return build_concat(b, parts, COUNT(parts), axis);
    }
    return corner;
}

static Value scatter(Elaborator *e, const Value *args) {
    Builder *b = &e->b;
    Node *base = to_node(e, args[0]);
    int axis = expect_axis(e, args[1], base->type.shape.rank);
    Node *indices = to_index_node(e, args[2]);
    Node *covered = trim_to(e, base, indices, axis);
    Value source = expect_numeric(e, args[3]);
    if (numeric_type(source).shape.rank)
        source = tensor_value(e, trim_to(e, to_node(e, source), indices, -1));
    Dtype dtype = base->type.dtype;
    Op combine = e->frame->closure->builtin->op;
    if (combine == REPLACE) {
        Node *values = to_node_as(e, source, (Type){dtype, indices->type.shape});
        Node *written = build_scatter(b, REPLACE, covered, indices, values, axis);
        return tensor_value(e, fill_out(b, written, base));
    }
    dtype = common_dtype((Value[]){tensor_value(e, base), source}, 2);
    Dtype working = is_float(dtype) ? F32 : I64;
    Node *values = to_node_as(e, source, (Type){working, indices->type.shape});
    Node *totals =
        build_scatter(b, combine, build_cast(b, covered, working), indices, values, axis);
    return tensor_value(e, fill_out(b, build_cast(b, totals, dtype), build_cast(b, base, dtype)));
}

const Builtin shape_builtins[] = {
    {"reshape", reshape},
    {"permute", permute},
    {"expand", expand},
    {"cat", cat},
    {"unfold", unfold},
    {"_fold", fold},
    {"_iota", iota},
    {"_slice", slice},
    {"_take", take},
    {"gather", gather},
    {"scatter", scatter, REPLACE},
    {"scatter_add", scatter, OP_ADD},
    {"_scatter_product", scatter, OP_MUL},
    {"_scatter_max", scatter, OP_MAX},
    {"_scatter_min", scatter, OP_MIN},
    {NULL},
};
