/* One model's memory and threads on the CPU. */
#ifndef POLC_RUNTIME_CPU_DEVICE_H
#define POLC_RUNTIME_CPU_DEVICE_H

#include "runtime/cpu/run.h"

/* An input or an output. Neither buffer costs memory until it is used. */
typedef struct {
    char *own;     /* What a view shows. */
    char *staging; /* Never seen by the caller, so nothing overlaps it. */
    int64_t member_bytes;
} PortBuffers;

typedef struct {
    const polc_entry_info *info;
    PortBuffers *ports; /* The inputs', then the outputs'. */
    char *caches;       /* Each member's, `cache_bytes` apart. */
    int64_t cache_bytes;
    bool is_prepared; /* Whether they are up to date with the state. */
} EntryMemory;

/* Where the parts of a thread's own memory start. Its local memory is at 0. */
typedef struct {
    int64_t addresses; /* Of one member's inputs and outputs. */
    int64_t scratch;   /* In a population. A single model's is shared. */
    int64_t bytes;
} ThreadLayout;

typedef struct {
    CpuFrame frame; /* First, so that a piece of members finds the device from it. */
    const DeviceSetup *setup;
    const CpuProgram *program;
    EntryMemory *entries;
    char *state, *thread_memory;
    ThreadLayout thread;
    Sharing sharing;
    Pool *pool;
    int64_t last_brief_call; /* When it ended. */

    /* Of the call under way: */
    DeviceCall *call;
    void **addresses; /* Of its inputs, then of its outputs. */
    FloatMode callers_mode;
    _Atomic bool has_stopped; /* In some member. */
} CpuDevice;

bool cpu_call(void *self, DeviceCall *call, polc_status *status);

/* Runs the call under way, whose operands are in place, for every member. */
bool run_members(CpuDevice *device, polc_status *status);
/* The task whose tiles are the members. */
CpuTaskFunction run_members_apart;
/* What the caller's thread does while it waits for the others. */
void report_while_waiting(const CpuFrame *frame);

#endif
