/* Marks what effects and outputs need, each result and carry of a tuple on its own, then sweeps. */
#include "passes/passes.h"

typedef struct {
    bool is_live;
    Node *scan;      /* Of an argument. */
    bool *results;   /* Of a tuple: which are live. */
    int *new_places; /* Of a tuple's results, after the sweep. */
} Mark;

typedef struct {
    Compiler *compiler;
    Mark *marks;
    Nodes pending;
    bool changed;
} Sweeper;

static void mark(Sweeper *s, Node *node) {
    if (s->marks[node->id].is_live)
        return;
    s->marks[node->id].is_live = true;
    PUSH(s->compiler, s->pending, node);
}

static void mark_result(Sweeper *s, Node *tuple, int index) {
    mark(s, tuple);
    s->marks[tuple->id].results[index] = true;
    for (int i = 0; i < node_region_count(tuple); i++)
        mark(s, tuple->regions[i]->results.items[index]);
    if (tuple->op == OP_SCAN && index < tuple->attrs.carry_count)
        mark(s, tuple->regions[0]->arguments.items[1 + index]);
}

static void mark_operands(Sweeper *s, Node *node) {
    int index = node->attrs.index;
    if (node->op == OP_RESULT) {
        mark_result(s, node->inputs[0], index);
    } else if (node->op == OP_ARGUMENT && index > 0) {
        Node *scan = s->marks[node->id].scan;
        mark(s, scan->inputs[index - 1]);
        if (index - 1 < scan->attrs.carry_count)
            mark_result(s, scan, index - 1);
    } else if (node->op != OP_SCAN) {
        for (int i = 0; i < node->input_count; i++)
            mark(s, node->inputs[i]);
    }
}

static void mark_roots(Node *node, void *context) {
    Sweeper *s = context;
    if (op_is(node->op, TUPLE))
        s->marks[node->id].results = NEW_ARRAY(s->compiler, bool, tuple_size(node));
    if (node->op == OP_SCAN)
        FOR_EACH (argument, node->regions[0]->arguments)
            s->marks[(*argument)->id].scan = node;
    if (node_has_effects(node) || node_asserts(node))
        mark(s, node);
}

static void sweep_results(Sweeper *s, Node *tuple) {
    Mark *mark = &s->marks[tuple->id];
    int count = tuple_size(tuple), kept = 0;
    mark->new_places = NEW_ARRAY(s->compiler, int, count);
    for (int i = 0; i < count; i++) {
        if (!mark->results[i])
            continue;
        for (int k = 0; k < node_region_count(tuple); k++)
            tuple->regions[k]->results.items[kept] = tuple->regions[k]->results.items[i];
        mark->new_places[i] = kept++;
    }
    for (int k = 0; k < node_region_count(tuple); k++)
        tuple->regions[k]->results.count = kept;
    s->changed |= kept != count;
}

static void sweep_arguments(Sweeper *s, Node *scan) {
    Nodes *arguments = &scan->regions[0]->arguments;
    int kept = 0, carries = 0;
    for (int i = 0; i < scan->input_count; i++) {
        if (!s->marks[arguments->items[1 + i]->id].is_live)
            continue;
        carries += i < scan->attrs.carry_count;
        arguments->items[1 + kept] = arguments->items[1 + i];
        scan->inputs[kept++] = scan->inputs[i];
    }
    s->changed |= kept != scan->input_count;
    scan->input_count = kept;
    scan->attrs.carry_count = carries;
    arguments->count = 1 + kept;
    region_number_arguments(scan->regions[0]);
}

static void sweep(Sweeper *s, Region *region) {
    int kept = 0;
    FOR_EACH (item, region->nodes) {
        Node *node = *item;
        if (!s->marks[node->id].is_live)
            continue;
        region->nodes.items[kept++] = node;
        if (node->op == OP_RESULT)
            node->attrs.index = s->marks[node->inputs[0]->id].new_places[node->attrs.index];
        if (op_is(node->op, TUPLE))
            sweep_results(s, node);
        if (node->op == OP_SCAN)
            sweep_arguments(s, node);
        for (int i = 0; i < node_region_count(node); i++)
            sweep(s, node->regions[i]);
    }
    s->changed |= kept != region->nodes.count;
    region->nodes.count = kept;
}

/* Passes index arrays by id, so the ids are kept dense. */
static void renumber(Node *node, void *context) {
    Entry *entry = context;
    node->id = entry->id_count++;
    if (node->op == OP_SCAN)
        FOR_EACH (argument, node->regions[0]->arguments)
            (*argument)->id = entry->id_count++;
}

bool remove_dead_code(Compiler *c, Entry *entry) {
    Sweeper s = {c, NEW_ARRAY(c, Mark, entry->id_count)};
    region_visit(entry->body, mark_roots, &s);
    FOR_EACH (result, entry->body->results)
        mark(&s, *result);
    while (s.pending.count)
        mark_operands(&s, s.pending.items[--s.pending.count]);
    sweep(&s, entry->body);
    entry->id_count = 0;
    region_visit(entry->body, renumber, entry);
    return s.changed;
}
