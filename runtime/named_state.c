/* Copies state in and out by name, from tensors of any layout on either device. */
#include "runtime/arguments.h"
#include "runtime/model.h"

/* One of the caller's tensors, and the state that it names. */
typedef struct {
    int32_t member, index;
    polc_tensor_info info;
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
    if (!find_state(model->info, named->name, &transfer->index, status))
        return false;
    const polc_tensor_info *whole = model->info->states[transfer->index];
    transfer->info = transfer->member == ALL_MEMBERS ? *whole : member_tensor(model->info, whole);
    if (!accept_tensor(&expected, &transfer->info, &named->tensor, is_read, operand, status))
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
        return state_download(model, transfer->member, transfer->index, operand->data, status);
    if (!state_download(model, transfer->member, transfer->index, bounce, status))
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
    return packed && state_upload(model, transfer->member, transfer->index, packed, status);
}

/* Checks and allocates everything first, so that a mistake changes nothing. */
static bool transfer_all(Model *model, int32_t member, const polc_named_tensor *tensors,
                         int32_t count, bool is_read, Heap *heap, polc_status *status) {
    if (count < 0 || (count && !tensors))
        return FAIL(status, POLC_INVALID_ARGUMENT, "the tensors are NULL, or fewer than none");
    Transfer transfer = {member};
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

static polc_status transfer_state(Model *model, int32_t member, const polc_named_tensor *tensors,
                                  int32_t count, bool is_read) {
    polc_status status;
    if (!(is_read ? model_enter_to_read : model_enter)(model, &status))
        return status;
    Heap heap = model_temporary_heap(model);
    transfer_all(model, member, tensors, count, is_read, &heap, &status);
    heap_clear(&heap);
    model_leave(model);
    return status;
}

polc_status polc_runtime_read_state(polc_model *handle, const polc_named_tensor *tensors,
                                    int32_t count) {
    return transfer_state((Model *)handle, ALL_MEMBERS, tensors, count, true);
}

polc_status polc_runtime_write_state(polc_model *handle, const polc_named_tensor *tensors,
                                     int32_t count) {
    return transfer_state((Model *)handle, ALL_MEMBERS, tensors, count, false);
}

static polc_status transfer_member(Model *model, int32_t member, const polc_named_tensor *tensors,
                                   int32_t count, bool is_read) {
    polc_status status;
    return check_member(model->info, member, &status)
               ? transfer_state(model, member, tensors, count, is_read)
               : status;
}

polc_status polc_runtime_read_member(polc_model *handle, int32_t member,
                                     const polc_named_tensor *tensors, int32_t count) {
    return transfer_member((Model *)handle, member, tensors, count, true);
}

polc_status polc_runtime_write_member(polc_model *handle, int32_t member,
                                      const polc_named_tensor *tensors, int32_t count) {
    return transfer_member((Model *)handle, member, tensors, count, false);
}
