/* What goes on beside a thread until it waits: its asynchronous copies, and the kernel ahead. */
#include "tests/device/machine/warp.h"

#include <stdlib.h>

void warp_start_copies(Warp *warp, const Region *region, const uint64_t *offsets, unsigned bytes,
                       LaneMask lanes) {
    warp->block->launch->counters->async_copies++;
    FOR_LANES (lane, lanes) {
        Copies *copies = &warp->copies[lane];
        for (uint64_t at = offsets[lane]; at < offsets[lane] + bytes; at += 4) {
            Stamp *writer = &region->shadow.writers[at / 4];
            *writer = STAMP_IN_FLIGHT;
            copies->items = make_room(copies->items, copies->count, &copies->capacity);
            copies->items[copies->count++] = writer;
        }
    }
}

/* The words count as written now, so other threads still need a barrier. */
void warp_finish_copies(Warp *warp, LaneMask lanes) {
    FOR_LANES (lane, lanes)
        for (Copies *copies = &warp->copies[lane]; copies->count > 0;)
            *copies->items[--copies->count] = warp->barrier + warp->first_thread + lane;
}

bool warp_has_awaited(Warp *warp, LaneMask lanes, const char *deed) {
    if (!(lanes & warp->early))
        return true;
    machine_fail(warp->block->machine, CUDA_ERROR_LAUNCH_FAILED, "%s before griddepcontrol.wait",
                 deed);
    return blame(warp, first_lane(lanes & warp->early));
}

bool warp_may_exit(Warp *warp, LaneMask lanes) {
    FOR_LANES (lane, lanes) {
        if (warp->copies[lane].count > 0) {
            machine_fail(warp->block->machine, CUDA_ERROR_LAUNCH_FAILED,
                         "exit with a copy in flight");
            return blame(warp, lane);
        }
    }
    return warp_has_awaited(warp, lanes, "exit");
}

void warp_release(Warp *warp) {
    for (int lane = 0; lane < LANES; lane++)
        free(warp->copies[lane].items);
}
