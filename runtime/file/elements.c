/* The types that a file may hold, and their conversion to a model's. */
#include "runtime/file/safetensors.h"

#include <math.h>

static const struct {
    const char *name;
    polc_dtype dtype;
} dtypes[] = {
    {"F32", {POLC_FLOAT, 32, 1}},   {"F64", {POLC_FLOAT, 64, 1}}, {"F16", {POLC_FLOAT, 16, 1}},
    {"BF16", {POLC_BFLOAT, 16, 1}}, {"BOOL", {POLC_BOOL, 8, 1}},  {"I8", {POLC_INT, 8, 1}},
    {"I16", {POLC_INT, 16, 1}},     {"I32", {POLC_INT, 32, 1}},   {"I64", {POLC_INT, 64, 1}},
    {"U8", {POLC_UINT, 8, 1}},      {"U16", {POLC_UINT, 16, 1}},  {"U32", {POLC_UINT, 32, 1}},
    {"U64", {POLC_UINT, 64, 1}},
};

enum { DTYPE_COUNT = sizeof dtypes / sizeof *dtypes };

const char *stored_dtype_name(polc_dtype dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (dtype_equal(dtypes[i].dtype, dtype))
            return dtypes[i].name;
    return NULL;
}

bool stored_dtype_named(const char *name, polc_dtype *out_dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (strcmp(dtypes[i].name, name) == 0) {
            *out_dtype = dtypes[i].dtype;
            return true;
        }
    }
    return false;
}

polc_dtype stored_tensor_native_dtype(const StoredTensor *tensor) {
    bool is_float = tensor->dtype.code == POLC_FLOAT || tensor->dtype.code == POLC_BFLOAT;
    return is_float ? (polc_dtype){POLC_FLOAT, 32, 1} : tensor->dtype;
}

static float from_half(uint16_t bits) {
    int exponent = (bits >> 10) & 31, fraction = bits & 1023;
    float magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                      : exponent == 0 ? ldexpf((float)fraction, -24)
                                      : ldexpf((float)(1024 + fraction), exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

static float float_at(const StoredTensor *tensor, int64_t index) {
    if (tensor->dtype.bits == 64) {
        double wide;
        memcpy(&wide, tensor->data + index * 8, sizeof wide);
        return (float)wide;
    }
    uint16_t bits;
    memcpy(&bits, tensor->data + index * 2, sizeof bits);
    if (tensor->dtype.code == POLC_FLOAT)
        return from_half(bits);
    union {
        uint32_t bits;
        float value;
    } widened = {(uint32_t)bits << 16};
    return widened.value;
}

const void *stored_tensor_native_data(const StoredTensor *tensor, Heap *heap, polc_status *status) {
    polc_dtype native = stored_tensor_native_dtype(tensor);
    bool is_bool = native.code == POLC_BOOL;
    if (dtype_equal(native, tensor->dtype) && !is_bool)
        return tensor->data;
    int64_t count = tensor->bytes / element_bytes(tensor->dtype);
    void *copy = heap_allocate(heap, (size_t)(count * element_bytes(native)), status);
    for (int64_t i = 0; copy && i < count; i++) {
        if (is_bool)
            ((bool *)copy)[i] = tensor->data[i] != 0;
        else
            ((float *)copy)[i] = float_at(tensor, i);
    }
    return copy;
}
