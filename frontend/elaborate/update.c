/* `x[i] = v` and `r.field = v`. Values never change, so these bind the name to a changed one. */
#include "frontend/elaborate/tensor.h"

/* One `[...]` or `.name` of a target, with its indices evaluated once. */
typedef struct Step {
    const struct Step *outer; /* The one that gives the container; NULL if that is a name. */
    Value container;
    const char *field;
    const List *indices;
    const Span *span;
} Step;

static Value value_at(Elaborator *e, const Step *step) {
    e->b.span = step->span;
    return step->field ? get_attribute(e, step->container, step->field)
                       : get_item(e, step->container, step->indices);
}

static void check_local(Elaborator *e, const Scope *scope, const Expr *name) {
    if (!scope_own(scope, name->name))
        FAIL(e,
             "'%s' belongs to the code around this function, which would not see the change; "
             "pass it in and return it",
             name->name);
}

static const Step *find_step(Elaborator *e, Scope *scope, const Expr *target) {
    Step *step = NEW(e->c, Step);
    if (target->first->kind == EXPR_NAME) {
        step->container = evaluate_path(e, scope, target->first);
    } else {
        descend(e);
        step->outer = find_step(e, scope, target->first);
        step->container = value_at(e, step->outer);
        e->depth--;
    }
    locate(e, &target->span);
    step->span = e->b.span;
    if (holds_state(step->container) || step->container.kind == VALUE_MODULE)
        FAIL(e, "'=' binds a local, and does not write state; write assign(place, value)");
    if (target->kind == EXPR_SUBSCRIPT)
        step->indices = evaluate_items(e, scope, &target->items).list;
    else
        step->field = target->name;
    return step;
}

static Value with_item(Elaborator *e, const List *list, int64_t position, Value item) {
    spend(e, list->count / 8);
    Value *items = COPY_ARRAY(e->c, list->items, list->count);
    items[position] = item;
    return record_value(e, list->fields, items, list->count);
}

static Value with_rows(Elaborator *e, Value container, const List *indices, Value value) {
    if (container.kind != VALUE_RECORD)
        return tensor_with(e, container, indices, value);
    const List *fields = container.list;
    Value *items = NEW_ARRAY(e->c, Value, fields->count);
    for (int i = 0; i < fields->count; i++)
        items[i] = with_rows(e, fields->items[i], indices, matching_field(e, container, value, i));
    return record_value(e, fields->fields, items, fields->count);
}

static Value with_value(Elaborator *e, const Step *step, Value value) {
    Value container = step->container;
    e->b.span = step->span;
    if (!step->indices) {
        value_at(e, step); /* Fails if there is no such field. */
        if (container.kind != VALUE_RECORD)
            FAIL(e, "'%s' of %s cannot be set", step->field, describe(e, container));
        return with_item(e, container.list,
                         record_field(container, step->field) - container.list->items, value);
    }
    if (step->indices->count && step->indices->items[0].kind == VALUE_STRING)
        FAIL(e, "a field is set by its name, as in r.name = value");
    if (container.kind != VALUE_LIST)
        return with_rows(e, container, step->indices, value);
    if (step->indices->count != 1)
        FAIL(e, "a list takes one index, found %d", step->indices->count);
    int64_t position = expect_position(e, step->indices->items[0], container.list->count);
    return with_item(e, container.list, position, value);
}

void update_part(Elaborator *e, Scope *scope, const Expr *target, const Expr *operation,
                 Value value) {
    const Step *step = find_step(e, scope, target);
    const Expr *root = target;
    while (root->kind != EXPR_NAME)
        root = root->first;
    check_local(e, scope, root);
    if (operation && step->indices && ends_in_mask(step->indices) && is_numeric(step->container)) {
        value = tensor_with_mask(e, step->container, step->indices, operation, value);
        step = step->outer;
    } else if (operation) {
        Value old = value_at(e, step);
        locate(e, &operation->span);
        value = apply_binary(e, operation->op, old, value);
    }
    for (; step; step = step->outer)
        value = with_value(e, step, value);
    bind_target(e, scope, root, value);
}
