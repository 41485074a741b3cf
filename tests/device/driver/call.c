/* What every call goes through: the lock, the common rules, and injected failures. */
#include "tests/device/driver/driver.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

Driver driver = {.lock = PTHREAD_MUTEX_INITIALIZER};
_Thread_local Caller caller;

void report_violation(const char *where, const char *message) {
    fprintf(stderr, "test GPU: %s: %s\n", where, message);
    driver.counters.violations++;
    if (!driver.violation[0])
        snprintf(driver.violation, sizeof driver.violation, "%.100s: %.660s", where, message);
}

bool decline(CUresult error) {
    if (caller.result == CUDA_SUCCESS)
        caller.result = error;
    return false;
}

bool require(bool holds, CUresult error, const char *rule, ...) {
    if (holds)
        return true;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, rule);
    vsnprintf(message, sizeof message, rule, arguments);
    va_end(arguments);
    report_violation(caller.function, message);
    driver.has_unchecked_violation |= (caller.traits & UNCHECKED) != 0;
    return decline(error);
}

bool require_pointer(const void *pointer) {
    return require(pointer, CUDA_ERROR_INVALID_VALUE, "an argument is NULL");
}

static bool is_chosen_to_fail(void) {
    if (driver.failing_function[0] && strcmp(driver.failing_function, caller.function) != 0)
        return false;
    if (driver.calls_until_failure <= 0)
        return false;
    return --driver.calls_until_failure == 0;
}

static bool is_driver_usable(CallTraits traits) {
    if (!require(!driver.process || driver.process == getpid(), CUDA_ERROR_NOT_INITIALIZED,
                 "this process was forked after cuInit"))
        return false;
    return traits & BEFORE_INIT ||
           require(driver.process, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
}

bool call_begin(const char *function, CallTraits traits) {
    pthread_mutex_lock(&driver.lock);
    /* The name as it is written, without the version that a header's macro appends. */
    snprintf(caller.function, sizeof caller.function, "%.*s", (int)strcspn(function, "_"),
             function);
    caller.traits = traits;
    caller.result = CUDA_SUCCESS;
    driver.counters.calls++;
    if (!is_driver_usable(traits))
        return false;
    if (traits & IN_CONTEXT && !require(current_context() && current_context()->retains > 0,
                                        CUDA_ERROR_INVALID_CONTEXT, "no live context is current"))
        return false;
    if (traits & UNSAFE && !capture_allows_unsafe_call())
        return false;
    if (is_chosen_to_fail()) {
        driver.counters.injected_failures++;
        decline(traits & ALLOCATES ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN);
    }
    if (traits & IN_CONTEXT)
        decline(driver.machine.fault);
    return caller.result == CUDA_SUCCESS || traits & FINISHES;
}

CUresult call_end(void) {
    pthread_mutex_unlock(&driver.lock);
    return caller.result;
}

#define ERRORS(X)                                                                                  \
    X(CUDA_SUCCESS)                                                                                \
    X(CUDA_ERROR_INVALID_VALUE)                                                                    \
    X(CUDA_ERROR_OUT_OF_MEMORY)                                                                    \
    X(CUDA_ERROR_NOT_INITIALIZED)                                                                  \
    X(CUDA_ERROR_NO_DEVICE)                                                                        \
    X(CUDA_ERROR_INVALID_DEVICE)                                                                   \
    X(CUDA_ERROR_INVALID_CONTEXT)                                                                  \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU)                                                                \
    X(CUDA_ERROR_INVALID_PTX)                                                                      \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION)                                                          \
    X(CUDA_ERROR_INVALID_HANDLE)                                                                   \
    X(CUDA_ERROR_ILLEGAL_STATE)                                                                    \
    X(CUDA_ERROR_NOT_FOUND)                                                                        \
    X(CUDA_ERROR_NOT_READY)                                                                        \
    X(CUDA_ERROR_ILLEGAL_ADDRESS)                                                                  \
    X(CUDA_ERROR_MISALIGNED_ADDRESS)                                                               \
    X(CUDA_ERROR_LAUNCH_FAILED)                                                                    \
    X(CUDA_ERROR_NOT_SUPPORTED)                                                                    \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)                                                       \
    X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)                                                       \
    X(CUDA_ERROR_STREAM_CAPTURE_MERGE)                                                             \
    X(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED)                                                         \
    X(CUDA_ERROR_STREAM_CAPTURE_UNJOINED)                                                          \
    X(CUDA_ERROR_STREAM_CAPTURE_ISOLATION)                                                         \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)                                                          \
    X(CUDA_ERROR_CAPTURED_EVENT)                                                                   \
    X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)                                                      \
    X(CUDA_ERROR_UNKNOWN)

CUresult cuGetErrorName(CUresult error, const char **pStr) {
#define NAME_CASE(name)                                                                            \
    case name: *pStr = #name; return CUDA_SUCCESS;
    switch (error) {
        ERRORS(NAME_CASE)
    default: *pStr = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    return cuGetErrorName(error, pStr);
}
