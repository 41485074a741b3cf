/* A __global__ function for each launch: its buffers, its tasks, and the barriers within them. */
#include "codegen/cuda/emit/indices.h"

#include <inttypes.h>

static const char *const memory_names[CUDA_MEMORY_COUNT] = {"state", "scratch", "ports",
                                                            "constants"};

static void emit_tiling(Emitter *e, const Tiling *tiling) {
    open_tiling(e, tiling);
    emit_body_prologue(e);
    switch (tiling->kind) {
    case TILING_POINTS: emit_points(e); break;
    case TILING_STREAMED: emit_streamed(e); break;
    case TILING_STAGED: emit_staged(e); break;
    }
    close_tiling(e);
}

static void emit_intervals(Emitter *e, const Task *task, const Intervals *intervals);

static Setting setting_within(const Emitter *e, const Task *task) {
    return (Setting){.task = task, .allow_tf32 = e->list->allow_tf32};
}

static void emit_steps(Emitter *e, const Task *task, const Steps *steps) {
    Intervals intervals = group_intervals(e->compiler, steps, NULL, setting_within(e, task));
    emit_intervals(e, task, &intervals);
}

static void emit_loop(Emitter *e, const Task *task, const Step *step) {
    const Control *control = &step->control;
    const char *type = control->count > INT32_MAX ? "i64" : "int";
    int depth = control->depth;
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
    emit_intervals(e, task, &body);
    emit_line(e, "__syncthreads();");
    emit_close(e, "");
}

static void emit_branch(Emitter *e, const Task *task, const Step *step) {
    emit_open(e, "if (%s)", condition_expression(e, &step->control.condition));
    emit_steps(e, task, &step->bodies[0]);
    if (step->bodies[1].count > 0) {
        e->indent--;
        emit_open(e, "} else");
        emit_steps(e, task, &step->bodies[1]);
    }
    emit_close(e, "");
}

static void emit_intervals(Emitter *e, const Task *task, const Intervals *intervals) {
    FOR_EACH (interval, *intervals) {
        if (interval != intervals->items)
            emit_line(e, "__syncthreads();");
        FOR_EACH (tiling, interval->kernels)
            emit_tiling(e, tiling);
        if (interval->control && interval->control->kind == STEP_LOOP)
            emit_loop(e, task, interval->control);
        else if (interval->control)
            emit_branch(e, task, interval->control);
    }
}

/* Memory that the launch never writes is reached through a __restrict__ pointer, which lets its
 * loads move ahead of stores and barriers. */
static void declare_buffer(Emitter *e, const Launch *launch, const Buffer *buffer,
                           const Uses *in_launch) {
    const char *type = stored_type(buffer->dtype);
    Address address = buffer_address(e->list, buffer);
    bool is_shared = is_in_shared_memory(buffer);
    if (buffer->space == SPACE_LOCAL)
        address.offset += workspace_offset(launch, NULL);
    bool is_fixed = !is_shared && !uses_conflict(in_launch, (Use){buffer, false});
    const char *qualifier = is_fixed ? "const " : "";
    emit_line(e, "%s%s *b%d = (%s%s *)(%s%s + %" PRId64 ");", qualifier, type, buffer->id,
              qualifier, type, is_fixed ? "fixed_" : "",
              is_shared ? "shared" : memory_names[address.memory], address.offset);
}

static void emit_guard(Emitter *e, const Launch *launch, const Guard *guard,
                       const Uses *in_launch) {
    if (!guard)
        return;
    emit_guard(e, launch, guard->outer, in_launch);
    emit_line(e, "{ // A branch");
    e->indent++;
    declare_buffer(e, launch, guard->condition->buffer, in_launch);
    emit_line(e, "if (%s%s) return;", guard->wanted ? "!" : "",
              condition_expression(e, guard->condition));
    emit_close(e, "");
}

static void declare_memory(Emitter *e, const Launch *launch, const Task *task,
                           const Uses *in_launch) {
    Uses uses = {0};
    collect_uses(e->compiler, &task->steps, &uses);
    emit_line(e, "float *workspace = (float *)(shared + %" PRId64 ");",
              workspace_offset(launch, task == launch->prologue ? NULL : task));
    FOR_EACH (use, uses)
        if (use->buffer != &fault_words)
            declare_buffer(e, launch, use->buffer, in_launch);
}

static void emit_prologue(Emitter *e, const Launch *launch, const Uses *in_launch) {
    int64_t blocks = 0;
    FOR_EACH (part, launch->parts)
        blocks += part->needs_prologue ? part->blocks : 0;
    emit_open(e, "if (blockIdx.x < %" PRId64 ")", blocks);
    declare_memory(e, launch, launch->prologue, in_launch);
    emit_steps(e, launch->prologue, &launch->prologue->steps);
    emit_line(e, "__syncthreads();");
    emit_close(e, "");
}

static void emit_parts(Emitter *e, const Launch *launch, const Uses *in_launch) {
    int64_t first_block = 0;
    FOR_EACH (part, launch->parts) {
        emit_open(e, "if (blockIdx.x < %" PRId64 ")", first_block + part->blocks);
        emit_line(e, "const unsigned block = blockIdx.x - %" PRId64 ";", first_block);
        declare_memory(e, launch, part->task, in_launch);
        if (part->is_alone)
            emit_tiling(e, &part->tiling);
        else
            emit_steps(e, part->task, &part->task->steps);
        emit_line(e, "return;");
        emit_close(e, "");
        first_block += part->blocks;
    }
}

static void emit_launch(Emitter *e, const Launch *launch) {
    Uses uses = {0};
    FOR_EACH (part, launch->parts)
        collect_uses(e->compiler, &part->task->steps, &uses);
    text_printf(e->out, "\n// Schedule %s, %u blocks, %.1f us in the cost model\n",
                e->list->schedule, launch->code.kernel.blocks, launch->cycles / CYCLES_PER_US);
    emit_open(e, "KERNEL(%s, %d)", launch->code.kernel.name, launch->resident_blocks);
    if (e->list->plan->entry->bounds.count > 0)
        emit_line(e, "const i64 *words = (const i64 *)(fixed_ports + %" PRId64 ");",
                  e->list->code.words_offset);
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        if (launch->loop_depths >> depth & 1)
            emit_line(e, "const int t%d = loops.steps[%d];", depth, depth);
    emit_guard(e, launch, launch->guard, &uses);
    if (launch->prologue)
        emit_prologue(e, launch, &uses);
    emit_parts(e, launch, &uses);
    emit_close(e, "");
}

void cuda_print_source(Text *out, const CudaProgram *program) {
    text_printf(out, "constexpr int THREADS = %d, LOOP_DEPTH = %d;\n", THREADS, MAX_LOOP_DEPTH);
    for (const char *const *line = device_prelude; *line; line++)
        text_printf(out, "%s\n", *line);
    FOR_EACH (list, program->entries) {
        Emitter e = {.compiler = out->compiler, .out = out, .list = list};
        FOR_EACH (launch, list->launches)
            if (launch->code.kind == CUDA_KERNEL)
                emit_launch(&e, launch);
    }
}
