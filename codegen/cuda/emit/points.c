/* The loops around the body of a map or a reduction. */
#include "codegen/cuda/emit/indices.h"

#include "base/numbers.h"
#include "codegen/cuda/schedule/loads.h"
#include "ir/plan/geometry.h"
#include "ir/scalar.h"

#include <inttypes.h>

/* Declares the indices of the axes with this role, from `flat`, which counts up to a multiple of
 * `stride`. Gives the condition that such a point exists, which may be empty. */
static Text emit_point(Emitter *e, AxisRole role, const char *flat, int64_t stride) {
    const Tiling *tiling = e->tiling;
    Text exists = {e->compiler};
    int64_t points = tiling_points(tiling, role);
    if (points % stride != 0)
        add_condition(&exists, "%s < %" PRId64, flat, points);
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

/* The variables rN, of the instructions that combine values along an axis. */
static void declare_totals(Emitter *e) {
    const Kernel *kernel = e->tiling->kernel;
    FOR_EACH (instr, kernel->body)
        if (instr->kind == INSTR_REDUCE || instr->kind == INSTR_RUNNING)
            emit_line(e, "%s r%td = %s;",
                      instr_multiplies_in_double(instr) ? "double" : value_type(instr->dtype),
                      instr - kernel->body.items,
                      literal(e->compiler, instr->dtype, scalar_identity(instr->op, instr->dtype)));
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
    if (kernel->reverse)
        emit_open(e, "for (%s i%d = %s - 1; i%d >= 0; i%d--)", index_type(e), axis,
                  axis_size(e, axis), axis, axis);
    else
        emit_open(e, "for (%s i%d = 0; i%d < %s; i%d++)", index_type(e), axis, axis,
                  axis_size(e, axis), axis);
    emit_ordered_body(e, axis + 1, unroll);
    emit_close(e, "");
}

static unsigned parallel_axes(const Kernel *kernel) {
    unsigned axes = 0;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        axes |= (unsigned)(kernel->axes[axis].role == AXIS_PARALLEL) << axis;
    return axes;
}

static bool stores_by_several_digits(const Kernel *kernel) {
    int reduced_axes = 0;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        reduced_axes += kernel->axes[axis].role == AXIS_REDUCED;
    FOR_EACH (instr, kernel->body)
        if (instr->kind == INSTR_STORE)
            return reduced_axes > 1;
    return false;
}

static void emit_reduced_loop(Emitter *e, int unroll) {
    int lanes = e->tiling->lanes;
    open_for(e, "step", ceil_div(tiling_points(e->tiling, AXIS_REDUCED), lanes), unroll);
    emit_line(e, "const %s term = step * %d + %s;", flat_type(e), lanes,
              stores_by_several_digits(e->tiling->kernel) ? "of_unknown_range(lane)" : "lane");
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
    declare_totals(e);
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
        emit_line(e, "if (%s) %s[%s] = r%d;", text_string(&exists), buffer_name(e, access->buffer),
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
        add_condition(&exists, "run < %" PRId64, count);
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

void emit_points(Emitter *e) {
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
        declare_totals(e);
        if (tiling->loop)
            emit_batches(e, tiling->loop->count);
        else
            emit_ordered_body(e, 0, tiling->batch);
        close_if(e, &exists);
    }
    close_passes(e);
}
