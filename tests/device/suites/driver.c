/* The rules of contexts, memory, modules and launches, and the controls. */
#include "tests/device/suites/rig.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *allocate_in_thread(void *result) {
    CUdeviceptr memory;
    *(CUresult *)result = cuMemAlloc(&memory, 4);
    return NULL;
}

START_TEST(calls_need_init_and_a_context_current_in_their_thread) {
    CUdevice device;
    CUcontext context;
    CUdeviceptr memory;
    REFUSED(cuDeviceGet(&device, 0), CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    OK(cuInit(0));
    ck_assert_int_eq(cuDeviceGet(&device, 8), CUDA_ERROR_INVALID_DEVICE);
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    REFUSED(cuMemAlloc(&memory, 4), CUDA_ERROR_INVALID_CONTEXT, "no live context");
    OK(cuCtxPushCurrent(context));
    pthread_t thread;
    CUresult result;
    OK(pthread_create(&thread, NULL, allocate_in_thread, &result));
    OK(pthread_join(thread, NULL));
    REFUSED(result, CUDA_ERROR_INVALID_CONTEXT, "no live context");
    OK(cuCtxPopCurrent(&context));
    REFUSED(cuCtxPopCurrent(&context), CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    OK(cuDevicePrimaryCtxRelease(0));
    REFUSED(cuDevicePrimaryCtxRelease(0), CUDA_ERROR_INVALID_CONTEXT, "more often");
    REFUSED(cuCtxPushCurrent(context), CUDA_ERROR_INVALID_CONTEXT, "not retained");
}
END_TEST

START_TEST(hidden_devices_are_not_there) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    ck_assert_int_eq(cuInit(0), CUDA_ERROR_NO_DEVICE);
    setenv("CUDA_VISIBLE_DEVICES", "3,1,-1,2", 1);
    int count;
    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    ck_assert_int_eq(count, 2);
}
END_TEST

START_TEST(a_forked_child_cannot_use_the_driver) {
    open_device(0);
    pid_t child = fork();
    if (child == 0)
        _exit(cuInit(0));
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
}
END_TEST

START_TEST(the_last_release_reports_leaks) {
    open_device(0);
    new_stream();
    new_memory(NULL, 4);
    load_kernel("add");
    ck_assert_int_eq(test_gpu_counters().live_objects, 4);
    REFUSED(cuDevicePrimaryCtxRelease(0), CUDA_SUCCESS,
            "leak: the context ends with a live module");
    ck_assert_int_eq(test_gpu_counters().violations, 3);
    ck_assert_int_eq(test_gpu_counters().live_objects, 0);
}
END_TEST

START_TEST(a_leak_fails_the_process) {
    open_device(0);
    new_event();
    OK(cuDevicePrimaryCtxRelease(0));
    exit(EXIT_SUCCESS);
}
END_TEST

START_TEST(handles_die_and_belong_to_one_context) {
    open_device(0);
    CUstream dead = new_stream(), foreign = new_stream();
    OK(cuStreamDestroy(dead));
    new_stream();
    REFUSED(cuStreamSynchronize(dead), CUDA_ERROR_INVALID_HANDLE, "no longer");
    open_device(1);
    REFUSED(cuStreamSynchronize(foreign), CUDA_ERROR_INVALID_HANDLE, "another context");
}
END_TEST

START_TEST(memory_calls_check_their_ranges) {
    open_device(0);
    CUdeviceptr memory = new_memory(NULL, 64), other;
    char host[128] = {0};
    const CUresult invalid = CUDA_ERROR_INVALID_VALUE;
    ck_assert_uint_eq(memory % 512, 256);
    REFUSED(cuMemAlloc(&other, 0), invalid, "empty");
    ck_assert_int_eq(cuMemAlloc(&other, SIZE_MAX), CUDA_ERROR_OUT_OF_MEMORY);
    REFUSED(cuMemcpyHtoD(memory + 1, host, 64), invalid, "one live allocation");
    REFUSED(cuMemcpyDtoH((void *)memory, memory, 4), invalid, "host pointer");
    REFUSED(cuMemcpyDtoD(memory + 4, memory, 8), invalid, "overlap");
    REFUSED(cuMemsetD32(memory + 2, 0, 1), invalid, "misaligned");
    REFUSED(cuMemFree(memory + 4), invalid, "no live allocation");
    REFUSED(cuMemFreeHost((void *)memory), invalid, "no live allocation");
    OK(cuMemsetD32(memory, 7, 2));
    OK(cuMemcpyDtoD(memory + 8, memory, 8));
    ck_assert_int_eq(read_int(memory + 12), 7);
    OK(cuMemFree(memory));
    REFUSED(cuMemFree(memory), invalid, "no live allocation");
    OK(cuMemAlloc(&other, 8));
    REFUSED(cuMemcpyDtoH(host, other, 8), CUDA_ERROR_LAUNCH_FAILED, "uninitialised");
}
END_TEST

START_TEST(only_ptx_that_fits_the_device_loads) {
    open_device(0);
    CUmodule module;
    CUfunction function;
    ck_assert_int_eq(cuModuleLoadData(&module, "\177ELF"), CUDA_ERROR_NO_BINARY_FOR_GPU);
    ck_assert_int_eq(cuModuleLoadData(&module, ".version 9.9 .target sm_80 .address_size 64"),
                     CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    REFUSED(cuModuleLoadData(&module, kernels_ptx(FLAVOUR_120)), CUDA_ERROR_INVALID_PTX,
            "cannot run on sm_90");
    OK(cuModuleLoadData(&module, kernels_ptx(FLAVOUR_80)));
    ck_assert_int_eq(cuModuleGetFunction(&function, module, "absent"), CUDA_ERROR_NOT_FOUND);
    OK(cuModuleGetFunction(&function, module, "add"));
    OK(cuModuleUnload(module));
    REFUSED(launch(function, 1, 1, NULL, 0, 0, 0), CUDA_ERROR_INVALID_HANDLE, "function");
}
END_TEST

START_TEST(launches_keep_to_the_limits) {
    setenv("TEST_GPU_ARCH", "86", 1);
    open_device(0);
    const CUresult invalid = CUDA_ERROR_INVALID_VALUE;
    const CUfunction_attribute size = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    CUfunction kernel = load_kernel("traps");
    CUdeviceptr zero = 0;
    void *arguments[] = {&zero, &zero, &zero};
    REFUSED(launch(kernel, 0, 1, NULL, 0, 0, 0), invalid, "zero");
    REFUSED(launch(kernel, 1, 1025, NULL, 0, 0, 0), invalid, "block is too large");
    REFUSED(cuLaunchKernel(kernel, 1, 65536, 1, 1, 1, 1, 0, NULL, arguments, NULL), invalid,
            "grid is too large");
    REFUSED(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, arguments), invalid,
            "only as kernelParams");
    REFUSED(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 99 << 10, NULL, arguments, NULL), invalid,
            "may have 49152 bytes");
    REFUSED(cuFuncSetAttribute(kernel, size, (99 << 10) + 1), invalid, "at most");
    OK(cuFuncSetAttribute(kernel, size, 99 << 10));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 99 << 10, NULL, arguments, NULL));
    OK(cuCtxSynchronize());
    kernel = load_function(".version 9.0 .target sm_80 .address_size 64 "
                           ".entry bounded() .maxntid 64, 1, 1 { ret; }",
                           "bounded");
    REFUSED(launch(kernel, 1, 65, NULL, 0, 0, 0), invalid, "too large for bounded");
}
END_TEST

START_TEST(any_call_can_be_made_to_fail) {
    open_device(0);
    CUdeviceptr memory;
    test_gpu_fail_call(NULL, 2);
    OK(cuCtxSynchronize());
    ck_assert_int_eq(cuCtxSynchronize(), CUDA_ERROR_UNKNOWN);
    OK(cuCtxSynchronize());
    test_gpu_fail_call("cuMemAlloc", 1);
    OK(cuCtxSynchronize());
    ck_assert_int_eq(cuMemAlloc(&memory, 4), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemAlloc(&memory, 4));
    test_gpu_fail_call(NULL, 1);
    ck_assert_int_eq(cuMemFree(memory), CUDA_ERROR_UNKNOWN);
    ck_assert_int_eq(test_gpu_counters().live_objects, 1);
    ck_assert_int_eq(test_gpu_counters().injected_failures, 3);
}
END_TEST

START_TEST(a_process_reports_its_counters_as_it_exits) {
    char path[] = "/tmp/test-gpu-report-XXXXXX", report[2048] = {0};
    int file = mkstemp(path);
    ck_assert_int_ge(file, 0);
    setenv("TEST_GPU_REPORT", path, 1);
    pid_t child = check_fork();
    if (child == 0) {
        open_device(0);
        OK(launch(load_kernel("traps"), 3, 1, NULL, 0, 0, 0));
        exit(cuCtxSynchronize());
    }
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    unlink(path);
    ck_assert_int_gt(read(file, report, sizeof report - 1), 0);
    close(file);
    ck_assert_ptr_nonnull(strstr(report, "\"kernel_launches\": 1, "));
    ck_assert_ptr_nonnull(
        strstr(report, "\"kernels\": {\"traps\": {\"launches\": 1, \"blocks\": 3"));
}
END_TEST

void add_driver_tests(Suite *suite) {
    TCase *tests = add_case(suite, "driver");
    tcase_add_test(tests, calls_need_init_and_a_context_current_in_their_thread);
    tcase_add_test(tests, hidden_devices_are_not_there);
    tcase_add_test(tests, a_forked_child_cannot_use_the_driver);
    tcase_add_test(tests, the_last_release_reports_leaks);
    tcase_add_exit_test(tests, a_leak_fails_the_process, 70);
    tcase_add_test(tests, handles_die_and_belong_to_one_context);
    tcase_add_test(tests, memory_calls_check_their_ranges);
    tcase_add_test(tests, only_ptx_that_fits_the_device_loads);
    tcase_add_test(tests, launches_keep_to_the_limits);
    tcase_add_test(tests, any_call_can_be_made_to_fail);
    tcase_add_test(tests, a_process_reports_its_counters_as_it_exits);
}
