/* Within a stage, three things run at once: its tasks, the tiles of a task, and the points of a
 * kernel. None of them may touch an element that another one writes. */
#include "ir/plan/verify/uses.h"

#include "ir/plan/print.h"

/* The terms of the loops that both are at the same step of. */
static unsigned same_steps(const BufferUse *use, bool within_task) {
    unsigned terms = 0;
    for (const Scope *scope = use->scope; scope; scope = scope->outer)
        if (scope->loop && (within_task || !scope->is_in_task))
            terms |= 1U << (LOOP_TERMS + scope->loop->depth);
    return terms;
}

static bool points_meet(const BufferUse *use, const Footprint *a, const Footprint *b) {
    unsigned shared = same_steps(use, true) | 1U << ROW_TERM | 1U << MEMBER_TERM;
    for (int axis = 0; axis < use->kernel->axis_count; axis++)
        if (use->kernel->axes[axis].role == AXIS_PARALLEL && footprints_meet(a, b, shared, axis))
            return true;
    return false;
}

/* What the two uses race between, or NULL. Each worker has its own copy of a prologue's buffers. */
static const char *racers(const BufferUse *write, const BufferUse *other) {
    if (write == other && write->takes_part)
        return NULL; /* Only the lowering that made it knows where its indices lead. */
    Footprint a = use_footprint(write), b = use_footprint(other);
    unsigned shared = same_steps(write, false);
    if (write->task != other->task)
        return write->access->buffer->space != SPACE_PROLOGUE &&
                       footprints_meet(&a, &b, shared, NO_VALUE)
                   ? "tasks"
                   : NULL;
    if (footprints_meet(&a, &b, shared, ROW_TERM) || footprints_meet(&a, &b, shared, MEMBER_TERM))
        return "tiles";
    return write->kernel && write->kernel == other->kernel && points_meet(write, &a, &b) ? "points"
                                                                                         : NULL;
}

static void check_stage(const Verifier *v, const BufferUse *first, const BufferUse *end) {
    for (const BufferUse *write = first; write < end; write++)
        for (const BufferUse *other = first; write->writes && other < end; other++) {
            const char *between = other->task ? racers(write, other) : NULL;
            if (between)
                fail_plan(v, write->kernel, "a race between %s on %s", between,
                          plan_buffer_name(v->compiler, write->access->buffer));
        }
}

/* Workers may test a condition at different times, and must all find the same. */
static void check_conditions(const Verifier *v, const BufferUse *write) {
    for (const Scope *scope = write->scope; scope; scope = scope->outer)
        if (scope->branch && scope->branch->condition.buffer == write->access->buffer)
            fail_plan(v, write->kernel, "a branch writes its own condition");
}

void check_races(const Verifier *v, const BufferUses *uses) {
    FOR_EACH (use, *uses)
        if (use->writes)
            check_conditions(v, use);
    const BufferUse *first = uses->items, *end = first + uses->count;
    for (const BufferUse *next = first; first < end; first = next) {
        while (next < end && next->moment.stage == first->moment.stage)
            next++;
        check_stage(v, first, next);
    }
}
