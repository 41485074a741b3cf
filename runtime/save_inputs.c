/* Writes the inputs of a call to a file, so that the reference can repeat it. */
#include "runtime/arguments.h"
#include "runtime/file/safetensors.h"
#include "runtime/model.h"

/* Of the inputs that the model's operands hold. */
static bool save_operands(Model *model, int32_t count, const char *path, Heap *heap,
                          polc_status *status) {
    TensorFile file = {heap_allocate(heap, (size_t)count * sizeof(StoredTensor), status), count};
    if (!file.tensors)
        return false;
    for (int32_t i = 0; i < count; i++) {
        const Operand *input = &model->operands[i];
        polc_tensor_info sized = *input->info;
        sized.shape = input->shape;
        sized.bytes = input->bytes;
        file.tensors[i] = stored_tensor_of(&sized, model_fetch(model, input, heap, status));
        if (!file.tensors[i].data)
            return false;
    }
    return tensor_file_save(&file, path, heap, status);
}

polc_status polc_runtime_save_inputs(polc_model *handle, int32_t entry, const polc_tensor *inputs,
                                     int32_t input_count, const char *path) {
    Model *model = (Model *)handle;
    polc_status status;
    if (!path)
        return polc_make_status(POLC_INVALID_ARGUMENT, "the path", " is NULL");
    if (!model_check_entry(model, entry, &status) || !model_enter(model, &status))
        return status;
    int64_t bounds[BOUND_LIMIT] = {0};
    Expectation expected = {handle->device, model->info->entries[entry], bounds};
    Heap heap = model_temporary_heap(model);
    if (accept_inputs(&expected, inputs, input_count, model->operands, &status))
        save_operands(model, expected.entry->input_count, path, &heap, &status);
    heap_clear(&heap);
    model_leave(model);
    return status;
}
