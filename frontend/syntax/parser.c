#include "frontend/syntax/parser.h"

#include "base/text.h"

#include <string.h>

void parser_init(Parser *p, Names *names, const Source *source) {
    *p = (Parser){.compiler = names->compiler};
    lexer_init(&p->lexer, names, source);
    p->token = lexer_next(&p->lexer);
    p->next = lexer_next(&p->lexer);
}

Token parser_advance(Parser *p) {
    Token taken = p->token;
    p->token = p->next;
    p->next = lexer_next(&p->lexer);
    return taken;
}

bool token_is(const Token *token, const char *text) {
    return (token->kind == TOKEN_SYMBOL || token->kind == TOKEN_NAME) && *token->text == *text &&
           strcmp(token->text, text) == 0;
}

bool parser_accept(Parser *p, const char *text) {
    if (!token_is(&p->token, text))
        return false;
    parser_advance(p);
    return true;
}

void parser_fail(const Parser *p, const char *wanted) {
    const char *found = string_format(p->compiler, "'%.40s'", p->token.text);
    if (p->token.kind == TOKEN_END)
        found = "the end of the file";
    else if (p->token.kind == TOKEN_NEWLINE && !*p->token.text)
        found = "the end of the line";
    else if (p->token.kind == TOKEN_STRING)
        found = "a string";
    fail_at(p->compiler, &p->token.span, "expected %s, found %s", wanted, found);
}

void parser_expect(Parser *p, const char *text) {
    if (!parser_accept(p, text))
        parser_fail(p, string_format(p->compiler, "'%s'", text));
}

Token parser_expect_name(Parser *p) {
    if (p->token.kind != TOKEN_NAME)
        parser_fail(p, "a name");
    return parser_advance(p);
}

void parser_descend(Parser *p) {
    if (++p->depth > MAX_EVALUATION_DEPTH)
        fail_at(p->compiler, &p->token.span, "this is nested too deeply: the limit is %d",
                MAX_EVALUATION_DEPTH);
}
