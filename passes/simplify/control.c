/* Branches and scans. These rules only redirect uses; dead-code removal drops what they free. */
#include "passes/simplify/simplify.h"

enum { MAX_SPECULATED_ELEMENTS = 1 << 14 };

/* Whether the arm costs less to run always than the barrier or launch that a branch would. */
static bool is_cheap(const Region *arm) {
    int64_t elements = 0;
    FOR_EACH (item, arm->nodes) {
        const Node *node = *item;
        bool is_free = op_is(node->op, VIEW) || node->input_count == 0;
        if (op_is(node->op, TUPLE) || node->op == OP_READ ||
            !(is_free || op_is(node->op, ELEMENTWISE) || node->op == OP_REDUCE ||
              node->op == OP_CONCAT))
            return false;
        elements += is_free ? 0 : shape_elements(&node->inputs[0]->type.shape);
    }
    return elements <= MAX_SPECULATED_ELEMENTS;
}

static void select_results(Rewriter *r, Node *node, Node **results) {
    Builder *b = &r->builder;
    for (int arm = 0; arm < COUNT(node->regions); arm++)
        rewrite_inline(r, node->regions[arm], NULL);
    for (int i = 0; i < tuple_size(node); i++) {
        Node *then = node->regions[0]->results.items[i];
        Node *condition = build_broadcast(b, node->inputs[0], then->type.shape);
        results[i] =
            build_ternary(b, OP_WHERE, condition, then, node->regions[1]->results.items[i]);
    }
}

bool simplify_if(Rewriter *r, Node *node) {
    Node **results = rewrite_results(r, node);
    const Node *condition = node->inputs[0];
    if (condition->op == OP_CONST) {
        Region *taken = node->regions[condition->attrs.value.i ? 0 : 1];
        rewrite_inline(r, taken, NULL);
        for (int i = 0; i < tuple_size(node); i++)
            results[i] = taken->results.items[i];
        return true;
    }
    if (is_cheap(node->regions[0]) && is_cheap(node->regions[1])) {
        select_results(r, node, results);
        return true;
    }
    rewrite_keep(r, node);
    bool changed = false;
    for (int i = 0; i < tuple_size(node); i++) {
        if (node->regions[0]->results.items[i] != node->regions[1]->results.items[i])
            continue;
        results[i] = node->regions[0]->results.items[i];
        changed = true;
    }
    return changed;
}

static void inline_only_step(Rewriter *r, Node *scan, Node **results) {
    Builder *b = &r->builder;
    Region *body = scan->regions[0];
    int carries = scan->attrs.carry_count;
    Node **arguments = NEW_ARRAY(b->compiler, Node *, body->arguments.count);
    arguments[0] = build_zeros(b, (Type){.dtype = I64});
    for (int i = 0; i < scan->input_count; i++)
        arguments[1 + i] = i < carries ? scan->inputs[i] : build_drop_axis(b, scan->inputs[i], 0);
    rewrite_inline(r, body, arguments);
    for (int i = 0; i < body->results.count; i++) {
        Node *yield = body->results.items[i];
        results[i] = i < carries ? yield : build_new_axis(b, yield, 0, (Dim){1, 0});
    }
}

/* What the scan's argument for input `place` is at every step, or NULL. `firsts` maps the earlier
 * sequences to their arguments. */
static Node *known_argument(Builder *b, const Node *scan, int place, NodeMap *firsts) {
    const Region *body = scan->regions[0];
    Node *input = scan->inputs[place], *argument = body->arguments.items[1 + place];
    if (place < scan->attrs.carry_count) {
        const Node *next = body->results.items[place];
        return next == argument || next == input ? input : NULL;
    }
    bool repeats = input->op == OP_BROADCAST && input->inputs[0]->type.shape.dims[0].size == 1;
    if (input->op == OP_CONST || repeats)
        return build_drop_axis(b, build_slice(b, input, 0, 0, 1, 1), 0);
    Node *first = node_map_get(firsts, input);
    if (!first)
        node_map_set(firsts, input, argument);
    return first;
}

static bool replace_known_arguments(Builder *b, Node *scan) {
    NodeMap known = {b->compiler}, firsts = {b->compiler};
    for (int i = 0; i < scan->input_count; i++) {
        Node *value = known_argument(b, scan, i, &firsts);
        if (value)
            node_map_set(&known, scan->regions[0]->arguments.items[1 + i], value);
    }
    if (known.count)
        region_visit_uses(scan->regions[0], node_map_redirect, &known);
    return known.count > 0;
}

static bool replace_known_results(Builder *b, Node *scan, Node **results) {
    const Region *body = scan->regions[0];
    NodeMap defined = region_definitions(b->compiler, body), stacks = {b->compiler};
    int carries = scan->attrs.carry_count;
    bool changed = false;
    for (int i = 0; i < body->results.count; i++) {
        Node *yield = body->results.items[i];
        Node **first = node_map_get(&stacks, yield);
        if (!node_map_has(&defined, yield))
            results[i] =
                i < carries ? yield : build_new_axis(b, yield, 0, (Dim){scan->attrs.count});
        else if (i >= carries && yield->op == OP_ARGUMENT && yield->attrs.index > carries)
            results[i] = scan->inputs[yield->attrs.index - 1];
        else if (first)
            results[i] = build_result(b, scan, (int)(first - results));
        else if (i >= carries)
            node_map_set(&stacks, yield, &results[i]);
        changed |= results[i] && i >= carries;
    }
    return changed;
}

bool simplify_scan(Rewriter *r, Node *node) {
    Node **results = rewrite_results(r, node);
    if (node->attrs.count == 1) {
        inline_only_step(r, node, results);
        return true;
    }
    bool changed = replace_known_arguments(&r->builder, node);
    rewrite_keep(r, node);
    return replace_known_results(&r->builder, node, results) || changed;
}
