/* State that has no storage of its own. A module is bound to such views as it is to a copy's state,
 * and each read or write of one becomes something else as it is built, so no graph mentions it. */
#ifndef POLC_FRONTEND_ELABORATE_VIEW_H
#define POLC_FRONTEND_ELABORATE_VIEW_H

#include "frontend/elaborate/elaborator.h"

typedef struct {
    const State *whole; /* It is `whole[index]`, for `member`; */
    Value index;
    Node *given; /* or else this value, for `functional_call`. */
} View;

/* State with the name, type and role of `like`. */
const State *add_view(Elaborator *e, const State *like, View view);
/* NULL unless the state is a view. */
const View *view_of(const Elaborator *e, const State *state);
/* What the state is a slice of, through any number of views; or itself. */
const State *storage_of(const Elaborator *e, const State *state);
/* The state's part of a tensor that has the shape of its storage. */
Value part_of_storage(Elaborator *e, const State *state, Value whole);
/* `tensor[index]` */
Value row_of(Elaborator *e, Value tensor, Value index);

/* The `intercept` of the elaborator's builders, whose context is the elaborator. */
Node *resolve_views(Builder *b, Node *node);

#endif
