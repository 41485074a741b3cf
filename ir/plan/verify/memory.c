/* Accesses stay within their buffers, read only what has been written, and find it still there. */
#include "ir/plan/verify/uses.h"

#include "base/numbers.h"
#include "ir/plan/print.h"

#include <limits.h>
#include <stdlib.h>

static int64_t buffer_end(const Buffer *buffer) {
    return buffer->offset + buffer->elements * dtype_bytes(buffer->dtype);
}

static int64_t space_bytes(const EntryPlan *plan, const BufferUse *use) {
    Space space = use->access->buffer->space;
    if (space == SPACE_LOCAL)
        return use->task ? use->task->workspace_offset : 0;
    if (space == SPACE_PROLOGUE)
        return use->stage->prologue ? use->stage->prologue->local_bytes : 0;
    if (plan->is_placed && (space == SPACE_SCRATCH || space == SPACE_CACHE))
        return space == SPACE_SCRATCH ? plan->scratch_bytes : plan->cache_bytes;
    return INT64_MAX;
}

static bool leaves_its_worker(const BufferUses *uses, const BufferUse *use) {
    if (use->access->buffer->space == SPACE_PROLOGUE)
        return use->stage != uses->items->stage;
    return use->access->buffer->space == SPACE_LOCAL &&
           (use->task != uses->items->task || use->access->member_stride);
}

void check_bounds(const Verifier *v, const BufferUses *uses) {
    FOR_EACH (use, *uses) {
        const Buffer *buffer = use->access->buffer;
        Footprint footprint = use_footprint(use);
        if (footprint_lowest(&footprint) < 0 || footprint_highest(&footprint) >= buffer->elements)
            fail_plan(v, use->kernel, "an access is out of the bounds of %s",
                      plan_buffer_name(v->compiler, buffer));
        if (buffer->offset < 0 || buffer_end(buffer) > space_bytes(v->plan, use))
            fail_plan(v, use->kernel, "%s is out of the bounds of its space",
                      plan_buffer_name(v->compiler, buffer));
        if (leaves_its_worker(uses, use))
            fail_plan(v, use->kernel, "%s is used beyond the worker that has it",
                      plan_buffer_name(v->compiler, buffer));
    }
}

static bool is_within(const Scope *scope, const Scope *outer) {
    while (scope && scope != outer)
        scope = scope->outer;
    return scope != NULL;
}

/* Whether all its points write, each to a place of its own, and they are as many as the places. */
static bool permutes(const BufferUse *write) {
    if (!write->takes_part || write->takes_part->kind != INSTR_CONST || !write->takes_part->value.i)
        return false;
    int64_t points = 1;
    for (int axis = 0; axis < write->kernel->axis_count; axis++)
        points *= write->access->strides[axis] ? 1 : write->kernel->axes[axis].extent.size;
    return points == write->access->indirect_extent.size;
}

/* The elements that `write` is sure to have filled as far as `read` can tell, which is NULL for the
 * end. A loop that is still open has made only one step, unless both move on with it, and an arm
 * that has ended does half of what its branch must.
 */
static double filled_elements(const BufferUse *write, const BufferUse *read) {
    const Scope *scope = read ? read->scope : NULL;
    Footprint footprint = use_footprint(write);
    bool may_miss = write->access->indirect_extent.size && !permutes(write);
    double elements = write->reads || may_miss ? 0 : 1;
    for (const Scope *around = write->scope; around; around = around->outer)
        if (read && around->loop && is_within(scope, around) &&
            read->access->loop_strides[around->loop->depth] !=
                write->access->loop_strides[around->loop->depth])
            footprint.terms[LOOP_TERMS + around->loop->depth].count = 1;
        else if (!around->loop && !is_within(scope, around))
            elements /= 2;
    for (int i = 0; i < TERM_COUNT; i++)
        elements *= footprint.terms[i].stride ? (double)footprint.terms[i].count : 1;
    return elements;
}

static bool are_in_opposite_arms(const Scope *a, const Scope *b) {
    for (; a; a = a->outer)
        for (const Scope *other = b; other; other = other->outer)
            if (a->branch && a->branch == other->branch && a != other)
                return true;
    return false;
}

static bool repeats_earlier_write(const BufferUses *uses, const BufferUse *write) {
    Footprint footprint = use_footprint(write);
    for (const BufferUse *earlier = uses->items; earlier < write; earlier++) {
        if (!earlier->writes || are_in_opposite_arms(earlier->scope, write->scope))
            continue;
        Footprint other = use_footprint(earlier);
        if (footprints_meet(&footprint, &other, 0, NO_VALUE))
            return true;
    }
    return false;
}

static bool is_filled(const BufferUses *uses, const BufferUse *read) {
    double missing = (double)uses->items->access->buffer->elements;
    const BufferUse *end = read ? read : uses->items + uses->count;
    for (const BufferUse *use = uses->items; use < end && missing > 0; use++)
        if (use->writes && !repeats_earlier_write(uses, use))
            missing -= filled_elements(use, read);
    return missing <= 0;
}

/* The planner fills a buffer before anything reads any of it, so counting elements is enough. */
void check_written(const Verifier *v, const BufferUses *uses) {
    const Buffer *buffer = uses->items->access->buffer;
    if (buffer->space == SPACE_INPUT || buffer->space == SPACE_STATE ||
        buffer->space == SPACE_CONSTANT)
        return;
    FOR_EACH (use, *uses) {
        if (use->reads && !is_filled(uses, use))
            fail_plan(v, use->kernel, "%s is read before it is written",
                      plan_buffer_name(v->compiler, buffer));
        if (use->reads && !use->scope)
            return;
    }
    if (buffer->space == SPACE_OUTPUT && !is_filled(uses, NULL))
        fail_plan(v, NULL, "%s is returned before it is written",
                  plan_buffer_name(v->compiler, buffer));
}

typedef struct {
    const Buffer *buffer;
    int first, last; /* In steps for a local buffer, and otherwise in stages. */
} Life;

static int time_of(const Buffer *buffer, Moment moment) {
    return buffer->space == SPACE_LOCAL ? moment.step : moment.stage;
}

/* A buffer lives throughout any loop that carries it from one step to the next. */
static Life life_of(const BufferUses *uses) {
    const BufferUse *first = uses->items, *last = first + uses->count - 1;
    const Buffer *buffer = first->access->buffer;
    if (buffer->space == SPACE_CACHE)
        return (Life){buffer, 0, INT_MAX};
    Life life = {buffer, time_of(buffer, first->moment), time_of(buffer, last->moment)};
    FOR_EACH (use, *uses)
        for (const Scope *scope = use->scope; scope; scope = scope->outer) {
            if (!scope->loop || scope->is_in_task != (buffer->space == SPACE_LOCAL))
                continue;
            if (!is_within(first->scope, scope) ||
                (use->writes && use->access->loop_strides[scope->loop->depth])) {
                life.first = (int)min_i64(life.first, time_of(buffer, scope->first) + 1);
                life.last = (int)max_i64(life.last, time_of(buffer, scope->last));
            }
        }
    return life;
}

static int by_space_and_birth(const void *left, const void *right) {
    const Life *a = left, *b = right;
    return a->buffer->space != b->buffer->space ? (int)a->buffer->space - (int)b->buffer->space
                                                : a->first - b->first;
}

static bool has_offset(const EntryPlan *plan, const Buffer *buffer) {
    return buffer->space == SPACE_LOCAL || buffer->space == SPACE_PROLOGUE ||
           (plan->is_placed && (buffer->space == SPACE_SCRATCH || buffer->space == SPACE_CACHE));
}

void check_overlaps(const Verifier *v) {
    Life *lives = NEW_ARRAY(v->compiler, Life, v->plan->buffers.count), *end = lives;
    FOR_EACH (buffer, v->plan->buffers)
        if (v->uses[(*buffer)->id].count && has_offset(v->plan, *buffer))
            *end++ = life_of(&v->uses[(*buffer)->id]);
    qsort(lives, (size_t)(end - lives), sizeof *lives, by_space_and_birth);
    for (const Life *a = lives; a < end; a++)
        for (const Life *b = a + 1;
             b < end && b->buffer->space == a->buffer->space && b->first <= a->last; b++)
            if (a->buffer->offset < buffer_end(b->buffer) &&
                b->buffer->offset < buffer_end(a->buffer))
                fail_plan(v, NULL, "%s and %s overlap while both are alive",
                          plan_buffer_name(v->compiler, a->buffer),
                          plan_buffer_name(v->compiler, b->buffer));
}
