/* Copies state in and out, from tensors of any layout on either device. */
#include "runtime/arguments.h"
#include "runtime/model.h"

bool check_member(const polc_info *info, int32_t member, polc_status *status) {
    if (member >= 0 && member < member_count(info))
        return true;
    if (!polc_population(info))
        return FAIL(status, POLC_INVALID_ARGUMENT,
                    "%s is a single model, so it has no member %d; see --population", info->name,
                    member);
    return FAIL(status, POLC_INVALID_ARGUMENT, "%s has the members 0 to %d, and not %d", info->name,
                info->population - 1, member);
}

char *state_address(const Model *model, int32_t member, int32_t index) {
    return model->device_api->state(model->device) + member * model->setup.state_bytes +
           model->artifact->state_offsets[index];
}

/* An entry counts a call at its end. State from before then must count it too, or a run that went
 * on from there would draw the same numbers again. */
static bool counts_open_call(const Model *model, int32_t index) {
    const polc_info *info = model->info;
    int32_t entry = model->observer.entry;
    return info->states[index]->role == POLC_CALL_COUNT && entry != NO_ENTRY &&
           entry < info->entry_count &&
           strcmp(info->states[index]->name + strlen("polc.calls."), info->entries[entry]->name) ==
               0;
}

/* The count is negative after a call that the guard skipped. */
static void add_call(char *place) {
    int64_t count;
    memcpy(&count, place, sizeof count);
    count = (count < 0 ? -count : count) + 1;
    memcpy(place, &count, sizeof count);
}

static bool move_state(Model *model, int32_t member, int32_t index, char *host, bool is_upload,
                       polc_status *status) {
    const DeviceApi *api = model->device_api;
    size_t bytes = (size_t)(model->info->states[index]->bytes / model->setup.members);
    int32_t end = member == ALL_MEMBERS ? model->setup.members : member + 1;
    for (int32_t each = member == ALL_MEMBERS ? 0 : member; each < end; each++, host += bytes) {
        char *place = state_address(model, each, index);
        if (!(is_upload ? api->upload(model->device, place, host, bytes, status)
                        : api->download(model->device, host, place, bytes, status)))
            return false;
        if (!is_upload && counts_open_call(model, index))
            add_call(host);
    }
    return true;
}

bool state_upload(Model *model, int32_t member, int32_t index, const void *source,
                  polc_status *status) {
    return move_state(model, member, index, (char *)source, true, status);
}

bool state_download(Model *model, int32_t member, int32_t index, void *target,
                    polc_status *status) {
    return move_state(model, member, index, target, false, status);
}

bool state_reseed(Model *model, uint64_t seed, polc_status *status) {
    for (int32_t i = 0; i < model->info->state_count; i++) {
        const polc_tensor_info *state = model->info->states[i];
        for (int32_t member = 0; is_random_state(state) && member < model->setup.members;
             member++) {
            uint64_t value = state->role == POLC_SEED ? seed + (uint64_t)member : 0;
            if (!state_upload(model, member, i, &value, status))
                return false;
        }
    }
    return true;
}

bool state_count_call(Model *model, polc_status *status) {
    for (int32_t i = 0; i < model->info->state_count; i++) {
        for (int32_t member = 0; counts_open_call(model, i) && member < model->setup.members;
             member++) {
            int64_t count;
            if (!state_download(model, member, i, &count, status) ||
                !state_upload(model, member, i, &count, status))
                return false;
        }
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
