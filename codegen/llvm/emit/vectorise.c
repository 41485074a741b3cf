#include "codegen/llvm/emit/nest.h"

#include "base/numbers.h"

/* Rough cycles. */
enum { COSTLY_OP = 12, LOOP_COST = 1, LANE_SUM = 5, SUM_LATENCY = 3 };
enum { FEWEST_LANES = 4, SHORT_BODY = 12, MOST_ACCUMULATORS = 4 };

static bool continues_into(const Nest *nest, int outer, int inner) {
    const Range *range = &nest->ranges[inner];
    if (range->role != nest->ranges[outer].role || range->last != range->size)
        return false;
    FOR_EACH (instr, nest->kernel->body) {
        const Stream *stream = nest_stream(nest, instr);
        if (stream && stream->strides[outer] != stream->strides[inner] * range->size)
            return false;
    }
    return true;
}

static void merge_ranges(Emitter *e, Nest *nest) {
    int kept[MAX_AXES], count = 0;
    for (int index = 0; index < nest->range_count; index++) {
        Range *range = &nest->ranges[index];
        if (range->size == 1)
            continue;
        if (count && continues_into(nest, kept[count - 1], index)) {
            const Range *outer = &nest->ranges[kept[--count]];
            *range = (Range){range->role, outer->size * range->size, outer->last * range->size,
                             scaled(e, outer->extent, range->size)};
        }
        kept[count++] = index;
    }
    nest_select(nest, kept, count);
}

static int lanes_for(const InstructionSet *isa, int64_t size) {
    int lanes = FEWEST_LANES;
    while (lanes < isa->lanes && lanes < size)
        lanes *= 2;
    return lanes;
}

static bool varies_along(const Nest *nest, const Instr *instr, int range) {
    const Stream *stream = nest_stream(nest, instr);
    if (stream && stream->strides[range])
        return true;
    /* An index is either loaded or, rarely, computed. */
    const Instr *index = instr->at == NO_VALUE ? NULL : &nest->kernel->body.items[instr->at];
    return index && (index->kind == INSTR_COMPUTE || varies_along(nest, index, range));
}

static double access_cost(const Nest *nest, const Instr *instr, Vectors vectors) {
    if (vectors.range == NO_VALUE || instr->kind == INSTR_INDEX ||
        !varies_along(nest, instr, vectors.range))
        return 0.5;
    bool is_adjacent = nest_stream(nest, instr)->strides[vectors.range] == 1 &&
                       (instr->at == NO_VALUE ||
                        !varies_along(nest, &nest->kernel->body.items[instr->at], vectors.range));
    if (is_adjacent)
        return 1;
    return vectors.lanes * (instr_writes(instr) || dtype_bytes(instr->dtype) == 1 ? 2.0 : 1.0);
}

static double cost_of(const Nest *nest, Vectors vectors) {
    double steps = 1, results = 1, per_step = LOOP_COST, per_result = 0;
    for (int index = 0; index < nest->range_count; index++) {
        const Range *range = &nest->ranges[index];
        double count = (double)ceil_div(range->size, index == vectors.range ? vectors.lanes : 1);
        steps *= count;
        results *= range->role == AXIS_REDUCED ? 1 : count;
    }
    bool sums_lanes = vectors.range != NO_VALUE && nest->ranges[vectors.range].role == AXIS_REDUCED;
    FOR_EACH (instr, nest->kernel->body) {
        if (instr->kind == INSTR_REDUCE) {
            per_step += vectors.range == NO_VALUE ? SUM_LATENCY : 1;
            per_result += sums_lanes ? LANE_SUM : access_cost(nest, instr, vectors);
        } else if (instr->kind == INSTR_COMPUTE) {
            per_step += op_is(instr->op, COSTLY) ? COSTLY_OP : 0.5;
        } else if (nest_stream(nest, instr)) {
            per_step += access_cost(nest, instr, vectors);
        }
    }
    return steps * per_step + results * per_result;
}

static Vectors cheapest_vectors(const InstructionSet *isa, const Nest *nest) {
    Vectors best = {NO_VALUE, 1};
    for (int index = nest->range_count - 1; index >= 0; index--) {
        Vectors vectors = {index, lanes_for(isa, nest->ranges[index].size)};
        if (nest->ranges[index].role != AXIS_ORDERED &&
            cost_of(nest, vectors) < cost_of(nest, best))
            best = vectors;
    }
    return best;
}

/* A short body waits on its sum. A vector of several registers is several sums at once. */
static int widened_lanes(const Nest *nest, Vectors vectors) {
    bool reduces = false;
    FOR_EACH (instr, nest->kernel->body) {
        if (instr->kind == INSTR_COMPUTE
                ? op_is(instr->op, COSTLY)
                : nest_stream(nest, instr) && instr->kind != INSTR_REDUCE &&
                      access_cost(nest, instr, vectors) > 1)
            return vectors.lanes;
        reduces |= instr->kind == INSTR_REDUCE;
    }
    if (!reduces || nest->kernel->body.count > SHORT_BODY)
        return vectors.lanes;
    const Range *range = &nest->ranges[vectors.range];
    int64_t room = range->role == AXIS_REDUCED ? range->size / 4 : range->size;
    int lanes = vectors.lanes;
    while (lanes < MOST_ACCUMULATORS * vectors.lanes && 2 * (int64_t)lanes <= room)
        lanes *= 2;
    return lanes;
}

/* Reduced ranges go inside the others, and the lanes' range goes last among its kind. */
static int order_ranges(Nest *nest, int across_lanes) {
    int order[MAX_AXES], count = 0, position = NO_VALUE;
    for (int rank = 0; rank < 4; rank++)
        for (int index = 0; index < nest->range_count; index++) {
            if (2 * (nest->ranges[index].role == AXIS_REDUCED) + (index == across_lanes) != rank)
                continue;
            if (index == across_lanes)
                position = count;
            order[count++] = index;
        }
    nest_select(nest, order, count);
    return position;
}

Vectors vectorise(Emitter *e, Nest *nest) {
    merge_ranges(e, nest);
    Vectors vectors = cheapest_vectors(e->machine->isa, nest);
    if (vectors.range != NO_VALUE)
        vectors.lanes = widened_lanes(nest, vectors);
    vectors.range = order_ranges(nest, vectors.range);
    return vectors;
}
