#include "codegen/llvm/schedule/staging.h"

#include "base/numbers.h"
#include "runtime/cpu_sort.h"

/* Sized for a 32 KiB L1 of 8 ways, and an L2 of 512 KiB or more. */
enum {
    DISTANT_BYTES = 128 << 10, /* A few buffers of this size push each other out of L2. */
    L1_WAY = 1024,             /* In floats: addresses this far apart fall into the same set. */
    L1_WAYS = 6,               /* Those of a set that one operand may take. */
    ONE_ROW_VECTORS = 8,       /* The sums under way that two multipliers of latency 4 need. */
    FEW_VECTORS = 16,          /* In a wider matmul, one narrow panel hardly counts. */
    REUSES = 4,                /* Uses that pay for a copy: by register tiles, blocks or runs. */
    MANY_ROWS = 512,           /* That pay for packing in a stage of its own. */
    STATEFUL_EPILOGUE = 4,     /* Distant accesses, as an optimizer has. */
    PREFETCHING_DEPTH = 64,    /* Gives a register tile the time to fetch for its epilogue. */
    TRANSPOSING_DEPTH = 32,    /* Pays for an epilogue that reads the sums across their rows. */
    MOST_STAGED = 64 << 10,    /* In floats, for each operand: half of L2. */
};

bool is_distant(const Buffer *buffer) {
    return buffer && buffer->space != SPACE_LOCAL &&
           buffer->elements * dtype_bytes(buffer->dtype) >= DISTANT_BYTES;
}

int panel_width(const InstructionSet *isa, const Kernel *matmul) {
    if (matmul->panel)
        return matmul->panel;
    int64_t vectors = ceil_div(n_size(matmul), isa->lanes);
    if (m_size(matmul) == 1)
        return (int)min_i64(vectors, ONE_ROW_VECTORS) * isa->lanes;
    /* A last panel of one vector cannot keep the multipliers busy. */
    if (vectors % isa->tile_vectors == 1 && vectors % 2 == 0 && vectors <= FEW_VECTORS)
        return 2 * isa->lanes;
    return (int)min_i64(vectors, isa->tile_vectors) * isa->lanes;
}

int left_group(const InstructionSet *isa) {
    return (int)max_i64(isa->lanes, isa->tile_rows);
}

bool prefetches_panels(const InstructionSet *isa, const Kernel *matmul, int64_t tile_rows) {
    if (tile_rows < isa->tile_rows || n_size(matmul) <= panel_width(isa, matmul))
        return false;
    /* A lone register tile reads without a pause, and the hardware keeps ahead of that. */
    bool has_pauses = tile_rows > isa->tile_rows || matmul->placement == PLACE_ALONE;
    return isa->outruns_cache || (has_pauses && is_distant(matmul->accesses.items[1].buffer));
}

Lookahead lookahead_of(int width, int64_t k_stride, int64_t tiles, int unroll) {
    if (k_stride == width) {
        int64_t share = ceil_div(width, tiles);
        return (Lookahead){(int)ceil_div(share * unroll, LINE_FLOATS), LINE_FLOATS, share};
    }
    int lines = 1;
    while (lines < unroll && lines * tiles < ceil_div(width, LINE_FLOATS) * unroll)
        lines *= 2;
    return (Lookahead){lines, k_stride, k_stride};
}

/* Whether a register tile that reads `run` floats of the operand for each k evicts them from L1
 * itself, because there are too many or they fall into too few sets. */
static bool thrashes(const Kernel *matmul, int operand, int64_t run) {
    int64_t stride = matmul->accesses.items[operand].strides[k_axis(matmul)];
    if (stride <= run)
        return false;
    int64_t spacing = max_i64(gcd(stride, L1_WAY), min_i64(stride, run + LINE_FLOATS));
    return k_size(matmul) > L1_WAYS * (L1_WAY / spacing);
}

static bool has_stateful_epilogue(const Kernel *matmul) {
    int distant = 0;
    for (int i = 2; i < matmul->accesses.count; i++)
        distant += is_distant(matmul->accesses.items[i].buffer);
    return distant >= STATEFUL_EPILOGUE;
}

static int64_t up_to(int64_t most, int64_t floats) {
    return floats <= most ? round_up(floats, LINE_FLOATS) : 0;
}

bool runs_transposed(const InstructionSet *isa, const Kernel *matmul) {
    int m = m_axis(matmul), n = n_axis(matmul);
    return matmul->placement == PLACE_IN_ROWS && !matmul->panel &&
           matmul->accesses.items[0].strides[m] == 1 && !matmul->axes[m].extent.bound &&
           !matmul->axes[n].extent.bound && n_size(matmul) <= isa->lanes &&
           m_size(matmul) >= 2 * (int64_t)isa->lanes && k_size(matmul) >= TRANSPOSING_DEPTH;
}

Staging staging_of(const InstructionSet *isa, const Kernel *matmul, int64_t tile_rows) {
    int64_t width = panel_width(isa, matmul), group = left_group(isa);
    int64_t columns = n_size(matmul), depth = k_size(matmul);
    bool left_is_transposed = matmul->accesses.items[0].strides[m_axis(matmul)] == 1;
    Staging staging = {0};
    if (runs_transposed(isa, matmul))
        return staging;
    if (!matmul->panel && tile_rows / isa->tile_rows >= REUSES && thrashes(matmul, 1, width))
        staging.right = up_to(MOST_STAGED, depth * width);
    if (left_is_transposed && columns / width >= REUSES && thrashes(matmul, 0, group))
        staging.left = up_to(MOST_STAGED, round_up(tile_rows, group) * depth);
    if (has_stateful_epilogue(matmul) && !(isa->outruns_cache && depth > PREFETCHING_DEPTH))
        staging.sums = up_to(2 * (int64_t)MOST_STAGED, tile_rows * round_up(columns, width));
    return staging;
}

/* A batch of activations is left out, since packing it would take it out of its tiles. */
static bool is_much_reused(const Kernel *matmul, int64_t runs) {
    bool is_weight = matmul->accesses.items[1].buffer->space == SPACE_STATE;
    bool has_batch_axes = m_axis(matmul) > 0;
    int64_t rows = is_weight ? MANY_ROWS / 2 : MANY_ROWS; /* Weights have such a stage anyway. */
    return !matmul->axes[m_axis(matmul)].extent.bound && runs >= ceil_div(rows, m_size(matmul)) &&
           (is_weight || !has_batch_axes);
}

int pack_panel(const Target *target, const Kernel *matmul, int64_t runs) {
    int n = n_axis(matmul), width = panel_width(target->machine, matmul);
    bool is_usable = matmul->accesses.items[1].strides[n] == 1 && !matmul->axes[n].extent.bound;
    if (matmul->placement == PLACE_IN_ROWS)
        return !is_usable || (is_much_reused(matmul, runs) && thrashes(matmul, 1, width)) ? width
                                                                                          : 0;
    /* Otherwise it packs each block as it goes: again at each run, and for each block of rows. */
    return runs >= REUSES || (!is_usable && m_size(matmul) > REUSES * BLOCK_ROWS) ? width : 0;
}

typedef struct {
    const Task *task;
    const InstructionSet *isa;
    int64_t floats;
} Workspace;

static void grow_workspace(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    Workspace *workspace = context;
    if (kernel->kind == KERNEL_SORT) {
        int64_t bytes = sort_workspace_bytes(k_size(kernel), n_size(kernel));
        workspace->floats = max_i64(workspace->floats, bytes / (int64_t)sizeof(float));
    }
    if (kernel->kind != KERNEL_MATMUL)
        return;
    int64_t rows = m_size(kernel);
    if (kernel->row_axis == m_axis(kernel))
        rows = rows / workspace->task->rows * workspace->task->tile_rows;
    Staging staging = staging_of(workspace->isa, kernel, rows);
    int64_t in_rows = staging.right + staging.left + staging.sums;
    workspace->floats =
        max_i64(workspace->floats, kernel->placement == PLACE_ALONE ? WORKSPACE_END : in_rows);
}

int64_t workspace_bytes(const Target *target, const Task *task) {
    Workspace workspace = {task, target->machine};
    steps_visit(&task->steps, grow_workspace, &workspace);
    return workspace.floats * (int64_t)sizeof(float);
}
