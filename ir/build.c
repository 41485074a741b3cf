#include "ir/build.h"

#include "ir/verify.h"

#include <inttypes.h>

static const Type NO_TYPE = {0};

static void check_rank(const Builder *b, int rank) {
    if (rank > MAX_RANK)
        fail_at(b->compiler, b->span, "this needs a tensor of %d dimensions, and the limit is %d",
                rank, MAX_RANK);
}

static void check_size(const Builder *b, const Shape *shape) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (__builtin_mul_overflow(elements, shape->dims[axis].size, &elements) ||
            elements > MAX_ELEMENTS)
            fail_at(b->compiler, b->span,
                    "this tensor is too large: the limit is %" PRId64 " elements", MAX_ELEMENTS);
}

static void check_static(const Builder *b, Dim dim, const char *action) {
    if (dim.bound)
        fail_at(b->compiler, b->span,
                "cannot %s the bounded dimension %s, whose size changes from call to call", action,
                b->entry->bounds.items[dim.bound - 1].name);
}

Shape builder_insert_axis(const Builder *b, Shape shape, int axis, Dim dim) {
    check_rank(b, shape.rank + 1);
    return shape_insert(shape, axis, dim);
}

static Node *new_node(const Builder *b, Op op, Type type, Node *const *inputs, int input_count,
                      Attrs attrs) {
    check_size(b, &type.shape);
    Node *node = NEW(b->compiler, Node);
    *node = (Node){.op = op,
                   .id = b->entry->id_count++,
                   .type = type,
                   .inputs = input_count ? COPY_ARRAY(b->compiler, inputs, input_count) : NULL,
                   .input_count = input_count,
                   .attrs = attrs,
                   .span = b->span,
                   .backward = b->backward};
    return node;
}

static Node *append(Builder *b, Node *node) {
    verify_node(b->compiler, b->entry, node);
    if (b->intercept)
        return b->intercept(b, node);
    PUSH(b->compiler, b->region->nodes, node);
    return node;
}

Node *build_node(Builder *b, Op op, Type type, Node *const *inputs, int input_count, Attrs attrs) {
    return append(b, new_node(b, op, type, inputs, input_count, attrs));
}

static Node *build_leaf(Builder *b, Op op, Type type, Attrs attrs) {
    return build_node(b, op, type, NULL, 0, attrs);
}

/* A node of one operand that keeps its dtype. */
static Node *build_shaped(Builder *b, Op op, Node *x, Shape shape, Attrs attrs) {
    return build_node(b, op, (Type){x->type.dtype, shape}, &x, 1, attrs);
}

Node *build_const(Builder *b, Type type, Scalar value) {
    return build_leaf(b, OP_CONST, type, (Attrs){.value = value});
}

Node *build_like(Builder *b, const Node *like, double value) {
    Scalar scalar =
        is_float(like->type.dtype) ? (Scalar){.f = value} : (Scalar){.i = (int64_t)value};
    return build_const(b, like->type, scalar);
}

Node *build_zeros(Builder *b, Type type) {
    return build_const(b, type, (Scalar){.i = 0});
}

Node *build_table(Builder *b, Type type, const Scalar *elements) {
    check_size(b, &type.shape);
    const Scalar *table = COPY_ARRAY(b->compiler, elements, shape_elements(&type.shape));
    return build_leaf(b, OP_TABLE, type, (Attrs){.table = table});
}

Node *build_iota(Builder *b, Dim size) {
    return build_leaf(b, OP_IOTA, (Type){I64, {1, {size}}}, (Attrs){0});
}

Node *build_input(Builder *b, int index) {
    return build_leaf(b, OP_INPUT, b->entry->inputs.items[index].type, (Attrs){.index = index});
}

Node *build_call_word(Builder *b, int word) {
    return build_leaf(b, OP_CALL_WORD, (Type){.dtype = I64}, (Attrs){.index = word});
}

Node *build_is_skipped(Builder *b) {
    return build_cast(b, build_call_word(b, CALL_FAULTS + FAULT_NOT_FINITE), BOOL);
}

Node *build_dim_size(Builder *b, Dim dim) {
    Type type = {.dtype = I64};
    if (!dim.bound)
        return build_const(b, type, (Scalar){.i = dim.size});
    Node *bound = build_call_word(b, CALL_BOUNDS + dim.bound - 1);
    int64_t factor = dim.size / b->entry->bounds.items[dim.bound - 1].limit;
    if (factor == 1)
        return bound;
    return build_binary(b, OP_MUL, bound, build_const(b, type, (Scalar){.i = factor}));
}

Node *build_unary(Builder *b, Op op, Node *x) {
    return build_node(b, op, x->type, &x, 1, (Attrs){0});
}

Node *build_binary(Builder *b, Op op, Node *x, Node *y) {
    Type type = {op_is(op, COMPARES) ? BOOL : x->type.dtype, x->type.shape};
    return build_node(b, op, type, (Node *[]){x, y}, 2, (Attrs){0});
}

Node *build_ternary(Builder *b, Op op, Node *x, Node *y, Node *z) {
    return build_node(b, op, z->type, (Node *[]){x, y, z}, 3, (Attrs){0});
}

Node *build_cast(Builder *b, Node *x, Dtype dtype) {
    if (x->type.dtype == dtype)
        return x;
    return build_node(b, OP_CAST, (Type){dtype, x->type.shape}, &x, 1, (Attrs){0});
}

/* The next axis from `axis` on whose size can vary. Those passed over are multiplied into
 * `outer`. */
static int next_bounded_axis(const Entry *entry, const Shape *shape, int axis, int64_t *outer) {
    for (; axis < shape->rank; axis++) {
        Dim dim = shape->dims[axis];
        if (dim.bound && entry->bounds.items[dim.bound - 1].limit > 1)
            break;
        *outer *= dim.size;
    }
    return axis;
}

bool reshape_keeps_bounds(const Entry *entry, const Shape *from, const Shape *to) {
    int64_t from_outer = 1, to_outer = 1;
    for (int i = 0, j = 0;; i++, j++) {
        i = next_bounded_axis(entry, from, i, &from_outer);
        j = next_bounded_axis(entry, to, j, &to_outer);
        if (i == from->rank || j == to->rank)
            return i == from->rank && j == to->rank;
        Dim old = from->dims[i], new = to->dims[j];
        if (old.bound != new.bound || from_outer != to_outer ||
            new.size % entry->bounds.items[new.bound - 1].limit != 0)
            return false;
        from_outer *= old.size;
        to_outer *= new.size;
    }
}

Node *build_reshape(Builder *b, Node *x, Shape shape) {
    if (shape_equal(&x->type.shape, &shape))
        return x;
    check_size(b, &shape);
    if (!reshape_keeps_bounds(b->entry, &x->type.shape, &shape))
        fail_at(b->compiler, b->span,
                "this reshape breaks up a bounded dimension, which can only be merged with the "
                "fixed dimensions after it");
    return build_shaped(b, OP_RESHAPE, x, shape, (Attrs){0});
}

Node *build_permute(Builder *b, Node *x, const int *order) {
    Shape shape = x->type.shape;
    Attrs attrs = {0};
    bool moves = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        attrs.order[axis] = order[axis];
        shape.dims[axis] = x->type.shape.dims[order[axis]];
        moves |= order[axis] != axis;
    }
    return moves ? build_shaped(b, OP_PERMUTE, x, shape, attrs) : x;
}

Node *build_unpermute(Builder *b, Node *x, const int *order) {
    int inverse[MAX_RANK] = {0};
    for (int axis = 0; axis < x->type.shape.rank; axis++)
        inverse[order[axis]] = axis;
    return build_permute(b, x, inverse);
}

Node *build_new_axis(Builder *b, Node *x, int axis, Dim dim) {
    Shape shape = builder_insert_axis(b, x->type.shape, axis, (Dim){1, 0});
    Node *thin = build_reshape(b, x, shape);
    shape.dims[axis] = dim;
    return build_broadcast(b, thin, shape);
}

Node *build_drop_axis(Builder *b, Node *x, int axis) {
    return build_reshape(b, x, shape_remove(x->type.shape, axis));
}

Node *build_transpose(Builder *b, Node *x) {
    int rank = x->type.shape.rank;
    return build_move_axis(b, x, rank - 1, rank - 2);
}

Node *build_move_axis(Builder *b, Node *x, int from, int to) {
    int order[MAX_RANK] = {0};
    int next = 0;
    for (int axis = 0; axis < x->type.shape.rank; axis++) {
        next += axis != to && next == from;
        order[axis] = axis == to ? from : next++;
    }
    return build_permute(b, x, order);
}

Node *build_broadcast(Builder *b, Node *x, Shape shape) {
    Shape padded = x->type.shape;
    while (padded.rank < shape.rank)
        padded = shape_insert(padded, 0, (Dim){1, 0});
    x = build_reshape(b, x, padded);
    return shape_equal(&padded, &shape) ? x : build_shaped(b, OP_BROADCAST, x, shape, (Attrs){0});
}

Node *build_slice(Builder *b, Node *x, int axis, int64_t start, int64_t count, int64_t step) {
    Shape shape = x->type.shape;
    if (start == 0 && count == shape.dims[axis].size)
        return x;
    check_static(b, shape.dims[axis], "slice");
    shape.dims[axis].size = count;
    Attrs attrs = {.axis = axis, .start = start, .step = count == 1 ? 1 : step};
    return build_shaped(b, OP_SLICE, x, shape, attrs);
}

Node *build_window(Builder *b, Node *x, int axis, int64_t size, int64_t step) {
    Shape shape = x->type.shape;
    check_static(b, shape.dims[axis], "slide a window over");
    shape.dims[axis].size = (shape.dims[axis].size - size) / step + 1;
    shape = builder_insert_axis(b, shape, axis + 1, (Dim){size, 0});
    return build_shaped(b, OP_WINDOW, x, shape, (Attrs){.axis = axis, .step = step});
}

Node *build_concat(Builder *b, Node *const *parts, int count, int axis) {
    if (count == 1)
        return parts[0];
    Type type = parts[0]->type;
    type.shape.dims[axis].size = 0;
    for (int i = 0; i < count; i++) {
        check_static(b, parts[i]->type.shape.dims[axis], "join along");
        type.shape.dims[axis].size += parts[i]->type.shape.dims[axis].size;
        check_size(b, &type.shape);
    }
    return build_node(b, OP_CONCAT, type, parts, count, (Attrs){.axis = axis});
}

Node *build_fold(Builder *b, Node *x, int axis, int64_t size, int64_t step) {
    Shape shape = shape_remove(x->type.shape, axis + 1);
    shape.dims[axis] = (Dim){size, 0};
    return build_shaped(b, OP_FOLD, x, shape, (Attrs){.axis = axis, .step = step});
}

Node *build_reduce(Builder *b, Op combine, Node *x, unsigned axes) {
    if (!axes)
        return x;
    Shape shape = x->type.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1)
            shape.dims[axis] = (Dim){1, 0};
    return build_shaped(b, OP_REDUCE, x, shape, (Attrs){.axes = axes, .combine = combine});
}

Node *build_prefix(Builder *b, Op combine, Node *x, int axis, bool reverse) {
    if (x->type.shape.dims[axis].size == 1)
        return x;
    Attrs attrs = {.axis = axis, .combine = combine, .reverse = reverse};
    return build_node(b, OP_PREFIX, x->type, &x, 1, attrs);
}

Node *build_argsort(Builder *b, Node *x, int axis, int64_t count, bool descending) {
    Type type = {I64, x->type.shape};
    if (type.shape.dims[axis].size == 1)
        return build_zeros(b, type);
    type.shape.dims[axis].size = count;
    return build_node(b, OP_ARGSORT, type, &x, 1, (Attrs){.axis = axis, .reverse = descending});
}

Node *build_select(Builder *b, Node *keys, Node *ranks, int axis) {
    if (keys->type.shape.dims[axis].size == 1)
        return build_zeros(b, ranks->type);
    return build_node(b, OP_SELECT, ranks->type, (Node *[]){keys, ranks}, 2, (Attrs){.axis = axis});
}

Node *build_shuffle(Builder *b, Node *draws, int axis) {
    if (draws->type.shape.dims[axis].size == 1)
        return build_zeros(b, draws->type);
    return build_node(b, OP_SHUFFLE, draws->type, &draws, 1, (Attrs){.axis = axis});
}

Node *build_matmul(Builder *b, Node *lhs, Node *rhs) {
    Type type = lhs->type;
    int last = type.shape.rank - 1;
    type.shape.dims[last] = rhs->type.shape.dims[last];
    return build_node(b, OP_MATMUL, type, (Node *[]){lhs, rhs}, 2, (Attrs){0});
}

Node *build_gather(Builder *b, Node *source, Node *indices, int axis) {
    Type type = {source->type.dtype, indices->type.shape};
    return build_node(b, OP_GATHER, type, (Node *[]){source, indices}, 2, (Attrs){.axis = axis});
}

Node *build_scatter(Builder *b, Op combine, Node *base, Node *indices, Node *values, int axis) {
    Node *inputs[] = {base, indices, values};
    Attrs attrs = {.axis = axis, .combine = combine};
    return build_node(b, OP_SCATTER, base->type, inputs, COUNT(inputs), attrs);
}

Node *build_read(Builder *b, const State *state) {
    return build_leaf(b, OP_READ, state->type, (Attrs){.state = state});
}

Node *build_read_at(Builder *b, const State *state, Node *indices, int axis) {
    Shape shape = indexed_type(state, indices, axis).shape;
    return build_gather(b, build_reshape(b, build_read(b, state), shape), indices, axis);
}

Node *build_after_write_at(Builder *b, const Node *write_at, Node *old, Node *indices,
                           Node *values) {
    Node *merged = build_reshape(b, old, written_type(write_at).shape);
    Node *written = build_scatter(b, REPLACE, merged, indices, values, write_at->attrs.axis);
    return build_reshape(b, written, old->type.shape);
}

void build_write(Builder *b, const State *state, Node *value) {
    build_node(b, OP_WRITE, NO_TYPE, &value, 1, (Attrs){.state = state});
}

void build_write_at(Builder *b, const State *state, Node *indices, Node *values, int axis) {
    Attrs attrs = {.state = state, .axis = axis};
    build_node(b, OP_WRITE_AT, NO_TYPE, (Node *[]){indices, values}, 2, attrs);
}

void build_require(Builder *b, Node *condition, Fault fault, const char *message) {
    build_node(b, OP_REQUIRE, NO_TYPE, &condition, 1,
               (Attrs){.index = (int)fault, .message = message});
}

void build_print(Builder *b, Node *const *inputs, int count, const char *message) {
    build_node(b, OP_PRINT, NO_TYPE, inputs, count, (Attrs){.message = message});
}

Node *build_rank_sum(Builder *b, Node *x) {
    return build_unary(b, OP_RANK_SUM, x);
}

Builder builder_nested(const Builder *b) {
    Builder nested = *b;
    nested.region = NEW(b->compiler, Region);
    return nested;
}

Node *build_argument(Builder *b, Type type) {
    Attrs attrs = {.index = b->region->arguments.count};
    Node *argument = new_node(b, OP_ARGUMENT, type, NULL, 0, attrs);
    PUSH(b->compiler, b->region->arguments, argument);
    return argument;
}

Node *build_if(Builder *b, Node *condition, Region *then, Region *otherwise) {
    Node *node = new_node(b, OP_IF, NO_TYPE, &condition, 1, (Attrs){0});
    node->regions[0] = then;
    node->regions[1] = otherwise;
    return append(b, node);
}

Node *build_scan(Builder *b, Region *body, Node *const *inputs, int input_count, int carry_count,
                 int64_t count, bool reverse) {
    for (int i = carry_count; i < input_count; i++)
        check_static(b, inputs[i]->type.shape.dims[0], "scan over");
    for (int i = carry_count; i < body->results.count; i++)
        check_rank(b, body->results.items[i]->type.shape.rank + 1);
    Attrs attrs = {.carry_count = carry_count, .count = count, .reverse = reverse};
    Node *node = new_node(b, OP_SCAN, NO_TYPE, inputs, input_count, attrs);
    node->regions[0] = body;
    return append(b, node);
}

Node *build_gradient(Builder *b, Node *scalar, Node *const *targets, int count) {
    Node **inputs = NEW_ARRAY(b->compiler, Node *, count + 1);
    inputs[0] = scalar;
    for (int i = 0; i < count; i++)
        inputs[1 + i] = targets[i];
    return build_node(b, OP_GRADIENT, NO_TYPE, inputs, count + 1, (Attrs){0});
}

Node *build_result(Builder *b, Node *tuple, int index) {
    return build_node(b, OP_RESULT, tuple_type(tuple, index), &tuple, 1, (Attrs){.index = index});
}

Builder builder_at(const Builder *b, const Node *node) {
    Builder at = *b;
    at.span = node->span;
    at.backward = node->backward;
    return at;
}

static Region *copy_region(const Builder *outer, const Region *region, NodeMap *copies) {
    Builder b = builder_nested(outer);
    FOR_EACH (argument, region->arguments)
        node_map_set(copies, *argument, build_argument(&b, (*argument)->type));
    FOR_EACH (node, region->nodes)
        build_copy(&b, *node, copies);
    FOR_EACH (result, region->results)
        PUSH(b.compiler, b.region->results, node_map_apply(copies, *result));
    return b.region;
}

Node *build_copy(Builder *b, const Node *node, NodeMap *copies) {
    Builder at = builder_at(b, node);
    Node *copy = new_node(&at, node->op, node->type, node->inputs, node->input_count, node->attrs);
    for (int i = 0; i < node->input_count; i++)
        copy->inputs[i] = node_map_apply(copies, node->inputs[i]);
    for (int i = 0; i < node_region_count(node); i++)
        copy->regions[i] = copy_region(&at, node->regions[i], copies);
    node_map_set(copies, node, copy);
    return append(b, copy);
}
