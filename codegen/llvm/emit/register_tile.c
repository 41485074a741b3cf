#include "codegen/llvm/emit/register_tile.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/memory.h"

#include <inttypes.h>

/* The hardware fetches ahead along a run of cache lines, but not across long strides. */
enum { LONG_STRIDE = 64, STEPS_AHEAD = 6 };

typedef struct {
    const RegisterTile *tile;
    int lanes, vectors;
    Value parameters[TILE_ARGUMENT_COUNT];
    Value *sums; /* A variable for each row and vector. */
} TileCode;

static Value at(Emitter *e, Value address, int64_t offset) {
    return advance(e, e->f32, address, integer(e, offset));
}

static void prefetch_operands(Emitter *e, const RegisterTile *tile, Value left, Value right) {
    if (tile->left_k_stride > LONG_STRIDE)
        prefetch(e, at(e, left, STEPS_AHEAD * tile->left_k_stride), INTO_L1);
    if (tile->right_k_stride > max_i64(LONG_STRIDE, round_up(tile->columns, LINE_FLOATS)) &&
        !tile->is_listed)
        for (int column = 0; column < tile->columns; column += LINE_FLOATS)
            prefetch(e, at(e, right, STEPS_AHEAD * tile->right_k_stride + column), INTO_L1);
}

static void prefetch_upcoming(Emitter *e, const TileCode *code, Value k) {
    const Lookahead *ahead = &code->tile->ahead;
    Value first =
        advance(e, e->f32, code->parameters[TILE_UPCOMING], scaled(e, k, ahead->k_stride));
    for (int line = 0; line < ahead->lines; line++)
        prefetch(e, at(e, first, line * ahead->spacing), INTO_L2);
}

static void prefetch_listed(Emitter *e, const TileCode *code, Value k) {
    const RegisterTile *tile = code->tile;
    if (!tile->fetches)
        return;
    Value turn = LLVMBuildExactUDiv(e->builder, k, integer(e, tile->unroll), "");
    Value first = at_most(e, scaled(e, turn, tile->fetches), code->parameters[TILE_LAST_FETCH]);
    Value list = advance(e, e->pointer, code->parameters[TILE_FETCHES], first);
    for (int i = 0; i < tile->fetches; i++) {
        Value place = advance(e, e->pointer, list, integer(e, i));
        prefetch(e, LLVMBuildLoad2(e->builder, e->pointer, place, ""), INTO_L2);
    }
}

static void emit_rank_one_update(Emitter *e, const TileCode *code, Value k) {
    const RegisterTile *tile = code->tile;
    if (tile->is_listed) {
        Value place = advance(e, e->i32, code->parameters[TILE_TERMS], k);
        k = LLVMBuildZExt(e->builder, LLVMBuildLoad2(e->builder, e->i32, place, ""), e->i64, "");
    }
    Value left = advance(e, e->f32, code->parameters[TILE_LEFT], scaled(e, k, tile->left_k_stride));
    Value right =
        advance(e, e->f32, code->parameters[TILE_RIGHT], scaled(e, k, tile->right_k_stride));
    Value kept = advance(e, e->f32, code->parameters[TILE_KEPT], scaled(e, k, tile->kept_k_stride));
    prefetch_operands(e, tile, left, right);

    Value *columns = NEW_ARRAY(e->compiler, Value, code->vectors);
    for (int vector = 0; vector < code->vectors; vector++) {
        int first = vector * code->lanes, remaining = tile->columns - first;
        Lanes from = {F32, at(e, right, first), code->lanes, 1};
        if (remaining < code->lanes)
            from.mask = first_lanes(e, integer(e, remaining), code->lanes);
        columns[vector] = load_lanes(e, &from);
        if (tile->kept_k_stride)
            store_lanes(e, &(Lanes){F32, at(e, kept, first), code->lanes, 1}, columns[vector]);
    }
    for (int row = 0; row < tile->rows; row++) {
        Value factor = load_scalar(e, F32, at(e, left, row * tile->left_row_stride));
        factor = splat(e, factor, code->lanes);
        for (int vector = 0; vector < code->vectors; vector++) {
            Value sum = code->sums[row * code->vectors + vector];
            variable_set(e, sum, multiply_add(e, factor, columns[vector], variable_get(e, sum)));
        }
    }
}

static Lanes sums_at(Emitter *e, const TileCode *code, int position) {
    int64_t row = position / code->vectors, vector = position % code->vectors;
    int64_t offset = row * code->tile->sums_row_stride + vector * code->lanes;
    return (Lanes){F32, at(e, code->parameters[TILE_SUMS], offset), code->lanes, 1};
}

static void resume_sums(Emitter *e, const TileCode *code, int count) {
    Branch branch = if_begin(e, code->parameters[TILE_RESUMES]);
    for (int i = 0; i < count; i++) {
        Lanes from = sums_at(e, code, i);
        variable_set(e, code->sums[i], load_lanes(e, &from));
    }
    if_end(e, &branch);
}

static void define_tile(Emitter *e, const RegisterTile *tile, Value function) {
    int lanes = e->machine->isa->lanes;
    TileCode code = {tile, lanes, (int)ceil_div(tile->columns, lanes)};
    LLVMGetParams(function, code.parameters);
    int count = tile->rows * code.vectors;
    code.sums = NEW_ARRAY(e->compiler, Value, count);
    for (int i = 0; i < count; i++) {
        LLVMTypeRef type = lanes_of(e->f32, lanes);
        code.sums[i] = variable_new(e, type);
        variable_set(e, code.sums[i], LLVMConstNull(type));
    }
    if (tile->may_resume)
        resume_sums(e, &code, count);
    Value whole = subtract(e, code.parameters[TILE_DEPTH], integer(e, tile->tail));
    Loop loop = repeat_begin(e, integer(e, 0), whole, tile->unroll);
    prefetch_upcoming(e, &code, loop.index);
    prefetch_listed(e, &code, loop.index);
    for (int i = 0; i < tile->unroll; i++)
        emit_rank_one_update(e, &code, add(e, loop.index, integer(e, i)));
    loop_end(e, &loop);
    for (int i = 0; i < tile->tail; i++)
        emit_rank_one_update(e, &code, add(e, whole, integer(e, i)));
    for (int i = 0; i < count; i++) {
        Lanes to = sums_at(e, &code, i);
        Value sum = variable_get(e, code.sums[i]);
        store_lanes(e, &to, tile->adds_zero ? add(e, sum, real_like(e, sum, 0)) : sum);
    }
}

void emit_register_tile(Emitter *e, const RegisterTile *tile, Value *arguments) {
    const int64_t facts[] = {
        tile->unroll,          tile->tail,          tile->may_resume,     tile->is_listed,
        tile->left_row_stride, tile->left_k_stride, tile->right_k_stride, tile->sums_row_stride,
        tile->kept_k_stride,   tile->ahead.lines,   tile->ahead.spacing,  tile->ahead.k_stride,
        tile->fetches,         tile->adds_zero};
    Text name = {e->compiler};
    text_printf(&name, "polc_tile_%dx%d", tile->rows, tile->columns);
    for (int i = 0; i < COUNT(facts); i++)
        text_printf(&name, "_%" PRId64, facts[i]);
    LLVMTypeRef types[TILE_ARGUMENT_COUNT];
    for (int i = 0; i < TILE_ARGUMENT_COUNT; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    Function function =
        function_begin(e, text_string(&name), e->nothing, types, TILE_ARGUMENT_COUNT);
    if (function.is_new) {
        define_tile(e, tile, function.value);
        function_end(e, &function, NULL);
    }
    call(e, function.value, arguments, TILE_ARGUMENT_COUNT);
}
