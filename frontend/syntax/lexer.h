/* Source text as tokens. */
#ifndef POLC_FRONTEND_SYNTAX_LEXER_H
#define POLC_FRONTEND_SYNTAX_LEXER_H

#include "frontend/syntax/source_limits.h"
#include "frontend/syntax/table.h"
#include "ir/type.h"

typedef enum {
    TOKEN_END,
    TOKEN_NEWLINE, /* One or more of them, or a semicolon. */
    TOKEN_NAME,
    TOKEN_SYMBOL, /* Punctuation, or a reserved word. */
    TOKEN_INT,
    TOKEN_FLOAT,
    TOKEN_STRING,
} TokenKind;

typedef struct {
    TokenKind kind;
    Span span;
    const char *text; /* Interned: a name, a symbol or the contents of a string. */
    Scalar number;
} Token;

typedef struct {
    Names *names;
    const Source *source;
    const char *at, *line_start;
    int line;
    Token brackets[MAX_NESTING]; /* Those still open. */
    int bracket_count;
} Lexer;

void lexer_init(Lexer *lexer, Names *names, const Source *source);
/* Fails on text that is no token, and on brackets that do not pair up. */
Token lexer_next(Lexer *lexer);
/* Whether the text is letters, digits and underscores. */
bool is_word(const char *text);

#endif
