/* Issues an entry's launches to a stream, and captures them as a graph.
 *
 * A loop of stages is issued step by step, each launch with its own step as an argument. The
 * kernels under a branch are always issued, and read its condition themselves. */
#include "runtime/cuda/gpu.h"

/* A graph takes kilobytes for each node, so an entry with more launches goes without one. */
enum { GRAPH_NODE_LIMIT = 1 << 16 };

typedef struct {
    Gpu *gpu;
    const GpuEntry *entry;
    CUstream stream;
    double *seconds;
    polc_status *status;
    int loop_steps[CUDA_LOOP_DEPTH];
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
    arguments[2 * CUDA_MEMORY_COUNT] = issuer->loop_steps;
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
    return blas_multiply(gpu, issuer->entry, gemm, issuer->loop_steps, issuer->status);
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

static bool issue_all(Issuer *issuer, const CudaLaunch *launches, int32_t count);

static bool issue_loop(Issuer *issuer, const CudaLaunch *launch) {
    int32_t count = launch->loop.count;
    for (int32_t i = 0; i < count; i++) {
        issuer->loop_steps[launch->loop.depth] = launch->loop.reverse ? count - 1 - i : i;
        if (!issue_all(issuer, launch + 1, launch->loop.length))
            return false;
    }
    return true;
}

static bool issue_all(Issuer *issuer, const CudaLaunch *launches, int32_t count) {
    for (const CudaLaunch *launch = launches; launch < launches + count; launch++) {
        if (launch->kind == CUDA_LOOP) {
            if (!issue_loop(issuer, launch))
                return false;
            launch += launch->loop.length;
        } else if (issuer->seconds) {
            if (!issue_timed(issuer, launch))
                return false;
        } else if (!issue_one(issuer, launch) || (launch->ends_stage && !join(issuer))) {
            return false;
        }
    }
    return true;
}

/* Even after a failure, the library stream rejoins. */
static bool issue_entry(Issuer issuer) {
    const CudaEntry *code = issuer.entry->code;
    if (issue_all(&issuer, code->launches, code->launch_count))
        return true;
    polc_status ignored;
    issuer.status = &ignored;
    join(&issuer);
    return false;
}

bool entry_issue(Gpu *gpu, const GpuEntry *entry, CUstream stream, polc_status *status) {
    return issue_entry((Issuer){gpu, entry, stream, NULL, status});
}

bool entry_launch(Gpu *gpu, const GpuEntry *entry, CUstream stream, double *seconds,
                  polc_status *status) {
    if (entry->graph && !seconds)
        return DRIVER(gpu, status, cuGraphLaunch, entry->graph, stream);
    return issue_entry((Issuer){gpu, entry, stream, seconds, status});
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

static double count_nodes(const CudaLaunch *launches, int32_t count) {
    double nodes = 0;
    for (const CudaLaunch *launch = launches; launch < launches + count; launch++) {
        if (launch->kind != CUDA_LOOP) {
            nodes++;
            continue;
        }
        nodes += launch->loop.count * count_nodes(launch + 1, launch->loop.length);
        launch += launch->loop.length;
    }
    return nodes;
}

bool entry_capture(Gpu *gpu, GpuEntry *entry, polc_status *status) {
    double nodes = count_nodes(entry->code->launches, entry->code->launch_count);
    if (nodes == 0 || nodes > GRAPH_NODE_LIMIT)
        return true;
    if (!DRIVER(gpu, status, cuStreamBeginCapture, gpu->stream,
                CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return false;
    bool issued = entry_issue(gpu, entry, gpu->stream, status);
    /* A capture must be ended however it went. */
    polc_status ignored;
    CUgraph graph = NULL;
    bool ready = DRIVER(gpu, issued ? status : &ignored, cuStreamEndCapture, gpu->stream, &graph) &&
                 issued &&
                 DRIVER(gpu, status, cuGraphInstantiateWithFlags, &entry->graph, graph, 0);
    bool released = !graph || DRIVER(gpu, ready ? status : &ignored, cuGraphDestroy, graph);
    return ready && released;
}
