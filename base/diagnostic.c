/* Renders errors: the place, the message, the source line with a caret, and the calls. */
#include "base/text.h"

#include <string.h>

enum { MAX_NOTES = 8, MAX_ECHOED_LINE = 400 };

const Span *span_in_user_source(const Span *span) {
    for (const Span *place = span; place; place = place->caller)
        if (!place->source->is_library)
            return place;
    return span;
}

const char *span_line(const Span *span) {
    const char *start = span->source->text;
    for (int line = 1; line < span->line && strchr(start, '\n'); line++)
        start = strchr(start, '\n') + 1;
    return start;
}

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static void echo_line(Text *out, const Span *span) {
    const char *line = span_line(span);
    int length = (int)strcspn(line, "\r\n");
    if (length > MAX_ECHOED_LINE)
        return;
    text_printf(out, "    %.*s\n    ", length, line);
    int start = span->column - 1;
    for (int i = 0; i < start && i < length; i++)
        if (!continues_character(line[i]))
            text_append(out, line[i] == '\t' ? "\t" : " ", 1);
    text_printf(out, "%s^", out->compiler->colour ? "\033[1;32m" : "");
    for (int i = start + 1; i < start + span->length && i < length; i++)
        if (!continues_character(line[i]))
            text_append(out, "~", 1);
    text_printf(out, "%s\n", out->compiler->colour ? "\033[0m" : "");
}

static void print_place(Text *out, const Span *span) {
    if (span)
        text_printf(out, "%s:%d:%d: ", span->source->path, span->line, span->column);
    else
        text_printf(out, "polc: ");
}

void fail_at(Compiler *c, const Span *span, const char *format, ...) {
    Text out = {c};
    const Span *place = span_in_user_source(span);
    print_place(&out, place);
    text_printf(&out, c->colour ? "\033[1;31merror:\033[0m " : "error: ");
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&out, format, arguments);
    va_end(arguments);
    text_printf(&out, "\n");
    if (place)
        echo_line(&out, place);
    for (int notes = 0; place && place->caller && notes < MAX_NOTES; notes++) {
        place = span_in_user_source(place->caller);
        print_place(&out, place);
        text_printf(&out, "note: called from here\n");
        echo_line(&out, place);
    }
    fail_with(c, text_string(&out));
}

void fail_internal(Compiler *c, const char *format, ...) {
    Text out = {c};
    text_printf(&out, "polc: internal error: ");
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&out, format, arguments);
    va_end(arguments);
    text_printf(&out, "\nThis is a fault in polc, not in the model. Please report it.\n");
    fail_with(c, text_string(&out));
}
