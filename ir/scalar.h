/* What each element-wise op means, in float64: for the reference and for constant folding. */
#ifndef POLC_IR_SCALAR_H
#define POLC_IR_SCALAR_H

#include "ir/graph.h"

enum { MAX_SCALAR_OPERANDS = 3 };

/* Any element-wise op but cast, on operands of `dtype`. Floats are compared as float32, so that
 * the input 0.1 equals the constant 0.1, as it does on a device. */
Scalar scalar_compute(Op op, Dtype dtype, const Scalar *operands);
Scalar scalar_cast(Scalar x, Dtype from, Dtype to);
/* What a reduction starts from. */
Scalar scalar_identity(Op combine, Dtype dtype);
/* As memory holds it, in the low bytes. */
uint64_t scalar_bits(Scalar x, Dtype dtype);
/* One element of an element-wise node. */
Scalar scalar_evaluate(const Node *node, const Scalar *operands);

typedef struct {
    Scalar *data;
    int64_t stride;
} ScalarRun;

/* `length` elements at once, from operands of type `from`. `runs` has the result, then those. */
void scalar_evaluate_run(Op op, Dtype from, Dtype to, const ScalarRun *runs, int64_t length);

#endif
