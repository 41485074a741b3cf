#include "codegen/llvm/emit/scatter.h"

#include "codegen/llvm/emit/compute.h"

static void update_at_once(Emitter *e, const Lanes *to, Op combine, Value value) {
    if (combine != REPLACE)
        value = emit_compute(e, combine, to->dtype, (Value[3]){value, load_lanes(e, to)});
    store_lanes(e, to, value);
}

static Value lane_of(Emitter *e, Value vector, Value lane) {
    return LLVMBuildExtractElement(e->builder, vector, lane, "");
}

static void update_lane(Emitter *e, const Lanes *to, Op combine, Value value, Value lane) {
    Value offset = add(e, lane_of(e, to->offsets, lane), scaled(e, lane, to->stride));
    Lanes one = {to->dtype, advance(e, memory_type(e, to->dtype), to->address, offset), .lanes = 1};
    update_at_once(e, &one, combine, lane_of(e, value, lane));
}

static void update_lanes_that_are_on(Emitter *e, const Lanes *to, Op combine, Value value) {
    Value flags = emit_compute(e, OP_CAST, U8, (Value[3]){to->mask});
    Loop loop = repeat_begin(e, integer(e, 0), integer(e, to->lanes), 1);
    Value flag = lane_of(e, flags, loop.index);
    Branch is_on = if_begin(e, emit_compute(e, OP_CAST, BOOL, (Value[3]){flag}));
    update_lane(e, to, combine, value, loop.index);
    if_end(e, &is_on);
    loop_end(e, &loop);
}

/* Only a bad index or the end of a bounded row turns off a lane that is not known to be off. With a
 * branch for those, the usual addresses do not wait for the check. */
static void update_in_turn(Emitter *e, const Lanes *to, Op combine, Value value) {
    int count = to->count ? to->count : to->lanes;
    Branch unusual = {0};
    if (to->mask) {
        Value usual = first_lanes(e, integer(e, count), to->lanes);
        unusual = if_rarely(e, any_lane(e, LLVMBuildXor(e->builder, to->mask, usual, "")));
        update_lanes_that_are_on(e, to, combine, value);
        if_else(e, &unusual);
    }
    for (int lane = 0; lane < count; lane++)
        update_lane(e, to, combine, value, integer(e, lane));
    if (to->mask)
        if_end(e, &unusual);
}

void update_lanes(Emitter *e, const Lanes *to, Op combine, Value value) {
    (to->offsets ? update_in_turn : update_at_once)(e, to, combine, value);
}
