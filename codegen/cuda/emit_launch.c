/* A __global__ function for each launch: its buffers, its tasks, and the barriers within them. */
#include "codegen/cuda/emit.h"

#include <inttypes.h>

static const char *const memory_names[CUDA_MEMORY_COUNT] = {"state", "scratch", "ports",
                                                            "constants"};

typedef struct {
    const Buffer *buffer;
    bool writes;
} Use;

typedef VEC(Use) Uses;

/* What a kernel that raises a fault writes, though it has no access for it. */
static const Buffer fault_words = {NO_VALUE, SPACE_CALL, .dtype = I64, .elements = FAULT_COUNT};

static int64_t buffer_end(const Buffer *buffer) {
    return buffer->offset + buffer->elements * dtype_bytes(buffer->dtype);
}

/* Buffers that are not alive together may share memory. */
static bool buffers_overlap(const Buffer *a, const Buffer *b) {
    bool is_port = a->space == SPACE_INPUT || a->space == SPACE_OUTPUT;
    if (a->space != b->space || (is_port && a->index != b->index))
        return false;
    return a->offset < buffer_end(b) && b->offset < buffer_end(a);
}

static bool conflicts(const Uses *uses, Use use) {
    FOR_EACH (other, *uses)
        if ((use.writes || other->writes) && buffers_overlap(use.buffer, other->buffer))
            return true;
    return false;
}

static void add_use(Compiler *c, Uses *uses, Use use) {
    FOR_EACH (known, *uses) {
        if (known->buffer->id == use.buffer->id) {
            known->writes |= use.writes;
            return;
        }
    }
    PUSH(c, *uses, use);
}

static void add_uses(Compiler *c, Uses *uses, const Uses *more) {
    FOR_EACH (use, *more)
        add_use(c, uses, *use);
}

/* What the step itself touches, apart from its bodies. */
static Uses step_uses(const Emitter *e, const Step *step) {
    Compiler *c = e->compiler;
    Uses uses = {0};
    if (step->kind == STEP_KERNEL && e->list->code.reads_faults && kernel_can_fault(step->kernel))
        add_use(c, &uses, (Use){&fault_words, true});
    if (step->kind == STEP_IF)
        add_use(c, &uses, (Use){step->control.condition.buffer, false});
    for (int i = 0; step->kind == STEP_KERNEL && i < step->kernel->accesses.count; i++) {
        const Buffer *buffer = step->kernel->accesses.items[i].buffer;
        if (buffer)
            add_use(c, &uses, (Use){buffer, kernel_writes(step->kernel, i)});
    }
    return uses;
}

static void collect_uses(const Emitter *e, const Steps *steps, Uses *uses) {
    FOR_EACH (step, *steps) {
        Uses own = step_uses(e, *step);
        add_uses(e->compiler, uses, &own);
        for (int i = 0; i < COUNT((*step)->bodies); i++)
            collect_uses(e, &(*step)->bodies[i], uses);
    }
}

/* `pending` is what has been touched since the last barrier. */
static void emit_barrier(Emitter *e, Uses *pending) {
    emit_line(e, "__syncthreads();");
    pending->count = 0;
}

static void emit_steps(Emitter *e, const Task *task, const Steps *steps, Uses *pending);

static void emit_loop(Emitter *e, const Task *task, const Step *step, Uses *pending) {
    const Control *control = &step->control;
    const char *type = control->count > INT32_MAX ? "i64" : "int";
    int depth = control->depth;
    if (pending->count > 0)
        emit_barrier(e, pending);
    emit_line(e, "#pragma unroll 1");
    if (control->reverse)
        emit_open(e, "for (%s t%d = %" PRId64 "; t%d >= 0; t%d--)", type, depth, control->count - 1,
                  depth, depth);
    else
        emit_open(e, "for (%s t%d = 0; t%d < %" PRId64 "; t%d++)", type, depth, depth,
                  control->count, depth);
    emit_steps(e, task, &step->bodies[0], pending);
    if (pending->count > 0)
        emit_barrier(e, pending);
    emit_close(e, "");
}

static void emit_branch(Emitter *e, const Task *task, const Step *step, Uses *pending) {
    Uses otherwise = {0};
    add_uses(e->compiler, &otherwise, pending);
    emit_open(e, "if (%s)", condition_expression(e, &step->control.condition));
    emit_steps(e, task, &step->bodies[0], pending);
    if (step->bodies[1].count > 0) {
        e->indent--;
        emit_open(e, "} else");
        emit_steps(e, task, &step->bodies[1], &otherwise);
    }
    emit_close(e, "");
    add_uses(e->compiler, pending, &otherwise);
}

static void emit_step(Emitter *e, const Task *task, const Step *step, Uses *pending) {
    Tiling tiling;
    bool is_kernel =
        tile_step(step, (Setting){.task = task, .allow_tf32 = e->list->allow_tf32}, &tiling);
    Uses uses = step_uses(e, step);
    if (is_kernel)
        collect_uses(e, &step->bodies[0], &uses);
    FOR_EACH (use, uses)
        if (conflicts(pending, *use))
            emit_barrier(e, pending);
    add_uses(e->compiler, pending, &uses);
    if (is_kernel)
        emit_kernel(e, &tiling);
    else if (step->kind == STEP_LOOP)
        emit_loop(e, task, step, pending);
    else if (step->kind == STEP_IF)
        emit_branch(e, task, step, pending);
    else
        fail_internal(e->compiler, "a task holds a sum over ranks");
}

static void emit_steps(Emitter *e, const Task *task, const Steps *steps, Uses *pending) {
    FOR_EACH (step, *steps)
        emit_step(e, task, *step, pending);
}

/* Memory that the launch never writes is reached through a __restrict__ pointer, which lets its
 * loads move ahead of stores and barriers. */
static void declare_buffer(Emitter *e, const Buffer *buffer, const Uses *in_launch) {
    const char *type = stored_type(buffer->dtype);
    Address address = buffer_address(e->list, buffer);
    const char *memory = buffer->space == SPACE_LOCAL ? "shared" : memory_names[address.memory];
    bool is_fixed = buffer->space != SPACE_LOCAL && !conflicts(in_launch, (Use){buffer, false});
    const char *qualifier = is_fixed ? "const " : "";
    emit_line(e, "%s%s *b%d = (%s%s *)(%s%s + %" PRId64 ");", qualifier, type, buffer->id,
              qualifier, type, is_fixed ? "fixed_" : "", memory, address.offset);
}

static void emit_guard(Emitter *e, const Guard *guard, const Uses *in_launch) {
    if (!guard)
        return;
    emit_guard(e, guard->outer, in_launch);
    emit_line(e, "{ // A branch");
    e->indent++;
    declare_buffer(e, guard->condition->buffer, in_launch);
    emit_line(e, "if (%s%s) return;", guard->wanted ? "!" : "",
              condition_expression(e, guard->condition));
    emit_close(e, "");
}

static void emit_part(Emitter *e, const Part *part, int64_t first_block, const Uses *in_launch) {
    Uses uses = {0}, pending = {0};
    collect_uses(e, &part->task->steps, &uses);
    emit_line(e, "const unsigned block = blockIdx.x - %" PRId64 ";", first_block);
    emit_line(e, "float *workspace = (float *)(shared + %" PRId64 ");",
              workspace_offset(part->task));
    FOR_EACH (use, uses)
        if (use->buffer != &fault_words)
            declare_buffer(e, use->buffer, in_launch);
    if (part->is_alone)
        emit_kernel(e, &part->tiling);
    else
        emit_steps(e, part->task, &part->task->steps, &pending);
}

static void emit_launch(Emitter *e, const Launch *launch) {
    const CudaEntry *ports = &e->list->code;
    Uses uses = {0};
    FOR_EACH (part, launch->parts)
        collect_uses(e, &part->task->steps, &uses);
    text_printf(e->out, "\n");
    /* Registers are traded for resident blocks only where there are blocks to be resident. */
    emit_open(e, "KERNEL(%s, %d)", launch->code.kernel.name,
              launch->code.kernel.blocks > SM_COUNT ? 2 : 1);
    if (e->list->plan->entry->bounds.count > 0)
        emit_line(e, "const i64 *words = (const i64 *)(fixed_ports + %" PRId64 ");",
                  ports->words_offset);
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        if (launch->loop_depths >> depth & 1)
            emit_line(e, "const int t%d = loops.steps[%d];", depth, depth);
    emit_guard(e, launch->guard, &uses);
    int64_t first_block = 0;
    FOR_EACH (part, launch->parts) {
        emit_open(e, "if (blockIdx.x < %" PRId64 ")", first_block + part->blocks);
        emit_part(e, part, first_block, &uses);
        emit_line(e, "return;");
        emit_close(e, "");
        first_block += part->blocks;
    }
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
