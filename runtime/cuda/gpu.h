/* One model's hold on a GPU. Except for the DeviceApi itself, all that takes a Gpu needs its
 * context to be current. */
#ifndef POLC_RUNTIME_CUDA_GPU_H
#define POLC_RUNTIME_CUDA_GPU_H

#include "runtime/cuda/code.h"
#include "runtime/cuda/driver.h"
#include "runtime/device.h"

typedef struct Blas Blas;
typedef struct Nccl Nccl;

typedef struct {
    const CudaEntry *code;
    CUfunction *functions; /* One for each launch. */
    /* By launch: the graph of the stretch that starts there. NULL if they are issued one by one. */
    CUgraphExec *graphs;
    CUdeviceptr ports;
    char *host_ports;          /* A pinned twin of the ports. */
    int64_t words[WORD_COUNT]; /* What the ports hold, if `has_words`. */
    bool has_words;
    bool has_unread_faults; /* Its fault words may be set, and nobody has looked. */
    bool was_captured;      /* By the caller, whose replays change the ports unseen. */
} GpuEntry;

typedef struct {
    const DeviceSetup *setup;
    const CudaCode *code;
    Driver driver;
    CUdevice device;
    CUcontext context;
    CUmodule *modules;
    bool has_old_code; /* Some module is from before CUDA_FIRST_OVERLAPPING_ARCH. */
    CUfunction transfer;
    CUdeviceptr state, scratch, constants, replayed_steps;
    GpuEntry *entries;
    int32_t entry_count; /* With `init`. */

    CUstream stream;         /* For everything but asynchronous calls. */
    CUstream library_stream; /* cuBLAS runs here, beside the stage's own kernel. */
    CUevent edge;            /* Recorded on one stream for another to wait on at once. */
    CUevent async_done;      /* After the latest asynchronous call. */
    CUevent timers[2];
    DeviceCall *waiting_call; /* That is under way, and so can pause. Or NULL. */
    bool is_async_pending;
    bool was_captured;    /* Any entry. */
    Faults *async_faults; /* For each member. Read from the device, and not yet reported. */

    Blas *blas; /* NULL unless the model needs it, as is `nccl`. */
    Nccl *nccl;
} Gpu;

static inline int64_t gpu_state_bytes(const Gpu *gpu) {
    return gpu->setup->members * gpu->setup->state_bytes;
}

/* On failure, gpu_close still releases what these have acquired. */
bool gpu_open(Gpu *gpu, polc_status *status);
bool gpu_load(Gpu *gpu, polc_status *status);
void gpu_close(Gpu *gpu);

/* Make the context current, and restore the caller's. Leaving passes on `succeeded`. */
bool gpu_enter(Gpu *gpu, polc_status *status);
bool gpu_leave(Gpu *gpu, bool succeeded, polc_status *status);
/* Makes what `waiter` gets from now on come after all that `stream` has got so far. */
bool gpu_order(Gpu *gpu, CUstream stream, CUstream waiter, polc_status *status);
/* Waits for the model's own stream. */
bool gpu_wait(Gpu *gpu, polc_status *status);
CUdeviceptr gpu_memory(const Gpu *gpu, const GpuEntry *entry, CudaMemory memory);

/* Runs each of the entry's library calls once, since a library may not set itself up in a capture.
 */
bool entry_warm_up(Gpu *gpu, const GpuEntry *entry, polc_status *status);
bool entry_capture(Gpu *gpu, GpuEntry *entry, polc_status *status);
void entry_release_graphs(Gpu *gpu, const GpuEntry *entry);
/* Queues the entry's launches one by one. */
bool entry_issue(Gpu *gpu, const GpuEntry *entry, CUstream stream, polc_status *status);
/* Queues the entry's work. With `seconds`, which needs the model's own stream, waits for each
 * launch and adds up its time. */
bool entry_launch(Gpu *gpu, const GpuEntry *entry, CUstream stream, double *seconds,
                  polc_status *status);

bool gpu_call(Gpu *gpu, DeviceCall *call, polc_status *status);
/* Lets the user see the waiting call, and fails if they cancel it. */
bool gpu_pause(Gpu *gpu, int64_t counted_steps, polc_status *status);
/* Waits for asynchronous calls, and gathers their faults in `async_faults`. */
bool gpu_drain(Gpu *gpu, polc_status *status);

bool blas_open(Gpu *gpu, polc_status *status);
void blas_close(Gpu *gpu);
/* Queues the gemm on the library stream. */
bool blas_multiply(Gpu *gpu, const GpuEntry *entry, const CudaGemm *gemm, const int *loop_steps,
                   polc_status *status);

/* Every rank connects, or none does. */
bool nccl_load(Gpu *gpu, polc_status *status);
bool nccl_connect(Gpu *gpu, polc_status *status);
void nccl_close(Gpu *gpu);
bool nccl_sum(Gpu *gpu, CUdeviceptr values, int64_t count, CUstream stream, polc_status *status);
/* False once the communicator has failed. */
bool nccl_is_healthy(Gpu *gpu, polc_status *status);
/* Waits for the model's own stream, but gives the communicator up at a deadline. */
bool nccl_wait(Gpu *gpu, polc_status *status);

#endif
