/* Chooses the kernels to merge. A step may always move up to the last step that it waits for, or
 * down to the first that waits for it, so trying just those two needs no search for cycles. */
#include "passes/plan/depend.h"
#include "passes/plan/merge.h"

enum { MAX_ROUNDS = 6 }; /* A guess. Each takes a pass over all steps, and joins whole chains. */

typedef enum { UPWARD, DOWNWARD } Direction;

/* Units by level, then by position: an order in which dependences hold and a level is together. */
static bool comes_before(const Units *units, int a, int b) {
    int a_level = units->items[a].level, b_level = units->items[b].level;
    return a_level != b_level ? a_level < b_level : a < b;
}

/* The step that now holds the nearest of the unit's neighbours, or NO_VALUE. */
static int nearest_neighbour(const Units *units, const int *moved_to, int index, Direction way) {
    const Unit *unit = &units->items[index];
    const Edge *edges = way == UPWARD ? unit->before.items : unit->after.items;
    int count = way == UPWARD ? unit->before.count : unit->after.count;
    int nearest = NO_VALUE;
    for (int i = 0; i < count; i++) {
        int other = moved_to[edges[i].unit];
        if (nearest == NO_VALUE || comes_before(units, nearest, other) == (way == UPWARD))
            nearest = other;
    }
    return nearest;
}

static void keep_in_level_order(Planner *p, Steps *steps, const Units *units, const int *moved_to) {
    int *starts = NEW_ARRAY(p->compiler, int, units->count + 1);
    for (int i = 0; i < units->count; i++)
        starts[units->items[i].level + 1] += moved_to[i] == i;
    for (int level = 0; level < units->count; level++)
        starts[level + 1] += starts[level];
    steps->count = starts[units->count];
    for (int i = 0; i < units->count; i++)
        if (moved_to[i] == i)
            steps->items[starts[units->items[i].level]++] = units->items[i].step;
}

/* For each unit, the most matmuls that stand alone on a path that ends with it. */
static const int *count_lone_matmuls(Planner *p, const Units *units) {
    int *depths = NEW_ARRAY(p->compiler, int, units->count);
    for (int i = 0; i < units->count; i++) {
        const Kernel *kernel = units->items[i].step->kernel;
        FOR_EACH (edge, units->items[i].before)
            if (depths[edge->unit] > depths[i])
                depths[i] = depths[edge->unit];
        depths[i] += kernel && kernel->placement != PLACE_IN_ROWS;
    }
    return depths;
}

/* Whether the map, as the epilogue of a lone matmul, would make it wait for one beside it. */
static bool would_delay(const Units *units, const int *depths, const int *moved_to, int matmul,
                        int map) {
    if (units->items[matmul].step->kernel->placement == PLACE_IN_ROWS)
        return false;
    FOR_EACH (edge, units->items[map].before)
        if (moved_to[edge->unit] != matmul && depths[edge->unit] >= depths[matmul])
            return true;
    return false;
}

static bool sweep(Planner *p, Steps *steps, Direction way) {
    Units units = analyse_steps(p, steps, BEFORE_FUSION);
    int *moved_to = NEW_ARRAY(p->compiler, int, units.count);
    for (int i = 0; i < units.count; i++)
        moved_to[i] = i;
    const int *depths = count_lone_matmuls(p, &units);
    bool changed = false;
    for (int turn = 0; turn < units.count; turn++) {
        int index = way == UPWARD ? turn : units.count - 1 - turn;
        int other = nearest_neighbour(&units, moved_to, index, way);
        if (other == NO_VALUE || units.items[other].level != units.items[index].level)
            continue;
        Step *guest = units.items[index].step, *host = units.items[other].step;
        if (guest->kind != STEP_KERNEL || host->kind != STEP_KERNEL ||
            would_delay(&units, depths, moved_to, way == UPWARD ? other : index,
                        way == UPWARD ? index : other))
            continue;
        Kernel *merged = way == UPWARD ? merge_kernels(p->compiler, host->kernel, guest->kernel)
                                       : merge_kernels(p->compiler, guest->kernel, host->kernel);
        if (merged) {
            host->kernel = merged;
            moved_to[index] = other;
            changed = true;
        }
    }
    keep_in_level_order(p, steps, &units, moved_to);
    return changed;
}

static void fuse_block(Planner *p, Steps *steps) {
    FOR_EACH (step, *steps)
        for (int i = 0; i < COUNT((*step)->bodies); i++)
            fuse_block(p, &(*step)->bodies[i]);
    bool changed = steps->count > 1;
    for (int round = 0; changed && round < MAX_ROUNDS; round++) {
        changed = sweep(p, steps, UPWARD);
        changed |= sweep(p, steps, DOWNWARD);
    }
}

static void mark_read(Buffer *buffer, bool writes, void *is_read) {
    ((bool *)is_read)[buffer->id] |= !writes;
}

static void drop_unread(Planner *p, Steps *steps, const bool *is_read) {
    int kept = 0;
    FOR_EACH (item, *steps) {
        Step *step = *item;
        for (int i = 0; i < COUNT(step->bodies); i++)
            drop_unread(p, &step->bodies[i], is_read);
        if (step->kernel)
            tidy_kernel(p->compiler, step->kernel, is_read);
        if (!step->kernel || kernel_is_bare(step->kernel) || step->kernel->body.count)
            steps->items[kept++] = step;
    }
    steps->count = kept;
}

static void drop_dead_stores(Planner *p, Steps *steps) {
    bool *is_read = NEW_ARRAY(p->compiler, bool, p->plan->buffers.count);
    FOR_EACH (step, *steps)
        step_visit_buffers(*step, mark_read, is_read);
    drop_unread(p, steps, is_read);
}

void fuse_kernels(Planner *p) {
    Steps *steps = unstaged_steps(p, &p->plan->stages);
    /* Twice, since dead stores count against the size of a kernel. */
    for (int pass = 0; pass < 2; pass++) {
        forget_controls(p);
        fuse_block(p, steps);
        drop_dead_stores(p, steps);
    }
    rescale_loads(p, steps);
    drop_dead_stores(p, steps);
}
