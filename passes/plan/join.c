/* A map over all the steps of a loop of maps, whose results the loop takes or gives step by step,
 * moves into the loop. Once they are fused, as GAE's three are, there is one pass over memory. */
#include "passes/plan/context.h"

#include "ir/plan/geometry.h"

#include <string.h>

enum {
    SHORTEST_STEP = 32, /* Adjacent elements. With fewer, the map is better off in one long run. */
    REACH = 16,         /* Steps on each side of the loop. It bounds the search. */
};

typedef struct {
    Planner *planner;
    int *uses; /* By buffer id, in the whole entry. */
    bool has_moved;
} Joiner;

static void count_use(Buffer *buffer, bool writes, void *uses) {
    (void)writes;
    ((int *)uses)[buffer->id]++;
}

static bool is_plain_map(const Step *step) {
    const Kernel *kernel = step->kernel;
    if (!kernel || kernel->kind != KERNEL_MAP || kernel_has_role(kernel, AXIS_REDUCED) ||
        kernel_has_role(kernel, AXIS_ORDERED))
        return false;
    FOR_EACH (instr, kernel->body)
        if (instr_can_fault(instr))
            return false;
    return true;
}

static bool is_loop_of_maps(const Step *step) {
    FOR_EACH (inner, step->bodies[0])
        if (!is_plain_map(*inner))
            return false;
    return step->kind == STEP_LOOP;
}

/* One step's part of the map, or NULL. Nothing that it touches is ever overwritten, so it may run
 * at any time between its operands and its users. */
static Kernel *as_one_step(Compiler *c, const Step *step, const Control *loop) {
    const Kernel *whole = step->kernel;
    if (!is_plain_map(step) || whole->axis_count < 2 || whole->row_axis == 0 ||
        !dim_equal(whole->axes[0].extent, (Dim){loop->count}) ||
        whole->axes[whole->axis_count - 1].extent.size < SHORTEST_STEP)
        return NULL;
    Kernel *part = kernel_clone(c, whole);
    FOR_EACH (access, part->accesses) {
        const Buffer *buffer = access->buffer;
        if (access->strides[part->axis_count - 1] > 1 ||
            (buffer &&
             (buffer->is_mutable || buffer->space == SPACE_STATE || buffer->space == SPACE_CALL)))
            return NULL;
        access->loop_strides[loop->depth] = access->strides[0];
    }
    kernel_remove_axis(part, 0);
    part->row_axis -= part->row_axis != NO_VALUE;
    part->loop_counts[loop->depth] = loop->count;
    return part;
}

static bool same_points(const Kernel *a, const Kernel *b) {
    for (int axis = 0; axis < a->axis_count; axis++)
        if (!dim_equal(a->axes[axis].extent, b->axes[axis].extent))
            return false;
    return a->axis_count == b->axis_count && a->row_axis == b->row_axis;
}

/* The accesses in the loop, of one direction, that meet this one of `part` point by point. */
static int count_matches(const Step *loop, const Kernel *part, const Access *access, bool writes) {
    int count = 0;
    FOR_EACH (inner, loop->bodies[0]) {
        const Kernel *kernel = (*inner)->kernel;
        for (int i = 0; same_points(part, kernel) && i < kernel->accesses.count; i++)
            count += access_equal(&kernel->accesses.items[i], access) &&
                     kernel_writes(kernel, i) == writes;
    }
    return count;
}

static bool only_feeds(const Joiner *j, const Kernel *part, const Step *loop) {
    for (int i = 0; i < part->accesses.count; i++) {
        const Access *access = &part->accesses.items[i];
        if (kernel_writes(part, i) &&
            (access->buffer->space != SPACE_SCRATCH ||
             count_matches(loop, part, access, false) != j->uses[access->buffer->id] - 1))
            return false;
    }
    return true;
}

static void note_write(Buffer *buffer, bool writes, void *sought) {
    if (writes && buffer == *(const Buffer **)sought)
        *(const Buffer **)sought = NULL;
}

static bool is_written(const Buffer *buffer, Step *const *first, Step *const *end) {
    for (; buffer && first < end; first++)
        step_visit_buffers(*first, note_write, &buffer);
    return !buffer;
}

/* Whether it reads the loop's results, and nothing else that is made from `loop` to `own`. */
static bool only_follows(const Kernel *part, Step *const *loop, Step *const *own) {
    bool follows = false;
    for (int i = 0; i < part->accesses.count; i++) {
        const Access *access = &part->accesses.items[i];
        if (!access->buffer || kernel_writes(part, i))
            continue;
        if (count_matches(*loop, part, access, true))
            follows = true;
        else if (is_written(access->buffer, loop, own))
            return false;
    }
    return follows;
}

/* Takes the step at `position` out of the list, and puts `part` at `place` in the loop. */
static void move_into(Joiner *j, Steps *steps, int position, Steps *body, int place, Kernel *part) {
    Step *step = steps->items[position];
    step->kernel = part;
    memmove(&steps->items[position], &steps->items[position + 1],
            (size_t)(--steps->count - position) * sizeof(Step *));
    PUSH(j->planner->compiler, *body, step);
    memmove(&body->items[place + 1], &body->items[place],
            (size_t)(body->count - 1 - place) * sizeof(Step *));
    body->items[place] = step;
    j->has_moved = true;
}

/* Returns the loop's new position. */
static int join_around(Joiner *j, Steps *steps, int position) {
    Compiler *c = j->planner->compiler;
    Step **items = steps->items, *loop = items[position];
    Steps *body = &loop->bodies[0];
    for (int i = position - 1; i >= 0 && i >= position - REACH; i--) {
        Kernel *part = as_one_step(c, items[i], &loop->control);
        if (part && only_feeds(j, part, loop)) {
            move_into(j, steps, i, body, 0, part);
            position--;
        }
    }
    for (int i = position + 1; i < steps->count && i <= position + REACH; i++) {
        Kernel *part = as_one_step(c, items[i], &loop->control);
        if (part && only_follows(part, &items[position], &items[i]))
            move_into(j, steps, i--, body, body->count, part);
    }
    return position;
}

static void join_block(Joiner *j, Steps *steps) {
    for (int position = 0; position < steps->count; position++) {
        Step *step = steps->items[position];
        for (int i = 0; i < COUNT(step->bodies); i++)
            join_block(j, &step->bodies[i]);
        if (is_loop_of_maps(step))
            position = join_around(j, steps, position);
    }
}

void join_loops(Planner *p) {
    if (!p->schedule->maps_join_loops)
        return;
    Joiner j = {p, NEW_ARRAY(p->compiler, int, p->plan->buffers.count)};
    Steps *steps = unstaged_steps(p, &p->plan->stages);
    FOR_EACH (step, *steps)
        step_visit_buffers(*step, count_use, j.uses);
    join_block(&j, steps);
    if (j.has_moved)
        fuse_kernels(p);
}
