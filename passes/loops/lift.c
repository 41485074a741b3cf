#include "passes/loops/lift.h"

#include "ir/vmap.h"
#include "passes/autodiff/residuals.h"

/* Lifting trades memory for larger kernels. Any scan may take what a last-level cache holds, and a
 * large one a multiple of what it streams anyway, such as an LSTM's four gates for each input. */
enum { BASE_BUDGET = 16 << 20, STREAMED_MULTIPLE = 4 };

static double type_bytes(Type type) {
    return (double)shape_elements(&type.shape) * dtype_bytes(type.dtype);
}

static double budget_of(const Node *scan) {
    double streamed = 0;
    for (int i = scan->attrs.carry_count; i < scan->input_count; i++)
        streamed += type_bytes(scan->inputs[i]->type);
    for (int i = scan->attrs.carry_count; i < tuple_size(scan); i++)
        streamed += type_bytes(tuple_type(scan, i));
    return BASE_BUDGET + STREAMED_MULTIPLE * streamed;
}

Lifter lifter_new(Builder *builder, Node *scan) {
    Compiler *c = builder->compiler;
    return (Lifter){builder, scan, region_definitions(c, scan->regions[0]), {c}, budget_of(scan)};
}

double stack_bytes(const Lifter *l, const Node *node) {
    return type_bytes(node->type) * (double)l->scan->attrs.count;
}

bool can_lift(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->type.shape.rank == MAX_RANK)
            return false;
    return node->type.shape.rank < MAX_RANK && !op_is(node->op, EFFECT | TUPLE) &&
           node->op != OP_RESULT && !node_reads_faults(node);
}

bool is_worth_lifting(const Lifter *l, const Node *node) {
    if (!can_lift(node) || shape_elements(&node->type.shape) > MAX_ELEMENTS / l->scan->attrs.count)
        return false;
    /* A view needs only its operand's stack. */
    const Node *stored = op_is(node->op, VIEW) ? node->inputs[0] : node;
    return op_is(stored->op, VIEW)
               ? !node_map_has(&l->defined, stored) || is_worth_lifting(l, stored)
               : stack_bytes(l, stored) <= l->budget;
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
