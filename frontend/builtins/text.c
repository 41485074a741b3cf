/* Builtins on strings, and those that show a message: errors, assertions and print. */
#include "frontend/builtins/builtin.h"

#include <string.h>

static const char *as_text(Elaborator *e, Value value) {
    return value.kind == VALUE_STRING ? value.text : describe(e, value);
}

static Value str(Elaborator *e, const Value *args) {
    return string_value(e, as_text(e, args[0]));
}

static Value characters(Elaborator *e, const Value *args) {
    Values items = {0};
    for (const char *at = expect_string(e, args[0], "the text"); *at; at++)
        PUSH(e->c, items, string_value(e, (char[]){*at, 0}));
    return list_value(e, items.items, items.count);
}

static Value startswith(Elaborator *e, const Value *args) {
    const char *text = expect_string(e, args[0], "the text");
    const char *prefix = expect_string(e, args[1], "the prefix");
    return bool_value(strncmp(text, prefix, strlen(prefix)) == 0);
}

static Value endswith(Elaborator *e, const Value *args) {
    const char *text = expect_string(e, args[0], "the text");
    const char *suffix = expect_string(e, args[1], "the suffix");
    size_t length = strlen(text), tail = strlen(suffix);
    return bool_value(tail <= length && strcmp(text + length - tail, suffix) == 0);
}

static Value error(Elaborator *e, const Value *args) {
    Text message = {e->c};
    for (int i = 0; i < args[0].list->count; i++)
        text_printf(&message, "%s", as_text(e, args[0].list->items[i]));
    FAIL(e, "%s", text_string(&message));
}

static Value assert_true(Elaborator *e, const Value *args) {
    if (is_numeric(args[0]) && !is_number(args[0]))
        build_require(&e->b, to_node(e, apply_cast(e, args[0], BOOL)), FAULT_ASSERTION,
                      as_text(e, args[1]));
    else if (!expect_truth(e, args[0], "what is asserted"))
        FAIL(e, "%s", as_text(e, args[1]));
    return NONE;
}

typedef struct {
    Text message;
    Nodes inputs;
} Line;

static void add_to_line(Elaborator *e, Line *line, Value value) {
    if (has_items(value)) {
        const List *list = value.list;
        text_printf(&line->message, "%s", list->fields ? "record(" : "[");
        for (int i = 0; i < list->count; i++) {
            text_printf(&line->message, "%s%s%s", i ? ", " : "",
                        list->fields ? list->fields[i] : "", list->fields ? "=" : "");
            add_to_line(e, line, list->items[i]);
        }
        text_printf(&line->message, "%s", list->fields ? ")" : "]");
    } else if (is_numeric(value) && !is_number(value)) {
        text_printf(&line->message, PRINTED_VALUE);
        PUSH(e->c, line->inputs, to_node(e, value));
    } else if (strstr(as_text(e, value), PRINTED_VALUE)) {
        FAIL(e, "print cannot show the control character in this string");
    } else {
        text_printf(&line->message, "%s", as_text(e, value));
    }
}

static Value print(Elaborator *e, const Value *args) {
    Line line = {{e->c}};
    PUSH(e->c, line.inputs, to_node(e, bool_value(true)));
    for (int i = 0; i < args[0].list->count; i++) {
        text_printf(&line.message, "%s", i ? " " : "");
        add_to_line(e, &line, args[0].list->items[i]);
    }
    if (!e->options->is_silent)
        build_print(&e->b, line.inputs.items, line.inputs.count, text_string(&line.message));
    return NONE;
}

const Builtin text_builtins[] = {
    {"str", str},
    {"_characters", characters},
    {"startswith", startswith},
    {"endswith", endswith},
    {"error", error},
    {"assert", assert_true},
    {"print", print},
    {NULL},
};
