#include "tests/device/ptx/lexer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool is_in_word(char byte) {
    return isalnum((unsigned char)byte) || byte == '_' || byte == '.' || byte == '%' || byte == '$';
}

static const char *skip_blanks(Lexer *lexer, const char *at) {
    for (;;) {
        if (isspace((unsigned char)*at))
            lexer->line += *at++ == '\n';
        else if (at[0] == '/' && at[1] == '/')
            at += strcspn(at, "\n");
        else
            return at;
    }
}

static void advance(Lexer *lexer) {
    const char *start = skip_blanks(lexer, lexer->token.start + lexer->token.length);
    const char *end = start;
    while (is_in_word(*end))
        end++;
    if (end == start && *end)
        end++;
    lexer->token = (Word){start, (int)(end - start)};
}

Lexer lexer_start(Compiler *c, const Source *source) {
    Lexer lexer = {c, source, {source->text, 0}, 1};
    advance(&lexer);
    return lexer;
}

Word lexer_take(Lexer *lexer) {
    Word token = lexer->token;
    if (token.length == 0)
        lexer_fail(lexer, "the text ends too early", token);
    advance(lexer);
    return token;
}

bool lexer_accept(Lexer *lexer, const char *text) {
    if (!word_is(lexer->token, text))
        return false;
    advance(lexer);
    return true;
}

void lexer_expect(Lexer *lexer, const char *text) {
    if (!lexer_accept(lexer, text))
        lexer_fail(lexer, "unexpected", lexer->token);
}

bool lexer_at_number(const Lexer *lexer) {
    return isdigit((unsigned char)*lexer->token.start) || *lexer->token.start == '-';
}

int64_t lexer_take_number(Lexer *lexer) {
    bool is_negative = lexer_accept(lexer, "-");
    Word word = lexer_take(lexer), digits = word;
    bool is_float = word_drop(&digits, "0f") || word_drop(&digits, "0d");
    char *end;
    uint64_t value = strtoull(digits.start, &end, is_float ? 16 : 0);
    if (end + (*end == 'U') != word.start + word.length || (is_float && is_negative))
        lexer_fail(lexer, "unknown number", word);
    return (int64_t)(is_negative ? -value : value);
}

void lexer_fail(const Lexer *lexer, const char *problem, Word word) {
    Span span = {lexer->source, 1, 1, word.length};
    for (const char *at = lexer->source->text; at < word.start; at++) {
        span.line += *at == '\n';
        span.column = *at == '\n' ? 1 : span.column + 1;
    }
    fail_at(lexer->compiler, &span, "%s '%.*s'", problem, word.length, word.start);
}

bool word_is(Word word, const char *text) {
    return *word.start == *text ? word_drop(&word, text) && word.length == 0
                                : word.length == 0 && !*text;
}

bool words_equal(Word a, Word b) {
    return a.length == b.length && memcmp(a.start, b.start, (size_t)a.length) == 0;
}

bool word_drop(Word *word, const char *prefix) {
    int length = 0;
    for (; prefix[length]; length++)
        if (length == word->length || word->start[length] != prefix[length])
            return false;
    *word = (Word){word->start + length, word->length - length};
    return true;
}
