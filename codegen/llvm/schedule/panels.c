#include "codegen/llvm/schedule/panels.h"

#include "base/numbers.h"

enum {
    SUMS_UNDER_WAY = 8,     /* The vectors that two multipliers of latency 4 need. */
    SPARSE_SIZE = 128,      /* Of m, n and k. On Ice Lake, 120 by 84 weights gain nothing. */
    FEW_VECTORS = 16,       /* In a wider matmul, one narrow panel hardly counts. */
    TRANSPOSING_DEPTH = 32, /* Pays for an epilogue that reads the sums across their rows. */
};

bool skips_zeros(const InstructionSet *isa, const Kernel *matmul) {
    if (matmul->panel) /* That has settled it, though its axes may have been cut since. */
        return m_size(matmul) > 1 && matmul->panel > isa->tile_vectors * isa->lanes;
    int k = k_axis(matmul);
    bool is_bounded = matmul->axes[n_axis(matmul)].extent.bound || matmul->axes[k].extent.bound;
    bool is_readable = matmul->accesses.items[0].strides[k] == 1 || has_transposed_left(matmul);
    bool is_large = min_i64(m_size(matmul), min_i64(n_size(matmul), k_size(matmul))) >= SPARSE_SIZE;
    return isa->sparse_vectors && matmul->is_rectified && is_readable && !is_bounded && is_large;
}

static int64_t last_part(int64_t size, int64_t part) {
    return (size - 1) % part + 1;
}

/* A narrow last panel cannot keep the multipliers busy. But making all of them a vector narrower
 * pays only if their tiles grow taller, which the groups of a packed left operand may forbid. */
static bool prefers_narrower(const InstructionSet *isa, const Kernel *matmul, int64_t vectors) {
    int widest = isa->tile_vectors, narrower = widest - 1;
    if (m_size(matmul) > isa->heights[widest] && m_size(matmul) <= isa->heights[narrower])
        return true; /* Then one tile reads each weight once. */
    bool stays_short = has_transposed_left(matmul) && left_group(isa) % isa->heights[narrower];
    return vectors <= (stays_short ? 2 * narrower : FEW_VECTORS) &&
           last_part(vectors, widest) < min_i64(narrower, last_part(vectors, narrower));
}

int panel_width(const InstructionSet *isa, const Kernel *matmul) {
    if (matmul->panel)
        return matmul->panel;
    int64_t vectors = ceil_div(n_size(matmul), isa->lanes);
    if (skips_zeros(isa, matmul))
        return (int)even_part(vectors, isa->sparse_vectors, LINE_FLOATS / isa->lanes) * isa->lanes;
    int most = m_size(matmul) == 1 ? SUMS_UNDER_WAY
                                   : isa->tile_vectors - prefers_narrower(isa, matmul, vectors);
    return (int)min_i64(vectors, most) * isa->lanes;
}

int tile_height(const InstructionSet *isa, int64_t columns) {
    return isa->heights[min_i64(ceil_div(columns, isa->lanes), isa->tile_vectors)];
}

bool has_transposed_left(const Kernel *matmul) {
    const int64_t *strides = matmul->accesses.items[0].strides;
    return strides[m_axis(matmul)] == 1 && strides[k_axis(matmul)] != 1;
}

int left_group(const InstructionSet *isa) {
    return (int)max_i64(isa->lanes, isa->heights[1]);
}

bool runs_transposed(const InstructionSet *isa, const Kernel *matmul) {
    int m = m_axis(matmul), n = n_axis(matmul);
    return matmul->placement == PLACE_IN_ROWS && !matmul->panel &&
           matmul->accesses.items[0].strides[m] == 1 && !matmul->axes[m].extent.bound &&
           !matmul->axes[n].extent.bound && n_size(matmul) <= isa->lanes &&
           m_size(matmul) >= 2 * (int64_t)isa->lanes && k_size(matmul) >= TRANSPOSING_DEPTH;
}
