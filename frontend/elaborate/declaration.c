/* Declarations. Those of state add its initialisation to the `init` graph as they run. */
#include "frontend/builtins/builtin.h"
#include "frontend/elaborate/module.h"
#include "frontend/syntax/lexer.h"
#include "frontend/syntax/source.h"

#include <string.h>

static void require_top_level(Elaborator *e, const Scope *scope, const char *what) {
    if (scope != e->globals || scope->journal)
        FAIL(e, "%s belongs at the top level of a file", what);
}

static void require_owner(Elaborator *e, const Scope *scope, const char *what) {
    if (scope != e->globals && !scope->module)
        FAIL(e, "%s belongs at the top level or in a layer", what);
    if (scope->journal)
        FAIL(e, "%s cannot depend on a condition that is decided at run time", what);
}

static void check_new_name(Elaborator *e, const Scope *scope, const char *name) {
    const Variable *old = scope_own(scope, name);
    if (old && old->declared_at)
        FAIL(e, "'%s' is already declared, at %s:%d", name, old->declared_at->source->path,
             old->declared_at->line);
}

/* Within a function, a const or a fn may be declared again, as in a loop. */
static void bind_declared(Elaborator *e, Scope *scope, const char *name, Value value,
                          const Span *span, bool is_member) {
    check_new_name(e, scope, name);
    Variable *variable = scope_bind(e, scope, name, value);
    if (is_member || scope == e->globals || scope == e->library)
        variable->declared_at = span;
    /* An optimizer's slots are already among its members, under the names of their params. */
    if (is_member && scope->module && !(scope->module->is_optimizer && *name == '_'))
        PUSH(e->c, scope->module->members, (Member){name, value});
}

static const char *member_key(Elaborator *e, Scope *scope, const Statement *statement) {
    const char *key = statement->target->name;
    if (statement->target->kind != EXPR_NAME) {
        key = expect_string(e, evaluate(e, scope, statement->target), "a name");
        if (!is_word(key))
            FAIL(e, "a name has only letters, digits and '_', found \"%s\"", key);
    }
    check_new_name(e, scope, key);
    return key;
}

static const char *full_name(Elaborator *e, const Scope *scope, const char *key) {
    if (!scope->module && strcmp(key, "polc") == 0)
        FAIL(e, "the name 'polc' is kept for the state of the runtime");
    return join_names(e, scope->module ? scope->module->name : "", key);
}

static bool is_all_zero_bits(const Node *node) {
    node = node_behind_views(node);
    return node->op == OP_CONST && node->attrs.value.i == 0;
}

static StateRole role_of(const Elaborator *e, const Statement *statement, const char *key) {
    if (statement->kind == STATEMENT_PARAM)
        return STATE_PARAM;
    if (*key == '_' && statement->span.source->is_library)
        return STATE_SUPPLEMENT;
    return e->optimizer ? STATE_OPTIMIZER : STATE_BUFFER;
}

/* `declared` is a type, a record of them, or unbound. A record becomes a record of state. */
static Value make_state(Elaborator *e, const char *name, StateRole role, Value declared,
                        Value initial) {
    Value layout = declared.kind == VALUE_UNBOUND ? initial : declared;
    if (is_data_record(layout)) {
        const List *fields = layout.list;
        Value *items = NEW_ARRAY(e->c, Value, fields->count);
        for (int i = 0; i < fields->count; i++)
            items[i] = make_state(e, join_names(e, name, fields->fields[i]), role,
                                  matching_field(e, layout, declared, i),
                                  matching_field(e, layout, initial, i));
        return record_value(e, fields->fields, items, fields->count);
    }
    initial = expect_numeric(e, initial);
    Type type = declared.kind == VALUE_UNBOUND ? numeric_type(initial) : expect_type(e, declared);
    if (role == STATE_PARAM && declared.kind == VALUE_UNBOUND)
        type.dtype = F32;
    if (role == STATE_PARAM && !is_float(type.dtype))
        FAIL(e, "a param is f32, found %s; state that is not trained is a buffer",
             describe_type(e, type));
    Node *node = to_stored_node(e, initial, type, name);
    const State *state = add_state(e, name, type, role);
    if (!is_all_zero_bits(node))
        build_write(&e->b, state, node);
    return (Value){VALUE_STATE, .state = state};
}

static void declare_state(Elaborator *e, Scope *scope, const Statement *statement) {
    require_owner(e, scope, statement->kind == STATEMENT_PARAM ? "a param" : "a buffer");
    const char *key = member_key(e, scope, statement), *name = full_name(e, scope, key);
    Value declared = statement->type ? evaluate(e, scope, statement->type) : (Value){0};
    const char *outer_purpose = e->random.purpose;
    e->random.purpose = name;
    Value initial = evaluate(e, scope, statement->value);
    e->random.purpose = outer_purpose;
    locate(e, &statement->span);
    Value state = make_state(e, name, role_of(e, statement, key), declared, initial);
    bind_declared(e, scope, key, state, &statement->span, true);
}

static const char *source_name(Value value) {
    if (value.kind == VALUE_STATE)
        return value.state->name;
    return value.kind == VALUE_MODULE ? value.module->name : NULL;
}

/* Checks what a `module` was given, and notes it for `polc explain`. The library's own parts are
 * left out of that. */
static void note_binding(Elaborator *e, const char *name, Value given, Value made, bool is_listed) {
    if (given.kind == VALUE_LIST) {
        for (int i = 0; i < given.list->count; i++)
            note_binding(e, string_format(e->c, "%s.%d", name, i), given.list->items[i],
                         made.list->items[i], true);
        return;
    }
    if (is_listed && (given.kind == VALUE_NONE || given.kind == VALUE_FUNCTION))
        return;
    if (given.kind != VALUE_BLUEPRINT && !source_name(given))
        FAIL(e, "a module is made by calling a layer, as in linear(3, 4); found %s",
             describe(e, given));
    Binding binding = {name, given.is_detached ? "detach" : "alias", source_name(given)};
    if (given.kind == VALUE_BLUEPRINT) {
        bool is_copy = given.blueprint->kind == BLUEPRINT_COPY;
        binding.kind = is_copy ? "copy" : "own";
        binding.source = is_copy ? source_name(given.blueprint->inner) : NULL;
    }
    if (made.kind == VALUE_MODULE && made.module->ensemble)
        binding.members = made.module->ensemble->count.size;
    if (!e->b.span->source->is_library)
        PUSH(e->c, e->program->bindings, binding);
}

static void declare_module(Elaborator *e, Scope *scope, const Statement *statement) {
    require_owner(e, scope, "a module");
    const char *key = member_key(e, scope, statement), *name = full_name(e, scope, key);
    Value given = unload(e, evaluate(e, scope, statement->value));
    int position = e->program->bindings.count;
    Value made = instantiate(e, given, name);
    int parts_end = e->program->bindings.count;
    note_binding(e, name, given, made, false);
    if (e->program->bindings.count == parts_end + 1) {
        /* A module is listed before its parts. */
        Binding *first = &e->program->bindings.items[position], own = first[parts_end - position];
        memmove(first + 1, first, (size_t)(parts_end - position) * sizeof own);
        *first = own;
    }
    bind_declared(e, scope, key, made, &statement->span, true);
}

static bool are_optimizers(Value made) {
    for (int i = 0; made.kind == VALUE_LIST && i < made.list->count; i++)
        if (made.list->items[i].kind != VALUE_NONE && !are_optimizers(made.list->items[i]))
            return false;
    return made.kind == VALUE_LIST || (made.kind == VALUE_MODULE && made.module->is_optimizer);
}

static void declare_optimizer(Elaborator *e, Scope *scope, const Statement *statement) {
    require_owner(e, scope, "an optimizer");
    const char *key = member_key(e, scope, statement), *name = full_name(e, scope, key);
    Value made = instantiate(e, evaluate(e, scope, statement->value), name);
    if (!are_optimizers(made))
        FAIL(e, "an optimizer is made by adam, adamw, sgd, rmsprop or custom_optimizer, as in "
                "adam(net, lr=1e-3)");
    bind_declared(e, scope, key, made, &statement->span, true);
}

/* The expression of the last -D for that name, or NULL. */
static const Expr *overriding_value(Elaborator *e, const char *name) {
    for (int i = e->options->define_count - 1; i >= 0; i--) {
        const Define *define = &e->options->defines[i];
        if (strcmp(define->name, name) != 0)
            continue;
        table_set(e->c, &e->used_defines, name, define);
        Source source = {string_format(e->c, "-D %s", name), define->value, strlen(define->value)};
        return parse_value(&e->names, COPY_ARRAY(e->c, &source, 1));
    }
    return NULL;
}

static void declare_const(Elaborator *e, Scope *scope, const Statement *statement) {
    const char *name = statement->target->name;
    const Expr *override = scope == e->globals ? overriding_value(e, name) : NULL;
    Value value = without_path(e, evaluate(e, scope, override ? override : statement->value));
    locate(e, &statement->span);
    if (value.kind == VALUE_LIST && in_init(e))
        value = unload(e, value);
    bind_declared(e, scope, name, value, &statement->span, false);
}

static const Builtin *find_builtin(Elaborator *e, const char *name) {
    static const Builtin *const tables[] = {
        core_builtins, text_builtins,   math_builtins,   shape_builtins, effect_builtins,
        scan_builtins, random_builtins, module_builtins, reset_builtins, functional_builtins};
    for (int i = 0; i < COUNT(tables); i++)
        for (const Builtin *builtin = tables[i]; builtin->name; builtin++)
            if (strcmp(builtin->name, name) == 0)
                return builtin;
    fail_internal(e->c, "the library declares %s, which is not built in", name);
}

static void declare_function(Elaborator *e, Scope *scope, const Statement *statement) {
    const Function *function = statement->function;
    Closure closure = {function, scope};
    if (function->is_builtin)
        closure.builtin = find_builtin(e, function->name);
    ValueKind kind = statement->kind == STATEMENT_FN ? VALUE_FUNCTION : VALUE_LAYER;
    bind_declared(e, scope, function->name, closure_value(e, kind, closure), &statement->span,
                  false);
}

static void declare_entry(Elaborator *e, const Scope *scope, const Function *function) {
    require_top_level(e, scope, "an entry");
    const Function *old = table_get(&e->entry_names, function->name);
    if (old)
        FAIL(e, "the entry '%s' is already declared, at %s:%d", function->name,
             old->span.source->path, old->span.line);
    table_set(e->c, &e->entry_names, function->name, function);
    PUSH(e->c, e->entries, function);
}

static void run_init(Elaborator *e, Scope *scope, const Statement *statement) {
    require_owner(e, scope, "an init block");
    if (run_block(e, scope_new(e, scope), &statement->body, NULL).kind != VALUE_UNBOUND)
        FAIL(e, "`return` belongs in a fn or an entry");
}

static void run_import(Elaborator *e, Scope *scope, const Statement *statement) {
    require_top_level(e, scope, "an import");
    const char *file = expect_string(e, evaluate(e, scope, statement->value), "a file name");
    import_file(e, path_beside(e->c, statement->span.source->path, file));
}

void declare(Elaborator *e, Scope *scope, const Statement *statement) {
    switch (statement->kind) {
    case STATEMENT_CONST: declare_const(e, scope, statement); break;
    case STATEMENT_PARAM:
    case STATEMENT_BUFFER: declare_state(e, scope, statement); break;
    case STATEMENT_MODULE: declare_module(e, scope, statement); break;
    case STATEMENT_OPTIMIZER: declare_optimizer(e, scope, statement); break;
    case STATEMENT_FN:
    case STATEMENT_LAYER: declare_function(e, scope, statement); break;
    case STATEMENT_ENTRY: declare_entry(e, scope, statement->function); break;
    case STATEMENT_INIT: run_init(e, scope, statement); break;
    case STATEMENT_IMPORT: run_import(e, scope, statement); break;
    default: fail_internal(e->c, "this statement is not a declaration");
    }
}
