#include "ir/graph.h"

int tuple_size(const Node *tuple) {
    return tuple->op == OP_GRADIENT ? tuple->input_count - 1 : tuple->regions[0]->results.count;
}

Type tuple_type(const Node *tuple, int index) {
    if (tuple->op == OP_GRADIENT)
        return tuple->inputs[1 + index]->type;
    Type type = tuple->regions[0]->results.items[index]->type;
    if (tuple->op == OP_SCAN && index >= tuple->attrs.carry_count)
        type.shape = shape_insert(type.shape, 0, (Dim){tuple->attrs.count, 0});
    return type;
}

bool node_has_effects(const Node *node) {
    for (int i = 0; i < node_region_count(node); i++)
        FOR_EACH (inner, node->regions[i]->nodes)
            if (node_has_effects(*inner))
                return true;
    return op_is(node->op, EFFECT) && !node_asserts(node);
}

bool node_asserts(const Node *node) {
    for (int i = 0; i < node_region_count(node); i++)
        FOR_EACH (inner, node->regions[i]->nodes)
            if (node_asserts(*inner))
                return true;
    return node->op == OP_REQUIRE && node->attrs.index == FAULT_ASSERTION;
}

void region_visit(const Region *region, NodeVisitor *visit, void *context) {
    FOR_EACH (node, region->nodes)
        node_visit(*node, visit, context);
}

void node_visit(Node *node, NodeVisitor *visit, void *context) {
    visit(node, context);
    for (int i = 0; i < node_region_count(node); i++)
        region_visit(node->regions[i], visit, context);
}

void region_number_arguments(Region *region) {
    for (int i = 0; i < region->arguments.count; i++)
        region->arguments.items[i]->attrs.index = i;
}

void node_visit_uses(Node *node, UseVisitor *visit, void *context) {
    for (int i = 0; i < node->input_count; i++)
        visit(&node->inputs[i], context);
    for (int i = 0; i < node_region_count(node); i++)
        region_visit_uses(node->regions[i], visit, context);
}

void region_visit_uses(Region *region, UseVisitor *visit, void *context) {
    FOR_EACH (node, region->nodes)
        node_visit_uses(*node, visit, context);
    FOR_EACH (result, region->results)
        visit(result, context);
}

Type indexed_type(const State *state, const Node *indices, int axis) {
    int merged = state->type.shape.rank - indices->type.shape.rank + 1;
    return (Type){state->type.dtype, shape_merge(state->type.shape, axis, merged)};
}

Type written_type(const Node *write_at) {
    return indexed_type(write_at->attrs.state, write_at->inputs[0], write_at->attrs.axis);
}

bool node_writes_state(const Node *node) {
    for (int i = 0; i < node_region_count(node); i++)
        FOR_EACH (inner, node->regions[i]->nodes)
            if (node_writes_state(*inner))
                return true;
    return node->op == OP_WRITE || node->op == OP_WRITE_AT;
}

bool node_reads_faults(const Node *node) {
    return node->op == OP_CALL_WORD && node->attrs.index < CALL_FAULTS + FAULT_COUNT;
}

int node_region_count(const Node *node) {
    return (node->regions[0] != NULL) + (node->regions[1] != NULL);
}

Purpose node_purpose(const Node *node) {
    Purpose work = node->span ? node->span->work : (Purpose){0};
    return node->backward ? (Purpose){PHASE_BACKWARD, work.module} : work;
}

const Node *node_behind_views(const Node *node) {
    while (op_is(node->op, VIEW))
        node = node->inputs[0];
    return node;
}

bool node_is_splat(const Node *node, double value) {
    if (node->op != OP_CONST)
        return false;
    Scalar held = node->attrs.value;
    return (is_float(node->type.dtype) ? held.f : (double)held.i) == value;
}

bool node_is_scattered_sum(const Node *node) {
    return node->op == OP_SCATTER && node->attrs.combine == OP_ADD &&
           node_is_splat(node->inputs[0], 0);
}
