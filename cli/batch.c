#include "cli/batch.h"

#include "base/numbers.h"
#include "cli/scalars.h"
#include "runtime/arguments.h"
#include "runtime/file/safetensors.h"

#include <math.h>

/* SplitMix64. */
uint64_t random_next(Random *random) {
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

double random_fraction(Random *random) {
    return ((double)(random_next(random) >> 12) + 0.5) * 0x1p-52;
}

double random_normal(Random *random) {
    double radius = sqrt(-2 * log(random_fraction(random)));
    return radius * cos(2 * M_PI * random_fraction(random));
}

static int64_t random_integer(Random *random, const polc_tensor_info *info) {
    int64_t limit = info->index_limit > 0           ? info->index_limit
                    : info->dtype.code == POLC_UINT ? 256
                                                    : 2;
    return (int64_t)(random_next(random) % (uint64_t)limit);
}

int64_t tensor_elements(const polc_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->ndim; axis++)
        count *= tensor->shape[axis];
    return count;
}

/* Standard normal floats, and integers that are 0 or 1. Bytes, and inputs that are known to be
 * indices, are drawn from their whole range. */
static void batch_randomise(Batch *batch, Random *random) {
    for (int32_t i = 0; i < batch->entry->input_count; i++) {
        const polc_tensor *tensor = &batch->inputs[i];
        for (int64_t j = 0, count = tensor_elements(tensor); j < count; j++) {
            Scalar value;
            if (tensor->dtype.code == POLC_FLOAT)
                value.f = random_normal(random);
            else
                value.i = random_integer(random, batch->entry->inputs[i]);
            scalar_put(tensor->dtype, tensor->data, j, value);
        }
    }
}

static polc_tensor *new_tensors(Session *session, const polc_tensor_info *const *infos,
                                int32_t count) {
    polc_tensor *tensors = NEW_ARRAY(session->compiler, polc_tensor, count);
    for (int32_t i = 0; i < count; i++) {
        tensors[i] = polc_host_tensor(infos[i], session_allocate(session, infos[i]->bytes));
        tensors[i].shape = COPY_ARRAY(session->compiler, infos[i]->shape, infos[i]->ndim);
    }
    return tensors;
}

Batch batch_new(Session *session, int32_t entry) {
    const polc_entry_info *info = session->artifact.info->entries[entry];
    Batch batch = {entry, info};
    batch.inputs = new_tensors(session, info->inputs, info->input_count);
    batch.outputs = new_tensors(session, info->outputs, info->output_count);
    for (int32_t i = 0; i < info->bound_count; i++)
        batch.bounds[i] = info->bounds[i]->limit;
    return batch;
}

static int64_t rows_per_unit(const Batch *batch, const polc_tensor_info *info, int axis) {
    return info->shape[axis] / batch->entry->bounds[info->bounds[axis]]->limit;
}

static void resize(const Batch *batch, polc_tensor *tensors, const polc_tensor_info *const *infos,
                   int32_t count) {
    for (int32_t i = 0; i < count; i++)
        for (int axis = 0; axis < infos[i]->ndim; axis++)
            if (infos[i]->bounds[axis] >= 0)
                ((int64_t *)tensors[i].shape)[axis] =
                    rows_per_unit(batch, infos[i], axis) * batch->bounds[infos[i]->bounds[axis]];
}

void batch_set_bounds(Batch *batch, const int64_t *bounds) {
    memcpy(batch->bounds, bounds, sizeof batch->bounds);
    resize(batch, batch->inputs, batch->entry->inputs, batch->entry->input_count);
    resize(batch, batch->outputs, batch->entry->outputs, batch->entry->output_count);
}

static void take_input(Session *session, Batch *batch, int32_t index, const StoredTensor *stored) {
    const polc_tensor_info *info = batch->entry->inputs[index];
    /* A float is never taken for an integer, as in Python. The call then says what is wrong. */
    bool is_real = stored->dtype.code == POLC_FLOAT || stored->dtype.code == POLC_BFLOAT;
    polc_dtype dtype = is_real && info->dtype.code != POLC_FLOAT ? stored->dtype : info->dtype;
    double misfit;
    if (!stored_tensor_fits(stored, dtype, &misfit))
        fail_at(session->compiler, NULL, "%s: input '%s' must be %s, but holds %.17g",
                batch->entry->name, info->name, info_text(info, batch->entry).text, misfit);
    polc_status status;
    const void *data = stored_tensor_as(stored, dtype, &session->heap, &status);
    if (!data)
        require(session, &status);
    batch->inputs[index] = (polc_tensor){
        .data = (void *)data, .ndim = stored->ndim, .dtype = dtype, .shape = stored->shape};
    for (int axis = 0; axis < min_i64(info->ndim, stored->ndim); axis++)
        if (info->bounds[axis] >= 0)
            batch->bounds[info->bounds[axis]] =
                stored->shape[axis] / rows_per_unit(batch, info, axis);
}

static void read_inputs(Session *session, Batch *batch, const char *path) {
    const polc_entry_info *entry = batch->entry;
    TensorFile file = {0};
    polc_status status;
    if (!tensor_file_read(path, &session->heap, &file, &status))
        require(session, &status);
    for (int32_t i = 0; i < file.count; i++)
        if (polc_find_tensor(entry->inputs, entry->input_count, file.tensors[i].name) < 0)
            fail_at(session->compiler, NULL, "%s: %s has no input named '%s'", path, entry->name,
                    file.tensors[i].name);
    for (int32_t i = 0; i < entry->input_count; i++) {
        const StoredTensor *stored = tensor_file_find(&file, entry->inputs[i]->name);
        if (!stored)
            fail_at(session->compiler, NULL, "%s: the input '%s' of %s is missing", path,
                    entry->inputs[i]->name, entry->name);
        take_input(session, batch, i, stored);
    }
    for (int32_t i = 0; i < entry->bound_count; i++)
        batch->bounds[i] = min_i64(batch->bounds[i], entry->bounds[i]->limit);
    resize(batch, batch->outputs, entry->outputs, entry->output_count);
}

Batch batch_for_options(Session *session, int32_t entry, Random *random) {
    Batch batch = batch_new(session, entry);
    if (session->options.inputs)
        read_inputs(session, &batch, session->options.inputs);
    else
        batch_randomise(&batch, random);
    return batch;
}

polc_status batch_call(Session *session, const Batch *batch) {
    return polc_call_index(session->model, batch->index, batch->inputs, batch->entry->input_count,
                           batch->outputs, batch->entry->output_count);
}
