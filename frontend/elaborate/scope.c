#include "base/numbers.h"
#include "frontend/elaborate/elaborator.h"

#include <ctype.h>
#include <string.h>

enum { MAX_SPELLING_LENGTH = 64 };

static const struct {
    const char *name, *advice;
} foreign_names[] = {
    {"torch", "library functions need no prefix"},
    {"nn", "layers need no prefix, and are in lower case"},
    {"F", "library functions need no prefix"},
    {"np", "library functions need no prefix"},
    {"jnp", "library functions need no prefix"},
    {"math", "library functions need no prefix"},
    {"float32", "the type is f32"},
    {"float64", "the only float type is f32"},
    {"f64", "the only float type is f32"},
    {"f16", "the only float type is f32"},
    {"bf16", "the only float type is f32"},
    {"int64", "the type is i64"},
    {"i32", "the integer types are i64 and u8"},
    {"uint8", "the type is u8"},
    {"null", "write none"},
    {"pass", "a block may be empty"},
    {"break", "a loop is unrolled; put the rest of its body under an `if`"},
    {"continue", "a loop is unrolled; put the rest of its body under an `if`"},
    {"print", "return the value from an entry to see it"},
};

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
    for (int i = 0; i < COUNT(foreign_names); i++)
        if (strcmp(name, foreign_names[i].name) == 0)
            FAIL(e, "unknown name '%s'; %s", name, foreign_names[i].advice);
    Spelling spelling = {name};
    for (; scope; scope = scope->parent)
        spelling_consider_scope(&spelling, scope);
    FAIL(e, "unknown name '%s'%s", name, spelling_advice(e->c, &spelling));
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

/* The edit distance, where case costs nothing and a swap of neighbours is one edit. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int cost[MAX_SPELLING_LENGTH + 1][MAX_SPELLING_LENGTH + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            int64_t best = i + j;
            if (i && j) {
                int differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
                best = min_i64(cost[i - 1][j - 1] + differs,
                               1 + min_i64(cost[i - 1][j], cost[i][j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min_i64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (int)best;
        }
    }
    return cost[a_length][b_length];
}

void spelling_consider(Spelling *spelling, const char *candidate) {
    int length = (int)strlen(spelling->wrong), candidate_length = (int)strlen(candidate);
    if (*candidate == '_' || max_i64(length, candidate_length) > MAX_SPELLING_LENGTH)
        return;
    int distance = edit_distance(spelling->wrong, length, candidate, candidate_length);
    if (distance <= length / 3 && (!spelling->best || distance < spelling->distance)) {
        spelling->best = candidate;
        spelling->distance = distance;
    }
}

void spelling_consider_scope(Spelling *spelling, const Scope *scope) {
    FOR_EACH (variable, scope->variables)
        if ((*variable)->value.kind != VALUE_UNBOUND)
            spelling_consider(spelling, (*variable)->name);
}

const char *spelling_advice(Compiler *c, const Spelling *spelling) {
    return spelling->best ? string_format(c, "; did you mean '%s'?", spelling->best) : "";
}
