/* A caller's tensor once it has been checked, and its copies to and from the entry's layout. */
#ifndef POLC_RUNTIME_OPERAND_H
#define POLC_RUNTIME_OPERAND_H

#include "runtime/artifact.h"
#include "runtime/status.h"

/* An entry keeps a tensor "packed": row-major, with each bound at its limit. */
typedef struct {
    const polc_tensor_info *info;
    char *data;       /* Its first element. NULL for an output that stays in the entry's buffer. */
    polc_dtype dtype; /* That of `info`, unless it is an input that the GPU converts. */
    bool on_device;
    /* Whether the `bytes` bytes at `data` are aligned, and are the start of the packed layout. */
    bool is_packed;
    int64_t bytes;                    /* Of the elements that this call uses. */
    int64_t shape[DIMENSION_LIMIT];   /* In this call. */
    int64_t strides[DIMENSION_LIMIT]; /* In elements. */
} Operand;

static inline int element_bytes(polc_dtype dtype) {
    return dtype.bits / 8;
}

static inline bool dtype_equal(polc_dtype a, polc_dtype b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

/* Whether a GPU takes an input of type `given` for `wanted`: any real number for a float, and
 * otherwise only a type whose every value fits. */
static inline bool gpu_converts(polc_dtype given, polc_dtype wanted) {
    int bits = given.bits;
    bool is_integer = given.code == POLC_INT || given.code == POLC_UINT || given.code == POLC_BOOL;
    bool is_float =
        (given.code == POLC_FLOAT && bits > 8) || (given.code == POLC_BFLOAT && bits == 16);
    if (given.lanes != 1 || (bits != 8 && bits != 16 && bits != 32 && bits != 64))
        return false;
    switch (wanted.code) {
    case POLC_FLOAT: return is_integer || is_float;
    case POLC_INT: return is_integer && bits < 64;
    default: return wanted.code == POLC_UINT && given.code == POLC_BOOL;
    }
}

/* Fills in the rest of an operand that has its `info`, `data`, `dtype`, `on_device` and `shape`.
 * NULL strides are row-major. */
void operand_lay_out(Operand *operand, const int64_t *strides);

/* Copies a host operand into the packed layout, or out of it. */
void operand_pack(const Operand *operand, void *packed);
void operand_unpack(const Operand *operand, const void *packed);

/* The lowest address that it touches, and the one after the highest. */
void operand_extent(const Operand *operand, char **out_first, char **out_end);

#endif
