/* What reading and writing `x[...]` share. */
#ifndef POLC_FRONTEND_ELABORATE_SUBSCRIPT_H
#define POLC_FRONTEND_ELABORATE_SUBSCRIPT_H

#include "frontend/elaborate/tensor.h"

/* Indices for one axis. */
typedef struct {
    int axis;
    Node *indices;
} Pick;

/* Whether the index is `:`. */
bool is_whole_slice(Value index);
/* How many axes a `...` among the indices stands for. */
int unindexed_axes(Elaborator *e, Type type, const List *indices);
/* Any index along `dim` as a tensor of positions. */
Node *positions_of(Elaborator *e, Value index, Dim dim);
/* The shape to which index tensors broadcast together. */
Shape joint_shape(Elaborator *e, const Pick *picks, int count);
/* The position in the merged axis of `outer` and `inner`, or -1 if `inner` is out of range. */
Value merged_position(Elaborator *e, Value outer, Value inner, Dim size, Shape shape);
/* The shape with one axis replaced by all those of `inner`. */
Shape splice_axes(Builder *b, Shape shape, int axis, const Shape *inner);
/* The indices as a gather or a write wants them: in one row along their axis, repeated along the
 * other axes of `shape`. */
Node *spread_indices(Builder *b, Pick pick, Shape shape);

#endif
