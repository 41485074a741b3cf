/* What the parsers of expressions and of statements share. */
#ifndef POLC_FRONTEND_SYNTAX_PARSER_H
#define POLC_FRONTEND_SYNTAX_PARSER_H

#include "frontend/syntax/lexer.h"
#include "frontend/syntax/syntax.h"

typedef struct {
    Compiler *compiler;
    Lexer lexer;
    Token token, next;
    int depth;
} Parser;

void parser_init(Parser *p, Names *names, const Source *source);
/* Returns the current token, and moves on. */
Token parser_advance(Parser *p);
/* Whether the token is that symbol or name. */
bool token_is(const Token *token, const char *text);
bool parser_accept(Parser *p, const char *text);
void parser_expect(Parser *p, const char *text);
Token parser_expect_name(Parser *p);
_Noreturn void parser_fail(const Parser *p, const char *wanted);
/* Counts a level of recursion, which the caller takes off `depth` again. */
void parser_descend(Parser *p);

Expr *new_expr(Parser *p, ExprKind kind, Span span);
Expr *parse_expression(Parser *p);
/* An expression, or several with commas between them, which make a list. */
Expr *parse_expressions(Parser *p);
/* The names that a `for` binds. */
Expr *parse_loop_target(Parser *p);
/* Fails unless the expression is a name, a part of one, or a list of targets. */
void check_target(const Parser *p, const Expr *target);
/* For `+=` and its like: whether the token is one, and its operator. */
bool is_augmented_assignment(const Token *token, Operator *out_op);

#endif
