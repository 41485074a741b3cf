/* The running block and its warps. */
#ifndef POLC_TESTS_DEVICE_MACHINE_WARP_H
#define POLC_TESTS_DEVICE_MACHINE_WARP_H

#include "tests/device/machine/machine.h"

enum { FRAME_ALIGNMENT = 16 };

typedef uint32_t LaneMask;
#define ALL_LANES UINT32_MAX
#define FOR_LANES(lane, mask)                                                                      \
    for (LaneMask rest_ = (mask), lane; rest_ && ((lane) = __builtin_ctz(rest_), true);            \
         rest_ &= rest_ - 1)

typedef struct {
    Machine *machine;
    const Launch *launch;
    Region parameters;
    unsigned index[3];
    unsigned faulting_thread;
    int faulting_line;
} Block;

/* Lanes that are at the same instruction. */
typedef struct {
    const Instruction *next;
    LaneMask lanes;
    bool is_waiting; /* For other lanes to reach it. */
} Path;

/* The stamps of the words that a lane's asynchronous copies are filling. */
typedef struct {
    Stamp **items;
    size_t count, capacity;
} Copies;

typedef struct {
    Banks banks;
    Block *block;
    unsigned first_thread;
    LaneMask existing, running; /* The second lacks those that have exited. */
    LaneMask early;             /* Have not yet waited for a kernel that they overlap. */
    Stamp barrier;              /* The last of the block's or of its own. */
    int path_count;
    Path paths[LANES];
    Copies copies[LANES];
} Warp;

typedef enum { WARP_EXITED, WARP_AT_BARRIER, WARP_FAULTED } WarpStop;

static inline unsigned first_lane(LaneMask lanes) {
    return (unsigned)__builtin_ctz(lanes);
}

/* Blames a lane for the machine's fault, and returns false. */
static inline bool blame(Warp *warp, unsigned lane) {
    warp->block->faulting_thread = warp->first_thread + lane;
    return false;
}

static inline void write_lanes(uint32_t *restrict row, const uint32_t *restrict values,
                               LaneMask lanes) {
#pragma omp simd
    for (unsigned lane = 0; lane < LANES; lane++)
        row[lane] = lanes & 1U << lane ? values[lane] : row[lane];
}

static inline LaneMask true_lanes(const uint32_t *predicates) {
    LaneMask lanes = 0;
#pragma omp simd reduction(| : lanes)
    for (unsigned lane = 0; lane < LANES; lane++)
        lanes |= (predicates[lane] & 1) << lane;
    return lanes;
}

/* warp.c: at a barrier the warp has one path, which has passed it. */
WarpStop warp_run(Warp *warp);

/* access.c */
bool warp_access(Warp *warp, const Instruction *instruction, LaneMask lanes);

/* async.c */
/* Bars all use of what the lanes have just stored, until they wait for it. */
void warp_start_copies(Warp *warp, const Region *region, const uint64_t *offsets, unsigned bytes,
                       LaneMask lanes);
void warp_finish_copies(Warp *warp, LaneMask lanes);
/* Fails if one of the lanes comes to `deed` before it has waited for the kernel ahead. */
bool warp_has_awaited(Warp *warp, LaneMask lanes, const char *deed);
/* Fails if one of the lanes has something left to wait for. */
bool warp_may_exit(Warp *warp, LaneMask lanes);
void warp_release(Warp *warp);

/* exchange.c */
bool warp_shuffle(Warp *warp, const Instruction *instruction, LaneMask lanes);
void warp_vote(Warp *warp, const Instruction *instruction, LaneMask lanes);
void warp_multiply(Warp *warp, const Instruction *instruction);

/* traffic.c */
void count_traffic(TestGpuKernelCounters *counters, const Instruction *instruction, Space space,
                   const uint64_t *offsets, LaneMask lanes);

#endif
