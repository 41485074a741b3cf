/* Indices that are known to differ, so that a scatter by them needs no order. */
#include "passes/plan/lower.h"

/* The capacity in x - x / capacity * capacity, which is how `%` by a number is built; or 0. */
static int64_t modulus_of(const Node *node) {
    const Node *multiple = node->op == OP_SUB ? node->inputs[1] : NULL;
    if (!multiple || multiple->op != OP_MUL || multiple->inputs[0]->op != OP_DIV)
        return 0;
    const Node *quotient = multiple->inputs[0], *capacity = multiple->inputs[1];
    bool is_remainder = quotient->inputs[0] == node->inputs[0] && capacity->op == OP_CONST &&
                        node_is_splat(quotient->inputs[1], (double)capacity->attrs.value.i);
    return is_remainder ? capacity->attrs.value.i : 0;
}

/* One number, so far from the largest that counting on from it cannot wrap around. */
static bool is_small_start(const Node *node) {
    const Node *start = node_behind_views(node);
    int64_t limit = start->op == OP_CONST ? start->attrs.value.i : modulus_of(start);
    bool is_uniform = start->op == OP_CONST || shape_elements(&start->type.shape) == 1;
    return is_uniform && limit > 0 && limit < INT64_MAX / 2;
}

static bool counts_up(const Node *node) {
    for (int i = 0; node->op == OP_ADD && i < 2; i++)
        if (is_small_start(node->inputs[i]))
            return node->inputs[1 - i]->op == OP_IOTA;
    return node->op == OP_IOTA;
}

static bool goes_round_once(const Node *node) {
    return shape_elements(&node->type.shape) <= modulus_of(node) && counts_up(node->inputs[0]);
}

bool indices_differ(const Lowering *l, const Node *indices, int axis) {
    const Tensor *tensor = l->values[indices->id];
    const Node *source = node_behind_views(indices);
    if (tensor->kind == TENSOR_CONST || !tensor->access.strides[axis])
        return false;
    /* A view that needed a copy may hold an element twice. */
    return tensor->kind == TENSOR_INDEX ||
           (goes_round_once(source) && !l->uses[source->id].is_inlined &&
            l->values[source->id]->access.buffer == tensor->access.buffer);
}
