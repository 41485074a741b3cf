/* Copies a right operand into panels, a strip one vector wide at a time. */
#include "codegen/llvm/nest.h"

#include "base/numbers.h"
#include "codegen/llvm/memory.h"

enum { N, K };

typedef struct {
    Value source, target;
    int64_t n_stride, k_stride; /* Of the source. */
    int panel;                  /* The target's stride along k. */
    Value width;                /* The columns that are left, which may be more than the lanes. */
    bool is_whole;              /* Every strip has a column in each lane. */
    Range depth;
} Strip;

static void store_row(Emitter *e, const Strip *strip, Value k, Value row) {
    Value address = advance(e, e->f32, strip->target, scaled(e, k, strip->panel));
    store_lanes(e, &(Lanes){F32, address, lane_count(row), 1}, row);
}

static void copy_strip(Emitter *e, const Strip *strip) {
    int lanes = e->machine->isa->lanes;
    Value mask = strip->is_whole ? NULL : first_lanes(e, strip->width, lanes);
    Loop loop = repeat_begin(e, integer(e, 0), strip->depth.extent, 1);
    Value address = advance(e, e->f32, strip->source, scaled(e, loop.index, strip->k_stride));
    Value row = load_lanes(e, &(Lanes){F32, address, lanes, strip->n_stride, .mask = mask});
    store_row(e, strip, loop.index, row);
    loop_end(e, &loop);
}

/* Swaps the blocks off the diagonal, then those within each block, and so on. */
static void transpose(Emitter *e, Value *rows, int lanes) {
    for (int block = lanes / 2; block > 0; block /= 2) {
        int upper[MAX_LANES], lower[MAX_LANES];
        for (int lane = 0; lane < lanes; lane++) {
            upper[lane] = lane & block ? lanes + lane - block : lane;
            lower[lane] = upper[lane] + block;
        }
        for (int row = 0; row < lanes; row++) {
            if (row & block)
                continue;
            Value first = rows[row], second = rows[row + block];
            rows[row] = shuffle(e, first, second, upper, lanes);
            rows[row + block] = shuffle(e, first, second, lower, lanes);
        }
    }
}

static void transpose_strip(Emitter *e, const Strip *strip) {
    int lanes = e->machine->isa->lanes, block = (int)min_i64(lanes, strip->depth.size);
    Value rows[MAX_LANES] = {0}, last_column = subtract(e, strip->width, integer(e, 1));
    Value last_block = subtract(e, strip->depth.extent, integer(e, block));
    Value mask = block < lanes ? first_lanes(e, integer(e, block), lanes) : NULL;
    Loop loop = repeat_begin(e, integer(e, 0), strip->depth.extent, block);
    /* The last block overlaps the one before it, and the last column fills the spare lanes. */
    Value k =
        range_is_multiple(&strip->depth, block) ? loop.index : at_most(e, loop.index, last_block);
    Value corner = advance(e, e->f32, strip->source, k);
    for (int i = 0; i < lanes; i++) {
        Value column = strip->is_whole ? integer(e, i) : at_most(e, integer(e, i), last_column);
        Value address = advance(e, e->f32, corner, scaled(e, column, strip->n_stride));
        prefetch(e, advance(e, e->f32, address, integer(e, lanes * strip->n_stride)), INTO_L2);
        rows[i] = load_lanes(e, &(Lanes){F32, address, lanes, 1, .mask = mask});
    }
    transpose(e, rows, lanes);
    for (int i = 0; i < block; i++)
        store_row(e, strip, add(e, k, integer(e, i)), rows[i]);
    loop_end(e, &loop);
}

static void emit_strips(Emitter *e, const Nest *nest) {
    int lanes = e->machine->isa->lanes, panel = nest->kernel->panel;
    const Stream *source = &nest->streams[0], *target = &nest->streams[1];
    const Range *columns = &nest->ranges[N];
    Loop loop = repeat_begin(e, integer(e, 0), columns->extent, lanes);
    Value within = LLVMBuildURem(e->builder, loop.index, integer(e, panel), "");
    Value panel_start = scaled(e, subtract(e, loop.index, within), target->strides[N]);
    Strip strip = {.n_stride = source->strides[N],
                   .k_stride = source->strides[K],
                   .panel = panel,
                   .is_whole = range_is_multiple(columns, lanes),
                   .depth = nest->ranges[K]};
    strip.source = advance(e, e->f32, source->base, scaled(e, loop.index, strip.n_stride));
    strip.target = advance(e, e->f32, target->base, add(e, panel_start, within));
    strip.width = subtract(e, columns->extent, loop.index);
    bool has_blocks = strip.depth.last >= min_i64(lanes, strip.depth.size);
    if (strip.k_stride == 1 && strip.n_stride != 1 && has_blocks)
        transpose_strip(e, &strip);
    else
        copy_strip(e, &strip);
    loop_end(e, &loop);
}

void emit_pack(Emitter *e, const Nest *nest) {
    emit_outer_loops(e, nest, nest->range_count - 2, emit_strips);
}
