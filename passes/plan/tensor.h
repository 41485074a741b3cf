/* A node's value during lowering: a strided view of memory, or something that needs none. */
#ifndef POLC_PASSES_PLAN_TENSOR_H
#define POLC_PASSES_PLAN_TENSOR_H

#include "passes/plan/context.h"

typedef enum {
    TENSOR_MEMORY,
    TENSOR_CONST, /* `value` everywhere. */
    TENSOR_INDEX, /* The element numbers that `access` gives. */
} TensorKind;

typedef struct {
    TensorKind kind;
    Type type;
    Access access; /* A stride for each dim. */
    Scalar value;
} Tensor;

/* The dims from the outermost in memory to the innermost. */
typedef struct {
    int order[MAX_RANK];
} Layout;

Layout layout_row_major(void);
/* A scan stacks [T, B, F] in the order [B, T, F], so that the steps of a row lie together, and a
 * matmul over all steps still divides by rows. */
Layout layout_of_result(const Node *tuple, int index);
Layout tensor_layout(const Tensor *tensor);
/* Whether it is in memory, and broadcast along no dim. */
bool tensor_is_full(const Tensor *tensor);

/* All of `buffer`, densely. */
Tensor tensor_over(Buffer *buffer, Type type, Layout layout);
Tensor tensor_new(Planner *p, Type type, Layout layout);

/* Applies a VIEW node. Fails only for a reshape that needs a copy. */
bool tensor_view(Tensor *tensor, const Node *view);
Tensor tensor_move_dim(Tensor tensor, int from, int to);
/* The slice along dim 0 that the loop at `depth` is at. */
Tensor tensor_at_step(Tensor sequence, int depth);

#endif
