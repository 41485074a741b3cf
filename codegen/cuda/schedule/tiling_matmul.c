/* Tries every way that the device code has of running a matmul, and keeps the cheapest. */
#include "base/numbers.h"
#include "codegen/cuda/schedule/tiling.h"

#include <math.h>
#include <stdlib.h>

enum {
    VECTOR = 4,
    STREAMED_ROWS = 8,        /* The most lines of the narrow side in a thread's tile. */
    FLOATS_IN_FLIGHT = 32,    /* What a thread loads of the wide side before it uses any. */
    EPILOGUE_CODE_LIMIT = 96, /* Instructions that copies of an epilogue may add. */
    HELD_SUMS = 16,           /* With more, a thread has room for only half as many held weights. */
    STAGED_BATCH = 4,
    ASYNC_BATCH = 8, /* A thread has up to 64 outputs, and each batch waits for its loads. */
    GRID_WORKSPACE_BYTES = 48 << 10,
};

typedef struct {
    int rows, columns;
    bool is_async;
} StagedTile;

/* Asynchronous copies leave the registers free for twice as many sums. */
static const StagedTile staged_tiles[] = {
    {16, 32},  {32, 32}, {16, 64},  {32, 64},        {64, 32},        {16, 128},
    {32, 128}, {64, 64}, {128, 64}, {128, 64, true}, {64, 128, true}, {128, 128, true}};

static const Access *side_access(const Tiling *tiling, const Side *side) {
    return &tiling->kernel->accesses.items[side->access];
}

/* Whether every run of four along `axis` that starts at a multiple of four is whole and aligned. */
static bool loads_vectors(const Tiling *tiling, const Access *access, int axis) {
    const Kernel *kernel = tiling->kernel;
    Dim extent = kernel->axes[axis].extent;
    bool is_aligned = access->strides[axis] == 1 && !extent.bound && extent.size % VECTOR == 0 &&
                      tiling->extents[axis] % VECTOR == 0 && access->offset % VECTOR == 0 &&
                      access->member_stride % VECTOR == 0 &&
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

static void choose_sides(Tiling *tiling, bool swap) {
    tiling->sides[0] = describe_side(tiling, swap ? 1 : 0);
    tiling->sides[1] = describe_side(tiling, swap ? 0 : 1);
}

static int64_t side_extent(const Tiling *tiling, int side) {
    return tiling->extents[tiling->sides[side].axis];
}

static int64_t count_tiles(const Tiling *tiling) {
    int64_t tiles = 1;
    for (int axis = 0; axis < m_axis(tiling->kernel); axis++)
        tiles *= tiling->extents[axis];
    for (int side = 0; side < 2; side++)
        tiles *= ceil_div(side_extent(tiling, side), tiling->sides[side].tile);
    return tiles;
}

static double line_bytes(const Tiling *tiling, int side) {
    bool is_local = is_in_shared_memory(side_access(tiling, &tiling->sides[side])->buffer);
    return is_local ? 0 : sizeof(float) * (double)tiling->extents[k_axis(tiling->kernel)];
}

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

static void try_streamed(Tiling *best, Tiling start, const Setting *setting) {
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

int staged_sums_per_thread(const Tiling *tiling) {
    return (int)max_i64(16, tiling->sides[0].tile * tiling->sides[1].tile / THREADS);
}

int staged_groups(const Tiling *tiling) {
    return staged_sums_per_thread(tiling) * THREADS /
           (tiling->sides[0].tile * tiling->sides[1].tile);
}

/* What a warp reads of a panel at once decides its padding. */
static const struct {
    int step;
    int padding_along_k, padding_across;
} panel_layouts[] = {
    [CUDA_FLOAT32] = {4, 4, 0}, /* Four of k from eight lines, or a run of lines. */
    [CUDA_TF32] = {8, 4, 8},    /* Four of k from eight lines. */
    [CUDA_BF16] = {16, 8, 4},   /* Eight of k from four lines, or every other one from eight. */
};

int staged_step(const Tiling *tiling) {
    return panel_layouts[tiling->precision].step;
}

int staged_panel_pitch(const Tiling *tiling, const Side *side) {
    return side->along_k ? tiling->depth + panel_layouts[tiling->precision].padding_along_k
                         : side->tile + panel_layouts[tiling->precision].padding_across;
}

int staged_sums_pitch(const Tiling *tiling) {
    const Side *columns = &tiling->sides[1];
    return columns->tile + (uses_tensor_cores(tiling) ? 8
                            : columns->along_k        ? columns->tile / 4 % WARP
                                                      : 0);
}

/* Room for the panels, and later for every group's sums. */
static int staged_workspace_bytes(const Tiling *tiling) {
    int panels = 0;
    for (const Side *side = tiling->sides; side < tiling->sides + 2; side++)
        panels += (side->along_k ? side->tile : tiling->depth) * staged_panel_pitch(tiling, side);
    int sums = staged_groups(tiling) * tiling->sides[0].tile * staged_sums_pitch(tiling);
    return (int)(max_i64(tiling->is_async ? 2 * panels : panels, sums) * (int)sizeof(float));
}

static Cost staged_cost(const Tiling *tiling, const BodyCost *body) {
    double rounds = (double)ceil_div(tiling->extents[k_axis(tiling->kernel)], tiling->depth);
    double elements = tiling->sides[0].tile * tiling->sides[1].tile;
    double fmas = elements * tiling->depth / THREADS;
    /* A thread's tile is so many rows by four columns, and it loads vectors of each. */
    double rows = staged_sums_per_thread(tiling) / 4.0;
    double loads = fmas * (rows + 4) / (4 * rows * VECTOR);
    double instructions = fmas + loads, wavefronts = 2 * loads;
    if (uses_tensor_cores(tiling)) {
        instructions = fmas / (2 * staged_step(tiling)) + loads;
        wavefronts = 0.75 * loads;
        /* What was not rounded on its way into a panel is rounded on its way out. */
        if (tiling->is_async || tiling->precision == CUDA_BF16)
            instructions += wavefronts;
    }
    /* Through registers, an operand is loaded and then stored, between two barriers. */
    double moves = tiling->is_async ? 1 : 2;
    double bytes = 0, live = 1;
    for (int i = 0; i < 2; i++) {
        const Side *side = &tiling->sides[i];
        double floats = (double)side->tile * tiling->depth / THREADS;
        double lines = (double)min_i64(side->tile, side_extent(tiling, i));
        instructions += 2 * moves * floats / side->vector;
        wavefronts += moves * floats;
        bytes += lines * line_bytes(tiling, i);
        live *= lines;
    }
    bytes += live * body->bytes;

    double warps = (double)THREADS / WARP, finishes = elements / THREADS;
    double round = busy_cycles(warps, instructions, wavefronts, 0);
    double sums = 2.0 * staged_sums_per_thread(tiling);
    double late_batches = finishes > tiling->batch ? finishes / tiling->batch : 0;
    return (Cost){
        /* Each round's loads are under way during the round before. */
        .waiting = L2_LATENCY + (rounds - 1) * fmax(0, L2_LATENCY - round) +
                   (rounds + 1) * (moves + 1) * SHARED_LATENCY + late_batches * body->load_latency +
                   2 * body->instructions,
        .busy = busy_cycles(warps, rounds * instructions + sums + finishes * body->instructions,
                            rounds * wavefronts + sums + finishes * body->accesses, bytes),
        .bytes = bytes,
    };
}

/* Whether the epilogue's accesses run along m rather than n. */
static bool output_is_transposed(const Tiling *tiling) {
    int m = m_axis(tiling->kernel), n = n_axis(tiling->kernel), votes = 0;
    for (int i = 2; i < tiling->kernel->accesses.count; i++) {
        const Access *access = &tiling->kernel->accesses.items[i];
        if (access->buffer && access->strides[m] && access->strides[n])
            votes += llabs(access->strides[m]) < llabs(access->strides[n]) ? 1 : -1;
    }
    return votes > 0;
}

static int64_t workspace_limit(const Tiling *tiling, const Setting *setting) {
    if (!tiling->is_async)
        return setting->task ? ROW_WORKSPACE_BYTES : GRID_WORKSPACE_BYTES;
    for (const Side *side = tiling->sides; side < tiling->sides + 2; side++)
        if (is_in_shared_memory(side_access(tiling, side)->buffer))
            return 0;
    return setting->async_bytes;
}

static void try_staged_tile(Tiling *best, Tiling tiling, StagedTile tile, const Setting *setting) {
    /* No padding keeps both the stores and the fragments of so narrow a panel apart. */
    if (uses_tensor_cores(&tiling) && !tiling.sides[0].along_k && tile.rows < WARP)
        return;
    BodyCost body = body_cost(tiling.kernel);
    tiling.sides[0].tile = tile.rows;
    tiling.sides[1].tile = tile.columns;
    tiling.is_async = tile.is_async;
    tiling.units = count_tiles(&tiling);
    int outputs = tile.rows * tile.columns / THREADS;
    tiling.batch = tiling_batch(&tiling, &body,
                                (int)min_i64(outputs, tile.is_async ? ASYNC_BATCH : STAGED_BATCH));
    int least_depth = (int)max_i64(WARP, staged_groups(&tiling) * staged_step(&tiling));
    for (tiling.depth = least_depth; tiling.depth <= 4 * WARP; tiling.depth *= 2) {
        int held = (tile.rows + tile.columns) * tiling.depth / THREADS;
        tiling.workspace_bytes = staged_workspace_bytes(&tiling);
        if (held <= FLOATS_IN_FLIGHT && tiling.workspace_bytes <= workspace_limit(&tiling, setting))
            tiling_consider(best, tiling, staged_cost(&tiling, &body), setting);
    }
}

static void try_staged(Tiling *best, Tiling tiling, const Setting *setting) {
    tiling.kind = TILING_STAGED;
    tiling.lanes = THREADS;
    tiling.width = 1;
    tiling.precision = setting->precision;
    choose_sides(&tiling, output_is_transposed(&tiling));
    for (int i = 0; i < COUNT(staged_tiles); i++)
        try_staged_tile(best, tiling, staged_tiles[i], setting);
}

Tiling tile_matmul(Tiling start, const Setting *setting) {
    Tiling best = {0};
    try_streamed(&best, start, setting);
    try_staged(&best, start, setting);
    return best;
}
