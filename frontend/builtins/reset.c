/* `reset` runs again, in an entry, the part of `init` that made some state. `init` makes all the
 * members of an ensemble at once, so for one of them it runs on values, and only a slice is kept.
 */
#include "frontend/builtins/builtin.h"
#include "frontend/elaborate/module.h"
#include "frontend/elaborate/view.h"

typedef struct {
    Elaborator *e;
    Table targets;
    Table values; /* The node that holds each target of which only members are reset. */
    NodeMap needed, copies;
    const State *target, *other; /* Written by the node at hand. */
    const State *held;           /* One of `values` that it reads or writes. */
} Replay;

/* What the state is one member of, whether by `member` or because that member's code is running. */
static View enclosing(const Elaborator *e, const State *state) {
    if (view_of(e, state))
        return *view_of(e, state);
    for (const Counter *counter = e->random.counters; counter; counter = counter->outer) {
        const State *whole =
            counter->ensemble ? table_get(&counter->ensemble->wholes, state) : NULL;
        if (whole)
            return (View){whole, tensor_value(e, counter->index)};
    }
    return (View){0};
}

static const State *outermost(const Elaborator *e, const State *state) {
    const State *whole = enclosing(e, state).whole;
    return whole ? outermost(e, whole) : state;
}

static void note_state(Node *node, void *context) {
    Replay *replay = context;
    const State *state = node->attrs.state;
    if (state && table_get(&replay->values, state))
        replay->held = state;
    if (node->op == OP_WRITE || node->op == OP_WRITE_AT)
        *(table_get(&replay->targets, state) ? &replay->target : &replay->other) = state;
}

static void note_needed(Node **use, void *needed) {
    node_map_add(needed, *use);
}

static void find_needed(Replay *replay, const Nodes *init) {
    Elaborator *e = replay->e;
    spend(e, init->count);
    for (int i = init->count - 1; i >= 0; i--) {
        Node *node = init->items[i];
        replay->target = replay->other = replay->held = NULL;
        node_visit(node, note_state, replay);
        if (!replay->target && !node_map_has(&replay->needed, node))
            continue;
        if (replay->other)
            FAIL(e, "this is initialised by a loop or a branch that also writes %s; reset that too",
                 replay->other->name);
        if (replay->held && node_region_count(node))
            FAIL(e, "%s is initialised by a loop or a branch, so its ensemble is reset as a whole",
                 replay->held->name);
        node_map_add(&replay->needed, node);
        node_visit_uses(node, note_needed, &replay->needed);
    }
}

static void clear_targets(Replay *replay, Members members) {
    Elaborator *e = replay->e;
    FOR_EACH (member, members) {
        const State *state = member->value.state, *whole = outermost(e, state);
        table_set(e->c, &replay->targets, whole, whole);
        if (whole != state)
            table_set(e->c, &replay->values, whole, build_zeros(&e->b, whole->type));
        else
            build_write(&e->b, state, build_zeros(&e->b, state->type));
    }
}

static void replay_node(Replay *replay, const Node *node) {
    Elaborator *e = replay->e;
    const State *state = node->attrs.state;
    Node *held = state ? table_get(&replay->values, state) : NULL;
    if (state && node->op == OP_READ && (held || state->role == STATE_SEED)) {
        node_map_set(&replay->copies, node, held ? held : draw_seed(e));
    } else if (held) {
        Node *value = node_map_apply(&replay->copies, node->inputs[node->input_count - 1]);
        if (node->op == OP_WRITE_AT)
            value = build_after_write_at(&e->b, node, held,
                                         node_map_apply(&replay->copies, node->inputs[0]), value);
        table_set(e->c, &replay->values, state, value);
    } else {
        build_copy(&e->b, node, &replay->copies);
    }
}

static Value fresh_value(const Replay *replay, const State *state) {
    View view = enclosing(replay->e, state);
    if (!view.whole)
        return tensor_value(replay->e, table_get(&replay->values, state));
    return row_of(replay->e, fresh_value(replay, view.whole), view.index);
}

static Value reset(Elaborator *e, const Value *args) {
    if (in_init(e))
        FAIL(e, "reset belongs in an entry");
    Value owner = expect_owner(e, args[0]);
    Members members = state_of(e, owner);
    if (!members.count)
        FAIL(e, "%s has no state to reset", describe(e, owner));
    Replay replay = {e, .needed = {e->c}, .copies = {e->c}};
    clear_targets(&replay, members);
    const Nodes *init = &e->program->init->body->nodes;
    find_needed(&replay, init);
    FOR_EACH (node, *init)
        if (node_map_has(&replay.needed, *node))
            replay_node(&replay, *node);
    FOR_EACH (member, members) {
        const State *state = member->value.state;
        if (table_get(&replay.values, outermost(e, state)))
            build_write(&e->b, state, fresh_value(&replay, state).node);
    }
    return NONE;
}

const Builtin reset_builtins[] = {{"reset", reset}, {NULL}};
