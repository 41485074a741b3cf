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

static void copy_strip(Emitter *e, const Strip *strip) {
    int lanes = e->machine->isa->lanes;
    Value mask = strip->is_whole ? NULL : first_lanes(e, strip->width, lanes);
    Loop loop = repeat_begin(e, integer(e, 0), strip->depth.extent, 1);
    Value address = advance(e, e->f32, strip->source, scaled(e, loop.index, strip->k_stride));
    Value row = load_lanes(e, &(Lanes){F32, address, lanes, strip->n_stride, .mask = mask});
    Value target = advance(e, e->f32, strip->target, scaled(e, loop.index, strip->panel));
    store_lanes(e, &(Lanes){F32, target, lanes, 1}, row);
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
static void transpose_strip(Emitter *e, const Strip *strip) {
    int block = (int)min_i64(e->machine->isa->lanes, strip->depth.size);
    LLVMTypeRef types[] = {e->pointer, e->pointer, e->i64, e->i64, e->i64, e->i64};
    const char *name = string_format(e->compiler, "polc_transpose_%d", block);
    Function function = function_begin(e, name, e->nothing, types, PARAMETER_COUNT);
    if (function.is_new) {
        Value given[PARAMETER_COUNT];
        LLVMGetParams(function.value, given);
        define_transposer(e, given, block);
        function_end(e, &function, NULL);
    }
    Value arguments[] = {
        strip->source, strip->target,      integer(e, strip->n_stride), integer(e, strip->panel),
        strip->width,  strip->depth.extent};
    call(e, function.value, arguments, PARAMETER_COUNT);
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
