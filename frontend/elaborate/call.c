/* Calls: arguments meet parameters, and the body runs in place. */
#include "frontend/builtins/builtin.h"
#include "frontend/elaborate/advice.h"
#include "frontend/elaborate/library_call.h"
#include "frontend/elaborate/module.h"

#include <string.h>

/* Other spellings of the library's keywords. */
static const struct {
    const char *spelling, *name;
} synonyms[] = {
    {"axis", "dim"},           {"keepdims", "keepdim"},   {"input", "x"},
    {"size", "shape"},         {"dims", "dim"},           {"in_features", "n_in"},
    {"out_features", "n_out"}, {"input_size", "n_in"},    {"hidden_size", "hidden"},
    {"in_channels", "c_in"},   {"out_channels", "c_out"}, {"kernel_size", "kernel"},
    {"num_features", "n"},     {"normalized_shape", "n"}, {"lambda", "lmbda"},
};

static int find_parameter(const Function *function, const char *name) {
    for (int i = 0; i < function->parameters.count; i++)
        if (strcmp(function->parameters.items[i].name, name) == 0)
            return i;
    return -1;
}

static const char *signature(Elaborator *e, const Function *function) {
    Text text = {e->c};
    FOR_EACH (parameter, function->parameters)
        text_printf(&text, "%s%s%s%s", text.size ? ", " : "", parameter->is_rest ? "*" : "",
                    parameter->name, parameter->fallback ? "=..." : "");
    return string_format(e->c, "%s(%s)", function->name, text_string(&text));
}

static int keyword_position(Elaborator *e, const Function *function, const char *keyword) {
    spend(e, function->parameters.count / 8);
    int position = find_parameter(function, keyword);
    for (int i = 0; i < COUNT(synonyms) && position < 0 && function->span.source->is_library; i++)
        if (strcmp(keyword, synonyms[i].spelling) == 0)
            position = find_parameter(function, synonyms[i].name);
    if (position >= 0)
        return position;
    Advice advice = {keyword, function->span.source->is_library ? PLACE_KEYWORD : 0};
    FOR_EACH (parameter, function->parameters)
        advice_consider(&advice, parameter->name);
    FAIL(e, "%s has no argument '%s'%s", signature(e, function), keyword,
         advice_text(e->c, &advice));
}

/* A value for each parameter; unbound where the default applies. */
static Value *match_arguments(Elaborator *e, const Function *function, Arguments arguments) {
    const Parameter *parameters = function->parameters.items;
    int count = function->parameters.count, next = 0;
    Value *values = NEW_ARRAY(e->c, Value, count);
    Values rest = {0};
    FOR_EACH (argument, arguments) {
        if (!argument->name && next == count)
            FAIL(e, "too many arguments for %s", signature(e, function));
        if (!argument->name && parameters[next].is_rest) {
            PUSH(e->c, rest, argument->value);
            continue;
        }
        int position = argument->name ? keyword_position(e, function, argument->name) : next++;
        if (values[position].kind != VALUE_UNBOUND || (position == next && rest.count))
            FAIL(e, "%s is given '%s' twice", function->name, parameters[position].name);
        values[position] = argument->value;
        if (parameters[position].is_rest)
            values[position] = list_value(e, &argument->value, 1);
    }
    for (int i = 0; i < count; i++) {
        if (values[i].kind != VALUE_UNBOUND || parameters[i].fallback)
            continue;
        if (!parameters[i].is_rest)
            FAIL(e, "%s needs its argument '%s'", signature(e, function), parameters[i].name);
        values[i] = list_value(e, rest.items, i == next ? rest.count : 0);
    }
    return values;
}

/* A function that takes another may be entered again, with another. That is not recursion. */
static bool has_other_callees(Arguments a, Arguments b) {
    for (int i = 0; i < a.count && i < b.count; i++) {
        Value value = a.items[i].value;
        if (is_callable(value) && !values_identical(value, b.items[i].value))
            return true;
    }
    return false;
}

static void check_recursion(Elaborator *e, const Closure *closure, Arguments arguments) {
    if (closure->function->span.source->is_library)
        return;
    spend(e, e->depth / 16);
    for (const Frame *frame = e->frame; frame; frame = frame->caller)
        if (frame->closure == closure && !has_other_callees(frame->arguments, arguments))
            FAIL(e, "%s calls itself, and recursion is not allowed; loop with for or scan",
                 closure->function->name);
}

static void check_type(Elaborator *e, const char *name, Value wanted, Value value) {
    if (wanted.kind == VALUE_RECORD && value.kind != VALUE_RECORD)
        fail_at(e->c, e->frame->call, "'%s' must be a record, found %s", name, describe(e, value));
    for (int i = 0; wanted.kind == VALUE_RECORD && i < wanted.list->count; i++)
        check_type(e, join_names(e, name, wanted.list->fields[i]), wanted.list->items[i],
                   matching_field(e, wanted, value, i));
    if (wanted.kind == VALUE_RECORD)
        return;
    Type type = numeric_type(value), required = expect_type(e, wanted);
    if (!is_numeric(value) || !type_equal(&type, &required))
        fail_at(e->c, e->frame->call, "'%s' must be %s, found %s", name, describe_type(e, required),
                describe(e, value));
}

static void push_frame(Elaborator *e, Frame *frame, const Closure *closure, Arguments arguments) {
    check_recursion(e, closure, arguments);
    descend(e);
    *frame = (Frame){e->frame, closure, e->b.span, arguments};
    e->frame = frame;
}

Scope *enter_frame(Elaborator *e, Frame *frame, const Closure *closure, Arguments arguments) {
    const Function *function = closure->function;
    Value *values = match_arguments(e, function, arguments);
    push_frame(e, frame, closure, arguments);
    Scope *scope = scope_new(e, closure->scope);
    for (int i = 0; i < function->parameters.count; i++) {
        const Parameter *parameter = &function->parameters.items[i];
        if (values[i].kind == VALUE_UNBOUND)
            values[i] = evaluate(e, scope, parameter->fallback);
        if (parameter->type)
            check_type(e, parameter->name, evaluate(e, scope, parameter->type), values[i]);
        if (strcmp(parameter->name, "_") != 0)
            scope_bind(e, scope, parameter->name, values[i]);
    }
    e->b.span = frame->call;
    return scope;
}

void leave_frame(Elaborator *e, const Frame *frame) {
    e->frame = frame->caller;
    e->b.span = frame->call;
    e->depth--;
}

static Value call_builtin(Elaborator *e, const Closure *closure, Arguments arguments) {
    Frame frame;
    Values values = {0};
    if (closure->builtin->convention == TAKES_KEYWORDS) {
        push_frame(e, &frame, closure, arguments);
    } else {
        const Scope *scope = enter_frame(e, &frame, closure, arguments);
        FOR_EACH (variable, scope->variables)
            PUSH(e->c, values, (*variable)->value);
    }
    Value result = closure->builtin->run(e, values.items);
    leave_frame(e, &frame);
    return result;
}

static void note_activity(Elaborator *e, const Closure *closure) {
    bool is_library = closure->function->span.source->is_library;
    const Variable *self = scope_own(closure->scope, intern(&e->names, "self"));
    if (self && self->value.kind == VALUE_MODULE)
        enter_module(e, self->value.module, is_library);
    else if (is_library && strcmp(closure->function->name, "soft_update") == 0)
        e->activity = (Activity){{PHASE_SOFT_UPDATE}};
}

static Value call_function(Elaborator *e, Value callee, Arguments arguments) {
    const Closure *closure = callee.closure;
    if (closure->builtin)
        return call_builtin(e, closure, arguments);
    Frame frame;
    Scope *scope = enter_frame(e, &frame, closure, arguments);
    bool was_detaching = e->detach_params;
    e->detach_params |= callee.is_detached;
    Activity outer = e->activity;
    note_activity(e, closure);
    LibraryCall *noted = begin_library_call(e, closure->function, scope);
    Value result = run_block(e, scope, &closure->function->body, NULL);
    end_library_call(e, noted, result);
    e->activity = outer;
    e->detach_params = was_detaching;
    leave_frame(e, &frame);
    return result.kind == VALUE_UNBOUND ? NONE : result;
}

Value call_value(Elaborator *e, Value callee, Arguments arguments) {
    switch (callee.kind) {
    case VALUE_FUNCTION: return call_function(e, callee, arguments);
    case VALUE_MODULE: return call_module(e, callee.module, arguments);
    case VALUE_LAYER:
        match_arguments(e, callee.closure->function, arguments);
        return layer_blueprint(e, callee.closure, arguments);
    case VALUE_DTYPE:
        if (arguments.count != 1 || arguments.items[0].name)
            FAIL(e, "%s(x) converts one value", dtype_name(callee.dtype));
        return apply_cast(e, arguments.items[0].value, callee.dtype);
    case VALUE_BLUEPRINT:
        FAIL(e, "a module has state, so it must be declared before it is called: write `module "
                "name = ...` at the top level or in a layer");
    default: FAIL(e, "cannot call %s", describe(e, callee));
    }
}

Value call_with(Elaborator *e, Value callee, const Value *values, int count) {
    Arguments arguments = {0};
    for (int i = 0; i < count; i++)
        PUSH(e->c, arguments, (Argument){.value = values[i]});
    return call_value(e, callee, arguments);
}

Value call_library(Elaborator *e, const char *name, const Value *values, int count) {
    return call_with(e, scope_own(e->library, intern(&e->names, name))->value, values, count);
}

static _Noreturn void reject_method(Elaborator *e, Value self, const char *name) {
    Advice advice = {name, place_after(self)};
    for (int i = 0; self.kind == VALUE_RECORD && i < self.list->count; i++)
        advice_consider(&advice, self.list->fields[i]);
    if (self.kind != VALUE_MODULE)
        advice_consider_library(&advice, e->library);
    FAIL(e, "%s has no method '%s'%s", describe(e, self), name, advice_text(e->c, &advice));
}

/* `x.name(...)` on a tensor, a record or a string is the library's `name(x, ...)`. */
static Value evaluate_method(Elaborator *e, Scope *scope, const Expr *method,
                             Arguments *arguments) {
    const Span *span = e->b.span;
    Value self = evaluate(e, scope, method->first);
    e->b.span = span;
    bool is_own = self.kind == VALUE_RECORD ? record_field(self, method->name) != NULL
                                            : !is_numeric(self) && self.kind != VALUE_STRING;
    if (self.kind == VALUE_MODULE)
        is_own = module_has_attribute(self.module, method->name) ||
                 (strcmp(method->name, "parameters") != 0 &&
                  strcmp(method->name, "named_parameters") != 0);
    if (!is_own && !scope_own(e->library, method->name))
        reject_method(e, self, method->name);
    if (!is_own) {
        PUSH(e->c, *arguments, (Argument){.value = self});
        return scope_lookup(e, e->library, method->name);
    }
    Value own = get_attribute(e, self, method->name);
    if (own.kind == VALUE_STATE)
        reject_method(e, self, method->name);
    return own;
}

static void evaluate_argument(Elaborator *e, Scope *scope, const Expr *expr, bool is_place,
                              Arguments *arguments) {
    const char *name = expr->kind == EXPR_KEYWORD ? expr->name : NULL;
    if (!name && arguments->count && arguments->items[arguments->count - 1].name) {
        locate(e, &expr->span);
        FAIL(e, "an argument without a keyword cannot follow one with a keyword");
    }
    if (expr->kind != EXPR_SPREAD) {
        const Expr *value = name ? expr->first : expr;
        Value given = is_place ? evaluate_place(e, scope, value) : evaluate(e, scope, value);
        PUSH(e->c, *arguments, (Argument){name, given});
        return;
    }
    const List *items = items_of(e, evaluate(e, scope, expr->first));
    spend(e, items->count);
    for (int i = 0; i < items->count; i++)
        PUSH(e->c, *arguments, (Argument){.value = load(e, items->items[i])});
}

static void check_shadowing(Elaborator *e, const Expr *callee, Value value) {
    if (callee->kind == EXPR_NAME && is_numeric(value) && scope_own(e->library, callee->name))
        FAIL(e, "cannot call '%s', which is %s here and hides the library's %s; rename it",
             callee->name, describe(e, value), callee->name);
}

Value evaluate_call(Elaborator *e, Scope *scope, const Expr *call) {
    const Span *span = e->b.span;
    Arguments arguments = {0};
    Value callee = call->first->kind == EXPR_ATTRIBUTE
                       ? evaluate_method(e, scope, call->first, &arguments)
                       : evaluate(e, scope, call->first);
    check_shadowing(e, call->first, callee);
    const Builtin *builtin = callee.kind == VALUE_FUNCTION ? callee.closure->builtin : NULL;
    const char *purpose = e->random.purpose;
    FOR_EACH (item, call->items) {
        bool is_first = (*item)->kind == EXPR_KEYWORD ? strcmp((*item)->name, "state") == 0
                                                      : arguments.count == 0;
        bool is_place = is_first && builtin && builtin->convention == TAKES_PATH;
        evaluate_argument(e, scope, *item, is_place, &arguments);
    }
    e->random.purpose = purpose;
    e->b.span = span;
    return call_value(e, callee, arguments);
}
