/* Builtins that run code on other values than it was written for. */
#include "frontend/builtins/builtin.h"
#include "frontend/elaborate/advice.h"
#include "frontend/elaborate/mapping.h"
#include "frontend/elaborate/view.h"

#include <string.h>

static Value member(Elaborator *e, const Value *args) {
    if (!is_ensemble(args[0]))
        FAIL(e, "member(ensemble, i) needs an ensemble, found %s%s", describe(e, args[0]),
             is_callable(args[0]) ? "" : "; index it, as in x[i]");
    const Module *module = args[0].module;
    Value index = args[1];
    if (!is_numeric(index) || is_number(index))
        return ensemble_member(e, module,
                               int_value(expect_position(e, index, module->ensemble->count.size)));
    if (numeric_type(index).shape.rank)
        FAIL(e, "member takes one index, found %s; vmap(lambda i: ...) takes one for each row",
             describe(e, index));
    return ensemble_member(e, module, tensor_value(e, to_index_node(e, index)));
}

/* The values that a functional_call is given for a module's state. */
typedef struct {
    Value module;
    Members states;
    Table views; /* By the state that each replaces. */
} Substitution;

static void substitute(Elaborator *e, Substitution *s, const State *state, Value value) {
    value = expect_numeric(e, value);
    Type given = numeric_type(value);
    if (!shape_equal(&given.shape, &state->type.shape))
        FAIL(e, "%s is %s, and functional_call is given %s for it", state->name,
             describe_type(e, state->type), describe(e, value));
    Node *node = to_stored_node(e, value, state->type, state->name);
    table_set(e->c, &s->views, state, add_view(e, state, (View){.given = node}));
}

static void substitute_named(Elaborator *e, Substitution *s, const char *key, Value value) {
    for (int i = 0; value.kind == VALUE_RECORD && i < value.list->count; i++)
        substitute_named(e, s, join_names(e, key, value.list->fields[i]), value.list->items[i]);
    if (value.kind == VALUE_RECORD)
        return;
    spend(e, s->states.count / 8);
    FOR_EACH (state, s->states) {
        if (strcmp(state->key, key) == 0) {
            substitute(e, s, state->value.state, value);
            return;
        }
    }
    Advice advice = {key};
    FOR_EACH (state, s->states)
        advice_consider(&advice, state->key);
    FAIL(e, "%s has no state named '%s'%s", describe(e, s->module), key,
         advice_text(e->c, &advice));
}

static void substitute_all(Elaborator *e, Substitution *s, Value params) {
    if (params.kind == VALUE_RECORD) {
        substitute_named(e, s, "", params);
        return;
    }
    if (params.kind == VALUE_MODULE)
        params = call_library(e, "parameters", &params, 1);
    const List *given = expect_list(e, params, "the params of a functional_call");
    bool are_named = true;
    for (int i = 0; i < given->count; i++)
        are_named &= is_named_item(given->items[i]);
    const List *own = call_library(e, "parameters", &s->module, 1).list;
    if (!are_named && given->count != own->count)
        FAIL(e, "%s has %d params, and functional_call is given %d; name them to give only some",
             describe(e, s->module), own->count, given->count);
    for (int i = 0; i < given->count; i++) {
        Value item = given->items[i];
        if (are_named)
            substitute_named(e, s, item.list->items[0].text, item.list->items[1]);
        else
            substitute(e, s, own->items[i].state, item);
    }
}

/* A list, however nested, that serves as a tensor. */
static bool is_list_of_numbers(Value value) {
    for (int i = 0; value.kind == VALUE_LIST && i < value.list->count; i++)
        if (!is_number(value.list->items[i]) && !is_list_of_numbers(value.list->items[i]))
            return false;
    return value.kind == VALUE_LIST && value.list->count;
}

/* PyTorch takes the arguments of the call as one tuple. */
static Arguments spread_tuple(Elaborator *e, Arguments given) {
    bool is_alone =
        given.count && !given.items[0].name && (given.count == 1 || given.items[1].name);
    Value first = is_alone ? given.items[0].value : NONE;
    if (first.kind != VALUE_LIST || is_list_of_numbers(first))
        return given;
    Arguments spread = {0};
    for (int i = 0; i < first.list->count; i++)
        PUSH(e->c, spread, (Argument){.value = load(e, first.list->items[i])});
    for (int i = 1; i < given.count; i++)
        PUSH(e->c, spread, given.items[i]);
    return spread;
}

static Value functional_call(Elaborator *e, const Value *args) {
    (void)args;
    Arguments given = e->frame->arguments, passed = {0};
    if (given.count < 2 || given.items[1].name)
        FAIL(e, "functional_call takes a module and its params, then the arguments of the call");
    Substitution s = {given.items[0].value};
    if (s.module.kind != VALUE_MODULE)
        FAIL(e, "functional_call needs a module, found %s%s", describe(e, s.module),
             s.module.kind == VALUE_FUNCTION ? "; method=\"name\" picks one of a module's" : "");
    s.states = state_of(e, s.module);
    substitute_all(e, &s, given.items[1].value);
    Value callee = with_states(e, s.module, s.views);
    for (const Argument *argument = given.items + 2; argument < given.items + given.count;
         argument++)
        if (argument->name && strcmp(argument->name, "method") == 0)
            callee = get_attribute(e, callee, expect_string(e, argument->value, "method"));
        else
            PUSH(e->c, passed, *argument);
    return call_value(e, callee, spread_tuple(e, passed));
}

static Value map_trees(Elaborator *e, Value f, const Value *trees, int count) {
    Value first = trees[0];
    Value *parts = NEW_ARRAY(e->c, Value, count);
    if (first.kind != VALUE_LIST && !is_data_record(first)) {
        for (int k = 0; k < count; k++)
            parts[k] = load(e, trees[k]);
        return first.kind == VALUE_NONE ? NONE : call_with(e, f, parts, count);
    }
    Value *ordered = NEW_ARRAY(e->c, Value, count);
    for (int k = 0; k < count; k++) {
        ordered[k] = in_order_of(e, first, trees[k]);
        if (!same_layout(first, ordered[k]))
            FAIL(e, "%s is not laid out like %s", describe_fully(e, trees[k]),
                 describe_fully(e, first));
    }
    Value *items = NEW_ARRAY(e->c, Value, first.list->count);
    for (int i = 0; i < first.list->count; i++) {
        for (int k = 0; k < count; k++)
            parts[k] = ordered[k].list->items[i];
        items[i] = map_trees(e, f, parts, count);
    }
    return record_value(e, first.list->fields, items, first.list->count);
}

static Value tree_map(Elaborator *e, const Value *args) {
    const List *trees = args[1].list;
    if (!trees->count)
        FAIL(e, "tree_map(f, tree) needs a record or a list to map over");
    return map_trees(e, args[0], trees->items, trees->count);
}

static Value setting(Elaborator *e, const char *name) {
    return scope_lookup(e, e->frame->closure->scope, intern(&e->names, name));
}

/* What `vmap` returns. The arguments of that are in its scope. */
static Value mapped(Elaborator *e, const Value *args) {
    (void)args;
    Mapping m = {{.in_dim = setting(e, "in_dims"), .out_dim = setting(e, "out_dims")}, true};
    m.shares_draws = setting(e, "shares_draws").i;
    Arguments passed = {0};
    FOR_EACH (argument, e->frame->arguments) {
        Value value = argument->value, dim = m.ensemble.in_dim;
        if (dim.kind == VALUE_LIST && passed.count < dim.list->count)
            dim = dim.list->items[passed.count];
        if (!argument->name && is_number(dim) && is_list_of_numbers(value))
            value = expect_numeric(e, value);
        PUSH(e->c, passed, (Argument){argument->name, value});
    }
    return call_mapped(e, &m, setting(e, "f"), passed);
}

const Builtin functional_builtins[] = {
    {"member", member},
    {"functional_call", functional_call, .convention = TAKES_KEYWORDS},
    {"tree_map", tree_map},
    {"_mapped", mapped, .convention = TAKES_KEYWORDS},
    {NULL},
};
