/* One compilation: its memory, its diagnostics and its way out on an error. */
#ifndef POLC_BASE_COMPILER_H
#define POLC_BASE_COMPILER_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

typedef struct Source {
    const char *path;
    const char *text; /* NUL-terminated. */
    size_t size;
    bool is_library; /* Built into polc. Errors there are reported at the user's call. */
} Source;

typedef enum {
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_OPTIMIZER,
    PHASE_SOFT_UPDATE,
    PHASE_COUNT
} WorkPhase;

/* What some code is for. It only labels timings. */
typedef struct {
    WorkPhase phase;
    const char *module; /* Interned; or NULL, outside any. */
} Purpose;

/* A place in the source, and the chain of calls that led there. NULL means nowhere. */
typedef struct Span {
    const Source *source;
    int line, column, length; /* Line and column count from 1; column and length are in bytes. */
    const struct Span *caller;
    const char *function; /* The function that contains this place, or NULL at the top level. */
    Purpose work;
} Span;

typedef struct Chunk Chunk;

/* Not thread-safe. Everything allocated from it lives until compiler_free. */
typedef struct Compiler {
    Chunk *chunks;
    size_t allocated, memory_limit;
    jmp_buf *on_error;
    bool colour;       /* Whether diagnostics use terminal colours. */
    const char *error; /* The rendered diagnostic, once compiler_try has returned false. */
} Compiler;

void compiler_init(Compiler *c);
void compiler_free(Compiler *c);

/* Runs `work`, and returns false if it fails. Whatever may fail or allocate runs under this, and
 * holds nothing but the compiler's memory across such calls. */
bool compiler_try(Compiler *c, void (*work)(Compiler *c, void *context), void *context);

/* Zeroed memory, aligned for any type. */
__attribute__((returns_nonnull)) void *compiler_alloc(Compiler *c, size_t count, size_t size);
__attribute__((returns_nonnull)) void *compiler_copy(Compiler *c, const void *items, size_t count,
                                                     size_t size);
#define NEW(c, type) ((type *)compiler_alloc(c, 1, sizeof(type)))
#define NEW_ARRAY(c, type, count) ((type *)compiler_alloc(c, (size_t)(count), sizeof(type)))
#define COPY_ARRAY(c, items, count) compiler_copy(c, items, (size_t)(count), sizeof *(items))

/* Reports the user's error as `file:line:col: error: ...`, with the source line and a caret. */
_Noreturn void fail_at(Compiler *c, const Span *span, const char *format, ...) PRINTF(3, 4);
/* Reports a broken invariant, which is polc's own fault. */
_Noreturn void fail_internal(Compiler *c, const char *format, ...) PRINTF(2, 3);
/* Passes on a diagnostic that is already rendered. */
_Noreturn void fail_with(Compiler *c, const char *diagnostic);

/* The innermost place of the chain that is in the user's own source; failing that, `span`. */
const Span *span_in_user_source(const Span *span);
/* Its source, from the start of its line on. */
const char *span_line(const Span *span);

#endif
