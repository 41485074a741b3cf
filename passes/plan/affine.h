/* Indices that are a linear function of a point's place, as those of a flip are. They take no
 * memory and no check, and a back end can turn them into strides. */
#ifndef POLC_PASSES_PLAN_AFFINE_H
#define POLC_PASSES_PLAN_AFFINE_H

#include "passes/plan/lower.h"

/* Whether the element-wise node can be a TENSOR_INDEX, and if so which. */
bool lower_as_index(const Lowering *l, const Node *node, Tensor *out_index);
bool indices_are_in_range(const Tensor *indices, Dim extent);

#endif
