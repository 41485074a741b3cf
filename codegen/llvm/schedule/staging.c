#include "codegen/llvm/schedule/staging.h"

#include "base/numbers.h"
#include "codegen/llvm/schedule/tiles.h"
#include "runtime/cpu_sort.h"

/* Sized for a 32 KiB L1 of 8 ways, and an L2 of 512 KiB or more. */
enum {
    DISTANT_BYTES = 128 << 10,     /* A few buffers of this size push each other out of L2. */
    DISTANT_LOCAL_BYTES = 1 << 20, /* A tile has made it just now, but L2 cannot hold it. */
    L1_WAY = 1024,                 /* In floats: addresses this far apart fall into one set. */
    L1_WAYS = 6,                   /* Those of a set that one operand may take. */
    MOST_STAGED = 64 << 10,        /* In floats, for each operand: half of L2. */
};

enum {
    REUSES = 4,             /* Uses that pay for a copy: by register tiles, blocks or runs. */
    MANY_ROWS = 512,        /* That pay for packing in a stage of its own. */
    FEWEST_BLOCK_ROWS = 64, /* That pay for fetching all the panels again. */
    STATEFUL_EPILOGUE = 4,  /* Distant accesses, as an optimizer has. */
    FETCHING_DEPTH = 16,    /* A shallower register tile is bound by memory anyway. */
    PREFETCHING_DEPTH = 64, /* Gives one the time to fetch for its own epilogue. */
    MOST_FETCHES = 128,     /* Two lines for each turn of a long loop cost nothing on Ice Lake. */
    NARROW_SUMS = 432,      /* There, blocks of k gain 8% at 128 columns and lose 12% at 1,024. */
};

bool is_beyond_l2(const Buffer *buffer) {
    return buffer && buffer->elements >= BEYOND_L2;
}

bool is_distant(const Buffer *buffer) {
    return buffer && buffer->elements * dtype_bytes(buffer->dtype) >=
                         (buffer->space == SPACE_LOCAL ? DISTANT_LOCAL_BYTES : DISTANT_BYTES);
}

int64_t fetches_per_tile(int64_t depth) {
    return depth < FETCHING_DEPTH ? 0 : min_i64(MOST_FETCHES, 2 * depth);
}

int64_t padded_row(int64_t floats) {
    return (ceil_div(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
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

/* The size of equal parts, each a multiple of `unit` and at most `most`, unless one will do. */
static int64_t block_size(int64_t size, int64_t most, int64_t unit) {
    return size <= most ? size : even_part(size, most, unit);
}

static int64_t left_floats(const InstructionSet *isa, const Kernel *matmul, const Staging *block) {
    if (has_transposed_left(matmul))
        return round_up(round_up(block->rows, left_group(isa)) * block->depth, LINE_FLOATS);
    return block->rows * padded_row(block->depth);
}

static bool is_kept(const InstructionSet *isa, const Kernel *matmul, int64_t rows) {
    return !matmul->panel && matmul->accesses.items[1].strides[n_axis(matmul)] == 1 &&
           !matmul->axes[n_axis(matmul)].extent.bound && rows / isa->tile_rows >= REUSES;
}

/* Where the multipliers outrun the cache, a copy costs more than fetching a line for each k, unless
 * all those lines fall into one set. */
static bool wants_left_copy(const InstructionSet *isa, const Kernel *matmul, int64_t panels) {
    int64_t stride = matmul->accesses.items[0].strides[k_axis(matmul)];
    if (!has_transposed_left(matmul))
        return matmul->placement == PLACE_ALONE;
    if (isa->outruns_cache)
        return panels >= REUSES && stride % L1_WAY == 0;
    return matmul->placement == PLACE_ALONE ||
           (panels >= REUSES && thrashes(matmul, 0, left_group(isa)));
}

/* Whether it gains more from a panel that stays in L1 than it loses to sums that come and go. */
static bool goes_in_blocks_of_k(const InstructionSet *isa, const Kernel *matmul, int64_t rows,
                                int64_t sums_row) {
    if (2 * k_size(matmul) <= 3 * (int64_t)isa->block_depth)
        return false;
    return has_transposed_left(matmul) ||
           (isa->outruns_cache && rows >= isa->tile_rows && sums_row <= NARROW_SUMS);
}

/* A block of the left operand stays in L2 through all the panels, and its sums through all of k. */
static int64_t most_block_rows(const Kernel *matmul, int64_t depth, bool copies_left,
                               int64_t sums_row) {
    int64_t by_left = MOST_STAGED / depth;
    if (!copies_left)
        by_left = is_distant(matmul->accesses.items[0].buffer) ? max_i64(by_left, FEWEST_BLOCK_ROWS)
                                                               : UNLIMITED;
    return sums_row ? min_i64(by_left, max_i64(MOST_STAGED / 2 / sums_row, FEWEST_BLOCK_ROWS))
                    : by_left;
}

static Staging staging_in_rows(const InstructionSet *isa, const Kernel *matmul, int64_t rows,
                               int64_t columns) {
    int64_t width = panel_width(isa, matmul), group = left_group(isa), depth = k_size(matmul);
    int64_t sums_row = padded_row(round_up(columns, width));
    bool has_room = group * sums_row <= MOST_STAGED;
    Staging staging = {.depth = depth, .keeps_right = true};
    if (has_room && goes_in_blocks_of_k(isa, matmul, rows, sums_row))
        staging.depth = block_size(depth, isa->block_depth, MOST_UNROLLED);
    bool finishes_rows = has_room && has_stateful_epilogue(matmul) &&
                         !(isa->outruns_cache && depth > PREFETCHING_DEPTH);
    if (staging.depth == depth && !finishes_rows)
        sums_row = 0;
    bool copies_left =
        wants_left_copy(isa, matmul, columns / width) && group * staging.depth <= MOST_STAGED;
    staging.rows =
        block_size(rows, most_block_rows(matmul, staging.depth, copies_left, sums_row), group);

    if (is_kept(isa, matmul, staging.rows) && thrashes(matmul, 1, width) &&
        staging.depth * width <= MOST_STAGED)
        staging.right = round_up(staging.depth * width, LINE_FLOATS);
    staging.left = copies_left ? left_floats(isa, matmul, &staging) : 0;
    staging.sums = staging.rows * sums_row;
    return staging;
}

/* Its tile is one block of rows, and both operands are distant. */
static Staging staging_alone(const InstructionSet *isa, const Kernel *matmul, int64_t rows,
                             int64_t columns) {
    int64_t width = panel_width(isa, matmul);
    Staging staging = {rows, block_size(k_size(matmul), isa->block_depth, MOST_UNROLLED),
                       .keeps_right = is_kept(isa, matmul, rows)};
    staging.right = matmul->panel ? 0 : round_up(staging.depth * width, LINE_FLOATS);
    if (wants_left_copy(isa, matmul, columns / width))
        staging.left = left_floats(isa, matmul, &staging);
    staging.sums = rows * padded_row(round_up(columns, width));
    return staging;
}

/* A panel that is not packed is always copied, since every row reads it. */
static Staging staging_of_sparse(const InstructionSet *isa, const Kernel *matmul, int64_t rows,
                                 int64_t columns) {
    int64_t width = panel_width(isa, matmul), sums_row = padded_row(round_up(columns, width));
    int64_t most_rows = max_i64(MOST_STAGED / 2 / sums_row, FEWEST_BLOCK_ROWS);
    Staging staging = {block_size(rows, most_rows, isa->lanes),
                       block_size(k_size(matmul), SPARSE_DEPTH, isa->lanes),
                       .keeps_right = matmul->accesses.items[1].strides[n_axis(matmul)] == 1};
    staging.right = matmul->panel ? 0 : round_up(staging.depth * width, LINE_FLOATS);
    staging.left = has_transposed_left(matmul) ? staging.rows * SPARSE_DEPTH : 0;
    staging.sums = staging.rows * sums_row;
    return staging;
}

Staging staging_of(const InstructionSet *isa, const Kernel *matmul, int64_t rows, int64_t columns) {
    if (runs_transposed(isa, matmul))
        return (Staging){rows, k_size(matmul)};
    Staging staging = skips_zeros(isa, matmul) ? staging_of_sparse(isa, matmul, rows, columns)
                      : matmul->placement == PLACE_ALONE
                          ? staging_alone(isa, matmul, rows, columns)
                          : staging_in_rows(isa, matmul, rows, columns);
    bool has_blocks = staging.rows < rows || staging.depth < k_size(matmul);
    staging.fetches_left =
        (has_blocks || has_transposed_left(matmul)) && is_distant(matmul->accesses.items[0].buffer);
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

static int64_t sort_bytes(const Kernel *sort) {
    return sort->op == OP_SHUFFLE  ? shuffle_workspace_bytes(k_size(sort))
           : sort->op == OP_SELECT ? select_workspace_bytes(k_size(sort))
                                   : sort_workspace_bytes(k_size(sort), n_size(sort));
}

static void grow_workspace(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    Workspace *workspace = context;
    if (kernel->kind == KERNEL_SORT)
        workspace->floats = max_i64(workspace->floats, sort_bytes(kernel) / (int64_t)sizeof(float));
    if (kernel->kind != KERNEL_MATMUL)
        return;
    int64_t sizes[MAX_AXES];
    tile_sizes(workspace->isa, workspace->task, kernel, sizes);
    Staging staging =
        staging_of(workspace->isa, kernel, sizes[m_axis(kernel)], sizes[n_axis(kernel)]);
    workspace->floats = max_i64(workspace->floats, staging.right + staging.left + staging.sums);
}

int64_t workspace_bytes(const Target *target, const Task *task) {
    Workspace workspace = {task, target->machine};
    steps_visit(&task->steps, grow_workspace, &workspace);
    return workspace.floats * (int64_t)sizeof(float);
}
