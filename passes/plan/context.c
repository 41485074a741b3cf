#include "passes/plan/context.h"

Buffer *buffer_new(Planner *p, Space space, Dtype dtype, int64_t elements) {
    Buffer *buffer = NEW(p->compiler, Buffer);
    *buffer = (Buffer){
        .id = p->plan->buffers.count, .space = space, .dtype = dtype, .elements = elements};
    PUSH(p->compiler, p->plan->buffers, buffer);
    return buffer;
}

void append_kernel(Planner *p, Steps *steps, Kernel *kernel) {
    kernel->id = p->plan->kernel_count++;
    PUSH(p->compiler, *steps, kernel_step(p->compiler, kernel));
}

Steps *unstaged_steps(Planner *p, Stages *stages) {
    if (!stages->count) {
        Stage *stage = NEW(p->compiler, Stage);
        PUSH(p->compiler, stage->tasks, task_new(p->compiler, 1));
        PUSH(p->compiler, *stages, stage);
    }
    return &stages->items[0]->tasks.items[0]->steps;
}
