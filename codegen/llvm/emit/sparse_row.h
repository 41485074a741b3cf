/* One row of a panel whose left operand has many zeros. Each is a call, and matmuls of one shape
 * share the functions. Sets of terms are words with a bit for each k. */
#ifndef POLC_CODEGEN_LLVM_EMIT_SPARSE_ROW_H
#define POLC_CODEGEN_LLVM_EMIT_SPARSE_ROW_H

#include "codegen/llvm/emit/nest.h"

/* Strides are in floats. */
typedef struct {
    int columns; /* It reads none past these. */
    int64_t right_k_stride;
    int64_t kept_k_stride; /* 0 to keep nothing. */
    bool is_whole;         /* It takes every term. */
} RowShape;

typedef enum {
    ROW_LEFT, /* Adjacent along k. */
    ROW_RIGHT,
    ROW_TERMS,   /* Those to take; or for a whole row, how many there are. */
    ROW_SUMS,    /* In whole vectors. None is left as -0. */
    ROW_RESUMES, /* Whether it adds to the sums that are there. */
    ROW_KEPT,    /* Gets a copy of the right operand, in whole vectors. */
    ROW_ARGUMENT_COUNT,
} RowArgument;

/* For a whole row, returns whether any of its sums is not finite. */
Value emit_sparse_row(Emitter *e, const RowShape *shape, Value *arguments);

Value all_terms(Emitter *e, Value depth);
/* Those at which the row is not zero. */
Value nonzero_terms(Emitter *e, Value left, const Range *depth);

#endif
