/* Stages, tasks and steps, one after the other. */
#include "codegen/c/printer.h"

#include <inttypes.h>

static void open_control(Printer *p, const Control *control, bool is_loop) {
    const char *step = local_name(p, "step%d", control->depth);
    if (!is_loop)
        open_block(p, "if (%s)", condition_text(p, control));
    else if (control->reverse)
        open_block(p, "for (int %s = %" PRId64 "; %s >= 0; %s--)", step, control->count - 1, step,
                   step);
    else
        open_loop(p, step, number_text(p->compiler, control->count));
}

static void start_other_arm(Printer *p) {
    p->depth--;
    open_block(p, "} else");
}

static void print_steps(Printer *p, const Steps *steps) {
    FOR_EACH (item, *steps) {
        const Step *step = *item;
        if (step->kernel) {
            print_kernel(p, step->kernel);
            continue;
        }
        open_control(p, &step->control, step->kind == STEP_LOOP);
        print_steps(p, &step->bodies[0]);
        if (step->bodies[1].count)
            start_other_arm(p);
        print_steps(p, &step->bodies[1]);
        close_blocks(p, p->depth - 1);
    }
}

/* Leaves the bound that the rows of all kernels have, or else 0. */
static void share_bound(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    int *shared = context, bound = kernel->axes[kernel->row_axis].extent.bound;
    *shared = *shared == NO_VALUE || *shared == bound ? bound : 0;
}

static Dim rows_of(const Printer *p, const Task *task) {
    int bound = NO_VALUE;
    steps_visit(&task->steps, share_bound, &bound);
    bool is_whole = bound > 0 && task->rows % p->frozen->entry->bounds.items[bound - 1].limit == 0;
    return (Dim){task->rows, is_whole ? bound : 0};
}

static void print_task(Printer *p, const Task *task) {
    int depth = p->depth;
    p->task = task;
    if (task->rows > 1) {
        Dim rows = rows_of(p, task);
        p->rows_are_bounded = rows.bound;
        open_loop(p, local_name(p, "row"), size_text(p, rows));
    }
    print_steps(p, &task->steps);
    close_blocks(p, depth);
}

void print_stages(Printer *p, const Stages *stages) {
    FOR_EACH (item, *stages) {
        const Stage *stage = *item;
        FOR_EACH (task, stage->tasks)
            print_task(p, *task);
        if (stage->kind == STAGE_TASKS)
            continue;
        open_control(p, &stage->control, stage->kind == STAGE_LOOP);
        print_stages(p, &stage->bodies[0]);
        if (stage->bodies[1].count)
            start_other_arm(p);
        print_stages(p, &stage->bodies[1]);
        close_blocks(p, p->depth - 1);
    }
}
