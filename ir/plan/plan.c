#include "ir/plan/plan.h"

#include "base/numbers.h"

enum { COSTLY_OP_WORK = 20 };

const int64_t *state_offsets(Compiler *c, const Program *program) {
    int64_t *offsets = NEW_ARRAY(c, int64_t, program->states.count + 1);
    for (int i = 0; i < program->states.count; i++) {
        const Type *type = &program->states.items[i]->type;
        int64_t bytes = shape_elements(&type->shape) * dtype_bytes(type->dtype);
        offsets[i + 1] = offsets[i] + round_up(bytes, BUFFER_ALIGNMENT);
    }
    return offsets;
}

bool kernel_writes(const Kernel *kernel, int position) {
    if (kernel->kind == KERNEL_PACK)
        return position == 1;
    FOR_EACH (instr, kernel->body)
        if (instr->access == position)
            return instr_writes(instr);
    return false;
}

int64_t kernel_points(const Kernel *kernel) {
    int64_t points = 1;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        points *= kernel->axes[axis].extent.size;
    return points;
}

int64_t kernel_work(const Kernel *kernel) {
    int64_t each = kernel->kind == KERNEL_PACK ? 2 : 0;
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
            visit_steps(&(*task)->steps, repeats, visit, context);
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
