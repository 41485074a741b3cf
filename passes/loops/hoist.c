/* Of the work that depends on no carry, hoists what gains by it. Other element-wise ops stay: in
 * the loop they work on values that are in cache anyway, and outside they would fill memory. */
#include "passes/loops/lift.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

typedef struct {
    Lifter lifter;
    NodeMap free;    /* Of the carries. */
    NodeMap hoisted; /* Among those. */
} Hoister;

static bool is_free(const Hoister *h, const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node_map_has(&h->lifter.defined, node->inputs[i]) &&
            !node_map_has(&h->free, node->inputs[i]))
            return false;
    if (h->lifter.scan->attrs.recomputes && shape_long_axes(&node->type.shape) > 0)
        return false;
    return is_worth_lifting(&h->lifter, node);
}

/* Whether the node would only extend the epilogue of what is hoisted, as a bias does. */
static bool is_epilogue(const Hoister *h, const Node *node) {
    bool follows = false;
    for (int i = 0; i < node->input_count; i++) {
        const Node *operand = node->inputs[i];
        if (node_map_has(&h->hoisted, operand))
            follows = true;
        else if (node_map_has(&h->lifter.defined, operand))
            return false;
    }
    return follows;
}

static bool is_large_kernel(const Node *node) {
    return node->op == OP_MATMUL || node->op == OP_REDUCE || node->op == OP_GATHER;
}

/* Such as a convolution's patches, which no strides can give in the shape that a matmul wants. */
static bool copies_expansion(const Node *node) {
    if (node->op != OP_RESHAPE)
        return false;
    for (node = node->inputs[0]; op_is(node->op, VIEW); node = node->inputs[0])
        if (node->op == OP_WINDOW || node->op == OP_BROADCAST)
            return true;
    return false;
}

static bool gains(const Hoister *h, const Node *node) {
    if (node->op == OP_RESHAPE || node->op == OP_PERMUTE)
        return is_epilogue(h, node);
    /* With one value for each row, a step has no inner axis to vectorise, and the stack is small.
     */
    if (op_is(node->op, ELEMENTWISE))
        return shape_long_axes(&node->type.shape) <= 1 || is_epilogue(h, node);
    return is_large_kernel(node);
}

static void choose(Hoister *h, const Region *body, int carries) {
    for (int i = 0; i < body->arguments.count; i++)
        if (i == 0 || i > carries)
            node_map_add(&h->free, body->arguments.items[i]);
    double unspent = h->lifter.budget;
    FOR_EACH (node, body->nodes) {
        double bytes =
            is_large_kernel(*node) || copies_expansion(*node) ? stack_bytes(&h->lifter, *node) : 0;
        if (!is_free(h, *node) || bytes > unspent)
            continue;
        unspent -= bytes;
        node_map_add(&h->free, *node);
        if (gains(h, *node))
            node_map_add(&h->hoisted, *node);
    }
    for (int i = carries; i < body->results.count; i++)
        if (node_map_has(&h->free, body->results.items[i]))
            node_map_add(&h->hoisted, body->results.items[i]);
    for (int i = body->nodes.count - 1; i >= 0; i--) {
        const Node *node = body->nodes.items[i];
        for (int k = 0; node_map_has(&h->hoisted, node) && k < node->input_count; k++)
            if (node_map_has(&h->free, node->inputs[k]))
                node_map_add(&h->hoisted, node->inputs[k]);
    }
}

static Node *hoist(Rewriter *r, Node *scan) {
    if (scan->op != OP_SCAN || node_has_effects(scan))
        return rewrite_keep(r, scan);
    Compiler *c = r->builder.compiler;
    Region *body = scan->regions[0];
    int carries = scan->attrs.carry_count;
    Hoister h = {lifter_new(&r->builder, scan), {c}, {c}};
    choose(&h, body, carries);

    Builder inside = r->builder;
    inside.region = body;
    Nodes inputs = {scan->inputs, scan->input_count, scan->input_count};
    NodeMap arguments = {c};
    FOR_EACH (node, body->nodes) {
        if (!node_map_has(&h.hoisted, *node))
            continue;
        Node *whole = lift(&h.lifter, *node);
        if (op_is((*node)->op, VIEW) || (*node)->input_count == 0)
            continue;
        PUSH(c, inputs, whole);
        node_map_set(&arguments, *node, build_argument(&inside, (*node)->type));
    }
    Node **results = rewrite_results(r, scan);
    for (int i = carries; i < body->results.count; i++)
        if (node_map_has(&h.hoisted, body->results.items[i]))
            results[i] = stack_of(&h.lifter, body->results.items[i]);
    scan->inputs = inputs.items;
    scan->input_count = inputs.count;
    region_visit_uses(body, node_map_redirect, &arguments);
    return rewrite_keep(r, scan);
}

void hoist_from_scans(Compiler *c, const Program *program, Entry *entry) {
    (void)program;
    rewrite_entry(c, entry, hoist, NULL);
}
