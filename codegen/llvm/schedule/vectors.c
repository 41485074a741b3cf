#include "codegen/llvm/schedule/vectors.h"

#include "base/numbers.h"

#include <stdlib.h>

/* Rough cycles on a recent x86 core. A cheap op or a scalar load takes half of one. */
enum { COSTLY_OP = 12, LOOP_COST = 1, LANE_SUM = 5, SUM_LATENCY = 3 };
/* The next index may not be loaded until this store's address is known. */
enum { LONE_SCATTER = 8 };

enum {
    FEWEST_LANES = 4,   /* The narrowest vector register. */
    SHORT_BODY = 12,    /* A longer one has enough else to do while a sum is under way. */
    MOST_REGISTERS = 4, /* In one vector. They cover an addition's latency. */
    SHORTEST_CHAIN = 4, /* Of additions into each lane, or combining the lanes would cost more. */
    LONGEST_TURN = 160, /* In instructions. On Zen 3 a longer loop only spills. */
    COSTLY_LENGTH = 16, /* The instructions of a costly op. */
    SHORT_STRIDE = 4,   /* So many loads and shuffles still beat a gather. */
    MANY_VECTORS = 16,  /* Beside so many, a partial one costs little. */
    SAFE_FACTORS = 8,   /* A double holds the product of any so many floats. */
    FEW_POINTS = 512,   /* A map with fewer is not worth more code. */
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

static bool index_varies_along(const MapLoops *loops, const Instr *instr, int range) {
    return instr->at != NO_VALUE &&
           varies_along(loops, &loops->kernel->body.items[instr->at], range);
}

bool is_short_stride(int64_t stride) {
    return stride > 1 && stride <= SHORT_STRIDE;
}

static double access_cost(const MapLoops *loops, const Instr *instr, Vectors vectors) {
    if (vectors.range == NO_VALUE && instr_writes(instr) && instr->at != NO_VALUE)
        return LONE_SCATTER;
    if (vectors.range == NO_VALUE || instr->kind == INSTR_INDEX ||
        !varies_along(loops, instr, vectors.range))
        return 0.5;
    int64_t stride = strides_of(loops, instr)[vectors.range];
    bool is_regular = !index_varies_along(loops, instr, vectors.range);
    if (is_regular && llabs(stride) == 1)
        return 1;
    if (is_regular && is_short_stride(stride) && !instr_writes(instr))
        return 1.5 * (double)stride;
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
        } else if (instr->kind == INSTR_RUNNING) {
            per_step += sums_lanes ? LANE_SUM : is_float(instr->dtype) ? SUM_LATENCY : 0.5;
        } else if (instr->kind == INSTR_COMPUTE) {
            per_step += op_is(instr->op, COSTLY) ? COSTLY_OP : 0.5;
        } else if (strides_of(loops, instr)) {
            per_step += access_cost(loops, instr, vectors);
        }
    }
    return steps * per_step + results * per_result;
}

/* Lanes keep their order in a scatter, and nowhere else. */
static bool goes_one_by_one(const MapLoops *loops, int range) {
    const Instr *running = kernel_running(loops->kernel);
    AxisRole role = loops->ranges[range].role;
    if (role != AXIS_ORDERED) /* Vectors multiply i64 several times as slowly as scalars. */
        return running && running->op == OP_MUL && !is_float(running->dtype);
    FOR_EACH (instr, loops->kernel->body)
        if (instr_writes(instr) && !index_varies_along(loops, instr, range))
            return true;
    return false;
}

static int64_t most_lanes(const MapLoops *loops, int index) {
    const MapRange *range = &loops->ranges[index];
    const Instr *running = kernel_running(loops->kernel);
    bool multiplies = range->role == AXIS_REDUCED && running && instr_multiplies_in_double(running);
    return multiplies ? min_i64(range->size, SAFE_FACTORS) : range->size;
}

static Vectors cheapest_vectors(const InstructionSet *isa, const MapLoops *loops) {
    Vectors best = {NO_VALUE, 1};
    for (int index = loops->range_count - 1; index >= 0; index--) {
        Vectors vectors = {index, lanes_for(isa, most_lanes(loops, index))};
        if (!goes_one_by_one(loops, index) && cost_of(loops, vectors) < cost_of(loops, best))
            best = vectors;
    }
    return best;
}

/* Whether the instruction is plain arithmetic or a plain access, however many lanes it has. */
static bool widens_well(const MapLoops *loops, const Instr *instr, Vectors vectors) {
    if (instr->kind == INSTR_RUNNING)
        return loops->ranges[vectors.range].role == AXIS_PARALLEL;
    if (instr->kind == INSTR_COMPUTE)
        return !is_called(instr->op);
    return !strides_of(loops, instr) || instr->kind == INSTR_REDUCE ||
           access_cost(loops, instr, vectors) <= 1;
}

/* A short body waits on its sum. Several registers are several sums at once. */
static int registers_for_sums(const MapRange *range, int lanes) {
    int64_t room = range->role == AXIS_REDUCED ? range->size / SHORTEST_CHAIN : range->size;
    int registers = 1;
    while (registers < MOST_REGISTERS && 2 * (int64_t)registers * lanes <= room)
        registers *= 2;
    return registers;
}

/* Whether such vectors leave no part of the range over, or one that is small beside the rest. */
static bool fills(const MapRange *range, int64_t lanes) {
    return range->unit % lanes == 0 || range->size >= MANY_VECTORS * lanes;
}

/* Several registers share a loop's overhead, and fill each other's waits for a division. */
static int registers_for_points(const MapLoops *loops, Vectors vectors, int length) {
    int64_t points = 1;
    for (int index = 0; index < loops->range_count; index++)
        points *= loops->ranges[index].size;
    if (points < FEW_POINTS && loops->kernel->kind != KERNEL_MATMUL)
        return 1;
    FOR_EACH (instr, loops->kernel->body)
        if (instr->dtype == I64 || instr_can_fault(instr))
            return 1;
    for (int registers = MOST_REGISTERS; registers > 1; registers--)
        if (registers * length <= LONGEST_TURN &&
            fills(&loops->ranges[vectors.range], (int64_t)registers * vectors.lanes))
            return registers;
    return 1;
}

/* Each round of a draw waits for a multiplication. On Ice Lake a second register gains a tenth. */
static bool draws_in_pairs(const MapLoops *loops, Vectors vectors) {
    const MapRange *range = &loops->ranges[vectors.range];
    bool draws = false;
    FOR_EACH (instr, loops->kernel->body)
        if (instr->kind == INSTR_COMPUTE && instr->op == OP_PHILOX)
            draws = true;
        else if (!widens_well(loops, instr, vectors))
            return false;
    return draws && range->role == AXIS_PARALLEL && range->size >= FEW_POINTS;
}

/* The registers that one vector spans. */
static int registers_for(const MapLoops *loops, Vectors vectors) {
    bool reduces = false;
    int length = 0;
    if (draws_in_pairs(loops, vectors))
        return 2;
    FOR_EACH (instr, loops->kernel->body) {
        if (!widens_well(loops, instr, vectors))
            return 1;
        reduces |= instr->kind == INSTR_REDUCE || instr->kind == INSTR_RUNNING;
        length += instr->kind == INSTR_COMPUTE && op_is(instr->op, COSTLY) ? COSTLY_LENGTH : 1;
    }
    if (!reduces)
        return registers_for_points(loops, vectors, length);
    return length > SHORT_BODY ? 1
                               : registers_for_sums(&loops->ranges[vectors.range], vectors.lanes);
}

bool is_called(Op op) {
    return op == OP_SIN || op == OP_COS || op == OP_POW || op == OP_FMOD || op == OP_PHILOX;
}

/* A register holds four times as many of these as of floats. */
static bool moves_only_bytes(const MapLoops *loops, Vectors vectors) {
    FOR_EACH (instr, loops->kernel->body) {
        bool moves = instr->access != NO_VALUE && varies_along(loops, instr, vectors.range);
        if (is_float(instr->dtype) || !widens_well(loops, instr, vectors) ||
            (moves && dtype_bytes(instr->dtype) > 1))
            return false;
    }
    return loops->ranges[vectors.range].size >= FEW_POINTS;
}

Vectors choose_vectors(const InstructionSet *isa, const MapLoops *loops) {
    Vectors vectors = cheapest_vectors(isa, loops);
    if (vectors.range != NO_VALUE)
        vectors.lanes *=
            moves_only_bytes(loops, vectors) ? (int)sizeof(float) : registers_for(loops, vectors);
    return vectors;
}
