/* The syntax tree. Names in it are interned, and its spans have no callers. */
#ifndef POLC_FRONTEND_SYNTAX_SYNTAX_H
#define POLC_FRONTEND_SYNTAX_SYNTAX_H

#include "base/vec.h"
#include "frontend/syntax/table.h"
#include "ir/type.h"

typedef struct Expr Expr;
typedef struct Statement Statement;
typedef VEC(Expr *) Exprs;
typedef VEC(Statement *) Statements;

typedef enum {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_MODULO,
    OPERATOR_POWER,
    OPERATOR_MATMUL,
    OPERATOR_BIT_AND,
    OPERATOR_BIT_OR,
    OPERATOR_BIT_XOR,
    OPERATOR_SHIFT_LEFT,
    OPERATOR_SHIFT_RIGHT,
    OPERATOR_EQUAL,
    OPERATOR_NOT_EQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_EQUAL,
    OPERATOR_IS,
    OPERATOR_IN,
    OPERATOR_AND,
    OPERATOR_OR,
    OPERATOR_NOT,
    OPERATOR_NEGATE,
    OPERATOR_INVERT,
} Operator;

typedef struct {
    const char *name;
    Span span;
    Expr *type, *fallback; /* Either may be NULL. */
    bool is_rest;          /* `*name` */
} Parameter;

/* A fn, a lambda, a layer or an entry. */
typedef struct {
    const char *name;
    Span span;
    VEC(Parameter) parameters;
    Statements body;
    bool is_builtin; /* It is in the library, and has no body. */
} Function;

typedef enum {
    EXPR_NONE,
    EXPR_BOOL,          /* number */
    EXPR_INT,           /* number */
    EXPR_FLOAT,         /* number */
    EXPR_STRING,        /* name */
    EXPR_ELLIPSIS,      /* ... */
    EXPR_NAME,          /* name */
    EXPR_LIST,          /* [items], (items) or items */
    EXPR_COMPREHENSION, /* [first for items[0] in second if third] */
    EXPR_UNARY,         /* op first */
    EXPR_BINARY,        /* first op second */
    EXPR_CONDITIONAL,   /* second if first else third */
    EXPR_CALL,          /* first(items) */
    EXPR_KEYWORD,       /* name=first, in a call */
    EXPR_SPREAD,        /* *first, in a call or a list */
    EXPR_SUBSCRIPT,     /* first[items] */
    EXPR_SLICE,         /* first:second:third, in a subscript; each may be NULL */
    EXPR_ATTRIBUTE,     /* first.name */
    EXPR_LAMBDA,        /* function */
} ExprKind;

struct Expr {
    ExprKind kind;
    Operator op;
    Span span;
    const char *name;
    Scalar number;
    Expr *first, *second, *third;
    Exprs items;
    const Function *function;
};

typedef enum {
    STATEMENT_EXPRESSION, /* value */
    STATEMENT_ASSIGN,     /* target = value */
    STATEMENT_RETURN,     /* return value, which may be NULL */
    STATEMENT_IF,         /* if value { body } else { otherwise } */
    STATEMENT_FOR,        /* for target in value { body } */
    STATEMENT_CONST,      /* const target = value */
    STATEMENT_PARAM,      /* param target: type = value; the type may be NULL */
    STATEMENT_BUFFER,     /* likewise */
    STATEMENT_MODULE,     /* module target = value */
    STATEMENT_OPTIMIZER,  /* optimizer target = value */
    STATEMENT_FN,         /* function */
    STATEMENT_LAYER,      /* function */
    STATEMENT_ENTRY,      /* function */
    STATEMENT_INIT,       /* init { body } */
    STATEMENT_IMPORT,     /* import value */
} StatementKind;

struct Statement {
    StatementKind kind;
    Span span;
    Expr *target, *type, *value;
    Statements body, otherwise;
    const Function *function;
    bool may_return; /* It is a `return`, or has one in its blocks. */
};

Statements parse_file(Names *names, const Source *source);
/* A source that is one expression. */
Expr *parse_value(Names *names, const Source *source);
const char *operator_symbol(Operator op);

#endif
