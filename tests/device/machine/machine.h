/* The simulated hardware: its memory, the checks on every access, and the running of kernels. */
#ifndef POLC_TESTS_DEVICE_MACHINE_MACHINE_H
#define POLC_TESTS_DEVICE_MACHINE_MACHINE_H

#include "tests/device/control.h"
#include "tests/device/machine/timeline.h"
#include "tests/device/ptx/program.h"

#include <cuda.h>

enum { MESSAGE_BYTES = 768, MAX_BLOCK_THREADS = 1024 };

/* The last write and the reads since, for each word. A word that is used a byte at a time has
 * STAMP_SPLIT as its writer, and stamps for each byte. */
typedef struct {
    Stamp *writers, *readers, *byte_writers, *byte_readers;
} Shadow;
#define STAMP_SPLIT UINT32_MAX
/* The writer of a word that an asynchronous copy is filling. */
#define STAMP_IN_FLIGHT (UINT32_MAX - 1)

/* Memory at consecutive generic addresses. The host cannot reach a device address. */
typedef struct {
    uint64_t address, size, capacity;
    char *data;
    Shadow shadow;
    Space space;
    bool is_pinned;
    int device;
    uint64_t range_writes; /* By copies and libraries. */
} Region;

typedef struct {
    Region **items;
    size_t count, capacity;
} Regions;

typedef struct {
    Timeline timeline;
    Regions windows; /* Device allocations by address, NULL once freed. None is used twice. */
    Regions pinned;
    Region static_shared, dynamic_shared, local;
    int device; /* On which the running task is. */
    uint64_t random_state;
    bool counts_traffic;
    CUresult fault;
    char fault_message[MESSAGE_BYTES];
} Machine;

typedef struct {
    const PtxKernel *kernel;
    unsigned grid[3], block[3], dynamic_shared_bytes;
    char *parameters;
    TestGpuKernelCounters *counters;
    bool starts_early; /* On a card, before the task ahead of it has ended. */
} Launch;

/* machine.c */
/* Records the fault, and returns false. */
bool machine_fail(Machine *m, CUresult fault, const char *format, ...) PRINTF(3, 4);
/* Adds to the fault's message. */
void machine_explain(Machine *m, const char *format, ...) PRINTF(2, 3);
uint64_t machine_random(Machine *m, uint64_t bound);
void machine_begin_task(Machine *m, const char *name, int device, const Unordered *unordered);
void machine_begin_block(Machine *m);
/* Ends the process if the host has no memory left, which no test expects. */
__attribute__((returns_nonnull)) void *allocate_zeroed(size_t bytes);
/* Returns the array of pointers, with room for one more than `count`. */
__attribute__((returns_nonnull)) void *make_room(void *items, size_t count, size_t *capacity);

/* memory.c */
uint64_t memory_next_address(const Machine *m);
/* NULL if there is no room. */
Region *memory_allocate(Machine *m, uint64_t size, int device, bool is_pinned);
void memory_mark_initialised(const Region *region);
void memory_free(Machine *m, Region *region);
/* The allocation that `address` lies in or, if it is a device address, near; else NULL. */
Region *memory_find(const Machine *m, uint64_t address);
bool memory_holds(const Region *region, uint64_t address, uint64_t bytes);
bool memory_is_device_address(uint64_t address);
/* Says why the access does not lie in `region`, which may be NULL, and returns false. */
bool memory_fail_outside(Machine *m, const Region *region, uint64_t address, uint64_t bytes);
/* Gives memory that a block has to itself a new size. */
void memory_resize(Region *region, Space space, uint64_t start, uint64_t size);
void memory_forget_history(Machine *m);
/* A checked access by a copy or a library. NULL after a fault. */
void *memory_access(Machine *m, uint64_t address, uint64_t bytes, bool is_write);

/* shadow.c */
typedef enum { ACCESS_READ, ACCESS_READ_ONLY, ACCESS_WRITE, ACCESS_ATOMIC } AccessKind;

typedef struct {
    AccessKind kind;
    Stamp stamp;
    Stamp warp_barrier; /* The accessing warp's last, or its block's. */
} Access;

/* Checks an access against the earlier ones, and records it. */
bool shadow_access(Machine *m, Region *region, uint64_t offset, uint64_t bytes, Access access);

/* block.c */
bool machine_launch(Machine *m, const Launch *launch);

#endif
