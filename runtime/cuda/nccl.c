/* Sums over the ranks of a data-parallel job, through NCCL. */
#include "runtime/cuda/gpu.h"

#include "runtime/ranks.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

#define TIMEOUT_VARIABLE "POLC_RANK_TIMEOUT"
enum { DEFAULT_TIMEOUT_SECONDS = 600 }; /* As PyTorch's, for NCCL. */

/* The part of NCCL 2's ABI that is used here. The CUDA toolkit does not come with nccl.h. */
enum { NCCL_SUCCESS = 0, NCCL_IN_PROGRESS = 7, NCCL_FLOAT32 = 7, NCCL_SUM = 0 };

typedef struct {
    char bytes[128];
} NcclId;

struct Nccl {
    int (*ncclGetUniqueId)(NcclId *id);
    int (*ncclCommInitRank)(void **communicator, int rank_count, NcclId id, int rank);
    int (*ncclCommGetAsyncError)(void *communicator, int *error);
    int (*ncclCommDestroy)(void *communicator);
    int (*ncclCommAbort)(void *communicator);
    int (*ncclAllReduce)(const void *source, void *target, size_t count, int type, int operation,
                         void *communicator, CUstream stream);
    const char *(*ncclGetErrorString)(int error);
    void *communicator;
    long timeout_seconds;
};

#define NCCL_SYMBOL(function) {#function, offsetof(Nccl, function)}
#define NCCL(nccl, status, function, ...)                                                          \
    check(nccl, (nccl)->function(__VA_ARGS__), #function, status)

static bool check(const Nccl *nccl, int result, const char *what, polc_status *status) {
    return result == NCCL_SUCCESS || FAIL(status, POLC_COLLECTIVE_FAILED, "NCCL: %s failed: %s",
                                          what, nccl->ncclGetErrorString(result));
}

static bool read_timeout(Nccl *nccl, polc_status *status) {
    const char *text = getenv(TIMEOUT_VARIABLE);
    char *end = "";
    nccl->timeout_seconds = text && *text ? strtol(text, &end, 10) : DEFAULT_TIMEOUT_SECONDS;
    return (nccl->timeout_seconds > 0 && !*end) ||
           FAIL(status, POLC_INVALID_ARGUMENT,
                TIMEOUT_VARIABLE " must be a whole number of seconds, above 0");
}

bool nccl_load(Gpu *gpu, polc_status *status) {
    static const Symbol symbols[] = {
        NCCL_SYMBOL(ncclGetUniqueId),       NCCL_SYMBOL(ncclCommInitRank),
        NCCL_SYMBOL(ncclCommGetAsyncError), NCCL_SYMBOL(ncclCommDestroy),
        NCCL_SYMBOL(ncclCommAbort),         NCCL_SYMBOL(ncclAllReduce),
        NCCL_SYMBOL(ncclGetErrorString),
    };
    gpu->nccl = heap_allocate(gpu->setup->heap, sizeof *gpu->nccl, status);
    Library library = {"libnccl.so.2", "nccl/lib", "install nvidia-nccl-cu13 with pip, or NCCL 2",
                       symbols, sizeof symbols / sizeof *symbols};
    return gpu->nccl && read_timeout(gpu->nccl, status) &&
           library_load(&library, gpu->nccl, status);
}

bool nccl_connect(Gpu *gpu, polc_status *status) {
    const polc_collectives *ranks = &gpu->setup->collectives;
    Nccl *nccl = gpu->nccl;
    NcclId id = {0};
    bool has_id = ranks->rank != 0 || NCCL(nccl, status, ncclGetUniqueId, &id);
    if (!ranks_all_succeeded(ranks, has_id, status))
        return false;
    if (ranks->broadcast(ranks->context, &id, sizeof id, 0) != 0)
        return FAIL(status, POLC_COLLECTIVE_FAILED, "the ranks could not share NCCL's identifier");
    bool joined = NCCL(nccl, status, ncclCommInitRank, &nccl->communicator, ranks->rank_count, id,
                       ranks->rank);
    return ranks_all_succeeded(ranks, joined, status);
}

void nccl_close(Gpu *gpu) {
    if (gpu->nccl && gpu->nccl->communicator)
        gpu->nccl->ncclCommDestroy(gpu->nccl->communicator);
}

bool nccl_sum(Gpu *gpu, CUdeviceptr values, int64_t count, CUstream stream, polc_status *status) {
    const Nccl *nccl = gpu->nccl;
    return NCCL(nccl, status, ncclAllReduce, (void *)values, (void *)values, (size_t)count,
                NCCL_FLOAT32, NCCL_SUM, nccl->communicator, stream);
}

/* Graphs go before their communicator. Aborting it then ends the kernels that wait for a peer. */
static void abort_communicator(Gpu *gpu) {
    for (GpuEntry *entry = gpu->entries; entry < gpu->entries + gpu->entry_count; entry++) {
        entry_release_graphs(gpu, entry);
    }
    gpu->nccl->ncclCommAbort(gpu->nccl->communicator);
    gpu->nccl->communicator = NULL;
}

bool nccl_is_healthy(Gpu *gpu, polc_status *status) {
    const Nccl *nccl = gpu->nccl;
    if (!nccl->communicator)
        return FAIL(status, POLC_COLLECTIVE_FAILED, "NCCL failed in an earlier call");
    int error = NCCL_SUCCESS;
    if (!NCCL(nccl, status, ncclCommGetAsyncError, nccl->communicator, &error))
        return false;
    if (error == NCCL_IN_PROGRESS || check(nccl, error, "a sum over the ranks", status))
        return true;
    abort_communicator(gpu);
    return false;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* NCCL need not notice that a rank on the same machine has died: its kernel then spins for ever. */
bool nccl_wait(Gpu *gpu, polc_status *status) {
    long timeout = gpu->nccl->timeout_seconds;
    for (double start = now(); now() - start < (double)timeout; sched_yield()) {
        CUresult result = gpu->driver.cuStreamQuery(gpu->stream);
        if (!nccl_is_healthy(gpu, status))
            return false;
        if (result != CUDA_ERROR_NOT_READY)
            return driver_check(&gpu->driver, result, "cuStreamQuery", status);
    }
    abort_communicator(gpu);
    return FAIL(status, POLC_COLLECTIVE_FAILED,
                "the other ranks did not answer in %ld s, so one may have died; " TIMEOUT_VARIABLE
                " sets this limit",
                timeout);
}
