/* Lines, names, literals and comments. */
#include "codegen/c/printer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void PRINTF(2, 0) start_line(Printer *p, const char *format, va_list arguments) {
    text_printf(&p->code, "%*s", 4 * p->depth, "");
    text_vprintf(&p->code, format, arguments);
}

void print_line(Printer *p, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    start_line(p, format, arguments);
    va_end(arguments);
    text_printf(&p->code, "\n");
}

void open_block(Printer *p, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    start_line(p, format, arguments);
    va_end(arguments);
    text_printf(&p->code, " {\n");
    p->depth++;
    p->operations++;
}

void open_loop(Printer *p, const char *variable, const char *limit) {
    p->variables++;
    open_block(p, "for (int %s = 0; %s < %s; %s++)", variable, variable, limit, variable);
}

void close_blocks(Printer *p, int depth) {
    while (p->depth > depth) {
        p->depth--;
        print_line(p, "}");
    }
}

const char *local_name(Printer *p, const char *format, ...) {
    Text name = {p->compiler};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&name, format, arguments);
    va_end(arguments);
    return unclaimed_identifier(&p->names, text_string(&name));
}

const char *number_text(Compiler *c, int64_t number) {
    return string_format(c, "%" PRId64, number);
}

const char *size_text(const Printer *p, Dim dim) {
    if (!dim.bound)
        return number_text(p->compiler, dim.size);
    int64_t factor = dim.size / p->frozen->entry->bounds.items[dim.bound - 1].limit;
    const char *bound = p->bounds[dim.bound - 1];
    return factor == 1 ? bound : string_format(p->compiler, "%" PRId64 " * %s", factor, bound);
}

/* With no more digits than it takes to get the same float back, give or take one. */
static const char *float_text(Compiler *c, float value) {
    if (!isfinite(value))
        return isnan(value) ? "NAN" : value < 0 ? "-INFINITY" : "INFINITY";
    char digits[32];
    snprintf(digits, sizeof digits, "%.*g", FLT_DIG + 1, (double)value);
    if (strtof(digits, NULL) != value)
        snprintf(digits, sizeof digits, "%.*g", FLT_DECIMAL_DIG, (double)value);
    return string_format(c, "%s%sf", digits, strpbrk(digits, ".e") ? "" : ".0");
}

const char *literal_text(Compiler *c, Dtype dtype, Scalar value) {
    if (is_float(dtype))
        return float_text(c, (float)value.f);
    if (dtype == BOOL)
        return value.i ? "true" : "false";
    if (value.i >= -INT32_MAX && value.i <= INT32_MAX)
        return number_text(c, value.i);
    if (value.i == INT64_MIN)
        return "INT64_MIN";
    return string_format(c, "%sINT64_C(%lld)", value.i < 0 ? "-" : "", llabs(value.i));
}

static bool is_printable(char byte) {
    return byte >= ' ' && byte <= '~';
}

const char *string_literal(Compiler *c, const char *text) {
    enum { LONGEST = 400 }; /* Compilers need take no more than 509 characters. */
    Text out = {c};
    for (const char *at = text; *at && at < text + LONGEST; at++) {
        if (is_printable(*at))
            text_printf(&out, "%s%c", strchr("\"\\?", *at) ? "\\" : "", *at);
        else
            text_printf(&out, "\\%03o", (unsigned char)*at);
    }
    return string_format(c, "\"%s\"", text_string(&out));
}

const char *comment_text(Compiler *c, const char *text) {
    Text out = {c};
    for (const char *at = text; *at; at++) {
        bool needs_gap = !strncmp(at, "*/", 2) || !strncmp(at, "/*", 2) || !strncmp(at, "??", 2);
        text_printf(&out, "%c%s", is_printable(*at) ? *at : '.', needs_gap ? " " : "");
    }
    return text_string(&out);
}

const char *place_text(Compiler *c, const Span *span) {
    span = span_in_user_source(span);
    return span ? string_format(c, "%s:%d", basename(span->source->path), span->line) : "polc";
}
