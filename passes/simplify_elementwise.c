/* Folds constants, and moves views from an element-wise op's operands to its result. That keeps
 * work on scalars scalar, and leaves chains with no view between their ops. */
#include "passes/simplify.h"

#include "ir/scalar.h"

static Node *fold_constants(Builder *b, const Node *node) {
    Scalar operands[MAX_SCALAR_OPERANDS];
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->op != OP_CONST)
            return NULL;
        operands[i] = node->inputs[i]->attrs.value;
    }
    return build_const(b, node->type, scalar_evaluate(node, operands));
}

static Node *rebuild(Builder *b, const Node *node, Node *const *operands) {
    Type type = {node->type.dtype, operands[0]->type.shape};
    return build_node(b, node->op, type, operands, node->input_count, node->attrs);
}

static Node *resized_const(Builder *b, const Node *constant, Shape shape) {
    return build_const(b, (Type){constant->type.dtype, shape}, constant->attrs.value);
}

static Node *compute_before_broadcast(Builder *b, const Node *node) {
    Shape thin = {node->type.shape.rank};
    for (int axis = 0; axis < thin.rank; axis++)
        thin.dims[axis] = (Dim){1, 0};
    for (int i = 0; i < node->input_count; i++) {
        const Node *x = node->inputs[i];
        if (x->op != OP_CONST && x->op != OP_BROADCAST)
            return NULL;
        for (int axis = 0; x->op == OP_BROADCAST && axis < thin.rank; axis++)
            if (x->inputs[0]->type.shape.dims[axis].size > 1)
                thin.dims[axis] = node->type.shape.dims[axis];
    }
    if (shape_elements(&thin) == shape_elements(&node->type.shape))
        return NULL;
    Node *operands[MAX_SCALAR_OPERANDS] = {0};
    for (int i = 0; i < node->input_count; i++) {
        Node *x = node->inputs[i];
        operands[i] =
            x->op == OP_CONST ? resized_const(b, x, thin) : build_broadcast(b, x->inputs[0], thin);
    }
    return build_broadcast(b, rebuild(b, node, operands), node->type.shape);
}

/* Whether undoing `view` on `x` leaves no view but a broadcast. */
static bool can_undo(const Builder *b, const Node *view, const Node *x) {
    const Shape *source = &view->inputs[0]->type.shape;
    Shape thin;
    if (x->op == OP_BROADCAST)
        return view->op == OP_PERMUTE || reshape_before_broadcast(b->entry, x, source, &thin);
    if (x->op != view->op)
        return x->op == OP_CONST;
    for (int axis = 0; view->op == OP_PERMUTE && axis < source->rank; axis++)
        if (x->attrs.order[axis] != view->attrs.order[axis])
            return false;
    return shape_equal(&x->inputs[0]->type.shape, source);
}

static Node *undo(Builder *b, const Node *view, Node *x) {
    if (x->op == view->op)
        return x->inputs[0];
    if (view->op == OP_PERMUTE)
        return build_unpermute(b, x, view->attrs.order);
    return build_reshape(b, x, view->inputs[0]->type.shape);
}

static Node *compute_before_view(Builder *b, const Node *node, const Node *view) {
    if (view->op != OP_RESHAPE && view->op != OP_PERMUTE)
        return NULL;
    for (int i = 0; i < node->input_count; i++)
        if (!can_undo(b, view, node->inputs[i]))
            return NULL;
    Node *operands[MAX_SCALAR_OPERANDS] = {0};
    for (int i = 0; i < node->input_count; i++)
        operands[i] = undo(b, view, node->inputs[i]);
    Node *value = rebuild(b, node, operands);
    return build_node(b, view->op, node->type, &value, 1, view->attrs);
}

Node *simplify_elementwise(Builder *b, Node *node) {
    Node *simpler = fold_constants(b, node);
    if (!simpler)
        simpler = simplify_arithmetic(b, node);
    if (!simpler)
        simpler = compute_before_broadcast(b, node);
    for (int i = 0; i < node->input_count && !simpler; i++)
        simpler = compute_before_view(b, node, node->inputs[i]);
    return simpler;
}
