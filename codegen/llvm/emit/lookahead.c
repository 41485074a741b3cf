#include "codegen/llvm/emit/lookahead.h"

#include "base/numbers.h"
#include "codegen/llvm/schedule/staging.h"

enum { LONG_STRIDE = 512, LONG_RUN = 1024, RUN_AHEAD = 384 }; /* In floats. */
enum { PAGE_BYTES = 4096, PAGES_AT_ONCE = 4 };

static const Buffer *buffer_of(const Nest *nest, const Instr *instr) {
    return nest->kernel->accesses.items[instr->access].buffer;
}

static void prefetch_further(Emitter *e, const Lanes *lanes, int64_t floats, CacheLevel level) {
    for (int lane = 0; lane < lanes->lanes; lane += LINE_FLOATS)
        prefetch(e, advance(e, e->f32, lanes->address, integer(e, floats + lane)), level);
}

/* The hardware fetches ahead within a run, but not from one short run to the next one far away. */
static int64_t to_later_run(const Nest *nest, Vectors vectors, const Instr *load) {
    int across = vectors.range, down = across == nest->range_count - 1 ? across - 1 : across + 1;
    if (down < 0 || !is_distant(buffer_of(nest, load)))
        return 0;
    int64_t stride = nest_stream(nest, load)->strides[down];
    int64_t run = down < across ? nest->ranges[across].size : vectors.lanes;
    int64_t runs_ahead = ceil_div(RUN_AHEAD, run);
    bool is_worthwhile = stride >= LONG_STRIDE && run < min_i64(LONG_RUN, stride) &&
                         nest->ranges[down].size >= 4 * runs_ahead;
    return is_worthwhile ? runs_ahead * stride : 0;
}

/* Whether a reduction does nothing but go once, and in order, through one large operand. */
static bool is_lone_stream(const Nest *nest, Vectors vectors, const Instr *load) {
    if (nest->ranges[vectors.range].role != AXIS_REDUCED)
        return false;
    FOR_EACH (instr, nest->kernel->body) {
        const Buffer *buffer = instr->access == NO_VALUE ? NULL : buffer_of(nest, instr);
        if (is_beyond_l2(buffer) != (instr == load))
            return false;
    }
    int64_t run = 1;
    for (int range = nest->range_count - 1; range >= 0; range--) {
        if (nest_stream(nest, load)->strides[range] != run)
            return false;
        run *= nest->ranges[range].size;
    }
    return true;
}

/* The hardware follows each page by itself, and one alone cannot keep memory busy. So the next few
 * are fetched side by side, a line of each in turn. On Ice Lake that saves a quarter of the time.
 */
static void prefetch_next_pages(Emitter *e, const Lanes *lanes) {
    int64_t block = (int64_t)PAGES_AT_ONCE * PAGE_BYTES;
    Value first = LLVMBuildPtrToInt(e->builder, lanes->address, e->i64, "");
    for (int lane = 0; lane < lanes->lanes; lane += LINE_FLOATS) {
        Value now = add(e, first, integer(e, lane * (int64_t)sizeof(float)));
        Value place = LLVMBuildAnd(e->builder, now, integer(e, block - 1), "");
        Value spread = scaled(e, place, PAGE_BYTES / CACHE_LINE);
        Value page = LLVMBuildAnd(e->builder, spread, integer(e, block - PAGE_BYTES), "");
        Value within = LLVMBuildUDiv(e->builder, place, integer(e, PAGES_AT_ONCE), "");
        Value next = add(e, subtract(e, now, place), add(e, page, within));
        Value address = LLVMBuildIntToPtr(e->builder, next, LLVMTypeOf(lanes->address), "");
        prefetch(e, advance(e, e->i8, address, integer(e, block)), INTO_L1);
    }
}

/* A gather or a scatter takes so many instructions for each line of its streams that the core does
 * not get to their next loads in time. */
static bool feeds_indexing(const Nest *nest, const Instr *load) {
    bool indexes = false;
    FOR_EACH (instr, nest->kernel->body)
        indexes |= instr->at != NO_VALUE && nest->kernel->body.items[instr->at].kind == INSTR_LOAD;
    return indexes && load->kind == INSTR_LOAD && is_distant(buffer_of(nest, load));
}

static void prefetch_along(Emitter *e, const Lanes *lanes) {
    LLVMTypeRef type = memory_type(e, lanes->dtype);
    for (int lane = 0; lane < lanes->lanes; lane += CACHE_LINE / dtype_bytes(lanes->dtype))
        prefetch(e, advance(e, type, lanes->address, integer(e, RUN_AHEAD + lane)), INTO_L1);
}

void prefetch_for(Emitter *e, const Nest *nest, Vectors vectors, const Instr *instr,
                  const Lanes *lanes) {
    if (lanes->stride == 1 && feeds_indexing(nest, instr))
        prefetch_along(e, lanes);
    if (!is_float(instr->dtype) || lanes->stride != 1 || lanes->offsets)
        return;
    /* The steps of a loop may go backwards, and a store waits for its line even from L2. */
    if (nest_stream(nest, instr)->to_next_step)
        prefetch_further(e, lanes, nest_stream(nest, instr)->to_next_step, INTO_L1);
    if (instr->kind != INSTR_LOAD)
        return;
    int64_t distance = to_later_run(nest, vectors, instr);
    if (distance)
        prefetch_further(e, lanes, distance, INTO_L2);
    else if (is_lone_stream(nest, vectors, instr))
        prefetch_next_pages(e, lanes);
}
