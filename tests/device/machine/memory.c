/* Allocations. Each device allocation has a wide window of addresses to itself, so that a stray
 * access never lands in another. Pages are backed only once they are used. */
#include "tests/device/machine/machine.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { WINDOW_BITS = 36, PAGE_BYTES = 4096, POISON = 0xff };
enum { COPIES = 1 + 2 + 2 * 4 }; /* The data, two stamps for each word, and two for each byte. */
static const uint64_t FIRST_WINDOW = UINT64_C(1) << 60;
static const uint64_t SIZE_LIMIT = UINT64_C(1) << 34;
/* In the middle, and aligned no better than CUDA promises. */
static const uint64_t START_IN_WINDOW = (UINT64_C(1) << (WINDOW_BITS - 1)) + 256;

static bool map_region(Region *region, uint64_t size) {
    /* The odd extra keeps a word and its stamps out of each other's cache sets. */
    uint64_t capacity = (uint64_t)round_up((int64_t)size, PAGE_BYTES) + 1344;
    char *data = mmap(NULL, COPIES * capacity, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED)
        return false;
    region->data = data;
    region->size = size;
    region->capacity = capacity;
    region->shadow = (Shadow){(Stamp *)(data + capacity), (Stamp *)(data + 2 * capacity),
                              (Stamp *)(data + 3 * capacity), (Stamp *)(data + 7 * capacity)};
    return true;
}

static void append(Regions *regions, Region *region) {
    regions->items = make_room(regions->items, regions->count, &regions->capacity);
    regions->items[regions->count++] = region;
}

static uint64_t window_of(uint64_t address) {
    return (address - FIRST_WINDOW) >> WINDOW_BITS;
}

bool memory_is_device_address(uint64_t address) {
    return address >> 60 == FIRST_WINDOW >> 60;
}

uint64_t memory_next_address(const Machine *m) {
    return FIRST_WINDOW + (m->windows.count << WINDOW_BITS) + START_IN_WINDOW;
}

void memory_mark_initialised(const Region *region) {
    for (uint64_t word = 0; 4 * word < region->size; word++)
        region->shadow.writers[word] = STAMP_ANCIENT;
}

Region *memory_allocate(Machine *m, uint64_t size, int device, bool is_pinned) {
    Region mapped = {.space = SPACE_GLOBAL, .is_pinned = is_pinned, .device = device};
    if (size > SIZE_LIMIT || !map_region(&mapped, size))
        return NULL;
    Region *region = allocate_zeroed(sizeof *region);
    *region = mapped;
    region->address = is_pinned ? (uintptr_t)region->data : memory_next_address(m);
    append(is_pinned ? &m->pinned : &m->windows, region);
    if (is_pinned) {
        /* The host's own writes are not seen, so the poison has to do for a check. */
        memset(region->data, POISON, size);
        memory_mark_initialised(region);
    }
    return region;
}

void memory_free(Machine *m, Region *region) {
    if (!region->is_pinned)
        m->windows.items[window_of(region->address)] = NULL;
    for (size_t i = 0; i < m->pinned.count; i++)
        if (m->pinned.items[i] == region)
            m->pinned.items[i] = m->pinned.items[--m->pinned.count];
    munmap(region->data, COPIES * region->capacity);
    free(region);
}

bool memory_holds(const Region *region, uint64_t address, uint64_t bytes) {
    return region && bytes <= region->size && address - region->address <= region->size - bytes;
}

Region *memory_find(const Machine *m, uint64_t address) {
    if (window_of(address) < m->windows.count)
        return m->windows.items[window_of(address)];
    for (size_t i = 0; i < m->pinned.count; i++)
        if (memory_holds(m->pinned.items[i], address, 1))
            return m->pinned.items[i];
    return NULL;
}

bool memory_fail_outside(Machine *m, const Region *region, uint64_t address, uint64_t bytes) {
    static const char *const names[] = {[SPACE_GLOBAL] = "an allocation",
                                        [SPACE_SHARED] = "shared memory",
                                        [SPACE_LOCAL] = "local memory",
                                        [SPACE_PARAM] = "parameters"};
    const CUresult fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (!region && window_of(address) < m->windows.count)
        return machine_fail(m, fault, "access to freed memory at %#" PRIx64, address);
    if (!region)
        return machine_fail(m, fault, "access at %#" PRIx64 ", which is not device memory",
                            address);
    if (memory_holds(region, address, bytes))
        return machine_fail(m, fault, "access to the memory of another device or state space");
    return machine_fail(m, fault,
                        "out-of-bounds access of %" PRIu64 " bytes at offset %" PRId64
                        " of %s of %" PRIu64 " bytes",
                        bytes, (int64_t)(address - region->address), names[region->space],
                        region->size);
}

void memory_resize(Region *region, Space space, uint64_t start, uint64_t size) {
    if (size > region->capacity) {
        if (region->data)
            munmap(region->data, COPIES * region->capacity);
        if (!map_region(region, size))
            abort();
    }
    region->space = space;
    region->address = space_window(space) + start;
    region->size = size;
}

static void age(Stamp *stamp, Stamp aged) {
    if (*stamp != STAMP_NEVER) /* Writing to an unused page would give it memory. */
        *stamp = aged;
}

static void forget_region(const Region *region) {
    const Shadow *shadow = &region->shadow;
    for (uint64_t word = 0; word < region->capacity / 4; word++) {
        age(&shadow->readers[word], STAMP_NEVER);
        if (shadow->writers[word] != STAMP_SPLIT) {
            age(&shadow->writers[word], STAMP_ANCIENT);
            continue;
        }
        for (uint64_t byte = 4 * word; byte < 4 * word + 4; byte++) {
            age(&shadow->byte_writers[byte], STAMP_ANCIENT);
            age(&shadow->byte_readers[byte], STAMP_NEVER);
        }
    }
}

void memory_forget_history(Machine *m) {
    for (size_t i = 0; i < m->windows.count; i++)
        if (m->windows.items[i])
            forget_region(m->windows.items[i]);
    for (size_t i = 0; i < m->pinned.count; i++)
        forget_region(m->pinned.items[i]);
    forget_region(&m->static_shared);
    forget_region(&m->dynamic_shared);
    forget_region(&m->local);
}

void *memory_access(Machine *m, uint64_t address, uint64_t bytes, bool is_write) {
    Region *region = memory_find(m, address);
    if (!memory_holds(region, address, bytes)) {
        memory_fail_outside(m, region, address, bytes);
        return NULL;
    }
    uint64_t offset = address - region->address;
    Access access = {is_write ? ACCESS_WRITE : ACCESS_READ, m->timeline.block, m->timeline.block};
    region->range_writes += is_write;
    return shadow_access(m, region, offset, bytes, access) ? region->data + offset : NULL;
}
