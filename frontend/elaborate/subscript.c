/* Reading `x[...]` of a tensor, as in PyTorch. */
#include "frontend/elaborate/subscript.h"

#include "base/numbers.h"

#include <inttypes.h>

static int64_t slice_end(Elaborator *e, Value end, int64_t size, int64_t lowest, int64_t absent) {
    if (end.kind == VALUE_NONE)
        return absent;
    if (end.kind == VALUE_TENSOR)
        FAIL(e, "the ends of a slice must be known at compile time; for a window that moves, write "
                "x[start + arange(n)]");
    int64_t position = expect_int(e, end, "the end of a slice");
    return min_i64(max_i64(position < 0 ? position + size : position, lowest), size + lowest);
}

Range slice_range(Elaborator *e, const List *slice, int64_t size) {
    const Value *parts = slice->items;
    int64_t step = parts[2].kind == VALUE_NONE ? 1 : expect_int(e, parts[2], "a slice's step");
    if (step == 0)
        FAIL(e, "a slice's step cannot be 0");
    step = min_i64(max_i64(step, -size - 1), size + 1);
    int64_t lowest = step > 0 ? 0 : -1;
    int64_t start = slice_end(e, parts[0], size, lowest, step > 0 ? 0 : size - 1);
    int64_t stop = slice_end(e, parts[1], size, lowest, step > 0 ? size : -1);
    int64_t count = step > 0 ? ceil_div(stop - start, step) : ceil_div(start - stop, -step);
    return (Range){start, max_i64(count, 0), step};
}

int64_t expect_position(Elaborator *e, Value index, int64_t size) {
    int64_t position = expect_int(e, index, "an index");
    if (position < -size || position >= size)
        FAIL(e, "index %" PRId64 " is out of range for a size of %" PRId64, position, size);
    return position < 0 ? position + size : position;
}

bool is_whole_slice(Value index) {
    if (index.kind != VALUE_SLICE)
        return false;
    const Value *parts = index.list->items;
    return parts[0].kind == VALUE_NONE && parts[1].kind == VALUE_NONE &&
           parts[2].kind == VALUE_NONE;
}

int unindexed_axes(Elaborator *e, Type type, const List *indices) {
    int indexed = 0, ellipses = 0;
    for (int i = 0; i < indices->count; i++) {
        ValueKind kind = indices->items[i].kind;
        ellipses += kind == VALUE_ELLIPSIS;
        indexed += kind != VALUE_ELLIPSIS && kind != VALUE_NONE;
    }
    if (ellipses > 1)
        FAIL(e, "a subscript may have only one '...'");
    if (indexed > type.shape.rank)
        FAIL(e, "too many indices for %s: found %d", describe_type(e, type), indexed);
    return type.shape.rank - indexed;
}

static Range tensor_range(Elaborator *e, const List *slice, Dim dim) {
    if (dim.bound)
        FAIL(e, "cannot slice the bounded dimension %s, whose size changes from call to call",
             describe(e, dim_value(dim)));
    Range range = slice_range(e, slice, dim.size);
    if (!range.count)
        FAIL(e, "this slice of a size of %" PRId64 " is empty, and a tensor cannot be", dim.size);
    return range;
}

static bool is_bounded_prefix(const List *slice) {
    const Value *parts = slice->items;
    bool starts_at_zero = parts[0].kind == VALUE_NONE || values_identical(parts[0], int_value(0));
    return starts_at_zero && parts[1].kind == VALUE_DIM && parts[2].kind == VALUE_NONE;
}

static Value wrap_position(Elaborator *e, Value index, void *context) {
    const Dim *dim = context;
    if (index.kind == VALUE_LIST)
        return map_items(e, index, wrap_position, context);
    if (index.kind != VALUE_INT)
        return index;
    expect_position(e, index, dim->size);
    return index.i < 0 ? apply_primitive(e, OP_ADD, dim_value(*dim), index) : index;
}

Node *positions_of(Elaborator *e, Value index, Dim dim) {
    if (index.kind != VALUE_SLICE)
        return to_index_node(e, wrap_position(e, index, &dim));
    if (is_bounded_prefix(index.list))
        return build_iota(&e->b, index.list->items[1].dim);
    Range range = tensor_range(e, index.list, dim);
    Value steps = tensor_value(e, build_iota(&e->b, (Dim){range.count, 0}));
    steps = apply_primitive(e, OP_MUL, steps, int_value(range.step));
    return apply_primitive(e, OP_ADD, steps, int_value(range.start)).node;
}

Shape splice_axes(Builder *b, Shape shape, int axis, const Shape *inner) {
    shape = shape_remove(shape, axis);
    for (int i = 0; i < inner->rank; i++)
        shape = builder_insert_axis(b, shape, axis + i, inner->dims[i]);
    return shape;
}

Node *spread_indices(Builder *b, Pick pick, Shape shape) {
    const Shape *own = &pick.indices->type.shape;
    Shape thin = shape;
    shape.dims[pick.axis] = shape_merge(*own, 0, own->rank).dims[0];
    for (int axis = 0; axis < thin.rank; axis++)
        thin.dims[axis] = axis == pick.axis ? shape.dims[axis] : (Dim){1, 0};
    return build_broadcast(b, build_reshape(b, pick.indices, thin), shape);
}

static Node *take(Builder *b, Node *x, Pick pick) {
    const Shape *inner = &pick.indices->type.shape;
    for (int axis = 1; axis < inner->rank && !inner->dims[0].bound; axis++) {
        if (!inner->dims[axis].bound)
            continue;
        /* A bounded axis merges only with those after it. */
        Node *taken = take(b, x, (Pick){pick.axis, build_move_axis(b, pick.indices, axis, 0)});
        return build_move_axis(b, taken, pick.axis, pick.axis + axis);
    }
    Node *rows = build_gather(b, x, spread_indices(b, pick, x->type.shape), pick.axis);
    return build_reshape(b, rows, splice_axes(b, x->type.shape, pick.axis, inner));
}

Value merged_position(Elaborator *e, Value outer, Value inner, Dim size, Shape shape) {
    Value position = apply_primitive(e, OP_MUL, outer, dim_value(size));
    position = apply_primitive(e, OP_ADD, position, inner);
    Value from_zero = apply_primitive(e, OP_LE, int_value(0), inner);
    Value below_size = apply_primitive(e, OP_LT, inner, dim_value(size));
    Value valid = apply_primitive(e, OP_AND, from_zero, below_size);
    Node *invalid = to_node_as(e, int_value(-1), (Type){I64, shape});
    return tensor_value(e, build_ternary(&e->b, OP_WHERE, valid.node, position.node, invalid));
}

Shape joint_shape(Elaborator *e, const Pick *picks, int count) {
    Shape shape = {0};
    for (int i = 0; i < count; i++)
        if (!broadcast_shapes(&shape, &picks[i].indices->type.shape, &shape))
            FAIL(e, "the indices do not broadcast: %s comes after a shape of %s",
                 describe_type(e, picks[i].indices->type), describe(e, shape_value(e, &shape)));
    return shape;
}

/* Several index tensors broadcast together, and pick single elements. The axes of the result stand
 * where the indexed ones did if those are adjacent, and otherwise first. */
static Node *take_together(Elaborator *e, Node *x, const Pick *picks, int count) {
    Builder *b = &e->b;
    Shape shape = joint_shape(e, picks, count);
    int first = picks[count - 1].axis - picks[0].axis == count - 1 ? picks[0].axis : 0;
    Value position = tensor_value(e, to_node_as(e, int_value(0), (Type){I64, shape}));
    for (int i = 0; i < count; i++) {
        Value indices = tensor_value(e, build_broadcast(b, picks[i].indices, shape));
        position = merged_position(e, position, indices, x->type.shape.dims[picks[i].axis], shape);
        x = build_move_axis(b, x, picks[i].axis, first + i);
    }
    Shape merged = shape_merge(x->type.shape, first, count);
    return take(b, build_reshape(b, x, merged), (Pick){first, position.node});
}

static Node *slice_axis(Elaborator *e, Node *x, int axis, Value slice) {
    Dim dim = x->type.shape.dims[axis];
    if (is_whole_slice(slice))
        return x;
    if (!is_bounded_prefix(slice.list)) {
        Range range = tensor_range(e, slice.list, dim);
        if (range.step > 0)
            return build_slice(&e->b, x, axis, range.start, range.count, range.step);
    }
    return take(&e->b, x, (Pick){axis, positions_of(e, slice, dim)});
}

Value tensor_subscript(Elaborator *e, Value tensor, const List *indices) {
    Builder *b = &e->b;
    Node *x = to_node(e, tensor);
    int skipped = unindexed_axes(e, x->type, indices), axis = 0, pick_count = 0;
    Pick picks[MAX_RANK];
    for (int i = 0; i < indices->count; i++) {
        Value index = indices->items[i];
        if (index.kind == VALUE_ELLIPSIS) {
            axis += skipped;
        } else if (index.kind == VALUE_NONE) {
            x = build_new_axis(b, x, axis++, (Dim){1, 0});
        } else if (index.kind == VALUE_SLICE) {
            x = slice_axis(e, x, axis++, index);
        } else if (index.kind == VALUE_INT && !x->type.shape.dims[axis].bound) {
            int64_t position = expect_position(e, index, x->type.shape.dims[axis].size);
            x = build_drop_axis(b, build_slice(b, x, axis, position, 1, 1), axis);
        } else {
            Pick pick = {axis, positions_of(e, index, x->type.shape.dims[axis])};
            if (pick.indices->type.shape.rank == 0) {
                x = take(b, x, pick);
                continue;
            }
            picks[pick_count++] = pick;
            axis++;
        }
    }
    if (pick_count)
        x = pick_count == 1 ? take(b, x, picks[0]) : take_together(e, x, picks, pick_count);
    return tensor_value(e, x);
}
