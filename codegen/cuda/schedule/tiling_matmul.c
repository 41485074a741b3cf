/* Tries every way that the device code has of running a matmul, and keeps the cheapest. */
#include "codegen/cuda/schedule/tiling_matmul.h"

#include "base/numbers.h"

#include <stdlib.h>

/* In a population, each member's part of a port starts where the last one's ends. */
static bool may_start_anywhere(const Buffer *buffer) {
    return (buffer->space == SPACE_INPUT || buffer->space == SPACE_OUTPUT) &&
           buffer->elements % VECTOR != 0;
}

/* Whether every run of four along `axis` that starts at a multiple of four is whole and aligned. */
static bool loads_vectors(const Tiling *tiling, const Access *access, int axis) {
    const Kernel *kernel = tiling->kernel;
    Dim extent = kernel->axes[axis].extent;
    bool is_aligned = access->strides[axis] == 1 && !extent.bound && extent.size % VECTOR == 0 &&
                      tiling->extents[axis] % VECTOR == 0 && access->offset % VECTOR == 0 &&
                      access->member_stride % VECTOR == 0 && !may_start_anywhere(access->buffer) &&
                      access->buffer->offset % (VECTOR * (int)sizeof(float)) == 0;
    for (int other = 0; other < kernel->axis_count; other++)
        if (other != axis && kernel->axes[other].extent.size > 1)
            is_aligned &= access->strides[other] % VECTOR == 0;
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        is_aligned &= access->loop_strides[depth] % VECTOR == 0;
    return is_aligned;
}

static Side describe_side(const Tiling *tiling, int operand) {
    int k = k_axis(tiling->kernel);
    Side side = {.access = operand,
                 .axis = operand ? n_axis(tiling->kernel) : m_axis(tiling->kernel)};
    const Access *access = side_access(tiling, &side);
    int64_t across = llabs(access->strides[side.axis]), along = llabs(access->strides[k]);
    side.along_k = across == 0 || (along != 0 && along <= across);
    side.vector = loads_vectors(tiling, access, side.along_k ? k : side.axis) ? VECTOR : 1;
    return side;
}

void choose_sides(Tiling *tiling, bool swap) {
    tiling->sides[0] = describe_side(tiling, swap ? 1 : 0);
    tiling->sides[1] = describe_side(tiling, swap ? 0 : 1);
}

int64_t count_tiles(const Tiling *tiling) {
    int64_t tiles = 1;
    for (int axis = 0; axis < m_axis(tiling->kernel); axis++)
        tiles *= tiling->extents[axis];
    for (int side = 0; side < 2; side++)
        tiles *= ceil_div(side_extent(tiling, side), tiling->sides[side].tile);
    return tiles;
}

double line_bytes(const Tiling *tiling, int side) {
    bool is_local = is_in_shared_memory(side_access(tiling, &tiling->sides[side])->buffer);
    return is_local ? 0 : sizeof(float) * (double)tiling->extents[k_axis(tiling->kernel)];
}

Tiling tile_matmul(Tiling start, const Setting *setting) {
    Tiling best = {0};
    try_streamed(&best, start, setting);
    try_staged(&best, start, setting);
    return best;
}
