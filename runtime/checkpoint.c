/* Saves all state to a safetensors file, and loads such a file or one of plain weights. */
#include "runtime/file/checksum.h"
#include "runtime/ranks.h"
#include "runtime/weights.h"

static const char FORMAT_VERSION[] = "1";

/* A state where the host can read it, row-major; or NULL. */
static const char *host_state(Model *model, int32_t index, Heap *heap, polc_status *status) {
    if (model->handle.device.type == POLC_CPU && model->setup.members == 1 &&
        !is_random_state(model->info->states[index]))
        return state_address(model, 0, index);
    char *copy = heap_allocate(heap, (size_t)model->info->states[index]->bytes, status);
    return copy && state_download(model, ALL_MEMBERS, index, copy, status) ? copy : NULL;
}

static bool describe_state(Model *model, Heap *heap, TensorFile *file, polc_status *status) {
    file->count = model->info->state_count;
    file->tensors = heap_allocate(heap, (size_t)file->count * sizeof *file->tensors, status);
    for (int32_t i = 0; file->tensors && i < file->count; i++) {
        const char *data = host_state(model, i, heap, status);
        if (!data)
            return false;
        file->tensors[i] = stored_tensor_of(model->info->states[i], data);
    }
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
    if (!model_enter_to_read(model, &status))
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

static bool load(Model *model, const char *path, uint32_t flags, Heap *heap, polc_status *status) {
    TensorFile file;
    if (!tensor_file_read(path, heap, &file, status))
        return false;
    const void **values = NULL;
    if (check_integrity(&file, status))
        values = match_states(model->info, &file, flags & POLC_PARTIAL, heap, status);
    if (!values)
        return FAIL(status, status->code, "%s: %s", path, status->message);
    for (int32_t i = 0; i < model->info->state_count; i++)
        if (values[i] && !state_upload(model, ALL_MEMBERS, i, values[i], status))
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
