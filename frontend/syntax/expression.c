/* Expressions, with Python's operators and precedence. */
#include "frontend/syntax/parser.h"

#include <string.h>

typedef enum {
    LEVEL_OR = 1,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_COMPARISON,
    LEVEL_BIT_OR,
    LEVEL_BIT_XOR,
    LEVEL_BIT_AND,
    LEVEL_SHIFT,
    LEVEL_SUM,
    LEVEL_PRODUCT,
    LEVEL_UNARY,
    LEVEL_POWER,
} Level;

static const struct {
    const char *symbol;
    Level level;
} operators[] = {
    [OPERATOR_ADD] = {"+", LEVEL_SUM},
    [OPERATOR_SUBTRACT] = {"-", LEVEL_SUM},
    [OPERATOR_MULTIPLY] = {"*", LEVEL_PRODUCT},
    [OPERATOR_DIVIDE] = {"/", LEVEL_PRODUCT},
    [OPERATOR_FLOOR_DIVIDE] = {"//", LEVEL_PRODUCT},
    [OPERATOR_MODULO] = {"%", LEVEL_PRODUCT},
    [OPERATOR_POWER] = {"**", LEVEL_POWER},
    [OPERATOR_MATMUL] = {"@", LEVEL_PRODUCT},
    [OPERATOR_BIT_AND] = {"&", LEVEL_BIT_AND},
    [OPERATOR_BIT_OR] = {"|", LEVEL_BIT_OR},
    [OPERATOR_BIT_XOR] = {"^", LEVEL_BIT_XOR},
    [OPERATOR_SHIFT_LEFT] = {"<<", LEVEL_SHIFT},
    [OPERATOR_SHIFT_RIGHT] = {">>", LEVEL_SHIFT},
    [OPERATOR_EQUAL] = {"==", LEVEL_COMPARISON},
    [OPERATOR_NOT_EQUAL] = {"!=", LEVEL_COMPARISON},
    [OPERATOR_LESS] = {"<", LEVEL_COMPARISON},
    [OPERATOR_LESS_EQUAL] = {"<=", LEVEL_COMPARISON},
    [OPERATOR_GREATER] = {">", LEVEL_COMPARISON},
    [OPERATOR_GREATER_EQUAL] = {">=", LEVEL_COMPARISON},
    [OPERATOR_IS] = {"is", LEVEL_COMPARISON},
    [OPERATOR_IN] = {"in", LEVEL_COMPARISON},
    [OPERATOR_AND] = {"and", LEVEL_AND},
    [OPERATOR_OR] = {"or", LEVEL_OR},
    [OPERATOR_NOT] = {"not", LEVEL_NOT},
    [OPERATOR_NEGATE] = {"-", LEVEL_UNARY},
    [OPERATOR_INVERT] = {"~", LEVEL_UNARY},
};

/* Symbols that open an expression in Python, and what to write in their place. */
static const struct {
    const char *symbol, *advice;
} foreign_openers[] = {
    {"{", "there are no dicts or sets; write record(a=1, b=x), or a list"},
    {"**", "keywords cannot be spread; name each, as in f(a=r.a)"},
    {"@", "there are no decorators; an `entry` is what is compiled"},
    {"//", "a comment starts with `#`"},
};

static Expr *parse_operators(Parser *p, Level lowest);

const char *operator_symbol(Operator op) {
    return operators[op].symbol;
}

bool is_augmented_assignment(const Token *token, Operator *out_op) {
    for (Operator op = OPERATOR_ADD; token->kind == TOKEN_SYMBOL && op <= OPERATOR_BIT_XOR; op++) {
        size_t length = strlen(operators[op].symbol);
        if (strncmp(token->text, operators[op].symbol, length) == 0 &&
            strcmp(token->text + length, "=") == 0) {
            *out_op = op;
            return true;
        }
    }
    return false;
}

Expr *new_expr(Parser *p, ExprKind kind, Span span) {
    Expr *expr = NEW(p->compiler, Expr);
    *expr = (Expr){.kind = kind, .span = span};
    return expr;
}

static Expr *take_leaf(Parser *p, ExprKind kind) {
    Token token = parser_advance(p);
    Expr *expr = new_expr(p, kind, token.span);
    expr->name = token.text;
    expr->number = token.number;
    return expr;
}

static Expr *new_unary(Parser *p, Operator op, Span span, Expr *operand) {
    Expr *expr = new_expr(p, EXPR_UNARY, span);
    expr->op = op;
    expr->first = operand;
    return expr;
}

void check_target(const Parser *p, const Expr *target) {
    const Expr *root = target;
    while (root->kind == EXPR_SUBSCRIPT || root->kind == EXPR_ATTRIBUTE)
        root = root->first;
    if (root->kind == EXPR_NAME)
        return;
    if (target->kind != EXPR_LIST)
        fail_at(p->compiler, &target->span, "only a name, or a part of one, can be bound");
    FOR_EACH (item, target->items)
        check_target(p, *item);
}

/* item = "*" expression | expression */
static Expr *parse_item(Parser *p) {
    if (!token_is(&p->token, "*"))
        return parse_expression(p);
    Expr *spread = take_leaf(p, EXPR_SPREAD);
    spread->first = parse_expression(p);
    return spread;
}

/* Items with commas between them and perhaps after them, up to and including `closer`. */
static void parse_items(Parser *p, Exprs *items, Expr *(*parse)(Parser *), const char *closer) {
    while (!parser_accept(p, closer)) {
        PUSH(p->compiler, *items, parse(p));
        if (!token_is(&p->token, closer) && !parser_accept(p, ","))
            parser_fail(p, *closer == ')' ? "',' or ')'" : "',' or ']'");
    }
}

/* loop_target = sum ("," sum)* */
Expr *parse_loop_target(Parser *p) {
    Expr *target = parse_operators(p, LEVEL_SUM);
    if (token_is(&p->token, ",")) {
        Expr *list = new_expr(p, EXPR_LIST, target->span);
        PUSH(p->compiler, list->items, target);
        while (parser_accept(p, ","))
            PUSH(p->compiler, list->items, parse_operators(p, LEVEL_SUM));
        target = list;
    }
    check_target(p, target);
    return target;
}

/* comprehension = expression "for" loop_target "in" operators ("if" operators)? */
static Expr *parse_comprehension(Parser *p, Expr *element) {
    Expr *expr = take_leaf(p, EXPR_COMPREHENSION);
    expr->first = element;
    PUSH(p->compiler, expr->items, parse_loop_target(p));
    parser_expect(p, "in");
    expr->second = parse_operators(p, LEVEL_OR);
    if (parser_accept(p, "if"))
        expr->third = parse_operators(p, LEVEL_OR);
    if (token_is(&p->token, "for"))
        fail_at(p->compiler, &p->token.span,
                "a list has one `for`; write an outer loop, with items += [...] in it");
    return expr;
}

/* bracketed = "(" expression ")" | "(" items ")" | "[" items "]" | "[" comprehension "]" */
static Expr *parse_bracketed(Parser *p) {
    const char *closer = token_is(&p->token, "(") ? ")" : "]";
    Expr *list = take_leaf(p, EXPR_LIST);
    if (parser_accept(p, closer))
        return list;
    Expr *first = parse_item(p);
    if (token_is(&p->token, "for")) {
        Expr *comprehension = parse_comprehension(p, first);
        parser_expect(p, closer);
        return comprehension;
    }
    if (*closer == ')' && first->kind != EXPR_SPREAD && parser_accept(p, closer))
        return first;
    PUSH(p->compiler, list->items, first);
    if (!token_is(&p->token, closer) && !parser_accept(p, ","))
        parser_fail(p, *closer == ')' ? "',' or ')'" : "',' or ']'");
    parse_items(p, &list->items, parse_item, closer);
    return list;
}

/* atom = name | number | string | "true" | "false" | "none" | "..." | bracketed */
static Expr *parse_atom(Parser *p) {
    const Token *token = &p->token;
    switch (token->kind) {
    case TOKEN_NAME:
        if (token_is(token, "f") && p->next.kind == TOKEN_STRING)
            fail_at(p->compiler, &token->span, "there are no f-strings; write \"text\" + str(x)");
        return take_leaf(p, EXPR_NAME);
    case TOKEN_INT: return take_leaf(p, EXPR_INT);
    case TOKEN_FLOAT: return take_leaf(p, EXPR_FLOAT);
    case TOKEN_STRING: return take_leaf(p, EXPR_STRING);
    default: break;
    }
    if (token_is(token, "(") || token_is(token, "["))
        return parse_bracketed(p);
    if (token_is(token, "none") || token_is(token, "None"))
        return take_leaf(p, EXPR_NONE);
    if (token_is(token, "..."))
        return take_leaf(p, EXPR_ELLIPSIS);
    for (int i = 0; i < COUNT(foreign_openers); i++)
        if (token_is(token, foreign_openers[i].symbol))
            fail_at(p->compiler, &token->span, "expected an expression, found '%s'; %s",
                    token->text, foreign_openers[i].advice);
    bool is_true = token_is(token, "true") || token_is(token, "True");
    if (!is_true && !token_is(token, "false") && !token_is(token, "False"))
        parser_fail(p, "an expression");
    Expr *truth = take_leaf(p, EXPR_BOOL);
    truth->number.i = is_true;
    return truth;
}

/* argument = name "=" expression | comprehension | item */
static Expr *parse_argument(Parser *p) {
    if (p->token.kind != TOKEN_NAME || !token_is(&p->next, "=")) {
        Expr *item = parse_item(p);
        return token_is(&p->token, "for") ? parse_comprehension(p, item) : item;
    }
    Expr *keyword = take_leaf(p, EXPR_KEYWORD);
    parser_advance(p);
    keyword->first = parse_expression(p);
    return keyword;
}

static Expr *parse_slice_part(Parser *p) {
    bool is_absent =
        token_is(&p->token, ":") || token_is(&p->token, ",") || token_is(&p->token, "]");
    return is_absent ? NULL : parse_expression(p);
}

/* index = item | expression? ":" expression? (":" expression?)? */
static Expr *parse_index(Parser *p) {
    Expr *start = token_is(&p->token, ":") ? NULL : parse_item(p);
    if (!token_is(&p->token, ":"))
        return start;
    Expr *slice = take_leaf(p, EXPR_SLICE);
    slice->first = start;
    slice->second = parse_slice_part(p);
    if (parser_accept(p, ":"))
        slice->third = parse_slice_part(p);
    return slice;
}

/* postfix = atom ("(" arguments ")" | "[" indices "]" | "." name)* */
static Expr *parse_postfix(Parser *p) {
    for (Expr *expr = parse_atom(p), *outer;; expr = outer) {
        if (parser_accept(p, "(")) {
            outer = new_expr(p, EXPR_CALL, expr->span);
            parse_items(p, &outer->items, parse_argument, ")");
        } else if (parser_accept(p, "[")) {
            outer = new_expr(p, EXPR_SUBSCRIPT, expr->span);
            parse_items(p, &outer->items, parse_index, "]");
        } else if (parser_accept(p, ".")) {
            if (p->token.kind != TOKEN_NAME)
                parser_fail(p, "a name");
            outer = take_leaf(p, EXPR_ATTRIBUTE);
        } else {
            return expr;
        }
        outer->first = expr;
    }
}

/* prefix = "not" operators | ("-" | "+" | "~") operators | postfix */
static Expr *parse_prefix(Parser *p, Level lowest) {
    if (parser_accept(p, "+"))
        return parse_operators(p, LEVEL_UNARY);
    for (Operator op = OPERATOR_NOT; op <= OPERATOR_INVERT; op++) {
        if (operators[op].level < lowest || !token_is(&p->token, operators[op].symbol))
            continue;
        Span span = parser_advance(p).span;
        return new_unary(p, op, span, parse_operators(p, operators[op].level));
    }
    return parse_postfix(p);
}

static bool at_binary_operator(const Parser *p, Operator *out_op) {
    bool is_not_in = token_is(&p->token, "not") && token_is(&p->next, "in");
    const Token *token = is_not_in ? &p->next : &p->token;
    for (*out_op = OPERATOR_ADD; *out_op <= OPERATOR_OR; ++*out_op)
        if (token_is(token, operators[*out_op].symbol))
            return true;
    return false;
}

/* operators = prefix (operator operators)*, by precedence climbing */
static Expr *parse_operators(Parser *p, Level lowest) {
    parser_descend(p);
    Expr *left = parse_prefix(p, lowest);
    bool has_compared = false;
    for (Operator op; at_binary_operator(p, &op) && operators[op].level >= lowest;) {
        Level level = operators[op].level;
        if (level == LEVEL_COMPARISON && has_compared)
            fail_at(p->compiler, &p->token.span,
                    "comparisons do not chain; write (a < b) & (b < c), with the parentheses");
        has_compared = level == LEVEL_COMPARISON;
        bool is_negated = parser_accept(p, "not");
        Expr *binary = take_leaf(p, EXPR_BINARY);
        is_negated |= op == OPERATOR_IS && parser_accept(p, "not");
        binary->op = op;
        binary->first = left;
        binary->second = parse_operators(p, level == LEVEL_POWER ? LEVEL_UNARY : level + 1);
        left = is_negated ? new_unary(p, OPERATOR_NOT, binary->span, binary) : binary;
    }
    p->depth--;
    return left;
}

/* lambda = "lambda" names ":" expression */
static Expr *parse_lambda(Parser *p) {
    Expr *expr = take_leaf(p, EXPR_LAMBDA);
    Function *function = NEW(p->compiler, Function);
    *function = (Function){.name = expr->name, .span = expr->span};
    while (!parser_accept(p, ":")) {
        if (function->parameters.count)
            parser_expect(p, ",");
        Token name = parser_expect_name(p);
        PUSH(p->compiler, function->parameters, (Parameter){name.text, name.span});
    }
    Statement *body = NEW(p->compiler, Statement);
    *body = (Statement){STATEMENT_RETURN, expr->span, .value = parse_expression(p)};
    PUSH(p->compiler, function->body, body);
    expr->function = function;
    return expr;
}

/* conditional = operators ("if" operators "else" expression)? */
static Expr *parse_conditional(Parser *p) {
    Expr *then = parse_operators(p, LEVEL_OR);
    if (!token_is(&p->token, "if"))
        return then;
    Expr *expr = take_leaf(p, EXPR_CONDITIONAL);
    expr->second = then;
    expr->first = parse_operators(p, LEVEL_OR);
    parser_expect(p, "else");
    expr->third = parse_expression(p);
    return expr;
}

/* expression = lambda | conditional. The word `lambda` is also free for use as a name. */
Expr *parse_expression(Parser *p) {
    parser_descend(p);
    bool is_lambda =
        token_is(&p->token, "lambda") && (p->next.kind == TOKEN_NAME || token_is(&p->next, ":"));
    Expr *expr = is_lambda ? parse_lambda(p) : parse_conditional(p);
    p->depth--;
    return expr;
}

static bool ends_expressions(const Token *token) {
    return token->kind == TOKEN_NEWLINE || token->kind == TOKEN_END || token_is(token, "=") ||
           token_is(token, "}");
}

/* expressions = expression ("," expression)* ","? */
Expr *parse_expressions(Parser *p) {
    Expr *first = parse_expression(p);
    if (!token_is(&p->token, ","))
        return first;
    Expr *list = new_expr(p, EXPR_LIST, first->span);
    PUSH(p->compiler, list->items, first);
    while (parser_accept(p, ",") && !ends_expressions(&p->token))
        PUSH(p->compiler, list->items, parse_expression(p));
    return list;
}

Expr *parse_value(Names *names, const Source *source) {
    Parser *p = NEW(names->compiler, Parser);
    parser_init(p, names, source);
    Expr *expr = parse_expressions(p);
    if (p->token.kind != TOKEN_END)
        parser_fail(p, "the end of the value");
    return expr;
}
