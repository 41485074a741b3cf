#include "passes/plan/affine.h"

#include "ir/plan/geometry.h"

enum {
    LARGEST_INDEX = 1 << 30, /* A back end may work one out in 32 bits. */
    DEEPEST = 4,             /* Enough for start + step * i, from either end. */
};

/* The least value, or with a `direction` of 1 the greatest. */
static int64_t extreme_index(const Tensor *index, int direction) {
    int64_t extreme = index->access.offset;
    for (int axis = 0; axis < index->type.shape.rank; axis++)
        if (index->access.strides[axis] * direction > 0)
            extreme += index->access.strides[axis] * (index->type.shape.dims[axis].size - 1);
    return extreme;
}

static bool is_small(const Tensor *index) {
    return extreme_index(index, -1) > -LARGEST_INDEX && extreme_index(index, 1) < LARGEST_INDEX;
}

static bool is_fixed_index(const Tensor *tensor) {
    return tensor->kind == TENSOR_INDEX && !access_moves_in_loops(&tensor->access);
}

static void add_multiple(Access *sum, const Access *term, int64_t factor) {
    sum->offset += factor * term->offset;
    for (int axis = 0; axis < MAX_RANK; axis++)
        sum->strides[axis] += factor * term->strides[axis];
}

static bool find_index(const Lowering *l, const Node *node, int depth, Tensor *out_index);

static bool find_operand(const Lowering *l, const Node *node, int depth, Tensor *out_index) {
    if (l->uses[node->id].is_inlined)
        return depth < DEEPEST && find_index(l, node, depth + 1, out_index);
    *out_index = *l->values[node->id];
    if (out_index->kind == TENSOR_CONST)
        *out_index = (Tensor){TENSOR_INDEX, node->type, {.offset = out_index->value.i}};
    return is_fixed_index(out_index) && is_small(out_index);
}

static bool find_index(const Lowering *l, const Node *node, int depth, Tensor *out_index) {
    Tensor x, y;
    if (node->type.dtype != I64 ||
        (node->op != OP_ADD && node->op != OP_SUB && node->op != OP_MUL) ||
        !find_operand(l, node->inputs[0], depth, &x) ||
        !find_operand(l, node->inputs[1], depth, &y))
        return false;
    *out_index = (Tensor){TENSOR_INDEX, node->type};
    if (node->op != OP_MUL) {
        add_multiple(&out_index->access, &x.access, 1);
        add_multiple(&out_index->access, &y.access, node->op == OP_ADD ? 1 : -1);
    } else if (node->inputs[0]->op == OP_CONST) {
        add_multiple(&out_index->access, &y.access, x.access.offset);
    } else if (node->inputs[1]->op == OP_CONST) {
        add_multiple(&out_index->access, &x.access, y.access.offset);
    } else {
        return false;
    }
    return is_small(out_index);
}

bool lower_as_index(const Lowering *l, const Node *node, Tensor *out_index) {
    return find_index(l, node, 0, out_index);
}

bool indices_are_in_range(const Tensor *indices, Dim extent) {
    return is_fixed_index(indices) && !extent.bound && extreme_index(indices, -1) >= 0 &&
           extreme_index(indices, 1) < extent.size;
}
