/* The inner kernel of every matmul: a few rows by a few vectors of sums, held in registers. */
#ifndef POLC_CODEGEN_LLVM_REGISTER_TILE_H
#define POLC_CODEGEN_LLVM_REGISTER_TILE_H

#include "codegen/llvm/emit.h"

/* Strides are in floats. */
typedef struct {
    int rows, columns;
    int64_t left_row_stride, left_k_stride;
    int64_t right_k_stride; /* Its columns are adjacent. */
    int64_t sums_row_stride;
} RegisterTile;

/* Calls the function that stores this tile of left @ right, over `depth` values of k, to `sums`.
 * It writes whole vectors there, but reads no column of `right` past the tile's. */
void emit_register_tile(Emitter *e, const RegisterTile *tile, Value left, Value right, Value depth,
                        Value sums);

#endif
