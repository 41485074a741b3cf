#include "codegen/c/portable.h"

/* Everything shares tiles, and a tile is one row, so that a batch or a convolution's patches take
 * the memory of one row. */
static const Candidate candidate = {{"portable", .tile_weights = UNLIMITED,
                                     .loop_weights = UNLIMITED, .library_work = UNLIMITED,
                                     .shortest_piece = 192, /* Long sums keep their accuracy. */
                                     .members_as_rows = UNLIMITED, .members_apart = UNLIMITED}};

static int64_t one_row(Compiler *c, const Target *target, const Schedule *schedule,
                       const Task *task, int64_t local_bytes_per_row) {
    (void)c, (void)target, (void)schedule, (void)task, (void)local_bytes_per_row;
    return 1;
}

const Target portable_target = {.device = ON_CPU,
                                .candidates = &candidate,
                                .candidate_count = 1,
                                .local_bytes = UNLIMITED,
                                .longest_run = 192, /* As for long sums. */
                                .tile_rows = one_row};
