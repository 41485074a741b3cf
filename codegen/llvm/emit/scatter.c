#include "codegen/llvm/emit/scatter.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/compute.h"

enum { BATCH = 8 }; /* Of offsets, which general registers hold. */

static void update_at_once(Emitter *e, const Lanes *to, Op combine, Value value) {
    if (combine != REPLACE)
        value = emit_compute(e, combine, to->dtype, (Value[3]){value, load_lanes(e, to)});
    store_lanes(e, to, value);
}

static Value lane_of(Emitter *e, Value vector, Value lane) {
    return LLVMBuildExtractElement(e->builder, vector, lane, "");
}

static Value lane_again(Emitter *e, const Lanes *source, int lane) {
    Value offset = integer(e, lane * source->stride);
    return load_scalar(e, source->dtype,
                       advance(e, memory_type(e, source->dtype), source->address, offset));
}

static void update_lane(Emitter *e, const Lanes *to, Op combine, Value lane, Value offset,
                        Value value) {
    offset = add(e, offset, scaled(e, lane, to->stride));
    Lanes one = {to->dtype, advance(e, memory_type(e, to->dtype), to->address, offset), .lanes = 1};
    update_at_once(e, &one, combine, value);
}

static void update_lanes_that_are_on(Emitter *e, const Lanes *to, Op combine, Value value) {
    Value flags = emit_compute(e, OP_CAST, U8, (Value[3]){to->mask});
    Loop loop = repeat_begin(e, integer(e, 0), integer(e, to->lanes), 1);
    Value lane = loop.index, flag = lane_of(e, flags, lane);
    Branch is_on = if_begin(e, emit_compute(e, OP_CAST, BOOL, (Value[3]){flag}));
    update_lane(e, to, combine, lane, lane_of(e, to->offsets, lane), lane_of(e, value, lane));
    if_end(e, &is_on);
    loop_end(e, &loop);
}

/* All its offsets are loaded before it stores, so that no load waits to learn a store's address. */
static void update_batch(Emitter *e, const Lanes *to, Op combine, Value value,
                         const Sources *sources, int first, int end) {
    Value offsets[BATCH];
    for (int lane = first; lane < end; lane++)
        offsets[lane - first] =
            sources->indices.address
                ? scaled(e, lane_again(e, &sources->indices, lane), sources->index_stride)
                : lane_of(e, to->offsets, integer(e, lane));
    for (int lane = first; lane < end; lane++)
        update_lane(e, to, combine, integer(e, lane), offsets[lane - first],
                    sources->values.address ? lane_again(e, &sources->values, lane)
                                            : lane_of(e, value, integer(e, lane)));
}

/* Only a bad index or the end of a bounded row turns off a lane that is not known to be off. With a
 * branch for those, the usual addresses do not wait for the check. */
static void update_in_turn(Emitter *e, const Lanes *to, Op combine, Value value,
                           const Sources *sources) {
    int count = to->count ? to->count : to->lanes;
    Branch unusual = {0};
    if (to->mask) {
        Value usual = first_lanes(e, integer(e, count), to->lanes);
        unusual = if_rarely(e, any_lane(e, LLVMBuildXor(e->builder, to->mask, usual, "")));
        update_lanes_that_are_on(e, to, combine, value);
        if_else(e, &unusual);
    }
    for (int first = 0; first < count; first += BATCH)
        update_batch(e, to, combine, value, sources, first, (int)min_i64(first + BATCH, count));
    if (to->mask)
        if_end(e, &unusual);
}

void update_lanes(Emitter *e, const Lanes *to, Op combine, Value value, const Sources *sources) {
    if (to->offsets)
        update_in_turn(e, to, combine, value, sources);
    else
        update_at_once(e, to, combine, value);
}
