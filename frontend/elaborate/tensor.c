#include "frontend/elaborate/tensor.h"

#include <stdlib.h>

/* A tensor computed among the declarations is a node of `init`. An entry that uses it computes it
 * again, from copies of the nodes that it depends on. */
typedef struct {
    Elaborator *e;
    NodeMap seen;
    Nodes needed;
} Lift;

static void note_inner_node(Node *node, void *context) {
    Lift *lift = context;
    if (node->attrs.state || op_is(node->op, EFFECT) || node->op == OP_ARGUMENT)
        FAIL(lift->e, "this uses a tensor that was computed, outside any entry, from state or from "
                      "a random draw; keep it in a buffer, or compute it in a fn");
    node_map_add(&lift->seen, node);
    if (node->op == OP_SCAN)
        FOR_EACH (argument, node->regions[0]->arguments)
            node_map_add(&lift->seen, *argument);
}

static void note_needed(Node **use, void *context) {
    Lift *lift = context;
    if (!node_map_has(&lift->e->lifted, *use) && node_map_add(&lift->seen, *use))
        PUSH(lift->e->c, lift->needed, *use);
}

static int compare_ids(const void *a, const void *b) {
    return (*(Node *const *)a)->id - (*(Node *const *)b)->id;
}

void sort_by_id(Nodes *nodes) {
    if (nodes->count)
        qsort(nodes->items, (size_t)nodes->count, sizeof(Node *), compare_ids);
}

static Node *lift_from_init(Elaborator *e, Node *wanted) {
    Lift lift = {e, {e->c}};
    note_needed(&wanted, &lift);
    for (int next = 0; next < lift.needed.count; next++) {
        Node *node = lift.needed.items[next];
        note_inner_node(node, &lift);
        for (int i = 0; i < node_region_count(node); i++)
            region_visit(node->regions[i], note_inner_node, &lift);
        node_visit_uses(node, note_needed, &lift);
    }
    sort_by_id(&lift.needed);
    Builder b = outermost_builder(e);
    FOR_EACH (node, lift.needed)
        build_copy(&b, *node, &e->lifted);
    return node_map_apply(&e->lifted, wanted);
}

/* A nested list, as its shape and the values at its leaves. */
typedef struct {
    Shape shape;
    Values leaves;
    bool has_tensors;
} Nest;

static void collect_leaves(Elaborator *e, Nest *nest, Value value, int axis) {
    bool is_leaf = axis == nest->shape.rank;
    if (is_leaf ? value.kind == VALUE_LIST
                : value.kind != VALUE_LIST || value.list->count != nest->shape.dims[axis].size)
        FAIL(e, "this list is ragged, so it is not a tensor");
    spend(e, 1);
    if (is_leaf) {
        PUSH(e->c, nest->leaves, expect_numeric(e, value));
        nest->has_tensors |= !is_number(value);
    }
    for (int i = 0; !is_leaf && i < value.list->count; i++)
        collect_leaves(e, nest, value.list->items[i], axis + 1);
}

static Node *stack_leaves(Elaborator *e, const Nest *nest, Dtype dtype) {
    Type type = {dtype, common_shape(e, nest->leaves.items, nest->leaves.count)};
    Nodes rows = {0};
    FOR_EACH (leaf, nest->leaves) {
        spend(e, 1);
        PUSH(e->c, rows, build_new_axis(&e->b, to_node_as(e, *leaf, type), 0, (Dim){1, 0}));
    }
    Shape shape = nest->shape;
    for (int axis = 0; axis < type.shape.rank; axis++)
        shape = builder_insert_axis(&e->b, shape, shape.rank, type.shape.dims[axis]);
    return build_reshape(&e->b, build_concat(&e->b, rows.items, rows.count, 0), shape);
}

static Node *list_to_node(Elaborator *e, Value list) {
    Nest nest = {0};
    for (Value level = list; level.kind == VALUE_LIST; level = level.list->items[0]) {
        if (!level.list->count)
            FAIL(e, "an empty list is not a tensor: every size is at least 1");
        Dim dim = {level.list->count, 0};
        nest.shape = builder_insert_axis(&e->b, nest.shape, nest.shape.rank, dim);
    }
    collect_leaves(e, &nest, list, 0);
    Dtype dtype = common_dtype(nest.leaves.items, nest.leaves.count);
    if (nest.has_tensors)
        return stack_leaves(e, &nest, dtype);
    Scalar *elements = NEW_ARRAY(e->c, Scalar, nest.leaves.count);
    for (int i = 0; i < nest.leaves.count; i++)
        elements[i] = number_as(nest.leaves.items[i], dtype);
    return build_table(&e->b, (Type){dtype, nest.shape}, elements);
}

Value expect_numeric(Elaborator *e, Value value) {
    if (value.kind == VALUE_LIST)
        return tensor_value(e, list_to_node(e, value));
    if (is_numeric(value))
        return value;
    const char *advice = "";
    if (value.kind == VALUE_MODULE || value.kind == VALUE_FUNCTION)
        advice = "; call it";
    else if (is_distribution(value))
        advice = "; draw from it with sample or rsample, or take its mode";
    FAIL(e, "expected a tensor or a number, found %s%s", describe(e, value), advice);
}

Node *to_node(Elaborator *e, Value value) {
    value = load(e, expect_numeric(e, value));
    if (value.kind == VALUE_TENSOR) {
        bool is_here = value.entry == e->b.entry && !node_map_has(&e->retired, value.node);
        return is_here ? value.node : lift_from_init(e, value.node);
    }
    if (value.kind == VALUE_DIM)
        return build_dim_size(&e->b, value.dim);
    return to_node_as(e, value, numeric_type(value));
}

Node *to_node_as(Elaborator *e, Value value, Type type) {
    if (is_number(value))
        return build_const(&e->b, type, number_as(value, type.dtype));
    return build_broadcast(&e->b, build_cast(&e->b, to_node(e, value), type.dtype), type.shape);
}

Node *to_stored_node(Elaborator *e, Value value, Type type, const char *what) {
    value = expect_numeric(e, value);
    Type given = numeric_type(value);
    if (!broadcasts_to(&given.shape, &type.shape))
        FAIL(e, "%s is %s, and %s does not broadcast to that", what, describe_type(e, type),
             describe(e, value));
    bool fits = dtype_width(given.dtype) <= dtype_width(type.dtype) ||
                (given.dtype == I64 && type.dtype == U8);
    if (is_number(value) && !is_float(type.dtype))
        fits = (double)number_as(value, type.dtype).i == number_as_double(value);
    if (!fits)
        FAIL(e, "%s is %s, which cannot hold %s; convert it with %s(...)", what,
             describe_type(e, type), describe(e, value), dtype_name(type.dtype));
    return to_node_as(e, value, type);
}

Node *to_index_node(Elaborator *e, Value value) {
    Node *indices = to_node(e, value);
    if (indices->type.dtype == BOOL)
        FAIL(e, "a mask cannot index, since the result's size would vary; use where(mask, a, b)");
    if (is_float(indices->type.dtype))
        FAIL(e, "indices must be integers, found %s; convert them with i64(...)",
             describe(e, value));
    return build_cast(&e->b, indices, I64);
}

static bool is_unit(Dim dim) {
    return dim.size == 1 && !dim.bound;
}

/* The dimension at that distance from the end, or else 1. */
static Dim dim_from_end(const Shape *shape, int distance) {
    return distance <= shape->rank ? shape->dims[shape->rank - distance] : (Dim){1, 0};
}

bool broadcast_shapes(const Shape *a, const Shape *b, Shape *out_shape) {
    Shape shape = {a->rank > b->rank ? a->rank : b->rank};
    for (int distance = 1; distance <= shape.rank; distance++) {
        Dim first = dim_from_end(a, distance), second = dim_from_end(b, distance);
        if (!is_unit(first) && !is_unit(second) && !dim_equal(first, second))
            return false;
        shape.dims[shape.rank - distance] = is_unit(first) ? second : first;
    }
    *out_shape = shape;
    return true;
}

bool broadcasts_to(const Shape *from, const Shape *to) {
    Shape both;
    return broadcast_shapes(from, to, &both) && shape_equal(&both, to);
}

/* Whether each is stretched to one same size, as [B, 1] and [B] are to [B, B]. */
static bool stretch_alike(const Shape *a, const Shape *b, const Shape *both) {
    for (int i = 1; i <= both->rank; i++)
        for (int j = 1; j <= both->rank; j++)
            if (is_unit(dim_from_end(a, i)) && is_unit(dim_from_end(b, j)) &&
                !is_unit(dim_from_end(both, i)) &&
                dim_equal(dim_from_end(both, i), dim_from_end(both, j)))
                return true;
    return false;
}

static Shape pair_shape(Elaborator *e, Type a, Type b) {
    Shape shape;
    if (!broadcast_shapes(&a.shape, &b.shape, &shape))
        FAIL(e, "the shapes of %s and %s do not broadcast", describe_type(e, a),
             describe_type(e, b));
    return shape;
}

static void check_pair(Elaborator *e, Type a, Type b) {
    Shape shape = pair_shape(e, a, b);
    if (a.shape.rank != b.shape.rank && stretch_alike(&a.shape, &b.shape, &shape))
        FAIL(e,
             "%s with %s would stretch both, to %s; squeeze one or unsqueeze the other, so that "
             "their ranks agree",
             describe_type(e, a), describe_type(e, b), describe(e, shape_value(e, &shape)));
}

Shape common_shape(Elaborator *e, const Value *operands, int count) {
    Type all = {0};
    for (int i = 0; i < count; i++) {
        Type type = numeric_type(operands[i]);
        if (i > 0 && shape_equal(&type.shape, &all.shape))
            continue;
        spend(e, i);
        for (int j = 0; j < i; j++)
            check_pair(e, numeric_type(operands[j]), type);
        all.shape = pair_shape(e, all, type);
    }
    return all.shape;
}

Dtype common_dtype(const Value *operands, int count) {
    Dtype of_tensors = BOOL, of_numbers = BOOL;
    for (int i = 0; i < count; i++) {
        Dtype *widest = is_number(operands[i]) ? &of_numbers : &of_tensors;
        Dtype dtype = numeric_type(operands[i]).dtype;
        if (dtype_width(dtype) > dtype_width(*widest))
            *widest = dtype;
    }
    return is_float(of_numbers) || of_tensors == BOOL ? of_numbers : of_tensors;
}
