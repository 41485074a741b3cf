/* A rank that skips a collective would leave the others waiting for good. So this finds what can
 * differ between ranks, by marking until nothing changes, and refuses a collective under such a
 * condition. All ranks start from the same state, and call an entry with collectives together. */
#include "ir/node_map.h"
#include "passes/passes.h"

typedef struct {
    Compiler *compiler;
    NodeMap local_values;
    bool *local_states;
    bool changed;
} Analysis;

static bool is_local(const Analysis *a, const Node *node) {
    return node_map_has(&a->local_values, node);
}

static void mark_if(Analysis *a, bool condition, Node *node) {
    if (condition)
        a->changed |= node_map_add(&a->local_values, node);
}

static bool result_is_local(const Analysis *a, const Node *tuple, int index) {
    bool differs = tuple->op == OP_IF && is_local(a, tuple->inputs[0]);
    for (int i = 0; i < node_region_count(tuple); i++)
        differs |= is_local(a, tuple->regions[i]->results.items[index]);
    return differs;
}

static bool can_differ(const Analysis *a, const Node *node) {
    switch (node->op) {
    case OP_INPUT: return true;
    case OP_RANK_SUM: return false;
    case OP_CALL_WORD: return node->attrs.index != CALL_RANK_COUNT;
    case OP_READ: return a->local_states[node->attrs.state->index];
    case OP_RESULT: return result_is_local(a, node->inputs[0], node->attrs.index);
    default: break;
    }
    bool differs = false;
    for (int i = 0; i < node->input_count; i++)
        differs |= is_local(a, node->inputs[i]);
    for (int axis = 0; axis < node->type.shape.rank; axis++)
        differs |= node->type.shape.dims[axis].bound != 0;
    return differs;
}

static void mark_arguments(Analysis *a, const Node *scan) {
    const Region *body = scan->regions[0];
    for (int i = 0; i < scan->input_count; i++) {
        bool is_fed = i < scan->attrs.carry_count && is_local(a, body->results.items[i]);
        mark_if(a, is_fed || is_local(a, scan->inputs[i]), body->arguments.items[1 + i]);
    }
}

/* `is_optional` says whether some ranks may run the region and others not. */
static void mark_region(Analysis *a, const Region *region, bool is_optional) {
    FOR_EACH (item, region->nodes) {
        Node *node = *item;
        bool differs = can_differ(a, node);
        mark_if(a, differs, node);
        if (node->op == OP_SCAN)
            mark_arguments(a, node);
        for (int i = 0; i < node_region_count(node); i++)
            mark_region(a, node->regions[i], is_optional || (node->op == OP_IF && differs));
        if ((node->op == OP_WRITE || node->op == OP_WRITE_AT) && (differs || is_optional)) {
            a->changed |= !a->local_states[node->attrs.state->index];
            a->local_states[node->attrs.state->index] = true;
        }
    }
}

static void find_collective(Node *node, void *found) {
    *(bool *)found |= node->op == OP_RANK_SUM;
}

static bool has_collective(const Region *region) {
    bool found = false;
    region_visit(region, find_collective, &found);
    return found;
}

static void check_branch(Node *node, void *context) {
    const Analysis *a = context;
    if (node->op == OP_IF && is_local(a, node->inputs[0]) &&
        (has_collective(node->regions[0]) || has_collective(node->regions[1])))
        fail_at(a->compiler, node->span,
                "the ranks could disagree on this condition, and a branch waits for them all; "
                "decide by a counter that this entry keeps, or by a rank_mean(...)");
}

void check_collectives(Compiler *c, const Program *program) {
    Analysis a = {c, {c}, NEW_ARRAY(c, bool, program->states.count)};
    FOR_EACH (entry, program->entries)
        a.changed |= has_collective((*entry)->body);
    while (a.changed) {
        a.changed = false;
        FOR_EACH (entry, program->entries)
            mark_region(&a, (*entry)->body, !has_collective((*entry)->body));
    }
    FOR_EACH (entry, program->entries)
        region_visit((*entry)->body, check_branch, &a);
}
