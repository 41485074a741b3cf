/* Computes values of a scan's body for all of its steps at once, outside it. */
#ifndef POLC_PASSES_LOOPS_LIFT_H
#define POLC_PASSES_LOOPS_LIFT_H

#include "ir/build.h"

typedef struct {
    Builder *builder; /* Before the scan, or after it if a value may depend on a carry. */
    Node *scan;
    NodeMap defined; /* By the body. */
    NodeMap wholes;  /* From values of the body to their stacks. */
    double budget;   /* The bytes that new stacks may take. */
} Lifter;

Lifter lifter_new(Builder *builder, Node *scan);

double stack_bytes(const Lifter *l, const Node *node);
/* Whether the node's op can be lifted, and whether its stack is also within the budget. */
bool can_lift(const Node *node);
bool is_worth_lifting(const Lifter *l, const Node *node);

/* The stack of any value that the body can use. The scan saves it, unless it has been lifted. */
Node *stack_of(Lifter *l, Node *value);
/* Computes the node's stack from those of its operands. */
Node *lift(Lifter *l, Node *node);

#endif
