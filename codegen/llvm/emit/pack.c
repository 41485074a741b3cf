/* Copies a matmul's operand into panels, a strip one vector wide at a time. */
#include "codegen/llvm/emit/nest.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/memory.h"
#include "codegen/llvm/emit/zeros.h"

enum { N, K };

/* The hardware does not fetch ahead across so many floats, so the code does, by a miss's time. */
enum { LONG_STRIDE = 64, ROWS_AHEAD = 8 };

enum { BAND_ROWS = 4 }; /* At any stride, they and those ahead of them fit one set of L1. */

static Value strip_source(Emitter *e, const Nest *nest, Value column) {
    const Stream *source = &nest->streams[0];
    return advance(e, e->f32, source->base, scaled(e, column, source->strides[N]));
}

static Value strip_target(Emitter *e, const Nest *nest, Value column) {
    const Stream *target = &nest->streams[1];
    Value within = LLVMBuildURem(e->builder, column, integer(e, nest->kernel->panel), "");
    Value panel_start = scaled(e, subtract(e, column, within), target->strides[N]);
    return advance(e, e->f32, target->base, add(e, panel_start, within));
}

static void copy_band(Emitter *e, const Nest *band, int rows) {
    int lanes = e->machine->isa->lanes;
    const Range *columns = &band->ranges[N];
    const int64_t *strides = band->streams[0].strides;
    Loop strips = repeat_begin(e, integer(e, 0), columns->extent, lanes);
    Lanes from = {F32, strip_source(e, band, strips.index), lanes, strides[N]};
    Lanes to = {F32, strip_target(e, band, strips.index), lanes, 1};
    if (!range_is_multiple(columns, lanes))
        from.mask = first_lanes(e, subtract(e, columns->extent, strips.index), lanes);
    for (int row = 0; row < rows; row++) {
        if (strides[N] == 1 && strides[K] > LONG_STRIDE)
            prefetch(e, advance(e, e->f32, from.address, integer(e, ROWS_AHEAD * strides[K])),
                     INTO_L2);
        store_lanes(e, &to, load_lanes(e, &from));
        from.address = advance(e, e->f32, from.address, integer(e, strides[K]));
        to.address = advance(e, e->f32, to.address, integer(e, band->kernel->panel));
    }
    loop_end(e, &strips);
}

/* In bands of rows, so that each cache line is fetched once, and written whole. The last band
 * overlaps the one before it. */
static void copy_strips(Emitter *e, const Nest *nest) {
    const Range *depth = &nest->ranges[K];
    int rows = nest->streams[0].strides[N] == 1 && depth->last >= BAND_ROWS ? BAND_ROWS : 1;
    Loop bands = repeat_begin(e, integer(e, 0), depth->extent, rows);
    Nest band = nest_copy(e->compiler, nest);
    band.streams[1].strides[K] = nest->kernel->panel;
    nest_advance(e, &band, K,
                 at_most(e, bands.index, subtract(e, depth->extent, integer(e, rows))));
    copy_band(e, &band, rows);
    loop_end(e, &bands);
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

enum { SOURCE, TARGET, N_STRIDE, PANEL, WIDTH, DEPTH, PARAMETER_COUNT };

/* The last block overlaps the one before it, and the last column fills the spare lanes. */
static void define_transposer(Emitter *e, const Value *given, int block) {
    int lanes = e->machine->isa->lanes;
    Value rows[MAX_LANES] = {0}, columns[MAX_LANES] = {0};
    Value last_column = subtract(e, given[WIDTH], integer(e, 1));
    for (int i = 0; i < lanes; i++) {
        Value offset = multiply(e, at_most(e, integer(e, i), last_column), given[N_STRIDE]);
        columns[i] = advance(e, e->f32, given[SOURCE], offset);
    }
    Value mask = block < lanes ? first_lanes(e, integer(e, block), lanes) : NULL;
    Value last_block = subtract(e, given[DEPTH], integer(e, block));
    Value next_strip = scaled(e, given[N_STRIDE], lanes);
    Loop loop = repeat_begin(e, integer(e, 0), given[DEPTH], block);
    Value k = at_most(e, loop.index, last_block), k_ahead = add(e, k, next_strip);
    for (int i = 0; i < lanes; i++) {
        prefetch(e, advance(e, e->f32, columns[i], k_ahead), INTO_L2);
        rows[i] =
            load_lanes(e, &(Lanes){F32, advance(e, e->f32, columns[i], k), lanes, 1, .mask = mask});
    }
    transpose(e, rows, lanes);
    Value target = advance(e, e->f32, given[TARGET], multiply(e, k, given[PANEL]));
    for (int i = 0; i < block; i++) {
        store_lanes(e, &(Lanes){F32, target, lanes, 1}, rows[i]);
        target = advance(e, e->f32, target, given[PANEL]);
    }
    loop_end(e, &loop);
}

/* The shuffles take long to compile, so all operands share them. */
static Value transposer(Emitter *e, int block) {
    LLVMTypeRef types[] = {e->pointer, e->pointer, e->i64, e->i64, e->i64, e->i64};
    const char *name = string_format(e->compiler, "polc_transpose_%d", block);
    Function function = function_begin(e, name, e->nothing, types, PARAMETER_COUNT);
    if (function.is_new) {
        Value given[PARAMETER_COUNT];
        LLVMGetParams(function.value, given);
        define_transposer(e, given, block);
        function_end(e, &function, NULL);
    }
    return function.value;
}

static void transpose_strips(Emitter *e, const Nest *nest, int block) {
    Value columns = nest->ranges[N].extent;
    Loop strips = repeat_begin(e, integer(e, 0), columns, e->machine->isa->lanes);
    Value arguments[] = {[SOURCE] = strip_source(e, nest, strips.index),
                         [TARGET] = strip_target(e, nest, strips.index),
                         [N_STRIDE] = integer(e, nest->streams[0].strides[N]),
                         [PANEL] = integer(e, nest->kernel->panel),
                         [WIDTH] = subtract(e, columns, strips.index),
                         [DEPTH] = nest->ranges[K].extent};
    call(e, transposer(e, block), arguments, PARAMETER_COUNT);
    loop_end(e, &strips);
}

static void emit_strips(Emitter *e, const Nest *nest) {
    const int64_t *strides = nest->streams[0].strides;
    int block = (int)min_i64(e->machine->isa->lanes, nest->ranges[K].size);
    if (strides[K] == 1 && strides[N] != 1 && nest->ranges[K].last >= block)
        transpose_strips(e, nest, block);
    else
        copy_strips(e, nest);
    emit_spare_row(e, nest);
}

void emit_pack(Emitter *e, const Nest *nest) {
    emit_outer_loops(e, nest, nest->range_count - 2, emit_strips);
}
