/* Values as nodes: conversion, type promotion and broadcasting. */
#ifndef POLC_FRONTEND_ELABORATE_TENSOR_H
#define POLC_FRONTEND_ELABORATE_TENSOR_H

#include "frontend/elaborate/path.h"

/* A numeric value as it is, or a list of them as a tensor. */
Value expect_numeric(Elaborator *e, Value value);
/* A node of the current graph. */
Node *to_node(Elaborator *e, Value value);
/* The same for a numeric value whose shape broadcasts to that of `type`. */
Node *to_node_as(Elaborator *e, Value value, Type type);
/* For a write to `what`: the value must broadcast to the type, and fit it without rounding. */
Node *to_stored_node(Elaborator *e, Value value, Type type, const char *what);
/* An i64 node. */
Node *to_index_node(Elaborator *e, Value value);
/* Into the order in which they were made. */
void sort_by_id(Nodes *nodes);

bool broadcasts_to(const Shape *from, const Shape *to);
/* As NumPy does it; false if the shapes do not fit. */
bool broadcast_shapes(const Shape *a, const Shape *b, Shape *out_shape);
/* The shape of an element-wise result, by the language's stricter rule. */
Shape common_shape(Elaborator *e, const Value *operands, int count);
/* The dtype that holds them all, as in PyTorch: a number does not widen a tensor of its kind. */
Dtype common_dtype(const Value *operands, int count);

/* operator.c and matmul.c */

Value apply_unary(Elaborator *e, Operator op, Value x);
Value apply_binary(Elaborator *e, Operator op, Value x, Value y);
/* An arithmetic or comparing primitive, with promotion and broadcasting. */
Value apply_primitive(Elaborator *e, Op op, Value x, Value y);
Value apply_matmul(Elaborator *e, Value x, Value y);
/* A number stays a number, except as u8. */
Value apply_cast(Elaborator *e, Value x, Dtype dtype);

/* subscript.c */

typedef struct {
    int64_t start, count, step;
} Range;

/* The positions that a slice picks out of `size`, as in Python. */
Range slice_range(Elaborator *e, const List *slice, int64_t size);
/* A position below `size`; a negative one counts from the end. */
int64_t expect_position(Elaborator *e, Value index, int64_t size);
Value tensor_subscript(Elaborator *e, Value tensor, const List *indices);

/* store.c */

/* The tensor, with `value` in place of that part. */
Value tensor_with(Elaborator *e, Value tensor, const List *indices, Value value);
/* Whether the subscript is like `[mask]`, `[:, mask]` or `[..., mask]`. */
bool ends_in_mask(const List *indices);
/* For such a subscript: the tensor after `= value`, or `+= value` and the like given an
 * `operation`. */
Value tensor_with_mask(Elaborator *e, Value tensor, const List *indices, const Expr *operation,
                       Value value);
void assign_subscript(Elaborator *e, const State *state, const List *indices, Value value);

#endif
