#include "ir/type.h"

const char *dtype_name(Dtype dtype) {
    static const char *const names[] = {[F32] = "f32", [I64] = "i64", [BOOL] = "bool", [U8] = "u8"};
    return names[dtype];
}

int dtype_bytes(Dtype dtype) {
    static const int bytes[] = {[F32] = 4, [I64] = 8, [BOOL] = 1, [U8] = 1};
    return bytes[dtype];
}

bool dim_equal(Dim a, Dim b) {
    return a.size == b.size && a.bound == b.bound;
}

bool shape_equal(const Shape *a, const Shape *b) {
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (!dim_equal(a->dims[axis], b->dims[axis]))
            return false;
    return true;
}

bool type_equal(const Type *a, const Type *b) {
    return a->dtype == b->dtype && shape_equal(&a->shape, &b->shape);
}

int64_t shape_elements(const Shape *shape) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        elements *= shape->dims[axis].size;
    return elements;
}

int shape_long_axes(const Shape *shape) {
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        count += shape->dims[axis].size > 1;
    return count;
}

Shape shape_insert(Shape shape, int axis, Dim dim) {
    for (int i = shape.rank++; i > axis; i--)
        shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] = dim;
    return shape;
}

Shape shape_remove(Shape shape, int axis) {
    shape.rank--;
    for (int i = axis; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i + 1];
    shape.dims[shape.rank] = (Dim){0};
    return shape;
}
