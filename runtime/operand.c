#include "runtime/operand.h"

void operand_lay_out(Operand *operand, const int64_t *strides) {
    const polc_tensor_info *info = operand->info;
    int width = element_bytes(info->dtype);
    bool is_packed = dtype_equal(operand->dtype, info->dtype) &&
                     ((uintptr_t)operand->data & (uintptr_t)(width - 1)) == 0;
    int64_t elements = 1, packed_stride = 1;
    for (int axis = info->ndim - 1; axis >= 0; axis--) {
        int64_t stride = strides ? strides[axis] : elements;
        /* Libraries leave any stride on an axis of size 1. */
        operand->strides[axis] = operand->shape[axis] == 1 ? packed_stride : stride;
        is_packed &= operand->strides[axis] == packed_stride;
        elements *= operand->shape[axis];
        packed_stride *= info->shape[axis];
    }
    operand->is_packed = is_packed;
    operand->bytes = elements * width;
}

void operand_extent(const Operand *operand, char **out_first, char **out_end) {
    int64_t first = 0, last = 0;
    for (int axis = 0; axis < operand->info->ndim; axis++) {
        int64_t reach = (operand->shape[axis] - 1) * operand->strides[axis];
        if (reach < 0)
            first += reach;
        else
            last += reach;
    }
    int width = element_bytes(operand->dtype);
    *out_first = operand->data + first * width;
    *out_end = operand->data + (last + 1) * width;
}

/* One side of a copy. */
typedef struct {
    char *data;
    const int64_t *strides;
} Side;

static inline void copy_elements(Side to, Side from, int64_t count, int64_t width) {
    int64_t to_step = to.strides[0] * width, from_step = from.strides[0] * width;
    for (int64_t i = 0; i < count; i++)
        memcpy(to.data + i * to_step, from.data + i * from_step, (size_t)width);
}

/* Constant widths turn each memcpy into one move. */
static void copy_row(Side to, Side from, int64_t count, int width) {
    if (to.strides[0] == 1 && from.strides[0] == 1)
        memcpy(to.data, from.data, (size_t)(count * width));
    else if (width == 8)
        copy_elements(to, from, count, 8);
    else if (width == 4)
        copy_elements(to, from, count, 4);
    else
        copy_elements(to, from, count, 1);
}

static Side slice_of(Side side, int64_t index, int width) {
    return (Side){side.data + index * side.strides[0] * width, side.strides + 1};
}

static void copy_axes(Side to, Side from, const int64_t *shape, int ndim, int width) {
    if (ndim == 1) {
        copy_row(to, from, shape[0], width);
        return;
    }
    for (int64_t i = 0; i < shape[0]; i++)
        copy_axes(slice_of(to, i, width), slice_of(from, i, width), shape + 1, ndim - 1, width);
}

static void transfer(const Operand *operand, char *packed, bool is_packing) {
    const polc_tensor_info *info = operand->info;
    int64_t packed_strides[DIMENSION_LIMIT], stride = 1;
    for (int axis = info->ndim - 1; axis >= 0; axis--) {
        packed_strides[axis] = stride;
        stride *= info->shape[axis];
    }
    Side ours = {packed, packed_strides}, theirs = {operand->data, operand->strides};
    Side to = is_packing ? ours : theirs, from = is_packing ? theirs : ours;
    if (operand->is_packed || info->ndim < 1)
        memmove(to.data, from.data, (size_t)operand->bytes);
    else
        copy_axes(to, from, operand->shape, info->ndim, element_bytes(info->dtype));
}

void operand_pack(const Operand *operand, void *packed) {
    transfer(operand, packed, true);
}

void operand_unpack(const Operand *operand, const void *packed) {
    transfer(operand, (char *)packed, false);
}
