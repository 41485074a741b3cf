/* Reductions, matmuls and scatters. A batch of matmuls becomes one where the batch can join the
 * rows or the contraction. */
#include "passes/simplify/simplify.h"

#include "passes/plan/tensor.h"

enum { MAX_LOOKBACK = 12, FEW_ROWS = 8 };

/* How the planner is likely to lay the value out. Only speed depends on the guess. */
static Tensor likely_tensor(const Node *node, int depth) {
    Layout layout = layout_row_major();
    if (node->op == OP_RESULT)
        layout = layout_of_result(node->inputs[0], node->attrs.index);
    bool follows = op_is(node->op, VIEW | ELEMENTWISE) || node->op == OP_CONCAT;
    for (int i = 0; follows && depth < MAX_LOOKBACK && i < node->input_count; i++) {
        const Node *operand = node->inputs[i];
        if (!op_is(node->op, VIEW) && (operand->op == OP_CONST || operand->op == OP_BROADCAST))
            continue;
        Tensor tensor = likely_tensor(operand, depth + 1);
        if (op_is(node->op, VIEW) && tensor_view(&tensor, node))
            return tensor;
        if (!op_is(node->op, VIEW))
            layout = tensor_layout(&tensor);
        break;
    }
    return tensor_over(NULL, node->type, layout);
}

/* Axes to be made one, from the outermost to the innermost. */
typedef struct {
    int axes[MAX_RANK];
    int count;
} Group;

/* Orders the set as `x` has it in memory, but for a bounded axis, which must come first. Returns
 * false if there are two of those. */
static bool group_axes(const Node *x, unsigned set, Group *out_group) {
    Tensor tensor = likely_tensor(x, 0);
    Layout layout = tensor_layout(&tensor);
    *out_group = (Group){0};
    for (int bounded = 1; bounded >= 0; bounded--) {
        for (int i = 0; i < x->type.shape.rank; i++) {
            int axis = layout.order[i];
            if (set >> axis & 1 && (x->type.shape.dims[axis].bound != 0) == bounded)
                out_group->axes[out_group->count++] = axis;
        }
        if (bounded && out_group->count > 1)
            return false;
    }
    return true;
}

static bool merges_in_place(const Node *x, const Group *group) {
    Tensor tensor = likely_tensor(x, 0);
    int64_t outer_stride = -1;
    for (int i = 0; i < group->count; i++) {
        int64_t size = x->type.shape.dims[group->axes[i]].size;
        int64_t stride = tensor.access.strides[group->axes[i]];
        if (size == 1)
            continue;
        if (outer_stride >= 0 && outer_stride != size * stride)
            return false;
        outer_stride = stride;
    }
    return true;
}

static bool in_group(const Group *group, int axis) {
    for (int i = 0; i < group->count; i++)
        if (group->axes[i] == axis)
            return true;
    return false;
}

/* Gathers the group into its axis `into`, and leaves the others of size 1. The other axes keep
 * their order in memory, so that any copy this takes moves whole rows. */
static Node *merge_axes(Builder *b, Node *x, const Group *group, int into) {
    Tensor tensor = likely_tensor(x, 0);
    Layout layout = tensor_layout(&tensor);
    int order[MAX_RANK] = {0}, rank = 0, first = 0;
    for (int i = 0; i < x->type.shape.rank; i++) {
        if (!in_group(group, layout.order[i]))
            order[rank++] = layout.order[i];
        if (layout.order[i] != into)
            continue;
        first = rank;
        for (int k = 0; k < group->count; k++)
            order[rank++] = group->axes[k];
    }
    Node *beside = build_permute(b, x, order);
    Shape shape = beside->type.shape;
    for (int i = first + 1; i < first + group->count; i++) {
        shape.dims[first].size *= shape.dims[i].size;
        shape.dims[i] = (Dim){1, 0};
        if (order[i] == into) {
            order[i] = order[first];
            order[first] = into;
        }
    }
    return build_unpermute(b, build_reshape(b, beside, shape), order);
}

/* The inverse of merge_axes, for a row-major `x`. */
static Node *split_axes(Builder *b, Node *x, const Group *group, int from, Shape shape) {
    int order[MAX_RANK] = {0}, rank = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!in_group(group, axis))
            order[rank++] = axis;
        for (int k = 0; axis == from && k < group->count; k++)
            order[rank++] = group->axes[k];
    }
    Shape beside = shape;
    for (int axis = 0; axis < rank; axis++)
        beside.dims[axis] = shape.dims[order[axis]];
    return build_unpermute(b, build_reshape(b, x, beside), order);
}

static unsigned batch_axes(const Node *matmul) {
    return ((1U << matmul->type.shape.rank) - 1) >> 2;
}

static unsigned stretched_axes(const Node *x) {
    unsigned axes = 0;
    for (int axis = 0; x->op == OP_BROADCAST && axis < x->type.shape.rank; axis++)
        if (x->inputs[0]->type.shape.dims[axis].size != x->type.shape.dims[axis].size)
            axes |= 1U << axis;
    return axes;
}

/* A broadcast, without its repeats along `axes`. */
static Node *unstretch(Builder *b, const Node *x, unsigned axes) {
    Shape shape = x->type.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1)
            shape.dims[axis] = (Dim){1, 0};
    return build_broadcast(b, x->inputs[0], shape);
}

static Node *drop_unit_batch(Builder *b, Node *node) {
    for (int axis = 0; axis < node->type.shape.rank - 2; axis++) {
        if (node->type.shape.dims[axis].size > 1)
            continue;
        Node *lhs = build_drop_axis(b, node->inputs[0], axis);
        Node *rhs = build_drop_axis(b, node->inputs[1], axis);
        return build_reshape(b, build_matmul(b, lhs, rhs), node->type.shape);
    }
    return NULL;
}

Node *simplify_matmul(Builder *b, Node *node) {
    Node *lhs = node->inputs[0], *rhs = node->inputs[1];
    Shape shape = node->type.shape;
    int m = shape.rank - 2;
    unsigned shared = stretched_axes(rhs) & batch_axes(node), both = shared & stretched_axes(lhs);
    if (both) {
        lhs = unstretch(b, lhs, both);
        return build_broadcast(b, build_matmul(b, lhs, unstretch(b, rhs, both)), shape);
    }
    Group rows;
    if (!shared || !group_axes(lhs, shared | 1U << m, &rows) ||
        (shape.dims[m].size >= FEW_ROWS && !merges_in_place(lhs, &rows)))
        return drop_unit_batch(b, node);
    lhs = merge_axes(b, lhs, &rows, m);
    return split_axes(b, build_matmul(b, lhs, unstretch(b, rhs, shared)), &rows, m, shape);
}

static int64_t elements_copied(const Node *x, const Group *group) {
    return merges_in_place(x, group) ? 0 : shape_elements(&x->type.shape);
}

/* The sum of a batch of products as one product, unless that takes more memory than it saves. */
static Node *contract_batch(Builder *b, Node *product, unsigned batch) {
    Node *lhs = product->inputs[0], *rhs = product->inputs[1];
    int last = product->type.shape.rank - 1;
    bool lhs_leads = shape_elements(&lhs->type.shape) >= shape_elements(&rhs->type.shape);
    Group left, right;
    if (!group_axes(lhs_leads ? lhs : rhs, batch | 1U << (last - !lhs_leads), &left))
        return NULL;
    right = left;
    for (int i = 0; i < left.count; i++) {
        if (left.axes[i] < last - 1)
            continue;
        left.axes[i] = last;
        right.axes[i] = last - 1;
    }
    if (elements_copied(lhs, &left) + elements_copied(rhs, &right) >
        shape_elements(&product->type.shape))
        return NULL;
    Builder at = builder_at(b, product);
    lhs = merge_axes(&at, lhs, &left, last);
    return build_matmul(&at, lhs, merge_axes(&at, rhs, &right, last - 1));
}

static bool is_sum_of_products(const Builder *b, const Node *node, int depth) {
    if (!has_one_use(b, node) || depth == MAX_LOOKBACK)
        return false;
    if (node->op != OP_ADD)
        return node->op == OP_MATMUL;
    return is_sum_of_products(b, node->inputs[0], depth + 1) &&
           is_sum_of_products(b, node->inputs[1], depth + 1);
}

static Node *transposed(Builder *b, const Node *node, const int *order) {
    Builder at = builder_at(b, node);
    if (node->op == OP_ADD) {
        Node *first = transposed(b, node->inputs[0], order);
        return build_binary(&at, OP_ADD, first, transposed(b, node->inputs[1], order));
    }
    Node *lhs = build_permute(&at, node->inputs[1], order);
    return build_matmul(&at, lhs, build_permute(&at, node->inputs[0], order));
}

Node *transpose_products(Builder *b, const Node *permute) {
    const int *order = permute->attrs.order;
    int last = permute->type.shape.rank - 1;
    bool swaps = order[last] == last - 1 && order[last - 1] == last;
    return swaps && is_sum_of_products(b, permute->inputs[0], 0)
               ? transposed(b, permute->inputs[0], order)
               : NULL;
}

/* Reduces `thin`, which repeats along `repeated` to give the node's operand. */
static Node *reduce_repeats(Builder *b, const Node *node, Node *thin, unsigned repeated) {
    const Attrs *attrs = &node->attrs;
    if (attrs->combine == OP_MUL && (repeated & attrs->axes))
        return NULL;
    Node *value = build_reduce(b, attrs->combine, thin, attrs->axes);
    for (int axis = 0; attrs->combine == OP_ADD && axis < node->type.shape.rank; axis++) {
        if (!((repeated & attrs->axes) >> axis & 1))
            continue;
        Node *count = build_dim_size(b, node->inputs[0]->type.shape.dims[axis]);
        count = build_broadcast(b, build_cast(b, count, node->type.dtype), value->type.shape);
        value = build_binary(b, OP_MUL, value, count);
    }
    return build_broadcast(b, value, node->type.shape);
}

static Node *reduce_before_permute(Builder *b, const Node *node, const Node *permute) {
    unsigned axes = 0;
    for (int axis = 0; axis < node->type.shape.rank; axis++)
        axes |= (node->attrs.axes >> axis & 1) << permute->attrs.order[axis];
    Node *value = build_reduce(b, node->attrs.combine, permute->inputs[0], axes);
    return build_permute(b, value, permute->attrs.order);
}

/* One reduction for two in a row, with or without a reshape between them; or NULL. */
static Node *merge_reductions(Builder *b, const Node *node) {
    const Node *x = node->inputs[0], *inner = x->op == OP_RESHAPE ? x->inputs[0] : x;
    if (inner->op != OP_REDUCE || inner->attrs.combine != node->attrs.combine ||
        !has_one_use(b, x) || !has_one_use(b, inner))
        return NULL;
    unsigned axes = inner->attrs.axes;
    for (int axis = 0; axis < node->type.shape.rank; axis++) {
        if (!(node->attrs.axes >> axis & 1))
            continue;
        int source = x == inner ? axis : axis_before_reshape(x, axis);
        if (source == NO_AXIS)
            return NULL;
        axes |= 1U << source;
    }
    Node *merged = build_reduce(b, node->attrs.combine, inner->inputs[0], axes);
    return build_reshape(b, merged, node->type.shape);
}

Node *simplify_reduce(Builder *b, Node *node) {
    Node *x = node->inputs[0];
    Shape shape = x->type.shape, unit = shape;
    unsigned axes = node->attrs.axes;
    for (int axis = 0; axis < shape.rank; axis++) {
        axes &= ~((unsigned)(shape.dims[axis].size == 1) << axis);
        unit.dims[axis] = (Dim){1, 0};
    }
    if (axes != node->attrs.axes || !axes)
        return build_reshape(b, build_reduce(b, node->attrs.combine, x, axes), node->type.shape);
    if (x->op == OP_CONST && node->attrs.combine != OP_MUL)
        return reduce_repeats(b, node, build_const(b, (Type){x->type.dtype, unit}, x->attrs.value),
                              axes);
    if (x->op == OP_BROADCAST)
        return reduce_repeats(b, node, x->inputs[0], stretched_axes(x));
    if (x->op == OP_PERMUTE)
        return reduce_before_permute(b, node, x);
    if (x->op != OP_MATMUL || node->attrs.combine != OP_ADD || !has_one_use(b, x))
        return merge_reductions(b, node);
    unsigned batch = axes & batch_axes(x);
    Node *product = batch ? contract_batch(b, x, batch) : NULL;
    return product ? build_reduce(b, OP_ADD, product, axes & ~batch) : NULL;
}

/* With one index for each row, a comparison does it, and can join the ops around it. */
Node *simplify_scatter_add(Builder *b, Node *node) {
    Node *base = node->inputs[0], *indices = node->inputs[1];
    Shape shape = node->type.shape;
    int axis = node->attrs.axis;
    Dim extent = shape.dims[axis];
    if (indices->type.shape.dims[axis].size > 1 || extent.bound ||
        !indices_are_checked(b, indices, extent.size))
        return NULL;
    Shape line = shape;
    for (int i = 0; i < shape.rank; i++)
        line.dims[i] = i == axis ? extent : (Dim){1, 0};
    Node *places = build_broadcast(b, build_reshape(b, build_iota(b, extent), line), shape);
    Node *is_hit = build_binary(b, OP_EQ, places, build_broadcast(b, indices, shape));
    Node *sum = build_binary(b, OP_ADD, base, build_broadcast(b, node->inputs[2], shape));
    return build_ternary(b, OP_WHERE, is_hit, sum, base);
}
