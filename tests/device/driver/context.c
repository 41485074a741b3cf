/* Devices and their primary contexts, which are the only ones. */
#include "tests/device/driver/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_ARCH = 90, DEFAULT_DEVICES = 8 };

Context *current_context(void) {
    return caller.depth > 0 ? caller.contexts[caller.depth - 1] : NULL;
}

int current_device(void) {
    return current_context() ? (int)(current_context() - driver.contexts) : -1;
}

int shared_memory_limit(void) {
    switch (driver.arch) {
    case 75: return 64 << 10;
    case 80:
    case 87: return 163 << 10;
    case 90:
    case 100:
    case 103: return 227 << 10;
    default: return 99 << 10;
    }
}

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text && *text ? (int)strtol(text, NULL, 10) : otherwise;
}

/* CUDA_VISIBLE_DEVICES lists device numbers, up to the first that is not valid. */
static void find_devices(void) {
    int installed = setting("TEST_GPU_DEVICES", DEFAULT_DEVICES);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    driver.device_count = 0;
    while (driver.device_count < MAX_DEVICES) {
        char *end = NULL;
        long device = visible ? strtol(visible, &end, 10) : driver.device_count;
        if (device < 0 || device >= installed || (visible && end == visible))
            return;
        driver.contexts[driver.device_count++].physical_device = (int)device;
        visible = visible ? end + (*end == ',') : NULL;
    }
}

CUresult cuInit(unsigned Flags) {
    if (call_begin(__func__, BEFORE_INIT) &&
        require(Flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0") && !driver.process) {
        driver.arch = setting("TEST_GPU_ARCH", DEFAULT_ARCH);
        find_devices();
        if (driver.device_count > 0 || decline(CUDA_ERROR_NO_DEVICE))
            driver.process = getpid();
    }
    return call_end();
}

CUresult cuDriverGetVersion(int *driverVersion) {
    if (call_begin(__func__, BEFORE_INIT) && require_pointer(driverVersion))
        *driverVersion = CUDA_VERSION;
    return call_end();
}

static bool is_device(CUdevice device) {
    return (device >= 0 && device < driver.device_count) || decline(CUDA_ERROR_INVALID_DEVICE);
}

CUresult cuDeviceGetCount(int *count) {
    if (call_begin(__func__, 0) && require_pointer(count))
        *count = driver.device_count;
    return call_end();
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    if (call_begin(__func__, 0) && require_pointer(device) && is_device(ordinal))
        *device = ordinal;
    return call_end();
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    if (call_begin(__func__, 0) && require_pointer(name) && is_device(dev) && len > 0)
        snprintf(name, (size_t)len, "polc test GPU (sm_%d)", driver.arch);
    return call_end();
}

static int attribute_value(CUdevice_attribute attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return driver.arch / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return driver.arch % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return MAX_BLOCK_THREADS;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return LANES;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return PLAIN_SHARED_LIMIT;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return shared_memory_limit();
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 1;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING: return 1;
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: return 0;
    default: return require(false, CUDA_ERROR_INVALID_VALUE, "unknown attribute %d", attribute);
    }
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    if (call_begin(__func__, 0) && require_pointer(pi) && is_device(dev))
        *pi = attribute_value(attrib);
    return call_end();
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    if (call_begin(__func__, ALLOCATES) && require_pointer(pctx) && is_device(dev)) {
        driver.contexts[dev].retains++;
        driver.counters.live_objects++;
        *pctx = (CUcontext)&driver.contexts[dev];
    }
    return call_end();
}

static void release_context(CUdevice device) {
    Context *context = &driver.contexts[device];
    driver.counters.live_objects--;
    if (--context->retains > 0)
        return;
    device_wait(context);
    if (context->retains == 0) /* Another thread may have come during the wait. */
        objects_release_leaked(device);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    if (call_begin(__func__, RELEASES) && is_device(dev) &&
        require(driver.contexts[dev].retains > 0, CUDA_ERROR_INVALID_CONTEXT,
                "the context is released more often than it was retained"))
        release_context(dev);
    return call_end();
}

static void push_context(CUcontext handle) {
    bool is_live = false;
    for (int i = 0; i < driver.device_count; i++)
        is_live |= handle == (CUcontext)&driver.contexts[i] && driver.contexts[i].retains > 0;
    if (require(is_live, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained") &&
        require(caller.depth < CONTEXT_STACK_LIMIT, CUDA_ERROR_INVALID_VALUE,
                "contexts are pushed and never popped"))
        caller.contexts[caller.depth++] = (Context *)handle;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    if (call_begin(__func__, 0))
        push_context(ctx);
    return call_end();
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    if (call_begin(__func__, RELEASES) &&
        require(caller.depth > 0, CUDA_ERROR_INVALID_CONTEXT, "no context is current")) {
        if (pctx)
            *pctx = (CUcontext)current_context();
        caller.depth--;
    }
    return call_end();
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    if (call_begin(__func__, 0)) {
        caller.depth -= caller.depth > 0;
        if (ctx)
            push_context(ctx);
    }
    return call_end();
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    if (call_begin(__func__, 0) && require_pointer(pctx))
        *pctx = (CUcontext)current_context();
    return call_end();
}

CUresult cuCtxGetDevice(CUdevice *device) {
    if (call_begin(__func__, IN_CONTEXT) && require_pointer(device))
        *device = current_device();
    return call_end();
}

CUresult cuCtxSynchronize(void) {
    if (call_begin(__func__, IN_CONTEXT | UNSAFE) &&
        capture_forbid(NULL, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                       "a context cannot be synchronised while one of its streams captures")) {
        driver.counters.host_waits++;
        device_wait(current_context());
    }
    return call_end();
}
