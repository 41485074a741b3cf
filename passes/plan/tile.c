/* Sizes each task's tiles. A buffer that only one task uses shrinks to the rows of one tile and
 * moves to local memory, so activations between layers never leave the cache or the block. */
#include "passes/plan/context.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"
#include "passes/plan/lifetimes.h"

enum { LOCAL_ALIGNMENT = 64 }; /* A cache line, and the widest vector. */

typedef struct {
    const Task *owner;
    bool is_shared;
    int64_t period;
} Ownership;

typedef struct {
    Planner *planner;
    Ownership *buffers; /* By id. */
    VEC(Task *) tasks;
    Lifetimes lifetimes;
} Tiler;

static void claim(Tiler *t, const Task *task, const Buffer *buffer, int64_t period) {
    Ownership *ownership = &t->buffers[buffer->id];
    if (task && task->rows == 1)
        period = buffer->elements;
    if (!task || !period || buffer->space != SPACE_SCRATCH ||
        (ownership->owner && (ownership->owner != task || ownership->period != period)))
        ownership->is_shared = true;
    ownership->owner = task;
    ownership->period = period;
}

static void claim_steps(Tiler *t, const Task *task, const Steps *steps) {
    FOR_EACH (item, *steps) {
        const Step *step = *item;
        Kernel *kernel = step->kernel;
        if (step->kind == STEP_IF)
            claim(t, task, step->control.condition.buffer, 0);
        if (kernel && task && task->rows == 1)
            kernel->row_axis = NO_VALUE;
        for (int i = 0; kernel && i < kernel->accesses.count; i++) {
            const Access *access = &kernel->accesses.items[i];
            if (access->buffer)
                claim(t, task, access->buffer, row_period(kernel, access, kernel->row_axis));
        }
        for (int i = 0; i < COUNT(step->bodies); i++)
            claim_steps(t, task, &step->bodies[i]);
    }
}

static void claim_stages(Tiler *t, const Stages *stages) {
    FOR_EACH (item, *stages) {
        const Stage *stage = *item;
        if (stage->kind == STAGE_IF)
            claim(t, NULL, stage->control.condition.buffer, 0);
        if (stage->kind == STAGE_RANK_SUM)
            claim(t, NULL, stage->summed, 0);
        if (stage->prologue)
            claim_steps(t, NULL, &stage->prologue->steps);
        FOR_EACH (task, stage->tasks) {
            PUSH(t->planner->compiler, t->tasks, *task);
            claim_steps(t, *task, &(*task)->steps);
        }
        for (int i = 0; i < COUNT(stage->bodies); i++)
            claim_stages(t, &stage->bodies[i]);
    }
}

static void note_steps(Lifetimes *lifetimes, const Steps *steps) {
    FOR_EACH (item, *steps) {
        const Step *step = *item;
        int start = ++lifetimes->now;
        for (int i = 0; step->kernel && i < step->kernel->accesses.count; i++)
            if (step->kernel->accesses.items[i].buffer)
                note_use(lifetimes, step->kernel->accesses.items[i].buffer);
        if (step->kind == STEP_LOOP)
            steps_visit(&step->bodies[0], note_stacked, lifetimes);
        for (int i = 0; i < COUNT(step->bodies); i++)
            note_steps(lifetimes, &step->bodies[i]);
        if (step->kind == STEP_IF)
            note_use(lifetimes, step->control.condition.buffer);
        if (step->kind == STEP_LOOP)
            note_loop_end(lifetimes, start);
    }
}

static int64_t local_elements(const Tiler *t, const Buffer *buffer, const Task *task,
                              int64_t rows) {
    int64_t period = t->buffers[buffer->id].period;
    return ceil_div(buffer->elements, period) * (period / task->rows * rows) / task->members;
}

/* Lays out the task's own buffers for a tile of `rows`, and returns the bytes that they take. */
static int64_t lay_out(Tiler *t, const Task *task, int64_t rows, int64_t alignment) {
    FOR_EACH (item, t->lifetimes.items) {
        const Buffer *buffer = item->buffer;
        item->bytes = t->buffers[buffer->id].is_shared
                          ? 0
                          : local_elements(t, buffer, task, rows) * dtype_bytes(buffer->dtype);
    }
    return assign_offsets(&t->lifetimes, alignment);
}

/* Leaves in scratch every buffer that is more than half as large as the largest. */
static void evict_largest(Tiler *t) {
    int64_t largest = 0;
    FOR_EACH (item, t->lifetimes.items)
        largest = max_i64(largest, item->bytes);
    FOR_EACH (item, t->lifetimes.items)
        if (2 * item->bytes > largest)
            t->buffers[item->buffer->id].is_shared = true;
}

typedef struct {
    const Tiler *tiler;
    const Task *task;
} Shrinking;

static void shrink_accesses(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    const Shrinking *shrinking = context;
    const Task *task = shrinking->task;
    FOR_EACH (access, kernel->accesses) {
        if (!access->buffer || access->buffer->space != SPACE_LOCAL)
            continue;
        int64_t period = shrinking->tiler->buffers[access->buffer->id].period;
        int64_t all_members = access->member_stride * task->members;
        if (all_members)
            access_shrink_period(access, all_members, access->member_stride);
        if (all_members && all_members < period)
            period /= task->members;
        access->member_stride = 0;
        access_shrink_period(access, period, period / task->rows * task->tile_rows);
    }
}

static void tile_task(Tiler *t, Task *task) {
    const Target *target = t->planner->target;
    lifetimes_clear(&t->lifetimes);
    note_steps(&t->lifetimes, &task->steps);
    int64_t wanted = target->tile_rows(t->planner->compiler, target, t->planner->schedule, task,
                                       lay_out(t, task, 1, 1));
    task->tile_rows = max_i64(1, min_i64(wanted, task->rows));
    while ((task->local_bytes = lay_out(t, task, task->tile_rows, LOCAL_ALIGNMENT)) >
           target->local_bytes)
        evict_largest(t);
    FOR_EACH (item, t->lifetimes.items)
        if (item->bytes) {
            item->buffer->elements = local_elements(t, item->buffer, task, task->tile_rows);
            item->buffer->space = SPACE_LOCAL;
        }
    steps_visit(&task->steps, shrink_accesses, &(Shrinking){t, task});
    task->workspace_offset = task->local_bytes;
    if (target->workspace_bytes)
        task->local_bytes += target->workspace_bytes(target, task);
}

void tile_tasks(Planner *p) {
    Compiler *c = p->compiler;
    Tiler t = {.planner = p,
               .buffers = NEW_ARRAY(c, Ownership, p->plan->buffers.count),
               .lifetimes = {c, .positions = NEW_ARRAY(c, int, p->plan->buffers.count)}};
    claim_stages(&t, &p->plan->prepare);
    claim_stages(&t, &p->plan->stages);
    FOR_EACH (task, t.tasks) {
        tile_task(&t, *task);
        p->plan->local_bytes = max_i64(p->plan->local_bytes, (*task)->local_bytes);
    }
}
