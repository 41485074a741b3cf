/* What is elaborated once, into a region, and then mapped over many: an ensemble's members, or the
 * rows of a `vmap`. Both are called members here. */
#ifndef POLC_FRONTEND_ELABORATE_MAPPING_H
#define POLC_FRONTEND_ELABORATE_MAPPING_H

#include "frontend/elaborate/module.h"

typedef struct {
    Ensemble ensemble; /* Its count may be left 0, for the first argument to give. */
    bool is_vmap;
    bool shares_draws;
    /* The rest belongs to the functions below. */
    Builder outer;
    Region *region;
    Counter member;
    Table stand_ins; /* By the state of all members, of a vmap's arguments. */
    Nodes arguments; /* Of all members: one for each argument of the region. */
    Node **results;
    int next_result;
} Mapping;

/* Between these two, `e` builds the code of one member. */
void begin_mapping(Elaborator *e, Mapping *m);
void end_mapping(Elaborator *e, Mapping *m);
/* Calls `callee` for each member, and stacks the results. */
Value call_mapped(Elaborator *e, Mapping *m, Value callee, Arguments arguments);

#endif
