#include "frontend/elaborate/advice.h"
#include "frontend/elaborate/elaborator.h"

#include <string.h>

Scope *scope_new(Elaborator *e, Scope *parent) {
    Scope *scope = NEW(e->c, Scope);
    scope->parent = parent;
    spend(e, 4);
    return scope;
}

Variable *scope_bind(Elaborator *e, Scope *scope, const char *name, Value value) {
    Variable *variable = table_get(&scope->by_name, name);
    if (!variable) {
        variable = NEW(e->c, Variable);
        variable->name = name;
        table_set(e->c, &scope->by_name, name, variable);
        PUSH(e->c, scope->variables, variable);
    }
    spend(e, 1);
    if (scope->journal)
        PUSH(e->c, *scope->journal, (Change){variable, variable->value});
    variable->value = value;
    return variable;
}

Variable *scope_own(const Scope *scope, const char *name) {
    Variable *variable = table_get(&scope->by_name, name);
    return variable && variable->value.kind != VALUE_UNBOUND ? variable : NULL;
}

Variable *scope_find(const Scope *scope, const char *name) {
    Variable *variable = NULL;
    for (; scope && !variable; scope = scope->parent)
        variable = scope_own(scope, name);
    return variable;
}

static _Noreturn void reject_name(Elaborator *e, const Scope *scope, const char *name) {
    if (strcmp(name, "_") == 0)
        FAIL(e, "'_' discards a value, so it cannot be read");
    if (table_get(&e->entry_names, name))
        FAIL(e, "%s is an entry, which only the host calls; put its body in a fn", name);
    Advice advice = {name, PLACE_ALONE};
    for (; scope != e->library; scope = scope->parent)
        advice_consider_scope(&advice, scope);
    advice_consider_library(&advice, e->library);
    FAIL(e, "unknown name '%s'%s", name, advice_text(e->c, &advice));
}

Value scope_lookup(Elaborator *e, const Scope *scope, const char *name) {
    const Variable *variable = scope_find(scope, name);
    bool is_private = *name == '_' && variable == scope_own(e->library, name);
    if (!variable || (is_private && !e->b.span->source->is_library))
        reject_name(e, scope, name);
    if (variable->value.kind == VALUE_INVALID)
        FAIL(e, "'%s' %s", name, variable->value.text);
    return variable->value;
}
