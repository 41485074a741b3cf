#include "passes/loops/lift.h"

#include "ir/vmap.h"
#include "passes/autodiff/residuals.h"

enum { MAX_LIFTED_ELEMENTS = 1 << 28 };

Lifter lifter_new(Builder *builder, Node *scan) {
    Compiler *c = builder->compiler;
    return (Lifter){builder, scan, region_definitions(c, scan->regions[0]), {c}};
}

bool can_lift(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->type.shape.rank == MAX_RANK)
            return false;
    return node->type.shape.rank < MAX_RANK && !op_is(node->op, EFFECT | TUPLE) &&
           node->op != OP_RESULT && !node_reads_faults(node);
}

bool is_worth_lifting(const Lifter *l, const Node *node) {
    int64_t limit = op_is(node->op, VIEW) ? MAX_ELEMENTS : MAX_LIFTED_ELEMENTS;
    return can_lift(node) && shape_elements(&node->type.shape) <= limit / l->scan->attrs.count;
}

Node *stack_of(Lifter *l, Node *value) {
    Dim steps = {l->scan->attrs.count, 0};
    if (!node_map_has(&l->defined, value))
        return build_new_axis(l->builder, value, 0, steps);
    Node *whole = node_map_get(&l->wholes, value);
    if (whole)
        return whole;
    bool is_step = value == l->scan->regions[0]->arguments.items[0];
    whole = is_step ? build_iota(l->builder, steps) : scan_stack(l->builder, l->scan, value);
    node_map_set(&l->wholes, value, whole);
    return whole;
}

Node *lift(Lifter *l, Node *node) {
    Builder *b = l->builder;
    Node *whole = node_map_get(&l->wholes, node);
    if (whole)
        return whole;
    for (int i = 0; i < node->input_count; i++)
        if (node_map_has(&l->defined, node->inputs[i]))
            stack_of(l, node->inputs[i]);
    int64_t count = l->scan->attrs.count;
    if (node->input_count)
        whole = vmap_node(b, node, count, &l->wholes);
    else
        whole = build_new_axis(b, build_copy(b, node, &(NodeMap){b->compiler}), 0, (Dim){count, 0});
    node_map_set(&l->wholes, node, whole);
    return whole;
}
