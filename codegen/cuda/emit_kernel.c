/* The loops and the thread indices around one kernel's body. */
#include "codegen/cuda/emit.h"

#include "base/numbers.h"
#include "codegen/cuda/loads.h"
#include "passes/plan/geometry.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { NARROW_LIMIT = 1 << 30, SPANS_SHOWN = 6, ZIGZAG_FLOATS = 16 << 10 };

/* One digit of a flat index: it counts `step`s along `axis`. */
typedef struct {
    int axis;
    int64_t count;
    const char *name;
    int step;
} Digit;

static const char *index_type(const Emitter *e) {
    return e->is_wide ? "i64" : "int";
}

static const char *flat_type(const Emitter *e) {
    return e->is_wide ? "u64" : "unsigned";
}

static bool needs_wide_indices(const Kernel *kernel) {
    int64_t largest = kernel->kind == KERNEL_MAP ? kernel_points(kernel) : 0;
    FOR_EACH (access, kernel->accesses) {
        if (!access->buffer) {
            int64_t reach = llabs(access->offset);
            for (int axis = 0; axis < kernel->axis_count; axis++)
                reach += llabs(access->strides[axis]) * kernel->axes[axis].extent.size;
            for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
                reach = access->loop_strides[depth] ? INT64_MAX : reach;
            largest = max_i64(largest, reach);
        } else {
            largest = max_i64(largest, access->buffer->elements);
        }
    }
    return largest >= NARROW_LIMIT;
}

/* Whether some of what the tiling covers along the axis may not exist. */
static bool is_ragged(const Tiling *tiling, int axis) {
    Dim extent = tiling->kernel->axes[axis].extent;
    return extent.bound || extent.size % tiling->extents[axis] != 0;
}

static const char *axis_size(const Emitter *e, int axis) {
    if (is_ragged(e->tiling, axis))
        return string_format(e->compiler, "n%d", axis);
    return string_format(e->compiler, "%" PRId64, e->tiling->extents[axis]);
}

static void emit_sizes(Emitter *e) {
    const Tiling *tiling = e->tiling;
    const char *type = index_type(e);
    if (tiling->row_axis != NO_VALUE)
        emit_line(e, "const %s first_row = (%s)block * %" PRId64 ";", type, type,
                  tiling->extents[tiling->row_axis]);
    for (int axis = 0; axis < tiling->kernel->axis_count; axis++) {
        if (!is_ragged(tiling, axis))
            continue;
        const char *size = dim_expression(e, tiling->kernel->axes[axis].extent);
        if (axis == tiling->row_axis)
            emit_line(e, "const %s n%d = min((%s)%" PRId64 ", %s - first_row);", type, axis, type,
                      tiling->extents[axis], size);
        else
            emit_line(e, "const %s n%d = %s;", type, axis, size);
    }
}

static void add_condition(Text *all, const char *condition) {
    text_printf(all, "%s%s", all->size ? " && " : "", condition);
}

/* Declares the digits of `flat`, fastest first, and adds to `exists` what they must satisfy. */
static void emit_digits(Emitter *e, const char *flat, const Digit *digits, int count,
                        Text *exists) {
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
        if (is_ragged(e->tiling, digit->axis))
            add_condition(exists, string_format(e->compiler, "%s%d < n%d", digit->name, digit->axis,
                                                digit->axis));
    }
}

/* Declares the indices of the axes with this role, from `flat`, which counts up to a multiple of
 * `stride`. Gives the condition that such a point exists, which may be empty. */
static Text emit_point(Emitter *e, AxisRole role, const char *flat, int64_t stride) {
    const Tiling *tiling = e->tiling;
    Text exists = {e->compiler};
    int64_t points = tiling_points(tiling, role);
    if (points % stride != 0)
        add_condition(&exists, string_format(e->compiler, "%s < %" PRId64, flat, points));
    Digit digits[MAX_AXES];
    int count = 0;
    for (int i = 0; i < tiling->kernel->axis_count; i++) {
        int axis = tiling->order[i];
        if (tiling->kernel->axes[axis].role == role)
            digits[count++] = (Digit){axis, tiling->extents[axis], "i", 1};
    }
    emit_digits(e, flat, digits, count, &exists);
    return exists;
}

static void open_if(Emitter *e, const Text *condition) {
    if (condition->size)
        emit_open(e, "if (%s)", text_string(condition));
}

static void close_if(Emitter *e, const Text *condition) {
    if (condition->size)
        emit_close(e, "");
}

static void open_loop(Emitter *e, const char *variable, int64_t count, int unroll) {
    emit_line(e, "#pragma unroll %d", unroll);
    emit_open(e, "for (%s %s = 0; %s < %" PRId64 "; %s++)", flat_type(e), variable, variable, count,
              variable);
}

/* The start of a sum that gives a unit: the first unit of the block's piece number `pass`. */
static const char *first_unit(const Emitter *e) {
    const Tiling *tiling = e->tiling;
    int units = tiling_units_per_piece(tiling);
    Text first = {e->compiler};
    if (tiling->blocks > 1)
        text_printf(&first, "(%s)block * %" PRId64 " + ", flat_type(e), tiling->passes * units);
    if (tiling->passes > 1)
        text_printf(&first, "pass * %d + ", units);
    return text_string(&first);
}

static void open_passes(Emitter *e) {
    if (e->tiling->passes > 1)
        open_loop(e, "pass", e->tiling->passes, 1);
}

static void close_passes(Emitter *e) {
    if (e->tiling->passes > 1)
        emit_close(e, "");
}

static int64_t units_covered(const Tiling *tiling) {
    return tiling->blocks * tiling->passes * tiling_units_per_piece(tiling);
}

static void emit_ordered_body(Emitter *e, int axis, int unroll) {
    const Kernel *kernel = e->tiling->kernel;
    while (axis < kernel->axis_count && kernel->axes[axis].role != AXIS_ORDERED)
        axis++;
    if (axis == kernel->axis_count) {
        emit_body(e);
        return;
    }
    bool is_innermost = true;
    for (int inner = axis + 1; inner < kernel->axis_count; inner++)
        is_innermost &= kernel->axes[inner].role != AXIS_ORDERED;
    emit_line(e, "#pragma unroll %d", is_innermost ? unroll : 1);
    emit_open(e, "for (%s i%d = 0; i%d < %s; i%d++)", index_type(e), axis, axis, axis_size(e, axis),
              axis);
    emit_ordered_body(e, axis + 1, unroll);
    emit_close(e, "");
}

static const char *identity(Compiler *c, const Instr *reduce) {
    if (reduce->op == OP_ADD)
        return "0";
    bool is_max = reduce->op == OP_MAX;
    if (reduce->dtype == F32)
        return literal(c, F32, (Scalar){.f = is_max ? -INFINITY : INFINITY});
    return literal(c, I64, (Scalar){.i = is_max ? INT64_MIN : INT64_MAX});
}

static unsigned parallel_axes(const Kernel *kernel) {
    unsigned axes = 0;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        axes |= (unsigned)(kernel->axes[axis].role == AXIS_PARALLEL) << axis;
    return axes;
}

static void emit_reduced_loop(Emitter *e, int unroll) {
    int lanes = e->tiling->lanes;
    open_loop(e, "step", ceil_div(tiling_points(e->tiling, AXIS_REDUCED), lanes), unroll);
    emit_line(e, "const %s term = step * %d + lane;", flat_type(e), lanes);
    Text exists = emit_point(e, AXIS_REDUCED, "term", lanes);
    open_if(e, &exists);
    emit_body(e);
    close_if(e, &exists);
    emit_close(e, "");
}

/* Threads without a point still take part in the exchange of partial results. */
static void emit_reduction(Emitter *e, Text exists, int unroll) {
    const Tiling *tiling = e->tiling;
    const Kernel *kernel = tiling->kernel;
    emit_line(e, "const unsigned lane = lane_in_unit<%d, %d>();", tiling->width, tiling->lanes);
    FOR_EACH (instr, kernel->body)
        if (instr->kind == INSTR_REDUCE)
            emit_line(e, "%s r%td = %s;", value_type(instr->dtype), instr - kernel->body.items,
                      identity(e->compiler, instr));
    open_if(e, &exists);
    emit_reduced_loop(e, unroll);
    close_if(e, &exists);
    add_condition(&exists, "lane == 0");
    FOR_EACH (instr, kernel->body) {
        if (instr->kind != INSTR_REDUCE)
            continue;
        int position = (int)(instr - kernel->body.items);
        const Access *access = &kernel->accesses.items[instr->access];
        emit_line(e, "r%d = reduce_lanes<%d, %d, %s, op_%s>(r%d, workspace);", position,
                  tiling->width, tiling->lanes, value_type(instr->dtype), op_name(instr->op),
                  position);
        emit_line(e, "if (%s) b%d[%s] = r%d;", text_string(&exists), access->buffer->id,
                  element_expression(e, access, parallel_axes(kernel)), position);
    }
}

/* Declares the thread's point in this pass, and gives the condition that it exists. */
static Text emit_unit(Emitter *e) {
    const Tiling *tiling = e->tiling;
    emit_line(e, "const %s unit = %sunit_in_block<%d, %d>(thread);", flat_type(e), first_unit(e),
              tiling->width, tiling->lanes);
    return emit_point(e, AXIS_PARALLEL, "unit", units_covered(tiling));
}

/* One phase of the run of the body that `run` counts: a pass, or a step of the private loop. */
static void emit_run(Emitter *e, void (*phase)(Emitter *), bool may_overrun) {
    const Tiling *tiling = e->tiling;
    const Control *loop = tiling->loop;
    int64_t count = loop ? loop->count : tiling->passes;
    Text exists = {e->compiler};
    if (loop && loop->reverse) {
        emit_line(e, "const auto t%d = %" PRId64 " - run;", loop->depth, count - 1);
    } else if (loop) {
        emit_line(e, "const auto t%d = run;", loop->depth);
    } else {
        if (count > 1)
            emit_line(e, "const %s pass = run;", flat_type(e));
        exists = emit_unit(e);
    }
    if (may_overrun)
        add_condition(&exists, string_format(e->compiler, "run < %" PRId64, count));
    open_if(e, &exists);
    phase(e);
    close_if(e, &exists);
}

static void emit_both_phases(Emitter *e) {
    if (count_early_loads(e->tiling->kernel, e->tiling->loop != NULL) > 0)
        emit_line(e, "Early early;");
    emit_early_loads(e);
    emit_body(e);
}

/* Runs the body `count` times, and issues the early loads of a batch before any of its stores. */
static void emit_batches(Emitter *e, int64_t count) {
    if (count == 1 && !e->tiling->loop) {
        emit_run(e, emit_both_phases, false);
        return;
    }
    int batch = (int)min_i64(e->tiling->batch, count);
    const char *type = count >= NARROW_LIMIT ? "i64" : "int";
    bool has_early = count_early_loads(e->tiling->kernel, e->tiling->loop != NULL) > 0;
    emit_line(e, "#pragma unroll 1");
    emit_open(e, "for (%s first = 0; first < %" PRId64 "; first += %d)", type, count, batch);
    if (has_early)
        emit_line(e, "Early batch[%d];", batch);
    void (*const phases[])(Emitter *) = {emit_early_loads, emit_body};
    for (int phase = has_early ? 0 : 1; phase < COUNT(phases); phase++) {
        emit_line(e, "#pragma unroll");
        emit_open(e, "for (int i = 0; i < %d; i++)", batch);
        emit_line(e, "const %s run = first + i;", type);
        if (has_early)
            emit_line(e, "Early &early = batch[i];");
        emit_run(e, phases[phase], count % batch != 0);
        emit_close(e, "");
    }
    emit_close(e, "");
}

static void emit_points(Emitter *e) {
    const Tiling *tiling = e->tiling;
    bool reduces = kernel_has_role(tiling->kernel, AXIS_REDUCED);
    if (!reduces && !tiling->loop && !kernel_has_role(tiling->kernel, AXIS_ORDERED)) {
        emit_batches(e, tiling->passes);
        return;
    }
    open_passes(e);
    Text exists = emit_unit(e);
    if (reduces) {
        emit_reduction(e, exists, tiling->batch);
    } else {
        open_if(e, &exists);
        if (tiling->loop)
            emit_batches(e, tiling->loop->count);
        else
            emit_ordered_body(e, 0, tiling->batch);
        close_if(e, &exists);
    }
    close_passes(e);
}

/* Declares the batch indices of the tile `unit`, and its corner as cM and cN. */
static Text emit_corner(Emitter *e) {
    const Tiling *tiling = e->tiling;
    Digit digits[MAX_AXES];
    int count = 0;
    for (const Side *side = tiling->sides + 1; count < 2; side = tiling->sides)
        digits[count++] =
            (Digit){side->axis, ceil_div(tiling->extents[side->axis], side->tile), "c", side->tile};
    for (int axis = tiling->kernel->axis_count - 4; axis >= 0; axis--)
        digits[count++] = (Digit){axis, tiling->extents[axis], "i", 1};
    Text exists = {e->compiler};
    emit_digits(e, "unit", digits, count, &exists);
    return exists;
}

/* If `may_not_exist`, a tile that does not exist reads the first one, which does. */
static void emit_operand(Emitter *e, const Side *side, const char *name, bool may_not_exist) {
    const Tiling *tiling = e->tiling;
    const Access *access = &tiling->kernel->accesses.items[side->access];
    int k = tiling->kernel->axis_count - 1;
    const char *start = string_format(
        e->compiler, "%s + c%d * %" PRId64 "%s", element_expression(e, access, (1U << (k - 2)) - 1),
        side->axis, access->strides[side->axis], e->is_wide ? "LL" : "");
    const char *lines = string_format(e->compiler, "%d", side->tile);
    if (is_ragged(tiling, side->axis) || tiling->extents[side->axis] % side->tile != 0)
        lines = string_format(e->compiler, "(int)min((%s)%s, %s - c%d)", index_type(e), lines,
                              axis_size(e, side->axis), side->axis);
    if (may_not_exist) {
        start =
            string_format(e->compiler, "exists ? %s : %s", start, element_expression(e, access, 0));
        lines =
            string_format(e->compiler, "exists ? %s : %d", lines, side->along_k ? 1 : side->vector);
    }
    emit_line(e, "const Operand<%d, %" PRId64 ", %" PRId64 ", %s, %d> %s = {b%d + (%s), %s};",
              side->tile, access->strides[side->axis], access->strides[k],
              side->along_k ? "true" : "false", side->vector, name, access->buffer->id, start,
              lines);
}

static void emit_element_indices(Emitter *e) {
    const Side *sides = e->tiling->sides;
    emit_line(e, "const %s i%d = c%d + i, i%d = c%d + j;", index_type(e), sides[0].axis,
              sides[0].axis, sides[1].axis, sides[1].axis);
}

/* Completes a call of the device code with the epilogue's two phases as its last arguments. */
static void emit_epilogue(Emitter *e, const char *call) {
    emit_open(e, "%s, [&](int i, int j, Early &early)", call);
    emit_element_indices(e);
    emit_early_loads(e);
    e->indent--;
    emit_open(e, "}, [&](int i, int j, const Early &early, float product)");
    emit_element_indices(e);
    emit_body(e);
    emit_close(e, ");");
}

/* Weights that every step of a loop reads may be a little too large for L1, and would then evict
 * each other to the last line. So odd steps start with what even steps have read last. */
static const char *goes_backward(const Emitter *e) {
    const Tiling *tiling = e->tiling;
    const Access *wide = &tiling->kernel->accesses.items[tiling->sides[1].access];
    const Control *loop = e->innermost_loop;
    int64_t floats = tiling->extents[tiling->sides[1].axis] * tiling_points(tiling, AXIS_REDUCED);
    if (!loop || wide->loop_strides[loop->depth] || floats < ZIGZAG_FLOATS)
        return NULL;
    return string_format(e->compiler, "t%d %% 2", loop->depth);
}

static void emit_streamed(Emitter *e) {
    const Tiling *tiling = e->tiling;
    int k = tiling->kernel->axis_count - 1;
    const char *backward = goes_backward(e);
    if (backward && tiling->passes > 1) {
        open_loop(e, "turn", tiling->passes, 1);
        emit_line(e, "const auto pass = %s ? %" PRId64 " - turn : turn;", backward,
                  tiling->passes - 1);
    } else {
        open_passes(e);
    }
    const char *first = first_unit(e);
    const char *lanes = string_format(e->compiler, "%d, %d", tiling->width, tiling->lanes);
    bool has_spares = units_covered(tiling) > tiling->units;
    Text warp_works = {e->compiler};
    if (tiling->row_axis != NO_VALUE && tiling->kernel->axes[tiling->row_axis].extent.bound)
        add_condition(&warp_works, string_format(e->compiler, "n%d > 0", tiling->row_axis));
    if (has_spares)
        add_condition(&warp_works,
                      string_format(e->compiler, "%sunit_in_block<%s>(thread & -WARP) < %" PRId64,
                                    first, lanes, tiling->units));
    open_if(e, &warp_works);
    emit_line(e, "const %s wanted = %sunit_in_block<%s>(thread);", flat_type(e), first, lanes);
    if (has_spares)
        emit_line(e, "const %s unit = min(wanted, (%s)%" PRId64 ");", flat_type(e), flat_type(e),
                  tiling->units - 1);
    else
        emit_line(e, "const %s unit = wanted;", flat_type(e));
    Text exists = emit_corner(e);
    emit_line(e, "const bool exists = %s;", exists.size ? text_string(&exists) : "true");
    emit_operand(e, &tiling->sides[0], "a", exists.size > 0);
    emit_operand(e, &tiling->sides[1], "b", exists.size > 0);
    emit_epilogue(e, string_format(e->compiler,
                                   "streamed_product<Early, %s, %d, %d, %" PRId64
                                   ", %s>(a, b, %s, %s, exists && unit == wanted",
                                   lanes, tiling->depth, tiling->unroll, tiling->extents[k],
                                   is_ragged(tiling, k) ? "true" : "false", axis_size(e, k),
                                   backward ? backward : "false"));
    close_if(e, &warp_works);
    close_passes(e);
}

static void emit_staged(Emitter *e) {
    const Tiling *tiling = e->tiling;
    int k = tiling->kernel->axis_count - 1;
    open_passes(e);
    const char *first = first_unit(e);
    emit_line(e, "const %s unit = %s0;", flat_type(e), first);
    Text exists = emit_corner(e);
    if (units_covered(tiling) > tiling->units)
        add_condition(&exists, string_format(e->compiler, "unit < %" PRId64, tiling->units));
    open_if(e, &exists);
    emit_operand(e, &tiling->sides[0], "a", false);
    emit_operand(e, &tiling->sides[1], "b", false);
    bool has_ragged_k = is_ragged(tiling, k) || tiling->extents[k] % tiling->depth != 0;
    emit_epilogue(
        e, string_format(e->compiler, "staged_product<Early, %s, %d, %s, %d>(a, b, %s, workspace",
                         tiling->uses_tf32 ? "TensorCores" : "ScalarCores", tiling->depth,
                         has_ragged_k ? "true" : "false", tiling->batch, axis_size(e, k)));
    close_if(e, &exists);
    close_passes(e);
}

/* Line numbers only: a path is the user's text, and stays out of the code. */
static void open_kernel(Emitter *e, const Kernel *kernel) {
    Text lines = {e->compiler};
    for (int i = 0; i < kernel->spans.count && i < SPANS_SHOWN; i++)
        text_printf(&lines, "%s%d", i ? ", " : ", from line ",
                    span_in_user_source(kernel->spans.items[i])->line);
    emit_line(e, "{ // Kernel %d%s", kernel->id, text_string(&lines));
    e->indent++;
}

void emit_kernel(Emitter *e, const Tiling *tiling) {
    e->tiling = tiling;
    e->is_wide = needs_wide_indices(tiling->kernel);
    open_kernel(e, tiling->kernel);
    Text has_work = {e->compiler};
    if (tiling->kind != TILING_STAGED)
        emit_line(e, "const unsigned thread = threadIdx.x - %d;", tiling->first_warp * WARP);
    if (tiling_warps(tiling) * WARP < THREADS)
        text_printf(&has_work, "thread < %d", tiling_warps(tiling) * WARP);
    open_if(e, &has_work);
    emit_sizes(e);
    emit_body_prologue(e);
    switch (tiling->kind) {
    case TILING_POINTS: emit_points(e); break;
    case TILING_STREAMED: emit_streamed(e); break;
    case TILING_STAGED: emit_staged(e); break;
    }
    close_if(e, &has_work);
    emit_close(e, "");
    e->tiling = NULL;
}
