/* The CUDA device, as a model sees it. Each operation leaves the caller's context as it was. */
#include "runtime/cuda/gpu.h"

#include "runtime/ranks.h"

static bool clear(Gpu *gpu, CUdeviceptr memory, int64_t bytes, polc_status *status) {
    return bytes == 0 ||
           DRIVER(gpu, status, cuMemsetD8Async, memory, 0, (size_t)bytes, gpu->stream);
}

/* Libraries read what no kernel has written: when they warm up, and under a branch not taken. */
static bool warm_up(Gpu *gpu, polc_status *status) {
    if (!gpu->blas && !gpu->nccl)
        return true;
    if (!clear(gpu, gpu->state, gpu_state_bytes(gpu), status) ||
        !clear(gpu, gpu->scratch, gpu->code->scratch_bytes, status))
        return false;
    for (int i = 0; i < gpu->setup->info->entry_count; i++)
        if (!entry_warm_up(gpu, &gpu->entries[i], status))
            return false;
    return true;
}

static bool make_ready(Gpu *gpu, polc_status *status) {
    const DeviceSetup *setup = gpu->setup;
    if ((gpu->nccl && !nccl_connect(gpu, status)) || !warm_up(gpu, status) ||
        !clear(gpu, gpu->state, gpu_state_bytes(gpu), status) || !gpu_wait(gpu, status))
        return false;
    for (int i = 0; i < setup->info->entry_count && !(setup->flags & POLC_NO_GRAPH); i++)
        if (!entry_capture(gpu, &gpu->entries[i], status))
            return false;
    return true;
}

static bool create(const DeviceSetup *setup, void **out_device, polc_status *status) {
    Gpu *gpu = heap_allocate(setup->heap, sizeof *gpu, status);
    if (gpu)
        *gpu = (Gpu){.setup = setup, .code = setup->program};
    bool entered = gpu && gpu_open(gpu, status) && gpu_enter(gpu, status);
    bool ready = entered && gpu_load(gpu, status);
    ready =
        ranks_all_succeeded(&setup->collectives, ready, status) && ready && make_ready(gpu, status);
    if (entered && gpu_leave(gpu, ready, status)) {
        *out_device = gpu;
        return true;
    }
    if (gpu)
        gpu_close(gpu);
    return false;
}

static void destroy(void *device) {
    gpu_close(device);
}

static bool call(void *device, DeviceCall *request, polc_status *status) {
    return gpu_enter(device, status) &&
           gpu_leave(device, gpu_call(device, request, status), status);
}

static bool synchronize(void *device, Faults *faults, polc_status *status) {
    Gpu *gpu = device;
    if (!gpu_enter(gpu, status) || !gpu_leave(gpu, gpu_drain(gpu, status), status))
        return false;
    size_t size = (size_t)gpu->setup->members * sizeof *faults;
    memcpy(faults, gpu->async_faults, size);
    memset(gpu->async_faults, 0, size);
    return true;
}

static bool buffer(void *device, int32_t entry, polc_role role, int32_t index, void **out_data,
                   polc_status *status) {
    (void)status;
    const GpuEntry *own = &((Gpu *)device)->entries[entry];
    const int64_t *offsets =
        role == POLC_INPUT ? own->code->input_offsets : own->code->output_offsets;
    *out_data = (void *)(own->ports + offsets[index]);
    return true;
}

static char *state(void *device) {
    return (char *)((Gpu *)device)->state;
}

/* A caller's tensor may still be in the making on the default stream. */
static bool begin_copy(Gpu *gpu, const void *memory, polc_status *status) {
    bool is_state = (CUdeviceptr)memory - gpu->state < (CUdeviceptr)gpu_state_bytes(gpu);
    return gpu_drain(gpu, status) && (is_state || gpu_order(gpu, NULL, gpu->stream, status));
}

/* The copy must be over even if the first wait for it fails. */
static bool end_copy(Gpu *gpu, bool queued, polc_status *status) {
    bool done = queued && gpu_wait(gpu, status);
    if (queued && !done)
        gpu->driver.cuStreamSynchronize(gpu->stream);
    return gpu_leave(gpu, done, status);
}

static bool upload(void *device, void *target, const void *source, size_t size,
                   polc_status *status) {
    Gpu *gpu = device;
    if (!gpu_enter(gpu, status))
        return false;
    bool queued =
        begin_copy(gpu, target, status) &&
        DRIVER(gpu, status, cuMemcpyHtoDAsync, (CUdeviceptr)target, source, size, gpu->stream);
    return end_copy(gpu, queued, status);
}

static bool download(void *device, void *target, const void *source, size_t size,
                     polc_status *status) {
    Gpu *gpu = device;
    if (!gpu_enter(gpu, status))
        return false;
    bool queued = begin_copy(gpu, source, status) && DRIVER(gpu, status, cuMemcpyDtoHAsync, target,
                                                            (CUdeviceptr)source, size, gpu->stream);
    return end_copy(gpu, queued, status);
}

const DeviceApi polc_cuda_device = {create, destroy, call,   synchronize,
                                    buffer, state,   upload, download};
