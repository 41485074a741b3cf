#include "codegen/llvm/register_tile.h"

#include "base/numbers.h"
#include "codegen/llvm/memory.h"

#include <inttypes.h>

/* The hardware fetches ahead along a run of cache lines, but not across long strides. */
enum { LINE_FLOATS = 16, LONG_STRIDE = 64, STEPS_AHEAD = 6 };

enum { LEFT, RIGHT, DEPTH, SUMS, PARAMETER_COUNT };

typedef struct {
    const RegisterTile *tile;
    int lanes, vectors;
    Value parameters[PARAMETER_COUNT];
    Value *sums; /* A variable for each row and vector. */
} TileCode;

static Value at(Emitter *e, Value address, int64_t offset) {
    return advance(e, e->f32, address, integer(e, offset));
}

static void emit_rank_one_update(Emitter *e, const TileCode *code, Value k) {
    const RegisterTile *tile = code->tile;
    Value left = advance(e, e->f32, code->parameters[LEFT], scaled(e, k, tile->left_k_stride));
    Value right = advance(e, e->f32, code->parameters[RIGHT], scaled(e, k, tile->right_k_stride));
    if (tile->left_k_stride > LONG_STRIDE)
        prefetch(e, at(e, left, STEPS_AHEAD * tile->left_k_stride));
    for (int column = 0; tile->right_k_stride > LONG_STRIDE && column < tile->columns;
         column += LINE_FLOATS)
        prefetch(e, at(e, right, STEPS_AHEAD * tile->right_k_stride + column));
    Value *columns = NEW_ARRAY(e->compiler, Value, code->vectors);
    for (int vector = 0; vector < code->vectors; vector++) {
        int first = vector * code->lanes, remaining = tile->columns - first;
        Lanes from = {F32, at(e, right, first), code->lanes, 1};
        if (remaining < code->lanes)
            from.mask = first_lanes(e, integer(e, remaining), code->lanes);
        columns[vector] = load_lanes(e, &from);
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

static void define_tile(Emitter *e, const RegisterTile *tile, Value function) {
    int lanes = e->machine->isa->lanes;
    TileCode code = {tile, lanes, (int)ceil_div(tile->columns, lanes)};
    LLVMGetParams(function, code.parameters);
    int count = tile->rows * code.vectors;
    code.sums = NEW_ARRAY(e->compiler, Value, count);
    for (int i = 0; i < count; i++) {
        code.sums[i] = variable_new(e, lanes_of(e->f32, lanes));
        variable_set(e, code.sums[i], LLVMConstNull(lanes_of(e->f32, lanes)));
    }
    Loop loop = repeat_begin(e, integer(e, 0), code.parameters[DEPTH], 1);
    emit_rank_one_update(e, &code, loop.index);
    loop_end(e, &loop);
    for (int i = 0; i < count; i++) {
        int64_t offset =
            i / code.vectors * tile->sums_row_stride + (int64_t)(i % code.vectors) * lanes;
        Lanes to = {F32, at(e, code.parameters[SUMS], offset), lanes, 1};
        store_lanes(e, &to, variable_get(e, code.sums[i]));
    }
}

void emit_register_tile(Emitter *e, const RegisterTile *tile, Value left, Value right, Value depth,
                        Value sums) {
    const char *name =
        string_format(e->compiler, "polc_tile_%dx%d_%" PRId64 "_%" PRId64 "_%" PRId64 "_%" PRId64,
                      tile->rows, tile->columns, tile->left_row_stride, tile->left_k_stride,
                      tile->right_k_stride, tile->sums_row_stride);
    LLVMTypeRef types[] = {e->pointer, e->pointer, e->i64, e->pointer};
    Function function = function_begin(e, name, e->nothing, types, PARAMETER_COUNT);
    if (function.is_new) {
        define_tile(e, tile, function.value);
        function_end(e, &function, NULL);
    }
    call(e, function.value, (Value[]){left, right, depth, sums}, PARAMETER_COUNT);
}
