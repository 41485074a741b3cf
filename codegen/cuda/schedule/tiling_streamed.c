/* Tilings for emit/streamed.c, in which a thread multiplies straight from memory. */
#include "codegen/cuda/schedule/tiling_matmul.h"

#include "base/numbers.h"

#include <math.h>

enum {
    STREAMED_ROWS = 8,        /* The most lines of the narrow side in a thread's tile. */
    EPILOGUE_CODE_LIMIT = 96, /* Instructions that copies of an epilogue may add. */
    HELD_SUMS = 16,           /* With more, a thread has room for only half as many held weights. */
};

int streamed_share(const Tiling *tiling) {
    int sums = tiling->sides[0].tile * tiling->sides[1].tile;
    return sums / (int)gcd(sums, tiling->lanes);
}

/* The floats of the wide side that neighbouring threads load from neighbouring addresses. */
static double streamed_run(const Tiling *tiling) {
    const Side *wide = &tiling->sides[1];
    int run = wide->along_k ? tiling->lanes * tiling->depth : tiling->width * wide->tile;
    int64_t contiguous = tiling->extents[wide->along_k ? k_axis(tiling->kernel) : wide->axis];
    return run >= contiguous ? WARP : fmin(run, WARP);
}

/* A loop finds what it does not hold in L1, if that is large enough. */
static double wide_line_bytes(const Tiling *tiling, double streamed_part) {
    double bytes = line_bytes(tiling, 1) * streamed_part;
    return tiling->held_steps && bytes * (double)side_extent(tiling, 1) <= L1_BYTES ? 0 : bytes;
}

static Cost streamed_cost(const Tiling *tiling, const BodyCost *body) {
    const Side *narrow = &tiling->sides[0], *wide = &tiling->sides[1];
    double units = (double)min_i64(tiling->units, tiling_units_per_piece(tiling));
    double warps = ceil(units * tiling->lanes / WARP);
    double steps =
        (double)ceil_div(tiling->extents[k_axis(tiling->kernel)], tiling->lanes * tiling->depth);
    double narrow_loads = (double)narrow->tile * tiling->depth / narrow->vector;
    double streamed_part = 1 - tiling->held_steps / steps;
    double wide_loads = streamed_part * wide->tile * tiling->depth / wide->vector;
    double sums = narrow->tile * wide->tile, copies = streamed_share(tiling);
    double shuffles = tiling->lanes > 1 ? sums : 0;

    double instructions = steps * (sums * tiling->depth + narrow_loads + wide_loads + 4) +
                          4 * shuffles + copies * body->instructions;
    double wide_wavefronts =
        streamed_part * wide->tile * tiling->depth * WARP / streamed_run(tiling);
    double narrow_wavefronts = narrow_loads * (narrow->vector > 1 ? 2 : 1) *
                               (narrow->along_k ? 1 : ceil(tiling->lanes / 2.0));
    double wavefronts =
        steps * (wide_wavefronts + narrow_wavefronts) + shuffles + 4 * copies * body->accesses;

    double wide_bytes = wide_line_bytes(tiling, streamed_part);
    double wide_lines = fmin(units * wide->tile, (double)side_extent(tiling, 1) * units);
    double narrow_lines = narrow->tile * ceil(wide_lines / (double)side_extent(tiling, 1));
    double bytes = wide_lines * wide_bytes * fmax(1, SECTOR_FLOATS / streamed_run(tiling)) +
                   narrow_lines * line_bytes(tiling, 0) + units * sums * body->bytes;
    double latency = line_bytes(tiling, 0) + wide_bytes > 0 ? L2_LATENCY : SHARED_LATENCY;
    double busy = busy_cycles(warps, instructions, wavefronts, bytes);
    /* After the first round, some warps compute while others wait. */
    double later_rounds = fmax(0, ceil(steps * streamed_part / tiling->unroll) - 1) * latency;
    return (Cost){
        .waiting = latency + later_rounds * later_rounds / (later_rounds + busy) +
                   log2(tiling->lanes) * SHARED_LATENCY + 2 * body->instructions,
        .busy = busy,
        .bytes = bytes,
    };
}

/* A thread holds weights only if it has the same unit whenever the kernel runs. */
static int count_held_steps(const Tiling *tiling, const Setting *setting) {
    const Side *wide = &tiling->sides[1];
    int sums = tiling->sides[0].tile * wide->tile, k = k_axis(tiling->kernel);
    if (wide->access != 1 || tiling->kernel->axes[k].extent.bound || sums > 2 * HELD_SUMS ||
        tiling->units > tiling_units_per_piece(tiling))
        return 0;
    int floats = sums > HELD_SUMS ? setting->held_floats / 2 : setting->held_floats;
    return (int)min_i64(floats / (wide->tile * tiling->depth),
                        tiling->extents[k] / tiling->depth / tiling->lanes);
}

static void try_streamed_lanes(Tiling *best, Tiling tiling, const Setting *setting) {
    BodyCost body = body_cost(tiling.kernel);
    int64_t steps = tiling.extents[k_axis(tiling.kernel)] / tiling.depth;
    int columns = tiling.sides[1].tile;
    tiling.units = count_tiles(&tiling);
    tiling.unroll = (int)min_i64(ceil_div(FLOATS_IN_FLIGHT, columns * tiling.depth), 8);
    /* NVRTC may issue all of a round's loads of the narrow side at once, too. */
    int narrow_steps = 2 * FLOATS_IN_FLIGHT / (tiling.sides[0].tile * tiling.depth);
    tiling.unroll = (int)min_i64(tiling.unroll, narrow_steps);
    for (int lanes = 1; lanes <= WARP && lanes < 2 * steps; lanes *= 2) {
        tiling.lanes = lanes;
        tiling.width = tiling.sides[1].along_k ? 1 : WARP / lanes;
        tiling.held_steps = count_held_steps(&tiling, setting);
        if ((streamed_share(&tiling) - 1) * body.instructions <= EPILOGUE_CODE_LIMIT &&
            (columns <= VECTOR || tiling.held_steps > 0))
            tiling_consider(best, tiling, streamed_cost(&tiling, &body), setting);
    }
}

void try_streamed(Tiling *best, Tiling start, const Setting *setting) {
    start.kind = TILING_STREAMED;
    choose_sides(&start, start.extents[m_axis(start.kernel)] > start.extents[n_axis(start.kernel)]);
    const Side *lead = &start.sides[start.sides[1].along_k ? 1 : 0];
    start.depth = lead->along_k ? lead->vector : 1;
    int64_t rows = side_extent(&start, 0);
    int most_columns = setting->held_floats && start.sides[1].along_k ? HELD_SUMS : VECTOR;
    for (int most_rows = 1; most_rows <= STREAMED_ROWS && most_rows < 2 * rows; most_rows *= 2) {
        for (int columns = 1; columns <= most_columns; columns *= 2) {
            Tiling tiling = start;
            tiling.sides[0].tile = (int)ceil_div(rows, ceil_div(rows, most_rows));
            tiling.sides[1].tile = columns;
            for (Side *side = tiling.sides; side < tiling.sides + 2; side++)
                if ((side->along_k ? tiling.depth : side->tile) != VECTOR)
                    side->vector = 1;
            if (columns == 1 || tiling.sides[1].along_k || tiling.sides[1].vector == VECTOR)
                try_streamed_lanes(best, tiling, setting);
        }
    }
}
