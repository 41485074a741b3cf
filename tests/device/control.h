/* What a test can ask of the test GPU, beside the Driver API. See docs/test-gpu.md. */
#ifndef POLC_TESTS_DEVICE_CONTROL_H
#define POLC_TESTS_DEVICE_CONTROL_H

#include <stdbool.h>
#include <stdint.h>

#define TEST_GPU_COUNTERS(X)                                                                       \
    X(calls)             /* To the driver, cuBLAS and NCCL. */                                     \
    X(injected_failures) /* Calls that were made to fail. */                                       \
    X(violations)        /* Broken rules, and faults on the device. */                             \
    X(live_objects)      /* Created or retained, and not yet released. */                          \
    X(allocations)       /* Of device or pinned memory. */                                         \
    X(kernel_launches)   /* Outside graphs. */                                                     \
    X(graph_launches)                                                                              \
    X(parallel_graphs) /* Graphs captured with nodes that no edge orders. */                       \
    X(kernels_run)     /* These count work as it runs, in a graph or not. */                       \
    X(blas_calls_run)                                                                              \
    X(collectives_run)                                                                             \
    X(copies_to_device)                                                                            \
    X(copies_to_host)                                                                              \
    X(pageable_copies)                                                                             \
    X(host_waits)

/* A request is one instruction of one warp. The ideal counts are the least that would move the
 * same distinct bytes, so a kernel that reaches them is coalesced and free of bank conflicts. */
#define TEST_GPU_KERNEL_COUNTERS(X)                                                                \
    X(launches)                                                                                    \
    X(blocks)                                                                                      \
    X(instructions) /* Of warps. */                                                                \
    X(barriers)                                                                                    \
    X(mma)                                                                                         \
    X(async_copies)         /* Requests of cp.async. */                                            \
    X(early_launches)       /* Programmatic dependent ones. */                                     \
    X(global_load_requests) /* From here on, counted only with traffic counting on. */             \
    X(global_load_sectors)  /* Of 32 bytes. */                                                     \
    X(global_load_ideal_sectors)                                                                   \
    X(global_store_requests)                                                                       \
    X(global_store_sectors)                                                                        \
    X(global_store_ideal_sectors)                                                                  \
    X(shared_requests)                                                                             \
    X(shared_wavefronts)                                                                           \
    X(shared_bank_conflicts) /* Wavefronts beyond the ideal. */

#define TEST_GPU_COUNTER_FIELD(name) int64_t name;

typedef struct {
    TEST_GPU_COUNTERS(TEST_GPU_COUNTER_FIELD)
} TestGpuCounters;

typedef struct {
    TEST_GPU_KERNEL_COUNTERS(TEST_GPU_COUNTER_FIELD)
} TestGpuKernelCounters;

/* Totals since the process began. */
TestGpuCounters test_gpu_counters(void);
/* Summed over all kernels of that name, or over all kernels for NULL. */
TestGpuKernelCounters test_gpu_kernel_counters(const char *name);
void test_gpu_count_traffic(bool is_on);

/* Chooses the order of warps, blocks and unordered work from here on. */
void test_gpu_seed(uint64_t seed);

/* Makes the `nth` call from now fail, counting from 1, or none for 0. With a `function`, such as
 * "cuMemAlloc", only calls of that name count. A call that releases something still does so. */
void test_gpu_fail_call(const char *function, int64_t nth);

/* The first violation since this was last called, or "". It is good until the next call. */
const char *test_gpu_take_violation(void);

#endif
