/* A panel whose left operand is about half zeros, as after a ReLU. Each row goes by itself through
 * the terms that it has. That takes a load for each multiply-add, so the panel must stay in L1.
 *
 * The sums are those of all the terms, unless the panel holds an infinity or a NaN. So the first
 * row leaves out nothing, and if its sums are not all finite, nor do the others. */
#include "codegen/llvm/emit/panel.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/register_tile.h"
#include "codegen/llvm/emit/sparse_row.h"

enum {
    LINES_PER_ROW = 16, /* That an errand may fetch. A core notes little more at once. */
    SAMPLED_ROWS = 2,   /* They stand for the block. */
    DENSE_PERCENT = 66, /* Of terms. With more, register tiles are faster on Ice Lake. */
};

typedef struct {
    const Panel *panel;
    const Range *depth;
    int columns; /* In whole vectors. */
    Value right; /* Packed, once the first row is done. */
    Value resumes, last_row;
    Errands errands;
} Rows;

static Value row_of(Emitter *e, const Stream *stream, Value row) {
    return advance(e, e->f32, stream->base, scaled(e, row, stream->strides[M]));
}

/* Past the end, those of the last row. */
static Value terms_of(Emitter *e, const Rows *rows, Value row) {
    Value left = row_of(e, &rows->panel->nest.streams[0], at_most(e, row, rows->last_row));
    return nonzero_terms(e, left, rows->depth);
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

/* Returns the terms that the other rows may not leave out: none, or all. */
static Value emit_first_row(Emitter *e, const Rows *rows, int columns) {
    const Panel *panel = rows->panel;
    const Stream *streams = panel->nest.streams;
    RowShape shape = {rows->columns, panel->width, .is_whole = true};
    if (!panel->is_packed)
        shape = (RowShape){columns, streams[1].strides[K], panel->width, .is_whole = true};
    Value arguments[] = {streams[0].base,  streams[1].base, rows->depth->extent,
                         panel->sums.base, rows->resumes,   rows->right};
    return choose(e, emit_sparse_row(e, &shape, arguments), all_terms(e, rows->depth->extent),
                  integer(e, 0));
}

static Value has_few_zeros(Emitter *e, const Rows *rows) {
    Value count = integer(e, 0);
    for (int row = 0; row < SAMPLED_ROWS; row++) {
        Value terms = terms_of(e, rows, integer(e, row));
        count = add(e, count, intrinsic(e, "llvm.ctpop", &terms, 1));
    }
    return less(e, scaled(e, rows->depth->extent, (int64_t)SAMPLED_ROWS * DENSE_PERCENT),
                scaled(e, count, 100));
}

/* The usual register tiles, for a few rows from `row` on. */
static void emit_dense_rows(Emitter *e, const Rows *rows, Value row) {
    const Panel *panel = rows->panel;
    int widest = e->machine->isa->tile_vectors * e->machine->isa->lanes;
    RegisterTile tile = {.rows = SHORT_TILE_ROWS,
                         .unroll = range_is_multiple(rows->depth, 2) ? 2 : 1,
                         .may_resume = true,
                         .adds_zero = true,
                         .left_row_stride = panel->nest.streams[0].strides[M],
                         .left_k_stride = 1,
                         .right_k_stride = panel->width,
                         .sums_row_stride = panel->sums.strides[M]};
    Value left = row_of(e, &panel->nest.streams[0], row), sums = row_of(e, &panel->sums, row);
    Value nowhere = LLVMGetPoison(e->pointer);
    for (int column = 0; column < rows->columns; column += widest) {
        tile.columns = (int)min_i64(rows->columns - column, widest);
        Value offset = integer(e, column);
        emit_register_tile(e, &tile,
                           (Value[]){left, advance(e, e->f32, rows->right, offset),
                                     rows->depth->extent, advance(e, e->f32, sums, offset),
                                     rows->resumes, nowhere, nowhere, nowhere, nowhere,
                                     integer(e, 0)});
    }
}

/* Each row finds the next one's terms first, which are then at hand when its own loop ends. */
static void emit_lone_row(Emitter *e, const Rows *rows, Value row, Value upcoming, Value forced) {
    const Panel *panel = rows->panel;
    Value terms = LLVMBuildOr(e->builder, variable_get(e, upcoming), forced, "");
    variable_set(e, upcoming, terms_of(e, rows, add(e, row, integer(e, 1))));
    emit_sparse_row(e, &(RowShape){rows->columns, panel->width},
                    (Value[]){row_of(e, &panel->nest.streams[0], row), rows->right, terms,
                              row_of(e, &panel->sums, row), rows->resumes,
                              LLVMGetPoison(e->pointer)});
}

void emit_sparse_rows(Emitter *e, const Panel *panel, int columns) {
    Value count = panel->nest.ranges[M].extent, one = integer(e, 1);
    Rows rows = {panel,
                 &panel->nest.ranges[K],
                 (int)round_up(columns, e->machine->isa->lanes),
                 panel->kept ? panel->kept : panel->nest.streams[1].base,
                 panel->resumes ? panel->resumes : LLVMConstNull(e->i1),
                 subtract(e, count, one),
                 errands_of(e, panel)};
    Value forced = emit_first_row(e, &rows, columns);
    Value tiled = LLVMBuildAnd(e->builder, rows.last_row, integer(e, -SHORT_TILE_ROWS), "");
    Value first_lone = add(e, choose(e, has_few_zeros(e, &rows), tiled, integer(e, 0)), one);
    Value upcoming = variable_new(e, e->i64);
    variable_set(e, upcoming, terms_of(e, &rows, first_lone));

    Loop loop = loop_begin(e, one, count, 1);
    run_errands(e, &rows.errands);
    Branch is_tiled = if_begin(e, less(e, loop.index, first_lone));
    Value place = LLVMBuildURem(e->builder, loop.index, integer(e, SHORT_TILE_ROWS), "");
    Branch starts_tile = if_begin(e, equal(e, place, one));
    emit_dense_rows(e, &rows, loop.index);
    if_end(e, &starts_tile);
    if_else(e, &is_tiled);
    emit_lone_row(e, &rows, loop.index, upcoming, forced);
    if_end(e, &is_tiled);
    loop_end(e, &loop);
}
