/* What a kind of device does for a model. runtime/cpu and runtime/cuda each fill in one table.
 *
 * The model checks every argument first, and uses a device from one thread at a time, though not
 * always the same one. Each operation comes after all earlier ones, asynchronous calls included. */
#ifndef POLC_RUNTIME_DEVICE_H
#define POLC_RUNTIME_DEVICE_H

#include "runtime/heap.h"
#include "runtime/log.h"
#include "runtime/observer.h"
#include "runtime/operand.h"

typedef struct {
    const polc_info *info;
    const void *program; /* From the artifact's DeviceCode. */
    int32_t members;     /* At least 1. */
    int64_t state_bytes; /* Of one member. */
    Observer *observer;
    Log *log;
    int32_t device_id;
    int32_t threads; /* At least 1. */
    uint32_t flags;  /* POLC_NO_GRAPH */
    /* Without ranks: rank 0 of 1, and no functions. With them, every rank is in `create` too. */
    polc_collectives collectives;
    Heap *heap; /* For all of the device's host memory. The model clears it after `destroy`. */
} DeviceSetup;

typedef struct {
    int64_t words[FAULT_WORDS];
} Faults;

typedef struct {
    int32_t entry; /* The artifact's entry_count stands for `init`, which has no operands. */
    /* Host inputs are within their index_limit. An output may overlap an input. Device operands
     * come only to a CUDA model, and an asynchronous call has no others. */
    const Operand *inputs, *outputs;
    int64_t words[WORD_COUNT]; /* Ready for each member. */
    Faults *faults;            /* Zeros, for each member. A call that waits gets them back. */
    bool is_async;
    void *stream;          /* The caller's, for an asynchronous call. */
    double *stage_seconds; /* Usually NULL. Otherwise the call adds each stage's time to it. */
} DeviceCall;

/* `device` is what `create` made. */
struct DeviceApi {
    /* State starts as zeros. `setup` outlives the device. A failure leaves only heap memory. */
    bool (*create)(const DeviceSetup *setup, void **out_device, polc_status *status);
    /* Never called in a forked child. */
    void (*destroy)(void *device);
    bool (*call)(void *device, DeviceCall *call, polc_status *status);
    /* Waits for asynchronous calls, and sets each member's faults to those that they have raised
     * since it was last called. */
    bool (*synchronize)(void *device, Faults *faults, polc_status *status);
    /* The entry's own packed buffer for a POLC_INPUT or a POLC_OUTPUT. It never moves. */
    bool (*buffer)(void *device, int32_t entry, polc_role role, int32_t index, void **out_data,
                   polc_status *status);
    /* The first member's state space, in the device's memory. */
    char *(*state)(void *device);
    /* Copy between any host memory and the device's (the state, or a caller's tensor), and wait.
     * After an upload, every entry's `prepare` stages are due. */
    bool (*upload)(void *device, void *target, const void *source, size_t size,
                   polc_status *status);
    bool (*download)(void *device, void *target, const void *source, size_t size,
                     polc_status *status);
};

#endif
