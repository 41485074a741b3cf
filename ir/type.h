/* Element types and shapes. */
#ifndef POLC_IR_TYPE_H
#define POLC_IR_TYPE_H

#include "base/compiler.h"
#include "ir/op.h"

enum { MAX_RANK = 8, MAX_BOUNDS = 8 };

typedef enum {
#define DTYPE(id, ...) id,
#include "ir/dtypes.def"
#undef DTYPE
} Dtype;

/* One element: `f` for a float, which is not yet rounded, and `i` for the others. */
typedef union {
    double f;
    int64_t i;
} Scalar;

/* A size of at least 1. With a `bound` (1 + its index in the entry), `size` is the largest that it
 * can be: a call that gives the bound the value n uses the first size / limit * n. */
typedef struct {
    int64_t size;
    int bound;
} Dim;

typedef struct {
    int rank;
    Dim dims[MAX_RANK];
} Shape;

typedef struct {
    Dtype dtype;
    Shape shape;
} Type;

const char *dtype_name(Dtype dtype);
const char *dtype_c_name(Dtype dtype);
int dtype_bytes(Dtype dtype);
Trait dtype_trait(Dtype dtype);
int dtype_width(Dtype dtype);
bool is_float(Dtype dtype);

bool dim_equal(Dim a, Dim b);
bool shape_equal(const Shape *a, const Shape *b);
bool type_equal(const Type *a, const Type *b);
/* At the largest size of every bounded dimension. */
int64_t shape_elements(const Shape *shape);
/* How many axes have a size above 1. */
int shape_long_axes(const Shape *shape);
Shape shape_insert(Shape shape, int axis, Dim dim);
Shape shape_remove(Shape shape, int axis);
/* With `count` axes from `first` on as one. */
Shape shape_merge(Shape shape, int first, int count);

#endif
