/* Fixes the offsets of scratch and cache. The tasks of a stage run at once, so a stage is the unit
 * of time. */
#include "passes/plan/context.h"

#include "base/numbers.h"
#include "passes/plan/lifetimes.h"

enum { CACHE_LINE_PAIR = 128 }; /* What a CPU fetches together, so two threads must not share it. */

/* Buffers of such sizes, end to end, would have each index in the same set of a CPU's caches. */
enum { ROUND_BYTES = 16 << 10, SKEW_BYTES = 5 * CACHE_LINE_PAIR };

static void note_buffer(Buffer *buffer, bool writes, void *lifetimes) {
    (void)writes;
    note_use(lifetimes, buffer);
}

static void note_steps(Lifetimes *lifetimes, const Steps *steps) {
    FOR_EACH (step, *steps)
        step_visit_buffers(*step, note_buffer, lifetimes);
}

static void note_stages(Lifetimes *lifetimes, const Stages *stages) {
    FOR_EACH (item, *stages) {
        const Stage *stage = *item;
        int start = ++lifetimes->now;
        if (stage->prologue)
            note_steps(lifetimes, &stage->prologue->steps);
        FOR_EACH (task, stage->tasks)
            note_steps(lifetimes, &(*task)->steps);
        if (stage->kind == STAGE_RANK_SUM)
            note_use(lifetimes, stage->summed);
        if (stage->kind == STAGE_LOOP)
            stages_visit(&stage->bodies[0], note_stacked, lifetimes);
        if (stage->kind == STAGE_IF)
            note_use(lifetimes, stage->control.condition.buffer);
        for (int i = 0; i < COUNT(stage->bodies); i++)
            note_stages(lifetimes, &stage->bodies[i]);
        /* A back end may test the condition again in each stage of the branch. */
        if (stage->kind == STAGE_IF)
            note_use(lifetimes, stage->control.condition.buffer);
        if (stage->kind == STAGE_LOOP)
            note_loop_end(lifetimes, start);
    }
}

static int64_t place_scratch(Planner *p) {
    Lifetimes lifetimes = {p->compiler,
                           .positions = NEW_ARRAY(p->compiler, int, p->plan->buffers.count)};
    note_stages(&lifetimes, &p->plan->stages);
    FOR_EACH (item, lifetimes.items)
        if (item->buffer->space != SPACE_SCRATCH)
            item->bytes = 0;
        else if (p->target->device == ON_CPU && item->bytes % ROUND_BYTES == 0)
            item->bytes += SKEW_BYTES;
    return assign_offsets(&lifetimes, CACHE_LINE_PAIR);
}

static int64_t place_cache(Planner *p) {
    int64_t size = 0;
    FOR_EACH (item, p->plan->buffers) {
        Buffer *buffer = *item;
        if (buffer->space != SPACE_CACHE)
            continue;
        buffer->offset = size;
        size += round_up(buffer->elements * dtype_bytes(buffer->dtype), CACHE_LINE_PAIR);
    }
    return size;
}

void place_buffers(Planner *p) {
    p->plan->scratch_bytes = place_scratch(p);
    p->plan->cache_bytes = place_cache(p);
    p->plan->is_placed = true;
}
