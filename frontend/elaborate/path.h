/* Between state and its values. A read of state is a value like any other, but it remembers its
 * path, so that an argument or an item of a list can be assigned. Only from then on does it follow
 * the state. */
#ifndef POLC_FRONTEND_ELABORATE_PATH_H
#define POLC_FRONTEND_ELABORATE_PATH_H

#include "frontend/elaborate/elaborator.h"

struct Path {
    Value state;
    Path *source;   /* The one that this was passed on from, or NULL. */
    int loop_depth; /* Of the scans around the read. */
    bool is_written;
};

/* Reads the value now, if it is state or a record of state. */
Value load(Elaborator *e, Value value);
/* The opposite, in lists and records too: a plain read of state stands for that state. */
Value unload(Elaborator *e, Value value);
/* What `=` binds: a tensor, or a record's fields, that cannot be assigned. */
Value without_path(Elaborator *e, Value value);
/* What `assign` writes: a pair of state, a record of it or a module, and its indices or none. */
Value evaluate_place(Elaborator *e, Scope *scope, const Expr *expr);
/* The state that the value is or was read from, or NULL. */
const State *state_behind(Value value);

#endif
