/* Decides, once, which thread owns which tiles of each stage. */
#ifndef POLC_RUNTIME_CPU_SHARING_H
#define POLC_RUNTIME_CPU_SHARING_H

#include "runtime/cpu/pool.h"
#include "runtime/cpu/program.h"

typedef struct {
    Shares shares; /* Of fewer than two threads, if the caller had better run it alone. */
    /* With bounds below this fraction of their limits, too little work is left to share. */
    double least_fraction;
} StageSharing;

typedef struct {
    StageSharing *stages; /* By the stage's index. */
    bool is_brief;        /* It gains from workers that are awake, but not from waking them. */
} EntrySharing;

typedef struct {
    EntrySharing *entries;
    Piece *pieces;
    int threads; /* The most that any stage uses. */
} Sharing;

bool sharing_plan(const CpuEntry *entries, int32_t entry_count, int threads, Heap *heap,
                  Sharing *out_sharing, polc_status *status);

#endif
