/* Entries: their inputs, bounds and outputs. */
#include "frontend/elaborate/tensor.h"

#include <inttypes.h>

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

static Type input_type(Elaborator *e, Scope *sizes, const Expr *annotation) {
    bool has_sizes = annotation->kind == EXPR_SUBSCRIPT;
    Value base = evaluate(e, sizes, has_sizes ? annotation->first : annotation);
    if (base.kind == VALUE_TYPE && !has_sizes)
        return *base.type;
    if (base.kind != VALUE_DTYPE)
        FAIL(e, "expected a type such as f32[B, 3], found %s", describe(e, base));
    Values dims = {0};
    for (int i = 0; has_sizes && i < annotation->items.count; i++)
        PUSH(e->c, dims, input_size(e, sizes, annotation->items.items[i], i == 0));
    return (Type){base.dtype, expect_shape(e, list_value(e, dims.items, dims.count))};
}

/* A scope with the entry's inputs, inside one with its bounds. */
static Scope *declare_inputs(Elaborator *e, const Function *function) {
    Scope *sizes = scope_new(e, e->globals), *scope = scope_new(e, sizes);
    FOR_EACH (input, function->parameters) {
        check_input(e, input);
        const Exprs *dims = &input->type->items;
        if (input->type->kind == EXPR_SUBSCRIPT && dims->count && declares_bound(dims->items[0]))
            declare_bound(e, sizes, dims->items[0]);
    }
    Entry *entry = e->b.entry;
    FOR_EACH (input, function->parameters) {
        Type type = input_type(e, sizes, input->type);
        locate(e, &input->span);
        if (scope_own(sizes, input->name) || scope_own(scope, input->name))
            FAIL(e, "'%s' is already a bound or an input of this entry", input->name);
        PUSH(e->c, entry->inputs, (Port){input->name, type, e->b.span});
        Node *node = build_input(&e->b, entry->inputs.count - 1);
        scope_bind(e, scope, input->name, tensor_value(e, node));
    }
    scope->is_entry = true;
    return scope;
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
        if (!is_numeric(values[i]))
            FAIL(e, "an output is a tensor, and '%s' is %s", output->name, describe(e, values[i]));
    }
    return record_value(e, fields, values, count);
}

void elaborate_entry(Elaborator *e, const Function *function) {
    Entry *entry = NEW(e->c, Entry);
    *entry = (Entry){function->name, &function->span, .body = NEW(e->c, Region)};
    e->finished_nodes += e->b.entry->id_count;
    e->b = (Builder){e->c, entry, entry->body, entry->span};
    e->lifted = e->retired = (NodeMap){e->c};
    e->random = (Random){function->name};
    e->frame = &(Frame){.closure = &(Closure){function, e->globals}};
    Value outputs = run_block(e, declare_inputs(e, function), &function->body, NULL);
    for (int i = 0; outputs.kind == VALUE_RECORD && i < outputs.list->count; i++) {
        Node *node = to_node(e, outputs.list->items[i]);
        PUSH(e->c, entry->body->results, node);
        PUSH(e->c, entry->outputs, (Port){outputs.list->fields[i], node->type, e->b.span});
    }
    e->frame = NULL;
    e->b.span = entry->span;
    count_call(e);
    PUSH(e->c, e->program->entries, entry);
}
