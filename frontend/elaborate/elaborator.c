#include "frontend/elaborate/elaborator.h"

#include "frontend/elaborate/view.h"

void locate(Elaborator *e, const Span *place) {
    if (!e->frame) {
        e->b.span = place;
        return;
    }
    Span *span = COPY_ARRAY(e->c, place, 1);
    span->caller = e->frame->call;
    span->function = e->frame->closure->function->name;
    span->work = e->activity.work;
    e->b.span = span;
}

void spend(Elaborator *e, int64_t work) {
    e->work += work;
    if (e->work > MAX_WORK)
        FAIL(e,
             "too much is unrolled: the limit is %d steps at compile time; scan makes a loop "
             "that is not unrolled",
             MAX_WORK);
    if (e->c->allocated >> 20 > MAX_MEMORY_MIB)
        FAIL(e,
             "too much is unrolled: the limit is %d MiB at compile time; scan makes a loop that "
             "is not unrolled",
             MAX_MEMORY_MIB);
    if (e->finished_nodes + e->b.entry->id_count > MAX_NODES)
        FAIL(e,
             "the graph is too large: the limit is %d operations; scan makes a loop that is not "
             "unrolled",
             MAX_NODES);
}

void descend(Elaborator *e) {
    if (++e->depth > MAX_EVALUATION_DEPTH)
        FAIL(e, "expressions and calls are nested too deeply: the limit is %d levels",
             MAX_EVALUATION_DEPTH);
    spend(e, 1);
}

void begin_graph(Elaborator *e, Entry *entry) {
    e->b =
        (Builder){e->c, entry, entry->body, entry->span, .intercept = resolve_views, .context = e};
    e->lifted = e->retired = (NodeMap){e->c};
}

Builder outermost_builder(const Elaborator *e) {
    Builder b = e->b;
    b.region = b.entry->body;
    return b;
}

bool in_init(const Elaborator *e) {
    return e->b.entry == e->program->init;
}

const char *join_names(Elaborator *e, const char *prefix, const char *key) {
    const char *name = string_format(e->c, "%s%s%s", prefix, *prefix && *key ? "." : "", key);
    return string_value(e, name).text;
}

const State *add_state(Elaborator *e, const char *name, Type type, StateRole role) {
    State *state = NEW(e->c, State);
    *state = (State){intern(&e->names, name), .type = type, .role = role, .span = e->b.span};
    spend(e, MAX_WORK / MAX_STATES / 4);
    if (e->member_states) {
        PUSH(e->c, *e->member_states, state);
        return state;
    }
    if (table_get(&e->state_names, state->name))
        FAIL(e, "there is already state named %s", name);
    if (e->program->states.count == MAX_STATES)
        FAIL(e, "the model has too much state: the limit is %d tensors", MAX_STATES);
    table_set(e->c, &e->state_names, state->name, state);
    state->index = e->program->states.count;
    PUSH(e->c, e->program->states, state);
    return state;
}
