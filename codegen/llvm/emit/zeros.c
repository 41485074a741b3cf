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

enum { GROUP = 4 }; /* The terms that are listed at once. */

/* For each set of a group's lanes, as bits, those lanes in order and then zeros. */
static Value table_of_lanes(Emitter *e) {
    LLVMTypeRef type = lanes_of(e->i32, GROUP);
    Value table = variable_new(e, LLVMArrayType2(type, 1 << GROUP));
    for (int set = 0; set < 1 << GROUP; set++) {
        Value lanes[GROUP];
        int count = 0;
        for (int lane = 0; lane < GROUP; lane++) {
            lanes[lane] = LLVMConstNull(e->i32);
            if (set >> lane & 1)
                lanes[count++] = LLVMConstInt(e->i32, (uint64_t)lane, false);
        }
        variable_set(e, advance(e, type, table, integer(e, set)), LLVMConstVector(lanes, GROUP));
    }
    return table;
}

/* As bits, for the group that starts at `k`. */
static Value needed_terms(Emitter *e, const Nest *matmul, Value k, Value needless) {
    const Stream *left = &matmul->streams[0];
    Lanes group = {F32, advance(e, e->f32, left->base, scaled(e, k, left->strides[K])), GROUP,
                   left->strides[K]};
    if (!range_is_multiple(&matmul->ranges[K], GROUP))
        group.mask = first_lanes(e, subtract(e, matmul->ranges[K].extent, k), GROUP);
    Value flags = LLVMBuildNot(e->builder, equal(e, load_lanes(e, &group), needless), "");
    if (group.mask)
        flags = LLVMBuildAnd(e->builder, flags, group.mask, "");
    Value bits = LLVMBuildBitCast(e->builder, flags, LLVMIntTypeInContext(e->context, GROUP), "");
    return LLVMBuildZExt(e->builder, bits, e->i64, "");
}

Value list_terms(Emitter *e, Nest *matmul) {
    Range *depth = &matmul->ranges[K];
    if (!has_spare_row(matmul) || matmul->ranges[M].size > 1)
        return NULL;
    Value needless = splat(e, needless_value(e, matmul), GROUP), table = table_of_lanes(e);
    Value list = variable_new(e, LLVMArrayType2(e->i32, (uint64_t)depth->size + GROUP));
    Value count = variable_new(e, e->i64);
    variable_set(e, count, integer(e, 0));
    /* Without a branch: a whole group is written, and only what is counted stays. */
    Loop groups = repeat_begin(e, integer(e, 0), depth->extent, GROUP);
    Value needed = needed_terms(e, matmul, groups.index, needless), so_far = variable_get(e, count);
    LLVMTypeRef type = lanes_of(e->i32, GROUP);
    Value lanes = LLVMBuildLoad2(e->builder, type, advance(e, type, table, needed), "");
    Value first = splat(e, LLVMBuildTrunc(e->builder, groups.index, e->i32, ""), GROUP);
    Value store =
        LLVMBuildStore(e->builder, add(e, first, lanes), advance(e, e->i32, list, so_far));
    LLVMSetAlignment(store, sizeof(int32_t));
    variable_set(e, count, add(e, so_far, intrinsic(e, "llvm.ctpop", &needed, 1)));
    loop_end(e, &groups);
    depth->extent = at_least(e, variable_get(e, count), integer(e, 1));
    depth->last = 0;
    return list;
}
