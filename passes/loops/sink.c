/* A carry that only adds up matmuls or reductions, as the gradient by a weight does, becomes one
 * sum over all steps after the scan. So do the matmuls that only stacked results need. The scan
 * saves their operands. */
#include "ir/vmap.h"
#include "passes/loops/lift.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { MAX_CHAIN = 64 }; /* Bounds the search. A longer sum stays in the loop. */

typedef struct {
    Lifter lifter;
    NodeMap used, reused; /* Values that the body uses at least once, and at least twice. */
    NodeMap stacked;      /* Those that are likely to be saved in any case. */
    NodeMap contracted;   /* Linear functions of a matmul, a sum, a scatter or a stacked value. */
    NodeMap needed;       /* By the carries that stay. */
    NodeMap totals;       /* From values to their sums over the steps, with an axis 0 of size 1. */
} Sinker;

static void count_use(Node **use, void *context) {
    Sinker *s = context;
    if (!node_map_add(&s->used, *use))
        node_map_add(&s->reused, *use);
}

static void note_needed(Node **use, void *context) {
    node_map_add(context, *use);
}

static bool is_linear(const Node *node) {
    return node->op == OP_ADD || node->op == OP_SUB || node->op == OP_NEG ||
           node->op == OP_RESHAPE || node->op == OP_PERMUTE || node->op == OP_CONCAT;
}

static bool is_sum(const Node *node) {
    return node->op == OP_REDUCE && node->attrs.combine == OP_ADD;
}

static bool is_plain_scatter(const Node *node) {
    return node_is_scattered_sum(node) && !node->inputs[1]->type.shape.dims[node->attrs.axis].bound;
}

static void find_stacked(Sinker *s, const Region *body, int carries) {
    for (int i = carries; i < body->results.count; i++)
        node_map_add(&s->stacked, body->results.items[i]);
    FOR_EACH (node, body->nodes)
        for (int i = 0; (*node)->op == OP_MATMUL && i < (*node)->input_count; i++)
            node_map_add(&s->stacked, (*node)->inputs[i]);
}

static void find_contracted(Sinker *s, const Region *body) {
    FOR_EACH (item, body->nodes) {
        Node *node = *item;
        bool contracts = node->op == OP_MATMUL || is_sum(node) || is_plain_scatter(node) ||
                         node_map_has(&s->stacked, node);
        for (int i = 0; is_linear(node) && i < node->input_count; i++)
            contracts |= node_map_has(&s->contracted, node->inputs[i]);
        if (contracts && can_lift(node))
            node_map_add(&s->contracted, node);
    }
}

/* Whether `value` is `carry` plus other terms, and nothing else sees the carry or a partial sum. */
static bool adds_to(const Sinker *s, const Node *value, const Node *carry, int depth) {
    if (node_map_has(&s->reused, value) || !node_map_has(&s->lifter.defined, value) ||
        depth == MAX_CHAIN)
        return false;
    if (value->op != OP_ADD && value->op != OP_SUB)
        return value == carry;
    return adds_to(s, value->inputs[0], carry, depth + 1) ||
           (value->op == OP_ADD && adds_to(s, value->inputs[1], carry, depth + 1));
}

/* Makes the steps of a stack part of its axis `axis`, and leaves an axis 0 of size 1. */
static Node *join_steps(Builder *b, Node *stack, int axis) {
    Shape shape = stack->type.shape;
    shape.dims[1 + axis].size *= shape.dims[0].size;
    shape.dims[0].size = 1;
    return build_reshape(b, build_move_axis(b, stack, 0, axis), shape);
}

static Node *total_of_scatter(Sinker *s, Builder *b, const Node *node) {
    int axis = node->attrs.axis;
    Node *indices = join_steps(b, stack_of(&s->lifter, node->inputs[1]), axis);
    Node *values = join_steps(b, stack_of(&s->lifter, node->inputs[2]), axis);
    Type type = {node->type.dtype, shape_insert(node->type.shape, 0, (Dim){1, 0})};
    return build_scatter(b, OP_ADD, build_zeros(b, type), indices, values, 1 + axis);
}

static Node *total_of(Sinker *s, Node *node);

static Node *sum_over_steps(Sinker *s, Builder *b, Node *node) {
    Lifter *l = &s->lifter;
    if (!node_map_has(&l->defined, node) || node_map_has(&s->stacked, node))
        return build_reduce(b, OP_ADD, stack_of(l, node), 1U);
    if (is_linear(node) && can_lift(node)) {
        for (int i = 0; i < node->input_count; i++)
            total_of(s, node->inputs[i]);
        return vmap_node(b, node, 1, &s->totals);
    }
    if (is_plain_scatter(node))
        return total_of_scatter(s, b, node);
    unsigned axes = is_sum(node) && can_lift(node) ? node->attrs.axes : 0;
    Node *term = axes ? node->inputs[0] : node;
    bool is_product = term->op == OP_MATMUL && node_map_has(&s->contracted, term) &&
                      !node_map_has(&s->needed, term);
    return build_reduce(b, OP_ADD, is_product ? lift(l, term) : stack_of(l, term), axes << 1 | 1U);
}

static Node *total_of(Sinker *s, Node *node) {
    if (!node_map_has(&s->totals, node)) {
        Builder at = builder_at(s->lifter.builder, node);
        node_map_set(&s->totals, node, sum_over_steps(s, &at, node));
    }
    return node_map_get(&s->totals, node);
}

static void find_needed(Sinker *s, const Region *body) {
    for (int i = body->nodes.count - 1; i >= 0; i--) {
        Node *node = body->nodes.items[i];
        if (!can_lift(node))
            node_map_add(&s->needed, node);
        if (node_map_has(&s->needed, node))
            node_visit_uses(node, note_needed, &s->needed);
    }
}

/* Lifts the matmuls that no carry needs, and what follows them. A view is lifted in any case, so
 * that the scan saves its operand once for all views of it. */
static void lift_tail(Sinker *s, const Region *body) {
    NodeMap tail = {s->needed.compiler};
    FOR_EACH (item, body->nodes) {
        Node *node = *item;
        bool is_tail = node->op == OP_MATMUL;
        for (int i = 0; i < node->input_count; i++)
            is_tail |= node_map_has(&tail, node->inputs[i]);
        is_tail &= !node_map_has(&s->needed, node);
        bool is_whole_view = op_is(node->op, VIEW) && node->op != OP_SLICE;
        if (!(is_tail || is_whole_view) || !is_worth_lifting(&s->lifter, node))
            continue;
        lift(&s->lifter, node);
        if (is_tail)
            node_map_add(&tail, node);
    }
}

static Node *sink(Rewriter *r, Node *scan) {
    rewrite_keep(r, scan);
    if (scan->op != OP_SCAN || scan->attrs.recomputes || node_has_effects(scan))
        return scan;
    Builder *b = &r->builder;
    Compiler *c = b->compiler;
    Region *body = scan->regions[0];
    int carries = scan->attrs.carry_count, result_count = tuple_size(scan);
    Sinker s = {lifter_new(b, scan), {c}, {c}, {c}, {c}, {c}, {c}};
    region_visit_uses(body, count_use, &s);
    find_stacked(&s, body, carries);
    find_contracted(&s, body);
    for (int i = 0; i < carries; i++) {
        Node *next = body->results.items[i], *carry = body->arguments.items[1 + i];
        if (node_map_has(&s.contracted, next) && adds_to(&s, next, carry, 0))
            node_map_set(&s.totals, carry, build_new_axis(b, scan->inputs[i], 0, (Dim){1, 0}));
        else
            node_map_add(&s.needed, next);
    }
    find_needed(&s, body);
    Node **results = rewrite_results(r, scan);
    lift_tail(&s, body);
    for (int i = 0; i < result_count; i++) {
        Node *yield = body->results.items[i];
        if (i >= carries)
            results[i] = stack_of(&s.lifter, yield);
        else if (!node_map_has(&s.needed, yield))
            results[i] = build_drop_axis(b, total_of(&s, yield), 0);
    }
    return scan;
}

void sink_from_scans(Compiler *c, const Program *program, Entry *entry) {
    (void)program;
    rewrite_entry(c, entry, sink, NULL);
}
