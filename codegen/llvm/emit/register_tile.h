/* The inner kernel of every matmul: a few rows by a few vectors of sums, held in registers. */
#ifndef POLC_CODEGEN_LLVM_EMIT_REGISTER_TILE_H
#define POLC_CODEGEN_LLVM_EMIT_REGISTER_TILE_H

#include "codegen/llvm/emit/emit.h"
#include "codegen/llvm/schedule/staging.h"

/* Strides are in floats. */
typedef struct {
    int rows, columns;
    int unroll, tail; /* The depth is a multiple of the first, plus the second. */
    bool may_resume;  /* It heeds TILE_RESUMES. */
    bool adds_zero;   /* At the end, so that no sum is -0. */
    bool is_listed;   /* It takes its values of k from TILE_TERMS. */
    int64_t left_row_stride, left_k_stride;
    int64_t right_k_stride; /* Its columns are adjacent. */
    int64_t sums_row_stride;
    Lookahead ahead;
    int fetches;           /* The addresses that each turn takes from TILE_FETCHES. */
    int64_t kept_k_stride; /* 0 to keep nothing. */
} RegisterTile;

typedef enum {
    TILE_LEFT,
    TILE_RIGHT,
    TILE_DEPTH,      /* The number of values of k. */
    TILE_SUMS,       /* Gets the tile of left @ right, in whole vectors. */
    TILE_RESUMES,    /* Whether it adds to the sums that are there. */
    TILE_UPCOMING,   /* Where its part of the lookahead starts. */
    TILE_KEPT,       /* Gets a copy of the right operand, in whole vectors. */
    TILE_TERMS,      /* i32 */
    TILE_FETCHES,    /* Addresses to prefetch. */
    TILE_LAST_FETCH, /* No turn starts further on in those. */
    TILE_ARGUMENT_COUNT,
} TileArgument;

/* Calls the tile's function, which reads no column of the right operand past the tile's. */
void emit_register_tile(Emitter *e, const RegisterTile *tile, Value *arguments);

#endif
