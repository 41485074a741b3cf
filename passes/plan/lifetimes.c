#include "passes/plan/lifetimes.h"

#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

void note_use(Lifetimes *lifetimes, Buffer *buffer) {
    int *position = &lifetimes->positions[buffer->id];
    if (!*position) {
        int64_t bytes = buffer->elements * dtype_bytes(buffer->dtype);
        PUSH(lifetimes->compiler, lifetimes->items, (Lifetime){buffer, lifetimes->now, 0, bytes});
        *position = lifetimes->items.count;
    }
    lifetimes->items.items[*position - 1].last = lifetimes->now;
}

void note_loop_end(Lifetimes *lifetimes, int start) {
    FOR_EACH (item, lifetimes->items)
        if (item->first <= start && item->last > start)
            item->last = lifetimes->now;
}

void note_stacked(Kernel *kernel, int64_t repeats, void *lifetimes) {
    (void)repeats;
    FOR_EACH (access, kernel->accesses)
        for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
            if (access->buffer && access->loop_strides[depth])
                note_use(lifetimes, access->buffer);
}

void lifetimes_clear(Lifetimes *lifetimes) {
    FOR_EACH (item, lifetimes->items)
        lifetimes->positions[item->buffer->id] = 0;
    lifetimes->items.count = 0;
}

typedef struct {
    int64_t start, end;
} Gap;

/* The free parts of a space, in order. The last one has no end. */
typedef VEC(Gap) Gaps;

static void remove_gap(Gaps *gaps, int place) {
    memmove(&gaps->items[place], &gaps->items[place + 1],
            (size_t)(--gaps->count - place) * sizeof(Gap));
}

static int64_t take_first_fit(Gaps *gaps, int64_t bytes) {
    Gap *gap = gaps->items;
    while (gap->end - gap->start < bytes)
        gap++;
    int64_t offset = gap->start;
    gap->start += bytes;
    if (gap->start == gap->end)
        remove_gap(gaps, (int)(gap - gaps->items));
    return offset;
}

static void give_back(Compiler *c, Gaps *gaps, Gap freed) {
    int next = 0; /* The first gap above it. */
    for (int high = gaps->count - 1; next < high;) {
        int middle = (next + high) / 2;
        if (gaps->items[middle].start < freed.start)
            next = middle + 1;
        else
            high = middle;
    }
    if (next > 0 && gaps->items[next - 1].end == freed.start) {
        freed.start = gaps->items[--next].start;
        remove_gap(gaps, next);
    }
    if (gaps->items[next].start == freed.end) {
        gaps->items[next].start = freed.start;
        return;
    }
    PUSH(c, *gaps, freed);
    memmove(&gaps->items[next + 1], &gaps->items[next],
            (size_t)(gaps->count - 1 - next) * sizeof(Gap));
    gaps->items[next] = freed;
}

static int by_last_use(const void *a, const void *b) {
    return (*(const Lifetime *const *)a)->last - (*(const Lifetime *const *)b)->last;
}

int64_t assign_offsets(const Lifetimes *lifetimes, int64_t alignment) {
    Compiler *c = lifetimes->compiler;
    const Lifetime **dying = NEW_ARRAY(c, const Lifetime *, lifetimes->items.count);
    size_t count = 0;
    FOR_EACH (item, lifetimes->items)
        if (item->bytes)
            dying[count++] = item;
    qsort(dying, count, sizeof *dying, by_last_use);
    Gaps gaps = {0};
    PUSH(c, gaps, (Gap){0, INT64_MAX});
    int64_t size = 0;
    FOR_EACH (item, lifetimes->items) {
        if (!item->bytes)
            continue;
        for (; (*dying)->last < item->first; dying++) {
            int64_t offset = (*dying)->buffer->offset;
            give_back(c, &gaps, (Gap){offset, offset + round_up((*dying)->bytes, alignment)});
        }
        item->buffer->offset = take_first_fit(&gaps, round_up(item->bytes, alignment));
        size = max_i64(size, item->buffer->offset + round_up(item->bytes, alignment));
    }
    return size;
}
