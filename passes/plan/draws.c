/* Random bits take a long chain of dependent instructions, and so does a logarithm of them. A core
 * overlaps the turns of a loop with either chain, but cannot see far enough ahead past both. So the
 * bits get a map of their own, over the same rows, and wait in the tile's memory. */
#include "ir/plan/geometry.h"
#include "passes/plan/depend.h"
#include "passes/plan/merge.h"

/* The position of a draw that other costly work follows, or NO_VALUE. */
static int crowded_draw(const Kernel *kernel) {
    if (kernel->kind != KERNEL_MAP ||
        kernel_role_points(kernel, AXIS_PARALLEL) < kernel_points(kernel))
        return NO_VALUE;
    bool is_followed = false;
    for (int position = kernel->body.count - 1; position >= 0; position--) {
        const Instr *instr = &kernel->body.items[position];
        if (instr->kind != INSTR_COMPUTE || !op_is(instr->op, COSTLY))
            continue;
        if (instr->op == OP_PHILOX && is_followed)
            return position;
        is_followed |= instr->op != OP_PHILOX;
    }
    return NO_VALUE;
}

/* A new buffer with an element for each point, in the order of the kernel's axes. */
static Access room_for_bits(Planner *p, const Kernel *kernel) {
    Access access = {buffer_new(p, SPACE_SCRATCH, I64, kernel_points(kernel))};
    int64_t stride = 1;
    for (int axis = kernel->axis_count - 1; axis >= 0; axis--) {
        access.strides[axis] = stride;
        stride *= kernel->axes[axis].extent.size;
    }
    return access;
}

static Kernel *without_body(Compiler *c, const Kernel *kernel) {
    Kernel *copy = kernel_clone(c, kernel);
    copy->body.count = copy->accesses.count = 0;
    return copy;
}

static void copy_instr(Compiler *c, Kernel *to, const Kernel *from, int position) {
    Instr instr = from->body.items[position];
    kernel_append(c, to, instr,
                  instr.access == NO_VALUE ? NULL : &from->accesses.items[instr.access]);
}

/* Constants hold the positions of the effects that it leaves out. */
static Kernel *drawing(Compiler *c, const Kernel *kernel, int draw, const Access *bits) {
    Kernel *first = without_body(c, kernel);
    for (int position = 0; position <= draw; position++) {
        const Instr *instr = &kernel->body.items[position];
        if (instr_writes(instr) || instr->kind == INSTR_REQUIRE)
            kernel_append(c, first, instr_of(INSTR_CONST, I64, NO_VALUE), NULL);
        else
            copy_instr(c, first, kernel, position);
    }
    kernel_append(c, first, instr_of(INSTR_STORE, I64, draw), bits);
    tidy_kernel(c, first, NULL);
    return first;
}

static Kernel *after_drawing(Compiler *c, const Kernel *kernel, int draw, const Access *bits) {
    Kernel *rest = without_body(c, kernel);
    for (int position = 0; position < kernel->body.count; position++)
        if (position == draw)
            kernel_append(c, rest, instr_of(INSTR_LOAD, I64, NO_VALUE), bits);
        else
            copy_instr(c, rest, kernel, position);
    tidy_kernel(c, rest, NULL);
    return rest;
}

static void take_out_draws(Planner *p, Step *step, Steps *earlier) {
    if (kernel_points(step->kernel) < p->target->lone_draws)
        return;
    for (int draw; (draw = crowded_draw(step->kernel)) != NO_VALUE;) {
        Access bits = room_for_bits(p, step->kernel);
        append_kernel(p, earlier, drawing(p->compiler, step->kernel, draw, &bits));
        step->kernel = after_drawing(p->compiler, step->kernel, draw, &bits);
    }
}

static void separate_in_block(Planner *p, Steps *steps) {
    Steps separated = {0};
    FOR_EACH (item, *steps) {
        Step *step = *item;
        for (int i = 0; i < COUNT(step->bodies); i++)
            separate_in_block(p, &step->bodies[i]);
        if (step->kernel)
            take_out_draws(p, step, &separated);
        PUSH(p->compiler, separated, step);
    }
    *steps = separated;
}

void separate_draws(Planner *p) {
    if (!p->target->lone_draws)
        return;
    separate_in_block(p, unstaged_steps(p, &p->plan->stages));
    p->users = NULL; /* It has no room for the new buffers. */
    forget_controls(p);
}
