#include "base/text.h"

#include <stdio.h>
#include <string.h>

static char *reserve(Text *text, size_t extra) {
    size_t needed = text->size + extra + 1;
    if (needed > text->capacity) {
        text->capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
        char *data = compiler_alloc(text->compiler, text->capacity, 1);
        if (text->size)
            memcpy(data, text->data, text->size);
        text->data = data;
    }
    return text->data + text->size;
}

void text_append(Text *text, const void *bytes, size_t size) {
    char *end = reserve(text, size);
    if (size)
        memcpy(end, bytes, size);
    end[size] = '\0';
    text->size += size;
}

void text_vprintf(Text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int size = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (size <= 0)
        return;
    vsnprintf(reserve(text, (size_t)size), (size_t)size + 1, format, arguments);
    text->size += (size_t)size;
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

const char *string_format(Compiler *c, const char *format, ...) {
    Text text = {c};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return text_string(&text);
}
