/* Folds constants, and moves broadcasts and reshapes from an element-wise op's operands to its
 * result. That keeps work on scalars scalar, and leaves chains with no view between their ops. */
#include "passes/simplify/simplify.h"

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

static Node *rebuild(Builder *b, const Node *node, Shape shape, Node *const *operands) {
    Type type = {node->type.dtype, shape};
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
    return build_broadcast(b, rebuild(b, node, thin, operands), node->type.shape);
}

/* Whether reshaping `x` to `shape` leaves no view but a broadcast. */
static bool reshapes_freely(const Builder *b, const Node *x, const Shape *shape) {
    Shape thin;
    if (x->op == OP_BROADCAST)
        return reshape_before_broadcast(b->entry, x, shape, &thin);
    return x->op == OP_CONST ||
           (x->op == OP_RESHAPE && shape_equal(&x->inputs[0]->type.shape, shape));
}

/* Passing a shared reshape that only adds or drops axes of size 1 would leave its users with two
 * shapes, and gain nothing. On a single element it is passed, so that equal work is found equal. */
static bool should_pass(const Builder *b, const Node *reshape) {
    int long_axes = shape_long_axes(&reshape->type.shape);
    return long_axes == 0 || long_axes != shape_long_axes(&reshape->inputs[0]->type.shape) ||
           has_one_use(b, reshape);
}

static Node *compute_before_reshape(Builder *b, const Node *node, const Node *reshape) {
    if (reshape->op != OP_RESHAPE || !should_pass(b, reshape))
        return NULL;
    Shape source = reshape->inputs[0]->type.shape;
    for (int i = 0; i < node->input_count; i++)
        if (!reshapes_freely(b, node->inputs[i], &source))
            return NULL;
    Node *operands[MAX_SCALAR_OPERANDS] = {0};
    for (int i = 0; i < node->input_count; i++) {
        Node *x = node->inputs[i];
        operands[i] = x->op == OP_RESHAPE ? x->inputs[0] : build_reshape(b, x, source);
    }
    return build_reshape(b, rebuild(b, node, source, operands), node->type.shape);
}

Node *simplify_elementwise(Builder *b, Node *node) {
    Node *simpler = fold_constants(b, node);
    if (!simpler)
        simpler = simplify_arithmetic(b, node);
    if (!simpler && node->op == OP_ADD)
        simpler = join_products(b, node);
    if (!simpler)
        simpler = compute_before_broadcast(b, node);
    for (int i = 0; i < node->input_count && !simpler; i++)
        simpler = compute_before_reshape(b, node, node->inputs[i]);
    return simpler;
}
