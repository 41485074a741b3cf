/* The parts of lowering: lower.c walks regions, and the others build kernels for its ops. */
#ifndef POLC_PASSES_PLAN_LOWER_H
#define POLC_PASSES_PLAN_LOWER_H

#include "passes/plan/tensor.h"
#include "passes/plan/uses.h"

/* The steps of one region, while it is being lowered. */
typedef struct {
    Steps *steps;
    int loop_depth; /* Loops around its steps. */
    int64_t loop_counts[MAX_LOOP_DEPTH];
} Block;

/* One state, and the tensors that stand for its current version. */
typedef struct {
    Buffer *buffer; /* Made on demand. */
    VEC(Tensor *) views;
    bool outlives_write; /* Some view is used after the next write. */
    bool is_written;     /* Anywhere in the entry. */
} StateUse;

typedef struct {
    Planner *planner;
    Compiler *compiler;
    const NodeUse *uses;
    Tensor **values;  /* By node id. A TUPLE has an array. */
    int *inlined_at;  /* By node id: 1 + its position in the kernel under construction. */
    StateUse *states; /* By state index. */
    const int64_t *state_offsets;
    Block block;
    const Span *span;
    Purpose work;
} Lowering;

/* lower_ops.c */
Tensor lower_elementwise(Lowering *l, const Node *node);
Tensor lower_reduce(Lowering *l, const Node *node);
Tensor lower_matmul(Lowering *l, const Node *node);
Tensor lower_concat(Lowering *l, const Node *node);
Tensor lower_fold(Lowering *l, const Node *node);
Tensor lower_gather(Lowering *l, const Node *node);
void lower_require(Lowering *l, const Node *node);
void emit_copy(Lowering *l, const Tensor *to, const Tensor *from);
/* A row-major copy in scratch. */
Tensor copy_of(Lowering *l, const Tensor *tensor);
/* Likewise, but its last dim has `size`, with `filler` around the elements from `start` on. */
Tensor padded_copy(Lowering *l, const Tensor *tensor, int64_t start, int64_t size, Scalar filler);
Tensor in_memory(Lowering *l, const Tensor *tensor);

/* Building a kernel. What adds an instruction returns its position. */
const Tensor *operand_of(const Lowering *l, const Node *node, int index);
Kernel *kernel_over(Lowering *l, const Shape *shape);
int add_load(Lowering *l, Kernel *kernel, const Tensor *tensor);
int add_binary(Lowering *l, Kernel *kernel, Op op, int x, int y);
void add_store(Lowering *l, Kernel *kernel, const Tensor *to, int value);
/* It stores the value, or combines it with what is there. */
Instr write_instr(Op combine, Dtype dtype, int value);
Access indirect_access(const Tensor *tensor, int axis);
/* Makes it the next step. A map's axes first take the order of `layout`. */
void finish_kernel(Lowering *l, Kernel *kernel);
void finish_map(Lowering *l, Kernel *kernel, Layout layout);

/* lower_scatter.c, lower_prefix.c and lower_sort.c */
/* The node's last two operands are the indices and the values. */
void emit_scatter(Lowering *l, const Tensor *to, const Node *node);
Tensor lower_prefix(Lowering *l, const Node *node);
Tensor lower_order(Lowering *l, const Node *node);

/* distinct.c: whether no two along the axis can be equal: they are linear, or the next places of a
 * ring, as in (start % capacity + arange(count)) % capacity. */
bool indices_differ(const Lowering *l, const Node *indices, int axis);

#endif
