#include "examples/common/entry.h"

#include <stdlib.h>

#include "examples/common/fail.h"

bool has_entry(const polc_model *model, const char *name) {
    return polc_find_entry(polc_model_info(model), name) >= 0;
}

static void **allocate_tensors(const polc_tensor_info *const *tensors, int32_t count) {
    void **data = allocate(count, sizeof *data);
    for (int32_t i = 0; i < count; i++)
        data[i] = allocate(tensors[i]->bytes, 1);
    return data;
}

static void free_tensors(void **data, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        free(data[i]);
    free(data);
}

Entry entry_open(polc_model *model, const char *name) {
    int32_t index = polc_find_entry(polc_model_info(model), name);
    if (index < 0)
        fail("this trainer needs a model with an entry named %s", name);
    const polc_entry_info *info = polc_model_info(model)->entries[index];
    Entry entry = {model, index, info};
    entry.inputs = allocate_tensors(info->inputs, info->input_count);
    entry.outputs = allocate_tensors(info->outputs, info->output_count);
    entry.bounds = allocate(info->bound_count, sizeof *entry.bounds);
    return entry;
}

void entry_close(Entry *entry) {
    free_tensors(entry->inputs, entry->info->input_count);
    free_tensors(entry->outputs, entry->info->output_count);
    free(entry->bounds);
}

static int32_t find_input(const Entry *entry, const char *name) {
    return polc_find_tensor(entry->info->inputs, entry->info->input_count, name);
}

static int32_t find_output(const Entry *entry, const char *name) {
    return polc_find_tensor(entry->info->outputs, entry->info->output_count, name);
}

const polc_tensor_info *entry_input_info(const Entry *entry, const char *name) {
    int32_t index = find_input(entry, name);
    return index < 0 ? NULL : entry->info->inputs[index];
}

const polc_tensor_info *entry_output_info(const Entry *entry, const char *name) {
    int32_t index = find_output(entry, name);
    return index < 0 ? NULL : entry->info->outputs[index];
}

void *entry_input(const Entry *entry, const char *name) {
    int32_t index = find_input(entry, name);
    return index < 0 ? NULL : entry->inputs[index];
}

void *entry_output(const Entry *entry, const char *name) {
    int32_t index = find_output(entry, name);
    return index < 0 ? NULL : entry->outputs[index];
}

int64_t entry_dimension(const Entry *entry, const char *input, int dimension) {
    const polc_tensor_info *info = entry_input_info(entry, input);
    if (!info || info->ndim <= dimension)
        fail("%s needs an input named %s, of rank %d or more", entry->info->name, input,
             dimension + 1);
    return info->shape[dimension];
}

void entry_call(Entry *entry, int64_t rows) {
    for (int32_t i = 0; i < entry->info->bound_count; i++)
        entry->bounds[i] = rows;
    must(polc_call_dense(entry->model, entry->index, (const void *const *)entry->inputs,
                         entry->outputs, entry->bounds));
}
