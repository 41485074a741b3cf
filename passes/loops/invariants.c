#include "passes/passes.h"
#include "passes/rewrite.h"

typedef struct {
    const Node **writers; /* By state: the latest tuple that was found to write it. */
    const Node *tuple;
    NodeMap staying;
    bool varies;
} Hoisting;

static void note_write(Node *node, void *context) {
    Hoisting *h = context;
    if (node->op == OP_WRITE || node->op == OP_WRITE_AT)
        h->writers[node->attrs.state->index] = h->tuple;
}

static void find_varying_use(Node **use, void *context) {
    Hoisting *h = context;
    h->varies |= node_map_has(&h->staying, *use);
}

static void find_varying_node(Node *node, void *context) {
    Hoisting *h = context;
    h->varies |= op_is(node->op, EFFECT) || node_reads_faults(node) ||
                 (node->op == OP_READ && h->writers[node->attrs.state->index] == h->tuple);
}

static bool can_leave(Hoisting *h, Node *node) {
    if (h->tuple->op == OP_IF && node->op != OP_READ)
        return false;
    h->varies = false;
    node_visit_uses(node, find_varying_use, h);
    node_visit(node, find_varying_node, h);
    return !h->varies;
}

static void hoist_from_region(Rewriter *r, Hoisting *h, Region *region) {
    h->staying = (NodeMap){r->builder.compiler};
    FOR_EACH (argument, region->arguments)
        node_map_add(&h->staying, *argument);
    int kept = 0;
    FOR_EACH (node, region->nodes) {
        if (can_leave(h, *node)) {
            rewrite_keep(r, *node);
        } else {
            node_map_add(&h->staying, *node);
            region->nodes.items[kept++] = *node;
        }
    }
    region->nodes.count = kept;
}

static Node *hoist(Rewriter *r, Node *node) {
    Hoisting *h = r->context;
    h->tuple = node;
    node_visit(node, note_write, h);
    for (int i = 0; i < node_region_count(node); i++)
        hoist_from_region(r, h, node->regions[i]);
    return rewrite_keep(r, node);
}

void hoist_invariants(Compiler *c, const Program *program, Entry *entry) {
    Hoisting h = {.writers = NEW_ARRAY(c, const Node *, program->states.count)};
    rewrite_entry(c, entry, hoist, &h);
}
