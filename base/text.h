/* Strings in the compiler's memory. */
#ifndef POLC_BASE_TEXT_H
#define POLC_BASE_TEXT_H

#include "base/compiler.h"

/* A string under construction. Start one with `Text text = {c};`. */
typedef struct Text {
    Compiler *compiler;
    char *data;
    size_t size, capacity;
} Text;

void text_append(Text *text, const void *bytes, size_t size);
void text_printf(Text *text, const char *format, ...) PRINTF(2, 3);
void text_vprintf(Text *text, const char *format, va_list arguments) PRINTF(2, 0);
/* The text so far, NUL-terminated, and good until the next append. */
const char *text_string(const Text *text);

const char *string_format(Compiler *c, const char *format, ...) PRINTF(2, 3);

#endif
