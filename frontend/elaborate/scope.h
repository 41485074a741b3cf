/* Names and what they are bound to. Each call has one scope; blocks share their function's. */
#ifndef POLC_FRONTEND_ELABORATE_SCOPE_H
#define POLC_FRONTEND_ELABORATE_SCOPE_H

#include "frontend/elaborate/value.h"

typedef struct {
    const char *name;
    Value value;
    const Span *declared_at; /* NULL for an argument or a local. */
} Variable;

typedef struct {
    Variable *variable;
    Value value;
} Change;

/* Earlier values of variables, oldest first, by which a branch is undone. */
typedef VEC(Change) Journal;

struct Scope {
    Scope *parent;
    Table by_name;
    VEC(Variable *) variables;
    Journal *journal; /* Set within a branch that is decided at run time. */
    Module *module;   /* Of a layer's body. */
    bool is_entry;
};

Scope *scope_new(Elaborator *e, Scope *parent);
Variable *scope_bind(Elaborator *e, Scope *scope, const char *name, Value value);
/* In this scope alone; NULL if it is not bound. */
Variable *scope_own(const Scope *scope, const char *name);
/* The same in this scope or any around it. */
Variable *scope_find(const Scope *scope, const char *name);
/* The value of a name that is used at the builder's span. Fails, with advice, if it has none. */
Value scope_lookup(Elaborator *e, const Scope *scope, const char *name);

#endif
