#include "passes/plan/lifetimes.h"

#include "base/numbers.h"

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

int64_t assign_offsets(const Lifetimes *lifetimes, int64_t alignment) {
    const Lifetime **live =
        NEW_ARRAY(lifetimes->compiler, const Lifetime *, lifetimes->items.count);
    int live_count = 0; /* They are kept in the order of their offsets. */
    int64_t size = 0;
    FOR_EACH (item, lifetimes->items) {
        if (!item->bytes)
            continue;
        int kept = 0;
        for (int i = 0; i < live_count; i++)
            if (live[i]->last >= item->first)
                live[kept++] = live[i];
        int slot = 0;
        int64_t offset = 0;
        for (; slot < kept && offset + item->bytes > live[slot]->buffer->offset; slot++)
            offset = round_up(live[slot]->buffer->offset + live[slot]->bytes, alignment);
        memmove(&live[slot + 1], &live[slot], (size_t)(kept - slot) * sizeof *live);
        live[slot] = item;
        live_count = kept + 1;
        item->buffer->offset = offset;
        size = max_i64(size, round_up(offset + item->bytes, alignment));
    }
    return size;
}
