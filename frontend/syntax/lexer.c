#include "frontend/syntax/lexer.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Longest first. */
static const char *const symbols[] = {
    "...", "**=", "//=", "**", "//", "==", "!=", "<=", ">=", "<<", ">>", "+=", "-=", "*=",
    "/=",  "%=",  "@=",  "&=", "|=", "^=", "+",  "-",  "*",  "/",  "%",  "@",  "&",  "|",
    "^",   "~",   "<",   ">",  "=",  "(",  ")",  "[",  "]",  "{",  "}",  ",",  ":",  "."};

static const char *const reserved_words[] = {"if",   "else", "elif",  "for", "in",   "return",
                                             "and",  "or",   "not",   "is",  "true", "false",
                                             "none", "True", "False", "None"};

/* Spellings from other languages, and what to write in their place. */
static const struct {
    const char *found, *advice;
} foreign_symbols[] = {
    {"&&", "write `and`, or `&` for each element"},   {"||", "write `or`, or `|` for each element"},
    {"->", "a function does not declare its result"}, {"/*", "a comment starts with `#`"},
    {"\"\"\"", "a comment starts with `#`"},
};

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_name_part(char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool starts_with(const char *text, const char *prefix) {
    return *text == *prefix && strncmp(text, prefix, strlen(prefix)) == 0;
}

bool is_word(const char *text) {
    const char *end = text;
    while (is_name_part(*end))
        end++;
    return end > text && !*end;
}

void lexer_init(Lexer *lexer, Names *names, const Source *source) {
    *lexer = (Lexer){names, source, source->text, source->text, .line = 1};
}

/* Takes the next `length` bytes as a token. */
static Token take(Lexer *lexer, TokenKind kind, size_t length) {
    Span span = {lexer->source, lexer->line, (int)(lexer->at - lexer->line_start) + 1, (int)length};
    Token token = {kind, span, intern_bytes(lexer->names, lexer->at, length)};
    lexer->at += length;
    return token;
}

static void start_line(Lexer *lexer, const char *start) {
    lexer->at = lexer->line_start = start;
    lexer->line++;
}

static bool newlines_matter(const Lexer *lexer) {
    return !lexer->bracket_count || *lexer->brackets[lexer->bracket_count - 1].text == '{';
}

static void skip_blanks(Lexer *lexer, bool skip_newlines) {
    for (;;) {
        const char *at = lexer->at;
        if (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\f')
            lexer->at++;
        else if (starts_with(at, "\xc2\xa0")) /* The no-break space of text from a web page. */
            lexer->at += 2;
        else if (*at == '#')
            lexer->at += strcspn(at, "\n");
        else if (*at == '\n' && skip_newlines)
            start_line(lexer, at + 1);
        else if (starts_with(at, "\\\n") || starts_with(at, "\\\r\n"))
            start_line(lexer, strchr(at, '\n') + 1);
        else
            return;
    }
}

static Token lex_name(Lexer *lexer) {
    size_t length = 0;
    while (is_name_part(lexer->at[length]))
        length++;
    Token token = take(lexer, TOKEN_NAME, length);
    if (length > MAX_NAME_LENGTH)
        fail_at(lexer->names->compiler, &token.span,
                "this name is too long: the limit is %d characters", MAX_NAME_LENGTH);
    for (int i = 0; i < COUNT(reserved_words); i++)
        if (starts_with(token.text, reserved_words[i]) && strlen(reserved_words[i]) == length)
            token.kind = TOKEN_SYMBOL;
    return token;
}

static size_t number_length(const char *text, bool is_hex) {
    size_t length = 0;
    for (;; length++) {
        char c = text[length];
        bool is_sign = (c == '+' || c == '-') && !is_hex && strchr("eE", text[length - 1]);
        if (!is_name_part(c) && c != '.' && !is_sign)
            return length;
    }
}

static Token lex_number(Lexer *lexer) {
    Compiler *c = lexer->names->compiler;
    bool is_hex = starts_with(lexer->at, "0x") || starts_with(lexer->at, "0X");
    bool follows_name = lexer->at > lexer->line_start && is_name_part(lexer->at[-1]);
    Token token = take(lexer, TOKEN_INT, number_length(lexer->at, is_hex));
    if (follows_name)
        fail_at(c, &token.span, "a numbered part is picked with brackets, as in actor[0].weight");
    char *digits = NEW_ARRAY(c, char, token.span.length + 1), *end = digits;
    for (const char *at = token.text; *at; at++)
        if (*at != '_' || !is_name_part(at[1]) || at[1] == '_')
            *end++ = *at;
    errno = 0;
    if (!is_hex && strpbrk(digits, ".eE")) {
        token.kind = TOKEN_FLOAT;
        token.number.f = strtod(digits, &end);
    } else {
        token.number.i = strtoll(digits, &end, is_hex ? 16 : 10);
    }
    if (*end)
        fail_at(c, &token.span, "'%.40s' is not a number", token.text);
    if (token.kind == TOKEN_INT ? errno == ERANGE : isinf(token.number.f))
        fail_at(c, &token.span, "this number is too large");
    return token;
}

static Token lex_string(Lexer *lexer) {
    size_t length = strcspn(lexer->at + 1, *lexer->at == '"' ? "\"\r\n" : "'\r\n");
    bool is_closed = lexer->at[1 + length] == *lexer->at;
    Token token = take(lexer, TOKEN_STRING, 1 + length + is_closed);
    if (!is_closed)
        fail_at(lexer->names->compiler, &token.span, "this string has no closing quote");
    if (length > MAX_STRING_LENGTH)
        fail_at(lexer->names->compiler, &token.span,
                "this string is too long: the limit is %d bytes", MAX_STRING_LENGTH);
    token.text = intern_bytes(lexer->names, token.text + 1, length);
    return token;
}

static void match_bracket(Lexer *lexer, const Token *token) {
    static const char openers[] = "([{", closers[] = ")]}";
    Compiler *c = lexer->names->compiler;
    if (strchr(openers, *token->text)) {
        if (lexer->bracket_count == MAX_NESTING)
            fail_at(c, &token->span, "brackets are nested too deeply: the limit is %d",
                    MAX_NESTING);
        lexer->brackets[lexer->bracket_count++] = *token;
    } else if (strchr(closers, *token->text)) {
        if (!lexer->bracket_count)
            fail_at(c, &token->span, "this '%s' closes nothing", token->text);
        const Token *open = &lexer->brackets[--lexer->bracket_count];
        if (strchr(openers, *open->text) - openers != strchr(closers, *token->text) - closers)
            fail_at(c, &open->span, "this '%s' is still open at the '%s' on line %d", open->text,
                    token->text, token->span.line);
    }
}

static _Noreturn void reject_character(Lexer *lexer) {
    Compiler *c = lexer->names->compiler;
    unsigned char byte = (unsigned char)*lexer->at;
    Token token = take(lexer, TOKEN_SYMBOL, 1);
    if (byte == '!')
        fail_at(c, &token.span, "unexpected '!'; write `not`, or `~` for each element");
    if (byte >= 0x80)
        fail_at(c, &token.span, "only comments and strings may hold characters outside ASCII");
    if (byte < ' ' || byte == 0x7f)
        fail_at(c, &token.span, "unexpected control character 0x%02x", byte);
    fail_at(c, &token.span, "unexpected '%c'", byte);
}

static Token lex_punctuation(Lexer *lexer) {
    for (int i = 0; i < COUNT(foreign_symbols); i++) {
        if (!starts_with(lexer->at, foreign_symbols[i].found))
            continue;
        Token token = take(lexer, TOKEN_SYMBOL, strlen(foreign_symbols[i].found));
        fail_at(lexer->names->compiler, &token.span, "unexpected '%s'; %s", token.text,
                foreign_symbols[i].advice);
    }
    if (*lexer->at == '"' || *lexer->at == '\'')
        return lex_string(lexer);
    for (int i = 0; i < COUNT(symbols); i++) {
        if (!starts_with(lexer->at, symbols[i]))
            continue;
        Token token = take(lexer, TOKEN_SYMBOL, strlen(symbols[i]));
        match_bracket(lexer, &token);
        return token;
    }
    reject_character(lexer);
}

Token lexer_next(Lexer *lexer) {
    skip_blanks(lexer, !newlines_matter(lexer));
    const char *at = lexer->at;
    if (!*at) {
        const Token *open = &lexer->brackets[lexer->bracket_count];
        if (lexer->bracket_count)
            fail_at(lexer->names->compiler, &open[-1].span, "this '%s' is never closed",
                    open[-1].text);
        return take(lexer, TOKEN_END, 0);
    }
    if (*at == '\n' || *at == ';') {
        Token token = take(lexer, TOKEN_NEWLINE, *at == ';');
        skip_blanks(lexer, true);
        return token;
    }
    if (is_digit(*at) || (*at == '.' && is_digit(at[1])))
        return lex_number(lexer);
    return is_name_part(*at) ? lex_name(lexer) : lex_punctuation(lexer);
}
