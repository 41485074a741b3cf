/* The eager reference's ops that go along a whole line of elements, into row-major results. */
#ifndef POLC_IR_REFERENCE_ORDER_H
#define POLC_IR_REFERENCE_ORDER_H

#include "ir/reference/array.h"

/* With `in_float32`, a product is rounded at each factor, so that it overflows where compiled
 * code's does. A sum gains `error` as in array_add_error. */
void array_prefix(const Array *to, const Array *from, const Node *prefix, bool in_float32,
                  double error);
void array_argsort(ArrayHeap *heap, const Array *to, const Array *keys, const Node *argsort);

#endif
