#include "codegen/llvm/emit/nest.h"

#include "codegen/llvm/emit/memory.h"
#include "ir/plan/geometry.h"

#include "base/numbers.h"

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

void merge_ranges(Emitter *e, Nest *nest) {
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

/* Whether the first range is the pieces of a sum, and the rows of the second are each one run. */
static bool has_pieces_of_rows(const Nest *nest) {
    if (nest->range_count != 3 || nest->ranges[1].role != AXIS_PARALLEL ||
        nest->ranges[2].role != AXIS_REDUCED)
        return false;
    FOR_EACH (instr, nest->kernel->body) {
        const int64_t *strides = instr->kind == INSTR_LOAD ? nest_stream(nest, instr)->strides : 0;
        if (strides && strides[2] == 1 && strides[0] == nest->ranges[2].size &&
            strides[1] > strides[0])
            return nest->ranges[0].role == AXIS_PARALLEL;
    }
    return false;
}

static MapLoops describe_loops(Compiler *c, const Nest *nest) {
    const Kernel *kernel = nest->kernel;
    MapLoops loops = {kernel, .range_count = nest->range_count,
                      .strides = NEW_ARRAY(c, const int64_t *, kernel->body.count)};
    for (int i = 0; i < nest->range_count; i++) {
        const Range *range = &nest->ranges[i];
        int64_t unit = range->last ? gcd(range->size, range->last) : 1;
        loops.ranges[i] = (MapRange){range->role, range->size, unit};
    }
    for (int i = 0; i < kernel->body.count; i++) {
        const Stream *stream = nest_stream(nest, &kernel->body.items[i]);
        loops.strides[i] = stream ? stream->strides : NULL;
    }
    return loops;
}

/* An index that is linear in the loops, and needs no check, is only more strides. */
static void fold_linear_indices(Emitter *e, Nest *nest) {
    Kernel *kernel = kernel_clone(e->compiler, nest->kernel);
    nest->kernel = kernel;
    FOR_EACH (instr, kernel->body) {
        if (!instr->is_in_range || kernel->body.items[instr->at].kind != INSTR_INDEX)
            continue;
        const Stream *index = nest_stream(nest, &kernel->body.items[instr->at]);
        Stream *stream = nest_stream(nest, instr);
        int64_t stride = kernel->accesses.items[instr->access].indirect_stride;
        stream->base =
            advance(e, memory_type(e, instr->dtype), stream->base, scaled(e, index->base, stride));
        for (int range = 0; range < nest->range_count; range++) {
            stream->strides[range] += index->strides[range] * stride;
            if (instr_writes(instr) && index->strides[range])
                nest->ranges[range].role = AXIS_PARALLEL; /* No two of its stores collide. */
        }
        instr->at = NO_VALUE;
    }
}

/* A running value is kept as a reduction's is, and a reversed one goes by negated strides. */
static void prepare_run(Emitter *e, Nest *nest) {
    int run = 0;
    while (nest->ranges[run].role != AXIS_ORDERED)
        run++;
    nest->ranges[run].role = AXIS_REDUCED;
    if (!nest->kernel->reverse)
        return;
    nest_advance(e, nest, run, subtract(e, nest->ranges[run].extent, integer(e, 1)));
    for (int i = 0; i < nest->kernel->accesses.count; i++)
        nest->streams[i].strides[run] *= -1;
}

Vectors vectorise(Emitter *e, Nest *nest) {
    fold_linear_indices(e, nest);
    if (kernel_running(nest->kernel))
        prepare_run(e, nest);
    merge_ranges(e, nest);
    if (has_pieces_of_rows(nest))
        nest_select(nest, (int[]){1, 0, 2}, 3);
    MapLoops loops = describe_loops(e->compiler, nest);
    Vectors vectors = choose_vectors(e->machine->isa, &loops);
    vectors.range = order_ranges(nest, vectors.range);
    return vectors;
}
