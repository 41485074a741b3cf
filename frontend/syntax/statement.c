/* Statements and declarations. The words that open a declaration are not reserved, so `layer` and
 * `init` are also free for use as names. */
#include "frontend/syntax/parser.h"

static const struct {
    const char *word;
    StatementKind kind;
} declarations[] = {
    {"const", STATEMENT_CONST},   {"param", STATEMENT_PARAM},         {"buffer", STATEMENT_BUFFER},
    {"module", STATEMENT_MODULE}, {"optimizer", STATEMENT_OPTIMIZER}, {"fn", STATEMENT_FN},
    {"layer", STATEMENT_LAYER},   {"entry", STATEMENT_ENTRY},         {"import", STATEMENT_IMPORT},
};

/* Words that open a statement in other languages, and what to write in their place. */
static const struct {
    const char *word, *advice;
} foreign_words[] = {
    {"def", "a function is declared with `fn name(args) { ... }`"},
    {"class", "a module's class is declared with `layer name(args) { ... }`"},
    {"while", "loop with `for i in range(n) { ... }` or with scan, and put an `if` in the body"},
    {"with", "stop gradients with detach(x)"},
    {"from", "write `import \"file.ir\"`"},
    {"let", "bind a name with `name = value`"},
    {"var", "bind a name with `name = value`"},
    {"assert", "write assert(condition, message)"},
    {"raise", "write error(message) or assert(condition, message)"},
    {"try", "an error ends the compilation or the call; test for its cause with `if`"},
    {"del", "a name needs no deleting"},
    {"global", "keep the value in a buffer, and write it with assign(state, value)"},
    {"nonlocal", "return the new value, or keep it in a buffer"},
    {"yield", "return a list, or give the values as the y of a scan"},
    {"match", "write `if ... { ... } else if ... { ... }`"},
};

static Statement *parse_statement(Parser *p);

static Statement *new_statement(Parser *p, StatementKind kind) {
    Statement *statement = NEW(p->compiler, Statement);
    *statement = (Statement){.kind = kind, .span = p->token.span};
    return statement;
}

static bool at_statement_end(const Parser *p) {
    return p->token.kind == TOKEN_NEWLINE || p->token.kind == TOKEN_END || token_is(&p->token, "}");
}

/* Skips a line break that stands before `text`. */
static bool continues_with(Parser *p, const char *text) {
    if (p->token.kind == TOKEN_NEWLINE && token_is(&p->next, text))
        parser_advance(p);
    return token_is(&p->token, text);
}

static bool may_return(const Statements *statements) {
    FOR_EACH (statement, *statements)
        if ((*statement)->may_return)
            return true;
    return false;
}

static _Noreturn void reject_rest_of_line(const Parser *p, const Token *first) {
    for (int i = 0; i < COUNT(foreign_words); i++)
        if (token_is(first, foreign_words[i].word))
            fail_at(p->compiler, &first->span, "there is no '%s' statement in this language; %s",
                    foreign_words[i].word, foreign_words[i].advice);
    if (token_is(&p->token, ":"))
        parser_fail(p, "the end of the line (only state and inputs have a declared type)");
    parser_fail(p, "the end of the line");
}

/* statements = (statement? newline)* statement? */
static Statements parse_statements(Parser *p) {
    Statements statements = {0};
    for (;;) {
        while (p->token.kind == TOKEN_NEWLINE)
            parser_advance(p);
        if (at_statement_end(p))
            return statements;
        Token first = p->token;
        PUSH(p->compiler, statements, parse_statement(p));
        if (!at_statement_end(p))
            reject_rest_of_line(p, &first);
    }
}

/* block = "{" statements "}" */
static Statements parse_block(Parser *p) {
    if (token_is(&p->token, ":"))
        fail_at(p->compiler, &p->token.span, "a block goes in braces, { ... }, with no colon");
    continues_with(p, "{");
    parser_expect(p, "{");
    Statements statements = parse_statements(p);
    parser_expect(p, "}");
    return statements;
}

/* parameter = "*"? name (":" expression)? ("=" expression)? */
static Parameter parse_parameter(Parser *p) {
    bool is_rest = parser_accept(p, "*");
    Token name = parser_expect_name(p);
    Parameter parameter = {name.text, name.span, .is_rest = is_rest};
    if (parser_accept(p, ":"))
        parameter.type = parse_expression(p);
    if (parser_accept(p, "="))
        parameter.fallback = parse_expression(p);
    return parameter;
}

/* function = name "(" parameters ")" block */
static Function *parse_function(Parser *p) {
    Token name = parser_expect_name(p);
    Function *function = NEW(p->compiler, Function);
    *function = (Function){.name = name.text, .span = name.span};
    Table seen = {0};
    parser_expect(p, "(");
    while (!parser_accept(p, ")")) {
        Parameter parameter = parse_parameter(p);
        if (table_get(&seen, parameter.name) && parameter.name != intern(p->lexer.names, "_"))
            fail_at(p->compiler, &parameter.span, "%s already has an argument named '%s'",
                    name.text, parameter.name);
        table_set(p->compiler, &seen, parameter.name, function);
        PUSH(p->compiler, function->parameters, parameter);
        if (!token_is(&p->token, ")") && !parser_accept(p, ","))
            parser_fail(p, "',' or ')'");
    }
    function->is_builtin = name.span.source->is_library && at_statement_end(p);
    if (!function->is_builtin)
        function->body = parse_block(p);
    return function;
}

/* variable = (name | string_expression) (":" expression)? "=" expressions */
static void parse_variable(Parser *p, Statement *statement) {
    bool is_state = statement->kind == STATEMENT_PARAM || statement->kind == STATEMENT_BUFFER;
    if (p->token.kind == TOKEN_STRING && statement->kind != STATEMENT_CONST) {
        statement->target = parse_expression(p);
    } else {
        Token name = parser_expect_name(p);
        statement->target = new_expr(p, EXPR_NAME, name.span);
        statement->target->name = name.text;
    }
    statement->span = statement->target->span;
    if (is_state && parser_accept(p, ":"))
        statement->type = parse_expression(p);
    if (is_state && at_statement_end(p))
        parser_fail(p, "'=' and an initial value");
    parser_expect(p, "=");
    statement->value = parse_expressions(p);
}

/* declaration = ("fn" | "layer" | "entry") function | "import" string | word variable */
static Statement *parse_declaration(Parser *p, StatementKind kind) {
    Statement *statement = new_statement(p, kind);
    parser_advance(p);
    if (kind == STATEMENT_FN || kind == STATEMENT_LAYER || kind == STATEMENT_ENTRY) {
        statement->function = parse_function(p);
        statement->span = statement->function->span;
    } else if (kind == STATEMENT_IMPORT) {
        if (p->token.kind != TOKEN_STRING)
            parser_fail(p, "a file name in quotes (the library needs no import)");
        statement->span = p->token.span;
        statement->value = parse_expression(p);
    } else {
        parse_variable(p, statement);
    }
    return statement;
}

/* if = "if" expression block ("else" (if | block) | "elif" ...)? */
static Statement *parse_if(Parser *p) {
    parser_descend(p);
    parser_advance(p);
    Statement *statement = new_statement(p, STATEMENT_IF);
    statement->value = parse_expression(p);
    statement->body = parse_block(p);
    bool has_else = continues_with(p, "else") && parser_accept(p, "else");
    if (has_else ? token_is(&p->token, "if") : continues_with(p, "elif"))
        PUSH(p->compiler, statement->otherwise, parse_if(p));
    else if (has_else)
        statement->otherwise = parse_block(p);
    statement->may_return = may_return(&statement->body) || may_return(&statement->otherwise);
    p->depth--;
    return statement;
}

/* for = "for" loop_target "in" expression block */
static Statement *parse_for(Parser *p) {
    Statement *statement = new_statement(p, STATEMENT_FOR);
    parser_advance(p);
    statement->target = parse_loop_target(p);
    parser_expect(p, "in");
    statement->value = parse_expression(p);
    statement->body = parse_block(p);
    statement->may_return = may_return(&statement->body);
    return statement;
}

/* return = "return" expressions? */
static Statement *parse_return(Parser *p) {
    Statement *statement = new_statement(p, STATEMENT_RETURN);
    parser_advance(p);
    statement->may_return = true;
    if (!at_statement_end(p))
        statement->value = parse_expressions(p);
    return statement;
}

/* simple = expressions (("=" | "+=" | ...) expressions)? */
static Statement *parse_simple(Parser *p) {
    Statement *statement = new_statement(p, STATEMENT_EXPRESSION);
    statement->value = parse_expressions(p);
    Operator op;
    bool is_augmented = is_augmented_assignment(&p->token, &op);
    if (!is_augmented && !token_is(&p->token, "="))
        return statement;
    Span sign = parser_advance(p).span;
    statement->kind = STATEMENT_ASSIGN;
    statement->target = statement->value;
    check_target(p, statement->target);
    statement->value = parse_expressions(p);
    if (is_augmented) {
        Expr *combined = new_expr(p, EXPR_BINARY, sign);
        combined->op = op;
        combined->first = statement->target;
        combined->second = statement->value;
        statement->value = combined;
    }
    return statement;
}

/* statement = if | for | return | "init" block | declaration | simple */
static Statement *parse_statement(Parser *p) {
    if (token_is(&p->token, "if"))
        return parse_if(p);
    if (token_is(&p->token, "for"))
        return parse_for(p);
    if (token_is(&p->token, "return"))
        return parse_return(p);
    if (token_is(&p->token, "init") && (token_is(&p->next, "{") || p->next.kind == TOKEN_NEWLINE)) {
        Statement *statement = new_statement(p, STATEMENT_INIT);
        parser_advance(p);
        statement->body = parse_block(p);
        return statement;
    }
    if (p->next.kind != TOKEN_NAME && p->next.kind != TOKEN_STRING)
        return parse_simple(p);
    for (int i = 0; i < COUNT(declarations); i++)
        if (token_is(&p->token, declarations[i].word))
            return parse_declaration(p, declarations[i].kind);
    return parse_simple(p);
}

Statements parse_file(Names *names, const Source *source) {
    Parser *p = NEW(names->compiler, Parser);
    parser_init(p, names, source);
    return parse_statements(p);
}
