/* Acquires and releases what a model holds on the GPU. */
#include "runtime/cuda/gpu.h"

enum { PLAIN_SHARED_BYTES = 48 << 10 }; /* A kernel must ask for more than this. */

bool gpu_open(Gpu *gpu, polc_status *status) {
    return driver_load(&gpu->driver, status) && DRIVER(gpu, status, cuInit, 0) &&
           DRIVER(gpu, status, cuDeviceGet, &gpu->device, gpu->setup->device_id) &&
           DRIVER(gpu, status, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device);
}

bool gpu_enter(Gpu *gpu, polc_status *status) {
    return DRIVER(gpu, status, cuCtxPushCurrent, gpu->context);
}

bool gpu_leave(Gpu *gpu, bool succeeded, polc_status *status) {
    polc_status ignored;
    CUcontext popped;
    return DRIVER(gpu, succeeded ? status : &ignored, cuCtxPopCurrent, &popped) && succeeded;
}

bool gpu_order(Gpu *gpu, CUstream stream, CUstream waiter, polc_status *status) {
    return DRIVER(gpu, status, cuEventRecord, gpu->edge, stream) &&
           DRIVER(gpu, status, cuStreamWaitEvent, waiter, gpu->edge, 0);
}

bool gpu_wait(Gpu *gpu, polc_status *status) {
    return gpu->nccl ? nccl_wait(gpu, status)
                     : DRIVER(gpu, status, cuStreamSynchronize, gpu->stream);
}

CUdeviceptr gpu_memory(const Gpu *gpu, const GpuEntry *entry, CudaMemory memory) {
    const CUdeviceptr all[CUDA_MEMORY_COUNT] = {gpu->state, gpu->scratch, entry->ports,
                                                gpu->constants};
    return all[memory];
}

static CUresult load_image(Gpu *gpu, const CudaImage *image, int index) {
    CUresult result = gpu->driver.cuModuleLoadData(&gpu->modules[index], image->modules[index]);
    gpu->has_old_code |= result == CUDA_SUCCESS && image->arch < CUDA_FIRST_OVERLAPPING_ARCH;
    return result;
}

/* A cubin for X.y runs on X.z if z >= y. For any other newer card, the driver compiles the PTX. */
static bool load_module(Gpu *gpu, int index, polc_status *status) {
    const CudaCode *code = gpu->code;
    int major, minor;
    if (!DRIVER(gpu, status, cuDeviceGetAttribute, &major,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu->device) ||
        !DRIVER(gpu, status, cuDeviceGetAttribute, &minor,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu->device))
        return false;
    int arch = 10 * major + minor;
    if (arch < code->ptx.arch)
        return FAIL(status, POLC_UNAVAILABLE,
                    "this GPU is sm_%d, and the model needs sm_%d or newer; see polc's --arch",
                    arch, code->ptx.arch);
    for (int i = code->cubin_count - 1; i >= 0; i--) {
        if (code->cubins[i].arch / 10 != major || code->cubins[i].arch > arch)
            continue;
        CUresult result = load_image(gpu, &code->cubins[i], index);
        if (result != CUDA_ERROR_NO_BINARY_FOR_GPU)
            return driver_check(&gpu->driver, result, "cuModuleLoadData", status);
    }
    CUresult result = load_image(gpu, &code->ptx, index);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return FAIL(status, POLC_UNAVAILABLE,
                    "this driver is older than the model's PTX; compile with --arch sm_%d", arch);
    return driver_check(&gpu->driver, result, "cuModuleLoadData", status);
}

static bool load_modules(Gpu *gpu, polc_status *status) {
    int32_t count = gpu->code->module_count;
    gpu->modules = heap_allocate(gpu->setup->heap, sizeof(CUmodule) * count, status);
    if (!gpu->modules)
        return false;
    for (int i = 0; i < count; i++)
        if (!load_module(gpu, i, status))
            return false;
    return DRIVER(gpu, status, cuModuleGetFunction, &gpu->transfer, gpu->modules[0],
                  "polc_transfer");
}

static bool allocate(Gpu *gpu, CUdeviceptr *out_memory, int64_t bytes, polc_status *status) {
    return bytes == 0 || DRIVER(gpu, status, cuMemAlloc, out_memory, (size_t)bytes);
}

static bool find_kernel(Gpu *gpu, const CudaLaunch *launch, CUfunction *out_function,
                        polc_status *status) {
    uint32_t shared_bytes = launch->kernel.shared_bytes;
    return DRIVER(gpu, status, cuModuleGetFunction, out_function,
                  gpu->modules[launch->kernel.module], launch->kernel.name) &&
           (shared_bytes <= PLAIN_SHARED_BYTES ||
            DRIVER(gpu, status, cuFuncSetAttribute, *out_function,
                   CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)shared_bytes));
}

static bool prepare_launch(Gpu *gpu, const CudaLaunch *launch, CUfunction *out_function,
                           polc_status *status) {
    switch (launch->kind) {
    case CUDA_KERNEL: return find_kernel(gpu, launch, out_function, status);
    case CUDA_GEMM: return gpu->blas || blas_open(gpu, status);
    case CUDA_RANK_SUM:
        return gpu->nccl || gpu->setup->collectives.rank_count == 1 || nccl_load(gpu, status);
    case CUDA_LOOP: break;
    }
    return !launch->loop.is_replayed || gpu->replayed_steps ||
           allocate(gpu, &gpu->replayed_steps, sizeof(int[CUDA_LOOP_DEPTH]), status);
}

static bool load_entry(Gpu *gpu, GpuEntry *entry, polc_status *status) {
    const CudaEntry *code = entry->code;
    size_t port_bytes = (size_t)code->port_bytes;
    entry->functions =
        heap_allocate(gpu->setup->heap, sizeof(CUfunction) * code->launch_count, status);
    if (entry->functions)
        entry->graphs =
            heap_allocate(gpu->setup->heap, sizeof(CUgraphExec) * code->launch_count, status);
    if (!entry->graphs || !allocate(gpu, &entry->ports, code->port_bytes, status) ||
        !DRIVER(gpu, status, cuMemsetD8Async, entry->ports, 0, port_bytes, gpu->stream) ||
        !DRIVER(gpu, status, cuMemAllocHost, (void **)&entry->host_ports, port_bytes))
        return false;
    memset(entry->host_ports, 0, port_bytes);
    for (int i = 0; i < code->launch_count; i++)
        if (!prepare_launch(gpu, &code->launches[i], &entry->functions[i], status))
            return false;
    return true;
}

static bool create_queues(Gpu *gpu, polc_status *status) {
    return DRIVER(gpu, status, cuStreamCreate, &gpu->stream, CU_STREAM_NON_BLOCKING) &&
           DRIVER(gpu, status, cuEventCreate, &gpu->edge, CU_EVENT_DISABLE_TIMING) &&
           DRIVER(gpu, status, cuEventCreate, &gpu->async_done, CU_EVENT_DISABLE_TIMING) &&
           DRIVER(gpu, status, cuEventCreate, &gpu->timers[0], CU_EVENT_DEFAULT) &&
           DRIVER(gpu, status, cuEventCreate, &gpu->timers[1], CU_EVENT_DEFAULT);
}

static bool create_memory(Gpu *gpu, polc_status *status) {
    const CudaCode *code = gpu->code;
    return allocate(gpu, &gpu->state, gpu_state_bytes(gpu), status) &&
           allocate(gpu, &gpu->scratch, code->scratch_bytes, status) &&
           allocate(gpu, &gpu->constants, code->constant_bytes, status) &&
           (!gpu->constants || DRIVER(gpu, status, cuMemcpyHtoDAsync, gpu->constants,
                                      code->constants, (size_t)code->constant_bytes, gpu->stream));
}

bool gpu_load(Gpu *gpu, polc_status *status) {
    int32_t count = gpu->setup->info->entry_count + 1;
    Heap *heap = gpu->setup->heap;
    gpu->async_faults = heap_allocate(heap, sizeof(Faults) * gpu->setup->members, status);
    if (gpu->async_faults)
        gpu->entries = heap_allocate(heap, sizeof(GpuEntry) * count, status);
    if (!gpu->entries || !load_modules(gpu, status) || !create_queues(gpu, status) ||
        !create_memory(gpu, status))
        return false;
    gpu->entry_count = count;
    for (int i = 0; i < count; i++) {
        gpu->entries[i].code = &gpu->code->entries[i];
        if (!load_entry(gpu, &gpu->entries[i], status))
            return false;
    }
    return true;
}

static void release_memory(const Gpu *gpu, CUdeviceptr memory) {
    if (memory)
        gpu->driver.cuMemFree(memory);
}

static void finish_work(Gpu *gpu) {
    const Driver *driver = &gpu->driver;
    polc_status ignored;
    gpu_drain(gpu, &ignored);
    if (gpu->library_stream)
        driver->cuStreamSynchronize(gpu->library_stream);
    if (gpu->stream)
        driver->cuStreamSynchronize(gpu->stream);
}

static void release_in_context(Gpu *gpu) {
    const Driver *driver = &gpu->driver;
    finish_work(gpu);
    for (const GpuEntry *entry = gpu->entries; entry && entry < gpu->entries + gpu->entry_count;
         entry++) {
        entry_release_graphs(gpu, entry);
        if (entry->host_ports)
            driver->cuMemFreeHost(entry->host_ports);
        release_memory(gpu, entry->ports);
    }
    nccl_close(gpu);
    blas_close(gpu);
    release_memory(gpu, gpu->state);
    release_memory(gpu, gpu->scratch);
    release_memory(gpu, gpu->constants);
    release_memory(gpu, gpu->replayed_steps);
    const CUevent events[] = {gpu->edge, gpu->async_done, gpu->timers[0], gpu->timers[1]};
    for (size_t i = 0; i < sizeof events / sizeof *events; i++)
        if (events[i])
            driver->cuEventDestroy(events[i]);
    if (gpu->stream)
        driver->cuStreamDestroy(gpu->stream);
    for (int i = 0; gpu->modules && i < gpu->code->module_count && gpu->modules[i]; i++)
        driver->cuModuleUnload(gpu->modules[i]);
}

void gpu_close(Gpu *gpu) {
    polc_status ignored;
    if (!gpu->context)
        return;
    /* Nothing can be released without the context, and nobody can be told, so it is tried again. */
    bool entered = false;
    for (int attempt = 0; attempt < 2 && !entered; attempt++)
        entered = gpu_enter(gpu, &ignored);
    if (entered) {
        release_in_context(gpu);
        gpu_leave(gpu, true, &ignored);
    }
    gpu->driver.cuDevicePrimaryCtxRelease(gpu->device);
}
