#include "frontend/elaborate/module.h"

#include "frontend/elaborate/advice.h"
#include "frontend/elaborate/tensor.h"

#include <stdlib.h>
#include <string.h>

const char *name_within(const char *name, const char *owner) {
    size_t length = strlen(owner);
    return strncmp(name, owner, length) == 0 && name[length] == '.' ? name + length + 1 : NULL;
}

Value module_value(Elaborator *e, Module module) {
    spend(e, 1);
    return (Value){VALUE_MODULE, .module = COPY_ARRAY(e->c, &module, 1)};
}

Value blueprint_value(Elaborator *e, Blueprint blueprint) {
    blueprint.span = e->b.span;
    return (Value){VALUE_BLUEPRINT, .blueprint = COPY_ARRAY(e->c, &blueprint, 1)};
}

Value layer_blueprint(Elaborator *e, const Closure *layer, Arguments arguments) {
    Blueprint blueprint = {BLUEPRINT_LAYER, layer};
    FOR_EACH (argument, arguments)
        PUSH(e->c, blueprint.arguments, (Argument){argument->name, unload(e, argument->value)});
    return blueprint_value(e, blueprint);
}

static Blueprint *leading_blueprint(Value value) {
    while (value.kind == VALUE_LIST && value.list->count)
        value = value.list->items[0];
    return value.kind == VALUE_BLUEPRINT ? value.blueprint : NULL;
}

/* An argument such as `linear(3, 4)` that the body does not declare is declared for it, under the
 * parameter's name. */
static void run_layer_body(Elaborator *e, Module *module, const Function *layer) {
    Scope *scope = module->scope;
    int count = scope->variables.count;
    int *uses_before = NEW_ARRAY(e->c, int, count);
    for (int i = 0; i < count; i++)
        if (leading_blueprint(scope->variables.items[i]->value))
            uses_before[i] = leading_blueprint(scope->variables.items[i]->value)->uses;
    run_block(e, scope, &layer->body, NULL);
    for (int i = 0; i < count; i++) {
        Variable *argument = scope->variables.items[i];
        const Blueprint *blueprint = leading_blueprint(argument->value);
        if (!blueprint || blueprint->uses != uses_before[i])
            continue;
        argument->value =
            instantiate(e, argument->value, join_names(e, module->name, argument->name));
        PUSH(e->c, module->members, (Member){argument->name, argument->value});
    }
}

static Value instantiate_layer(Elaborator *e, const Blueprint *blueprint, const char *name) {
    const Variable *optimizer = scope_own(e->library, intern(&e->names, "_optimizer"));
    bool is_optimizer = blueprint->layer == optimizer->value.closure;
    Value self = module_value(e, (Module){MODULE_LAYER, name, is_optimizer});
    Module *outer_optimizer = e->optimizer;
    if (is_optimizer)
        e->optimizer = self.module;
    Frame frame;
    Scope *scope = enter_frame(e, &frame, blueprint->layer, blueprint->arguments);
    FOR_EACH (argument, scope->variables)
        (*argument)->value = unload(e, (*argument)->value);
    scope_bind(e, scope, intern(&e->names, "self"), self);
    scope->module = self.module;
    self.module->scope = scope;
    run_layer_body(e, self.module, blueprint->layer->function);
    leave_frame(e, &frame);
    e->optimizer = outer_optimizer;
    return self;
}

static Value instantiate_blueprint(Elaborator *e, Blueprint *blueprint, const char *name) {
    blueprint->uses++;
    e->b.span = blueprint->span;
    switch (blueprint->kind) {
    case BLUEPRINT_LAYER: return instantiate_layer(e, blueprint, name);
    case BLUEPRINT_ENSEMBLE: return instantiate_ensemble(e, blueprint, name);
    case BLUEPRINT_COPY: return copy_module(e, blueprint->inner, name);
    case BLUEPRINT_SLOT: return instantiate_slot(e, blueprint);
    case BLUEPRINT_SEQUENCE: break;
    }
    Value items = instantiate(e, blueprint->inner, name);
    return module_value(e, (Module){MODULE_SEQUENCE, name, .inner = items});
}

Value instantiate(Elaborator *e, Value value, const char *name) {
    const Span *span = e->b.span;
    descend(e);
    if (value.kind == VALUE_BLUEPRINT) {
        value = instantiate_blueprint(e, value.blueprint, name);
    } else if (value.kind == VALUE_LIST) {
        Value *items = NEW_ARRAY(e->c, Value, value.list->count);
        for (int i = 0; i < value.list->count; i++)
            items[i] = instantiate(e, value.list->items[i],
                                   join_names(e, name, string_format(e->c, "%d", i)));
        value = list_value(e, items, value.list->count);
    }
    e->depth--;
    e->b.span = span;
    return value;
}

bool module_has_attribute(const Module *module, const char *name) {
    if (module->kind == MODULE_ENSEMBLE)
        return module->inner.kind == VALUE_MODULE &&
               module_has_attribute(module->inner.module, name);
    return module->kind == MODULE_LAYER && scope_own(module->scope, name);
}

static _Noreturn void reject_attribute(Elaborator *e, const Module *module, const char *name) {
    Advice advice = {name, module->is_optimizer ? PLACE_OPTIMIZER : PLACE_MODULE};
    if (module->kind == MODULE_LAYER)
        advice_consider_scope(&advice, module->scope);
    const char *text = advice_text(e->c, &advice);
    if (!*text && module->kind == MODULE_SEQUENCE)
        text = string_format(e->c, "; its parts are numbered, as in %s[0].%s", module->name, name);
    FAIL(e, "%s has no '%s'%s", module->name, name, text);
}

Value module_attribute(Elaborator *e, const Module *module, const char *name) {
    Value found = *name == '_' ? (Value){0} : follow_path(e, module, name);
    if (found.kind != VALUE_UNBOUND)
        return found;
    if (module->kind == MODULE_ENSEMBLE && module->inner.kind == VALUE_MODULE)
        return ensemble_part(e, module, module_attribute(e, module->inner.module, name));
    if (!module_has_attribute(module, name))
        reject_attribute(e, module, name);
    return scope_lookup(e, module->scope, name);
}

/* The members of a layer whose names are numbers, with none in the gaps. */
static const List *numbered_members(Elaborator *e, const Module *module) {
    Values items = {0};
    spend(e, module->members.count);
    FOR_EACH (member, module->members) {
        char *end;
        long number = strtol(member->key, &end, 10);
        if (*end || number < 0 || number >= MAX_LIST_LENGTH)
            continue;
        while (items.count <= number)
            PUSH(e->c, items, NONE);
        items.items[number] = member->value;
    }
    if (!items.count)
        FAIL(e, "%s has no numbered parts; name one, as in %s.%s", module->name, module->name,
             module->members.count ? module->members.items[0].key : "weight");
    return list_value(e, items.items, items.count).list;
}

const List *module_items(Elaborator *e, const Module *module) {
    if (module->kind == MODULE_SEQUENCE)
        return module->inner.list;
    if (module->kind != MODULE_ENSEMBLE)
        return numbered_members(e, module);
    Value items = {VALUE_LIST, .list = items_of(e, module->inner)};
    return ensemble_part(e, module, items).list;
}

void enter_module(Elaborator *e, const Module *module, bool hides_parts) {
    Purpose work = e->activity.work;
    bool is_hidden = e->activity.hides_parts &&
                     (module->name == work.module || name_within(module->name, work.module));
    if (module->is_optimizer)
        e->activity = (Activity){{PHASE_OPTIMIZER, module->name}, true};
    else if (!is_hidden)
        e->activity = (Activity){{work.phase, module->name}, hides_parts};
}

static Value call_sequence(Elaborator *e, const Module *module, Arguments arguments) {
    const List *items = module->inner.list;
    Activity outer = e->activity;
    enter_module(e, module, true);
    Value result = call_value(e, items->items[0], arguments);
    for (int i = 1; i < items->count; i++)
        result = call_with(e, items->items[i], &result, 1);
    e->activity = outer;
    return result;
}

static Value call_layer(Elaborator *e, const Module *module, Arguments arguments) {
    const Variable *forward = scope_own(module->scope, intern(&e->names, "forward"));
    if (module->is_optimizer)
        FAIL(e, "an optimizer is not called; write minimize(loss, %s)", module->name);
    if (!forward)
        FAIL(e, "cannot call %s, whose layer has no `fn forward`", module->name);
    return call_value(e, forward->value, arguments);
}

Value call_module(Elaborator *e, Module *module, Arguments arguments) {
    descend(e);
    Value result = {0};
    switch (module->kind) {
    case MODULE_LAYER: result = call_layer(e, module, arguments); break;
    case MODULE_SEQUENCE: result = call_sequence(e, module, arguments); break;
    case MODULE_ENSEMBLE: result = call_ensemble(e, module, arguments); break;
    case MODULE_PATH: FAIL(e, "cannot call %s, which is an optimizer's state", module->name);
    }
    e->depth--;
    return result;
}
