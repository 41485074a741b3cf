/* Calls of entries: each door checks its arguments into operands, and the device does the rest. */
#include "runtime/arguments.h"
#include "runtime/faults.h"
#include "runtime/model.h"

bool model_check_entry(const Model *model, int32_t entry, polc_status *status) {
    return (entry >= 0 && entry < model->info->entry_count) ||
           FAIL(status, POLC_INVALID_ARGUMENT, "%s has no entry %d", model->info->name, entry);
}

/* Member by member: for a whole struct, compilers use a string instruction that is slow to start.
 */
static void start_call(const Model *model, int32_t entry, DeviceCall *call) {
    static const int64_t zeros[WORD_COUNT];
    call->entry = entry;
    call->inputs = call->outputs = model->operands;
    call->is_async = false;
    call->stream = call->stage_seconds = NULL;
    memcpy(call->words, zeros, sizeof zeros);
    call->words[WORD_RANK] = model->setup.collectives.rank;
    call->words[WORD_RANK_COUNT] = model->setup.collectives.rank_count;
    if (entry < model->info->entry_count) {
        call->outputs += model->info->entries[entry]->input_count;
        call->stage_seconds = model->stage_seconds[entry];
    }
}

static bool finish_call(Model *model, DeviceCall *call, polc_status *status) {
    return check_index_inputs(model->artifact, call, status) &&
           model->device_api->call(model->device, call, status) &&
           check_faults(model->artifact, call->words, status);
}

static void blame(const char *entry, polc_status *status) {
    status_set(status, status->code, "%s: %s", entry, status->message);
}

static polc_status leave_call(Model *model, int32_t entry, bool succeeded, polc_status *status) {
    model_leave(model);
    if (succeeded)
        return status_success();
    blame(model->info->entries[entry]->name, status);
    return *status;
}

bool model_run_init(Model *model, polc_status *status) {
    DeviceCall call;
    start_call(model, model->info->entry_count, &call);
    if (finish_call(model, &call, status))
        return true;
    blame("init", status);
    return false;
}

static Expectation expectation_of(const Model *model, DeviceCall *call) {
    return (Expectation){model->handle.device, model->info->entries[call->entry],
                         call->words + WORD_BOUNDS, .converts = true};
}

typedef struct {
    const polc_tensor *inputs, *outputs;
    int32_t input_count, output_count;
    bool is_async;
    void *stream;
} TensorArguments;

static bool check_all_on_device(const Operand *operands, int32_t count, polc_status *status) {
    for (const Operand *operand = operands; operand < operands + count; operand++)
        if (operand->data && !operand->on_device)
            return FAIL(status, POLC_INVALID_ARGUMENT,
                        "%s '%s' is in host memory, but an asynchronous call takes device tensors",
                        role_noun(operand->info->role), operand->info->name);
    return true;
}

static bool call_on_tensors(Model *model, int32_t index, const TensorArguments *given,
                            polc_status *status) {
    DeviceCall call;
    start_call(model, index, &call);
    call.is_async = given->is_async && model->handle.device.type == POLC_CUDA;
    call.stream = given->stream;
    Expectation expected = expectation_of(model, &call);
    const polc_entry_info *entry = expected.entry;
    if (!accept_inputs(&expected, given->inputs, given->input_count, model->operands, status))
        return false;
    if (given->outputs && given->output_count != entry->output_count)
        return FAIL(status, POLC_INVALID_ARGUMENT, "it has %d outputs, but was given %d",
                    entry->output_count, given->output_count);
    Operand *operand = model->operands + entry->input_count;
    for (int32_t i = 0; i < entry->output_count; i++) {
        const polc_tensor *tensor = given->outputs ? &given->outputs[i] : NULL;
        if (!accept_tensor(&expected, entry->outputs[i], tensor, true, operand++, status))
            return false;
    }
    int32_t count = entry->input_count + entry->output_count;
    if (call.is_async && !check_all_on_device(model->operands, count, status))
        return false;
    return finish_call(model, &call, status);
}

static polc_status enter_with_tensors(Model *model, int32_t entry, const TensorArguments *given) {
    polc_status status;
    if (!model_check_entry(model, entry, &status) || !model_enter(model, &status))
        return status;
    bool succeeded = call_on_tensors(model, entry, given, &status);
    return leave_call(model, entry, succeeded, &status);
}

polc_status polc_runtime_call(polc_model *handle, int32_t entry, const polc_tensor *inputs,
                              int32_t input_count, const polc_tensor *outputs,
                              int32_t output_count) {
    TensorArguments given = {inputs, outputs, input_count, output_count, false, NULL};
    return enter_with_tensors((Model *)handle, entry, &given);
}

polc_status polc_runtime_call_async(polc_model *handle, int32_t entry, const polc_tensor *inputs,
                                    int32_t input_count, const polc_tensor *outputs,
                                    int32_t output_count, void *stream) {
    TensorArguments given = {inputs, outputs, input_count, output_count, true, stream};
    return enter_with_tensors((Model *)handle, entry, &given);
}

static bool call_on_arrays(Model *model, int32_t index, const void *const *inputs,
                           void *const *outputs, const int64_t *bounds, polc_status *status) {
    DeviceCall call;
    start_call(model, index, &call);
    Expectation expected = expectation_of(model, &call);
    const polc_entry_info *entry = expected.entry;
    for (int32_t i = 0; i < entry->bound_count; i++) {
        expected.bounds[i] = bounds ? bounds[i] : 0;
        if (!check_bound(entry, i, expected.bounds[i], status))
            return false;
    }
    Operand *operand = model->operands;
    for (int32_t i = 0; i < entry->input_count; i++)
        if (!accept_array(&expected, entry->inputs[i], inputs ? inputs[i] : NULL, operand++,
                          status))
            return false;
    for (int32_t i = 0; i < entry->output_count; i++)
        if (!accept_array(&expected, entry->outputs[i], outputs ? outputs[i] : NULL, operand++,
                          status))
            return false;
    return finish_call(model, &call, status);
}

polc_status polc_runtime_call_dense(polc_model *handle, int32_t entry, const void *const *inputs,
                                    void *const *outputs, const int64_t *bounds) {
    Model *model = (Model *)handle;
    polc_status status;
    if (!model_check_entry(model, entry, &status) || !model_enter(model, &status))
        return status;
    bool succeeded = call_on_arrays(model, entry, inputs, outputs, bounds, &status);
    return leave_call(model, entry, succeeded, &status);
}

polc_status polc_runtime_synchronize(polc_model *handle) {
    Model *model = (Model *)handle;
    polc_status status;
    if (!model_enter(model, &status))
        return status;
    int64_t words[WORD_COUNT] = {0};
    if (model->device_api->synchronize(model->device, words, &status))
        check_faults(model->artifact, words, &status);
    model_leave(model);
    return status;
}

static const polc_tensor_info *find_port(const polc_entry_info *entry, polc_role role,
                                         int32_t index) {
    if (role == POLC_INPUT && index >= 0 && index < entry->input_count)
        return entry->inputs[index];
    if (role == POLC_OUTPUT && index >= 0 && index < entry->output_count)
        return entry->outputs[index];
    return NULL;
}

static polc_status view_state(Model *model, polc_role role, int32_t index,
                              polc_tensor *out_tensor) {
    const polc_info *info = model->info;
    if (index < 0 || index >= info->state_count || info->states[index]->role != role)
        return polc_make_status(POLC_INVALID_ARGUMENT, info->name, " has no such state");
    polc_status status;
    if (!model_enter(model, &status))
        return status;
    char *data = model->device_api->state(model->device) + model->artifact->state_offsets[index];
    *out_tensor = polc_host_tensor(info->states[index], data);
    out_tensor->device = model->handle.device;
    model_leave(model);
    return status;
}

polc_status polc_runtime_view(polc_model *handle, int32_t entry, polc_role role, int32_t index,
                              polc_tensor *out_tensor) {
    Model *model = (Model *)handle;
    polc_status status;
    if (!model_check_entry(model, entry, &status))
        return status;
    if (!out_tensor)
        return polc_make_status(POLC_INVALID_ARGUMENT, "out_tensor", " is NULL");
    if (role != POLC_INPUT && role != POLC_OUTPUT)
        return view_state(model, role, index, out_tensor);
    const polc_tensor_info *port = find_port(model->info->entries[entry], role, index);
    if (!port)
        return polc_make_status(POLC_INVALID_ARGUMENT, model->info->entries[entry]->name,
                                " has no such input or output");
    if (!model_enter(model, &status))
        return status;
    void *data;
    if (model->device_api->buffer(model->device, entry, role, index, &data, &status)) {
        *out_tensor = polc_host_tensor(port, data);
        out_tensor->device = handle->device;
    }
    model_leave(model);
    return status;
}

polc_status polc_runtime_time_stages(polc_model *handle, int32_t entry, double *seconds) {
    Model *model = (Model *)handle;
    polc_status status;
    if (!model_check_entry(model, entry, &status) || !model_enter(model, &status))
        return status;
    model->stage_seconds[entry] = seconds;
    model_leave(model);
    return status;
}
