/* Saves all state to a safetensors file, and loads such a file or one of plain weights. */
#include "runtime/arguments.h"
#include "runtime/file/checksum.h"
#include "runtime/ranks.h"

static const char FORMAT_VERSION[] = "1";

/* The state space where the host can read it, or NULL. */
static const char *host_state(Model *model, Heap *heap, polc_status *status) {
    const char *state = model->device_api->state(model->device);
    if (model->handle.device.type == POLC_CPU)
        return state;
    size_t size = (size_t)model->setup.state_bytes;
    char *copy = heap_allocate(heap, size, status);
    bool ok = copy && model->device_api->download(model->device, copy, state, size, status);
    return ok ? copy : NULL;
}

static bool describe_state(Model *model, Heap *heap, TensorFile *file, polc_status *status) {
    const char *state = host_state(model, heap, status);
    if (!state)
        return false;
    file->count = model->info->state_count;
    file->tensors = heap_allocate(heap, (size_t)file->count * sizeof *file->tensors, status);
    for (int32_t i = 0; file->tensors && i < file->count; i++)
        file->tensors[i] =
            stored_tensor_of(model->info->states[i], state + model->artifact->state_offsets[i]);
    return file->tensors != NULL;
}

static bool save(Model *model, const char *path, Heap *heap, polc_status *status) {
    TensorFile file = {.format = FORMAT_VERSION};
    if (!describe_state(model, heap, &file, status))
        return false;
    Checksum checksum = checksum_of(&file);
    file.checksum = checksum.digits;
    return tensor_file_save(&file, path, heap, status);
}

polc_status polc_runtime_save(polc_model *handle, const char *path) {
    Model *model = (Model *)handle;
    polc_status status;
    if (!path)
        return polc_make_status(POLC_INVALID_ARGUMENT, "the path", " is NULL");
    if (!model_enter(model, &status))
        return status;
    Heap heap = model_temporary_heap(model);
    if (model->setup.collectives.rank == 0)
        save(model, path, &heap, &status);
    heap_clear(&heap);
    model_leave(model);
    return status;
}

static bool check_integrity(const TensorFile *file, polc_status *status) {
    if (!file->format && !file->checksum)
        return true;
    if (file->format && strcmp(file->format, FORMAT_VERSION) != 0)
        return FAIL(status, POLC_INCOMPATIBLE,
                    "the checkpoint has format version %s, and this release reads version %s",
                    file->format, FORMAT_VERSION);
    if (file->format && file->checksum && strcmp(file->checksum, checksum_of(file).digits) == 0)
        return true;
    return FAIL(status, POLC_BAD_FILE,
                "the checksum does not match, so the checkpoint was damaged or altered");
}

static bool all_start_with(const TensorFile *file, const char *prefix) {
    for (int32_t i = 0; i < file->count; i++)
        if (strncmp(file->tensors[i].name, prefix, strlen(prefix)) != 0)
            return false;
    return true;
}

static bool is_state(const polc_info *info, const char *name) {
    return polc_find_tensor(info->states, info->state_count, name) >= 0;
}

/* torch.compile and DistributedDataParallel each add one, in either order. */
static void drop_wrapper_prefixes(const polc_info *info, TensorFile *file) {
    enum { MOST_WRAPPERS = 8 };
    for (int i = 0; i < MOST_WRAPPERS && file->count && !is_state(info, file->tensors->name); i++) {
        const char *prefix = file->tensors->name[0] == '_' ? "_orig_mod." : "module.";
        if (!all_start_with(file, prefix))
            return;
        for (int32_t j = 0; j < file->count; j++)
            file->tensors[j].name += strlen(prefix);
    }
}

static bool check_all_known(const polc_info *info, const TensorFile *file, polc_status *status) {
    int32_t known = 0;
    for (int32_t i = 0; i < info->state_count; i++)
        known += tensor_file_find(file, info->states[i]->name) != NULL;
    for (int32_t i = 0; known < file->count && i < file->count; i++)
        if (!is_state(info, file->tensors[i].name))
            return FAIL(status, POLC_INVALID_ARGUMENT, "%s has no state named '%s'", info->name,
                        file->tensors[i].name);
    return true;
}

/* Weights from elsewhere know nothing of polc's random state. */
static bool check_missing(const polc_tensor_info *state, const TensorFile *file, uint32_t flags,
                          polc_status *status) {
    bool is_random = state->role == POLC_SEED || state->role == POLC_CALL_COUNT;
    return (flags & POLC_PARTIAL) || (is_random && !file->format) ||
           FAIL(status, POLC_INVALID_ARGUMENT,
                "state '%s' is missing; a partial load (--partial, POLC_PARTIAL) would keep its "
                "value",
                state->name);
}

static bool check_type(const polc_tensor_info *state, const StoredTensor *tensor,
                       polc_status *status) {
    bool matches = dtype_equal(stored_tensor_native_dtype(tensor), state->dtype) &&
                   tensor->ndim == state->ndim;
    for (int axis = 0; matches && axis < state->ndim; axis++)
        matches = tensor->shape[axis] == state->shape[axis];
    return matches || FAIL(status, POLC_INVALID_ARGUMENT, "state '%s' must be %s, but is %s",
                           state->name, info_text(state, NULL).text,
                           type_text(tensor->dtype, tensor->ndim, tensor->shape).text);
}

/* Gives each state's new value, which is NULL for one that stays; or NULL if the file is wrong. */
static const void **match_states(const polc_info *info, TensorFile *file, uint32_t flags,
                                 Heap *heap, polc_status *status) {
    if (!check_integrity(file, status))
        return NULL;
    drop_wrapper_prefixes(info, file);
    if (!check_all_known(info, file, status))
        return NULL;
    const void **values = heap_allocate(heap, (size_t)info->state_count * sizeof *values, status);
    for (int32_t i = 0; values && i < info->state_count; i++) {
        const polc_tensor_info *state = info->states[i];
        const StoredTensor *tensor = tensor_file_find(file, state->name);
        if (tensor && check_type(state, tensor, status))
            values[i] = stored_tensor_native_data(tensor, heap, status);
        bool is_zero = !tensor && state->role == POLC_SUPPLEMENT && !(flags & POLC_PARTIAL);
        if (is_zero)
            values[i] = heap_allocate(heap, (size_t)state->bytes, status);
        if (tensor || is_zero ? !values[i] : !check_missing(state, file, flags, status))
            return NULL;
    }
    return values;
}

static bool load(Model *model, const char *path, uint32_t flags, Heap *heap, polc_status *status) {
    TensorFile file;
    if (!tensor_file_read(path, heap, &file, status))
        return false;
    const void **values = match_states(model->info, &file, flags, heap, status);
    if (!values)
        return FAIL(status, status->code, "%s: %s", path, status->message);
    for (int32_t i = 0; i < model->info->state_count; i++)
        if (values[i] && !state_upload(model, i, values[i], status))
            return false;
    return true;
}

polc_status polc_runtime_load(polc_model *handle, const char *path, uint32_t flags) {
    Model *model = (Model *)handle;
    polc_status status;
    if (!path)
        return polc_make_status(POLC_INVALID_ARGUMENT, "the path", " is NULL");
    if (flags & ~(uint32_t)POLC_PARTIAL)
        return polc_make_status(POLC_INVALID_ARGUMENT, "the flags", " must be 0 or POLC_PARTIAL");
    if (!model_enter(model, &status))
        return status;
    const polc_collectives *ranks = &model->setup.collectives;
    Heap heap = model_temporary_heap(model);
    bool is_loaded = ranks->rank != 0 || load(model, path, flags, &heap, &status);
    heap_clear(&heap);
    if (ranks_all_succeeded(ranks, is_loaded, &status))
        ranks_share_state(model, &status);
    model_leave(model);
    return status;
}
