/* `reset` runs again, in an entry, the part of `init` that made some state. */
#include "frontend/builtins/builtin.h"
#include "frontend/elaborate/module.h"

typedef struct {
    Elaborator *e;
    Table targets;
    NodeMap needed;
    const State *target, *other; /* Written by the node at hand. */
} Replay;

static void note_write(Node *node, void *context) {
    Replay *replay = context;
    if (node->op != OP_WRITE && node->op != OP_WRITE_AT)
        return;
    const State *state = node->attrs.state;
    *(table_get(&replay->targets, state) ? &replay->target : &replay->other) = state;
}

static void note_needed(Node **use, void *needed) {
    node_map_add(needed, *use);
}

static void find_needed(Replay *replay, const Nodes *init) {
    spend(replay->e, init->count);
    for (int i = init->count - 1; i >= 0; i--) {
        Node *node = init->items[i];
        replay->target = replay->other = NULL;
        node_visit(node, note_write, replay);
        if (!replay->target && !node_map_has(&replay->needed, node))
            continue;
        if (replay->other)
            FAIL(replay->e,
                 "this is initialised by a loop or a branch that also writes %s; reset "
                 "that too",
                 replay->other->name);
        node_map_add(&replay->needed, node);
        node_visit_uses(node, note_needed, &replay->needed);
    }
}

static void clear_targets(Replay *replay, Value owner) {
    Elaborator *e = replay->e;
    Members members = state_of(e, owner);
    if (!members.count)
        FAIL(e, "%s has no state to reset", describe(e, owner));
    FOR_EACH (member, members) {
        const State *state = member->value.state;
        if (e->program->states.items[state->index] != state)
            FAIL(e, "an ensemble is reset as a whole, from outside its members");
        table_set(e->c, &replay->targets, state, state);
        build_write(&e->b, state, build_zeros(&e->b, state->type));
    }
}

static Value reset(Elaborator *e, const Value *args) {
    if (in_init(e))
        FAIL(e, "reset belongs in an entry");
    Replay replay = {e, .needed = {e->c}};
    clear_targets(&replay, expect_owner(e, args[0]));
    const Nodes *init = &e->program->init->body->nodes;
    find_needed(&replay, init);
    NodeMap copies = {e->c};
    FOR_EACH (item, *init) {
        const Node *node = *item;
        if (!node_map_has(&replay.needed, node))
            continue;
        if (node->op == OP_READ && node->attrs.state->role == STATE_SEED)
            node_map_set(&copies, node, draw_seed(e));
        else
            build_copy(&e->b, node, &copies);
    }
    return NONE;
}

const Builtin reset_builtins[] = {{"reset", reset}, {NULL}};
