/* Turns code for one member into code for many at once: for ensembles and `vmap`, and to move work
 * out of loops. */
#ifndef POLC_IR_VMAP_H
#define POLC_IR_VMAP_H

#include "ir/build.h"

/* Within the region, `member` stands for one slice along axis 0 of `whole`. */
typedef struct {
    const State *member, *whole;
} MappedState;

/* Appends to `b` the nodes of `region`, computed for all `members`, nested regions and effects
 * included. `arguments` has one node for each of the region's, with a new axis 0 of that size, and
 * so has each of `out_results` that differs between members. What the region takes from outside is
 * the same for all, and what depends on nothing else is computed once. Writing a value that differs
 * between members to state that is not mapped is the user's error. */
void vmap_region(Builder *b, const Region *region, Dim members, Node *const *arguments,
                 const MappedState *states, int state_count, Node **out_results);

/* Appends one node that has no regions, effects or state. `wholes` maps the operands that differ
 * between members to their values for all members; the others are used as they are. */
Node *vmap_node(Builder *b, Node *node, int64_t count, NodeMap *wholes);

#endif
