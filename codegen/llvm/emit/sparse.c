/* A panel whose left operand is about half zeros, as after a ReLU. Each row goes by itself through
 * the terms that it has. That takes a load for each multiply-add, so the panel must stay in L1.
 *
 * The sums are those of all the terms, unless the panel holds an infinity or a NaN. So the first
 * row leaves out nothing, and if its sums are not all finite, nor do the others. */
#include "codegen/llvm/emit/panel.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/memory.h"
#include "codegen/llvm/emit/register_tile.h"

enum {
    LINES_PER_ROW = 16, /* That an errand may fetch. A core notes little more at once. */
    SAMPLED_ROWS = 2,   /* They stand for the block. */
    DENSE_PERCENT = 66, /* Of terms. With more, register tiles are faster on Ice Lake. */
};

/* The right operand, as one row reads it. */
typedef struct {
    Value base;
    int64_t k_stride;
    int columns; /* It reads none past these. */
    Value copy;  /* If set, it leaves a packed copy here. */
} Right;

typedef struct {
    const Panel *panel;
    int lanes, vectors;
    Value *sums; /* A variable for each vector. */
} RowCode;

static Value at(Emitter *e, Value address, int64_t offset) {
    return advance(e, e->f32, address, integer(e, offset));
}

static Value row_of(Emitter *e, const Stream *stream, Value row) {
    return advance(e, e->f32, stream->base, scaled(e, row, stream->strides[M]));
}

static Lanes sums_at(Emitter *e, const RowCode *code, Value row, int vector) {
    return (Lanes){F32, at(e, row_of(e, &code->panel->sums, row), (int64_t)vector * code->lanes),
                   code->lanes, 1};
}

static void start_sums(Emitter *e, const RowCode *code, Value row) {
    for (int vector = 0; vector < code->vectors; vector++)
        variable_set(e, code->sums[vector], LLVMConstNull(lanes_of(e->f32, code->lanes)));
    if (!code->panel->resumes)
        return;
    Branch branch = if_begin(e, code->panel->resumes);
    for (int vector = 0; vector < code->vectors; vector++) {
        Lanes from = sums_at(e, code, row, vector);
        variable_set(e, code->sums[vector], load_lanes(e, &from));
    }
    if_end(e, &branch);
}

/* A sum that underflows may be -0, and only stays so if the zeros after it are left out. Adding one
 * keeps the bits from depending on which row is a tile's first. */
static void store_sums(Emitter *e, const RowCode *code, Value row) {
    for (int vector = 0; vector < code->vectors; vector++) {
        Lanes to = sums_at(e, code, row, vector);
        Value sum = variable_get(e, code->sums[vector]);
        store_lanes(e, &to, add(e, sum, real_like(e, sum, 0)));
    }
}

static void add_term(Emitter *e, const RowCode *code, const Right *source, Value left, Value k) {
    Value factor = splat(e, load_scalar(e, F32, advance(e, e->f32, left, k)), code->lanes);
    Value right = advance(e, e->f32, source->base, scaled(e, k, source->k_stride));
    right = pinned(e, right); /* An Intel core splits a multiply-add whose address has an index. */
    for (int vector = 0; vector < code->vectors; vector++) {
        int first = vector * code->lanes, remaining = source->columns - first;
        Lanes from = {F32, at(e, right, first), code->lanes, 1};
        if (remaining < code->lanes)
            from.mask = first_lanes(e, integer(e, remaining), code->lanes);
        Value weights = load_lanes(e, &from), sum = code->sums[vector];
        if (source->copy) {
            Value copy = advance(e, e->f32, source->copy, scaled(e, k, code->panel->width));
            store_lanes(e, &(Lanes){F32, at(e, copy, first), code->lanes, 1}, weights);
        }
        variable_set(e, sum, multiply_add(e, factor, weights, variable_get(e, sum)));
    }
}

/* A bit for each k of the block. */
static Value all_terms(Emitter *e, const Range *depth) {
    Value unused = subtract(e, integer(e, SPARSE_DEPTH), depth->extent);
    return LLVMBuildLShr(e->builder, integer(e, -1), unused, "");
}

/* Those at which the row is not zero, and perhaps some past the block's end. */
static Value nonzero_terms(Emitter *e, const RowCode *code, Value row) {
    const Range *depth = &code->panel->nest.ranges[K];
    Value left = row_of(e, &code->panel->nest.streams[0], row), terms = integer(e, 0);
    for (int64_t first = 0; first < depth->size; first += code->lanes) {
        Lanes from = {F32, at(e, left, first), code->lanes, 1};
        if (first + code->lanes > depth->last)
            from.mask = first_lanes(e, subtract(e, depth->extent, integer(e, first)), code->lanes);
        Value values = load_lanes(e, &from);
        Value flags = LLVMBuildNot(e->builder, equal(e, values, real_like(e, values, 0)), "");
        Value bits = LLVMBuildBitCast(e->builder, flags,
                                      LLVMIntTypeInContext(e->context, (unsigned)code->lanes), "");
        bits = LLVMBuildShl(e->builder, LLVMBuildZExt(e->builder, bits, e->i64, ""),
                            integer(e, first), "");
        terms = LLVMBuildOr(e->builder, terms, bits, "");
    }
    return terms;
}

/* Returns the terms that the other rows may not leave out: none, or all. */
static Value emit_first_row(Emitter *e, const RowCode *code, const Right *source) {
    const Nest *nest = &code->panel->nest;
    start_sums(e, code, integer(e, 0));
    Loop loop = repeat_begin(e, integer(e, 0), nest->ranges[K].extent, 1);
    add_term(e, code, source, nest->streams[0].base, loop.index);
    loop_end(e, &loop);
    store_sums(e, code, integer(e, 0));
    Value marks = LLVMConstNull(lanes_of(e->f32, code->lanes));
    for (int vector = 0; vector < code->vectors; vector++)
        marks = multiply_add(e, variable_get(e, code->sums[vector]), real_like(e, marks, 0), marks);
    Value is_marked = any_lane(e, LLVMBuildNot(e->builder, equal(e, marks, marks), ""));
    return choose(e, is_marked, integer(e, -1), integer(e, 0));
}

static void add_terms(Emitter *e, const RowCode *code, const Right *source, Value row,
                      Value terms) {
    Value left = row_of(e, &code->panel->nest.streams[0], row), rest = variable_new(e, e->i64);
    variable_set(e, rest, terms);
    Branch has_terms = if_begin(e, LLVMBuildIsNotNull(e->builder, terms, ""));
    LLVMBasicBlockRef again = do_begin(e);
    terms = variable_get(e, rest);
    Value k = intrinsic(e, "llvm.cttz", (Value[]){terms, LLVMConstAllOnes(e->i1)}, 2);
    terms = LLVMBuildAnd(e->builder, terms, add(e, terms, integer(e, -1)), "");
    variable_set(e, rest, terms);
    add_term(e, code, source, left, k);
    do_while(e, again, LLVMBuildIsNotNull(e->builder, terms, ""));
    if_end(e, &has_terms);
}

static Errands errands_of(Emitter *e, const Panel *panel) {
    Errands errands = {0};
    int64_t bytes = sizeof(float);
    Area upcoming = {panel->nest.ranges[K].size, panel->width * bytes,
                     panel->upcoming_k_stride * bytes};
    if (panel->upcoming_k_stride)
        add_errand(e, &errands, panel->upcoming, upcoming,
                   (Runners){max_i64(panel->nest.ranges[M].size - 1, 1), LINES_PER_ROW});
    FOR_EACH (errand, panel->errands)
        PUSH(e->compiler, errands, *errand);
    return errands;
}

static Value has_few_zeros(Emitter *e, const RowCode *code) {
    const Nest *nest = &code->panel->nest;
    Value count = integer(e, 0), all = all_terms(e, &nest->ranges[K]);
    for (int i = 0; i < SAMPLED_ROWS; i++) {
        Value row = at_most(e, integer(e, i), subtract(e, nest->ranges[M].extent, integer(e, 1)));
        Value terms = LLVMBuildAnd(e->builder, nonzero_terms(e, code, row), all, "");
        count = add(e, count, intrinsic(e, "llvm.ctpop", &terms, 1));
    }
    return less(e, scaled(e, nest->ranges[K].extent, (int64_t)SAMPLED_ROWS * DENSE_PERCENT),
                scaled(e, count, 100));
}

/* Takes the rows from 1 up to `end` through the usual register tiles. */
static void emit_dense_rows(Emitter *e, const RowCode *code, const Right *source,
                            const Errands *errands, Value end) {
    const Panel *panel = code->panel;
    const Range *depth = &panel->nest.ranges[K];
    int widest = e->machine->isa->tile_vectors * code->lanes;
    RegisterTile tile = {.rows = SHORT_TILE_ROWS,
                         .unroll = range_is_multiple(depth, MOST_UNROLLED) ? MOST_UNROLLED : 1,
                         .may_resume = panel->resumes,
                         .adds_zero = true,
                         .left_row_stride = panel->nest.streams[0].strides[M],
                         .left_k_stride = 1,
                         .right_k_stride = source->k_stride,
                         .sums_row_stride = panel->sums.strides[M]};
    Value nowhere = LLVMGetPoison(e->pointer);
    Value resumes = panel->resumes ? panel->resumes : LLVMGetPoison(e->i1);
    Loop rows = loop_begin(e, integer(e, 1), end, tile.rows);
    Value left = row_of(e, &panel->nest.streams[0], rows.index);
    Value sums = row_of(e, &panel->sums, rows.index);
    for (int column = 0; column < source->columns; column += widest) {
        tile.columns = (int)min_i64(source->columns - column, widest);
        run_errands(e, errands);
        emit_register_tile(e, &tile,
                           (Value[]){left, at(e, source->base, column), depth->extent,
                                     at(e, sums, column), resumes, nowhere, nowhere, nowhere,
                                     nowhere, integer(e, 0)});
    }
    loop_end(e, &rows);
}

/* Each row finds the next one's terms, which are then at hand when its own loop ends. */
static void emit_other_rows(Emitter *e, const RowCode *code, const Right *source, Value forced) {
    const Nest *nest = &code->panel->nest;
    Value last_row = subtract(e, nest->ranges[M].extent, integer(e, 1));
    Errands errands = errands_of(e, code->panel);
    Value tiled = LLVMBuildAnd(e->builder, last_row, integer(e, -SHORT_TILE_ROWS), "");
    Value first = add(e, choose(e, has_few_zeros(e, code), tiled, integer(e, 0)), integer(e, 1));
    emit_dense_rows(e, code, source, &errands, first);
    Value upcoming = variable_new(e, e->i64);
    variable_set(e, upcoming, nonzero_terms(e, code, at_most(e, first, last_row)));
    Loop rows = loop_begin(e, first, nest->ranges[M].extent, 1);
    Value terms = LLVMBuildOr(e->builder, variable_get(e, upcoming), forced, "");
    terms = LLVMBuildAnd(e->builder, terms, all_terms(e, &nest->ranges[K]), "");
    Value next = at_most(e, add(e, rows.index, integer(e, 1)), last_row);
    variable_set(e, upcoming, pinned(e, nonzero_terms(e, code, next)));
    run_errands(e, &errands);
    start_sums(e, code, rows.index);
    add_terms(e, code, source, rows.index, terms);
    store_sums(e, code, rows.index);
    loop_end(e, &rows);
}

void emit_sparse_rows(Emitter *e, const Panel *panel, int columns) {
    int lanes = e->machine->isa->lanes;
    RowCode code = {panel, lanes, (int)ceil_div(columns, lanes)};
    code.sums = NEW_ARRAY(e->compiler, Value, code.vectors);
    for (int vector = 0; vector < code.vectors; vector++)
        code.sums[vector] = variable_new(e, lanes_of(e->f32, lanes));
    const Stream *right = &panel->nest.streams[1];
    Right packed = {panel->kept ? panel->kept : right->base, panel->width, code.vectors * lanes};
    Right first =
        panel->is_packed ? packed : (Right){right->base, right->strides[K], columns, panel->kept};
    emit_other_rows(e, &code, &packed, emit_first_row(e, &code, &first));
}
