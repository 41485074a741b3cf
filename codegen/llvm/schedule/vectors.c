#include "codegen/llvm/schedule/vectors.h"

#include "base/numbers.h"

/* Rough cycles on a recent x86 core. A cheap op or a scalar load takes half of one. */
enum { COSTLY_OP = 12, LOOP_COST = 1, LANE_SUM = 5, SUM_LATENCY = 3 };

enum {
    FEWEST_LANES = 4,      /* The narrowest vector register. */
    SHORT_BODY = 12,       /* A longer one has enough else to do while a sum is under way. */
    MOST_ACCUMULATORS = 4, /* They cover an addition's latency. */
    SHORTEST_CHAIN = 4, /* Of additions into each lane, or combining the lanes would cost more. */
};

static const int64_t *strides_of(const MapLoops *loops, const Instr *instr) {
    return loops->strides[instr - loops->kernel->body.items];
}

static int lanes_for(const InstructionSet *isa, int64_t size) {
    int lanes = FEWEST_LANES;
    while (lanes < isa->lanes && lanes < size)
        lanes *= 2;
    return lanes;
}

static bool varies_along(const MapLoops *loops, const Instr *instr, int range) {
    const int64_t *strides = strides_of(loops, instr);
    if (strides && strides[range])
        return true;
    /* An index is either loaded or, rarely, computed. */
    const Instr *index = instr->at == NO_VALUE ? NULL : &loops->kernel->body.items[instr->at];
    return index && (index->kind == INSTR_COMPUTE || varies_along(loops, index, range));
}

static double access_cost(const MapLoops *loops, const Instr *instr, Vectors vectors) {
    if (vectors.range == NO_VALUE || instr->kind == INSTR_INDEX ||
        !varies_along(loops, instr, vectors.range))
        return 0.5;
    bool is_adjacent = strides_of(loops, instr)[vectors.range] == 1 &&
                       (instr->at == NO_VALUE ||
                        !varies_along(loops, &loops->kernel->body.items[instr->at], vectors.range));
    if (is_adjacent)
        return 1;
    return vectors.lanes * (instr_writes(instr) || dtype_bytes(instr->dtype) == 1 ? 2.0 : 1.0);
}

static double cost_of(const MapLoops *loops, Vectors vectors) {
    double steps = 1, results = 1, per_step = LOOP_COST, per_result = 0;
    for (int index = 0; index < loops->range_count; index++) {
        const MapRange *range = &loops->ranges[index];
        double count = (double)ceil_div(range->size, index == vectors.range ? vectors.lanes : 1);
        steps *= count;
        results *= range->role == AXIS_REDUCED ? 1 : count;
    }
    bool sums_lanes =
        vectors.range != NO_VALUE && loops->ranges[vectors.range].role == AXIS_REDUCED;
    FOR_EACH (instr, loops->kernel->body) {
        if (instr->kind == INSTR_REDUCE) {
            per_step += vectors.range == NO_VALUE ? SUM_LATENCY : 1;
            per_result += sums_lanes ? LANE_SUM : access_cost(loops, instr, vectors);
        } else if (instr->kind == INSTR_COMPUTE) {
            per_step += op_is(instr->op, COSTLY) ? COSTLY_OP : 0.5;
        } else if (strides_of(loops, instr)) {
            per_step += access_cost(loops, instr, vectors);
        }
    }
    return steps * per_step + results * per_result;
}

static Vectors cheapest_vectors(const InstructionSet *isa, const MapLoops *loops) {
    Vectors best = {NO_VALUE, 1};
    for (int index = loops->range_count - 1; index >= 0; index--) {
        Vectors vectors = {index, lanes_for(isa, loops->ranges[index].size)};
        if (loops->ranges[index].role != AXIS_ORDERED &&
            cost_of(loops, vectors) < cost_of(loops, best))
            best = vectors;
    }
    return best;
}

/* A short body waits on its sum. A vector of several registers is several sums at once. */
static int widened_lanes(const MapLoops *loops, Vectors vectors) {
    bool reduces = false;
    FOR_EACH (instr, loops->kernel->body) {
        if (instr->kind == INSTR_COMPUTE
                ? op_is(instr->op, COSTLY)
                : strides_of(loops, instr) && instr->kind != INSTR_REDUCE &&
                      access_cost(loops, instr, vectors) > 1)
            return vectors.lanes;
        reduces |= instr->kind == INSTR_REDUCE;
    }
    if (!reduces || loops->kernel->body.count > SHORT_BODY)
        return vectors.lanes;
    const MapRange *range = &loops->ranges[vectors.range];
    int64_t room = range->role == AXIS_REDUCED ? range->size / SHORTEST_CHAIN : range->size;
    int lanes = vectors.lanes;
    while (lanes < MOST_ACCUMULATORS * vectors.lanes && 2 * (int64_t)lanes <= room)
        lanes *= 2;
    return lanes;
}

Vectors choose_vectors(const InstructionSet *isa, const MapLoops *loops) {
    Vectors vectors = cheapest_vectors(isa, loops);
    if (vectors.range != NO_VALUE)
        vectors.lanes = widened_lanes(loops, vectors);
    return vectors;
}
