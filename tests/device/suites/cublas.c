/* The stand-in for cuBLAS. */
#include "tests/device/suites/rig.h"

#include <cublas_v2.h>

enum { M = 3, N = 4, K = 5, PITCH = 7, FLOATS = PITCH * PITCH, WORKSPACE_BYTES = 16 << 10 };
static const float one = 1, zero = 0;

typedef struct {
    cublasHandle_t handle;
    CUstream stream;
    float values[2 * FLOATS]; /* On the host. A starts them, and B is the second half. */
    float *a, *b, *c;
} Scene;

static Scene set_scene(void) {
    open_device(0);
    Scene s = {.stream = new_stream()};
    for (int i = 0; i < COUNT(s.values); i++)
        s.values[i] = (float)(i * i % 23 - 11);
    s.a = (float *)new_memory(s.values, sizeof s.values);
    s.b = s.a + FLOATS;
    OK(cuMemAlloc((CUdeviceptr *)&s.c, sizeof s.values));
    OK(cublasCreate(&s.handle));
    OK(cublasSetStream(s.handle, s.stream));
    return s;
}

static cublasStatus_t multiply(const Scene *s, int m, int lda, const float *beta) {
    return cublasSgemm(s->handle, CUBLAS_OP_N, CUBLAS_OP_N, m, N, K, &one, s->a, lda, s->b, K, beta,
                       s->c, M);
}

static float element(const float *matrix, cublasOperation_t operation, int row, int column) {
    return operation == CUBLAS_OP_N ? matrix[column * PITCH + row] : matrix[row * PITCH + column];
}

START_TEST(products_are_column_major) {
    Scene s = set_scene();
    const cublasOperation_t on_a = (cublasOperation_t)(_i % 2), on_b = (cublasOperation_t)(_i / 2);
    const float two = 2;
    float c[2][N][M];
    OK(cublasSgemmStridedBatched(s.handle, on_a, on_b, M, N, K, &two, s.a, PITCH, 0, s.b, PITCH, 1,
                                 &zero, s.c, M, M * N, 2));
    OK(cublasSgemmStridedBatched(s.handle, on_a, on_b, M, N, K, &one, s.a, PITCH, 0, s.b, PITCH, 1,
                                 &two, s.c, M, M * N, 2));
    OK(cuStreamSynchronize(s.stream));
    OK(cuMemcpyDtoH(c, (CUdeviceptr)s.c, sizeof c));
    for (int i = 0; i < 2 * N * M; i++) {
        int item = i / (N * M), column = i / M % N, row = i % M;
        float sum = 0;
        for (int k = 0; k < K; k++)
            sum += element(s.values, on_a, row, k) *
                   element(s.values + FLOATS + item, on_b, k, column);
        ck_assert_float_eq(c[item][column][row], 5 * sum);
    }
}
END_TEST

START_TEST(tf32_is_opt_in) {
    Scene s = set_scene();
    const float fine = 1 + 0x1p-12F;
    float *operands = (float *)new_memory((float[]){fine, 1}, 2 * sizeof(float)), product;
    OK(cublasSetMathMode(s.handle, _i ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH));
    OK(cublasSgemm(s.handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, operands, 1, operands + 1, 1,
                   &zero, s.c, 1));
    OK(cuStreamSynchronize(s.stream));
    OK(cuMemcpyDtoH(&product, (CUdeviceptr)s.c, sizeof product));
    ck_assert_float_eq(product, _i ? 1 : fine);
}
END_TEST

START_TEST(the_compute_type_rounds_operands) {
    static const struct {
        cublasComputeType_t type;
        float product;
    } cases[] = {{CUBLAS_COMPUTE_32F, 0x1.00801p0F},
                 {CUBLAS_COMPUTE_32F_FAST_TF32, 0x1.008p0F},
                 {CUBLAS_COMPUTE_32F_FAST_16BF, 1}};
    Scene s = set_scene();
    float *operands = (float *)new_memory((float[]){cases[0].product, 1}, 2 * sizeof(float)),
          product;
    OK(cublasGemmEx(s.handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, operands, CUDA_R_32F, 1,
                    operands + 1, CUDA_R_32F, 1, &zero, s.c, CUDA_R_32F, 1, cases[_i].type,
                    CUBLAS_GEMM_DEFAULT));
    OK(cuStreamSynchronize(s.stream));
    OK(cuMemcpyDtoH(&product, (CUdeviceptr)s.c, sizeof product));
    ck_assert_float_eq(product, cases[_i].product);
}
END_TEST

START_TEST(leading_dimensions_cover_the_stored_rows) {
    Scene s = set_scene();
    const cublasStatus_t invalid = CUBLAS_STATUS_INVALID_VALUE;
    REFUSED(multiply(&s, M, M - 1, &zero), invalid, "leading dimension of A is 2");
    REFUSED(multiply(&s, M + 1, PITCH, &zero), invalid, "leading dimension of C is 3");
    REFUSED(multiply(&s, -1, PITCH, &zero), invalid, "negative");
    REFUSED(cublasSgemm(s.handle, CUBLAS_OP_T, CUBLAS_OP_N, M, N, K, &one, s.a, M, s.b, K, &zero,
                        s.c, M),
            invalid, "it stores 5 rows");
    OK(multiply(&s, M, FLOATS, &zero));
    REFUSED(cuStreamSynchronize(s.stream), CUDA_ERROR_ILLEGAL_ADDRESS, "bytes, in A");
}
END_TEST

START_TEST(the_product_overlaps_no_input) {
    Scene s = set_scene();
    s.c = s.b + 1;
    OK(multiply(&s, M, PITCH, &zero));
    REFUSED(cuStreamSynchronize(s.stream), CUDA_ERROR_LAUNCH_FAILED, "read by another block, in C");
}
END_TEST

START_TEST(a_nonzero_beta_reads_the_product) {
    Scene s = set_scene();
    OK(multiply(&s, M, PITCH, &one));
    REFUSED(cuStreamSynchronize(s.stream), CUDA_ERROR_LAUNCH_FAILED, "uninitialised");
}
END_TEST

START_TEST(capture_needs_a_workspace_and_a_first_run) {
    Scene s = set_scene();
    char *workspace = (char *)new_memory(NULL, WORKSPACE_BYTES);
    cublasHandle_t other;
    REFUSED(cublasSetWorkspace(s.handle, workspace + 4, WORKSPACE_BYTES),
            CUBLAS_STATUS_INVALID_VALUE, "aligned");
    OK(cublasSetWorkspace(s.handle, workspace, WORKSPACE_BYTES));
    OK(multiply(&s, M, PITCH, &zero));
    begin_capture(s.stream);
    OK(multiply(&s, M, PITCH, &zero));
    REFUSED(multiply(&s, M - 1, PITCH, &zero), CUBLAS_STATUS_NOT_SUPPORTED, "run once before");
    OK(cublasSetStream(s.handle, s.stream));
    REFUSED(multiply(&s, M, PITCH, &zero), CUBLAS_STATUS_NOT_SUPPORTED, "needs a workspace");
    OK(cuGraphLaunch(end_capture(s.stream), s.stream));
    OK(cuStreamSynchronize(s.stream));
    ck_assert_int_eq(test_gpu_counters().blas_calls_run, 2);
    begin_capture(s.stream);
    REFUSED(cublasCreate(&other), CUBLAS_STATUS_EXECUTION_FAILED, "unsafe");
}
END_TEST

START_TEST(concurrent_streams_cannot_share_a_workspace) {
    Scene s = set_scene();
    void *workspace = (void *)new_memory(NULL, WORKSPACE_BYTES);
    for (int i = 0; i < 2; i++, s.c += FLOATS) {
        OK(cublasSetStream(s.handle, new_stream()));
        OK(cublasSetWorkspace(s.handle, workspace, WORKSPACE_BYTES));
        OK(multiply(&s, M, PITCH, &zero));
    }
    REFUSED(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "in the workspace");
}
END_TEST

void add_cublas_tests(Suite *suite) {
    TCase *tests = add_case(suite, "cublas");
    tcase_add_loop_test(tests, products_are_column_major, 0, 4);
    tcase_add_loop_test(tests, tf32_is_opt_in, 0, 2);
    tcase_add_loop_test(tests, the_compute_type_rounds_operands, 0, 3);
    tcase_add_test(tests, leading_dimensions_cover_the_stored_rows);
    tcase_add_test(tests, the_product_overlaps_no_input);
    tcase_add_test(tests, a_nonzero_beta_reads_the_product);
    tcase_add_test(tests, capture_needs_a_workspace_and_a_first_run);
    tcase_add_test(tests, concurrent_streams_cannot_share_a_workspace);
}
