/* What the two families of tilings for a matmul share. */
#ifndef POLC_CODEGEN_CUDA_SCHEDULE_TILING_MATMUL_H
#define POLC_CODEGEN_CUDA_SCHEDULE_TILING_MATMUL_H

#include "codegen/cuda/schedule/tiling.h"

enum {
    VECTOR = 4,
    FLOATS_IN_FLIGHT = 32, /* What a thread loads before it uses any. */
};

/* Each offers its tilings to tiling_consider. */
void try_streamed(Tiling *best, Tiling start, const Setting *setting);
void try_staged(Tiling *best, Tiling tiling, const Setting *setting);

/* Side 0 is the left operand, unless `swap`. */
void choose_sides(Tiling *tiling, bool swap);
int64_t count_tiles(const Tiling *tiling);
/* What one line of a side takes from L2. */
double line_bytes(const Tiling *tiling, int side);

static inline const Access *side_access(const Tiling *tiling, const Side *side) {
    return &tiling->kernel->accesses.items[side->access];
}

static inline int64_t side_extent(const Tiling *tiling, int side) {
    return tiling->extents[tiling->sides[side].axis];
}

#endif
