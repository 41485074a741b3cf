#include "ir/verify.h"

#include "ir/build.h"

static bool has_axis(const Shape *shape, int axis) {
    return axis >= 0 && axis < shape->rank;
}

static bool equal_but_for(const Shape *a, const Shape *b, int axis) {
    if (a->rank != b->rank || !has_axis(a, axis))
        return false;
    Shape rest_a = shape_remove(*a, axis), rest_b = shape_remove(*b, axis);
    return shape_equal(&rest_a, &rest_b);
}

static bool is_scalar(const Node *node, Dtype dtype) {
    return node->type.dtype == dtype && node->type.shape.rank == 0;
}

static bool has_value(const Node *node) {
    return !op_is(node->op, TUPLE) && (!op_is(node->op, EFFECT) || node->op == OP_RANK_SUM);
}

static bool valid_shape(const Entry *entry, const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim dim = shape->dims[axis];
        if (dim.size < 1 || dim.bound < 0 || dim.bound > entry->bounds.count)
            return false;
        if (dim.bound && dim.size % entry->bounds.items[dim.bound - 1].limit != 0)
            return false;
    }
    return true;
}

static bool valid_elementwise(const Node *node) {
    Dtype dtype = node->inputs[node->input_count - 1]->type.dtype;
    for (int i = 0; i < node->input_count; i++) {
        const Type *type = &node->inputs[i]->type;
        Dtype wanted = node->op == OP_WHERE && i == 0 ? BOOL : dtype;
        if (type->dtype != wanted || !shape_equal(&type->shape, &node->type.shape))
            return false;
    }
    Dtype result = op_is(node->op, COMPARES) ? BOOL : dtype;
    return op_is(node->op, dtype_trait(dtype)) &&
           (node->op == OP_CAST || node->type.dtype == result);
}

static bool valid_permute(const Shape *from, const Shape *to, const int *order) {
    unsigned seen = 0;
    for (int axis = 0; axis < to->rank; axis++) {
        if (!has_axis(from, order[axis]) || !dim_equal(to->dims[axis], from->dims[order[axis]]))
            return false;
        seen |= 1U << order[axis];
    }
    return from->rank == to->rank && seen == (1U << to->rank) - 1;
}

static bool valid_broadcast(const Shape *from, const Shape *to) {
    for (int axis = 0; axis < from->rank; axis++)
        if (from->dims[axis].size != 1 && !dim_equal(from->dims[axis], to->dims[axis]))
            return false;
    return from->rank == to->rank;
}

static bool valid_slice(const Shape *from, const Shape *to, const Attrs *attrs) {
    if (!equal_but_for(from, to, attrs->axis) || attrs->start < 0 || attrs->step < 1)
        return false;
    Dim whole = from->dims[attrs->axis], part = to->dims[attrs->axis];
    return !whole.bound && !part.bound && attrs->start + (part.size - 1) * attrs->step < whole.size;
}

static bool valid_window(const Shape *flat, const Shape *windows, const Attrs *attrs) {
    int axis = attrs->axis;
    if (axis < 0 || !has_axis(windows, axis + 1) || attrs->step < 1)
        return false;
    Shape positions = shape_remove(*windows, axis + 1);
    if (!equal_but_for(flat, &positions, axis))
        return false;
    Dim whole = flat->dims[axis], count = windows->dims[axis], size = windows->dims[axis + 1];
    return !whole.bound && !count.bound && !size.bound &&
           (count.size - 1) * attrs->step + size.size <= whole.size;
}

static bool valid_concat(const Node *node) {
    int axis = node->attrs.axis;
    int64_t total = 0;
    for (int i = 0; i < node->input_count; i++) {
        const Type *part = &node->inputs[i]->type;
        if (part->dtype != node->type.dtype ||
            !equal_but_for(&part->shape, &node->type.shape, axis) || part->shape.dims[axis].bound)
            return false;
        total += part->shape.dims[axis].size;
    }
    return total > 0 && dim_equal(node->type.shape.dims[axis], (Dim){total, 0});
}

static bool has_arithmetic(Dtype dtype) {
    return is_float(dtype) || dtype == I64;
}

static bool can_combine(Op combine, Dtype dtype) {
    return has_arithmetic(dtype) &&
           (combine == OP_ADD || combine == OP_MUL || combine == OP_MAX || combine == OP_MIN);
}

static bool valid_order(const Node *node) {
    const Type *keys = &node->inputs[0]->type, *positions = &node->type;
    int axis = node->attrs.axis;
    if (!has_arithmetic(keys->dtype) || positions->dtype != I64 ||
        !equal_but_for(&keys->shape, &positions->shape, axis))
        return false;
    Dim all = keys->shape.dims[axis], kept = positions->shape.dims[axis];
    if (all.bound || kept.bound || all.size > LONGEST_SORT)
        return false;
    return node->op == OP_ARGSORT
               ? kept.size <= all.size
               : type_equal(positions, &node->inputs[node->input_count - 1]->type);
}

static bool valid_reduce(const Type *from, const Shape *to, const Attrs *attrs) {
    Shape shape = from->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (attrs->axes >> axis & 1)
            shape.dims[axis] = (Dim){1, 0};
    return can_combine(attrs->combine, from->dtype) && attrs->axes >> shape.rank == 0 &&
           shape_equal(&shape, to);
}

static bool valid_matmul(const Type *lhs, const Type *rhs, const Shape *product) {
    int last = product->rank - 1;
    return is_float(lhs->dtype) && is_float(rhs->dtype) && last >= 1 &&
           equal_but_for(&lhs->shape, product, last) &&
           equal_but_for(&rhs->shape, product, last - 1) &&
           dim_equal(lhs->shape.dims[last], rhs->shape.dims[last - 1]);
}

static bool valid_indexing(const Type *whole, const Type *indices, const Type *part, int axis) {
    return indices->dtype == I64 && whole->dtype == part->dtype &&
           shape_equal(&indices->shape, &part->shape) &&
           equal_but_for(&whole->shape, &part->shape, axis);
}

static bool valid_write_at(const Node *node) {
    const Type *indices = &node->inputs[0]->type;
    if (!has_axis(&indices->shape, node->attrs.axis) ||
        indices->shape.rank > node->attrs.state->type.shape.rank)
        return false;
    Type whole = written_type(node);
    return valid_indexing(&whole, indices, &node->inputs[1]->type, node->attrs.axis);
}

static bool valid_result(const Node *node) {
    const Node *tuple = node->inputs[0];
    int index = node->attrs.index;
    if (!op_is(tuple->op, TUPLE) || index < 0 || index >= tuple_size(tuple))
        return false;
    Type type = tuple_type(tuple, index);
    return type_equal(&type, &node->type);
}

static bool valid_if(const Node *node) {
    const Region *then = node->regions[0], *otherwise = node->regions[1];
    if (!then || !otherwise || then->arguments.count || otherwise->arguments.count ||
        then->results.count != otherwise->results.count)
        return false;
    for (int i = 0; i < then->results.count; i++)
        if (!type_equal(&then->results.items[i]->type, &otherwise->results.items[i]->type))
            return false;
    return is_scalar(node->inputs[0], BOOL);
}

static bool valid_scan(const Node *node) {
    const Region *body = node->regions[0];
    int carries = node->attrs.carry_count;
    if (!body || body->arguments.count != 1 + node->input_count || carries < 0 ||
        carries > node->input_count || carries > body->results.count)
        return false;
    for (int i = 0; i < node->input_count; i++) {
        Type type = body->arguments.items[1 + i]->type;
        if (i < carries ? !type_equal(&type, &body->results.items[i]->type)
                        : type.shape.rank == MAX_RANK)
            return false;
        if (i >= carries)
            type.shape = shape_insert(type.shape, 0, (Dim){node->attrs.count, 0});
        if (!type_equal(&type, &node->inputs[i]->type))
            return false;
    }
    return node->attrs.count >= 1 && is_scalar(body->arguments.items[0], I64);
}

static bool valid_gradient(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!is_float(node->inputs[i]->type.dtype))
            return false;
    return node->input_count >= 1 && shape_elements(&node->inputs[0]->type.shape) == 1;
}

/* The ops that make a value of the same dtype from their first operand. */
static bool valid_derived(const Entry *entry, const Node *node) {
    Node *const *inputs = node->inputs;
    const Type *x = &inputs[0]->type;
    const Shape *from = &x->shape, *to = &node->type.shape;
    const Attrs *attrs = &node->attrs;
    if (x->dtype != node->type.dtype)
        return false;
    switch (node->op) {
    case OP_DETACH: return shape_equal(from, to);
    case OP_RESHAPE:
        return shape_elements(from) == shape_elements(to) && reshape_keeps_bounds(entry, from, to);
    case OP_PERMUTE: return valid_permute(from, to, attrs->order);
    case OP_BROADCAST: return valid_broadcast(from, to);
    case OP_SLICE: return valid_slice(from, to, attrs);
    case OP_WINDOW: return valid_window(from, to, attrs);
    case OP_FOLD: return is_float(x->dtype) && valid_window(to, from, attrs);
    case OP_REDUCE: return valid_reduce(x, to, attrs);
    case OP_PREFIX:
        return can_combine(attrs->combine, x->dtype) && has_axis(from, attrs->axis) &&
               shape_equal(from, to);
    case OP_MATMUL: return valid_matmul(x, &inputs[1]->type, to);
    case OP_GATHER: return valid_indexing(x, &inputs[1]->type, &node->type, attrs->axis);
    case OP_SCATTER:
        return (attrs->combine == REPLACE || can_combine(attrs->combine, x->dtype)) &&
               shape_equal(from, to) &&
               valid_indexing(x, &inputs[1]->type, &inputs[2]->type, attrs->axis);
    case OP_RANK_SUM: return is_float(x->dtype) && shape_equal(from, to);
    default: return false;
    }
}

static bool valid_types(const Entry *entry, const Node *node) {
    Node *const *inputs = node->inputs;
    const Attrs *attrs = &node->attrs;
    int index = attrs->index;
    switch (node->op) {
    case OP_CONST: return true;
    case OP_TABLE: return attrs->table != NULL;
    case OP_IOTA: return node->type.dtype == I64 && node->type.shape.rank == 1;
    case OP_INPUT:
        return index >= 0 && index < entry->inputs.count &&
               type_equal(&node->type, &entry->inputs.items[index].type);
    case OP_ARGUMENT: return false;
    case OP_CALL_WORD: return is_scalar(node, I64) && index >= 0 && index < CALL_WORD_COUNT;
    case OP_CONCAT: return valid_concat(node);
    case OP_ARGSORT:
    case OP_SELECT:
    case OP_SHUFFLE: return valid_order(node);
    case OP_READ: return type_equal(&node->type, &attrs->state->type);
    case OP_WRITE: return type_equal(&inputs[0]->type, &attrs->state->type);
    case OP_WRITE_AT: return valid_write_at(node);
    case OP_REQUIRE: return inputs[0]->type.dtype == BOOL && index >= 0 && index < FAULT_COUNT;
    case OP_PRINT: return node->input_count > 0 && is_scalar(inputs[0], BOOL);
    case OP_RESULT: return valid_result(node);
    case OP_IF: return valid_if(node);
    case OP_SCAN: return valid_scan(node);
    case OP_GRADIENT: return valid_gradient(node);
    default:
        return op_is(node->op, ELEMENTWISE) ? valid_elementwise(node) : valid_derived(entry, node);
    }
}

/* What is wrong with the node, or NULL. */
static const char *node_problem(const Entry *entry, const Node *node) {
    int wanted = op_input_count(node->op);
    if (wanted >= 0 && node->input_count != wanted)
        return "has the wrong number of operands";
    for (int i = 0; i < node->input_count; i++)
        if (!node->inputs[i] || (node->op != OP_RESULT && !has_value(node->inputs[i])))
            return "has an operand that is not a value";
    if (!valid_shape(entry, &node->type.shape))
        return "has an invalid shape";
    return valid_types(entry, node) ? NULL : "does not fit its operands or attributes";
}

typedef struct {
    Compiler *compiler;
    const Entry *entry;
    const char *stage;
    const Node **in_scope; /* By id. */
    bool *defined;
} Verifier;

static _Noreturn void reject(const Verifier *v, const Node *node, const char *problem) {
    const Span *span = span_in_user_source(node->span);
    fail_internal(v->compiler, "%s: in entry %s, %s node %d (from line %d) %s", v->stage,
                  v->entry->name ? v->entry->name : "init", op_name(node->op), node->id,
                  span ? span->line : 0, problem);
}

void verify_node(Compiler *c, const Entry *entry, const Node *node) {
    const char *problem = node_problem(entry, node);
    if (problem)
        reject(&(Verifier){.compiler = c, .entry = entry, .stage = "builder"}, node, problem);
}

static void define(Verifier *v, const Node *node) {
    if (node->id < 0 || node->id >= v->entry->id_count || v->defined[node->id])
        reject(v, node, "does not have an id of its own");
    v->defined[node->id] = true;
    v->in_scope[node->id] = node;
}

static bool is_in_scope(const Verifier *v, const Node *node) {
    return node->id >= 0 && node->id < v->entry->id_count && v->in_scope[node->id] == node;
}

static void verify_region(Verifier *v, const Region *region) {
    for (int i = 0; i < region->arguments.count; i++) {
        const Node *argument = region->arguments.items[i];
        if (argument->op != OP_ARGUMENT || argument->attrs.index != i)
            reject(v, argument, "is not the argument that its place calls for");
        define(v, argument);
    }
    FOR_EACH (item, region->nodes) {
        const Node *node = *item;
        const char *problem = node_problem(v->entry, node);
        if (problem)
            reject(v, node, problem);
        for (int i = 0; i < node->input_count; i++)
            if (!is_in_scope(v, node->inputs[i]))
                reject(v, node, "has an operand that is not in scope");
        for (int i = 0; i < node_region_count(node); i++)
            verify_region(v, node->regions[i]);
        define(v, node);
    }
    FOR_EACH (result, region->results)
        if (!is_in_scope(v, *result) || !has_value(*result))
            reject(v, *result, "is a region's result, but not a value in scope");
    FOR_EACH (argument, region->arguments)
        v->in_scope[(*argument)->id] = NULL;
    FOR_EACH (node, region->nodes)
        v->in_scope[(*node)->id] = NULL;
}

static void verify_entry(Compiler *c, const Entry *entry, const char *stage) {
    Verifier v = {c, entry, stage, NEW_ARRAY(c, const Node *, entry->id_count),
                  NEW_ARRAY(c, bool, entry->id_count)};
    verify_region(&v, entry->body);
    const Nodes *results = &entry->body->results;
    if (results->count != entry->outputs.count)
        fail_internal(c, "%s: entry %s has %d results for %d outputs", stage, entry->name,
                      results->count, entry->outputs.count);
    for (int i = 0; i < results->count; i++)
        if (!type_equal(&results->items[i]->type, &entry->outputs.items[i].type))
            reject(&v, results->items[i], "does not have the type of its output");
}

void program_verify(Compiler *c, const Program *program, const char *stage) {
    if (program->init)
        verify_entry(c, program->init, stage);
    FOR_EACH (entry, program->entries)
        verify_entry(c, *entry, stage);
}
