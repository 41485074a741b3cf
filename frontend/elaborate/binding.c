/* Binds a module's code to other state: it is cloned, with each reference to its state replaced. */
#include "frontend/elaborate/module.h"
#include "frontend/elaborate/tensor.h"

typedef struct {
    Table targets; /* From each state to replace to its replacement, which may be itself. */
    Table clones;  /* Of scopes, modules and ensembles. */
    bool detaches;
    const char *old_name, *new_name; /* NULL to keep the names of modules. */
} Rebinding;

static Value as_owner(Elaborator *e, Value value, void *context) {
    value = unload(e, is_named_item(value) ? value.list->items[1] : value);
    if (value.kind == VALUE_LIST || is_data_record(value))
        return map_items(e, value, as_owner, (void *)"");
    bool is_gap = context && (value.kind == VALUE_NONE || value.kind == VALUE_FUNCTION);
    if (value.kind != VALUE_MODULE && value.kind != VALUE_STATE && !is_gap)
        FAIL(e, "expected a module, a param or a list of them, found %s", describe(e, value));
    return value;
}

Value expect_owner(Elaborator *e, Value value) {
    return as_owner(e, value, NULL);
}

static void collect_state(Elaborator *e, Value value, const char *key, Members *found);

static void collect_module_state(Elaborator *e, const Module *module, const char *key,
                                 Members *found) {
    int first = found->count;
    FOR_EACH (member, module->members)
        collect_state(e, member->value, join_names(e, key, member->key), found);
    collect_state(e, module->inner, key, found);
    for (int i = first; module->ensemble && i < found->count; i++)
        found->items[i].value = ensemble_part(e, module, found->items[i].value);
}

static void collect_state(Elaborator *e, Value value, const char *key, Members *found) {
    descend(e);
    if (value.kind == VALUE_STATE)
        PUSH(e->c, *found, (Member){key, value});
    if (value.kind == VALUE_MODULE)
        collect_module_state(e, value.module, key, found);
    for (int i = 0; has_items(value) && i < value.list->count; i++) {
        const char *const *fields = value.list->fields;
        const char *part = fields ? fields[i] : string_format(e->c, "%d", i);
        collect_state(e, value.list->items[i], join_names(e, key, part), found);
    }
    e->depth--;
}

Members state_of(Elaborator *e, Value value) {
    Members found = {0};
    collect_state(e, value, intern(&e->names, ""), &found);
    return found;
}

static Value rebind(Elaborator *e, Value value, void *context);

static Scope *rebind_scope(Elaborator *e, Rebinding *r, Scope *scope) {
    if (!scope || scope == e->globals || scope == e->library)
        return scope;
    Scope *clone = table_get(&r->clones, scope);
    if (clone)
        return clone;
    clone = scope_new(e, NULL);
    table_set(e->c, &r->clones, scope, clone);
    clone->parent = rebind_scope(e, r, scope->parent);
    FOR_EACH (variable, scope->variables)
        scope_bind(e, clone, (*variable)->name, rebind(e, (*variable)->value, r));
    return clone;
}

static const Ensemble *rebind_ensemble(Elaborator *e, Rebinding *r, const Ensemble *ensemble) {
    Ensemble *clone = table_get(&r->clones, ensemble);
    if (clone)
        return clone;
    clone = NEW(e->c, Ensemble);
    table_set(e->c, &r->clones, ensemble, clone);
    *clone = (Ensemble){ensemble->count, ensemble->in_dim, ensemble->out_dim};
    FOR_EACH (old, ensemble->states) {
        const State *target = table_get(&r->targets, old->whole);
        if (target)
            table_set(e->c, &r->targets, old->member, old->member);
        add_mapped_state(e, clone, (MappedState){old->member, target ? target : old->whole});
    }
    return clone;
}

static Module *rebind_module(Elaborator *e, Rebinding *r, const Module *module) {
    Module *clone = table_get(&r->clones, module);
    if (clone)
        return clone;
    clone = module_value(e, (Module){module->kind, module->name, module->is_optimizer}).module;
    table_set(e->c, &r->clones, module, clone);
    if (module->name == r->old_name)
        clone->name = r->new_name;
    else if (r->old_name && name_within(module->name, r->old_name))
        clone->name = join_names(e, r->new_name, name_within(module->name, r->old_name));
    if (module->ensemble)
        clone->ensemble = rebind_ensemble(e, r, module->ensemble);
    clone->inner = rebind(e, module->inner, r);
    FOR_EACH (member, module->members)
        PUSH(e->c, clone->members, (Member){member->key, rebind(e, member->value, r)});
    clone->scope = rebind_scope(e, r, module->scope);
    return clone;
}

static Value rebind(Elaborator *e, Value value, void *context) {
    Rebinding *r = context;
    descend(e);
    if (state_behind(value) && table_get(&r->targets, state_behind(value))) {
        value = unload(e, value);
        value.state = table_get(&r->targets, value.state);
        value.is_detached |= r->detaches;
    } else if (value.kind == VALUE_MODULE) {
        value.module = rebind_module(e, r, value.module);
    } else if (value.kind == VALUE_FUNCTION) {
        Closure closure = *value.closure;
        closure.scope = rebind_scope(e, r, closure.scope);
        if (closure.scope != value.closure->scope)
            value.closure = COPY_ARRAY(e->c, &closure, 1);
    } else if (has_items(value)) {
        value = map_items(e, value, rebind, r);
    }
    e->depth--;
    return value;
}

Value with_states(Elaborator *e, Value original, Table targets) {
    return rebind(e, original, &(Rebinding){targets});
}

Value copy_module(Elaborator *e, Value original, const char *name) {
    Rebinding r = {.new_name = name};
    if (original.kind == VALUE_MODULE)
        r.old_name = original.module->name;
    Members members = state_of(e, original);
    FOR_EACH (member, members) {
        const State *old = member->value.state;
        if (table_get(&r.targets, old))
            continue;
        const State *copy = add_state(e, join_names(e, name, member->key), old->type, old->role);
        build_write(&e->b, copy, build_read(&e->b, old));
        table_set(e->c, &r.targets, old, copy);
    }
    return rebind(e, original, &r);
}

Value detach_module(Elaborator *e, Value original) {
    Rebinding r = {.detaches = true};
    Members members = state_of(e, original);
    FOR_EACH (member, members)
        table_set(e->c, &r.targets, member->value.state, member->value.state);
    Value detached = rebind(e, original, &r);
    detached.is_detached = true;
    return detached;
}
