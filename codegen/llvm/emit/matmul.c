/* A tile of a matmul, panel by panel. Every element is one sum in the order of k, so its bits
 * depend on no tile size. */
#include "codegen/llvm/emit/panel.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/kernel.h"
#include "codegen/llvm/emit/memory.h"
#include "codegen/llvm/emit/zeros.h"
#include "codegen/llvm/schedule/staging.h"
#include "ir/plan/geometry.h"

/* Opens the loop over the panels, and describes the one that it is at. */
static Panel panels_begin(Emitter *e, const Nest *nest, Loop *out_loop) {
    const Kernel *kernel = nest->kernel;
    Panel panel = {nest_copy(e->compiler, nest), .width = panel_width(e->machine->isa, kernel),
                   .is_packed = kernel->panel};
    *out_loop = repeat_begin(e, integer(e, 0), nest->ranges[N].extent, panel.width);
    nest_advance(e, &panel.nest, N, out_loop->index);
    panel.remaining = subtract(e, nest->ranges[N].extent, out_loop->index);
    const Stream *right = &panel.nest.streams[1];
    panel.upcoming = advance(e, e->f32, right->base, integer(e, panel.width * right->strides[N]));
    if (prefetches_panels(e->machine->isa, kernel, nest->ranges[M].size))
        panel.upcoming_k_stride = panel.is_packed ? panel.width : right->strides[K];
    return panel;
}

static Value workspace_at(Emitter *e, const Nest *nest, int64_t offset) {
    return advance(e, e->f32, nest->workspace, integer(e, offset));
}

/* Returns the rows in each of its panels. */
static int pack_left(Emitter *e, Nest *nest, Value packed) {
    int group = left_group(e->machine->isa);
    emit_transfer(e, nest, 0, (int[]){M, K}, group, (Stream){packed, {nest->ranges[K].size}});
    nest->streams[0] = (Stream){packed, {[M] = 1, [K] = group}};
    return group;
}

static void emit_in_place(Emitter *e, const Nest *whole) {
    Nest nest = nest_copy(e->compiler, whole);
    Staging staging = staging_of(e->machine->isa, nest.kernel, nest.ranges[M].size);
    int group = staging.left ? pack_left(e, &nest, workspace_at(e, &nest, staging.right)) : 0;
    int64_t row_floats = round_up(nest.ranges[N].size, panel_width(e->machine->isa, nest.kernel));
    Stream sums = {workspace_at(e, &nest, staging.right + staging.left),
                   {[M] = row_floats, [N] = 1}};
    Value terms = list_terms(e, &nest);
    Loop loop;
    Panel panel = panels_begin(e, &nest, &loop);
    panel.terms = terms;
    panel.left_group = group;
    panel.kept = staging.right ? nest.workspace : NULL;
    if (staging.sums) {
        panel.sums = sums;
        panel.sums.base = advance(e, e->f32, sums.base, loop.index);
    }
    emit_panel(e, &panel);
    loop_end(e, &loop);
    if (staging.sums)
        emit_epilogue(e, whole, sums);
}

/* As right^T @ left^T. Each sum has the same terms in the same order. */
static void emit_transposed(Emitter *e, const Nest *whole) {
    Kernel *kernel = kernel_clone(e->compiler, whole->kernel);
    kernel->axes[m_axis(kernel)] = whole->kernel->axes[n_axis(kernel)];
    kernel->axes[n_axis(kernel)] = whole->kernel->axes[m_axis(kernel)];
    Nest nest = nest_copy(e->compiler, whole);
    nest.kernel = kernel;
    for (int operand = 0; operand < 2; operand++) {
        kernel->accesses.items[operand].buffer = whole->kernel->accesses.items[1 - operand].buffer;
        nest.streams[operand] = whole->streams[1 - operand];
    }
    nest_select(&nest, (int[]){N, M, K}, 3);
    Loop loop;
    Panel panel = panels_begin(e, &nest, &loop);
    emit_panel(e, &panel);
    loop_end(e, &loop);
}

/* ---- Operands that the cache cannot hold go through it in blocks ----------------------------- */

/* An odd number of cache lines, so that rows fall into all the sets of the cache. */
static int64_t padded(int64_t floats) {
    return (ceil_div(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

/* Returns its left_group. */
static int copy_left_block(Emitter *e, Nest *block) {
    Stream *left = &block->streams[0];
    Value copy = workspace_at(e, block, WORKSPACE_LEFT);
    if (left->strides[M] == 1 && left->strides[K] != 1)
        return pack_left(e, block, copy);
    Stream rows = {copy, {padded(block->ranges[K].size), 1}};
    emit_transfer(e, block, 0, (int[]){M, K}, 0, rows);
    *left = (Stream){copy, {[M] = rows.strides[0], [K] = 1}};
    return 0;
}

static void pack_panel_now(Emitter *e, Panel *panel) {
    Nest one = panel->nest;
    one.ranges[N] = (Range){AXIS_PARALLEL, panel->width, panel->width, integer(e, panel->width)};
    if (!range_is_multiple(&panel->nest.ranges[N], panel->width)) {
        one.ranges[N].last = 0;
        one.ranges[N].extent = at_most(e, panel->remaining, one.ranges[N].extent);
    }
    Stream *right = &panel->nest.streams[1];
    Value packed = workspace_at(e, &one, WORKSPACE_RIGHT);
    if (right->strides[N] == 1)
        emit_transfer(e, &one, 1, (int[]){K, N}, 0, (Stream){packed, {panel->width, 1}});
    else
        emit_transfer(e, &one, 1, (int[]){N, K}, panel->width, (Stream){packed});
    if (right->strides[N] != 1)
        panel->upcoming_k_stride = 0; /* The transposition fetches ahead by itself. */
    right->base = packed;
    panel->is_packed = true;
}

static Nest block_at(Emitter *e, const Nest *nest, Value k, int64_t depth) {
    const Range *whole = &nest->ranges[K];
    Nest block = nest_copy(e->compiler, nest);
    if (nest->kernel->panel)
        block.streams[1].strides[K] = nest->kernel->panel;
    nest_advance(e, &block, K, k);
    Range *range = &block.ranges[K];
    *range = (Range){AXIS_REDUCED, depth, whole->last ? (whole->size - 1) % depth + 1 : 0,
                     integer(e, depth)};
    if (range->last != depth)
        range->extent = at_most(e, subtract(e, whole->extent, k), range->extent);
    return block;
}

static void emit_in_blocks(Emitter *e, const Nest *nest) {
    int width = panel_width(e->machine->isa, nest->kernel);
    Stream sums = {workspace_at(e, nest, WORKSPACE_SUMS),
                   {[M] = padded(round_up(nest->ranges[N].size, width)), [N] = 1}};
    Value bytes = scaled(e, nest->ranges[M].extent, sums.strides[M] * (int64_t)sizeof(float));
    LLVMBuildMemSet(e->builder, sums.base, LLVMConstNull(e->i8), bytes, sizeof(float));

    int64_t size = nest->ranges[K].size;
    int64_t depth =
        min_i64(size, round_up(ceil_div(size, ceil_div(size, BLOCK_DEPTH)), MOST_UNROLLED));
    Loop blocks = repeat_begin(e, integer(e, 0), nest->ranges[K].extent, depth), panels;
    Nest block = block_at(e, nest, blocks.index, depth);
    int group = copy_left_block(e, &block);
    Panel panel = panels_begin(e, &block, &panels);
    panel.left_group = group;
    if (!panel.is_packed)
        pack_panel_now(e, &panel);
    panel.sums = sums;
    panel.accumulates = true;
    panel.sums.base = advance(e, e->f32, sums.base, panels.index);
    emit_panel(e, &panel);
    loop_end(e, &panels);
    loop_end(e, &blocks);
    emit_epilogue(e, nest, sums);
}

void emit_matmul(Emitter *e, const Nest *nest) {
    NestEmitter *inner = nest->kernel->placement == PLACE_ALONE           ? emit_in_blocks
                         : runs_transposed(e->machine->isa, nest->kernel) ? emit_transposed
                                                                          : emit_in_place;
    emit_outer_loops(e, nest, nest->range_count - 3, inner);
}
