/* Cuts a task along a second axis. A tile of rows through all members of an ensemble fetches the
 * weights of all, and a tile of one member only its own. That axis leaves the kernels, and each
 * access keeps its stride along it. */
#include "passes/plan/context.h"

#include "ir/plan/geometry.h"

/* What is known of a buffer, for the task in hand. */
typedef struct {
    const Task *written_by;
    int64_t period; /* Along the members; 0 until some kernel has its axis. */
} Facts;

typedef struct {
    Kernel *kernel;
    int axis; /* Of the members, or NO_VALUE. */
} Item;

typedef struct {
    Planner *planner;
    Facts *facts; /* By buffer id. */
    const Task *task;
    VEC(Item) items;
    int64_t members;
} Cutter;

static void collect(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    Cutter *cutter = context;
    PUSH(cutter->planner->compiler, cutter->items, (Item){kernel, NO_VALUE});
}

static void note_write(Buffer *buffer, bool writes, void *context) {
    Cutter *cutter = context;
    if (writes)
        cutter->facts[buffer->id] = (Facts){cutter->task};
}

/* NULL for what the task only reads, which tiles may share as they like. */
static Facts *facts_of(const Cutter *cutter, const Access *access) {
    Facts *facts = access->buffer ? &cutter->facts[access->buffer->id] : NULL;
    return facts && facts->written_by == cutter->task ? facts : NULL;
}

static int outer_axis_count(const Kernel *kernel) {
    return kernel->kind == KERNEL_MAP ? kernel->axis_count
           : kernel_is_bare(kernel)   ? n_axis(kernel)
                                      : m_axis(kernel);
}

static bool is_free_axis(const Kernel *kernel, int axis) {
    return axis != kernel->row_axis && kernel->axes[axis].role == AXIS_PARALLEL &&
           !kernel->axes[axis].extent.bound;
}

/* Takes the axis if it keeps each member to its own elements, as the other kernels have them. */
static bool try_axis(Cutter *cutter, Item *item, int axis) {
    const Kernel *kernel = item->kernel;
    if (!is_free_axis(kernel, axis) || kernel->axes[axis].extent.size != cutter->members)
        return false;
    for (int pass = 0; pass < 2; pass++)
        FOR_EACH (access, kernel->accesses) {
            Facts *facts = facts_of(cutter, access);
            int64_t period = row_period(kernel, access, axis);
            if (facts && (!period || (facts->period && facts->period != period)))
                return false;
            /* The second pass records them, and so also finds two accesses that disagree. */
            if (facts && pass == 1)
                facts->period = period;
        }
    item->axis = axis;
    return true;
}

/* Starts from a matmul that has other weights for each index of a batch axis. */
static bool find_members(Cutter *cutter) {
    FOR_EACH (item, cutter->items) {
        const Kernel *kernel = item->kernel;
        for (int axis = 0; kernel->kind == KERNEL_MATMUL && axis < m_axis(kernel); axis++) {
            cutter->members = kernel->axes[axis].extent.size;
            if (cutter->members >= cutter->planner->schedule->members_apart &&
                kernel->accesses.items[1].strides[axis] && try_axis(cutter, item, axis))
                return true;
        }
    }
    return false;
}

/* Whether the kernel has just found its axis, from a neighbour that has one. */
static bool follow_neighbours(Cutter *cutter, Item *item) {
    bool has_neighbour = false;
    FOR_EACH (access, item->kernel->accesses)
        has_neighbour |= facts_of(cutter, access) && facts_of(cutter, access)->period;
    for (int axis = 0;
         has_neighbour && item->axis == NO_VALUE && axis < outer_axis_count(item->kernel); axis++)
        if (try_axis(cutter, item, axis))
            return true;
    return false;
}

/* Whether it reaches every kernel. */
static bool spread_members(Cutter *cutter) {
    int count = cutter->items.count, found = 1;
    for (int before = 0; found > before && found < count;) {
        before = found;
        for (int i = 0; i < count; i++)
            found += follow_neighbours(cutter, &cutter->items.items[i]);
        for (int i = count - 1; i >= 0; i--)
            found += follow_neighbours(cutter, &cutter->items.items[i]);
    }
    return found == count;
}

static void take_out_members(Kernel *kernel, int removed) {
    FOR_EACH (access, kernel->accesses)
        access->member_stride = access->strides[removed];
    kernel_remove_axis(kernel, removed);
    kernel->row_axis -= kernel->row_axis > removed;
}

static bool has_own_tiling(const Planner *p, const Task *task) {
    const Kernel *first = task->steps.items[0]->kernel;
    return task->steps.count == 1 && first &&
           (first->placement != PLACE_IN_ROWS || p->target->divides_lone_kernels);
}

static void cut_task(Task *task, void *context) {
    Cutter *cutter = context;
    if (task->rows == 1 || has_own_tiling(cutter->planner, task))
        return;
    cutter->task = task;
    cutter->items.count = 0;
    steps_visit(&task->steps, collect, cutter);
    FOR_EACH (step, task->steps)
        step_visit_buffers(*step, note_write, cutter);
    if (!find_members(cutter) || !spread_members(cutter))
        return;
    FOR_EACH (item, cutter->items)
        take_out_members(item->kernel, item->axis);
    task->members = cutter->members;
}

void separate_members(Planner *p) {
    Cutter cutter = {p, NEW_ARRAY(p->compiler, Facts, p->plan->buffers.count)};
    stages_visit_tasks(&p->plan->stages, cut_task, &cutter);
}
