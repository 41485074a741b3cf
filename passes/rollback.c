/* Undoes a call's writes if it raises FAULT_NOT_FINITE, but for its count of calls, so that the
 * next does not draw the same. Each state takes the cheapest way it can:
 * - a write that no check follows is itself made conditional, which costs a select, unless it is
 *   large and would otherwise not wait for the check;
 * - rows written by index are logged, and put back in reverse order;
 * - otherwise the state's first value is kept until the end of the call. */
#include "passes/autodiff/residuals.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { MAX_SELECTED_ELEMENTS = 1024 }; /* Restoring more is put under a branch. */
enum { LARGE_STATE = 1 << 15 };

typedef enum { WAY_CONDITIONAL, WAY_LOG, WAY_SNAPSHOT } Way;

typedef struct {
    Way *ways;    /* By state. */
    NodeMap logs; /* From a logged write to the rows that it replaces. */
    Nodes snapshots;
    bool *has_snapshot;
} Rollback;

static void find_check(Node *node, void *found) {
    *(bool *)found |= node->op == OP_REQUIRE && node->attrs.index == FAULT_NOT_FINITE;
}

static bool has_check(Node *node) {
    bool found = false;
    node_visit(node, find_check, &found);
    return found;
}

/* Returns whether a check can follow the start of the region. */
static bool choose_ways(Way *ways, const Region *region, bool check_follows) {
    for (int i = region->nodes.count - 1; i >= 0; i--) {
        Node *node = region->nodes.items[i];
        Way way = node->op == OP_WRITE ? WAY_SNAPSHOT : WAY_LOG;
        bool writes = node->op == OP_WRITE || node->op == OP_WRITE_AT;
        if (writes && check_follows && way > ways[node->attrs.state->index])
            ways[node->attrs.state->index] = way;
        bool checks = has_check(node);
        for (int k = 0; k < node_region_count(node); k++)
            choose_ways(ways, node->regions[k], check_follows || (checks && node->op == OP_SCAN));
        check_follows |= checks;
    }
    return check_follows;
}

static void mark_checked_sums(NodeMap *waiting, NodeMap *seen, Node *node) {
    if (node->op == OP_REDUCE)
        node_map_add(waiting, node);
    else if (node_map_add(seen, node))
        for (int i = 0; i < node->input_count; i++)
            mark_checked_sums(waiting, seen, node->inputs[i]);
}

/* An unclipped step can run as the epilogue of its gradient, before the norm is known. Saving the
 * old values there costs less than a second pass over everything. */
static void keep_early_writes(Compiler *c, Way *ways, const Region *body) {
    NodeMap waiting = {c}, seen = {c};
    FOR_EACH (node, body->nodes)
        if ((*node)->op == OP_REQUIRE)
            mark_checked_sums(&waiting, &seen, (*node)->inputs[0]);
    FOR_EACH (item, body->nodes) {
        Node *node = *item;
        for (int i = 0; i < node->input_count; i++)
            if (node_map_has(&waiting, node->inputs[i]))
                node_map_add(&waiting, node);
        if (node->op == OP_WRITE && !node_map_has(&waiting, node) &&
            shape_elements(&node->attrs.state->type.shape) >= LARGE_STATE)
            ways[node->attrs.state->index] = WAY_SNAPSHOT;
    }
}

static Node *old_if_failed(Builder *b, Node *old, Node *new) {
    return build_ternary(b, OP_WHERE, build_broadcast(b, build_is_skipped(b), old->type.shape), old,
                         new);
}

static void take_snapshot(Rewriter *r, const State *state) {
    Rollback *rollback = r->context;
    if (rollback->has_snapshot[state->index])
        return;
    rollback->has_snapshot[state->index] = true;
    while (r->outer)
        r = r->outer;
    PUSH(r->builder.compiler, rollback->snapshots, build_read(&r->builder, state));
}

static Node *protect(Rewriter *r, Node *node) {
    if ((node->op != OP_WRITE && node->op != OP_WRITE_AT) || node->attrs.state->role == STATE_CALLS)
        return rewrite_keep(r, node);
    Rollback *rollback = r->context;
    Builder *b = &r->builder;
    const State *state = node->attrs.state;
    Way way = rollback->ways[state->index];
    if (way == WAY_SNAPSHOT) {
        take_snapshot(r, state);
        return rewrite_keep(r, node);
    }
    Node **value = &node->inputs[node->input_count - 1];
    Node *old = node->op == OP_WRITE ? build_read(b, state)
                                     : build_read_at(b, state, node->inputs[0], node->attrs.axis);
    if (way == WAY_LOG && node->op == OP_WRITE_AT)
        node_map_set(&rollback->logs, node, old);
    else
        *value = old_if_failed(b, old, *value);
    return rewrite_keep(r, node);
}

static void undo_region(const Rollback *rollback, Builder *b, Region *region);

static Region *undo_nested(const Rollback *rollback, const Builder *outer, Region *region) {
    Builder b = builder_nested(outer);
    if (region->arguments.count)
        build_argument(&b, (Type){.dtype = I64});
    undo_region(rollback, &b, region);
    return b.region;
}

static void undo_tuple(const Rollback *rollback, Builder *b, Builder *saver, Node *tuple) {
    Region *undone[2] = {0};
    Nodes inputs = {0};
    bool is_empty = true;
    for (int i = 0; i < node_region_count(tuple); i++) {
        undone[i] = undo_nested(rollback, b, tuple->regions[i]);
        is_empty &= undone[i]->nodes.count == 0;
        if (tuple->op == OP_IF)
            import_from_arm(saver, tuple, i, undone[i]);
        else
            import_from_scan(saver, tuple, undone[i], &inputs);
    }
    if (is_empty)
        return;
    if (tuple->op == OP_IF)
        build_if(b, tuple->inputs[0], undone[0], undone[1]);
    else
        build_scan(b, undone[0], inputs.items, inputs.count, 0, tuple->attrs.count,
                   !tuple->attrs.reverse);
}

static void undo_region(const Rollback *rollback, Builder *b, Region *region) {
    Builder saver = *b;
    saver.region = region;
    for (int i = region->nodes.count - 1; i >= 0; i--) {
        Node *node = region->nodes.items[i], *old = node_map_get(&rollback->logs, node);
        b->span = node->span;
        if (old)
            build_write_at(b, node->attrs.state, node->inputs[0], old, node->attrs.axis);
        else if (op_is(node->op, TUPLE))
            undo_tuple(rollback, b, &saver, node);
    }
}

void add_rollback(Compiler *c, const Program *program, Entry *entry) {
    int count = program->states.count;
    Rollback rollback = {NEW_ARRAY(c, Way, count), {c}, {0}, NEW_ARRAY(c, bool, count)};
    if (entry == program->init || !choose_ways(rollback.ways, entry->body, false))
        return;
    keep_early_writes(c, rollback.ways, entry->body);
    rewrite_entry(c, entry, protect, &rollback);

    Builder b = {c, entry, entry->body, entry->span};
    Builder failure = builder_nested(&b);
    undo_region(&rollback, &failure, entry->body);
    FOR_EACH (snapshot, rollback.snapshots) {
        const State *state = (*snapshot)->attrs.state;
        if (shape_elements(&state->type.shape) > MAX_SELECTED_ELEMENTS)
            build_write(&failure, state, *snapshot);
        else
            build_write(&b, state, old_if_failed(&b, *snapshot, build_read(&b, state)));
    }
    if (failure.region->nodes.count)
        build_if(&b, build_is_skipped(&b), failure.region, builder_nested(&b).region);
    simplify(c, program, entry);
}
