/* Tilings for emit/staged.c, in which a block multiplies panels in shared memory. */
#include "codegen/cuda/schedule/tiling_matmul.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>

enum {
    STAGED_BATCH = 4, /* Outputs loaded for at once; more would spill. */
    ASYNC_BATCH = 8,  /* A thread has up to 64 outputs, and each batch waits for its loads. */
    GRID_WORKSPACE_BYTES = 48 << 10, /* Two blocks still share an SM. */
};

typedef struct {
    int rows, columns;
    bool is_async;
} StagedTile;

/* Asynchronous copies leave the registers free for twice as many sums. */
static const StagedTile staged_tiles[] = {
    {16, 32},  {32, 32}, {16, 64},  {32, 64},        {64, 32},        {16, 128},
    {32, 128}, {64, 64}, {128, 64}, {128, 64, true}, {64, 128, true}, {128, 128, true}};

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

void try_staged(Tiling *best, Tiling tiling, const Setting *setting) {
    tiling.kind = TILING_STAGED;
    tiling.lanes = THREADS;
    tiling.width = 1;
    tiling.precision = setting->precision;
    choose_sides(&tiling, output_is_transposed(&tiling));
    for (int i = 0; i < COUNT(staged_tiles); i++)
        try_staged_tile(best, tiling, staged_tiles[i], setting);
}
