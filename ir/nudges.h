/* How each member of a mapped region gets its own gradient by a value that they share, in one
 * backward pass. The value gets a nudge added: a zero with a row for each member. The gradient is
 * taken by that, and simplification later drops the sum. All reads of one state share a nudge. */
#ifndef POLC_IR_NUDGES_H
#define POLC_IR_NUDGES_H

#include "ir/build.h"

typedef struct {
    Builder *builder; /* Before the mapped code. */
    Dim members;
    Nodes captured;  /* What the region uses from outside. */
    NodeMap outside; /* The same as a set. */
    NodeMap by_value;
    Nodes reads;    /* The keys of `by_value` that stand for a state. */
    bool has_grown; /* What has been mapped so far lacks a nudge. */
} Nudges;

Nudges nudges_new(Builder *b, const Region *region, Dim members);
/* NULL if the value has none. */
Node *nudge_of(const Nudges *nudges, const Node *value);
Node *require_nudge(Nudges *nudges, Node *value);

bool is_captured(const Nudges *nudges, const Node *value);
/* Whether some path of the gradient runs through operations outside the region, where members have
 * no rows of their own. */
bool gradient_leaves_region(const Nudges *nudges, const Node *gradient);

#endif
