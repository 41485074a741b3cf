/* Issues an entry's launches to a stream, and captures them as graphs.
 *
 * A short loop of stages is unrolled, each launch with its own step as an argument. A long one is
 * replayed, and so cuts the entry into stretches, each of which is a graph. The kernels under a
 * branch are always issued, and read its condition themselves. */
#include "runtime/cuda/gpu.h"

typedef struct {
    Gpu *gpu;
    const GpuEntry *entry;
    CUstream stream;
    double *seconds;
    polc_status *status;
    bool uses_graphs;
    CudaLoops loops;
    bool has_forked; /* The library stream has work that `stream` has not waited for. */
} Issuer;

static bool issue_kernel(Issuer *issuer, const CudaLaunch *launch) {
    const GpuEntry *entry = issuer->entry;
    CUdeviceptr memory[CUDA_MEMORY_COUNT];
    void *arguments[2 * CUDA_MEMORY_COUNT + 2];
    for (int i = 0; i < CUDA_MEMORY_COUNT; i++) {
        memory[i] = gpu_memory(issuer->gpu, entry, (CudaMemory)i);
        arguments[i] = arguments[CUDA_MEMORY_COUNT + i] = &memory[i];
    }
    issuer->loops.replayed_steps = (const int *)issuer->gpu->replayed_steps;
    arguments[2 * CUDA_MEMORY_COUNT] = &issuer->loops;
    arguments[2 * CUDA_MEMORY_COUNT + 1] = (void *)&launch->kernel.copy;
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    bool starts_early =
        launch->kernel.starts_early && !issuer->gpu->has_old_code && !issuer->seconds;
    CUlaunchConfig config = {.gridDimX = launch->kernel.blocks,
                             .gridDimY = (unsigned)issuer->gpu->setup->members,
                             .gridDimZ = 1,
                             .blockDimX = CUDA_THREADS,
                             .blockDimY = 1,
                             .blockDimZ = 1,
                             .sharedMemBytes = launch->kernel.shared_bytes,
                             .hStream = issuer->stream,
                             .attrs = &early,
                             .numAttrs = starts_early};
    return DRIVER(issuer->gpu, issuer->status, cuLaunchKernelEx, &config,
                  entry->functions[launch - entry->code->launches], arguments, NULL);
}

static bool issue_gemm(Issuer *issuer, const CudaGemm *gemm) {
    Gpu *gpu = issuer->gpu;
    if (!issuer->has_forked && !gpu_order(gpu, issuer->stream, gpu->library_stream, issuer->status))
        return false;
    issuer->has_forked = true;
    return blas_multiply(gpu, issuer->entry, gemm, issuer->loops.steps, issuer->status);
}

static bool join(Issuer *issuer) {
    Gpu *gpu = issuer->gpu;
    if (issuer->has_forked && !gpu_order(gpu, gpu->library_stream, issuer->stream, issuer->status))
        return false;
    issuer->has_forked = false;
    return true;
}

static bool issue_one(Issuer *issuer, const CudaLaunch *launch) {
    Gpu *gpu = issuer->gpu;
    switch (launch->kind) {
    case CUDA_KERNEL: return issue_kernel(issuer, launch);
    case CUDA_GEMM: return issue_gemm(issuer, &launch->gemm);
    case CUDA_RANK_SUM:
        return !gpu->nccl || nccl_sum(gpu, gpu->scratch + launch->sum.offset, launch->sum.elements,
                                      issuer->stream, issuer->status);
    case CUDA_LOOP: break;
    }
    return true;
}

static bool issue_timed(Issuer *issuer, const CudaLaunch *launch) {
    Gpu *gpu = issuer->gpu;
    polc_status *status = issuer->status;
    float milliseconds;
    if (!DRIVER(gpu, status, cuEventRecord, gpu->timers[0], issuer->stream) ||
        !issue_one(issuer, launch) || !join(issuer) ||
        !DRIVER(gpu, status, cuEventRecord, gpu->timers[1], issuer->stream) ||
        !gpu_wait(gpu, status) ||
        !DRIVER(gpu, status, cuEventElapsedTime, &milliseconds, gpu->timers[0], gpu->timers[1]))
        return false;
    issuer->seconds[launch->slot] += milliseconds / 1e3;
    return true;
}

static const CudaLaunch *after(const CudaLaunch *launch) {
    return launch + 1 + (launch->kind == CUDA_LOOP ? launch->loop.length : 0);
}

static bool is_replayed(const CudaLaunch *launch) {
    return launch->kind == CUDA_LOOP && launch->loop.is_replayed;
}

static const CudaLaunch *end_of_stretch(const CudaLaunch *launch, const CudaLaunch *end) {
    while (launch < end && !is_replayed(launch))
        launch = after(launch);
    return launch;
}

static bool issue_all(Issuer *issuer, const CudaLaunch *launch, const CudaLaunch *end);

static bool issue_loop(Issuer *issuer, const CudaLaunch *launch) {
    Gpu *gpu = issuer->gpu;
    int32_t count = launch->loop.count, depth = launch->loop.depth;
    int64_t pause_every = gpu->waiting_call ? launch->loop.pause_every : 0;
    for (int32_t i = 0; i < count; i++) {
        int step = issuer->loops.steps[depth] = launch->loop.reverse ? count - 1 - i : i;
        if (is_replayed(launch) &&
            !DRIVER(gpu, issuer->status, cuMemsetD32Async,
                    gpu->replayed_steps + depth * sizeof step, (unsigned)step, 1, issuer->stream))
            return false;
        if (!issue_all(issuer, launch + 1, after(launch)))
            return false;
        if (pause_every && (i + 1) % pause_every == 0 &&
            !gpu_pause(gpu, launch->loop.counted_steps, issuer->status))
            return false;
    }
    return true;
}

static bool issue_launch(Issuer *issuer, const CudaLaunch *launch) {
    if (launch->kind == CUDA_LOOP)
        return issue_loop(issuer, launch);
    if (issuer->seconds)
        return issue_timed(issuer, launch);
    return issue_one(issuer, launch) && (!launch->ends_stage || join(issuer));
}

static bool issue_all(Issuer *issuer, const CudaLaunch *launch, const CudaLaunch *end) {
    const GpuEntry *entry = issuer->entry;
    while (launch < end) {
        CUgraphExec graph =
            issuer->uses_graphs ? entry->graphs[launch - entry->code->launches] : NULL;
        if (!(graph ? DRIVER(issuer->gpu, issuer->status, cuGraphLaunch, graph, issuer->stream)
                    : issue_launch(issuer, launch)))
            return false;
        launch = graph ? end_of_stretch(launch, end) : after(launch);
    }
    return true;
}

/* Even after a failure, the library stream rejoins. */
static bool issue_range(Issuer issuer, const CudaLaunch *first, const CudaLaunch *end) {
    if (issue_all(&issuer, first, end))
        return true;
    polc_status ignored;
    issuer.status = &ignored;
    join(&issuer);
    return false;
}

static bool issue_entry(Issuer issuer) {
    const CudaEntry *code = issuer.entry->code;
    return issue_range(issuer, code->launches, code->launches + code->launch_count);
}

bool entry_issue(Gpu *gpu, const GpuEntry *entry, CUstream stream, polc_status *status) {
    return issue_entry((Issuer){gpu, entry, stream, NULL, status});
}

bool entry_launch(Gpu *gpu, const GpuEntry *entry, CUstream stream, double *seconds,
                  polc_status *status) {
    return issue_entry((Issuer){gpu, entry, stream, seconds, status, .uses_graphs = !seconds});
}

bool entry_warm_up(Gpu *gpu, const GpuEntry *entry, polc_status *status) {
    Issuer issuer = {gpu, entry, gpu->stream, NULL, status};
    for (int i = 0; i < entry->code->launch_count; i++) {
        const CudaLaunch *launch = &entry->code->launches[i];
        if (launch->kind != CUDA_KERNEL && !(issue_one(&issuer, launch) && join(&issuer)))
            return false;
    }
    return true;
}

static bool capture_stretch(Gpu *gpu, const GpuEntry *entry, const CudaLaunch *first,
                            const CudaLaunch *end, polc_status *status) {
    if (!DRIVER(gpu, status, cuStreamBeginCapture, gpu->stream,
                CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return false;
    bool issued = issue_range((Issuer){gpu, entry, gpu->stream, NULL, status}, first, end);
    /* A capture must be ended however it went. */
    polc_status ignored;
    CUgraph graph = NULL;
    bool ready = DRIVER(gpu, issued ? status : &ignored, cuStreamEndCapture, gpu->stream, &graph) &&
                 issued &&
                 DRIVER(gpu, status, cuGraphInstantiateWithFlags,
                        &entry->graphs[first - entry->code->launches], graph, 0);
    bool released = !graph || DRIVER(gpu, ready ? status : &ignored, cuGraphDestroy, graph);
    return ready && released;
}

static bool capture_all(Gpu *gpu, const GpuEntry *entry, const CudaLaunch *launch,
                        const CudaLaunch *end, polc_status *status) {
    for (const CudaLaunch *next; launch < end; launch = next) {
        next = is_replayed(launch) ? after(launch) : end_of_stretch(launch, end);
        if (!(is_replayed(launch) ? capture_all(gpu, entry, launch + 1, next, status)
                                  : capture_stretch(gpu, entry, launch, next, status)))
            return false;
    }
    return true;
}

bool entry_capture(Gpu *gpu, GpuEntry *entry, polc_status *status) {
    const CudaEntry *code = entry->code;
    return capture_all(gpu, entry, code->launches, code->launches + code->launch_count, status);
}

void entry_release_graphs(Gpu *gpu, const GpuEntry *entry) {
    for (int i = 0; entry->graphs && i < entry->code->launch_count; i++) {
        if (entry->graphs[i])
            gpu->driver.cuGraphExecDestroy(entry->graphs[i]);
        entry->graphs[i] = NULL;
    }
}
