/* Entries: their inputs, bounds and outputs. */
#include "frontend/elaborate/tensor.h"

#include <inttypes.h>
#include <string.h>

/* `N <= 64` as a dimension. */
static bool declares_bound(const Expr *size) {
    return size->kind == EXPR_BINARY && size->op == OPERATOR_LESS_EQUAL &&
           size->first->kind == EXPR_NAME;
}

static void declare_bound(Elaborator *e, Scope *sizes, const Expr *size) {
    Entry *entry = e->b.entry;
    const char *name = size->first->name;
    int64_t limit = expect_dim(e, evaluate(e, e->globals, size->second)).size;
    locate(e, &size->first->span);
    const Variable *old = scope_own(sizes, name);
    if (old && old->value.dim.size != limit)
        FAIL(e, "%s is already bounded by %" PRId64 " in this entry", name, old->value.dim.size);
    if (old)
        return;
    if (entry->bounds.count == MAX_BOUNDS)
        FAIL(e, "too many bounded dimensions: the limit is %d for an entry", MAX_BOUNDS);
    PUSH(e->c, entry->bounds, (Bound){name, limit});
    scope_bind(e, sizes, name, dim_value((Dim){limit, entry->bounds.count}));
}

static void check_input(Elaborator *e, const Parameter *input) {
    locate(e, &input->span);
    if (!input->type)
        FAIL(e, "an input needs a type, as in %s: f32[B, 3]", input->name);
    if (input->fallback || input->is_rest)
        FAIL(e, "an entry's inputs are fixed: they have no defaults, and no '*'");
}

static Value input_size(Elaborator *e, Scope *sizes, const Expr *size, bool is_leading) {
    bool is_declared = declares_bound(size);
    locate(e, &size->span);
    if (is_leading || !is_declared) {
        Value value =
            evaluate(e, sizes, is_declared || size->kind == EXPR_SPREAD ? size->first : size);
        if (is_leading || value.kind != VALUE_DIM)
            return value;
    }
    FAIL(e, "only the leading dimension of an input may be bounded");
}

static bool spells_record(const Expr *annotation) {
    if (annotation->kind != EXPR_CALL || annotation->first->kind != EXPR_NAME ||
        strcmp(annotation->first->name, "record") != 0)
        return false;
    FOR_EACH (field, annotation->items)
        if ((*field)->kind != EXPR_KEYWORD)
            return false;
    return true;
}

static void declare_bounds(Elaborator *e, Scope *sizes, const Expr *annotation) {
    const Exprs *items = &annotation->items;
    if (spells_record(annotation)) {
        FOR_EACH (field, *items)
            declare_bounds(e, sizes, (*field)->first);
    } else if (annotation->kind == EXPR_SUBSCRIPT && items->count &&
               declares_bound(items->items[0])) {
        declare_bound(e, sizes, items->items[0]);
    }
}

/* A type or a record of them. It is not just evaluated, since `N <= 64` is no comparison here. */
static Value input_type(Elaborator *e, Scope *sizes, const Expr *annotation) {
    if (spells_record(annotation)) {
        Arguments fields = {0};
        FOR_EACH (field, annotation->items)
            PUSH(e->c, fields, (Argument){(*field)->name, input_type(e, sizes, (*field)->first)});
        return call_value(e, evaluate(e, sizes, annotation->first), fields);
    }
    if (annotation->kind != EXPR_SUBSCRIPT)
        return evaluate(e, sizes, annotation);
    Value base = evaluate(e, sizes, annotation->first);
    if (base.kind != VALUE_DTYPE)
        FAIL(e, "expected a type such as f32[B, 3], found %s", describe(e, base));
    Values dims = {0};
    for (int i = 0; i < annotation->items.count; i++)
        PUSH(e->c, dims, input_size(e, sizes, annotation->items.items[i], i == 0));
    return get_item(e, base, list_value(e, dims.items, dims.count).list);
}

static Value add_input(Elaborator *e, const char *name, Value declared) {
    if (declared.kind == VALUE_RECORD) {
        const List *fields = declared.list;
        Value *items = NEW_ARRAY(e->c, Value, fields->count);
        for (int i = 0; i < fields->count; i++)
            items[i] = add_input(e, join_names(e, name, fields->fields[i]), fields->items[i]);
        return record_value(e, fields->fields, items, fields->count);
    }
    Type type = expect_type(e, declared);
    for (int axis = 1; axis < type.shape.rank; axis++)
        if (type.shape.dims[axis].bound)
            FAIL(e, "only the leading dimension of an input may be bounded");
    Entry *entry = e->b.entry;
    PUSH(e->c, entry->inputs, (Port){name, type, e->b.span});
    return tensor_value(e, build_input(&e->b, entry->inputs.count - 1));
}

/* A scope with the entry's inputs, inside one with its bounds. */
static Scope *declare_inputs(Elaborator *e, const Function *function) {
    Scope *sizes = scope_new(e, e->globals), *scope = scope_new(e, sizes);
    FOR_EACH (input, function->parameters) {
        check_input(e, input);
        declare_bounds(e, sizes, input->type);
    }
    FOR_EACH (input, function->parameters) {
        Value declared = input_type(e, sizes, input->type);
        locate(e, &input->span);
        if (scope_own(sizes, input->name) || scope_own(scope, input->name))
            FAIL(e, "'%s' is already a bound or an input of this entry", input->name);
        scope_bind(e, scope, input->name, add_input(e, input->name, declared));
    }
    scope->is_entry = true;
    return scope;
}

static void check_output(Elaborator *e, const char *name, Value value) {
    if (!is_numeric(value) && !is_data_record(value))
        FAIL(e, "an output is a tensor, and '%s' is %s", name, describe(e, value));
    for (int i = 0; value.kind == VALUE_RECORD && i < value.list->count; i++)
        check_output(e, join_names(e, name, value.list->fields[i]), value.list->items[i]);
}

static void add_outputs(Elaborator *e, const char *name, Value value) {
    for (int i = 0; value.kind == VALUE_RECORD && i < value.list->count; i++)
        add_outputs(e, join_names(e, name, value.list->fields[i]), value.list->items[i]);
    if (!is_numeric(value))
        return;
    Node *node = to_node(e, value);
    PUSH(e->c, e->b.entry->body->results, node);
    PUSH(e->c, e->b.entry->outputs, (Port){name, node->type, e->b.span});
}

Value evaluate_outputs(Elaborator *e, Scope *scope, const Expr *names) {
    bool is_list = names && names->kind == EXPR_LIST;
    int count = is_list ? names->items.count : names != NULL;
    const char **fields = NEW_ARRAY(e->c, const char *, count);
    Value *values = NEW_ARRAY(e->c, Value, count);
    Table seen = {0};
    for (int i = 0; i < count; i++) {
        const Expr *output = is_list ? names->items.items[i] : names;
        locate(e, &output->span);
        if (output->kind != EXPR_NAME)
            FAIL(e, "an entry returns names, which name its outputs; bind this to a name first");
        if (table_get(&seen, output->name))
            FAIL(e, "'%s' is returned twice", output->name);
        table_set(e->c, &seen, output->name, output);
        fields[i] = output->name;
        values[i] = evaluate(e, scope, output);
        check_output(e, output->name, values[i]);
    }
    return record_value(e, fields, values, count);
}

void elaborate_entry(Elaborator *e, const Function *function) {
    Entry *entry = NEW(e->c, Entry);
    *entry = (Entry){function->name, &function->span, .body = NEW(e->c, Region)};
    e->finished_nodes += e->b.entry->id_count;
    begin_graph(e, entry);
    e->random = (Random){function->name};
    e->frame = &(Frame){.closure = &(Closure){function, e->globals}};
    add_outputs(e, "", run_block(e, declare_inputs(e, function), &function->body, NULL));
    e->frame = NULL;
    e->b.span = entry->span;
    count_call(e);
    PUSH(e->c, e->program->entries, entry);
}
