/* Counts what a warp's access would cost a card: sectors in global memory, and wavefronts in the
 * 32 banks of shared memory. */
#include "tests/device/machine/warp.h"

#include "base/numbers.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

/* Of the lanes that use one aligned unit of memory, keeps the first. */
static LaneMask distinct_lanes(const uint64_t *offsets, LaneMask lanes, int unit_bytes) {
    uint32_t units[LANES], is_repeat[LANES] = {0};
    for (int lane = 0; lane < LANES; lane++)
        units[lane] = (uint32_t)(offsets[lane] >> __builtin_ctz((unsigned)unit_bytes));
    FOR_LANES (first, lanes)
        for (unsigned lane = 0; lane < LANES; lane++)
            is_repeat[lane] |= (lane > first) & (units[lane] == units[first]);
    return lanes & ~true_lanes(is_repeat);
}

/* A bank serves one word in a wavefront, to any number of lanes. Aligned accesses of one size
 * share all of their banks or none. */
static int wavefronts(const uint64_t *offsets, LaneMask lanes, int bytes) {
    uint8_t depths[BANKS] = {0};
    int deepest = 0;
    FOR_LANES (lane, distinct_lanes(offsets, lanes, bytes))
        deepest = (int)max_i64(deepest, ++depths[offsets[lane] / BANK_BYTES % BANKS]);
    return deepest;
}

/* Accesses of 8 bytes are served to half a warp at a time, and those of 16 to a quarter. */
static void count_shared(TestGpuKernelCounters *counters, const uint64_t *offsets, LaneMask lanes,
                         int bytes) {
    int width = BANKS * BANK_BYTES / bytes;
    counters->shared_requests++;
    for (int first = 0; first < LANES; first += width) {
        LaneMask phase = lanes & ALL_LANES >> (LANES - width) << first;
        int count = wavefronts(offsets, phase, bytes);
        counters->shared_wavefronts += count;
        counters->shared_bank_conflicts += max_i64(count - 1, 0);
    }
}

void count_traffic(TestGpuKernelCounters *counters, const Instruction *instruction, Space space,
                   const uint64_t *offsets, LaneMask lanes) {
    int bytes = instruction->element_bytes * instruction->element_count;
    if (space == SPACE_SHARED)
        count_shared(counters, offsets, lanes, (int)max_i64(bytes, BANK_BYTES));
    if (space != SPACE_GLOBAL)
        return;
    int sectors = __builtin_popcount(distinct_lanes(offsets, lanes, SECTOR_BYTES));
    int64_t ideal =
        ceil_div(__builtin_popcount(distinct_lanes(offsets, lanes, bytes)) * bytes, SECTOR_BYTES);
    if (instruction->action == DO_LOAD) {
        counters->global_load_requests++;
        counters->global_load_sectors += sectors;
        counters->global_load_ideal_sectors += ideal;
    } else {
        counters->global_store_requests++;
        counters->global_store_sectors += sectors;
        counters->global_store_ideal_sectors += ideal;
    }
}
