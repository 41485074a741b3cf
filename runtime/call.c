/* Calls of entries: each door checks its arguments into operands, and the device does the rest. */
#include "runtime/arguments.h"
#include "runtime/faults.h"
#include "runtime/model.h"

bool model_check_entry(const Model *model, int32_t entry, polc_status *status) {
    return (entry >= 0 && entry < model->info->entry_count) ||
           FAIL(status, POLC_INVALID_ARGUMENT, "%s has no entry %d", model->info->name, entry);
}

static void clear_faults(Model *model) {
    for (int32_t member = 0; member < model->setup.members; member++)
        model->faults[member] = (Faults){{0}};
}

/* Field by field: for a whole struct, compilers use a string instruction that is slow to start.
 */
static void start_call(Model *model, int32_t entry, DeviceCall *call) {
    static const int64_t zeros[WORD_COUNT];
    clear_faults(model);
    observer_start_call(&model->observer, entry);
    call->entry = entry;
    call->faults = model->faults;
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
    bool has_ended = check_index_inputs(model->artifact, call, status) &&
                     model->device_api->call(model->device, call, status);
    atomic_store_explicit(&model->observer.has_met_nan, false, memory_order_relaxed);
    model->observer.entry = has_ended ? NO_ENTRY : call->entry;
    return has_ended && (call->is_async || log_show_entry(model->setup.log, call->entry, status)) &&
           check_faults(model->artifact, call->faults, call->words + WORD_BOUNDS, status);
}

static void blame(const char *entry, polc_status *status) {
    status_set(status, status->code, "%s: %s", entry, status->message);
}

static polc_status leave_call(Model *model, int32_t entry, bool succeeded, polc_status *status) {
    if (!succeeded && status->code == POLC_CANCELLED && state_count_call(model, status))
        check_faults(model->artifact, model->faults, NULL, status);
    model->observer.entry = NO_ENTRY;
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
    clear_faults(model);
    if (model->device_api->synchronize(model->device, model->faults, &status) &&
        log_show_all(model->setup.log, &status))
        check_faults(model->artifact, model->faults, NULL, &status);
    model_leave(model);
    return status;
}

polc_status polc_runtime_member_status(polc_model *handle, int32_t member) {
    Model *model = (Model *)handle;
    polc_status status;
    if (!check_member(model->info, member, &status) || !model_enter(model, &status))
        return status;
    check_member_faults(model->artifact, &model->faults[member], NULL, &status);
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
    *out_tensor = polc_host_tensor(info->states[index], state_address(model, 0, index));
    out_tensor->strides = model->state_strides ? model->state_strides[index] : NULL;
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
