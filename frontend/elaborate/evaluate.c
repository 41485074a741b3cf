/* Expressions. */
#include "frontend/elaborate/advice.h"
#include "frontend/elaborate/module.h"
#include "frontend/elaborate/tensor.h"

#include <string.h>

/* Attributes of a tensor, and the library functions that give them. */
static const struct {
    const char *attribute, *function;
} properties[] = {
    {"shape", "shape"},      {"ndim", "ndim"},    {"dtype", "dtype"},
    {"T", "_reversed_dims"}, {"mT", "transpose"},
};

Value evaluate_items(Elaborator *e, Scope *scope, const Exprs *items) {
    const Span *span = e->b.span;
    Values values = {0};
    FOR_EACH (item, *items) {
        if ((*item)->kind != EXPR_SPREAD) {
            PUSH(e->c, values, evaluate(e, scope, *item));
            continue;
        }
        const List *spread = items_of(e, evaluate(e, scope, (*item)->first));
        spend(e, spread->count);
        for (int i = 0; i < spread->count; i++)
            PUSH(e->c, values, spread->items[i]);
    }
    e->b.span = span;
    return list_value(e, values.items, values.count);
}

static const List *tensor_rows(Elaborator *e, Value tensor) {
    Shape shape = numeric_type(tensor).shape;
    if (!shape.rank || shape.dims[0].bound)
        FAIL(e, "%s has no fixed number of rows to run over", describe(e, tensor));
    Node *node = to_node(e, tensor);
    Values rows = {0};
    for (int64_t row = 0; row < shape.dims[0].size; row++) {
        spend(e, 1);
        Node *slice = build_slice(&e->b, node, 0, row, 1, 1);
        PUSH(e->c, rows, tensor_value(e, build_drop_axis(&e->b, slice, 0)));
    }
    return list_value(e, rows.items, rows.count).list;
}

const List *items_of(Elaborator *e, Value value) {
    if (value.kind == VALUE_MODULE)
        return module_items(e, value.module);
    if (value.kind == VALUE_TENSOR || value.kind == VALUE_STATE)
        return tensor_rows(e, value);
    if (value.kind != VALUE_LIST)
        FAIL(e, "expected a list, found %s%s", describe(e, value),
             value.kind == VALUE_INT ? "; count with range(n)" : "");
    return value.list;
}

static Value record_attribute(Elaborator *e, Value record, const char *name) {
    const Value *field = record_field(record, name);
    if (field)
        return *field;
    Advice advice = {name, PLACE_RECORD};
    for (int i = 0; i < record.list->count; i++)
        advice_consider(&advice, record.list->fields[i]);
    FAIL(e, "%s has no field '%s'%s", describe(e, record), name, advice_text(e->c, &advice));
}

Value get_attribute(Elaborator *e, Value value, const char *name) {
    if (value.kind == VALUE_MODULE)
        return module_attribute(e, value.module, name);
    if (value.kind == VALUE_RECORD)
        return record_attribute(e, value, name);
    for (int i = 0; i < COUNT(properties) && is_numeric(value); i++)
        if (strcmp(name, properties[i].attribute) == 0)
            return call_library(e, properties[i].function, &value, 1);
    const char *advice = advice_text(e->c, &(Advice){name, place_after(value)});
    if (!*advice && *name != '_' && is_numeric(value) && scope_own(e->library, name))
        advice = string_format(e->c, "; call it, as in x.%s()", name);
    FAIL(e, "%s has no attribute '%s'%s", describe(e, value), name, advice);
}

static Value list_subscript(Elaborator *e, const List *list, const List *indices) {
    if (indices->count != 1)
        FAIL(e, "a list takes one index, found %d", indices->count);
    Value index = indices->items[0];
    if (index.kind == VALUE_TENSOR)
        FAIL(e,
             "the index of a list must be known at compile time; make the list a tensor, with "
             "stack or tensor, to index it with %s",
             describe(e, index));
    if (index.kind != VALUE_SLICE)
        return list->items[expect_position(e, index, list->count)];
    Range range = slice_range(e, index.list, list->count);
    Value *items = NEW_ARRAY(e->c, Value, range.count);
    for (int64_t i = 0; i < range.count; i++)
        items[i] = list->items[range.start + i * range.step];
    return list_value(e, items, (int)range.count);
}

static Value field_subscript(Elaborator *e, Value field, void *indices) {
    return field.kind == VALUE_RECORD ? get_item(e, field, indices)
                                      : tensor_subscript(e, field, indices);
}

Value get_item(Elaborator *e, Value value, const List *indices) {
    if (is_data_record(value) && indices->count && indices->items[0].kind != VALUE_STRING)
        return map_items(e, value, field_subscript, (void *)indices);
    if (value.kind == VALUE_DTYPE) {
        Type type = {value.dtype, expect_shape(e, (Value){VALUE_LIST, .list = indices})};
        return (Value){VALUE_TYPE, .type = COPY_ARRAY(e->c, &type, 1)};
    }
    if (value.kind == VALUE_MODULE && indices->count == 1 && indices->items[0].kind == VALUE_INT) {
        Value found = follow_path(e, value.module, describe(e, indices->items[0]));
        if (found.kind != VALUE_UNBOUND)
            return found;
        if (value.module->kind == MODULE_PATH && indices->items[0].i >= 0)
            FAIL(e, "%s has no state numbered %s%s", value.module->name,
                 describe(e, indices->items[0]),
                 strstr(value.module->name, ".group")
                     ? "; a group that sets no lr has the optimizer's"
                     : "");
    }
    if (value.kind == VALUE_LIST || value.kind == VALUE_MODULE)
        return list_subscript(e, items_of(e, value), indices);
    if (!is_numeric(value))
        FAIL(e, "cannot index %s%s", describe(e, value),
             is_data_record(value) ? " by a name; write r.name or getattr(r, name)" : "");
    return tensor_subscript(e, value, indices);
}

static Value evaluate_comprehension(Elaborator *e, Scope *outer, const Expr *expr) {
    const Span *span = e->b.span;
    const List *sources = items_of(e, evaluate(e, outer, expr->second));
    Values items = {0};
    for (int i = 0; i < sources->count; i++) {
        Scope *scope = scope_new(e, outer);
        bind_target(e, scope, expr->items.items[0], sources->items[i]);
        if (!expr->third || expect_truth(e, evaluate(e, scope, expr->third), "a list's filter"))
            PUSH(e->c, items, evaluate(e, scope, expr->first));
    }
    e->b.span = span;
    return list_value(e, items.items, items.count);
}

static Value evaluate_slice(Elaborator *e, Scope *scope, const Expr *expr) {
    const Expr *exprs[] = {expr->first, expr->second, expr->third};
    Value *parts = NEW_ARRAY(e->c, Value, COUNT(exprs));
    for (int i = 0; i < COUNT(exprs); i++)
        parts[i] = exprs[i] ? evaluate(e, scope, exprs[i]) : NONE;
    return (Value){VALUE_SLICE, .list = list_value(e, parts, COUNT(exprs)).list};
}

/* `and` and `or` stop early on what is known at compile time, and are element-wise on tensors. */
static Value evaluate_logical(Elaborator *e, Scope *scope, const Expr *expr, Value left) {
    const Span *span = e->b.span;
    bool is_and = expr->op == OPERATOR_AND;
    if (is_number(left) || !is_numeric(left))
        return expect_truth(e, left, "") == is_and ? evaluate(e, scope, expr->second) : left;
    Value right = evaluate(e, scope, expr->second);
    e->b.span = span;
    left = apply_cast(e, left, BOOL);
    return apply_primitive(e, is_and ? OP_AND : OP_OR, left, apply_cast(e, right, BOOL));
}

static Value evaluate_with_operand(Elaborator *e, Scope *scope, const Expr *expr) {
    const Span *span = e->b.span;
    Value first = evaluate_path(e, scope, expr->first);
    if (expr->kind != EXPR_ATTRIBUTE || first.kind != VALUE_RECORD)
        first = load(e, first);
    e->b.span = span;
    if (expr->kind == EXPR_UNARY)
        return apply_unary(e, expr->op, first);
    if (expr->kind == EXPR_ATTRIBUTE)
        return get_attribute(e, first, expr->name);
    if (expr->kind == EXPR_SUBSCRIPT)
        return get_item(e, first, evaluate_items(e, scope, &expr->items).list);
    if (expr->op == OPERATOR_AND || expr->op == OPERATOR_OR)
        return evaluate_logical(e, scope, expr, first);
    Value second = evaluate(e, scope, expr->second);
    e->b.span = span;
    return apply_binary(e, expr->op, first, second);
}

static Value evaluate_kind(Elaborator *e, Scope *scope, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_NONE: return NONE;
    case EXPR_BOOL: return bool_value(expr->number.i);
    case EXPR_INT: return int_value(expr->number.i);
    case EXPR_FLOAT: return float_value(expr->number.f);
    case EXPR_STRING: return (Value){VALUE_STRING, .text = expr->name};
    case EXPR_ELLIPSIS: return (Value){VALUE_ELLIPSIS};
    case EXPR_NAME: return scope_lookup(e, scope, expr->name);
    case EXPR_LIST: return evaluate_items(e, scope, &expr->items);
    case EXPR_COMPREHENSION: return evaluate_comprehension(e, scope, expr);
    case EXPR_CONDITIONAL: return evaluate_conditional(e, scope, expr);
    case EXPR_CALL: return evaluate_call(e, scope, expr);
    case EXPR_SLICE: return evaluate_slice(e, scope, expr);
    case EXPR_LAMBDA: return closure_value(e, VALUE_FUNCTION, (Closure){expr->function, scope});
    case EXPR_UNARY:
    case EXPR_BINARY:
    case EXPR_SUBSCRIPT:
    case EXPR_ATTRIBUTE: return evaluate_with_operand(e, scope, expr);
    case EXPR_KEYWORD:
    case EXPR_SPREAD: break;
    }
    FAIL(e, "'*' spreads a list only among arguments or items");
}

Value evaluate_path(Elaborator *e, Scope *scope, const Expr *expr) {
    locate(e, &expr->span);
    const Span *span = e->b.span;
    descend(e);
    Value value = evaluate_kind(e, scope, expr);
    e->depth--;
    e->b.span = span;
    return value;
}

Value evaluate(Elaborator *e, Scope *scope, const Expr *expr) {
    return load(e, evaluate_path(e, scope, expr));
}
