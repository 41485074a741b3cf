#include "ir/type.h"

static const struct {
    const char *name, *c_name;
    int bytes;
    Trait trait;
    int width;
} dtypes[] = {
#define DTYPE(id, ...) [id] = {__VA_ARGS__},
#include "ir/dtypes.def"
#undef DTYPE
};

const char *dtype_name(Dtype dtype) {
    return dtypes[dtype].name;
}

const char *dtype_c_name(Dtype dtype) {
    return dtypes[dtype].c_name;
}

int dtype_bytes(Dtype dtype) {
    return dtypes[dtype].bytes;
}

Trait dtype_trait(Dtype dtype) {
    return dtypes[dtype].trait;
}

int dtype_width(Dtype dtype) {
    return dtypes[dtype].width;
}

bool is_float(Dtype dtype) {
    return dtype_trait(dtype) == ON_FLOAT;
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

Shape shape_merge(Shape shape, int first, int count) {
    Dim merged = {1, 0};
    for (int i = 0; i < count; i++) {
        merged.size *= shape.dims[first].size;
        merged.bound = shape.dims[first].bound ? shape.dims[first].bound : merged.bound;
        shape = shape_remove(shape, first);
    }
    return shape_insert(shape, first, merged);
}
