/* Where each member's state lies, and the part of it that the runtime keeps: seeds and counts. */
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
