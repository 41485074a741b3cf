/* A stand-in for cuBLAS: float32 GEMMs, with their layouts and the rules of capture checked. */
#include "base/numbers.h"
#include "tests/device/driver/services.h"
#include "tests/device/ptx/numerics.h"

#include <cublas_v2.h>
#include <stdlib.h>

enum { WORKSPACE_ALIGNMENT = 256, WORKSPACE_MINIMUM = 16 << 10, SHAPE_LIMIT = 4096 };

typedef struct {
    CUstream stream;
    void *workspace;
    size_t workspace_bytes;
    bool allows_tf32;
    int shape_count;
    uint64_t shapes[SHAPE_LIMIT]; /* Hashes of those that have run outside a capture. */
} Blas;

/* Column-major, as stored. */
typedef struct {
    const char *name;
    const float *start;
    int64_t rows, columns, leading_dimension, batch_stride;
    bool is_transposed;
} Matrix;

typedef struct {
    Matrix a, b, c;
    int64_t k, batch;
    float alpha, beta;
    cublasComputeType_t compute;
    bool has_other_types; /* Than float32, or another algorithm than the default. */
    char *workspace;
    size_t workspace_bytes;
} Gemm;

static cublasStatus_t finish_call(const Services *gpu) {
    switch (gpu->end()) {
    case CUDA_SUCCESS: return CUBLAS_STATUS_SUCCESS;
    case CUDA_ERROR_OUT_OF_MEMORY: return CUBLAS_STATUS_ALLOC_FAILED;
    case CUDA_ERROR_INVALID_VALUE: return CUBLAS_STATUS_INVALID_VALUE;
    case CUDA_ERROR_NOT_SUPPORTED: return CUBLAS_STATUS_NOT_SUPPORTED;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_INVALID_HANDLE: return CUBLAS_STATUS_NOT_INITIALIZED;
    default: return CUBLAS_STATUS_EXECUTION_FAILED;
    }
}

static Blas *begin_call(const Services *gpu, const char *function, cublasHandle_t handle) {
    return gpu->begin(function, IN_CONTEXT) ? gpu->find(OBJECT_BLAS, handle) : NULL;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    const Services *gpu = test_gpu_services();
    if (gpu->begin(__func__, IN_CONTEXT | ALLOCATES | UNSAFE))
        gpu->create(OBJECT_BLAS, sizeof(Blas), NULL, handle);
    return finish_call(gpu);
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    const Services *gpu = test_gpu_services();
    if (gpu->begin(__func__, IN_CONTEXT | RELEASES | UNSAFE) && gpu->find(OBJECT_BLAS, handle)) {
        gpu->wait_for_device();
        gpu->destroy(handle);
    }
    return finish_call(gpu);
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    const Services *gpu = test_gpu_services();
    Blas *blas = begin_call(gpu, __func__, handle);
    if (blas) {
        blas->stream = streamId;
        blas->workspace = NULL;
    }
    return finish_call(gpu);
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes) {
    const Services *gpu = test_gpu_services();
    Blas *blas = begin_call(gpu, __func__, handle);
    if (blas && gpu->require((uintptr_t)workspace % WORKSPACE_ALIGNMENT == 0 &&
                                 workspaceSizeInBytes >= WORKSPACE_MINIMUM,
                             CUDA_ERROR_INVALID_VALUE,
                             "a workspace is aligned to 256 bytes, and has at least 16 KiB")) {
        blas->workspace = workspace;
        blas->workspace_bytes = workspaceSizeInBytes;
    }
    return finish_call(gpu);
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    const Services *gpu = test_gpu_services();
    Blas *blas = begin_call(gpu, __func__, handle);
    if (blas && gpu->require(mode == CUBLAS_DEFAULT_MATH || mode == CUBLAS_PEDANTIC_MATH ||
                                 mode == CUBLAS_TF32_TENSOR_OP_MATH,
                             CUDA_ERROR_INVALID_VALUE, "unknown math mode %d", mode))
        blas->allows_tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH;
    return finish_call(gpu);
}

static float *column_of(const Matrix *matrix, int64_t item, int64_t column, bool is_write) {
    uintptr_t offset =
        (uintptr_t)(item * matrix->batch_stride + column * matrix->leading_dimension);
    return test_gpu_services()->access((void *)((uintptr_t)matrix->start + offset * sizeof(float)),
                                       (uint64_t)matrix->rows * sizeof(float), is_write,
                                       matrix->name);
}

/* cuBLAS may round less than it is allowed to. This always rounds. */
static float round_operand(cublasComputeType_t compute, float value) {
    if (compute == CUBLAS_COMPUTE_32F_FAST_16BF)
        return float_of_bf16(bf16_bits(value));
    return compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? round_to_tf32(value) : value;
}

/* Copies op(matrix) for the whole batch, column-major and without gaps. */
static bool pack(const Gemm *gemm, const Matrix *matrix, float *packed) {
    int64_t row_step = matrix->is_transposed ? matrix->columns : 1;
    int64_t column_step = matrix->is_transposed ? 1 : matrix->rows;
    for (int64_t item = 0; item < gemm->batch && gemm->k > 0; item++) {
        for (int64_t column = 0; column < matrix->columns; column++) {
            const float *values = column_of(matrix, item, column, false);
            if (!values)
                return false;
            for (int64_t row = 0; row < matrix->rows; row++)
                packed[row * row_step + column * column_step] =
                    round_operand(gemm->compute, values[row]);
        }
        packed += matrix->rows * matrix->columns;
    }
    return true;
}

static bool multiply_column(const Gemm *gemm, const float *a, const float *b, float *restrict sums,
                            int64_t item, int64_t column) {
    int64_t m = gemm->c.rows;
    memset(sums, 0, (size_t)m * sizeof *sums);
    for (int64_t k = 0; k < gemm->k; k++)
#pragma omp simd
        for (int64_t row = 0; row < m; row++)
            sums[row] = fmaf(a[k * m + row], b[k], sums[row]);
    if (gemm->beta != 0 && !column_of(&gemm->c, item, column, false))
        return false;
    float *c = column_of(&gemm->c, item, column, true);
    for (int64_t row = 0; c && row < m; row++)
        c[row] = gemm->alpha * sums[row] + (gemm->beta != 0 ? gemm->beta * c[row] : 0);
    return c;
}

/* The inputs are read as one part and each product is written as another, so that a C which
 * overlaps an input or another C shows as a conflict. */
static bool multiply(const Gemm *gemm, float *a, float *b, float *sums) {
    const Services *gpu = test_gpu_services();
    gpu->begin_part();
    if (!pack(gemm, &gemm->a, a) || !pack(gemm, &gemm->b, b))
        return false;
    for (int64_t item = 0; item < gemm->batch; item++, a += gemm->c.rows * gemm->k) {
        gpu->begin_part();
        for (int64_t column = 0; column < gemm->c.columns; column++, b += gemm->k)
            if (!multiply_column(gemm, a, b, sums, item, column))
                return false;
    }
    return true;
}

/* Writing both ends of the workspace shows one that is freed, short or in use by another stream. */
static bool use_workspace(const Gemm *gemm) {
    const Services *gpu = test_gpu_services();
    return !gemm->workspace ||
           (gpu->access(gemm->workspace, 1, true, "the workspace") &&
            gpu->access(gemm->workspace + gemm->workspace_bytes - 1, 1, true, "the workspace"));
}

static WorkResult run_gemm(void *arguments, bool is_awaited) {
    (void)is_awaited;
    const Services *gpu = test_gpu_services();
    const Gemm *gemm = arguments;
    int64_t a_size = gemm->batch * gemm->c.rows * gemm->k;
    int64_t b_size = gemm->batch * gemm->c.columns * gemm->k;
    float *a = calloc((size_t)(a_size + b_size + gemm->c.rows), sizeof *a);
    if (!a)
        return gpu->fault("the host has no room for the operands");
    bool succeeded = use_workspace(gemm) && multiply(gemm, a, a + a_size, a + a_size + b_size);
    free(a);
    gpu->counters->blas_calls_run++;
    return succeeded ? WORK_DONE : WORK_FAULTED;
}

static bool check_matrix(const Services *gpu, const Matrix *matrix) {
    return gpu->require(matrix->rows >= 0 && matrix->columns >= 0, CUDA_ERROR_INVALID_VALUE,
                        "%s has a negative size", matrix->name) &&
           gpu->require(matrix->leading_dimension >= max_i64(1, matrix->rows),
                        CUDA_ERROR_INVALID_VALUE,
                        "the leading dimension of %s is %d, but it stores %d rows", matrix->name,
                        (int)matrix->leading_dimension, (int)matrix->rows) &&
           gpu->require((uintptr_t)matrix->start % sizeof(float) == 0, CUDA_ERROR_INVALID_VALUE,
                        "%s is misaligned", matrix->name);
}

static bool check_types(const Services *gpu, const Gemm *gemm) {
    bool is_known = gemm->compute == CUBLAS_COMPUTE_32F ||
                    gemm->compute == CUBLAS_COMPUTE_32F_FAST_TF32 ||
                    gemm->compute == CUBLAS_COMPUTE_32F_FAST_16BF;
    return gpu->require(is_known && !gemm->has_other_types, CUDA_ERROR_NOT_SUPPORTED,
                        "only float32 matrices and sums are modelled, with the default algorithm");
}

/* cuBLAS may load code or allocate the first time that it meets a shape. */
static bool check_capture(const Services *gpu, Blas *blas, const Gemm *gemm) {
    const int64_t sizes[] = {gemm->c.rows, gemm->c.columns,       gemm->k,
                             gemm->batch,  gemm->a.is_transposed, gemm->b.is_transposed,
                             gemm->compute};
    uint64_t shape = HASH_START;
    for (int i = 0; i < COUNT(sizes); i++)
        shape = hash_int(shape, sizes[i]);
    bool is_known = blas->shape_count == SHAPE_LIMIT;
    for (int i = 0; i < blas->shape_count; i++)
        is_known |= blas->shapes[i] == shape;
    if (gpu->is_capturing(blas->stream))
        return gpu->require(blas->workspace, CUDA_ERROR_NOT_SUPPORTED,
                            "a captured call needs a workspace, set after the stream") &&
               gpu->require(is_known, CUDA_ERROR_NOT_SUPPORTED,
                            "a shape must run once before it is captured");
    if (!is_known)
        blas->shapes[blas->shape_count++] = shape;
    return true;
}

static Matrix describe(const char *name, cublasOperation_t operation, int rows, int columns,
                       const float *start, int leading_dimension, int64_t batch_stride) {
    bool is_transposed = operation != CUBLAS_OP_N;
    return (Matrix){name,
                    start,
                    .rows = is_transposed ? columns : rows,
                    .columns = is_transposed ? rows : columns,
                    leading_dimension,
                    batch_stride,
                    is_transposed};
}

static cublasStatus_t gemm_call(const char *function, cublasHandle_t handle, Gemm gemm) {
    const Services *gpu = test_gpu_services();
    Blas *blas = begin_call(gpu, function, handle);
    if (blas && check_types(gpu, &gemm) && check_matrix(gpu, &gemm.a) &&
        check_matrix(gpu, &gemm.b) && check_matrix(gpu, &gemm.c) &&
        gpu->require(gemm.batch >= 0, CUDA_ERROR_INVALID_VALUE, "the batch is negative") &&
        gemm.batch * gemm.c.rows * gemm.c.columns > 0 && check_capture(gpu, blas, &gemm)) {
        if (blas->allows_tf32 && gemm.compute == CUBLAS_COMPUTE_32F)
            gemm.compute = CUBLAS_COMPUTE_32F_FAST_TF32;
        gemm.workspace = blas->workspace;
        gemm.workspace_bytes = blas->workspace_bytes;
        gpu->enqueue(blas->stream, &(WorkOrder){"cuBLAS", run_gemm, &gemm, sizeof gemm});
    }
    return finish_call(gpu);
}

static bool has_other_types(cudaDataType a, cudaDataType b, cudaDataType c, cublasGemmAlgo_t algo) {
    return a != CUDA_R_32F || b != CUDA_R_32F || c != CUDA_R_32F || algo != CUBLAS_GEMM_DEFAULT;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
    Gemm gemm = {describe("A", transa, m, k, A, lda, 0),
                 describe("B", transb, k, n, B, ldb, 0),
                 describe("C", CUBLAS_OP_N, m, n, C, ldc, 0),
                 .k = k,
                 .batch = 1,
                 *(const float *)alpha,
                 *(const float *)beta,
                 computeType,
                 has_other_types(Atype, Btype, Ctype, algo)};
    return gemm_call(__func__, handle, gemm);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long strideA, const void *B,
                                          cudaDataType Btype, int ldb, long long strideB,
                                          const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
    Gemm gemm = {describe("A", transa, m, k, A, lda, strideA),
                 describe("B", transb, k, n, B, ldb, strideB),
                 describe("C", CUBLAS_OP_N, m, n, C, ldc, strideC),
                 .k = k,
                 .batch = batchCount,
                 *(const float *)alpha,
                 *(const float *)beta,
                 computeType,
                 has_other_types(Atype, Btype, Ctype, algo)};
    return gemm_call(__func__, handle, gemm);
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa,
                           cublasOperation_t transb, int m, int n, int k, const float *alpha,
                           const float *A, int lda, const float *B, int ldb, const float *beta,
                           float *C, int ldc) {
    return cublasGemmEx(handle, transa, transb, m, n, k, alpha, A, CUDA_R_32F, lda, B, CUDA_R_32F,
                        ldb, beta, C, CUDA_R_32F, ldc, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa,
                                         cublasOperation_t transb, int m, int n, int k,
                                         const float *alpha, const float *A, int lda,
                                         long long strideA, const float *B, int ldb,
                                         long long strideB, const float *beta, float *C, int ldc,
                                         long long strideC, int batchCount) {
    return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, A, CUDA_R_32F, lda,
                                      strideA, B, CUDA_R_32F, ldb, strideB, beta, C, CUDA_R_32F,
                                      ldc, strideC, batchCount, CUBLAS_COMPUTE_32F,
                                      CUBLAS_GEMM_DEFAULT);
}
