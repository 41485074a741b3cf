/* Builtins that make modules and look into them. */
#include "frontend/elaborate/module.h"
#include "frontend/builtins/builtin.h"

enum { MAX_LISTED_KEYS = 8 };

static Value copy_of(Elaborator *e, Value original, void *context) {
    if (original.kind == VALUE_LIST)
        return map_items(e, original, copy_of, context);
    if (original.kind != VALUE_MODULE && !holds_state(original))
        return original;
    if (original.kind == VALUE_MODULE && original.module->is_optimizer)
        FAIL(e, "an optimizer cannot be copied; declare another");
    return blueprint_value(e, (Blueprint){BLUEPRINT_COPY, .inner = original});
}

static Value copy(Elaborator *e, const Value *args) {
    return copy_of(e, expect_owner(e, args[0]), NULL);
}

static Value alias(Elaborator *e, const Value *args) {
    return expect_owner(e, args[0]);
}

static Value ensemble(Elaborator *e, const Value *args) {
    Dim count = expect_dim(e, int_value(expect_int(e, args[0], "the number of members")));
    if (args[1].kind != VALUE_BLUEPRINT)
        FAIL(e,
             "ensemble(n, layer(...)) makes its own members, so it needs the call of a layer or "
             "a copy; found %s",
             describe(e, args[1]));
    Blueprint blueprint = {BLUEPRINT_ENSEMBLE, .inner = args[1]};
    blueprint.ensemble = (Ensemble){count, args[2], args[3]};
    return blueprint_value(e, blueprint);
}

static Value sequential(Elaborator *e, const Value *args) {
    const List *given = args[0].list;
    Value parts =
        given->count == 1 && given->items[0].kind == VALUE_LIST ? given->items[0] : args[0];
    if (!parts.list->count)
        FAIL(e, "sequential needs at least one part");
    for (int i = 0; i < parts.list->count; i++) {
        Value part = parts.list->items[i];
        if (part.kind != VALUE_FUNCTION && part.kind != VALUE_BLUEPRINT &&
            part.kind != VALUE_MODULE)
            FAIL(e, "expected a module or a function, such as relu, found %s", describe(e, part));
    }
    return blueprint_value(e, (Blueprint){BLUEPRINT_SEQUENCE, .inner = parts});
}

static Value slot(Elaborator *e, const Value *args) {
    const State *param = unload(e, args[0]).state;
    return blueprint_value(
        e, (Blueprint){BLUEPRINT_SLOT, .inner = args[1], .param = param, .group = args[2].i});
}

static Value refuse_optimizer(Elaborator *e, Value owner, void *context) {
    if (owner.kind == VALUE_LIST)
        return map_items(e, owner, refuse_optimizer, context);
    if (owner.kind == VALUE_MODULE &&
        (owner.module->is_optimizer || owner.module->kind == MODULE_PATH))
        FAIL(e,
             "%s is an optimizer's state, and has no params; reset(opt) starts an optimizer "
             "afresh, and parameters(module) lists what it trains",
             owner.module->name);
    return owner;
}

static Value list_params(Elaborator *e, Value owner, bool are_named) {
    Members members = state_of(e, refuse_optimizer(e, expect_owner(e, owner), NULL));
    Values params = {0};
    Table seen = {0};
    FOR_EACH (member, members) {
        const State *state = member->value.state;
        if (state->role != STATE_PARAM || member->value.is_detached || table_get(&seen, state))
            continue;
        table_set(e->c, &seen, state, state);
        PUSH(e->c, params,
             are_named ? pair_value(e, string_value(e, member->key), member->value)
                       : member->value);
    }
    return list_value(e, params.items, params.count);
}

static Value parameters(Elaborator *e, const Value *args) {
    return list_params(e, args[0], false);
}

static Value named_parameters(Elaborator *e, const Value *args) {
    return list_params(e, args[0], true);
}

static Value is_ensemble_of(Elaborator *e, const Value *args) {
    (void)e;
    return bool_value(is_ensemble(args[0]));
}

typedef struct {
    Text text;
    int count;
} Differences;

static void note_difference(Differences *differences, const char *key, const char *what) {
    if (differences->count < MAX_LISTED_KEYS)
        text_printf(&differences->text, "%s%s %s", differences->count ? "; " : "",
                    *key ? key : "the tensor", what);
    else if (differences->count == MAX_LISTED_KEYS)
        text_printf(&differences->text, "; and more");
    differences->count++;
}

static Table index_by_key(Elaborator *e, Members members) {
    Table table = {0};
    FOR_EACH (member, members)
        table_set(e->c, &table, member->key, member);
    return table;
}

static void check_same_keys(Elaborator *e, Members targets, Members sources) {
    Table target_keys = index_by_key(e, targets), source_keys = index_by_key(e, sources);
    Differences differences = {{e->c}};
    FOR_EACH (target, targets) {
        const Member *source = table_get(&source_keys, target->key);
        if (!source)
            note_difference(&differences, target->key, "is only in the target");
        else if (!type_equal(&target->value.state->type, &source->value.state->type))
            note_difference(&differences, target->key,
                            string_format(e->c, "is %s in the target and %s in the source",
                                          describe(e, target->value), describe(e, source->value)));
    }
    FOR_EACH (source, sources)
        if (!table_get(&target_keys, source->key))
            note_difference(&differences, source->key, "is only in the source");
    if (differences.count)
        FAIL(e, "the target and the source do not match: %s", text_string(&differences.text));
}

/* For each state of the target that is not also the source's: it, the source's, and whether the
 * source's is a param. */
static Value paired_state(Elaborator *e, const Value *args) {
    Members targets = state_of(e, expect_owner(e, args[0]));
    Members sources = state_of(e, expect_owner(e, args[1]));
    check_same_keys(e, targets, sources);
    Table source_keys = index_by_key(e, sources), seen = {0};
    Values pairs = {0};
    FOR_EACH (target, targets) {
        Value source = ((const Member *)table_get(&source_keys, target->key))->value;
        if (target->value.state == source.state || table_get(&seen, target->value.state))
            continue;
        table_set(e->c, &seen, target->value.state, target);
        Value pair[] = {target->value, source, bool_value(source.state->role == STATE_PARAM)};
        PUSH(e->c, pairs, list_value(e, COPY_ARRAY(e->c, pair, COUNT(pair)), COUNT(pair)));
    }
    if (targets.count && !pairs.count)
        FAIL(e, "the target and the source are the same storage; make a target with copy(...)");
    return list_value(e, pairs.items, pairs.count);
}

const Builtin module_builtins[] = {
    {"copy", copy},
    {"alias", alias},
    {"ensemble", ensemble},
    {"sequential", sequential},
    {"_slot", slot},
    {"parameters", parameters},
    {"named_parameters", named_parameters},
    {"_is_ensemble", is_ensemble_of},
    {"_paired_state", paired_state},
    {NULL},
};
