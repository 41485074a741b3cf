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

static float from_half(uint16_t bits) {
    int exponent = (bits >> 10) & 31, fraction = bits & 1023;
    float magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                      : exponent == 0 ? ldexpf((float)fraction, -24)
                                      : ldexpf((float)(1024 + fraction), exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

typedef struct {
    double real;
    int64_t whole; /* The same number, if `is_whole`. */
    bool is_whole;
} Number;

static Number real_number(double x) {
    bool is_whole = x >= -0x1p63 && x < 0x1p63 && x == (double)(int64_t)x;
    return (Number){x, is_whole ? (int64_t)x : 0, is_whole};
}

static Number whole_number(int64_t x) {
    return (Number){(double)x, x, true};
}

static Number element_at(const StoredTensor *tensor, int64_t index) {
    int width = tensor->dtype.bits;
    union {
        uint64_t bits;
        float single;
        double wide;
    } x = {0};
    memcpy(&x, tensor->data + index * element_bytes(tensor->dtype), (size_t)width / 8);
    switch (tensor->dtype.code) {
    case POLC_BOOL: return whole_number(x.bits != 0);
    case POLC_UINT:
        return x.bits > INT64_MAX ? real_number((double)x.bits) : whole_number((int64_t)x.bits);
    case POLC_INT: return whole_number((int64_t)(x.bits << (64 - width)) >> (64 - width));
    case POLC_BFLOAT: x.bits <<= 16; return real_number(x.single);
    default:
        return real_number(width == 64   ? x.wide
                           : width == 32 ? x.single
                                         : from_half((uint16_t)x.bits));
    }
}

static int64_t element_count(const StoredTensor *tensor) {
    return tensor->bytes / element_bytes(tensor->dtype);
}

bool stored_tensor_fits(const StoredTensor *tensor, polc_dtype dtype, double *out_misfit) {
    if (dtype.code == POLC_FLOAT || dtype_equal(dtype, tensor->dtype))
        return true;
    int64_t least = dtype.code == POLC_INT ? INT64_MIN : 0;
    int64_t most = dtype.code == POLC_INT ? INT64_MAX : dtype.code == POLC_UINT ? UINT8_MAX : 1;
    for (int64_t i = 0; i < element_count(tensor); i++) {
        Number x = element_at(tensor, i);
        if (!x.is_whole || x.whole < least || x.whole > most) {
            *out_misfit = x.real;
            return false;
        }
    }
    return true;
}

const void *stored_tensor_as(const StoredTensor *tensor, polc_dtype dtype, Heap *heap,
                             polc_status *status) {
    /* A bool in a file may be any byte. */
    if (dtype_equal(dtype, tensor->dtype) && dtype.code != POLC_BOOL)
        return tensor->data;
    int64_t count = element_count(tensor);
    void *copy = heap_allocate(heap, (size_t)(count * element_bytes(dtype)), status);
    for (int64_t i = 0; copy && i < count; i++) {
        if (dtype.code == POLC_FLOAT)
            ((float *)copy)[i] = (float)element_at(tensor, i).real;
        else if (dtype.code == POLC_INT)
            ((int64_t *)copy)[i] = element_at(tensor, i).whole;
        else
            ((uint8_t *)copy)[i] = (uint8_t)element_at(tensor, i).whole;
    }
    return copy;
}
