/* Which accesses are ordered before which.
 *
 * Tasks (kernels, copies, library calls) run one at a time, as do a kernel's blocks, and the clock
 * ticks as each begins and at each barrier. So each of them covers one span of time, and a stamp
 * of the time and the thread is all that a word needs to remember about an access. */
#ifndef POLC_TESTS_DEVICE_MACHINE_TIMELINE_H
#define POLC_TESTS_DEVICE_MACHINE_TIMELINE_H

#include <stdbool.h>
#include <stdint.h>

typedef uint32_t Stamp;
enum {
    STAMP_NEVER = 0,
    STAMP_ANCIENT = 1, /* Before all that may still run. */
    STAMP_THREAD = 0x3ff,
    STAMP_MANY = 0x400, /* Read by several threads, or written atomically. */
    STAMP_TICK = 0x800,
};

enum { UNORDERED_SPANS = 8, RECENT_TASKS = 64, TASK_NAME_BYTES = 96 };

/* The times whose accesses are not ordered before a task, earliest first. The last span has no
 * end. When there are too many spans, the earliest are taken as ordered. */
typedef struct {
    int count;
    struct {
        uint64_t start, end;
    } spans[UNORDERED_SPANS];
} Unordered;

typedef struct {
    uint64_t now, origin;       /* Stamps count ticks from the origin. */
    Unordered unordered;        /* With the running task. */
    Stamp ordered_before;       /* All earlier stamps are ordered before the running task. */
    Stamp task, block, barrier; /* When each of the running ones began. */
    Stamp previous_task;
    Stamp settled_before; /* The running task cannot overlap a write with an earlier stamp. */
    struct {
        uint64_t start;
        char name[TASK_NAME_BYTES];
    } recent[RECENT_TASKS];
    uint64_t task_count;
} Timeline;

/* What is unordered with a task that is issued now, until it is made to wait for others. */
Unordered unordered_from_now(const Timeline *timeline);
void unordered_intersect(Unordered *set, const Unordered *other);

Stamp timeline_now(const Timeline *timeline);
Stamp timeline_tick(Timeline *timeline);
void timeline_begin_task(Timeline *timeline, const char *name, const Unordered *unordered);
/* What is unordered with a task that waits only for the one that has just run. */
Unordered timeline_end_task(const Timeline *timeline);
/* Whether an earlier task's stamp is unordered with the running task. */
bool timeline_is_unordered(const Timeline *timeline, Stamp stamp);
const char *timeline_task_name(const Timeline *timeline, Stamp stamp);

/* Stamps are short, so they run out. Before a restart, all in use must become STAMP_ANCIENT. */
bool timeline_needs_restart(const Timeline *timeline);
bool timeline_is_exhausted(const Timeline *timeline);
void timeline_restart(Timeline *timeline);

#endif
