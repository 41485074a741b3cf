/* Tilings of maps and reductions, and what all tilings share. */
#include "codegen/cuda/schedule/tiling.h"

#include "base/numbers.h"
#include "codegen/cuda/schedule/loads.h"

#include <math.h>

enum {
    BLOCKS_BEFORE_PASSES = 8 * SM_COUNT, /* Past this many blocks, each takes several pieces. */
    BLOCK_LIMIT = 1 << 20,               /* Keeps a launch of many tasks within a grid. */
    PASSES_WANTED = 4,                   /* Enough for a light map's loads to overlap. */
    EARLY_VALUES = 32,                   /* What a thread holds of a batch's early loads. */
    LIGHT_STEP = 24,                     /* Instructions. */
    LONGEST_BATCH = 16,                  /* More unrolling would only lengthen the code. */
};

int64_t tiling_points(const Tiling *tiling, AxisRole role) {
    int64_t points = 1;
    for (int axis = 0; axis < tiling->kernel->axis_count; axis++)
        if (tiling->kernel->axes[axis].role == role)
            points *= tiling->extents[axis];
    return points;
}

int tiling_batch(const Tiling *tiling, const BodyCost *body, int most) {
    int loads = count_early_loads(tiling->kernel, tiling->loop != NULL);
    /* Few threads work in a private loop, so each must have more loads under way. */
    int batch = body_unroll(body) * (tiling->loop && body->instructions <= LIGHT_STEP ? 4 : 1);
    while (batch > 1 && (batch > most || batch * loads > EARLY_VALUES))
        batch /= 2;
    return batch;
}

/* Whether a thread of TILING_POINTS runs the body several times for one unit. */
static bool tiling_has_inner_loop(const Tiling *tiling) {
    return tiling->loop ||
           tiling_points(tiling, AXIS_REDUCED) * tiling_points(tiling, AXIS_ORDERED) > 1;
}

static int64_t passes_in_grid(const Tiling *tiling, int64_t pieces) {
    bool is_light = tiling->kind == TILING_POINTS && tiling->units == kernel_points(tiling->kernel);
    int64_t wanted = is_light ? min_i64(ceil_div(pieces, BLOCKS_BEFORE_PASSES), PASSES_WANTED) : 1;
    return max_i64(wanted, ceil_div(pieces, BLOCK_LIMIT));
}

/* Time, and among equals the least use of the machine, which other tasks may want; or of the
 * block's warps, which other kernels may. */
static double tiling_score(const Tiling *tiling, const Setting *setting) {
    double sms = setting->task ? SM_COUNT : setting->sms;
    double use = (double)tiling->blocks * tiling->cost.busy / sms;
    if (setting->task)
        use += tiling->cost.waiting * tiling_warps(tiling) / 2;
    return grid_cycles(tiling->cost, tiling->blocks, sms) + use / 8;
}

/* By how many elements a matmul's tile is smaller than the schedule wants. */
static int64_t tile_shortfall(const Tiling *tiling, const Setting *setting) {
    return max_i64(0, setting->smallest_tile - tiling->sides[0].tile * tiling->sides[1].tile);
}

static bool is_better(const Tiling *a, const Tiling *b, const Setting *setting) {
    if (tile_shortfall(a, setting) != tile_shortfall(b, setting))
        return tile_shortfall(a, setting) < tile_shortfall(b, setting);
    return tiling_score(a, setting) < tiling_score(b, setting);
}

void tiling_consider(Tiling *best, Tiling candidate, Cost piece, const Setting *setting) {
    int64_t pieces = ceil_div(candidate.units, tiling_units_per_piece(&candidate));
    candidate.passes = setting->task ? pieces : passes_in_grid(&candidate, pieces);
    candidate.blocks = ceil_div(pieces, candidate.passes);
    if (candidate.kind == TILING_POINTS && !tiling_has_inner_loop(&candidate))
        piece.waiting /= (double)min_i64(candidate.batch, candidate.passes);
    cost_add(&candidate.cost, piece, (double)candidate.passes);
    if (!best->kernel || is_better(&candidate, best, setting))
        *best = candidate;
}

/* How far apart in memory a step along the axis lands, on a log scale. */
static double axis_distance(const Tiling *tiling, int axis) {
    double sum = 0;
    int count = 0;
    FOR_EACH (access, tiling->kernel->accesses) {
        if (!access->buffer || access->strides[axis] == 0)
            continue;
        sum += log2(fabs((double)access->strides[axis]));
        count++;
    }
    return count && tiling->extents[axis] > 1 ? sum / count : INFINITY;
}

static void order_axes(Tiling *tiling) {
    int count = tiling->kernel->axis_count;
    for (int sorted = 0; sorted < count; sorted++) {
        int axis = count - 1 - sorted, place = sorted;
        double distance = axis_distance(tiling, axis);
        for (; place > 0 && axis_distance(tiling, tiling->order[place - 1]) > distance; place--)
            tiling->order[place] = tiling->order[place - 1];
        tiling->order[place] = axis;
    }
}

static bool reduces_fastest_axis(const Tiling *tiling) {
    const Kernel *kernel = tiling->kernel;
    return kernel->axis_count > 0 && kernel->axes[tiling->order[0]].role == AXIS_REDUCED;
}

static int count_reductions(const Kernel *kernel) {
    int count = 0;
    FOR_EACH (instr, kernel->body)
        count += instr->kind == INSTR_REDUCE;
    return count;
}

static Cost points_cost(const Tiling *tiling, const BodyCost *body) {
    int64_t reduced = tiling_points(tiling, AXIS_REDUCED);
    double units = (double)min_i64(tiling->units, tiling_units_per_piece(tiling));
    double warps = ceil(units * tiling->lanes / WARP);
    double ordered =
        (double)(tiling->loop ? tiling->loop->count : tiling_points(tiling, AXIS_ORDERED));
    double steps = (double)ceil_div(reduced, tiling->lanes) * ordered;
    bool waits_at_each_step = ordered > 1 && !tiling->loop && !kernel_running(tiling->kernel);
    double rounds = waits_at_each_step ? steps : ceil(steps / tiling->batch);

    /* Neighbouring threads touch `run` neighbouring elements, out of `contiguous`. */
    double run = reduces_fastest_axis(tiling) ? tiling->lanes : tiling->width;
    double contiguous = (double)(reduces_fastest_axis(tiling) ? reduced : tiling->units);
    double lines = fmax(1, fmin(WARP, contiguous) / run);
    double bytes = units * (double)reduced * ordered * body->bytes;
    if (!reduces_fastest_axis(tiling))
        bytes *= fmax(1, fmin(SECTOR_FLOATS, contiguous) / run);

    bool spans_warps = tiling->lanes * tiling->width > WARP;
    double exchanges = (log2(tiling->lanes) + (spans_warps ? 3 : 0));
    return (Cost){
        .waiting = rounds * (body->load_latency + 2 * body->instructions) +
                   exchanges * count_reductions(tiling->kernel) * SHARED_LATENCY,
        .busy = busy_cycles(warps, steps * body->instructions + 2 * exchanges,
                            steps * body->accesses * lines, bytes),
        .bytes = bytes,
    };
}

static Tiling tile_points(Tiling tiling, const Setting *setting) {
    BodyCost body = body_cost(tiling.kernel);
    int64_t reduced = tiling_points(&tiling, AXIS_REDUCED);
    tiling.kind = TILING_POINTS;
    tiling.units = tiling_points(&tiling, AXIS_PARALLEL);
    tiling.batch = tiling_batch(&tiling, &body, LONGEST_BATCH);
    Tiling best = {0};
    for (int lanes = 1; lanes <= THREADS && lanes < 2 * reduced; lanes *= 2) {
        tiling.lanes = lanes;
        tiling.width = reduces_fastest_axis(&tiling) ? 1 : (int)min_i64(WARP, THREADS / lanes);
        bool spans_warps = lanes * tiling.width > WARP;
        tiling.workspace_bytes = spans_warps ? THREADS / WARP * tiling.width * 8 : 0;
        tiling_consider(&best, tiling, points_cost(&tiling, &body), setting);
    }
    return best;
}

Tiling tile_kernel(const Kernel *kernel, const Setting *setting) {
    Tiling tiling = {.kernel = kernel, .row_axis = NO_VALUE, .loop = setting->loop};
    for (int axis = 0; axis < kernel->axis_count; axis++)
        tiling.extents[axis] = kernel->axes[axis].extent.size;
    const Task *task = setting->task;
    if (task && tiles_per_member(task) > 1) {
        tiling.row_axis = kernel->row_axis;
        tiling.extents[kernel->row_axis] /= task->rows;
        tiling.extents[kernel->row_axis] *= task->tile_rows;
    }
    if (task && task->members > 1)
        tiling.tiles_per_member = tiles_per_member(task);
    order_axes(&tiling);
    if (kernel->kind == KERNEL_MATMUL)
        return tile_matmul(tiling, setting);
    return tile_points(tiling, setting);
}

int tiling_warps(const Tiling *tiling) {
    if (tiling->kind == TILING_STAGED || tiling->workspace_bytes > 0)
        return THREADS / WARP;
    int64_t units = min_i64(tiling->units, tiling_units_per_piece(tiling));
    return (int)ceil_div(round_up(units, tiling->width) * tiling->lanes, WARP);
}
