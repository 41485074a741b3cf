/* Maps that would go across the rows of a large operand, and fetch a line for each element or each
 * vector. A transpose turns strips in registers first, and a sum down columns goes in bands. */
#include "codegen/llvm/emit/kernel.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"

enum {
    FEWEST_POINTS = 4096, /* Less stays in L1, however it is read. */
    LONGEST_STRIP = 1024, /* Two such strips fit on a task's stack. */
    MOST_STRIPS = 2,
    BAND_ROWS = 8,        /* So many streams are fetched ahead, and fit one set of L1. */
    LONG_ROW = 256,       /* In floats: worth streaming. */
    UNCACHED = 128 << 10, /* Floats that L2 does not hold. */
};

/* The loads that are adjacent along `down`, and not along `across`, as the stores are. */
typedef struct {
    int down, across;
    int accesses[MOST_STRIPS], count;
} Crosswise;

static int adjacent_range(const Nest *nest, const Instr *instr, int64_t shortest) {
    for (int range = 0; range < nest->range_count; range++)
        if (nest_stream(nest, instr)->strides[range] == 1 && nest->ranges[range].last >= shortest)
            return range;
    return NO_VALUE;
}

static Crosswise find_crosswise(const Nest *nest) {
    const Kernel *kernel = nest->kernel;
    Crosswise found = {NO_VALUE, NO_VALUE};
    if (kernel_role_points(kernel, AXIS_PARALLEL) < max_i64(kernel_points(kernel), FEWEST_POINTS))
        return found;
    FOR_EACH (instr, kernel->body)
        if (instr->kind == INSTR_STORE && found.across == NO_VALUE)
            found.across = adjacent_range(nest, instr, LINE_FLOATS);
    FOR_EACH (instr, kernel->body) {
        if (found.across == NO_VALUE || found.count == MOST_STRIPS || instr->kind != INSTR_LOAD ||
            instr->at != NO_VALUE || !is_float(instr->dtype) ||
            nest_stream(nest, instr)->strides[found.across] <= 1)
            continue;
        int down = adjacent_range(nest, instr, LINE_FLOATS / 2);
        if (down == NO_VALUE || nest->ranges[down].size > LONGEST_STRIP ||
            (found.count && down != found.down))
            continue;
        found.down = down;
        found.accesses[found.count++] = instr->access;
    }
    return found;
}

/* The nest has only the two ranges left. */
static void emit_strips(Emitter *e, const Nest *nest) {
    Crosswise crosswise = find_crosswise(nest);
    int down = crosswise.down, across = crosswise.across;
    Loop loop = repeat_begin(e, integer(e, 0), nest->ranges[across].extent, LINE_FLOATS);
    Nest strip = nest_part(e, nest, across, loop.index, LINE_FLOATS);
    for (int i = 0; i < crosswise.count; i++) {
        int64_t length = nest->ranges[down].size;
        Stream turned = {variable_new(e, LLVMArrayType2(e->f32, (uint64_t)length * LINE_FLOATS)),
                         {length}};
        LLVMSetAlignment(turned.base, CACHE_LINE);
        emit_transfer(e, &strip, crosswise.accesses[i], (int[]){across, down}, LINE_FLOATS, turned);
        turned.strides[across] = 1;
        turned.strides[down] = LINE_FLOATS;
        strip.streams[crosswise.accesses[i]] = turned;
    }
    emit_map(e, &strip);
    loop_end(e, &loop);
}

/* The one reduced range, if it goes down the columns of a large operand; or NO_VALUE. */
static int banded_range(const Nest *nest) {
    const Kernel *kernel = nest->kernel;
    int down = NO_VALUE;
    for (int range = 0; range < nest->range_count; range++)
        if (nest->ranges[range].role == AXIS_REDUCED)
            down = range;
    if (down == NO_VALUE || kernel_role_points(kernel, AXIS_REDUCED) != nest->ranges[down].size ||
        nest->ranges[down].size <= 2 * BAND_ROWS || nest->ranges[down].size > LONG_CHAIN)
        return NO_VALUE;
    FOR_EACH (instr, kernel->body) {
        int across =
            instr->kind == INSTR_LOAD ? adjacent_range(nest, instr, LINE_FLOATS) : NO_VALUE;
        if (across != NO_VALUE && across != down && nest->ranges[across].size >= LONG_ROW &&
            nest_stream(nest, instr)->strides[down] >= LONG_ROW &&
            kernel->accesses.items[instr->access].buffer->elements >= UNCACHED)
            return down;
    }
    return NO_VALUE;
}

static void emit_bands(Emitter *e, const Nest *nest, int down) {
    Loop loop = repeat_begin(e, integer(e, 0), nest->ranges[down].extent, BAND_ROWS);
    Nest band = nest_part(e, nest, down, loop.index, BAND_ROWS);
    band.resumes = less(e, integer(e, 0), loop.index);
    emit_map(e, &band);
    loop_end(e, &loop);
}

void emit_lone_map(Emitter *e, const Nest *nest) {
    int banded = banded_range(nest);
    if (banded != NO_VALUE) {
        emit_bands(e, nest, banded);
        return;
    }
    Nest ordered = nest_copy(e->compiler, nest);
    merge_ranges(e, &ordered);
    Crosswise crosswise = find_crosswise(&ordered);
    if (!crosswise.count) {
        emit_map(e, nest);
        return;
    }
    int order[MAX_AXES], outer = 0;
    for (int range = 0; range < ordered.range_count; range++)
        if (range != crosswise.down && range != crosswise.across)
            order[outer++] = range;
    order[outer] = crosswise.down;
    order[outer + 1] = crosswise.across;
    nest_select(&ordered, order, ordered.range_count);
    emit_outer_loops(e, &ordered, outer, emit_strips);
}
