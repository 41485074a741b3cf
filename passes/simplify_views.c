/* Pushes views together. A broadcast ends up outermost, where other rules can see it, and a slice
 * moves in towards the work that it makes needless. */
#include "passes/simplify.h"

#include "base/numbers.h"

enum { MAX_SLICE_DEPTH = 12 };

static bool is_stretched(const Node *broadcast, int axis) {
    return broadcast->inputs[0]->type.shape.dims[axis].size == 1;
}

bool reshape_before_broadcast(const Entry *entry, const Node *broadcast, const Shape *to,
                              Shape *out_thin) {
    const Shape *from = &broadcast->type.shape;
    *out_thin = *to;
    int next = 0;
    int64_t left = 1; /* Of the run of axes that are all stretched, or all not. */
    bool stretched = false;
    for (int axis = 0; axis < to->rank; axis++) {
        for (; next < from->rank; next++) {
            if (left > 1 && from->dims[next].size > 1 && is_stretched(broadcast, next) != stretched)
                break;
            if (left == 1)
                stretched = is_stretched(broadcast, next);
            left *= from->dims[next].size;
        }
        if (left % to->dims[axis].size != 0)
            return false;
        left /= to->dims[axis].size;
        if (stretched)
            out_thin->dims[axis] = (Dim){1, 0};
    }
    return reshape_keeps_bounds(entry, &broadcast->inputs[0]->type.shape, out_thin);
}

static Shape without_unit_axes(Shape shape) {
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        if (shape.dims[axis].size == 1)
            shape = shape_remove(shape, axis);
    return shape;
}

static Node *squeeze_before_permute(Builder *b, const Node *permute, const Shape *shape) {
    Shape squeezed = without_unit_axes(permute->type.shape);
    if (!shape_equal(&squeezed, shape))
        return NULL;
    const Shape *source = &permute->inputs[0]->type.shape;
    int places[MAX_RANK] = {0}, order[MAX_RANK] = {0}, rank = 0;
    for (int axis = 1; axis < source->rank; axis++)
        places[axis] = places[axis - 1] + (source->dims[axis - 1].size > 1);
    for (int axis = 0; axis < source->rank; axis++)
        if (permute->type.shape.dims[axis].size > 1)
            order[rank++] = places[permute->attrs.order[axis]];
    return build_permute(b, build_reshape(b, permute->inputs[0], without_unit_axes(*source)),
                         order);
}

static Node *simplify_reshape(Builder *b, Node *x, Shape shape) {
    Shape thin;
    if (shape_equal(&x->type.shape, &shape))
        return x;
    if (x->op == OP_RESHAPE && reshape_keeps_bounds(b->entry, &x->inputs[0]->type.shape, &shape))
        return build_reshape(b, x->inputs[0], shape);
    if (x->op == OP_BROADCAST && reshape_before_broadcast(b->entry, x, &shape, &thin))
        return build_broadcast(b, build_reshape(b, x->inputs[0], thin), shape);
    return x->op == OP_PERMUTE ? squeeze_before_permute(b, x, &shape) : NULL;
}

static bool moves_only_unit_axes(const Node *permute) {
    int previous = 0;
    for (int axis = 0; axis < permute->type.shape.rank; axis++) {
        if (permute->type.shape.dims[axis].size == 1)
            continue;
        if (permute->attrs.order[axis] < previous)
            return false;
        previous = permute->attrs.order[axis];
    }
    return true;
}

static Node *simplify_permute(Builder *b, Node *node) {
    Node *x = node->inputs[0];
    if (x->op == OP_PERMUTE) {
        int order[MAX_RANK] = {0};
        for (int axis = 0; axis < node->type.shape.rank; axis++)
            order[axis] = x->attrs.order[node->attrs.order[axis]];
        return build_permute(b, x->inputs[0], order);
    }
    if (x->op == OP_BROADCAST) {
        Node *thin = build_permute(b, x->inputs[0], node->attrs.order);
        return build_broadcast(b, thin, node->type.shape);
    }
    if (moves_only_unit_axes(node))
        return build_reshape(b, x, node->type.shape);
    return transpose_products(b, node);
}

typedef struct {
    int axis;
    int64_t start, count, step;
} Cut;

static Node *cut_view(Builder *b, Node *x, Cut cut) {
    return build_slice(b, x, cut.axis, cut.start, cut.count, cut.step);
}

int axis_before_reshape(const Node *reshape, int axis) {
    const Shape *from = &reshape->inputs[0]->type.shape, *to = &reshape->type.shape;
    int64_t outer = 1;
    for (int i = 0; i < axis; i++)
        outer *= to->dims[i].size;
    for (int i = 0; i < from->rank && outer > 0; i++) {
        if (outer == 1 && dim_equal(from->dims[i], to->dims[axis]))
            return i;
        outer = outer % from->dims[i].size ? 0 : outer / from->dims[i].size;
    }
    return NO_AXIS;
}

/* The axis of operand `index` that becomes the node's `axis`, element for element. */
static int operand_axis(const Node *node, int index, int axis) {
    int rank = node->type.shape.rank;
    switch (node->op) {
    case OP_RESHAPE: return axis_before_reshape(node, axis);
    case OP_PERMUTE: return node->attrs.order[axis];
    case OP_REDUCE: return axis;
    case OP_MATMUL: return axis == rank - 1 - index ? NO_AXIS : axis;
    default: return op_is(node->op, ELEMENTWISE) ? axis : NO_AXIS;
    }
}

static bool can_narrow(const Builder *b, const Node *node, int axis) {
    return has_one_use(b, node) &&
           (node->op == OP_MATMUL || operand_axis(node, 0, axis) != NO_AXIS);
}

/* Computes only the part of `node` that the cut keeps. */
static Node *narrow(Builder *b, Node *node, Cut cut, int depth) {
    if (depth == MAX_SLICE_DEPTH || !can_narrow(b, node, cut.axis))
        return cut_view(b, node, cut);
    Node **inputs = COPY_ARRAY(b->compiler, node->inputs, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        Cut inner = cut;
        inner.axis = operand_axis(node, i, cut.axis);
        if (inner.axis != NO_AXIS)
            inputs[i] = narrow(b, inputs[i], inner, depth + 1);
    }
    Type type = node->type;
    type.shape.dims[cut.axis].size = cut.count;
    Builder at = builder_at(b, node);
    return build_node(&at, node->op, type, inputs, node->input_count, node->attrs);
}

/* The slice, if it lies within one part, or is made of whole parts that nothing else needs. */
static Node *slice_concat(Builder *b, Node *concat, Cut cut) {
    int64_t first = cut.start, last = cut.start + (cut.count - 1) * cut.step;
    bool is_sole = cut.step == 1 && has_one_use(b, concat);
    Nodes parts = {0};
    for (int i = 0; i < concat->input_count && last >= 0; i++) {
        Node *part = concat->inputs[i];
        int64_t size = part->type.shape.dims[cut.axis].size;
        if (first >= 0 && last < size)
            return cut_view(b, part, (Cut){cut.axis, first, cut.count, cut.step});
        if (first < size && !is_sole)
            return NULL;
        int64_t start = max_i64(first, 0), end = min_i64(last + 1, size);
        if (first < size)
            PUSH(b->compiler, parts, cut_view(b, part, (Cut){cut.axis, start, end - start, 1}));
        first -= size;
        last -= size;
    }
    return build_concat(b, parts.items, parts.count, cut.axis);
}

static Node *simplify_slice(Builder *b, Node *node) {
    Node *x = node->inputs[0];
    const Attrs *attrs = &node->attrs;
    Cut cut = {attrs->axis, attrs->start, node->type.shape.dims[attrs->axis].size, attrs->step};
    if (type_equal(&x->type, &node->type))
        return x;
    if (x->op == OP_SLICE && x->attrs.axis == cut.axis) {
        cut.start = x->attrs.start + cut.start * x->attrs.step;
        cut.step *= x->attrs.step;
        return cut_view(b, x->inputs[0], cut);
    }
    if (x->op == OP_BROADCAST) {
        Node *thin = is_stretched(x, cut.axis) ? x->inputs[0] : cut_view(b, x->inputs[0], cut);
        return build_broadcast(b, thin, node->type.shape);
    }
    if (x->op == OP_CONCAT && x->attrs.axis == cut.axis)
        return slice_concat(b, x, cut);
    return can_narrow(b, x, cut.axis) ? narrow(b, x, cut, 0) : NULL;
}

Node *simplify_view(Builder *b, Node *node) {
    Node *x = node->inputs[0];
    if (x->op == OP_CONST)
        return build_const(b, node->type, x->attrs.value);
    switch (node->op) {
    case OP_DETACH: return x;
    case OP_RESHAPE: return simplify_reshape(b, x, node->type.shape);
    case OP_PERMUTE: return simplify_permute(b, node);
    case OP_SLICE: return simplify_slice(b, node);
    case OP_BROADCAST:
        if (shape_elements(&x->type.shape) == shape_elements(&node->type.shape))
            return build_reshape(b, x, node->type.shape);
        return x->op == OP_BROADCAST ? build_broadcast(b, x->inputs[0], node->type.shape) : NULL;
    default: return NULL;
    }
}

static bool is_plain_slice(const Node *node, int axis) {
    return node->op == OP_SLICE && node->attrs.axis == axis && node->attrs.step == 1;
}

/* One node for two neighbouring parts, or NULL. */
static Node *join_parts(Builder *b, Node *first, Node *second, int axis) {
    Type type = first->type;
    int64_t size = type.shape.dims[axis].size;
    type.shape.dims[axis].size += second->type.shape.dims[axis].size;
    if (first->op == OP_CONST && second->op == OP_CONST &&
        first->attrs.value.i == second->attrs.value.i)
        return build_const(b, type, first->attrs.value);
    if (is_plain_slice(first, axis) && is_plain_slice(second, axis) &&
        first->inputs[0] == second->inputs[0] && first->attrs.start + size == second->attrs.start)
        return build_slice(b, first->inputs[0], axis, first->attrs.start,
                           type.shape.dims[axis].size, 1);
    return NULL;
}

Node *simplify_concat(Builder *b, Node *node) {
    int axis = node->attrs.axis;
    Nodes parts = {0};
    bool changed = node->input_count == 1;
    for (int i = 0; i < node->input_count; i++) {
        Node *part = node->inputs[i];
        Node *joined = i ? join_parts(b, parts.items[parts.count - 1], part, axis) : NULL;
        bool is_nested = part->op == OP_CONCAT && part->attrs.axis == axis && has_one_use(b, part);
        changed |= joined || is_nested;
        if (joined)
            parts.items[parts.count - 1] = joined;
        else
            for (int k = 0; k < (is_nested ? part->input_count : 1); k++)
                PUSH(b->compiler, parts, is_nested ? part->inputs[k] : part);
    }
    return changed ? build_concat(b, parts.items, parts.count, axis) : NULL;
}
