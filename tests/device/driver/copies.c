/* Allocations, copies and memsets. */
#include "tests/device/driver/driver.h"

#include <stdlib.h>
#include <string.h>

static void destroy_memory(void *contents) {
    memory_free(&driver.machine, *(Region **)contents);
}

static bool allocate(size_t bytes, bool is_pinned, void *out_address) {
    if (!require_pointer(out_address) ||
        !require(bytes > 0, CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty"))
        return false;
    Region *region = memory_allocate(&driver.machine, bytes, current_device(), is_pinned);
    if (!region)
        return decline(CUDA_ERROR_OUT_OF_MEMORY);
    void *handle;
    *(Region **)object_create(OBJECT_MEMORY, sizeof region, destroy_memory, &handle) = region;
    memcpy(out_address, &region->address, sizeof region->address);
    driver.counters.allocations++;
    return true;
}

/* As on a card, freeing first waits for the device. */
static void release(uint64_t address, bool is_pinned) {
    device_wait(current_context());
    FOR_OBJECTS (object, OBJECT_MEMORY) {
        const Region *region = *(Region **)object->contents;
        if (region->address == address && region->is_pinned == is_pinned) {
            object_destroy(object->handle);
            return;
        }
    }
    require(address == 0, CUDA_ERROR_INVALID_VALUE, "no live allocation of this kind starts there");
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    if (call_begin(__func__, IN_CONTEXT | ALLOCATES | UNSAFE))
        allocate(bytesize, false, dptr);
    return call_end();
}

CUresult cuMemAllocHost(void **pp, size_t bytesize) {
    if (call_begin(__func__, IN_CONTEXT | ALLOCATES | UNSAFE))
        allocate(bytesize, true, pp);
    return call_end();
}

CUresult cuMemFree(CUdeviceptr dptr) {
    if (call_begin(__func__, IN_CONTEXT | RELEASES | UNSAFE))
        release(dptr, false);
    return call_end();
}

CUresult cuMemFreeHost(void *p) {
    if (call_begin(__func__, IN_CONTEXT | RELEASES | UNSAFE))
        release((uintptr_t)p, true);
    return call_end();
}

static bool require_allocated(uint64_t address, size_t bytes) {
    return require(memory_holds(memory_find(&driver.machine, address), address, bytes),
                   CUDA_ERROR_INVALID_VALUE, "the %zu bytes do not lie in one live allocation",
                   bytes);
}

typedef enum { TO_DEVICE, TO_HOST, ON_DEVICE } Direction;

/* A snapshot of the host's bytes, from when the copy was issued, may follow this. */
typedef struct {
    Direction direction;
    uint64_t target, source, bytes;
    bool is_pageable, has_snapshot;
    uint64_t source_writes;
} Copy;

/* A pageable source is staged at once. A pinned one is read late, and must not have changed. */
static const void *read_source(const Copy *copy) {
    Machine *m = &driver.machine;
    if (copy->direction == TO_DEVICE && copy->is_pageable)
        return copy + 1;
    const void *source = memory_access(m, copy->source, copy->bytes, false);
    if (!source || !copy->has_snapshot ||
        memory_find(m, copy->source)->range_writes != copy->source_writes ||
        memcmp(source, copy + 1, copy->bytes) == 0)
        return source;
    machine_fail(m, CUDA_ERROR_LAUNCH_FAILED,
                 "the host changed the pinned source before the copy was done");
    return NULL;
}

static WorkResult run_copy(void *arguments, bool is_awaited) {
    (void)is_awaited;
    const Copy *copy = arguments;
    const void *source = read_source(copy);
    if (!source)
        return WORK_FAULTED;
    void *target = copy->direction == TO_HOST && copy->is_pageable
                       ? (void *)copy->target
                       : memory_access(&driver.machine, copy->target, copy->bytes, true);
    if (!target)
        return WORK_FAULTED;
    memmove(target, source, copy->bytes);
    driver.counters.copies_to_device += copy->direction == TO_DEVICE;
    driver.counters.copies_to_host += copy->direction == TO_HOST;
    driver.counters.pageable_copies += copy->is_pageable;
    return WORK_DONE;
}

static bool check_copy(Copy *copy, bool is_captured) {
    if (copy->direction == ON_DEVICE)
        return require_allocated(copy->target, copy->bytes) &&
               require_allocated(copy->source, copy->bytes) &&
               require(copy->target - copy->source >= copy->bytes &&
                           copy->source - copy->target >= copy->bytes,
                       CUDA_ERROR_INVALID_VALUE, "the source and the target overlap");
    uint64_t host = copy->direction == TO_HOST ? copy->target : copy->source;
    uint64_t device = copy->direction == TO_HOST ? copy->source : copy->target;
    const Region *pinned = memory_find(&driver.machine, host);
    copy->is_pageable = !pinned;
    copy->has_snapshot = copy->direction == TO_DEVICE && !is_captured;
    copy->source_writes = pinned ? pinned->range_writes : 0;
    return require(host && !memory_is_device_address(host), CUDA_ERROR_INVALID_VALUE,
                   "the host pointer is not one") &&
           require_allocated(device, copy->bytes) &&
           (pinned ? require_allocated(host, copy->bytes)
                   : require(!is_captured, CUDA_ERROR_INVALID_VALUE,
                             "a captured copy needs pinned memory"));
}

/* A call that is not asynchronous still waits only if the host's memory would otherwise be in use
 * after it returns. */
static void issue_copy(Copy header, CUstream stream, bool is_async) {
    if (header.bytes == 0 || !check_copy(&header, stream_is_capturing(stream)))
        return;
    size_t size = sizeof header + (header.has_snapshot ? header.bytes : 0);
    Copy *copy = allocate_zeroed(size);
    *copy = header;
    if (copy->has_snapshot)
        memcpy(copy + 1, (const void *)copy->source, copy->bytes);
    bool is_queued = stream_enqueue(stream, &(WorkOrder){caller.function, run_copy, copy, size});
    free(copy);
    if (is_queued && !is_async &&
        (header.direction == TO_HOST || (header.direction == TO_DEVICE && !header.is_pageable)))
        stream_wait(stream);
}

static CUresult copy_call(const char *function, Copy copy, CUstream stream, bool is_async) {
    if (call_begin(function, is_async ? IN_CONTEXT : IN_CONTEXT | UNSAFE))
        issue_copy(copy, stream, is_async);
    return call_end();
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
    return copy_call(__func__, (Copy){TO_DEVICE, dstDevice, (uintptr_t)srcHost, ByteCount}, hStream,
                     true);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    return copy_call(__func__, (Copy){TO_HOST, (uintptr_t)dstHost, srcDevice, ByteCount}, hStream,
                     true);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    return copy_call(__func__, (Copy){ON_DEVICE, dstDevice, srcDevice, ByteCount}, hStream, true);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount) {
    return copy_call(__func__, (Copy){TO_DEVICE, dstDevice, (uintptr_t)srcHost, ByteCount}, NULL,
                     false);
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
    return copy_call(__func__, (Copy){TO_HOST, (uintptr_t)dstHost, srcDevice, ByteCount}, NULL,
                     false);
}

CUresult cuMemcpyDtoD(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount) {
    return copy_call(__func__, (Copy){ON_DEVICE, dstDevice, srcDevice, ByteCount}, NULL, false);
}

typedef struct {
    uint64_t target, count;
    uint32_t value, element_bytes;
} Fill;

static WorkResult run_fill(void *arguments, bool is_awaited) {
    (void)is_awaited;
    const Fill *fill = arguments;
    void *target =
        memory_access(&driver.machine, fill->target, fill->count * fill->element_bytes, true);
    if (!target)
        return WORK_FAULTED;
    if (fill->element_bytes == 1)
        memset(target, (int)fill->value, fill->count);
    else
        for (uint64_t i = 0; i < fill->count; i++)
            ((uint32_t *)target)[i] = fill->value;
    return WORK_DONE;
}

static CUresult fill_call(const char *function, Fill fill, CUstream stream, CallTraits traits) {
    if (call_begin(function, IN_CONTEXT | traits) && fill.count > 0 &&
        require(fill.target % fill.element_bytes == 0, CUDA_ERROR_INVALID_VALUE,
                "the address is misaligned") &&
        require_allocated(fill.target, fill.count * fill.element_bytes))
        stream_enqueue(stream, &(WorkOrder){caller.function, run_fill, &fill, sizeof fill});
    return call_end();
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    return fill_call(__func__, (Fill){dstDevice, N, uc, 1}, hStream, 0);
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream) {
    return fill_call(__func__, (Fill){dstDevice, N, ui, 4}, hStream, 0);
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N) {
    return fill_call(__func__, (Fill){dstDevice, N, uc, 1}, NULL, UNSAFE);
}

CUresult cuMemsetD32(CUdeviceptr dstDevice, unsigned ui, size_t N) {
    return fill_call(__func__, (Fill){dstDevice, N, ui, 4}, NULL, UNSAFE);
}
