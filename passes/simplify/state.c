/* Follows what each state holds through an entry. Reads of one version become one node. A read
 * takes the value just written only if that is a scalar or a constant: a larger one would have to
 * be kept beside the state that already holds it. */
#include "ir/node_map.h"
#include "passes/passes.h"

typedef struct Scope {
    const struct Scope *outer;
    const Region *region;
} Scope;

typedef struct {
    Node *value; /* Equals the state, wherever `region` is open. */
    const Region *region;
    Node *unseen_write; /* In `region`, with no read since. */
} Knowledge;

typedef struct {
    Knowledge *known; /* By state, and last for FAULT_NOT_FINITE's word. */
    int state_count;
    NodeMap replaced; /* A write that is dropped maps to itself. */
} Forwarding;

static bool is_open(const Scope *scope, const Region *region) {
    while (scope && scope->region != region)
        scope = scope->outer;
    return scope != NULL;
}

static Knowledge *knowledge_for(const Forwarding *f, const Node *node) {
    bool checks = node->op == OP_REQUIRE && node->attrs.index == FAULT_NOT_FINITE;
    bool asks = node->op == OP_CALL_WORD && node->attrs.index == CALL_FAULTS + FAULT_NOT_FINITE;
    if (checks || asks)
        return &f->known[f->state_count];
    return node->attrs.state ? &f->known[node->attrs.state->index] : NULL;
}

static void forget_if_written(Node *node, void *context) {
    Knowledge *known = knowledge_for(context, node);
    if (known && op_is(node->op, EFFECT))
        *known = (Knowledge){0};
}

static void follow_read(Forwarding *f, const Scope *scope, Node *read, Knowledge *known) {
    if (known->value && is_open(scope, known->region))
        node_map_set(&f->replaced, read, known->value);
    else
        *known = (Knowledge){read, scope->region};
}

static void follow_write(Forwarding *f, const Scope *scope, Node *write, Knowledge *known) {
    Node *value = write->inputs[0];
    if (known->value == value && is_open(scope, known->region)) {
        node_map_add(&f->replaced, write);
        return;
    }
    if (known->unseen_write && known->region == scope->region)
        node_map_add(&f->replaced, known->unseen_write);
    bool is_light = value->op == OP_CONST || shape_elements(&value->type.shape) == 1;
    *known = (Knowledge){is_light ? value : NULL, scope->region, write};
}

/* A call may stop within a scan, and its state is then seen. */
static void show_writes(const Forwarding *f) {
    for (int i = 0; i < f->state_count; i++)
        f->known[i].unseen_write = NULL;
}

static void follow_region(Forwarding *f, const Scope *outer, Region *region) {
    Scope scope = {outer, region};
    FOR_EACH (item, region->nodes) {
        Node *node = *item;
        for (int i = 0; i < node->input_count; i++)
            node_map_redirect(&node->inputs[i], &f->replaced);
        Knowledge *known = knowledge_for(f, node);
        if (node->op == OP_WRITE)
            follow_write(f, &scope, node, known);
        else if (known && !op_is(node->op, EFFECT))
            follow_read(f, &scope, node, known);
        else if (node->op != OP_IF)
            node_visit(node, forget_if_written, f);
        if (node->op == OP_SCAN)
            show_writes(f);
        for (int i = 0; i < node_region_count(node); i++)
            follow_region(f, &scope, node->regions[i]);
    }
    FOR_EACH (result, region->results)
        node_map_redirect(result, &f->replaced);
    int kept = 0;
    FOR_EACH (node, region->nodes)
        if (!node_map_has(&f->replaced, *node))
            region->nodes.items[kept++] = *node;
    region->nodes.count = kept;
}

bool forward_state(Compiler *c, const Program *program, Entry *entry) {
    int count = program->states.count;
    Forwarding f = {NEW_ARRAY(c, Knowledge, count + 1), count, {c}};
    follow_region(&f, NULL, entry->body);
    return f.replaced.count > 0;
}
