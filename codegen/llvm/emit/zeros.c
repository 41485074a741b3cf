#include "codegen/llvm/emit/zeros.h"

#include "codegen/llvm/emit/memory.h"
#include "codegen/llvm/emit/panel.h"

#include <math.h>

/* The last two ranges of a pack and of a matmul are n and k, and stream 1 is the panels. */
static const Range *columns_of(const Nest *nest) {
    return &nest->ranges[nest->range_count - 2];
}

static int64_t depth_of(const Nest *nest) {
    return nest->ranges[nest->range_count - 1].size;
}

static int64_t panel_rows(const Nest *nest) {
    return nest->streams[1].strides[nest->range_count - 2];
}

static bool has_spare_row(const Nest *nest) {
    return nest->kernel->panel && panel_rows(nest) > depth_of(nest);
}

static Lanes packed_at(Emitter *e, const Nest *nest, Value column, Value k) {
    Value within = LLVMBuildURem(e->builder, column, integer(e, nest->kernel->panel), "");
    Value start = add(e, scaled(e, subtract(e, column, within), panel_rows(nest)), within);
    Value offset = add(e, start, scaled(e, k, nest->kernel->panel));
    return (Lanes){F32, advance(e, e->f32, nest->streams[1].base, offset), e->machine->isa->lanes,
                   1};
}

static Value no_marks(Emitter *e) {
    LLVMTypeRef type = lanes_of(e->f32, e->machine->isa->lanes);
    Value marks = variable_new(e, type);
    variable_set(e, marks, LLVMConstNull(type));
    return marks;
}

/* Both hold only zeros and NaNs, so this is their sum, without its latency. */
static void add_marks(Emitter *e, Value marks, Value more) {
    LLVMTypeRef bits = lanes_of(e->i32, lane_count(more));
    Value both =
        LLVMBuildOr(e->builder, LLVMBuildBitCast(e->builder, variable_get(e, marks), bits, ""),
                    LLVMBuildBitCast(e->builder, more, bits, ""), "");
    variable_set(e, marks, LLVMBuildBitCast(e->builder, both, LLVMTypeOf(more), ""));
}

void emit_spare_row(Emitter *e, const Nest *pack) {
    if (!has_spare_row(pack))
        return;
    Value depth = integer(e, depth_of(pack));
    Loop strips = repeat_begin(e, integer(e, 0), columns_of(pack)->extent, e->machine->isa->lanes);
    Value marks = no_marks(e);
    Loop rows = repeat_begin(e, integer(e, 0), depth, 1);
    Lanes row = packed_at(e, pack, strips.index, rows.index);
    Value weights = load_lanes(e, &row);
    add_marks(e, marks, subtract(e, weights, weights));
    loop_end(e, &rows);
    Lanes spare = packed_at(e, pack, strips.index, depth);
    store_lanes(e, &spare, variable_get(e, marks));
    loop_end(e, &strips);
}

/* The value of a term that can be left out: zero, or else NaN, which equals nothing. */
static Value needless_value(Emitter *e, const Nest *matmul) {
    Value marks = no_marks(e);
    Loop strips = repeat_begin(e, integer(e, 0), matmul->ranges[N].extent, e->machine->isa->lanes);
    Lanes spare = packed_at(e, matmul, strips.index, integer(e, depth_of(matmul)));
    add_marks(e, marks, load_lanes(e, &spare));
    loop_end(e, &strips);
    Value all = variable_get(e, marks);
    Value is_marked = any_lane(e, LLVMBuildNot(e->builder, equal(e, all, all), ""));
    return choose(e, is_marked, LLVMConstReal(e->f32, NAN), LLVMConstNull(e->f32));
}

Value list_terms(Emitter *e, Nest *matmul) {
    Range *depth = &matmul->ranges[K];
    if (!has_spare_row(matmul) || matmul->ranges[M].size > 1)
        return NULL;
    Value needless = needless_value(e, matmul);
    Value list = variable_new(e, LLVMArrayType2(e->i32, (uint64_t)depth->size));
    Value count = variable_new(e, e->i64);
    variable_set(e, count, integer(e, 0));
    /* Without a branch: each k is written, and stays only if it is counted. */
    Loop terms = repeat_begin(e, integer(e, 0), depth->extent, 1);
    const Stream *left = &matmul->streams[0];
    Value term = load_scalar(
        e, F32, advance(e, e->f32, left->base, scaled(e, terms.index, left->strides[K])));
    Value so_far = variable_get(e, count);
    LLVMBuildStore(e->builder, LLVMBuildTrunc(e->builder, terms.index, e->i32, ""),
                   advance(e, e->i32, list, so_far));
    Value is_needed = LLVMBuildNot(e->builder, equal(e, term, needless), "");
    variable_set(e, count, add(e, so_far, LLVMBuildZExt(e->builder, is_needed, e->i64, "")));
    loop_end(e, &terms);
    depth->extent = at_least(e, variable_get(e, count), integer(e, 1));
    depth->last = 0;
    return list;
}
