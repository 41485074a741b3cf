/* The cost model. Its machine is an H100 as its data sheet describes it: nothing here is fitted to
 * measurements. Times are in cycles. */
#ifndef POLC_CODEGEN_CUDA_SCHEDULE_COST_H
#define POLC_CODEGEN_CUDA_SCHEDULE_COST_H

#include "ir/plan/plan.h"
#include "runtime/cuda/code.h"

enum {
    THREADS = CUDA_THREADS,
    WARP = 32,
    SM_COUNT = 132,
    CYCLES_PER_US = 1750,
    GRAPH_EDGE_CYCLES = 2300, /* From one kernel of a graph to the next that depends on it. */
    COLD_START_CYCLES = 900,  /* Its first code and data come from beyond L1. */
    LAUNCH_CYCLES = GRAPH_EDGE_CYCLES + COLD_START_CYCLES,
    REPLAY_CYCLES = 2 * GRAPH_EDGE_CYCLES, /* A guess: setting the step, and starting a graph. */
    L2_LATENCY = 300,
    SHARED_LATENCY = 30,  /* Also that of a shuffle and of a barrier. */
    L1_BYTES = 192 << 10, /* Beside a task's shared memory. */
    SECTOR_FLOATS = 8,
    L2_BYTES = 50 << 20,
    DRAM_BYTES_PER_CYCLE = 3350000 / CYCLES_PER_US, /* 3.35 TB/s. */
};

/* What one block takes. */
typedef struct {
    double waiting;     /* Latency, during which other blocks can use its SM. */
    double busy;        /* The SM's arithmetic or its memory path, whichever is the limit. */
    double bytes;       /* To and from L2. */
    bool holds_weights; /* In registers, of which it then needs all that its SM has. */
} Cost;

/* Adds `times` of `part` to `total`. */
void cost_add(Cost *total, Cost part, double times);
/* For `warps` warps that each issue so many instructions and make so many passes through L1. */
double busy_cycles(double warps, double instructions, double wavefronts, double block_bytes);

/* Grids that run side by side. A zeroed one is empty. */
typedef struct {
    double longest, sm_cycles, bytes;
} Load;

/* Adds a grid that has `sms` SMs to itself. */
void load_add(Load *load, Cost block, int64_t blocks, double sms);
double load_cycles(const Load *load, double sms);
double grid_cycles(Cost block, int64_t blocks, double sms);

static inline bool is_in_shared_memory(const Buffer *buffer) {
    return buffer->space == SPACE_LOCAL || buffer->space == SPACE_PROLOGUE;
}

/* One run of a kernel's body by one thread. */
typedef struct {
    double instructions, accesses, bytes;
    double load_latency;
} BodyCost;

BodyCost body_cost(const Kernel *kernel);
/* How many runs of the body are worth interleaving, so that their loads overlap. */
int body_unroll(const BodyCost *body);

double library_cycles(const CudaGemm *gemm);
double rank_sum_cycles(int64_t elements);

#endif
