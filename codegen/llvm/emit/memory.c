#include "codegen/llvm/emit/memory.h"

#include "codegen/llvm/emit/compute.h"
#include "codegen/llvm/schedule/vectors.h"

#include <stdlib.h>

enum { FORWARDED_OFFSETS = 4 }; /* Ice Lake is slow to load from a wider store that is under way. */

LLVMTypeRef memory_type(const Emitter *e, Dtype dtype) {
    return register_type(e, dtype == BOOL ? U8 : dtype);
}

Value first_lanes(Emitter *e, Value count, int lanes) {
    Value few = LLVMBuildTrunc(e->builder, at_most(e, count, integer(e, lanes)), e->i32, "");
    return less(e, ramp(e->i32, lanes, 0, 1), splat(e, few, lanes));
}

static bool are_adjacent(const Lanes *lanes) {
    return lanes->lanes == 1 || (lanes->stride == 1 && !lanes->offsets);
}

static Value alignment_of(Emitter *e, Dtype dtype) {
    return LLVMConstInt(e->i32, (uint64_t)dtype_bytes(dtype), false);
}

static Value lane_offsets(Emitter *e, const Lanes *lanes) {
    bool is_near = !lanes->offsets && llabs(lanes->stride) < INT32_MAX / MAX_LANES;
    Value offsets = ramp(is_near ? e->i32 : e->i64, lanes->lanes, 0, lanes->stride);
    return lanes->offsets ? add(e, offsets, lanes->offsets) : offsets;
}

static Value all_lanes(Emitter *e, int lanes) {
    return LLVMConstAllOnes(lanes_of(e->i1, lanes));
}

static Value call_masked(Emitter *e, const char *name, LLVMTypeRef type, Value addresses,
                         Value *arguments) {
    LLVMTypeRef overloads[] = {type, LLVMTypeOf(addresses)};
    return call(e, intrinsic_of(e, name, overloads, COUNT(overloads)), arguments, 4);
}

/* Lanes that are off read lane 0's element, so a CPU without gathers needs no branches. */
static Value readable_offsets(Emitter *e, const Lanes *from) {
    Value offsets = lane_offsets(e, from);
    return from->mask ? choose(e, from->mask, offsets, LLVMConstNull(LLVMTypeOf(offsets)))
                      : offsets;
}

static Value gather(Emitter *e, const Lanes *from, LLVMTypeRef type) {
    Value addresses =
        advance(e, memory_type(e, from->dtype), from->address, readable_offsets(e, from));
    return call_masked(e, "llvm.masked.gather", type, addresses,
                       (Value[]){addresses, alignment_of(e, from->dtype), all_lanes(e, from->lanes),
                                 LLVMGetPoison(type)});
}

/* The lanes to move one by one, or 0. LLVM would do so too, but through a vector of addresses. */
static int separate_lanes(const Emitter *e, const Lanes *lanes) {
    if (are_adjacent(lanes) || lanes->offsets || e->machine->isa->has_masks)
        return 0;
    return lanes->mask ? lanes->count : lanes->lanes;
}

static Value lane_address(Emitter *e, const Lanes *lanes, int lane) {
    return advance(e, memory_type(e, lanes->dtype), lanes->address,
                   integer(e, lane * lanes->stride));
}

static Value load_separately(Emitter *e, const Lanes *from, LLVMTypeRef type) {
    Value vector = LLVMConstNull(type);
    for (int lane = 0; lane < separate_lanes(e, from); lane++) {
        Value element =
            LLVMBuildLoad2(e->builder, LLVMGetElementType(type), lane_address(e, from, lane), "");
        vector = LLVMBuildInsertElement(e->builder, vector, element, integer(e, lane), "");
    }
    return vector;
}

/* One by one, which beats the gathers of Ice Lake and of AMD. The offsets go through the stack,
 * where each takes a load and none of the few ports that shuffle. */
static Value load_by_offsets(Emitter *e, const Lanes *from, LLVMTypeRef type) {
    LLVMTypeRef element = LLVMGetElementType(type);
    Value offsets = readable_offsets(e, from), vector = LLVMGetPoison(type);
    Value slot = variable_new(e, LLVMTypeOf(offsets));
    for (int first = 0; first < from->lanes; first += FORWARDED_OFFSETS) {
        Value picks = ramp(e->i32, FORWARDED_OFFSETS, first, 1);
        Value piece = LLVMBuildShuffleVector(e->builder, offsets, offsets, picks, "");
        Value place = advance(e, e->i64, slot, integer(e, first));
        LLVMSetVolatile(LLVMBuildStore(e->builder, piece, place), true);
    }
    for (int lane = 0; lane < from->lanes; lane++) {
        Value offset = load_scalar(e, I64, advance(e, e->i64, slot, integer(e, lane)));
        LLVMSetVolatile(offset, true);
        Value value =
            LLVMBuildLoad2(e->builder, element, advance(e, element, from->address, offset), "");
        vector = LLVMBuildInsertElement(e->builder, vector, value, integer(e, lane), "");
    }
    return vector;
}

static bool go_backward(const Lanes *lanes) {
    return lanes->lanes > 1 && lanes->stride == -1 && !lanes->offsets;
}

static Value reversed(Emitter *e, Value vector) {
    Value picks = ramp(e->i32, lane_count(vector), lane_count(vector) - 1, -1);
    return LLVMBuildShuffleVector(e->builder, vector, vector, picks, "");
}

/* The same elements, from the lowest address up. */
static Lanes turned_forward(Emitter *e, const Lanes *lanes) {
    return (Lanes){lanes->dtype, lane_address(e, lanes, lanes->lanes - 1), lanes->lanes, 1,
                   .mask = lanes->mask ? reversed(e, lanes->mask) : NULL};
}

static Value load_raw(Emitter *e, const Lanes *from);

static bool are_close(const Emitter *e, const Lanes *lanes) {
    return lanes->lanes > 1 && !lanes->offsets && is_short_stride(lanes->stride) &&
           (!lanes->mask || e->machine->isa->has_masks);
}

/* Loads whole vectors, of which the last ends with the last lane's element, and picks from them. */
static Value load_close_lanes(Emitter *e, const Lanes *from, LLVMTypeRef type) {
    int lanes = from->lanes, stride = (int)from->stride, picks[MAX_LANES], wanted[MAX_LANES];
    Value picked = LLVMGetPoison(type);
    for (int part = 0; part < stride; part++) {
        int first = part < stride - 1 ? part * lanes : (stride - 1) * (lanes - 1);
        for (int lane = 0; lane < lanes; lane++) {
            int place = lane * stride - first, element = first + lane;
            picks[lane] = place >= 0 && place < lanes ? lanes + place : lane;
            wanted[lane] = element % stride ? lanes : element / stride;
        }
        Value start = advance(e, LLVMGetElementType(type), from->address, integer(e, first));
        Lanes run = {from->dtype, start, lanes, 1};
        if (from->mask)
            run.mask = shuffle(e, from->mask, LLVMConstNull(LLVMTypeOf(from->mask)), wanted, lanes);
        picked = shuffle(e, picked, load_raw(e, &run), picks, lanes);
    }
    return picked;
}

static Value load_raw(Emitter *e, const Lanes *from) {
    if (go_backward(from)) {
        Lanes forward = turned_forward(e, from);
        return reversed(e, load_raw(e, &forward));
    }
    LLVMTypeRef type = lanes_of(memory_type(e, from->dtype), from->lanes);
    if (from->offsets)
        return load_by_offsets(e, from, type);
    if (are_close(e, from))
        return load_close_lanes(e, from, type);
    if (separate_lanes(e, from))
        return load_separately(e, from, type);
    if (!are_adjacent(from))
        return gather(e, from, type);
    if (from->mask)
        return call_masked(e, "llvm.masked.load", type, from->address,
                           (Value[]){from->address, alignment_of(e, from->dtype), from->mask,
                                     LLVMConstNull(type)});
    Value value = LLVMBuildLoad2(e->builder, type, from->address, "");
    LLVMSetAlignment(value, (unsigned)dtype_bytes(from->dtype));
    return value;
}

Value load_lanes(Emitter *e, const Lanes *from) {
    Value value = load_raw(e, from);
    return from->dtype == BOOL ? emit_compute(e, OP_CAST, BOOL, &value) : value;
}

static void store_plainly(Emitter *e, Dtype dtype, Value address, Value value) {
    LLVMSetAlignment(LLVMBuildStore(e->builder, value, address), (unsigned)dtype_bytes(dtype));
}

/* The first `count` lanes, in pieces of at most `size`. */
static void store_in_pieces(Emitter *e, const Lanes *to, Value value, int count, int size) {
    for (int first = 0; first < count; first += size) {
        while (first + size > count)
            size /= 2;
        Value picks = ramp(e->i32, size, first, 1);
        Value piece = size > 1 ? LLVMBuildShuffleVector(e->builder, value, value, picks, "")
                               : LLVMBuildExtractElement(e->builder, value, picks, "");
        store_plainly(e, to->dtype, lane_address(e, to, first), piece);
    }
}

void store_lanes(Emitter *e, const Lanes *to, Value value) {
    if (go_backward(to)) {
        Lanes forward = turned_forward(e, to);
        store_lanes(e, &forward, reversed(e, value));
        return;
    }
    if (to->dtype == BOOL)
        value = emit_compute(e, OP_CAST, U8, &value);
    if (are_adjacent(to) && !to->mask) {
        store_plainly(e, to->dtype, to->address, value);
        return;
    }
    if (are_adjacent(to) && to->count && !e->machine->isa->has_masks) {
        store_in_pieces(e, to, value, to->count, to->lanes);
        return;
    }
    if (separate_lanes(e, to)) {
        store_in_pieces(e, to, value, separate_lanes(e, to), 1);
        return;
    }
    Value addresses = to->address;
    if (!are_adjacent(to))
        addresses = advance(e, memory_type(e, to->dtype), addresses, lane_offsets(e, to));
    call_masked(e, are_adjacent(to) ? "llvm.masked.store" : "llvm.masked.scatter",
                LLVMTypeOf(value), addresses,
                (Value[]){value, addresses, alignment_of(e, to->dtype),
                          to->mask ? to->mask : all_lanes(e, to->lanes)});
}

Value load_scalar(Emitter *e, Dtype dtype, Value address) {
    return load_lanes(e, &(Lanes){dtype, address, .lanes = 1});
}

void prefetch(Emitter *e, Value address, CacheLevel level) {
    Value for_reading = LLVMConstInt(e->i32, 0, false), as_data = LLVMConstInt(e->i32, 1, false);
    Value locality = LLVMConstInt(e->i32, level, false);
    intrinsic(e, "llvm.prefetch", (Value[]){address, for_reading, locality, as_data}, 4);
}
