#include "codegen/llvm/emit/errand.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/memory.h"

static int64_t row_lines(const Area *area) {
    return ceil_div(area->row_bytes, CACHE_LINE) + (area->stride % CACHE_LINE != 0);
}

static int64_t count_parts(const Errand *errand) {
    return ceil_div(errand->area.rows, errand->rows) *
           ceil_div(row_lines(&errand->area), errand->lines);
}

void add_errand(Emitter *e, Errands *errands, Value start, Area area, Runners runners) {
    if (!runners.lines)
        return;
    if (area.stride == area.row_bytes)
        area = (Area){1, area.rows * area.row_bytes};
    Errand errand = {start, area};
    int64_t tiles_per_row = max_i64(runners.tiles / area.rows, 1);
    errand.lines = min_i64(ceil_div(row_lines(&area), tiles_per_row), runners.lines);
    errand.rows = min_i64(ceil_div(area.rows, runners.tiles), runners.lines / errand.lines);
    if (runners.tiles > 1) {
        errand.next_part = variable_new(e, e->i64);
        variable_set(e, errand.next_part, integer(e, -runners.after));
    }
    PUSH(e->compiler, *errands, errand);
}

/* Before its time it fetches its first part, and afterwards its last. */
static Value take_part(Emitter *e, const Errand *errand) {
    Value start = LLVMBuildPtrToInt(e->builder, errand->start, e->i64, "");
    if (!errand->next_part)
        return start;
    Value next = variable_get(e, errand->next_part);
    variable_set(e, errand->next_part, add(e, next, integer(e, 1)));
    Value part = at_most(e, at_least(e, next, integer(e, 0)), integer(e, count_parts(errand) - 1));
    Value pieces = integer(e, ceil_div(row_lines(&errand->area), errand->lines));
    Value down =
        scaled(e, LLVMBuildUDiv(e->builder, part, pieces, ""), errand->rows * errand->area.stride);
    Value along =
        scaled(e, LLVMBuildURem(e->builder, part, pieces, ""), errand->lines * CACHE_LINE);
    return add(e, start, add(e, down, along));
}

static Value line_offset(Emitter *e, const Errand *errand, int64_t line) {
    return integer(e,
                   line / errand->lines * errand->area.stride + line % errand->lines * CACHE_LINE);
}

void run_errands(Emitter *e, const Errands *errands) {
    FOR_EACH (errand, *errands) {
        Value start = LLVMBuildIntToPtr(e->builder, take_part(e, errand), e->pointer, "");
        for (int64_t line = 0; line < errand->rows * errand->lines; line++)
            prefetch(e, advance(e, e->i8, start, line_offset(e, errand, line)), INTO_L2);
    }
}

/* Lists whole vectors of addresses, so it may write past the part's end. */
static void list_part(Emitter *e, const Errand *errand, int64_t count, Value list) {
    int lanes = e->machine->isa->lanes / 2;
    Value start = splat(e, take_part(e, errand), lanes);
    for (int64_t first = 0; first < count; first += lanes) {
        Value offsets[MAX_LANES];
        for (int lane = 0; lane < lanes; lane++)
            offsets[lane] = line_offset(e, errand, min_i64(first + lane, count - 1));
        Value store =
            LLVMBuildStore(e->builder, add(e, start, LLVMConstVector(offsets, (unsigned)lanes)),
                           advance(e, e->i64, list, integer(e, first)));
        LLVMSetAlignment(store, sizeof(int64_t));
    }
}

Fetches list_fetches(Emitter *e, const Errands *errands, int64_t most) {
    int64_t total = 0, count = 0;
    FOR_EACH (errand, *errands)
        total = min_i64(total + errand->rows * errand->lines, most);
    if (!total)
        return (Fetches){LLVMGetPoison(e->pointer)};
    Value list = variable_new(e, LLVMArrayType2(e->i64, (uint64_t)total + MAX_LANES));
    LLVMSetAlignment(list, CACHE_LINE);
    for (const Errand *errand = errands->items; count < total; errand++) {
        int64_t lines = min_i64(errand->rows * errand->lines, total - count);
        list_part(e, errand, lines, advance(e, e->i64, list, integer(e, count)));
        count += lines;
    }
    return (Fetches){list, (int)total};
}
