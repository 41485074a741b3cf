/* Large matmuls, through cuBLAS. */
#include "runtime/cuda/gpu.h"

#include <cublas_v2.h>

enum { WORKSPACE_BYTES = 32 << 20 }; /* What the cuBLAS guide recommends for Hopper. */

#define BLAS_FUNCTIONS(X)                                                                          \
    X(cublasCreate)                                                                                \
    X(cublasDestroy)                                                                               \
    X(cublasSetStream)                                                                             \
    X(cublasSetWorkspace)                                                                          \
    X(cublasGemmEx)                                                                                \
    X(cublasGemmStridedBatchedEx)

struct Blas {
    BLAS_FUNCTIONS(SYMBOL_FIELD)
    cublasHandle_t handle;
    CUdeviceptr workspace;
};

#define BLAS_SYMBOL(function) {SYMBOL_NAME(function), offsetof(Blas, function)},
#define BLAS(blas, status, function, ...) check((blas)->function(__VA_ARGS__), #function, status)

static bool check(cublasStatus_t result, const char *function, polc_status *status) {
    polc_code code = result == CUBLAS_STATUS_ALLOC_FAILED ? POLC_OUT_OF_MEMORY : POLC_DEVICE_ERROR;
    return result == CUBLAS_STATUS_SUCCESS ||
           FAIL(status, code, "cuBLAS: %s gave status %d", function, (int)result);
}

/* Release 12, which many builds of PyTorch bring with them, has the same functions. */
static bool load_functions(Blas *blas, polc_status *status) {
    static const Symbol symbols[] = {BLAS_FUNCTIONS(BLAS_SYMBOL)};
    size_t count = sizeof symbols / sizeof *symbols;
    Library newer = {"libcublas.so.13", "cu13/lib",
                     "install nvidia-cublas with pip, or the CUDA 13 toolkit", symbols, count};
    Library older = {"libcublas.so.12", "cublas/lib", "", symbols, count};
    polc_status failure, ignored;
    if (library_load(&newer, blas, &failure) || library_load(&older, blas, &ignored))
        return true;
    *status = failure;
    return false;
}

bool blas_open(Gpu *gpu, polc_status *status) {
    Blas *blas = gpu->blas = heap_allocate(gpu->setup->heap, sizeof *blas, status);
    /* Setting the stream drops the workspace, so that comes second. */
    return blas && load_functions(blas, status) &&
           DRIVER(gpu, status, cuStreamCreate, &gpu->library_stream, CU_STREAM_NON_BLOCKING) &&
           DRIVER(gpu, status, cuMemAlloc, &blas->workspace, WORKSPACE_BYTES) &&
           BLAS(blas, status, cublasCreate, &blas->handle) &&
           BLAS(blas, status, cublasSetStream, blas->handle, gpu->library_stream) &&
           BLAS(blas, status, cublasSetWorkspace, blas->handle, (void *)blas->workspace,
                WORKSPACE_BYTES);
}

void blas_close(Gpu *gpu) {
    const Blas *blas = gpu->blas;
    if (blas && blas->handle)
        blas->cublasDestroy(blas->handle);
    if (blas && blas->workspace)
        gpu->driver.cuMemFree(blas->workspace);
    if (gpu->library_stream)
        gpu->driver.cuStreamDestroy(gpu->library_stream);
}

static float *matrix_start(const Gpu *gpu, const GpuEntry *entry, const CudaMatrix *matrix,
                           const int *loop_steps) {
    int64_t offset = matrix->offset;
    for (int depth = 0; depth < CUDA_LOOP_DEPTH; depth++)
        offset += matrix->loop_strides[depth] * loop_steps[depth];
    return (float *)(gpu_memory(gpu, entry, matrix->memory) + offset);
}

bool blas_multiply(Gpu *gpu, const GpuEntry *entry, const CudaGemm *gemm, const int *loop_steps,
                   polc_status *status) {
    static const cublasComputeType_t compute_types[] = {[CUDA_FLOAT32] = CUBLAS_COMPUTE_32F,
                                                        [CUDA_TF32] = CUBLAS_COMPUTE_32F_FAST_TF32,
                                                        [CUDA_BF16] = CUBLAS_COMPUTE_32F_FAST_16BF};
    const Blas *blas = gpu->blas;
    const float one = 1, zero = 0;
    const float *a = matrix_start(gpu, entry, &gemm->a, loop_steps);
    const float *b = matrix_start(gpu, entry, &gemm->b, loop_steps);
    float *c = matrix_start(gpu, entry, &gemm->c, loop_steps);
    cublasOperation_t on_a = gemm->a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasOperation_t on_b = gemm->b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    int lda = gemm->a.leading_dimension, ldb = gemm->b.leading_dimension;
    int ldc = gemm->c.leading_dimension;
    cublasComputeType_t compute = compute_types[gemm->precision];
    if (gemm->batch == 1)
        return BLAS(blas, status, cublasGemmEx, blas->handle, on_a, on_b, gemm->m, gemm->n, gemm->k,
                    &one, a, CUDA_R_32F, lda, b, CUDA_R_32F, ldb, &zero, c, CUDA_R_32F, ldc,
                    compute, CUBLAS_GEMM_DEFAULT);
    return BLAS(blas, status, cublasGemmStridedBatchedEx, blas->handle, on_a, on_b, gemm->m,
                gemm->n, gemm->k, &one, a, CUDA_R_32F, lda, gemm->a.batch_stride, b, CUDA_R_32F,
                ldb, gemm->b.batch_stride, &zero, c, CUDA_R_32F, ldc, gemm->c.batch_stride,
                gemm->batch, compute, CUBLAS_GEMM_DEFAULT);
}
