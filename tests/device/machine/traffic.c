/* Counts what a warp's access would cost a card: sectors in global memory, and wavefronts in the
 * 32 banks of shared memory. */
#include "tests/device/machine/warp.h"

#include "base/numbers.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

/* Lists the distinct values of offset / unit, and returns how many there are. */
static int distinct_units(const uint64_t *offsets, LaneMask lanes, uint64_t unit, uint64_t *out) {
    int count = 0;
    FOR_LANES (lane, lanes) {
        out[count] = offsets[lane] / unit;
        int first = 0;
        while (out[first] != out[count])
            first++;
        count += first == count;
    }
    return count;
}

/* A bank serves one word in a wavefront, to any number of lanes. Aligned accesses of one size
 * share all of their banks or none. */
static int wavefronts(const uint64_t *offsets, LaneMask lanes, int bytes) {
    uint64_t units[LANES];
    int depths[BANKS] = {0}, deepest = 0;
    int count = distinct_units(offsets, lanes, (uint64_t)bytes, units);
    for (int i = 0; i < count; i++)
        deepest = (int)max_i64(deepest, ++depths[units[i] % (BANKS * BANK_BYTES / bytes)]);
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
    uint64_t units[LANES];
    int sectors = distinct_units(offsets, lanes, SECTOR_BYTES, units);
    int64_t ideal =
        ceil_div(distinct_units(offsets, lanes, (uint64_t)bytes, units) * bytes, SECTOR_BYTES);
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
