#include "ir/plan/plan.h"

#include "base/numbers.h"

enum { COSTLY_OP_WORK = 20 }; /* About the instructions in the polynomial of exp or tanh. */
enum { SORT_WORK = 40 };      /* For each key: a few passes of a few instructions, none in lanes. */

const int64_t *state_offsets(Compiler *c, const Program *program) {
    int64_t *offsets = NEW_ARRAY(c, int64_t, program->states.count + 1);
    for (int i = 0; i < program->states.count; i++) {
        const Type *type = &program->states.items[i]->type;
        int64_t bytes = shape_elements(&type->shape) * dtype_bytes(type->dtype);
        offsets[i + 1] = offsets[i] + round_up(bytes, BUFFER_ALIGNMENT);
    }
    return offsets;
}

Task *task_new(Compiler *c, int64_t rows) {
    return COPY_ARRAY(c, (&(Task){.members = 1, .rows = rows, .tile_rows = rows}), 1);
}

Step *kernel_step(Compiler *c, Kernel *kernel) {
    return COPY_ARRAY(c, (&(Step){STEP_KERNEL, kernel}), 1);
}

const char *kernel_kind_word(KernelKind kind) {
    static const char *const words[] = {[KERNEL_MAP] = "map",
                                        [KERNEL_MATMUL] = "matmul",
                                        [KERNEL_PACK] = "pack",
                                        [KERNEL_SORT] = "sort"};
    return words[kind];
}

const Instr *kernel_running(const Kernel *kernel) {
    FOR_EACH (instr, kernel->body)
        if (instr->kind == INSTR_RUNNING)
            return instr;
    return NULL;
}

bool kernel_writes(const Kernel *kernel, int position) {
    if (kernel_is_bare(kernel))
        return position == 1;
    FOR_EACH (instr, kernel->body)
        if (instr->access == position)
            return instr_writes(instr);
    return false;
}

bool kernel_writes_buffer(const Kernel *kernel, const Buffer *buffer) {
    for (int i = 0; i < kernel->accesses.count; i++)
        if (kernel->accesses.items[i].buffer == buffer && kernel_writes(kernel, i))
            return true;
    return false;
}

int64_t kernel_points(const Kernel *kernel) {
    int64_t points = 1;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (kernel->kind != KERNEL_SORT || axis != n_axis(kernel))
            points *= kernel->axes[axis].extent.size;
    return points;
}

int64_t kernel_work(const Kernel *kernel) {
    int64_t each = kernel->kind == KERNEL_PACK ? 2 : kernel->kind == KERNEL_SORT ? SORT_WORK : 0;
    FOR_EACH (instr, kernel->body)
        if (instr->kind == INSTR_COMPUTE && op_is(instr->op, COSTLY))
            each += COSTLY_OP_WORK;
        else if (instr->kind != INSTR_CONST)
            each++;
    int64_t points = kernel_points(kernel);
    if (kernel->kind != KERNEL_MATMUL)
        return points * each;
    return points + points / k_size(kernel) * each;
}

static void visit_steps(const Steps *steps, int64_t repeats, KernelVisitor *visit, void *context) {
    FOR_EACH (item, *steps) {
        const Step *step = *item;
        if (step->kind == STEP_KERNEL)
            visit(step->kernel, repeats, context);
        int64_t inner = step->kind == STEP_LOOP ? repeats * step->control.count : repeats;
        for (int i = 0; i < COUNT(step->bodies); i++)
            visit_steps(&step->bodies[i], inner, visit, context);
    }
}

static void visit_stages(const Stages *stages, int64_t repeats, KernelVisitor *visit,
                         void *context) {
    FOR_EACH (item, *stages) {
        const Stage *stage = *item;
        if (stage->prologue)
            visit_steps(&stage->prologue->steps, repeats, visit, context);
        FOR_EACH (task, stage->tasks)
            visit_steps(&(*task)->steps, repeats * (*task)->members, visit, context);
        int64_t inner = stage->kind == STAGE_LOOP ? repeats * stage->control.count : repeats;
        for (int i = 0; i < COUNT(stage->bodies); i++)
            visit_stages(&stage->bodies[i], inner, visit, context);
    }
}

void steps_visit(const Steps *steps, KernelVisitor *visit, void *context) {
    visit_steps(steps, 1, visit, context);
}

void stages_visit(const Stages *stages, KernelVisitor *visit, void *context) {
    visit_stages(stages, 1, visit, context);
}

void step_visit_buffers(const Step *step, BufferVisitor *visit, void *context) {
    if (step->kind == STEP_IF)
        visit(step->control.condition.buffer, false, context);
    if (step->kind == STEP_RANK_SUM) {
        visit(step->summed, false, context);
        visit(step->summed, true, context);
    }
    for (int i = 0; step->kernel && i < step->kernel->accesses.count; i++)
        if (step->kernel->accesses.items[i].buffer)
            visit(step->kernel->accesses.items[i].buffer, kernel_writes(step->kernel, i), context);
    for (int i = 0; i < COUNT(step->bodies); i++)
        FOR_EACH (inner, step->bodies[i])
            step_visit_buffers(*inner, visit, context);
}

void stages_visit_buffers(const Stages *stages, BufferVisitor *visit, void *context) {
    FOR_EACH (item, *stages) {
        const Stage *stage = *item;
        if (stage->kind == STAGE_IF)
            visit(stage->control.condition.buffer, false, context);
        if (stage->kind == STAGE_RANK_SUM)
            step_visit_buffers(&(Step){STEP_RANK_SUM, .summed = stage->summed}, visit, context);
        for (int i = 0; stage->prologue && i < stage->prologue->steps.count; i++)
            step_visit_buffers(stage->prologue->steps.items[i], visit, context);
        FOR_EACH (task, stage->tasks)
            FOR_EACH (step, (*task)->steps)
                step_visit_buffers(*step, visit, context);
        for (int i = 0; i < COUNT(stage->bodies); i++)
            stages_visit_buffers(&stage->bodies[i], visit, context);
    }
}

void stages_visit_tasks(const Stages *stages, TaskVisitor *visit, void *context) {
    FOR_EACH (stage, *stages) {
        FOR_EACH (task, (*stage)->tasks)
            visit(*task, context);
        for (int i = 0; i < COUNT((*stage)->bodies); i++)
            stages_visit_tasks(&(*stage)->bodies[i], visit, context);
    }
}
