/* The parts of lowering: lower.c walks regions, lower_ops.c builds a kernel for each op,
 * split_sums.c divides long reductions, and pack.c prepares the operands of matmuls. */
#ifndef POLC_PASSES_PLAN_LOWER_H
#define POLC_PASSES_PLAN_LOWER_H

#include "passes/plan/tensor.h"
#include "passes/plan/uses.h"

typedef struct {
    Access source;
    Dim dims[MAX_AXES];
    int panel;
    Access packed;
} PackedOperand;

/* The steps of one region, while it is being lowered. */
typedef struct Block {
    struct Block *outer;
    Steps *steps;
    bool is_loop;
    bool has_effects;
    const bool *writes; /* A flag for each state. */
    int first_buffer;   /* Buffers with a lower id were made before this block began. */
    int loop_depth;     /* Loops around its steps. */
    int64_t loop_counts[MAX_LOOP_DEPTH];
    VEC(PackedOperand) packed; /* Those that are ready here. */
} Block;

/* One state, and the tensors that stand for its current version. */
typedef struct {
    Buffer *buffer; /* Made on demand. */
    VEC(Tensor *) views;
    bool outlives_write; /* Some view is used after the next write. */
} StateUse;

typedef struct {
    Planner *planner;
    Compiler *compiler;
    const NodeUse *uses;
    Tensor **values;  /* By node id. A TUPLE has an array. */
    int *inlined_at;  /* By node id: 1 + its position in the kernel under construction. */
    StateUse *states; /* By state index. */
    const int64_t *state_offsets;
    Block *block;
    Block prepare;
    const Span *span;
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
/* `kind` is INSTR_STORE or INSTR_ACCUMULATE. */
void emit_scatter(Lowering *l, InstrKind kind, const Tensor *to, const Tensor *indices,
                  const Tensor *values, const Node *node);
/* A row-major copy in scratch. */
Tensor copy_of(Lowering *l, const Tensor *tensor);
Tensor in_memory(Lowering *l, const Tensor *tensor);
void append_kernel(Lowering *l, Block *block, Kernel *kernel);
/* Places a kernel, packs its operand if it has one, and appends it to the current block. */
void place_kernel(Lowering *l, Kernel *kernel);

/* split_sums.c: emits a matmul or a reduction, in pieces if it is long. Its last instruction writes
 * the whole of a dense buffer. */
void emit_sum(Lowering *l, Kernel *kernel);

/* pack.c */
void pack_operand(Lowering *l, Kernel *matmul, int panel);
/* Whether it is state that the entry never writes, and the same part of it at each step. */
bool is_fixed_state(const Lowering *l, const Access *access);
/* Called before `buffer` changes. */
void forget_packed(Lowering *l, const Buffer *buffer);

#endif
