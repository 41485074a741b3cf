/* An instance of an artifact, as the files behind the API share it. */
#ifndef POLC_RUNTIME_MODEL_H
#define POLC_RUNTIME_MODEL_H

#include "runtime/device.h"
#include "runtime/process.h"
#include "runtime/sync.h"

/* What polc_copy_state keeps between calls, so that it allocates only when it needs more. */
typedef struct {
    Lock lock;
    Heap heap;
    polc_named_tensor *tensors;
    char *bytes;
    size_t capacity;
} CopyBuffer;

typedef struct {
    polc_model handle; /* First, so that the caller's pointer is one to the model. */
    const Artifact *artifact;
    const polc_info *info;
    Heap heap;
    ForkWitness witness;
    DeviceSetup setup;
    const DeviceApi *device_api;
    CopyBuffer copies;
    Observer observer;
    int64_t (*state_strides)[DIMENSION_LIMIT]; /* For views of a population's state; else NULL. */

    Lock lock; /* Over what follows. */
    void *device;
    Operand *operands;      /* Room for the inputs and outputs of any entry. */
    Faults *faults;         /* For each member, of the latest call. */
    double **stage_seconds; /* For each entry; see polc_time_stages. */
} Model;

/* Clears the status. Fails in a forked child, which has none of the model's threads, and in one of
 * the model's callbacks. */
bool model_is_usable(const Model *model, polc_status *status);
/* Waits for the model's turn. Pair a true result with model_leave. */
bool model_enter(Model *model, polc_status *status);
/* The same, but a callback may do it too, on the turn of its call. */
bool model_enter_to_read(Model *model, polc_status *status);
void model_leave(Model *model);

bool model_check_entry(const Model *model, int32_t entry, polc_status *status);
bool check_member(const polc_info *info, int32_t member, polc_status *status);

/* In the device's memory. */
char *state_address(const Model *model, int32_t member, int32_t index);

/* An empty heap on the model's allocator, for what one operation needs. */
Heap model_temporary_heap(const Model *model);

/* The rest are for use between model_enter and model_leave. */
bool model_run_init(Model *model, polc_status *status);
/* An operand of any layout, on either device, packed in host memory; or NULL. */
const void *model_fetch(Model *model, const Operand *operand, Heap *heap, polc_status *status);
enum { ALL_MEMBERS = -1 };
bool state_upload(Model *model, int32_t member, int32_t index, const void *source,
                  polc_status *status);
bool state_download(Model *model, int32_t member, int32_t index, void *target, polc_status *status);
/* For a call that did not reach its end, so that the next draws other numbers. */
bool state_count_call(Model *model, polc_status *status);
/* Member i gets seed + i. */
bool state_reseed(Model *model, uint64_t seed, polc_status *status);

#endif
