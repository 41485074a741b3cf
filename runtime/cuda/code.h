/* The tables that the CUDA back end generates for a model, as the runtime reads them. */
#ifndef POLC_RUNTIME_CUDA_CODE_H
#define POLC_RUNTIME_CUDA_CODE_H

#include <stdbool.h>
#include <stdint.h>

enum { CUDA_THREADS = 256, CUDA_LOOP_DEPTH = 6 };
/* Code for an older architecture cannot wait for the kernel before it, even on a newer card. */
enum { CUDA_FIRST_OVERLAPPING_ARCH = 90 };

/* A kernel's parameters: a pointer to each of these, the same again for what it only reads, the
 * steps of its loops, and the launch's `copy`. Each row of the
 * grid is a member. */
typedef enum { CUDA_STATE, CUDA_SCRATCH, CUDA_PORTS, CUDA_CONSTANTS, CUDA_MEMORY_COUNT } CudaMemory;

/* Both by depth. A graph freezes its arguments, so a loop that replays one has its step in memory.
 */
typedef struct {
    int steps[CUDA_LOOP_DEPTH];
    const int *replayed_steps;
} CudaLoops;

typedef struct {
    CudaMemory memory;
    int64_t offset; /* This and the loop strides are in bytes. */
    int64_t loop_strides[CUDA_LOOP_DEPTH];
    bool is_transposed;
    int32_t leading_dimension;
    int64_t batch_stride;
} CudaMatrix;

/* What a matmul's operands may be rounded to. Its sums are float32. */
typedef enum { CUDA_FLOAT32, CUDA_TF32, CUDA_BF16 } CudaPrecision;

/* c = a b, column-major, as cuBLAS takes it. */
typedef struct {
    int32_t m, n, k, batch;
    CudaMatrix a, b, c;
    CudaPrecision precision;
} CudaGemm;

typedef enum { CUDA_KERNEL, CUDA_GEMM, CUDA_RANK_SUM, CUDA_LOOP } CudaLaunchKind;

typedef struct {
    CudaLaunchKind kind;
    /* A stage is any gemms and then at most one kernel, all independent of each other. */
    bool ends_stage;
    int32_t slot; /* Its place among the entry's launches other than loops. */
    union {
        struct {
            const char *name;
            uint32_t blocks, shared_bytes;
            int32_t module;
            int32_t copy;      /* Which of the launches that share the function this is. */
            bool starts_early; /* It may, since it waits for the kernel before it by itself. */
        } kernel;
        CudaGemm gemm;
        struct {
            int64_t offset, elements; /* In scratch; the offset is in bytes. */
        } sum;
        struct {
            int32_t count, depth;
            bool reverse;
            int32_t length;   /* Its body is the next `length` launches. */
            bool is_replayed; /* Its body has graphs of its own, and is not unrolled into one. */
            int64_t pause_every, counted_steps; /* As in the plan. */
        } loop;
    };
} CudaLaunch;

/* An entry's ports hold its inputs, call words, fault words and outputs, in that order, so that one
 * copy takes the first two in and another the last two out. */
typedef struct {
    const int64_t *input_offsets, *output_offsets;
    int64_t words_offset, faults_offset, port_bytes; /* Each port has all members, in turn. */
    bool reads_words, can_fault;
    /* The fault words stay set until the host looks, maybe several calls later. An entry that reads
     * its own faults also raises them among its call words, which it gets afresh at each call. */
    bool reads_faults;
    const CudaLaunch *launches;
    int32_t launch_count;
    int64_t counted_steps; /* In a whole call. */
} CudaEntry;

typedef struct {
    int32_t arch;                        /* 90 for sm_90. */
    const unsigned char *const *modules; /* The first has the kernel of transfer.h. */
} CudaImage;

typedef struct {
    const CudaImage *cubins; /* Oldest architecture first. */
    int32_t cubin_count;
    CudaImage ptx;
    int32_t module_count;
    const unsigned char *constants;
    int64_t constant_bytes, scratch_bytes; /* The second is for all members. */
    const CudaEntry *entries;              /* The artifact's, and then `init`. */
} CudaCode;

#endif
