/* The derivative of each primitive, with PyTorch's choices at ties and kinks. */
#ifndef POLC_PASSES_AUTODIFF_RULES_H
#define POLC_PASSES_AUTODIFF_RULES_H

#include "ir/build.h"

/* What `g`, the gradient by `node`, adds to the gradient by its f32 operand `index`; NULL if
 * nothing. Slices, tuples and their results are autodiff.c's. */
Node *operand_gradient(Builder *b, Node *node, int index, Node *g);

#endif
