/* A tile cannot be smaller than a piece of a weight gradient, or than one image or sequence, and
 * that may be more than a cache holds. Maps that follow each other, as those of a layer norm do,
 * then go through it together, strip by strip, so that only the first waits for memory. */
#include "passes/plan/context.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"

enum {
    FEWEST_STRIP_ROWS = 16, /* They fill the vectors of a map over the rows' statistics. */
    STRIP_POINTS = 4 << 10, /* Two buffers of so many floats fit L1. */
};

typedef struct {
    Planner *planner;
    int *uses;  /* By buffer id: those in the entry, less those of the loop in hand. */
    int change; /* What a visit adds to those. */
    bool *is_shrunk;
} Divider;

/* Steps from `first` up to `end`, which are all such maps. */
typedef struct {
    int first, end;
    int64_t indices; /* The row axis of each has a multiple of so many for a row of the task. */
    int64_t points;  /* Of the largest, for a row of the task. */
} Run;

static int free_depth(const Kernel *kernel) {
    int depth = 0;
    while (depth < MAX_LOOP_DEPTH && kernel->loop_counts[depth])
        depth++;
    return depth;
}

/* Along its row axis, for a row of the task. 1 if it is no map that can be divided. */
static int64_t indices_per_row(const Task *task, const Kernel *kernel) {
    if (!kernel || kernel->kind != KERNEL_MAP || kernel->axis_count == MAX_AXES ||
        free_depth(kernel) == MAX_LOOP_DEPTH)
        return 1;
    Dim extent = kernel->axes[kernel->row_axis].extent;
    return extent.bound ? 1 : extent.size / task->rows;
}

static Run run_from(const Task *task, int first) {
    Run run = {first, first};
    for (; run.end < task->steps.count; run.end++) {
        const Kernel *kernel = task->steps.items[run.end]->kernel;
        int64_t indices = gcd(run.indices, indices_per_row(task, kernel));
        if (indices < 2 * (int64_t)FEWEST_STRIP_ROWS)
            break;
        run.indices = indices;
        run.points = max_i64(run.points, kernel_points(kernel) / task->rows);
    }
    return run;
}

/* Whether a map's source and its result are too much for a tile. */
static bool overflows(const Schedule *schedule, int64_t points) {
    return 2 * points * (int64_t)sizeof(float) > schedule->cached_bytes;
}

static bool has_large_map(const Schedule *schedule, const Task *task) {
    FOR_EACH (step, task->steps) {
        const Kernel *kernel = (*step)->kernel;
        if (kernel && kernel->kind == KERNEL_MAP &&
            overflows(schedule, kernel_points(kernel) / task->rows))
            return true;
    }
    return false;
}

/* 1 if they would gain nothing. */
static int64_t count_strips(const Schedule *schedule, const Run *run) {
    if (run->end - run->first < 2 || !overflows(schedule, run->points))
        return 1;
    int64_t strips = min_i64(run->indices / FEWEST_STRIP_ROWS, run->points / STRIP_POINTS);
    while (strips > 1 && run->indices % strips)
        strips--;
    return strips;
}

/* The row axis becomes three: the task's rows, the loop, and the rows of a strip. */
static void divide_map(const Task *task, Kernel *map, const Control *loop) {
    int outer = map->row_axis, inner = outer + 1;
    int64_t indices = indices_per_row(task, map);
    kernel_insert_axis(map, outer, (Axis){{task->rows}, AXIS_PARALLEL});
    map->row_axis = outer;
    map->axes[inner].extent.size = indices / loop->count;
    map->loop_counts[loop->depth] = loop->count;
    FOR_EACH (access, map->accesses) {
        access->strides[outer] = access->strides[inner] * indices;
        access->loop_strides[loop->depth] = access->strides[outer] / loop->count;
    }
}

static void count_use(Buffer *buffer, bool writes, void *context) {
    (void)writes;
    Divider *d = context;
    d->uses[buffer->id] += d->change;
}

/* What only the loop uses needs room for one strip, which the next one writes over. */
static void shrink_temporaries(Divider *d, const Step *loop) {
    int64_t strips = loop->control.count;
    d->change = -1;
    step_visit_buffers(loop, count_use, d);
    d->change = 1;
    FOR_EACH (step, loop->bodies[0]) {
        const Kernel *map = (*step)->kernel;
        FOR_EACH (access, map->accesses) {
            Buffer *buffer = access->buffer;
            if (!buffer || buffer->space != SPACE_SCRATCH || d->uses[buffer->id])
                continue;
            int64_t period = row_period(map, access, map->row_axis);
            access_shrink_period(access, period, period / strips);
            access->strides[map->row_axis] /= strips;
            access->loop_strides[loop->control.depth] = 0;
            if (!d->is_shrunk[buffer->id])
                buffer->elements = ceil_div(buffer->elements, period) * (period / strips);
            d->is_shrunk[buffer->id] = true;
        }
    }
    step_visit_buffers(loop, count_use, d);
}

static Step *loop_over_strips(Divider *d, const Task *task, const Run *run, int64_t strips) {
    Compiler *c = d->planner->compiler;
    Step *loop = NEW(c, Step);
    int depth = free_depth(task->steps.items[run->first]->kernel);
    *loop = (Step){STEP_LOOP, .control = {.count = strips, .depth = depth}};
    for (int i = run->first; i < run->end; i++) {
        divide_map(task, task->steps.items[i]->kernel, &loop->control);
        PUSH(c, loop->bodies[0], task->steps.items[i]);
    }
    shrink_temporaries(d, loop);
    return loop;
}

/* Kernels share a task only if they see the same rows, so any common part of those will do. */
static void divide_task(Task *task, void *context) {
    Divider *d = context;
    Compiler *c = d->planner->compiler;
    if (task->rows == 1 || !has_large_map(d->planner->schedule, task))
        return;
    FOR_EACH (step, task->steps)
        while (indices_per_row(task, (*step)->kernel) < 2 * (int64_t)FEWEST_STRIP_ROWS &&
               (*step)->kernel && kernel_refine_rows((*step)->kernel))
            continue;
    Steps steps = {0};
    for (int next = 0; next < task->steps.count;) {
        Run run = run_from(task, next);
        int64_t strips = count_strips(d->planner->schedule, &run);
        if (strips > 1) {
            PUSH(c, steps, loop_over_strips(d, task, &run, strips));
            next = run.end;
            continue;
        }
        do
            PUSH(c, steps, task->steps.items[next++]);
        while (next < run.end);
    }
    task->steps = steps;
}

void divide_into_strips(Planner *p) {
    if (!p->schedule->cached_bytes)
        return;
    int count = p->plan->buffers.count;
    Divider d = {p, NEW_ARRAY(p->compiler, int, count), 1, NEW_ARRAY(p->compiler, bool, count)};
    stages_visit_buffers(&p->plan->stages, count_use, &d);
    stages_visit_tasks(&p->plan->stages, divide_task, &d);
}
