/* Pushes views together. A broadcast ends up outermost, where other rules can see it. */
#include "passes/simplify/simplify.h"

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

/* Windows that lie side by side, and cover the axis, need no sum. */
Node *simplify_fold(Builder *b, Node *node) {
    Node *x = node->inputs[0];
    const Dim *windows = &x->type.shape.dims[node->attrs.axis];
    bool are_apart = windows[0].size == 1 || windows[1].size == node->attrs.step;
    bool cover = shape_elements(&x->type.shape) == shape_elements(&node->type.shape);
    return are_apart && cover ? build_reshape(b, x, node->type.shape) : NULL;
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
