/* PTX tokens. A word takes in its dots, so `ld.global.f32` and `%tid.x` are one each. */
#ifndef POLC_TESTS_DEVICE_PTX_LEXER_H
#define POLC_TESTS_DEVICE_PTX_LEXER_H

#include "base/compiler.h"

typedef struct {
    const char *start;
    int length; /* 0 at the end of the text. */
} Word;

/* A copy of this can be resumed later. */
typedef struct {
    Compiler *compiler;
    const Source *source;
    Word token;
    int line;
} Lexer;

Lexer lexer_start(Compiler *c, const Source *source);
Word lexer_take(Lexer *lexer);
bool lexer_accept(Lexer *lexer, const char *text);
void lexer_expect(Lexer *lexer, const char *text);
bool lexer_at_number(const Lexer *lexer);
/* An integer, or the bits of a float written as 0f... or 0d... */
int64_t lexer_take_number(Lexer *lexer);
_Noreturn void lexer_fail(const Lexer *lexer, const char *problem, Word word);

bool word_is(Word word, const char *text);
bool words_equal(Word a, Word b);
/* If `word` starts with `prefix`, drops it and returns true. */
bool word_drop(Word *word, const char *prefix);

#endif
