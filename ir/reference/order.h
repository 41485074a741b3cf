/* The eager reference's ops that go along a whole line of elements, into row-major results. */
#ifndef POLC_IR_REFERENCE_ORDER_H
#define POLC_IR_REFERENCE_ORDER_H

#include "ir/reference/array.h"

/* A sum gains `error` as in array_add_error. */
void array_prefix(const Array *to, const Array *from, const Node *prefix, double error);
/* With `ranks` it is a select. */
void array_argsort(ArrayHeap *heap, const Array *to, const Array *keys, const Array *ranks,
                   const Node *argsort);
void array_shuffle(const Array *to, const Array *draws, int axis);

#endif
