/* Nodes are numbered in the order that they run, through all regions, and then visited backward. */
#include "passes/plan/uses.h"

enum { MAX_INLINED = 200 }; /* Keeps kernels, and so compile time, bounded. */

typedef struct {
    const Region *region;
    int position, end; /* `end` is past those of its regions. */
    const Node *host;  /* The node whose kernel holds every use so far. */
    bool is_shared;    /* There is no such node. */
    int last_use;      /* The position of the last kernel that reads its memory. */
    int guests;        /* Nodes inlined into this one. */
} Facts;

/* A region that is being visited. */
typedef struct Nesting {
    const struct Nesting *outer;
    const Region *region;
    const Node *owner;
} Nesting;

typedef struct {
    Compiler *compiler;
    Facts *facts;
    NodeUse *uses;
    int *next_writes; /* By state: a position, or 0 if there is none. */
    int count;
} Analysis;

static void number_nodes(Analysis *a, const Region *region) {
    FOR_EACH (argument, region->arguments)
        a->facts[(*argument)->id].region = region;
    FOR_EACH (item, region->nodes) {
        const Node *node = *item;
        Facts *facts = &a->facts[node->id];
        facts->region = region;
        facts->position = ++a->count;
        if (node->op == OP_SCAN)
            a->uses[node->id].is_read_in_place = NEW_ARRAY(a->compiler, bool, tuple_size(node));
        for (int i = 0; i < node_region_count(node); i++)
            number_nodes(a, node->regions[i]);
        facts->end = a->count;
    }
    a->count++; /* For its results. */
}

/* A loop uses what it takes from outside until its last step. A branch does so only in passing. */
static void note_use(Analysis *a, const Nesting *nesting, const Node *node, const Node *host,
                     int position) {
    Facts *facts = &a->facts[node->id];
    for (; nesting->owner && nesting->region != facts->region; nesting = nesting->outer) {
        host = NULL;
        if (nesting->owner->op == OP_SCAN)
            position = a->facts[nesting->owner->id].end;
    }
    /* A kernel computes a value once for all its uses, but a concat would copy it for each. */
    facts->is_shared |= !host || (facts->host && (facts->host != host || host->op == OP_CONCAT));
    facts->host = host;
    if (position > facts->last_use)
        facts->last_use = position;
}

/* A stack's steps lie just outside its last axis, so strides can merge neither of the two with its
 * neighbour. */
static bool merges_an_end(const Shape *from, const Shape *to) {
    return from->rank > 0 && to->rank > 0 &&
           (to->dims[0].size > from->dims[0].size ||
            to->dims[to->rank - 1].size > from->dims[from->rank - 1].size);
}

static void note_reader(Analysis *a, const Node *reader, const Node *node) {
    if (node->op != OP_RESULT || node->inputs[0]->op != OP_SCAN)
        return;
    bool copies = reader->op == OP_RESHAPE && merges_an_end(&node->type.shape, &reader->type.shape);
    a->uses[node->inputs[0]->id].is_read_in_place[node->attrs.index] |= !copies;
}

static bool can_inline(const Node *node, const Node *host) {
    if (host->op == OP_CONCAT)
        return node->op == OP_CONCAT;
    return op_is(node->op, ELEMENTWISE);
}

static void analyse_region(Analysis *a, const Nesting *nesting);

static void analyse_node(Analysis *a, const Nesting *nesting, const Node *node) {
    const Facts *facts = &a->facts[node->id];
    NodeUse *use = &a->uses[node->id];
    use->is_inlined = facts->host && !facts->is_shared && can_inline(node, facts->host) &&
                      a->facts[facts->host->id].guests++ < MAX_INLINED;
    if (node->op == OP_READ) {
        int next_write = a->next_writes[node->attrs.state->index];
        use->needs_snapshot = next_write && next_write <= facts->last_use;
    }
    if (node->op == OP_WRITE || node->op == OP_WRITE_AT)
        a->next_writes[node->attrs.state->index] = facts->position;
    for (int i = node_region_count(node) - 1; i >= 0; i--)
        analyse_region(a, &(Nesting){nesting, node->regions[i], node});

    bool can_host = op_is(node->op, ELEMENTWISE) || node->op == OP_REDUCE || node->op == OP_CONCAT;
    const Node *host = use->is_inlined ? facts->host : can_host ? node : NULL;
    int when = use->is_inlined || op_is(node->op, VIEW) ? facts->last_use : facts->end;
    for (int i = 0; i < node->input_count; i++) {
        note_use(a, nesting, node->inputs[i], host, when);
        note_reader(a, node, node->inputs[i]);
    }
}

static void analyse_region(Analysis *a, const Nesting *nesting) {
    const Region *region = nesting->region;
    const Node *last =
        region->nodes.count ? region->nodes.items[region->nodes.count - 1] : nesting->owner;
    int end = last ? a->facts[last->id].end + (last != nesting->owner) : 0;
    FOR_EACH (result, region->results)
        note_use(a, nesting, *result, NULL, end);
    for (int i = region->nodes.count - 1; i >= 0; i--)
        analyse_node(a, nesting, region->nodes.items[i]);
}

/* Only these have memory of their own that may change. */
static bool is_scatter_or_carry(const Node *node, const Node *owner) {
    if (node->op == OP_ARGUMENT)
        return owner && node->attrs.index >= 1 && node->attrs.index <= owner->attrs.carry_count;
    return node->op == OP_SCATTER;
}

static void find_ends_of_bases(const Analysis *a, const Region *region, const Node *owner) {
    FOR_EACH (item, region->nodes) {
        const Node *node = *item;
        for (int i = 0; i < node_region_count(node); i++)
            find_ends_of_bases(a, node->regions[i], node);
        if (node->op != OP_SCATTER)
            continue;
        const Node *base = node->inputs[0];
        while (base->op == OP_RESHAPE)
            base = base->inputs[0];
        const Facts *facts = &a->facts[base->id];
        a->uses[node->id].ends_base = facts->region == region && is_scatter_or_carry(base, owner) &&
                                      facts->last_use == a->facts[node->id].position;
    }
}

const NodeUse *analyse_uses(Compiler *c, const Program *program, const Entry *entry) {
    Analysis a = {c, NEW_ARRAY(c, Facts, entry->id_count), NEW_ARRAY(c, NodeUse, entry->id_count),
                  NEW_ARRAY(c, int, program->states.count)};
    number_nodes(&a, entry->body);
    analyse_region(&a, &(Nesting){NULL, entry->body});
    find_ends_of_bases(&a, entry->body, NULL);
    return a.uses;
}
