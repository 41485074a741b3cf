#include "tests/device/machine/timeline.h"

#include <stdio.h>
#include <string.h>

enum { TICK_LIMIT = UINT32_MAX / STAMP_TICK - 1 };

static Stamp stamp_at(const Timeline *timeline, uint64_t time) {
    return (Stamp)(time > timeline->origin ? time - timeline->origin : 1) * STAMP_TICK;
}

static uint64_t time_of(const Timeline *timeline, Stamp stamp) {
    return timeline->origin + stamp / STAMP_TICK;
}

static void add_span(Unordered *set, uint64_t start, uint64_t end) {
    if (start >= end)
        return;
    if (set->count == UNORDERED_SPANS)
        memmove(set->spans, set->spans + 1, (size_t)--set->count * sizeof *set->spans);
    set->spans[set->count].start = start;
    set->spans[set->count++].end = end;
}

Unordered unordered_from_now(const Timeline *timeline) {
    return (Unordered){1, {{timeline->now + 1, UINT64_MAX}}};
}

void unordered_intersect(Unordered *set, const Unordered *other) {
    Unordered both = {0};
    for (int i = 0; i < set->count; i++) {
        for (int j = 0; j < other->count; j++) {
            uint64_t start = set->spans[i].start, end = set->spans[i].end;
            add_span(&both, start > other->spans[j].start ? start : other->spans[j].start,
                     end < other->spans[j].end ? end : other->spans[j].end);
        }
    }
    *set = both;
}

Stamp timeline_now(const Timeline *timeline) {
    return stamp_at(timeline, timeline->now);
}

Stamp timeline_tick(Timeline *timeline) {
    return stamp_at(timeline, ++timeline->now);
}

void timeline_begin_task(Timeline *timeline, const char *name, const Unordered *unordered) {
    timeline->previous_task = timeline->task;
    timeline->task = timeline->block = timeline->barrier = timeline_tick(timeline);
    timeline->settled_before = timeline->task;
    timeline->unordered = *unordered;
    timeline->ordered_before = stamp_at(timeline, unordered->spans[0].start);
    uint64_t slot = timeline->task_count++ % RECENT_TASKS;
    timeline->recent[slot].start = timeline->now;
    snprintf(timeline->recent[slot].name, TASK_NAME_BYTES, "%s", name);
}

Unordered timeline_end_task(const Timeline *timeline) {
    uint64_t start = timeline->recent[(timeline->task_count - 1) % RECENT_TASKS].start;
    Unordered after = timeline->unordered, others = {0};
    add_span(&others, 0, start);
    add_span(&others, timeline->now + 1, UINT64_MAX);
    unordered_intersect(&after, &others);
    return after;
}

bool timeline_is_unordered(const Timeline *timeline, Stamp stamp) {
    uint64_t time = time_of(timeline, stamp);
    for (int i = 0; i < timeline->unordered.count && stamp >= timeline->ordered_before; i++)
        if (timeline->unordered.spans[i].start <= time && time < timeline->unordered.spans[i].end)
            return true;
    return false;
}

const char *timeline_task_name(const Timeline *timeline, Stamp stamp) {
    for (uint64_t age = 1; age <= RECENT_TASKS && age <= timeline->task_count; age++) {
        uint64_t slot = (timeline->task_count - age) % RECENT_TASKS;
        if (timeline->recent[slot].start <= time_of(timeline, stamp))
            return timeline->recent[slot].name;
    }
    return "an earlier task";
}

bool timeline_needs_restart(const Timeline *timeline) {
    return timeline->now - timeline->origin > TICK_LIMIT / 2;
}

bool timeline_is_exhausted(const Timeline *timeline) {
    return timeline->now - timeline->origin >= TICK_LIMIT;
}

void timeline_restart(Timeline *timeline) {
    timeline->origin = timeline->now - 1;
    timeline->ordered_before = timeline->task = timeline->block = timeline->barrier = STAMP_TICK;
    timeline->previous_task = timeline->settled_before = STAMP_TICK;
}
