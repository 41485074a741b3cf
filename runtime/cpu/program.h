/* The tables that polc generates for a model's CPU code. */
#ifndef POLC_RUNTIME_CPU_PROGRAM_H
#define POLC_RUNTIME_CPU_PROGRAM_H

#include "runtime/cpu_code.h"

typedef struct {
    CpuTaskFunction *run;
    int64_t tiles;
    int64_t work; /* Of all tiles: roughly their scalar operations, a multiply-add being one. */
} CpuTask;

typedef enum {
    CPU_INPUT,
    CPU_OUTPUT,
    CPU_STATE,
    CPU_CONSTANT,
    CPU_CALL,
    CPU_SCRATCH,
    CPU_CACHE,
} CpuSpace;

/* An address in a call's memory. The offset and the strides are in bytes. */
typedef struct {
    CpuSpace space;
    int32_t index; /* Of an input or an output. */
    int64_t offset;
    int64_t loop_strides[CPU_LOOP_DEPTH];
} CpuPlace;

typedef struct CpuStage CpuStage;

typedef struct {
    const CpuStage *const *items;
    int32_t count;
} CpuStages;

typedef enum { CPU_TASKS, CPU_LOOP, CPU_IF, CPU_RANK_SUM } CpuStageKind;

struct CpuStage {
    CpuStageKind kind;
    int32_t index;        /* Of tasks or a sum: its place among the entry's cpu_stages. */
    int64_t count;        /* Tasks, steps of a loop, or floats to sum. */
    const CpuTask *tasks; /* Those with the longest tiles come first. */
    int32_t depth, reverse;
    int64_t pause_every;   /* Steps of the loop, or 0. */
    int64_t counted_steps; /* What each pause adds to the call's progress. */
    CpuPlace place;        /* A branch's bool, or the floats to sum. */
    CpuStages bodies[2];
};

typedef struct {
    CpuStages prepare, stages;
    int64_t scratch_bytes, cache_bytes, local_bytes;
    int32_t stage_count; /* Above every stage's `index`. */
    /* The entries whose `prepare` stages read state that this one writes. */
    int32_t dependent_count;
    const int32_t *dependents;
    int64_t counted_steps; /* In a whole call. */
} CpuEntry;

typedef struct {
    const char *features; /* The extensions that the code uses, comma-separated. */
    const void *constants;
    const CpuEntry *entries; /* The artifact's, then `init`. */
} CpuProgram;

#endif
