#include "passes/plan/uses.h"

#include <limits.h>

enum { MAX_INLINED = 200 }; /* Keeps kernels, and so compile time, bounded. */

typedef struct {
    const Region *region;
    const Node *host; /* The node whose kernel holds every use so far. */
    bool is_shared;   /* There is no such node. */
    int last_use;     /* The position in its region of the last kernel that reads its memory. */
    int guests;       /* Nodes inlined into this one. */
} Facts;

typedef struct {
    Compiler *compiler;
    Facts *facts;
    NodeUse *uses;
} Analysis;

typedef struct {
    const State *state;
    int position;
} Write;

typedef VEC(Write) Writes;

static void note_use(Analysis *a, const Node *node, const Node *host, int position) {
    Facts *facts = &a->facts[node->id];
    facts->is_shared |= !host || (facts->host && facts->host != host);
    facts->host = host;
    if (position > facts->last_use)
        facts->last_use = position;
}

/* To `outer`, everything within a nested region happens at the position of the region's node. */
static void note_nested(Analysis *a, const Region *outer, const Region *nested, int position,
                        Writes *writes) {
    FOR_EACH (item, nested->nodes) {
        const Node *node = *item;
        for (int i = 0; i < node->input_count; i++)
            if (a->facts[node->inputs[i]->id].region == outer)
                note_use(a, node->inputs[i], NULL, position);
        if (node->op == OP_WRITE || node->op == OP_WRITE_AT)
            PUSH(a->compiler, *writes, (Write){node->attrs.state, position});
        for (int i = 0; i < COUNT(node->regions) && node->regions[i]; i++)
            note_nested(a, outer, node->regions[i], position, writes);
    }
    FOR_EACH (result, nested->results)
        if (a->facts[(*result)->id].region == outer)
            note_use(a, *result, NULL, position);
}

/* `writes` holds those after the read, from the last to the first. */
static int next_write(const Writes *writes, const State *state) {
    for (int i = writes->count - 1; i >= 0; i--)
        if (writes->items[i].state == state)
            return writes->items[i].position;
    return INT_MAX;
}

static void analyse_node(Analysis *a, const Region *region, int position, Writes *writes) {
    const Node *node = region->nodes.items[position];
    const Facts *facts = &a->facts[node->id];
    NodeUse *use = &a->uses[node->id];
    use->is_inlined = op_is(node->op, ELEMENTWISE) && facts->host && !facts->is_shared &&
                      a->facts[facts->host->id].guests++ < MAX_INLINED;
    if (node->op == OP_READ)
        use->needs_snapshot = next_write(writes, node->attrs.state) <= facts->last_use;
    if (node->op == OP_WRITE || node->op == OP_WRITE_AT)
        PUSH(a->compiler, *writes, (Write){node->attrs.state, position});

    bool can_host = op_is(node->op, ELEMENTWISE) || node->op == OP_REDUCE;
    const Node *host = use->is_inlined ? facts->host : can_host ? node : NULL;
    int when = use->is_inlined || op_is(node->op, VIEW) ? facts->last_use : position;
    for (int i = 0; i < node->input_count; i++)
        if (a->facts[node->inputs[i]->id].region == region)
            note_use(a, node->inputs[i], host, when);
    for (int i = 0; i < COUNT(node->regions) && node->regions[i]; i++)
        note_nested(a, region, node->regions[i], position, writes);
}

static void analyse_region(Analysis *a, const Region *region) {
    FOR_EACH (node, region->nodes)
        a->facts[(*node)->id].region = region;
    FOR_EACH (result, region->results)
        if (a->facts[(*result)->id].region == region)
            note_use(a, *result, NULL, region->nodes.count);
    Writes writes = {0};
    for (int position = region->nodes.count - 1; position >= 0; position--)
        analyse_node(a, region, position, &writes);
    FOR_EACH (node, region->nodes)
        for (int i = 0; i < COUNT((*node)->regions) && (*node)->regions[i]; i++)
            analyse_region(a, (*node)->regions[i]);
}

const NodeUse *analyse_uses(Compiler *c, const Entry *entry) {
    Analysis a = {c, NEW_ARRAY(c, Facts, entry->id_count), NEW_ARRAY(c, NodeUse, entry->id_count)};
    analyse_region(&a, entry->body);
    return a.uses;
}
