#include "tests/device/machine/machine.h"

#include "base/numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool machine_fail(Machine *m, CUresult fault, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(m->fault_message, sizeof m->fault_message, format, arguments);
    va_end(arguments);
    m->fault = fault;
    return false;
}

void machine_explain(Machine *m, const char *format, ...) {
    size_t length = strlen(m->fault_message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(m->fault_message + length, sizeof m->fault_message - length, format, arguments);
    va_end(arguments);
}

uint64_t machine_random(Machine *m, uint64_t bound) {
    m->random_state += HASH_START;
    return hash_int(hash_int(m->random_state, 0), 0) % bound;
}

static void keep_stamps_available(Machine *m) {
    if (timeline_needs_restart(&m->timeline)) {
        memory_forget_history(m);
        timeline_restart(&m->timeline);
    }
}

void machine_begin_task(Machine *m, const char *name, int device, const Unordered *unordered) {
    keep_stamps_available(m);
    m->device = device;
    timeline_begin_task(&m->timeline, name, unordered);
}

void machine_begin_block(Machine *m) {
    keep_stamps_available(m);
    m->timeline.block = m->timeline.barrier = timeline_tick(&m->timeline);
}

void *allocate_zeroed(size_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory) {
        fputs("test GPU: the host is out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *make_room(void *items, size_t count, size_t *capacity) {
    if (count < *capacity)
        return items;
    *capacity = 2 * count + 16;
    void *grown = allocate_zeroed(*capacity * sizeof(void *));
    if (count > 0)
        memcpy(grown, items, count * sizeof(void *));
    free(items);
    return grown;
}
