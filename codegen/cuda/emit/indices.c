#include "codegen/cuda/emit/indices.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SPANS_SHOWN = 6 };

static bool needs_wide_indices(const Kernel *kernel) {
    int64_t largest = kernel->kind == KERNEL_MAP ? kernel_points(kernel) : 0;
    FOR_EACH (access, kernel->accesses) {
        if (!access->buffer) {
            int64_t reach = llabs(access->offset);
            for (int axis = 0; axis < kernel->axis_count; axis++)
                reach += llabs(access->strides[axis]) * kernel->axes[axis].extent.size;
            bool has_other_terms = access_moves_in_loops(access) || access->member_stride;
            largest = max_i64(largest, has_other_terms ? INT64_MAX : reach);
        } else {
            largest = max_i64(largest, access->buffer->elements);
        }
    }
    return largest >= NARROW_LIMIT;
}

bool axis_is_ragged(const Tiling *tiling, int axis) {
    Dim extent = tiling->kernel->axes[axis].extent;
    return extent.bound || extent.size % tiling->extents[axis] != 0;
}

const char *axis_size(const Emitter *e, int axis) {
    if (axis_is_ragged(e->tiling, axis))
        return string_format(e->compiler, "n%d", axis);
    return string_format(e->compiler, "%" PRId64, e->tiling->extents[axis]);
}

static void emit_sizes(Emitter *e) {
    const Tiling *tiling = e->tiling;
    const char *type = index_type(e);
    const char *tile = "block";
    if (tiling->tiles_per_member) {
        emit_line(e, "const %s member = block / %" PRId64 ";", type, tiling->tiles_per_member);
        tile = string_format(e->compiler, "(block %% %" PRId64 ")", tiling->tiles_per_member);
    }
    if (tiling->row_axis != NO_VALUE)
        emit_line(e, "const %s first_row = (%s)%s * %" PRId64 ";", type, type, tile,
                  tiling->extents[tiling->row_axis]);
    for (int axis = 0; axis < tiling->kernel->axis_count; axis++) {
        if (!axis_is_ragged(tiling, axis))
            continue;
        const char *size = dim_expression(e, tiling->kernel->axes[axis].extent);
        if (axis == tiling->row_axis)
            emit_line(e, "const %s n%d = min((%s)%" PRId64 ", %s - first_row);", type, axis, type,
                      tiling->extents[axis], size);
        else
            emit_line(e, "const %s n%d = %s;", type, axis, size);
    }
}

void add_condition(Text *all, const char *format, ...) {
    if (all->size)
        text_printf(all, " && ");
    va_list values;
    va_start(values, format);
    text_vprintf(all, format, values);
    va_end(values);
}

void emit_digits(Emitter *e, const char *flat, const Digit *digits, int count, Text *exists) {
    int64_t below = 1, total = 1;
    for (int i = 0; i < count; i++)
        total *= digits[i].count;
    for (const Digit *digit = digits; digit < digits + count; digit++) {
        Text value = {e->compiler};
        text_printf(&value, "%s", digit->count == 1 ? "0" : flat);
        if (digit->count > 1 && below > 1)
            text_printf(&value, " / %" PRId64, below);
        below *= digit->count;
        if (digit->count > 1 && below < total)
            text_printf(&value, " %% %" PRId64, digit->count);
        if (digit->count > 1 && digit->step > 1)
            text_printf(&value, " * %d", digit->step);
        emit_line(e, "const %s %s%d = %s;", index_type(e), digit->name, digit->axis,
                  text_string(&value));
        if (axis_is_ragged(e->tiling, digit->axis))
            add_condition(exists, "%s%d < n%d", digit->name, digit->axis, digit->axis);
    }
}

void open_if(Emitter *e, const Text *condition) {
    if (condition->size)
        emit_open(e, "if (%s)", text_string(condition));
}

void close_if(Emitter *e, const Text *condition) {
    if (condition->size)
        emit_close(e, "");
}

void open_for(Emitter *e, const char *variable, int64_t count, int unroll) {
    emit_line(e, "#pragma unroll %d", unroll);
    emit_open(e, "for (%s %s = 0; %s < %" PRId64 "; %s++)", flat_type(e), variable, variable, count,
              variable);
}

const char *first_unit(const Emitter *e) {
    const Tiling *tiling = e->tiling;
    int units = tiling_units_per_piece(tiling);
    Text first = {e->compiler};
    if (tiling->blocks > 1)
        text_printf(&first, "(%s)block * %" PRId64 " + ", flat_type(e), tiling->passes * units);
    if (tiling->passes > 1)
        text_printf(&first, "pass * %d + ", units);
    return text_string(&first);
}

void open_passes(Emitter *e) {
    if (e->tiling->passes > 1)
        open_for(e, "pass", e->tiling->passes, 1);
}

void close_passes(Emitter *e) {
    if (e->tiling->passes > 1)
        emit_close(e, "");
}

int64_t units_covered(const Tiling *tiling) {
    return tiling->blocks * tiling->passes * tiling_units_per_piece(tiling);
}

/* Line numbers only: a path is the user's text, and stays out of the code. */
static const char *source_line_list(Compiler *c, const Kernel *kernel) {
    Text lines = {c};
    for (int i = 0; i < kernel->spans.count && i < SPANS_SHOWN; i++)
        text_printf(&lines, "%s%d", i ? ", " : ", from line ",
                    span_in_user_source(kernel->spans.items[i])->line);
    return text_string(&lines);
}

void emit_origin(Emitter *e, const Kernel *kernel) {
    if (!e->numbering)
        emit_line(e, "// Kernel %d%s", kernel->id, source_line_list(e->compiler, kernel));
}

void open_tiling(Emitter *e, const Tiling *tiling) {
    e->tiling = tiling;
    e->is_wide = needs_wide_indices(tiling->kernel);
    const char *first = e->is_routine ? "first_thread"
                                      : string_format(e->compiler, "%d", tiling->first_warp * WARP);
    emit_origin(e, tiling->kernel);
    if (tiling_warps(tiling) * WARP < THREADS)
        emit_open(e, "if (const unsigned thread = threadIdx.x - %s; thread < %d)", first,
                  tiling_warps(tiling) * WARP);
    else
        emit_open(e, "if (const unsigned thread = threadIdx.x; true)");
    emit_sizes(e);
}

void close_tiling(Emitter *e) {
    emit_close(e, "");
    e->tiling = NULL;
}
