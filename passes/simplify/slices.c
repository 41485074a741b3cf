/* Slices and concats. A slice moves in towards the work that it makes needless. */
#include "passes/simplify/simplify.h"

#include "base/numbers.h"

enum { MAX_SLICE_DEPTH = 12 };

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

/* Whether the value's last axis is the columns of a matmul that nothing else needs. */
static bool ends_in_columns(const Builder *b, const Node *node) {
    int last = node->type.shape.rank - 1;
    if (!has_one_use(b, node) || last < 0)
        return false;
    if (node->op != OP_REDUCE && node->op != OP_RESHAPE)
        return node->op == OP_MATMUL && last + 1 < MAX_RANK;
    const Node *x = node->inputs[0];
    int source = operand_axis(node, 0, last);
    return source != NO_AXIS && source == x->type.shape.rank - 1 && ends_in_columns(b, x);
}

/* Rebuilds such a value from only the columns that the cut keeps in each of their `groups`. */
static Node *narrow_columns(Builder *b, const Node *node, Dim groups, Cut cut) {
    Builder at = builder_at(b, node);
    Type type = node->type;
    int last = type.shape.rank - 1;
    type.shape.dims[last].size = groups.size * cut.count;
    if (node->op != OP_MATMUL) {
        Node *x = narrow_columns(b, node->inputs[0], groups, cut);
        return build_node(&at, node->op, type, &x, 1, node->attrs);
    }
    Shape shape = node->inputs[1]->type.shape, grouped = shape_insert(shape, last, groups);
    grouped.dims[last + 1].size /= groups.size;
    cut.axis = last + 1;
    Node *kept = cut_view(&at, build_reshape(&at, node->inputs[1], grouped), cut);
    shape.dims[last] = type.shape.dims[last];
    return build_matmul(&at, node->inputs[0], build_reshape(&at, kept, shape));
}

/* A cut of the last axis, where a reshape has split a product's columns in two; or NULL. */
static Node *narrow_groups(Builder *b, const Node *slice, Cut cut) {
    const Node *reshape = slice->inputs[0];
    if (reshape->op != OP_RESHAPE || !has_one_use(b, reshape))
        return NULL;
    const Node *x = reshape->inputs[0];
    const Shape *from = &x->type.shape, *to = &reshape->type.shape;
    if (cut.axis != to->rank - 1 || to->rank < 2 || !ends_in_columns(b, x))
        return NULL;
    Dim groups = to->dims[cut.axis - 1], columns = {groups.size * to->dims[cut.axis].size, 0};
    if (groups.bound || !dim_equal(from->dims[from->rank - 1], columns))
        return NULL;
    return build_reshape(b, narrow_columns(b, x, groups, cut), slice->type.shape);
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

/* A flip only reads by other strides, so each part of it may as well do so for itself. */
static bool is_flip(const Node *node, int axis) {
    if (node->op != OP_GATHER || node->attrs.axis != axis)
        return false;
    const Node *indices = node_behind_views(node->inputs[1]);
    Dim length = node->inputs[0]->type.shape.dims[axis];
    return indices->op == OP_SUB && indices->inputs[1]->op == OP_IOTA && !length.bound &&
           dim_equal(indices->type.shape.dims[0], length) &&
           node_is_splat(indices->inputs[0], (double)(length.size - 1));
}

Node *simplify_slice(Builder *b, Node *node) {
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
        bool is_stretched = x->inputs[0]->type.shape.dims[cut.axis].size == 1;
        Node *thin = is_stretched ? x->inputs[0] : cut_view(b, x->inputs[0], cut);
        return build_broadcast(b, thin, node->type.shape);
    }
    if (x->op == OP_CONCAT && x->attrs.axis == cut.axis)
        return slice_concat(b, x, cut);
    if (is_flip(x, cut.axis))
        return build_gather(b, x->inputs[0], cut_view(b, x->inputs[1], cut), cut.axis);
    return can_narrow(b, x, cut.axis) ? narrow(b, x, cut, 0) : narrow_groups(b, node, cut);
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
        Node *joined = parts.count ? join_parts(b, parts.items[parts.count - 1], part, axis) : NULL;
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
