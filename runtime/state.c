/* Copies state in and out, from tensors of any layout on either device. */
#include "runtime/arguments.h"
#include "runtime/model.h"

static char *state_address(const Model *model, int32_t index) {
    return model->device_api->state(model->device) + model->artifact->state_offsets[index];
}

bool state_upload(Model *model, int32_t index, const void *source, polc_status *status) {
    return model->device_api->upload(model->device, state_address(model, index), source,
                                     (size_t)model->info->states[index]->bytes, status);
}

bool state_download(Model *model, int32_t index, void *target, polc_status *status) {
    return model->device_api->download(model->device, target, state_address(model, index),
                                       (size_t)model->info->states[index]->bytes, status);
}

bool state_reseed(Model *model, uint64_t seed, polc_status *status) {
    const int64_t no_calls = 0;
    for (int32_t i = 0; i < model->info->state_count; i++) {
        polc_role role = model->info->states[i]->role;
        if (role == POLC_SEED && !state_upload(model, i, &seed, status))
            return false;
        if (role == POLC_CALL_COUNT && !state_upload(model, i, &no_calls, status))
            return false;
    }
    return true;
}

polc_status polc_runtime_seed(polc_model *handle, uint64_t seed) {
    Model *model = (Model *)handle;
    polc_status status;
    if (model_enter(model, &status)) {
        state_reseed(model, seed, &status);
        model_leave(model);
    }
    return status;
}

/* One of the caller's tensors, and the state that it names. */
typedef struct {
    int32_t index;
    Operand operand;
} Transfer;

/* Looks first just after the last match, since names tend to come in the model's order. */
static bool find_state(const polc_info *info, const char *name, int32_t *index,
                       polc_status *status) {
    for (int32_t tries = 0; name && tries < info->state_count; tries++) {
        *index = (*index + 1) % info->state_count;
        if (strcmp(info->states[*index]->name, name) == 0)
            return true;
    }
    return FAIL(status, POLC_INVALID_ARGUMENT, "%s has no state named '%s'", info->name,
                name ? name : "NULL");
}

static bool accept_transfer(const Model *model, const polc_named_tensor *named, bool is_read,
                            Transfer *transfer, polc_status *status) {
    Expectation expected = {.device = model->handle.device};
    Operand *operand = &transfer->operand;
    if (!find_state(model->info, named->name, &transfer->index, status) ||
        !accept_tensor(&expected, model->info->states[transfer->index], &named->tensor, is_read,
                       operand, status))
        return false;
    if (is_read && operand->on_device && !operand->is_packed)
        return FAIL(status, POLC_INVALID_ARGUMENT,
                    "state '%s' can be read into a device tensor only if that is row-major",
                    named->name);
    return true;
}

/* Host memory for the packed state, then for the whole extent of a device tensor. */
static size_t bounce_bytes(const Operand *operand) {
    if (!operand->on_device)
        return operand->is_packed ? 0 : (size_t)operand->bytes;
    char *first, *end;
    operand_extent(operand, &first, &end);
    return (size_t)(operand->bytes + (end - first));
}

static bool read_one(Model *model, const Transfer *transfer, char *bounce, polc_status *status) {
    const Operand *operand = &transfer->operand;
    if (!bounce_bytes(operand))
        return state_download(model, transfer->index, operand->data, status);
    if (!state_download(model, transfer->index, bounce, status))
        return false;
    if (operand->on_device)
        return model->device_api->upload(model->device, operand->data, bounce,
                                         (size_t)operand->bytes, status);
    operand_unpack(operand, bounce);
    return true;
}

/* The operand's packed elements in host memory: its own, or else in `bounce`. NULL on failure. */
static const void *fetch(Model *model, Operand operand, char *bounce, polc_status *status) {
    if (!bounce_bytes(&operand))
        return operand.data;
    if (operand.on_device) {
        char *first, *end, *copy = bounce + operand.bytes;
        operand_extent(&operand, &first, &end);
        if (!model->device_api->download(model->device, copy, first, (size_t)(end - first), status))
            return NULL;
        operand.data = copy + (operand.data - first);
    }
    operand_pack(&operand, bounce);
    return bounce;
}

const void *model_fetch(Model *model, const Operand *operand, Heap *heap, polc_status *status) {
    char *bounce = heap_allocate(heap, bounce_bytes(operand), status);
    return bounce ? fetch(model, *operand, bounce, status) : NULL;
}

static bool write_one(Model *model, const Transfer *transfer, char *bounce, polc_status *status) {
    const void *packed = fetch(model, transfer->operand, bounce, status);
    return packed && state_upload(model, transfer->index, packed, status);
}

/* Checks and allocates everything first, so that a mistake changes nothing. */
static bool transfer_all(Model *model, const polc_named_tensor *tensors, int32_t count,
                         bool is_read, Heap *heap, polc_status *status) {
    if (count < 0 || (count && !tensors))
        return FAIL(status, POLC_INVALID_ARGUMENT, "the tensors are NULL, or fewer than none");
    Transfer transfer = {0};
    size_t needed = 0;
    for (int32_t i = 0; i < count; i++) {
        if (!accept_transfer(model, &tensors[i], is_read, &transfer, status))
            return false;
        size_t bytes = bounce_bytes(&transfer.operand);
        needed = bytes > needed ? bytes : needed;
    }
    char *bounce = needed ? heap_allocate(heap, needed, status) : NULL;
    if (needed && !bounce)
        return false;
    for (int32_t i = 0; i < count; i++)
        if (!accept_transfer(model, &tensors[i], is_read, &transfer, status) ||
            !(is_read ? read_one : write_one)(model, &transfer, bounce, status))
            return false;
    return true;
}

static polc_status transfer_state(Model *model, const polc_named_tensor *tensors, int32_t count,
                                  bool is_read) {
    polc_status status;
    if (!model_enter(model, &status))
        return status;
    Heap heap = model_temporary_heap(model);
    transfer_all(model, tensors, count, is_read, &heap, &status);
    heap_clear(&heap);
    model_leave(model);
    return status;
}

polc_status polc_runtime_read_state(polc_model *handle, const polc_named_tensor *tensors,
                                    int32_t count) {
    return transfer_state((Model *)handle, tensors, count, true);
}

polc_status polc_runtime_write_state(polc_model *handle, const polc_named_tensor *tensors,
                                     int32_t count) {
    return transfer_state((Model *)handle, tensors, count, false);
}
