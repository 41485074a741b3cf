/* Judges an access by the stamps that earlier ones left. This is the whole rule, a word or a byte
 * at a time; access.c has a faster test for the usual cases, and comes here when that fails. */
#include "tests/device/machine/machine.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    Machine *machine;
    const Region *region;
    Access access;
    uint64_t offset; /* Of the word or byte in hand. */
} Check;

static unsigned thread_of(Stamp stamp) {
    return stamp & STAMP_THREAD;
}

static bool fail(const Check *check, const char *problem, const char *detail) {
    static const char *const spaces[] = {
        [SPACE_GLOBAL] = "global", [SPACE_SHARED] = "shared", [SPACE_LOCAL] = "local"};
    const Region *region = check->region;
    return machine_fail(check->machine, CUDA_ERROR_LAUNCH_FAILED,
                        "%s: %s of %s memory at offset %" PRIu64 " of %" PRIu64 " bytes%s", problem,
                        check->access.kind >= ACCESS_WRITE ? "write" : "read",
                        spaces[region->space], check->offset, region->size, detail);
}

/* A block finds its shared and local memory unused, whatever earlier blocks left there. */
static Stamp oldest_relevant(const Check *check) {
    return check->region->space == SPACE_GLOBAL ? STAMP_ANCIENT : check->machine->timeline.block;
}

static bool is_ordered_in_block(const Check *check, Stamp earlier) {
    Stamp own = check->access.stamp;
    if (earlier < check->machine->timeline.barrier)
        return true;
    if (thread_of(earlier) / LANES != thread_of(own) / LANES)
        return false;
    return earlier < check->access.warp_barrier || earlier == own;
}

/* Whether an earlier access, which conflicts with this one, is ordered before it. */
static bool follows(const Check *check, Stamp earlier, const char *verb) {
    const Timeline *timeline = &check->machine->timeline;
    char detail[2 * TASK_NAME_BYTES];
    if (earlier < oldest_relevant(check))
        return true;
    if (earlier < timeline->task) {
        if (!timeline_is_unordered(timeline, earlier))
            return true;
        snprintf(detail, sizeof detail, ", %s by %s", verb, timeline_task_name(timeline, earlier));
        return fail(check, "conflict between unordered tasks", detail);
    }
    if (earlier < timeline->block && earlier < timeline->task + STAMP_TICK)
        return fail(check, "conflict with a read-only load", ", which ld.global.nc has read");
    if (earlier >= timeline->block && is_ordered_in_block(check, earlier))
        return true;
    if (earlier < timeline->block) {
        snprintf(detail, sizeof detail, ", %s by another block", verb);
        return fail(check, "conflict between blocks", detail);
    }
    snprintf(detail, sizeof detail, ", %s by thread %u%s with no barrier since", verb,
             thread_of(earlier), earlier & STAMP_MANY ? " and others" : "");
    return fail(check, "race", detail);
}

/* Of the reads since the last write, the stamp keeps the one that a write would meet first. */
static Stamp add_reader(const Check *check, Stamp earlier) {
    const Timeline *timeline = &check->machine->timeline;
    Stamp own = check->access.stamp;
    if (check->access.kind == ACCESS_READ_ONLY)
        return timeline->task;
    if (earlier < oldest_relevant(check) || earlier < timeline->task ||
        (earlier >= timeline->block && is_ordered_in_block(check, earlier)))
        return own;
    return earlier | STAMP_MANY;
}

static bool check_cell(const Check *check, Stamp *writer, Stamp *reader) {
    const Timeline *timeline = &check->machine->timeline;
    AccessKind kind = check->access.kind;
    if (*writer == STAMP_IN_FLIGHT)
        return fail(check, "copy in flight", ", before the wait for its cp.async");
    if (kind != ACCESS_WRITE && *writer < oldest_relevant(check))
        return fail(check, "uninitialised", "");
    if (kind == ACCESS_READ_ONLY && *writer >= timeline->task)
        return fail(check, "conflict with a read-only load", ", which this kernel has written");
    if (kind == ACCESS_READ_ONLY && *writer >= timeline->settled_before)
        return fail(check, "conflict with a read-only load",
                    ", which the overlapped kernel has written");
    bool joins_atomics = kind == ACCESS_ATOMIC && (*writer & STAMP_MANY);
    if (!joins_atomics && !follows(check, *writer, "written"))
        return false;
    if (kind < ACCESS_WRITE) {
        *reader = add_reader(check, *reader);
        return true;
    }
    if (!follows(check, *reader, "read"))
        return false;
    if (!joins_atomics || *writer < timeline->task || *writer >= timeline->block)
        *writer = check->access.stamp | (kind == ACCESS_ATOMIC ? STAMP_MANY : 0);
    return true;
}

static void split(const Shadow *shadow, uint64_t word) {
    for (uint64_t byte = 4 * word; byte < 4 * word + 4; byte++) {
        shadow->byte_writers[byte] = shadow->writers[word];
        shadow->byte_readers[byte] = shadow->readers[word];
    }
    shadow->writers[word] = STAMP_SPLIT;
}

static bool check_word(Check *check, uint64_t end) {
    const Shadow *shadow = &check->region->shadow;
    uint64_t word = check->offset / 4, word_end = 4 * word + 4;
    bool is_whole = check->offset % 4 == 0 && word_end <= end;
    if (shadow->writers[word] != STAMP_SPLIT) {
        if (is_whole)
            return check_cell(check, &shadow->writers[word], &shadow->readers[word]);
        split(shadow, word);
    }
    for (; check->offset < end && check->offset < word_end; check->offset++)
        if (!check_cell(check, &shadow->byte_writers[check->offset],
                        &shadow->byte_readers[check->offset]))
            return false;
    if (is_whole && check->access.kind == ACCESS_WRITE)
        shadow->writers[word] = check->access.stamp;
    return true;
}

bool shadow_access(Machine *m, Region *region, uint64_t offset, uint64_t bytes, Access access) {
    for (uint64_t at = offset; at < offset + bytes; at = at / 4 * 4 + 4)
        if (!check_word(&(Check){m, region, access, at}, offset + bytes))
            return false;
    return true;
}
