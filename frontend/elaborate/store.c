/* Writing `x[...]`, of state or of a value. The axes from the first that is indexed to the last are
 * merged into one, and written along that; those around them are taken whole. */
#include "frontend/elaborate/subscript.h"

#include "base/numbers.h"

typedef struct {
    Shape view;    /* Of the target, with those axes merged. */
    Pick pick;     /* In the merged axis; it has no indices if all of the target is written. */
    Shape written; /* The shape of what is written, in the order of the target's axes. */
    /* Index tensors with a slice between them put their axes first in `x[...]`: so many. */
    int leading_axes;
} Store;

/* An index for each axis. A `:` is left unbound. */
static void index_each_axis(Elaborator *e, Type type, const List *indices, Value *out) {
    int skipped = unindexed_axes(e, type, indices), axis = 0;
    for (int i = 0; i < indices->count; i++) {
        Value index = indices->items[i];
        if (index.kind == VALUE_NONE)
            FAIL(e, "a place to write has no `none` among its indices");
        if (index.kind != VALUE_ELLIPSIS && !is_whole_slice(index))
            out[axis] = index;
        axis += index.kind == VALUE_ELLIPSIS ? skipped : 1;
    }
}

/* `positions`, whose axes end before `end` in `shape`, stretched to all of that. */
static Value stretch(Elaborator *e, Node *positions, int end, Shape shape) {
    for (int axis = end; axis < shape.rank; axis++)
        positions = build_new_axis(&e->b, positions, positions->type.shape.rank, (Dim){1, 0});
    return tensor_value(e, build_broadcast(&e->b, positions, shape));
}

static bool is_slice(Value index) {
    return index.kind == VALUE_UNBOUND || index.kind == VALUE_SLICE;
}

static Node *merge_positions(Elaborator *e, const Dim *dims, const Value *indices, int count,
                             int *out_leading_axes) {
    Node *positions[MAX_RANK];
    Pick picks[MAX_RANK];
    Shape shape = {0};
    int ends[MAX_RANK], pick_count = 0;
    for (int i = 0; i < count; i++) {
        positions[i] = indices[i].kind == VALUE_UNBOUND ? build_iota(&e->b, dims[i])
                                                        : positions_of(e, indices[i], dims[i]);
        if (is_slice(indices[i]))
            shape = builder_insert_axis(&e->b, shape, shape.rank, positions[i]->type.shape.dims[0]);
        else if (positions[i]->type.shape.rank)
            picks[pick_count++] = (Pick){shape.rank, positions[i]};
        ends[i] = shape.rank;
    }
    if (count == 1)
        return positions[0];
    Shape joint = joint_shape(e, picks, pick_count);
    bool are_apart = pick_count && picks[0].axis != picks[pick_count - 1].axis;
    int place = are_apart || !pick_count ? 0 : picks[0].axis;
    *out_leading_axes = are_apart ? joint.rank : 0;
    for (int axis = 0; axis < joint.rank; axis++)
        shape = builder_insert_axis(&e->b, shape, place + axis, joint.dims[axis]);
    Value merged = int_value(0);
    for (int i = 0; i < count; i++) {
        int end = is_slice(indices[i]) ? ends[i] + (ends[i] > place ? joint.rank : 0)
                                       : place + joint.rank;
        merged = merged_position(e, merged, stretch(e, positions[i], end, shape), dims[i], shape);
    }
    return merged.node;
}

static Store plan_store(Elaborator *e, Type type, const List *subscript) {
    Value indices[MAX_RANK] = {0};
    index_each_axis(e, type, subscript, indices);
    int first = 0, end = type.shape.rank;
    while (end > 0 && indices[end - 1].kind == VALUE_UNBOUND)
        end--;
    while (first < end && indices[first].kind == VALUE_UNBOUND)
        first++;
    Store store = {type.shape, {first}, type.shape};
    if (first == end)
        return store;
    store.view = shape_merge(type.shape, first, end - first);
    store.pick.indices = merge_positions(e, type.shape.dims + first, indices + first, end - first,
                                         &store.leading_axes);
    store.written = splice_axes(&e->b, store.view, first, &store.pick.indices->type.shape);
    return store;
}

static Node *stored_values(Elaborator *e, const Store *store, Value value, Dtype dtype,
                           const char *what) {
    int first = store->pick.axis;
    Shape given = store->written;
    for (int i = 0; i < store->leading_axes; i++)
        given = shape_insert(shape_remove(given, first + i), i, store->written.dims[first + i]);
    Node *values = to_stored_node(e, value, (Type){dtype, given}, what);
    for (int i = store->leading_axes - 1; i >= 0; i--)
        values = build_move_axis(&e->b, values, i, first + i);
    return values;
}

static bool is_mask(Value index) {
    return index.kind == VALUE_TENSOR && index.node->type.dtype == BOOL;
}

bool ends_in_mask(const List *indices) {
    for (int i = 0; i < indices->count - 1; i++)
        if (indices->items[i].kind != VALUE_ELLIPSIS && !is_whole_slice(indices->items[i]))
            return false;
    return indices->count && is_mask(indices->items[indices->count - 1]);
}

/* The mask that ends the indices, with the shape of `x`. `out_rest` is that of each of its places.
 */
static Node *stretched_mask(Elaborator *e, const Node *x, const List *indices, Type *out_rest) {
    Node *mask = to_node(e, indices->items[indices->count - 1]);
    const Shape *shape = &x->type.shape, *own = &mask->type.shape;
    int first = indices->count - 1;
    for (int i = 0; i < indices->count; i++)
        if (indices->items[i].kind == VALUE_ELLIPSIS)
            first = (int)max_i64(shape->rank - own->rank, 0);
    int end = first + own->rank;
    for (int axis = first; axis < end; axis++)
        if (end > shape->rank || !dim_equal(shape->dims[axis], own->dims[axis - first]))
            FAIL(e, "the mask %s does not have the dimensions of %s from dim %d on",
                 describe_type(e, mask->type), describe_type(e, x->type), first);
    *out_rest = x->type;
    for (int axis = 0; axis < end; axis++)
        out_rest->shape = shape_remove(out_rest->shape, 0);
    return stretch(e, mask, end, *shape).node;
}

/* The value is the same at each place, so this is a select. */
Value tensor_with_mask(Elaborator *e, Value tensor, const List *indices, const Expr *operation,
                       Value value) {
    const char *what = "what each place of a mask gets";
    Node *x = to_node(e, tensor);
    Type rest;
    Node *mask = stretched_mask(e, x, indices, &rest);
    if (operation) {
        value = expect_numeric(e, value);
        rest.dtype = numeric_type(value).dtype;
        Value each = tensor_value(e, to_stored_node(e, value, rest, what));
        value = apply_binary(e, operation->op, tensor, is_number(value) ? value : each);
        rest = x->type;
    }
    Node *filler = build_broadcast(&e->b, to_stored_node(e, value, rest, what), x->type.shape);
    return tensor_value(e, build_ternary(&e->b, OP_WHERE, mask, filler, x));
}

Value tensor_with(Elaborator *e, Value tensor, const List *indices, Value value) {
    Builder *b = &e->b;
    if (ends_in_mask(indices))
        return tensor_with_mask(e, tensor, indices, NULL, value);
    Node *x = to_node(e, tensor);
    Store store = plan_store(e, x->type, indices);
    Node *values = stored_values(e, &store, value, x->type.dtype, "this part of the tensor");
    if (!store.pick.indices)
        return tensor_value(e, values);
    Node *spread = spread_indices(b, store.pick, store.view);
    values = build_reshape(b, values, spread->type.shape);
    Node *written =
        build_scatter(b, REPLACE, build_reshape(b, x, store.view), spread, values, store.pick.axis);
    return tensor_value(e, build_reshape(b, written, x->type.shape));
}

void assign_subscript(Elaborator *e, const State *state, const List *indices, Value value) {
    Builder *b = &e->b;
    if (ends_in_mask(indices)) {
        Value old = {VALUE_STATE, .state = state};
        build_write(b, state, tensor_with(e, old, indices, value).node);
        return;
    }
    Store store = plan_store(e, state->type, indices);
    const char *what =
        store.pick.indices ? string_format(e->c, "this part of %s", state->name) : state->name;
    Node *values = stored_values(e, &store, value, state->type.dtype, what);
    if (!store.pick.indices) {
        build_write(b, state, values);
        return;
    }
    Node *spread = spread_indices(b, store.pick, store.view);
    build_write_at(b, state, spread, build_reshape(b, values, spread->type.shape), store.pick.axis);
}
