/* A tile of a matmul, panel by panel. Every element is one sum in the order of k, so its bits
 * depend on no tile size. */
#include "codegen/llvm/emit/panel.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/kernel.h"
#include "codegen/llvm/emit/memory.h"
#include "codegen/llvm/emit/zeros.h"
#include "codegen/llvm/schedule/staging.h"
#include "ir/plan/geometry.h"

#include <string.h>

enum { MOST_RUNNERS = 128 }; /* At a line for each turn, they fetch all that a sequel may need. */

static Value workspace_at(Emitter *e, const Nest *nest, int64_t offset) {
    return advance(e, e->f32, nest->workspace, integer(e, offset));
}

/* Opens the loop over the panels, and describes the one that it is at. The last one fetches the
 * right operand at `afterwards`. */
static Panel panels_begin(Emitter *e, const Nest *nest, Value afterwards, Loop *out_loop) {
    const Kernel *kernel = nest->kernel;
    Panel panel = {nest_copy(e->compiler, nest), .width = panel_width(e->machine->isa, kernel),
                   .is_packed = kernel->panel};
    *out_loop = repeat_begin(e, integer(e, 0), nest->ranges[N].extent, panel.width);
    nest_advance(e, &panel.nest, N, out_loop->index);
    panel.remaining = subtract(e, nest->ranges[N].extent, out_loop->index);
    const Stream *right = &panel.nest.streams[1];
    panel.upcoming = advance(e, e->f32, right->base, integer(e, panel.width * right->strides[N]));
    if (afterwards)
        panel.upcoming = choose(e, less(e, integer(e, panel.width), panel.remaining),
                                panel.upcoming, afterwards);
    if (prefetches_panels(e->machine->isa, kernel, nest->ranges[M].size))
        panel.upcoming_k_stride = panel.is_packed ? panel.width : right->strides[K];
    return panel;
}

/* Returns its left_group. */
static int copy_left(Emitter *e, Nest *block, Value copy) {
    Stream *left = &block->streams[0];
    int64_t depth = block->ranges[K].size;
    if (skips_zeros(e->machine->isa, block->kernel)) {
        emit_transfer(e, block, 0, (int[]){K, M}, SPARSE_DEPTH, (Stream){copy});
        *left = (Stream){copy, {[M] = SPARSE_DEPTH, [K] = 1}};
        return 0;
    }
    int group = has_transposed_left(block->kernel) ? left_group(e->machine->isa) : 0;
    if (group) {
        emit_transfer(e, block, 0, (int[]){M, K}, group, (Stream){copy, {depth}});
        *left = (Stream){copy, {[M] = 1, [K] = group}};
    } else {
        emit_transfer(e, block, 0, (int[]){M, K}, 0, (Stream){copy, {padded_row(depth), 1}});
        *left = (Stream){copy, {[M] = padded_row(depth), [K] = 1}};
    }
    return group;
}

static void copy_panel(Emitter *e, Panel *panel, Value copy) {
    Nest one = panel->nest;
    one.ranges[N] = (Range){AXIS_PARALLEL, panel->width, panel->width, integer(e, panel->width)};
    if (!range_is_multiple(&panel->nest.ranges[N], panel->width)) {
        one.ranges[N].last = 0;
        one.ranges[N].extent = at_most(e, panel->remaining, one.ranges[N].extent);
    }
    Stream *right = &panel->nest.streams[1];
    if (right->strides[N] == 1)
        emit_transfer(e, &one, 1, (int[]){K, N}, 0, (Stream){copy, {panel->width, 1}});
    else
        emit_transfer(e, &one, 1, (int[]){N, K}, panel->width, (Stream){copy});
    if (right->strides[N] != 1)
        panel->upcoming_k_stride = 0; /* The transposition fetches ahead by itself. */
    right->base = copy;
    panel->is_packed = true;
}

/* A block of rows on its way through the blocks of k. */
typedef struct {
    const Nest *nest;
    Staging staging;
    Stream sums; /* Without a base if they are not staged. */
    Errands errands;
} Rows;

static int64_t count_register_tiles(const Emitter *e, const Nest *nest) {
    const InstructionSet *isa = e->machine->isa;
    int width = panel_width(isa, nest->kernel);
    int height = skips_zeros(isa, nest->kernel) ? 1 : tile_height(isa, width);
    return ceil_div(nest->ranges[M].size, height) * ceil_div(nest->ranges[N].size, width);
}

/* How far an operand moves from the block at `k` to the next one. After the last, it starts again
 * at `wrap`. */
static Value next_block(Emitter *e, const Rows *rows, int operand, Value k, int64_t wrap) {
    const Stream *stream = &rows->nest->streams[operand];
    Value next = add(e, k, integer(e, rows->staging.depth));
    Value offset = choose(e, less(e, next, rows->nest->ranges[K].extent),
                          scaled(e, next, stream->strides[K]), integer(e, wrap));
    return advance(e, e->f32, stream->base, offset);
}

/* After the last block, it is likely to be the turn of the rows that follow. */
static void fetch_next_left(Emitter *e, Rows *rows, Value k) {
    const Nest *nest = rows->nest;
    const int64_t *strides = nest->streams[0].strides;
    int64_t count = nest->ranges[M].size, depth = rows->staging.depth, bytes = sizeof(float);
    Area area = strides[M] == 1 ? (Area){depth, count * bytes, strides[K] * bytes}
                                : (Area){count, depth * bytes, strides[M] * bytes};
    Value next = next_block(e, rows, 0, k, count < m_size(nest->kernel) ? count * strides[M] : 0);
    add_errand(e, &rows->errands, next, area,
               (Runners){count_register_tiles(e, nest), fetches_per_tile(depth)});
}

static void emit_block(Emitter *e, Rows rows, Value k) {
    const Staging *staging = &rows.staging;
    Nest block = nest_part(e, rows.nest, K, k, staging->depth);
    bool is_whole = staging->depth == rows.nest->ranges[K].size;
    int group = staging->left ? copy_left(e, &block, workspace_at(e, &block, staging->right)) : 0;
    if (staging->fetches_left)
        fetch_next_left(e, &rows, k);
    Value terms = is_whole ? list_terms(e, &block) : NULL;
    Loop loop;
    Panel panel = panels_begin(e, &block, is_whole ? NULL : next_block(e, &rows, 1, k, 0), &loop);
    panel.terms = terms;
    panel.left_group = group;
    panel.errands = rows.errands;
    panel.resumes = is_whole ? NULL : less(e, integer(e, 0), k);
    if (staging->right && staging->keeps_right)
        panel.kept = block.workspace;
    else if (staging->right)
        copy_panel(e, &panel, block.workspace);
    panel.sums = rows.sums;
    if (rows.sums.base)
        panel.sums.base = advance(e, e->f32, rows.sums.base, loop.index);
    emit_panel(e, &panel);
    loop_end(e, &loop);
}

static void emit_rows(Emitter *e, const Nest *nest, Staging staging) {
    Rows rows = {nest, staging};
    FOR_EACH (errand, nest->errands)
        PUSH(e->compiler, rows.errands, *errand);
    if (staging.sums) {
        rows.sums = (Stream){workspace_at(e, nest, staging.right + staging.left),
                             {[M] = staging.sums / staging.rows, [N] = 1}};
        int64_t blocks = ceil_div(nest->ranges[K].size, staging.depth);
        fetch_for_epilogue(
            e, &rows.errands, nest,
            (Runners){blocks * count_register_tiles(e, nest), fetches_per_tile(staging.depth)});
    }
    Loop blocks = repeat_begin(e, integer(e, 0), nest->ranges[K].extent, staging.depth);
    emit_block(e, rows, blocks.index);
    loop_end(e, &blocks);
    if (staging.sums)
        emit_epilogue(e, nest, rows.sums);
}

static void emit_in_blocks(Emitter *e, const Nest *whole) {
    Nest nest = nest_copy(e->compiler, whole);
    if (nest.kernel->panel)
        nest.streams[1].strides[K] = nest.kernel->panel;
    Staging staging =
        staging_of(e->machine->isa, nest.kernel, nest.ranges[M].size, nest.ranges[N].size);
    Loop blocks = repeat_begin(e, integer(e, 0), nest.ranges[M].extent, staging.rows);
    Nest rows = nest_part(e, &nest, M, blocks.index, staging.rows);
    emit_rows(e, &rows, staging);
    loop_end(e, &blocks);
}

/* As right^T @ left^T. Each sum has the same terms in the same order. */
static void emit_transposed(Emitter *e, const Nest *whole) {
    Kernel *kernel = kernel_clone(e->compiler, whole->kernel);
    kernel->axes[m_axis(kernel)] = whole->kernel->axes[n_axis(kernel)];
    kernel->axes[n_axis(kernel)] = whole->kernel->axes[m_axis(kernel)];
    kernel->is_rectified = false;
    Nest nest = nest_copy(e->compiler, whole);
    nest.kernel = kernel;
    for (int operand = 0; operand < 2; operand++) {
        kernel->accesses.items[operand].buffer = whole->kernel->accesses.items[1 - operand].buffer;
        nest.streams[operand] = whole->streams[1 - operand];
    }
    nest_select(&nest, (int[]){N, M, K}, 3);
    Loop loop;
    Panel panel = panels_begin(e, &nest, NULL, &loop);
    emit_panel(e, &panel);
    loop_end(e, &loop);
}

/* They fall to the last register tiles, so that what those fetch stays until it is needed. */
static void start_errands(Emitter *e, Nest *nest) {
    int batch_ranges = nest->range_count - 3;
    Nest one = *nest;
    memmove(one.ranges, &one.ranges[batch_ranges], 3 * sizeof(Range));
    Staging staging =
        staging_of(e->machine->isa, nest->kernel, one.ranges[M].size, one.ranges[N].size);
    int64_t tiles = count_register_tiles(e, &one) * ceil_div(one.ranges[K].size, staging.depth);
    for (int range = 0; range < batch_ranges; range++)
        tiles *= nest->ranges[range].size;
    Runners runners = {min_i64(tiles, MOST_RUNNERS), fetches_per_tile(staging.depth)};
    runners.after = tiles - runners.tiles;
    nest->errands = (Errands){0};
    FOR_EACH (errand, one.errands)
        add_errand(e, &nest->errands, errand->start, errand->area, runners);
}

void emit_matmul(Emitter *e, const Nest *nest) {
    bool is_transposed = runs_transposed(e->machine->isa, nest->kernel);
    Nest started = *nest;
    start_errands(e, &started);
    emit_outer_loops(e, &started, nest->range_count - 3,
                     is_transposed ? emit_transposed : emit_in_blocks);
}
