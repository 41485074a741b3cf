/* The `@` operator, as torch.matmul. */
#include "frontend/elaborate/tensor.h"

static Shape leading_axes(Shape shape) {
    shape = shape_remove(shape, shape.rank - 1);
    return shape_remove(shape, shape.rank - 1);
}

static Node *with_leading_axes(Builder *b, Node *x, Shape leading) {
    const Shape *own = &x->type.shape;
    leading = shape_insert(leading, leading.rank, own->dims[own->rank - 2]);
    leading = shape_insert(leading, leading.rank, own->dims[own->rank - 1]);
    return build_broadcast(b, x, leading);
}

/* One large product does better than many small ones that share their right operand. NULL where a
 * bounded dimension prevents it. */
static Node *multiply_flattened(Builder *b, Node *lhs, Node *rhs) {
    Shape shape = lhs->type.shape;
    int last = shape.rank - 1;
    Shape flat = {2, {{1, 0}, shape.dims[last]}};
    for (int axis = 0; axis < last; axis++) {
        flat.dims[0].size *= shape.dims[axis].size;
        if (shape.dims[axis].bound)
            flat.dims[0].bound = shape.dims[axis].bound;
    }
    if (!reshape_keeps_bounds(b->entry, &shape, &flat))
        return NULL;
    shape.dims[last] = rhs->type.shape.dims[1];
    return build_reshape(b, build_matmul(b, build_reshape(b, lhs, flat), rhs), shape);
}

/* NULL if the leading axes do not broadcast. */
static Node *multiply_matrices(Builder *b, Node *lhs, Node *rhs) {
    Node *product = rhs->type.shape.rank == 2 ? multiply_flattened(b, lhs, rhs) : NULL;
    Shape left = leading_axes(lhs->type.shape), right = leading_axes(rhs->type.shape), both;
    if (product || !broadcast_shapes(&left, &right, &both))
        return product;
    lhs = with_leading_axes(b, lhs, both);
    rhs = with_leading_axes(b, rhs, both);
    return build_matmul(b, lhs, rhs);
}

Value apply_matmul(Elaborator *e, Value x, Value y) {
    Builder *b = &e->b;
    Node *lhs = to_node(e, x);
    Node *rhs = to_node(e, y);
    Type left = lhs->type, right = rhs->type;
    if (!left.shape.rank || !right.shape.rank)
        FAIL(e, "'@' needs vectors or matrices, found %s and %s; a scalar multiplies with '*'",
             describe(e, x), describe(e, y));
    if (!is_float(left.dtype) && !is_float(right.dtype))
        FAIL(e, "'@' needs floats, found %s and %s; convert them with f32(...)", describe(e, x),
             describe(e, y));
    Dim columns = left.shape.dims[left.shape.rank - 1];
    Dim rows = right.shape.dims[right.shape.rank == 1 ? 0 : right.shape.rank - 2];
    if (!dim_equal(columns, rows))
        FAIL(e, "cannot multiply %s by %s: the left has %s columns, and the right has %s rows",
             describe(e, x), describe(e, y), describe(e, dim_value(columns)),
             describe(e, dim_value(rows)));
    lhs = build_cast(b, lhs, F32);
    rhs = build_cast(b, rhs, F32);
    if (left.shape.rank == 1)
        lhs = build_new_axis(b, lhs, 0, (Dim){1, 0});
    if (right.shape.rank == 1)
        rhs = build_new_axis(b, rhs, 1, (Dim){1, 0});
    Node *product = multiply_matrices(b, lhs, rhs);
    if (!product)
        FAIL(e, "cannot multiply %s by %s: their leading dimensions do not broadcast",
             describe(e, x), describe(e, y));
    if (left.shape.rank == 1)
        product = build_drop_axis(b, product, product->type.shape.rank - 2);
    if (right.shape.rank == 1)
        product = build_drop_axis(b, product, product->type.shape.rank - 1);
    return tensor_value(e, product);
}
