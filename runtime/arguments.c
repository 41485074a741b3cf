#include "runtime/arguments.h"

#include <inttypes.h>
#include <stdarg.h>

/* DLPack's other kinds of memory that the host, or the GPU, can address. */
enum { PINNED_HOST = 3, CUDA_MANAGED = 13 };

__attribute__((format(printf, 2, 3))) static void append(TypeText *type, const char *format, ...) {
    size_t used = strlen(type->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(type->text + used, sizeof type->text - used, format, arguments);
    va_end(arguments);
}

static TypeText dtype_text(polc_dtype dtype) {
    TypeText type = {""};
    switch (dtype.code) {
    case POLC_INT: append(&type, "i%d", dtype.bits); break;
    case POLC_UINT: append(&type, "u%d", dtype.bits); break;
    case POLC_FLOAT: append(&type, "f%d", dtype.bits); break;
    case POLC_BFLOAT: append(&type, "bf%d", dtype.bits); break;
    case POLC_BOOL: append(&type, "bool"); break;
    default: append(&type, "(DLPack type %d)", dtype.code); break;
    }
    if (dtype.lanes != 1)
        append(&type, " with %d lanes ", dtype.lanes);
    return type;
}

TypeText type_text(polc_dtype dtype, int32_t ndim, const int64_t *shape) {
    TypeText type = dtype_text(dtype);
    append(&type, "[");
    for (int axis = 0; shape && axis < ndim && axis < 2 * DIMENSION_LIMIT; axis++)
        append(&type, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    append(&type, "]");
    return type;
}

TypeText info_text(const polc_tensor_info *info, const polc_entry_info *entry) {
    TypeText type = dtype_text(info->dtype);
    append(&type, "[");
    for (int axis = 0; axis < info->ndim; axis++) {
        append(&type, "%s", axis ? ", " : "");
        if (entry && info->bounds[axis] >= 0) {
            const polc_bound_info *bound = entry->bounds[info->bounds[axis]];
            if (info->shape[axis] != bound->limit)
                append(&type, "%" PRId64 " * ", info->shape[axis] / bound->limit);
            append(&type, "%s <= ", bound->name);
        }
        append(&type, "%" PRId64, info->shape[axis]);
    }
    append(&type, "]");
    return type;
}

const char *role_noun(polc_role role) {
    return role == POLC_INPUT ? "input" : role == POLC_OUTPUT ? "output" : "state";
}

bool check_bound(const polc_entry_info *entry, int32_t index, int64_t value, polc_status *status) {
    const polc_bound_info *bound = entry->bounds[index];
    if (value >= 1 && value <= bound->limit)
        return true;
    return FAIL(status, POLC_INVALID_ARGUMENT, "%s is %" PRId64 ", but must be from 1 to %" PRId64,
                bound->name, value, bound->limit);
}

static int64_t rows_per_unit(const Expectation *expected, const polc_tensor_info *info, int axis) {
    return info->shape[axis] / expected->entry->bounds[info->bounds[axis]]->limit;
}

static int64_t expected_size(const Expectation *expected, const polc_tensor_info *info, int axis) {
    int32_t bound = info->bounds[axis];
    return bound < 0 ? info->shape[axis]
                     : rows_per_unit(expected, info, axis) * expected->bounds[bound];
}

__attribute__((cold)) static bool refuse_type(const Expectation *expected,
                                              const polc_tensor_info *info,
                                              const polc_tensor *tensor, polc_status *status) {
    TypeText values = {""};
    for (int axis = 0; axis < info->ndim; axis++) {
        int32_t bound = info->bounds[axis];
        if (bound >= 0 && expected->bounds[bound])
            append(&values, " with %s = %" PRId64, expected->entry->bounds[bound]->name,
                   expected->bounds[bound]);
    }
    return FAIL(status, POLC_INVALID_ARGUMENT, "%s '%s' must be %s%s, but is %s",
                role_noun(info->role), info->name, info_text(info, expected->entry).text,
                values.text, type_text(tensor->dtype, tensor->ndim, tensor->shape).text);
}

static bool refuse(const polc_tensor_info *info, const char *problem, polc_status *status) {
    return FAIL(status, POLC_INVALID_ARGUMENT, "%s '%s' %s", role_noun(info->role), info->name,
                problem);
}

static bool is_on_gpu(polc_device device) {
    return device.type == POLC_CUDA || device.type == CUDA_MANAGED;
}

static bool is_type_accepted(const Expectation *expected, const polc_tensor_info *info,
                             const polc_tensor *tensor) {
    return dtype_equal(tensor->dtype, info->dtype) ||
           (expected->converts && info->role == POLC_INPUT && is_on_gpu(tensor->device) &&
            gpu_converts(tensor->dtype, info->dtype));
}

static bool accept_shape(const Expectation *expected, const polc_tensor *tensor, Operand *operand,
                         polc_status *status) {
    const polc_tensor_info *info = operand->info;
    if (!is_type_accepted(expected, info, tensor) || tensor->ndim != info->ndim ||
        (info->ndim && !tensor->shape))
        return refuse_type(expected, info, tensor, status);
    for (int axis = 0; axis < info->ndim; axis++) {
        int64_t size = tensor->shape[axis];
        int32_t bound = info->bounds[axis];
        if (bound >= 0 && !expected->bounds[bound] && size >= 1 && size <= info->shape[axis])
            expected->bounds[bound] = size / rows_per_unit(expected, info, axis);
        if (size < 1 || size != expected_size(expected, info, axis))
            return refuse_type(expected, info, tensor, status);
        operand->shape[axis] = size;
    }
    return true;
}

static bool accept_device(const Expectation *expected, polc_device device, Operand *operand,
                          polc_status *status) {
    operand->on_device = is_on_gpu(device);
    if (device.type == POLC_DEFAULT_DEVICE || device.type == POLC_CPU || device.type == PINNED_HOST)
        return true;
    if (!operand->on_device)
        return refuse(operand->info, "is on a kind of device that polc does not support", status);
    if (expected->device.type != POLC_CUDA)
        return refuse(operand->info, "is on a GPU, but the model is on the CPU", status);
    if (device.type == POLC_CUDA && device.id != expected->device.id)
        return refuse(operand->info, "is on another GPU than the model", status);
    if ((uintptr_t)operand->data % (uintptr_t)element_bytes(operand->dtype))
        return refuse(operand->info, "is not aligned to its elements", status);
    return true;
}

static bool is_broadcast(const Operand *operand) {
    for (int axis = 0; axis < operand->info->ndim; axis++)
        if (operand->strides[axis] == 0)
            return true;
    return false;
}

bool accept_array(const Expectation *expected, const polc_tensor_info *info, const void *data,
                  Operand *out_operand, polc_status *status) {
    if (!data && info->role != POLC_OUTPUT)
        return refuse(info, "is NULL", status);
    out_operand->info = info;
    out_operand->data = (char *)data;
    out_operand->dtype = info->dtype;
    out_operand->on_device = false;
    for (int axis = 0; axis < info->ndim; axis++)
        out_operand->shape[axis] = expected_size(expected, info, axis);
    operand_lay_out(out_operand, NULL);
    return true;
}

bool accept_tensor(const Expectation *expected, const polc_tensor_info *info,
                   const polc_tensor *tensor, bool is_written, Operand *out_operand,
                   polc_status *status) {
    if (!tensor || !tensor->data)
        return accept_array(expected, info, NULL, out_operand, status);
    out_operand->info = info;
    out_operand->data = (char *)tensor->data + tensor->byte_offset;
    out_operand->dtype = tensor->dtype;
    if (!accept_shape(expected, tensor, out_operand, status) ||
        !accept_device(expected, tensor->device, out_operand, status))
        return false;
    operand_lay_out(out_operand, tensor->strides);
    if (is_written && is_broadcast(out_operand))
        return refuse(info, "has a stride of 0, so it cannot be written", status);
    return true;
}

bool accept_inputs(const Expectation *expected, const polc_tensor *inputs, int32_t count,
                   Operand *out_operands, polc_status *status) {
    const polc_entry_info *entry = expected->entry;
    int32_t given = inputs ? count : 0;
    if (given != entry->input_count)
        return FAIL(status, POLC_INVALID_ARGUMENT, "it takes %d inputs, but was given %d",
                    entry->input_count, given);
    for (int32_t i = 0; i < given; i++)
        if (!accept_tensor(expected, entry->inputs[i], &inputs[i], false, &out_operands[i], status))
            return false;
    return true;
}
