/* How the threads of a block, and the blocks of a grid, share out one kernel. */
#ifndef POLC_CODEGEN_CUDA_SCHEDULE_TILING_H
#define POLC_CODEGEN_CUDA_SCHEDULE_TILING_H

#include "codegen/cuda/schedule/cost.h"

/* The shared memory that a kernel may use for itself beside a task's local buffers. */
enum { ROW_WORKSPACE_BYTES = 28 << 10 };

typedef enum {
    TILING_POINTS,   /* A unit is a point of the parallel axes. */
    TILING_STREAMED, /* A unit is a small tile of a product, as in emit/streamed.c. */
    TILING_STAGED,   /* A unit is a tile of a product for a whole block: emit/staged.c. */
} TilingKind;

/* A matmul operand, as `tile` lines along k. Memory is most nearly contiguous along k or else
 * across the lines, and `vector` elements can be loaded at once in that direction. */
typedef struct {
    int access, axis;
    int tile, vector;
    bool along_k;
} Side;

/* The work is `units`. A block takes a piece of them at a time, `passes` times. */
typedef struct {
    const Kernel *kernel;
    TilingKind kind;
    int row_axis;              /* The axis of which this covers one tile; NO_VALUE for all of it. */
    int64_t tiles_per_member;  /* 0 unless its task has several members. */
    int64_t extents[MAX_AXES]; /* What it covers. */
    int order[MAX_AXES];       /* The axes, from the fastest to the slowest. */
    int lanes, width;          /* As in emit/device/reduce.cuh. */
    int first_warp;            /* Of those that it takes, if it leaves some to others. */
    int64_t units, passes, blocks;
    Side sides[2];
    int depth, unroll;   /* A matmul's k at a time, and how many of those are loaded at once. */
    const Control *loop; /* If not NULL, each thread takes its point through all of this loop. */
    int batch;           /* The runs of the body whose early loads are issued together. */
    int held_steps;      /* Of a streamed matmul's weights, kept in registers throughout a loop. */
    CudaPrecision precision;
    bool is_async; /* A staged matmul has two pairs of panels, and fills them with cp.async. */
    int workspace_bytes;
    Cost cost;
} Tiling;

/* Where a kernel runs. */
typedef struct {
    const Task *task; /* If not NULL, one block runs the kernel for one of this task's tiles. */
    double sms;       /* Otherwise it has a grid of its own, and can expect so many SMs. */
    CudaPrecision precision;
    const Control *loop; /* The private loop that the kernel is the body of, or NULL. */
    int held_floats;     /* What a thread may keep of a matmul's right operand between its runs. */
    int64_t async_bytes; /* The shared memory that a matmul may have if it copies asynchronously. */
    int64_t smallest_tile; /* As in Schedule. */
} Setting;

Tiling tile_kernel(const Kernel *kernel, const Setting *setting);
/* How many of a block's warps have work. */
int tiling_warps(const Tiling *tiling);

/* For the two halves of tile_kernel. Given a tiling's units and the cost of a piece, this divides
 * the pieces among blocks, and keeps the result if it is faster than `best`, which may be zeroed.
 */
void tiling_consider(Tiling *best, Tiling candidate, Cost piece, const Setting *setting);
Tiling tile_matmul(Tiling start, const Setting *setting);

/* The sums that a lane is left with, each of which needs its own copy of the epilogue. */
int streamed_share(const Tiling *tiling);
int staged_sums_per_thread(const Tiling *tiling);
/* The groups of threads that split k. */
int staged_groups(const Tiling *tiling);
/* The k that a group multiplies at once. */
int staged_step(const Tiling *tiling);
/* The floats from one row to the next in shared memory, padded against bank conflicts. */
int staged_panel_pitch(const Tiling *tiling, const Side *side);
int staged_sums_pitch(const Tiling *tiling);

static inline bool uses_tensor_cores(const Tiling *tiling) {
    return tiling->precision != CUDA_FLOAT32;
}

static inline int tiling_units_per_piece(const Tiling *tiling) {
    return THREADS / tiling->lanes;
}

/* A power of two, up to `most`, for the tiling's `batch`. */
int tiling_batch(const Tiling *tiling, const BodyCost *body, int most);
/* The product of the extents of the axes that have this role. */
int64_t tiling_points(const Tiling *tiling, AxisRole role);

#endif
