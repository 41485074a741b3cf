/* Faults planted in kernels. Each is caught under any seed, and its kernel passes without it. */
#include "tests/device/suites/rig.h"

#include <stdlib.h>

enum { SEEDS = 2, BYTES = 128 * sizeof(int) };

static const struct {
    const char *kernel;
    CUresult error;
    const char *message;
} faults[] = {
    {"read_past_end", CUDA_ERROR_ILLEGAL_ADDRESS,
     "at offset 512 of an allocation of 512 bytes, in thread 63 of block (1, 0, 0)"},
    {"write_before_start", CUDA_ERROR_ILLEGAL_ADDRESS, "at offset -4 of an allocation"},
    {"overrun_static_shared", CUDA_ERROR_ILLEGAL_ADDRESS, "offset 256 of shared memory"},
    {"overrun_dynamic_shared", CUDA_ERROR_ILLEGAL_ADDRESS, "offset 256 of shared memory"},
    {"overrun_local", CUDA_ERROR_ILLEGAL_ADDRESS, "offset 16 of local memory"},
    {"misaligned_vector", CUDA_ERROR_MISALIGNED_ADDRESS, "16 bytes at offset 8, in thread 7"},
    {"uninitialised_global", CUDA_ERROR_LAUNCH_FAILED, "uninitialised: read of global"},
    {"uninitialised_byte", CUDA_ERROR_LAUNCH_FAILED, "uninitialised: read of global"},
    {"uninitialised_shared", CUDA_ERROR_LAUNCH_FAILED, "uninitialised: read of shared"},
    {"widened_load", CUDA_ERROR_LAUNCH_FAILED, "uninitialised: read of global"},
    {"shared_read_after_write", CUDA_ERROR_LAUNCH_FAILED, "race: write of shared"},
    {"shared_write_after_reads", CUDA_ERROR_LAUNCH_FAILED, "and others with no barrier since"},
    {"shared_two_writers", CUDA_ERROR_LAUNCH_FAILED, "race: write of shared"},
    {"race_in_warp", CUDA_ERROR_LAUNCH_FAILED, "race: read of shared"},
    {"race_past_warp_barrier", CUDA_ERROR_LAUNCH_FAILED, "race: write of shared"},
    {"global_race_in_block", CUDA_ERROR_LAUNCH_FAILED, "race: read of global"},
    {"blocks_write_one_word", CUDA_ERROR_LAUNCH_FAILED, "written by another block"},
    {"block_writes_what_another_reads", CUDA_ERROR_LAUNCH_FAILED, "conflict between blocks"},
    {"plain_read_among_atomics", CUDA_ERROR_LAUNCH_FAILED, "conflict between blocks"},
    {"write_after_read_only_load", CUDA_ERROR_LAUNCH_FAILED, "which ld.global.nc has read"},
    {"read_only_load_after_write", CUDA_ERROR_LAUNCH_FAILED, "which this kernel has written"},
    {"read_before_copy_lands", CUDA_ERROR_LAUNCH_FAILED, "copy in flight: read of shared"},
    {"barrier_before_copy_lands", CUDA_ERROR_LAUNCH_FAILED, "race: read of shared"},
    {"copy_over_what_is_read", CUDA_ERROR_LAUNCH_FAILED, "race: write of shared"},
    {"exit_before_copy_lands", CUDA_ERROR_LAUNCH_FAILED, "exit with a copy in flight"},
    {"copy_from_past_end", CUDA_ERROR_ILLEGAL_ADDRESS, "at offset 512 of an allocation"},
    {"lanes_skip_barrier", CUDA_ERROR_LAUNCH_FAILED, "divergent barrier: some lanes"},
    {"warp_skips_barrier", CUDA_ERROR_LAUNCH_FAILED, "divergent barrier: another warp has exited"},
    {"warps_at_different_barriers", CUDA_ERROR_LAUNCH_FAILED, "another warp is at another one"},
    {"shuffle_from_absent_lane", CUDA_ERROR_LAUNCH_FAILED, "a lane that takes no part"},
    {"member_misses_shuffle", CUDA_ERROR_LAUNCH_FAILED, "divergent"},
    {"traps", CUDA_ERROR_LAUNCH_FAILED, "trap"},
};

static void launch_on_new_memory(CUfunction kernel, int has_fault) {
    CUdeviceptr output, input = new_memory(NULL, BYTES);
    OK(cuMemAlloc(&output, BYTES));
    OK(launch(kernel, 2, 64, NULL, output, input, has_fault));
}

START_TEST(a_planted_fault_is_caught) {
    open_device(0);
    test_gpu_seed((uint64_t)_i);
    CUfunction kernel = load_kernel(faults[_i / SEEDS].kernel);
    launch_on_new_memory(kernel, 0);
    OK(cuCtxSynchronize());
    launch_on_new_memory(kernel, 1);
    REFUSED(cuCtxSynchronize(), faults[_i / SEEDS].error, faults[_i / SEEDS].message);
}
END_TEST

static const char *const early_faults[] = {
    "global access before griddepcontrol.wait", "exit before griddepcontrol.wait",
    "launch of dependents before griddepcontrol.wait", "which the overlapped kernel has written"};

static CUresult launch_early(CUfunction kernel, CUstream stream, CUdeviceptr output,
                             CUdeviceptr input, int fault) {
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    return cuLaunchKernelEx(&(CUlaunchConfig){1, 1, 1, 1, 1, 1, 0, stream, &early, 1}, kernel,
                            (void *[]){&output, &input, &fault}, NULL);
}

START_TEST(a_dependent_launch_waits_for_its_predecessor) {
    setenv("TEST_GPU_ARCH", "120", 1);
    open_device(0);
    CUfunction add = load_kernel("add"),
               dependent = load_function(kernels_ptx(FLAVOUR_120), "dependent");
    CUdeviceptr input = new_memory(NULL, BYTES), output = new_memory(NULL, BYTES);
    CUstream stream = new_stream();
    OK(cuMemsetD8Async(input, 0, BYTES, stream));
    REFUSED(launch_early(dependent, stream, output, input, 0), CUDA_ERROR_NOT_SUPPORTED,
            "straight after a kernel");
    OK(launch(add, 1, 1, stream, input, input, 7));
    OK(launch_early(dependent, stream, output, input, 0));
    OK(cuStreamSynchronize(stream));
    ck_assert_int_eq(read_int(output), 7);
    OK(launch(add, 1, 1, stream, input, input, 7));
    OK(launch_early(dependent, stream, output, input, 1 + _i));
    REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_LAUNCH_FAILED, early_faults[_i]);
}
END_TEST

START_TEST(a_fault_comes_late_and_stays) {
    open_device(0);
    CUdeviceptr memory = new_memory(NULL, BYTES), other;
    int on_host[128] = {0};
    OK(launch(load_kernel("add"), 1, 1, NULL, memory, (uintptr_t)on_host, 0));
    OK(cuMemAlloc(&other, 4));
    REFUSED(cuStreamSynchronize(NULL), CUDA_ERROR_ILLEGAL_ADDRESS, "not device memory");
    ck_assert_int_eq(cuMemAlloc(&other, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
    ck_assert_int_eq(cuMemsetD8(memory, 0, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
}
END_TEST

START_TEST(another_device_has_other_memory) {
    open_device(1);
    CUdeviceptr foreign = new_memory(NULL, BYTES);
    open_device(0);
    OK(launch(load_kernel("add"), 1, 1, NULL, foreign, foreign, 0));
    REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "another device");
}
END_TEST

START_TEST(checks_go_on_after_the_stamps_run_out) {
    open_device(0);
    CUfunction kernel = load_kernel("many_barriers");
    CUdeviceptr memory = new_memory(NULL, BYTES), unwritten;
    OK(cuMemAlloc(&unwritten, BYTES));
    for (int i = 0; i < 2; i++)
        OK(launch(kernel, 4, 32, NULL, memory, memory, 300000));
    ck_assert_int_eq(read_int(memory), 2);
    OK(launch(kernel, 4, 32, NULL, memory, unwritten, 0));
    REFUSED(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "uninitialised");
}
END_TEST

void add_fault_tests(Suite *suite) {
    TCase *tests = add_case(suite, "faults");
    tcase_add_loop_test(tests, a_planted_fault_is_caught, 0, SEEDS * COUNT(faults));
    tcase_add_loop_test(tests, a_dependent_launch_waits_for_its_predecessor, 0,
                        COUNT(early_faults));
    tcase_add_test(tests, a_fault_comes_late_and_stays);
    tcase_add_test(tests, another_device_has_other_memory);
    tcase_add_test(tests, checks_go_on_after_the_stamps_run_out);
}
