#include "tests/device/suites/rig.h"

#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

enum { PTX_LIMIT = 1 << 20, DYNAMIC_SHARED_BYTES = 256 };

static void compile(const char *arch, char *ptx) {
    const char *options[] = {arch,        "--fmad=false", "--no-cache",
                             "--minimal", "-I",           POLC_SOURCE_DIR};
    nvrtcProgram program;
    size_t size = 0;
    nvrtcCreateProgram(&program, "#include \"tests/device/suites/kernels.cu\"", NULL, 0, NULL,
                       NULL);
    nvrtcCompileProgram(program, COUNT(options), options);
    if (nvrtcGetPTXSize(program, &size) != NVRTC_SUCCESS || size <= 1 || size > PTX_LIMIT) {
        nvrtcGetProgramLog(program, ptx);
        fprintf(stderr, "the test kernels do not compile:\n%s", ptx);
        exit(EXIT_FAILURE);
    }
    nvrtcGetPTX(program, ptx);
    nvrtcDestroyProgram(&program);
}

const char *kernels_ptx(Flavour flavour) {
    static char ptx[FLAVOUR_COUNT][PTX_LIMIT];
    if (!ptx[flavour][0])
        compile(flavour == FLAVOUR_80 ? "-arch=compute_80" : "-arch=compute_120", ptx[flavour]);
    return ptx[flavour];
}

CUcontext open_device(int ordinal) {
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, ordinal));
    OK(cuCtxSetCurrent(context));
    return context;
}

CUfunction load_function(const char *ptx, const char *name) {
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadData(&module, ptx));
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

CUfunction load_kernel(const char *name) {
    return load_function(kernels_ptx(FLAVOUR_80), name);
}

CUstream new_stream(void) {
    CUstream stream;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

CUevent new_event(void) {
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_DEFAULT));
    return event;
}

CUdeviceptr new_memory(const void *contents, size_t bytes) {
    CUdeviceptr memory;
    OK(cuMemAlloc(&memory, bytes));
    OK(contents ? cuMemcpyHtoD(memory, contents, bytes) : cuMemsetD8(memory, 0, bytes));
    OK(cuStreamSynchronize(NULL));
    return memory;
}

CUresult launch(CUfunction kernel, unsigned blocks, unsigned threads, CUstream stream,
                CUdeviceptr first, CUdeviceptr second, int number) {
    void *arguments[] = {&first, &second, &number};
    return cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, DYNAMIC_SHARED_BYTES, stream,
                          arguments, NULL);
}

int read_int(CUdeviceptr address) {
    int value;
    OK(cuMemcpyDtoH(&value, address, sizeof value));
    return value;
}

void begin_capture(CUstream stream) {
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
}

CUgraphExec end_capture(CUstream stream) {
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    return executable;
}

void order_streams(CUstream stream, CUstream waiter) {
    CUevent event = new_event();
    OK(cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(waiter, event, 0));
    OK(cuEventDestroy(event));
}

void expect_violation(const char *text) {
    const char *message = test_gpu_take_violation();
    ck_assert_msg(strstr(message, text), "expected a violation with '%s', got '%s'", text, message);
}

static void expect_no_violation(void) {
    ck_assert_str_eq(test_gpu_take_violation(), "");
}

TCase *add_case(Suite *suite, const char *name) {
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, NULL, expect_no_violation);
    suite_add_tcase(suite, tests);
    return tests;
}

Suite *test_suite(void) {
    for (int flavour = 0; flavour < FLAVOUR_COUNT; flavour++)
        kernels_ptx((Flavour)flavour);
    unsetenv("CUDA_VISIBLE_DEVICES");
    Suite *suite = suite_create("test GPU");
    add_instruction_tests(suite);
    add_fault_tests(suite);
    add_driver_tests(suite);
    add_stream_tests(suite);
    add_cublas_tests(suite);
    add_nccl_tests(suite);
    return suite;
}
