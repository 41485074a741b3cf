/* What the driver offers the stand-ins for cuBLAS and NCCL, and uses itself. */
#ifndef POLC_TESTS_DEVICE_DRIVER_SERVICES_H
#define POLC_TESTS_DEVICE_DRIVER_SERVICES_H

#include "base/compiler.h"
#include "tests/device/control.h"

#include <cuda.h>

typedef enum {
    IN_CONTEXT = 1, /* Needs a current context, and fails once the device has faulted. */
    ALLOCATES = 2,  /* Fails for lack of memory, when it is made to fail. */
    UNSAFE = 4,     /* Is barred during a capture. */
    FINISHES = 8,   /* Takes effect even if it reports an injected failure or an earlier fault. */
    UNCHECKED = 16, /* Callers ignore its result, so a violation also fails the process. */
    BEFORE_INIT = 32,
    RELEASES = FINISHES | UNCHECKED,
} CallTraits;

typedef enum {
    OBJECT_MEMORY,
    OBJECT_MODULE,
    OBJECT_FUNCTION,
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_GRAPH,
    OBJECT_EXECUTABLE,
    OBJECT_BLAS,
    OBJECT_COMMUNICATOR,
} ObjectKind;

typedef enum { WORK_DONE, WORK_NOT_READY, WORK_FAULTED } WorkResult;

/* Something for a stream to do. `run` gets a copy of the arguments, and whether the host is
 * blocked until it is done. */
typedef struct {
    const char *name;
    WorkResult (*run)(void *arguments, bool is_awaited);
    const void *arguments;
    size_t argument_bytes;
    const void *owner; /* The handle of the object that it needs, if any. */
} WorkOrder;

typedef struct {
    /* Every call is `if (begin(...)) {...} return end();`, and holds the driver's lock between. */
    bool (*begin)(const char *function, CallTraits traits);
    CUresult (*end)(void);
    /* If the rule does not hold, reports a violation and makes the call fail with `error`. */
    bool (*require)(bool holds, CUresult error, const char *rule, ...) PRINTF(3, 4);

    /* Returns a new object's zeroed contents. `destroy` may be NULL. */
    void *(*create)(ObjectKind kind, size_t bytes, void (*destroy)(void *), void *out_handle);
    void *(*find)(ObjectKind kind, const void *handle); /* A violation if there is none. */
    void *(*find_if_alive)(ObjectKind kind, const void *handle);
    void (*destroy)(const void *handle);
    bool (*is_in_graph)(const void *owner);

    bool (*enqueue)(CUstream stream, const WorkOrder *order);
    bool (*is_capturing)(CUstream stream);
    bool (*wait_for_device)(void);
    int (*physical_device)(void);
    TestGpuCounters *counters;

    /* For work as it runs. Accesses of different parts conflict, as those of blocks do. */
    void (*begin_part)(void);
    void *(*access)(const void *address, uint64_t bytes, bool is_write, const char *operand);
    WorkResult (*fault)(const char *message);
} Services;

const Services *test_gpu_services(void);

#endif
