/* The gradient by one value, gathered from its uses. Those of slices are laid side by side in a
 * concat, where padding each with zeros and adding them would cost a pass for each. */
#ifndef POLC_PASSES_AUTODIFF_SUM_H
#define POLC_PASSES_AUTODIFF_SUM_H

#include "ir/build.h"

typedef struct {
    Node *value;
    int axis;
    int64_t start, end;
    int serial; /* Makes the order of the additions definite. */
} GradientPiece;

/* A zeroed one is zero. */
typedef struct {
    Node *whole;
    VEC(GradientPiece) pieces;
} GradientSum;

void gradient_add(Builder *b, GradientSum *sum, Node *g);
/* Adds `g`, the gradient by the node `slice` of the value. */
void gradient_add_slice(Builder *b, GradientSum *sum, const Node *slice, Node *g);
/* The sum so far, of the given type; NULL if nothing was added. */
Node *gradient_total(Builder *b, GradientSum *sum, Type type);

#endif
