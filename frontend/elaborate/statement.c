/* Statements. */
#include "frontend/elaborate/tensor.h"

#include <string.h>

static const List *unpack(Elaborator *e, const Expr *target, Value value) {
    int count = target->items.count;
    bool has_rows = is_numeric(value) && numeric_type(value).shape.rank > 0;
    if (value.kind != VALUE_LIST && !(has_rows && numeric_type(value).shape.dims[0].size == count))
        FAIL(e, "cannot unpack %s into %d names", describe(e, value), count);
    const List *items = items_of(e, value);
    if (items->count != count)
        FAIL(e, "cannot unpack %d values into %d names; '_' discards one", items->count, count);
    return items;
}

/* A loop's variable may stand for state. After `=`, a name holds the value that the state had. */
static void bind_names(Elaborator *e, Scope *scope, const Expr *target, Value value, bool reads) {
    locate(e, &target->span);
    if (target->kind == EXPR_LIST) {
        const List *items = unpack(e, target, value);
        for (int i = 0; i < items->count; i++)
            bind_names(e, scope, target->items.items[i], items->items[i], reads);
        return;
    }
    if (target->kind != EXPR_NAME) {
        update_part(e, scope, target, NULL, without_path(e, value));
        return;
    }
    const Variable *old = scope_find(scope, target->name);
    if (old && old->declared_at && old == scope_own(scope, target->name))
        FAIL(e, "'%s' is already declared, so it cannot be bound again here", target->name);
    if (strcmp(target->name, "_") != 0)
        scope_bind(e, scope, target->name, reads ? without_path(e, value) : value);
}

void bind_target(Elaborator *e, Scope *scope, const Expr *target, Value value) {
    bind_names(e, scope, target, value, false);
}

static Value run_for(Elaborator *e, Scope *scope, const Statement *loop) {
    const List *items = items_of(e, evaluate(e, scope, loop->value));
    Value result = {0};
    for (int i = 0; i < items->count && result.kind == VALUE_UNBOUND; i++) {
        bind_target(e, scope, loop->target, items->items[i]);
        spend(e, 1);
        result = run_block(e, scope, &loop->body, NULL);
    }
    return result;
}

static Value run_return(Elaborator *e, Scope *scope, const Statement *statement) {
    if (scope->is_entry)
        return evaluate_outputs(e, scope, statement->value);
    if (scope->module || scope == e->globals)
        FAIL(e, "`return` belongs in a fn or an entry");
    return statement->value ? evaluate(e, scope, statement->value) : NONE;
}

/* In PyTorch `count += 1` writes in place. Here it would only bind a local. */
static void check_augmented(Elaborator *e, const Scope *scope, const Statement *statement) {
    const Expr *target = statement->target;
    if (!target || target != statement->value->first || target->kind != EXPR_NAME)
        return;
    const Variable *variable = scope_find(scope, target->name);
    if (variable && variable->value.kind == VALUE_STATE)
        FAIL(e, "%s is state, which '%s=' does not write; use assign(%s, ...)", target->name,
             operator_symbol(statement->value->op), target->name);
}

static void run_simple(Elaborator *e, Scope *scope, const Statement *statement) {
    if (scope == e->globals && statement->kind == STATEMENT_ASSIGN)
        FAIL(e, "at the top level a name is declared: write const, param, buffer, module or "
                "optimizer before it");
    const Expr *target = statement->target, *source = statement->value;
    if (target && target == source->first && target->kind != EXPR_NAME &&
        target->kind != EXPR_LIST) {
        update_part(e, scope, target, source, evaluate(e, scope, source->second));
        return;
    }
    check_augmented(e, scope, statement);
    Value value = evaluate(e, scope, statement->value);
    if (statement->kind == STATEMENT_ASSIGN)
        bind_names(e, scope, statement->target, value, true);
    else if (statement->value->kind != EXPR_CALL)
        FAIL(e, "this value is not used; a statement ends with its line, except inside ( ) or [ ]");
}

static Value run_statement(Elaborator *e, Scope *scope, const Statement *statement,
                           const Continuation *after) {
    locate(e, &statement->span);
    switch (statement->kind) {
    case STATEMENT_RETURN: return run_return(e, scope, statement);
    case STATEMENT_IF: return run_if(e, scope, statement, after);
    case STATEMENT_FOR: return run_for(e, scope, statement);
    case STATEMENT_EXPRESSION:
    case STATEMENT_ASSIGN: run_simple(e, scope, statement); break;
    default: declare(e, scope, statement); break;
    }
    return (Value){0};
}

static Value run_statements(Elaborator *e, Scope *scope, Continuation at) {
    Value result = {0};
    descend(e);
    while (at.next < at.statements->count && result.kind == VALUE_UNBOUND) {
        const Statement *statement = at.statements->items[at.next++];
        result = run_statement(e, scope, statement, &at);
    }
    e->depth--;
    return result;
}

Value run_block(Elaborator *e, Scope *scope, const Statements *block, const Continuation *after) {
    return run_statements(e, scope, (Continuation){block, 0, after});
}

Value run_continuation(Elaborator *e, Scope *scope, const Continuation *rest) {
    Value result = {0};
    for (; rest && result.kind == VALUE_UNBOUND; rest = rest->outer)
        result = run_statements(e, scope, *rest);
    return result;
}
