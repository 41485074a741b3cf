/* What the test GPU's own tests share. Each test runs in a process of its own, with a fresh GPU. */
#ifndef POLC_TESTS_DEVICE_SUITES_RIG_H
#define POLC_TESTS_DEVICE_SUITES_RIG_H

#include "base/compiler.h"
#include "tests/device/control.h"
#include "tests/support/suite.h"

#include <cuda.h>
#include <string.h>

#define OK(call) ck_assert_int_eq(call, 0)

/* The call gives `error`, and the test GPU reports a violation whose message has `text` in it. */
#define REFUSED(call, error, text)                                                                 \
    do {                                                                                           \
        ck_assert_int_eq(call, error);                                                             \
        expect_violation(text);                                                                    \
    } while (0)

/* NVRTC has one front end for compute_80 and another for compute_120. */
typedef enum { FLAVOUR_80, FLAVOUR_120, FLAVOUR_COUNT } Flavour;

/* The PTX of kernels.cu. It is compiled once, before the tests' processes are forked. */
const char *kernels_ptx(Flavour flavour);

/* Makes a device's primary context current. */
CUcontext open_device(int ordinal);
CUfunction load_function(const char *ptx, const char *name);
CUfunction load_kernel(const char *name);
CUstream new_stream(void);
CUevent new_event(void);
/* Device memory that is cleared, or for non-null `contents` filled. */
CUdeviceptr new_memory(const void *contents, size_t bytes);
/* Every kernel takes two pointers and an int. */
CUresult launch(CUfunction kernel, unsigned blocks, unsigned threads, CUstream stream,
                CUdeviceptr first, CUdeviceptr second, int number);
int read_int(CUdeviceptr address);
void begin_capture(CUstream stream);
CUgraphExec end_capture(CUstream stream);
/* Makes `waiter` wait for what `stream` has been given so far. */
void order_streams(CUstream stream, CUstream waiter);
void expect_violation(const char *text);

void add_instruction_tests(Suite *suite);
void add_fault_tests(Suite *suite);
void add_driver_tests(Suite *suite);
void add_stream_tests(Suite *suite);
void add_cublas_tests(Suite *suite);
void add_nccl_tests(Suite *suite);
/* A test case whose tests fail if they leave a violation unexpected. */
TCase *add_case(Suite *suite, const char *name);

#endif
