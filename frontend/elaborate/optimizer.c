/* What an optimizer has beyond other modules: a slot of state for each param, named after it. */
#include "frontend/elaborate/module.h"

#include <string.h>

/* Without the modules that hold the optimizer too: to a.opt, a.net.bias is net.bias. */
static const char *relative_name(const char *param, const char *optimizer) {
    const char *start = param;
    for (size_t i = 0; param[i] && param[i] == optimizer[i]; i++)
        if (param[i] == '.')
            start = param + i + 1;
    return start;
}

static void bind_private(Elaborator *e, const Module *slot, const char *name, Value value) {
    scope_bind(e, slot->scope, intern(&e->names, name), value);
}

static void add_count(Elaborator *e, Module *slot, const char *variable, const char *key,
                      StateRole role) {
    Value count = {VALUE_STATE};
    count.state = add_state(e, join_names(e, slot->name, key), (Type){I64}, role);
    bind_private(e, slot, variable, count);
    PUSH(e->c, slot->members, (Member){intern(&e->names, key), count});
}

/* A param that its optimizer does not always step keeps a count of its own, as in PyTorch. Under
 * a branch that is of the steps it missed, which a checkpoint may lack. */
Value instantiate_slot(Elaborator *e, const Blueprint *blueprint) {
    Module *optimizer = e->optimizer;
    const char *key = intern(&e->names, relative_name(blueprint->param->name, optimizer->name));
    const char *name = join_names(e, optimizer->name, key);
    spend(e, optimizer->members.count / 32);
    FOR_EACH (member, optimizer->members)
        if (member->key == key && member->value.kind == VALUE_MODULE)
            FAIL(e, "%s is given two params named %s; each belongs to one group", optimizer->name,
                 key);
    Value slot = instantiate(e, blueprint->inner, name);
    if (slot.kind != VALUE_MODULE || slot.module->kind != MODULE_LAYER)
        FAIL(e, "an optimizer's rule is a layer, and this gives %s", describe(e, slot));
    bind_private(e, slot.module, "_param", (Value){VALUE_STATE, .state = blueprint->param});
    bind_private(e, slot.module, "_group", int_value(blueprint->group));
    /* A copy has another name, but the counts of its original. */
    bind_private(e, slot.module, "_declared_as", string_value(e, name));
    if (table_get(&e->counts.uneven, name))
        add_count(e, slot.module, "_own_step", "step", STATE_OPTIMIZER);
    else if (table_get(&e->counts.conditional, name))
        add_count(e, slot.module, "_missed", "_missed", STATE_SUPPLEMENT);
    PUSH(e->c, optimizer->members, (Member){key, slot});
    return slot;
}

Value follow_path(Elaborator *e, const Module *module, const char *key) {
    if (module->kind == MODULE_ENSEMBLE && module->inner.kind == VALUE_MODULE)
        return ensemble_part(e, module, follow_path(e, module->inner.module, key));
    if (!module->is_optimizer && module->kind != MODULE_PATH)
        return (Value){0};
    Members found = {0};
    spend(e, module->members.count / 8);
    FOR_EACH (member, module->members) {
        const char *rest = name_within(member->key, key);
        if (rest)
            PUSH(e->c, found, (Member){intern(&e->names, rest), member->value});
        if (strcmp(member->key, key) != 0)
            continue;
        if (member->value.kind == VALUE_STATE)
            return member->value;
        Members parts = state_of(e, member->value);
        FOR_EACH (part, parts)
            PUSH(e->c, found, *part);
    }
    if (!found.count)
        return (Value){0};
    const char *name = join_names(e, module->name, key);
    return module_value(e, (Module){MODULE_PATH, name, .members = found});
}
