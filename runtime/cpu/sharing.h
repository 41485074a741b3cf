/* Decides, once, which thread owns which tiles of each stage. */
#ifndef POLC_RUNTIME_CPU_SHARING_H
#define POLC_RUNTIME_CPU_SHARING_H

#include "runtime/cpu/pool.h"
#include "runtime/cpu/program.h"
#include "runtime/device.h"

typedef struct {
    Shares shares; /* Of fewer than two threads, if the caller had better run it alone. */
    /* With bounds below this fraction of their limits, too little work is left to share. */
    double least_fraction;
} StageSharing;

static inline bool is_shared(const StageSharing *sharing, double fraction) {
    return sharing->shares.threads > 1 && fraction >= sharing->least_fraction;
}

typedef struct {
    StageSharing *stages;    /* By the stage's index. */
    StageSharing members;    /* Of a population, as the tiles of one task. */
    bool is_worth_reporting; /* Whether a member takes much longer than a look at the clock. */
    bool is_brief;           /* It gains from workers that are awake, but not from waking them. */
} EntrySharing;

typedef struct {
    EntrySharing *entries;
    Piece *pieces;
    int threads; /* The most that any stage uses. */
} Sharing;

bool sharing_plan(const DeviceSetup *setup, CpuTaskFunction *run_members, Sharing *out_sharing,
                  polc_status *status);

#endif
