#include "codegen/cuda/emit/task.h"

#include "codegen/cuda/emit/indices.h"

#include <inttypes.h>

/* Memory that nothing writes during the launch is reached through a __restrict__ pointer, which
 * lets its loads move ahead of stores and barriers. */
void declare_buffer(Emitter *e, const Surroundings *around, const Buffer *buffer,
                    const char *offset) {
    static const char *const memory_names[CUDA_MEMORY_COUNT] = {"state", "scratch", "ports",
                                                                "constants"};
    bool is_shared = is_in_shared_memory(buffer);
    bool is_fixed = !is_shared && !uses_conflict(around->in_launch, (Use){buffer, false});
    const char *type =
        string_format(e->compiler, "%s%s *", is_fixed ? "const " : "", stored_type(buffer->dtype));
    emit_line(e, "%s%s = (%s)(%s%s + %s);", type, buffer_name(e, buffer), type,
              is_fixed ? "fixed_" : "",
              is_shared ? "shared" : memory_names[buffer_address(e->list, buffer).memory], offset);
}

static void emit_inline(Emitter *e, const Tiling *tiling) {
    open_tiling(e, tiling);
    emit_body_prologue(e);
    switch (tiling->kind) {
    case TILING_POINTS: emit_points(e); break;
    case TILING_STREAMED: emit_streamed(e); break;
    case TILING_STAGED: emit_staged(e); break;
    }
    close_tiling(e);
}

static int routine_number(Compiler *c, Routines *routines, Pattern pattern) {
    int number = 0;
    while (number < routines->patterns.count &&
           !patterns_match(routines->patterns.items[number], pattern))
        number++;
    if (number == routines->patterns.count) {
        PUSH(c, routines->patterns, pattern);
        text_printf(&routines->definitions, "\nOUTLINED void %s_routine%d%s", routines->prefix,
                    number, pattern.text);
    }
    return number;
}

static void emit_routine_call(Emitter *e, const Surroundings *around, const Tiling *tiling) {
    Compiler *c = e->compiler;
    Text body = {c}, parameters = {c}, arguments = {c}, declarations = {c};
    Numbering numbering = {0};
    Variables variables = {0};
    emit_inline(&(Emitter){c, &body, 1, e->list, .numbering = &numbering, .variables = &variables,
                           .is_routine = true},
                tiling);
    text_printf(&parameters, ", int first_thread");
    text_printf(&arguments, ", %d", tiling->first_warp * WARP);
    if (e->list->plan->entry->bounds.count > 0) {
        text_printf(&parameters, ", const i64 *words");
        text_printf(&arguments, ", words");
    }
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++) {
        if (!around->step_types[depth])
            continue;
        text_printf(&parameters, ", %s t%d", around->step_types[depth], depth);
        text_printf(&arguments, ", t%d", depth);
    }
    FOR_EACH (variable, variables.met) {
        text_printf(&parameters, ", %s varying%td", variable->is_wide ? "i64" : "int",
                    variable - variables.met.items);
        text_printf(&arguments, ", %s", variable_expression(e, *variable));
    }
    Emitter head = {c, &declarations, 1, e->list, .numbering = &numbering};
    FOR_EACH (buffer, numbering.buffers) {
        const char *name = buffer_name(&head, *buffer);
        text_printf(&parameters, ", i64 at_%s", name);
        text_printf(&arguments, ", at_%s", buffer_name(e, *buffer));
        declare_buffer(&head, around, *buffer, string_format(c, "at_%s", name));
    }
    Pattern pattern =
        pattern_of(string_format(c, "(TASK_PARAMETERS%s) {\n%s%s}\n", text_string(&parameters),
                                 text_string(&declarations), text_string(&body)));
    emit_origin(e, tiling->kernel);
    emit_line(e, "%s_routine%d(TASK_ARGUMENTS%s);", around->routines->prefix,
              routine_number(c, around->routines, pattern), text_string(&arguments));
}

void emit_tiling(Emitter *e, const Surroundings *around, const Tiling *tiling) {
    /* Held weights are variables of the caller. */
    if (around->routines && tiling->held_steps == 0)
        emit_routine_call(e, around, tiling);
    else
        emit_inline(e, tiling);
}

static void emit_intervals(Emitter *e, const Surroundings *around, const Task *task,
                           const Intervals *intervals);

static Setting setting_within(const Emitter *e, const Task *task) {
    return (Setting){.task = task, .precision = e->list->machine->precision};
}

static void emit_steps(Emitter *e, const Surroundings *around, const Task *task,
                       const Steps *steps) {
    Intervals intervals = group_intervals(e->compiler, steps, NULL, setting_within(e, task));
    emit_intervals(e, around, task, &intervals);
}

static void emit_loop(Emitter *e, Surroundings around, const Task *task, const Step *step) {
    const Control *control = &step->control;
    int depth = control->depth;
    const char *type = around.step_types[depth] = control->count > INT32_MAX ? "i64" : "int";
    Intervals body =
        group_intervals(e->compiler, &step->bodies[0], control, setting_within(e, task));
    FOR_EACH (interval, body)
        FOR_EACH (tiling, interval->kernels)
            if (tiling->held_steps > 0)
                emit_held_weights(e, tiling);
    emit_line(e, "#pragma unroll 1");
    if (control->reverse)
        emit_open(e, "for (%s t%d = %" PRId64 "; t%d >= 0; t%d--)", type, depth, control->count - 1,
                  depth, depth);
    else
        emit_open(e, "for (%s t%d = 0; t%d < %" PRId64 "; t%d++)", type, depth, depth,
                  control->count, depth);
    emit_intervals(e, &around, task, &body);
    emit_line(e, "__syncthreads();");
    emit_close(e, "");
}

static void emit_branch(Emitter *e, const Surroundings *around, const Task *task,
                        const Step *step) {
    emit_open(e, "if (%s)", condition_expression(e, &step->control.condition));
    emit_steps(e, around, task, &step->bodies[0]);
    if (step->bodies[1].count > 0) {
        e->indent--;
        emit_open(e, "} else");
        emit_steps(e, around, task, &step->bodies[1]);
    }
    emit_close(e, "");
}

static void emit_intervals(Emitter *e, const Surroundings *around, const Task *task,
                           const Intervals *intervals) {
    FOR_EACH (interval, *intervals) {
        if (interval != intervals->items)
            emit_line(e, "__syncthreads();");
        FOR_EACH (tiling, interval->kernels)
            emit_tiling(e, around, tiling);
        if (interval->control && interval->control->kind == STEP_LOOP)
            emit_loop(e, *around, task, interval->control);
        else if (interval->control)
            emit_branch(e, around, task, interval->control);
    }
}

void emit_whole_task(Emitter *e, const Surroundings *around, const Task *task) {
    emit_steps(e, around, task, &task->steps);
}
