/* Appends nodes to a region. Callers check their operands first: a mismatch here is an internal
 * error. The exception is what only the builder can see, which is reported at `span`: a rank above
 * MAX_RANK, a tensor that is too large, and a view or join that breaks up a bounded dimension. */
#ifndef POLC_IR_BUILD_H
#define POLC_IR_BUILD_H

#include "ir/node_map.h"

typedef struct Builder {
    Compiler *compiler;
    Entry *entry;
    Region *region;
    const Span *span; /* Given to each new node, like `backward`. */
    bool backward;
    /* If set, gets each new node in place of the region, and returns the node to use for it. */
    Node *(*intercept)(struct Builder *b, Node *node);
    void *context; /* For `intercept`. */
} Builder;

#define MAX_ELEMENTS (INT64_C(1) << 40)
#define LONGEST_SORT INT32_MAX

/* shape_insert, but a rank above MAX_RANK is the user's error. */
Shape builder_insert_axis(const Builder *b, Shape shape, int axis, Dim dim);
/* Whether a reshape from one to the other keeps each bounded dimension in one piece. */
bool reshape_keeps_bounds(const Entry *entry, const Shape *from, const Shape *to);

/* Any node; the functions below infer the type for you. `inputs` is copied. */
Node *build_node(Builder *b, Op op, Type type, Node *const *inputs, int input_count, Attrs attrs);

Node *build_const(Builder *b, Type type, Scalar value);
/* A constant of the type of `like`, whichever its dtype. */
Node *build_like(Builder *b, const Node *like, double value);
Node *build_zeros(Builder *b, Type type);
Node *build_table(Builder *b, Type type, const Scalar *elements);
Node *build_iota(Builder *b, Dim size);
Node *build_input(Builder *b, int index);
Node *build_call_word(Builder *b, int word);
/* bool[]: whether the guard has so far found cause to skip this call. */
Node *build_is_skipped(Builder *b);
/* i64[]: the size that `dim` has in this call. */
Node *build_dim_size(Builder *b, Dim dim);

Node *build_unary(Builder *b, Op op, Node *x);
Node *build_binary(Builder *b, Op op, Node *x, Node *y);
Node *build_ternary(Builder *b, Op op, Node *x, Node *y, Node *z);
Node *build_cast(Builder *b, Node *x, Dtype dtype);

/* A view that would change nothing returns its operand. */
Node *build_reshape(Builder *b, Node *x, Shape shape);
Node *build_permute(Builder *b, Node *x, const int *order);
/* Undoes a permute by `order`. */
Node *build_unpermute(Builder *b, Node *x, const int *order);
/* Adds an axis of size `dim` before `axis`, along which `x` repeats. */
Node *build_new_axis(Builder *b, Node *x, int axis, Dim dim);
/* Removes an axis of size 1. */
Node *build_drop_axis(Builder *b, Node *x, int axis);
/* Swaps the last two axes. */
Node *build_transpose(Builder *b, Node *x);
Node *build_move_axis(Builder *b, Node *x, int from, int to);
/* As in NumPy: `x` may have a lower rank than `shape`. */
Node *build_broadcast(Builder *b, Node *x, Shape shape);
Node *build_slice(Builder *b, Node *x, int axis, int64_t start, int64_t count, int64_t step);
Node *build_window(Builder *b, Node *x, int axis, int64_t size, int64_t step);

Node *build_concat(Builder *b, Node *const *parts, int count, int axis);
Node *build_fold(Builder *b, Node *x, int axis, int64_t size, int64_t step);
Node *build_reduce(Builder *b, Op combine, Node *x, unsigned axes);
Node *build_prefix(Builder *b, Op combine, Node *x, int axis, bool reverse);
Node *build_argsort(Builder *b, Node *x, int axis, int64_t count, bool descending);
Node *build_select(Builder *b, Node *keys, Node *ranks, int axis);
Node *build_shuffle(Builder *b, Node *draws, int axis);
Node *build_matmul(Builder *b, Node *lhs, Node *rhs);
Node *build_gather(Builder *b, Node *source, Node *indices, int axis);
Node *build_scatter(Builder *b, Op combine, Node *base, Node *indices, Node *values, int axis);

Node *build_read(Builder *b, const State *state);
/* What a write_at with these indices would replace. */
Node *build_read_at(Builder *b, const State *state, Node *indices, int axis);
/* What `write_at`, with these operands, would make of a state that holds `old`. */
Node *build_after_write_at(Builder *b, const Node *write_at, Node *old, Node *indices,
                           Node *values);
void build_write(Builder *b, const State *state, Node *value);
void build_write_at(Builder *b, const State *state, Node *indices, Node *values, int axis);
void build_require(Builder *b, Node *condition, Fault fault, const char *message);
void build_print(Builder *b, Node *const *inputs, int count, const char *message);
Node *build_rank_sum(Builder *b, Node *x);

/* A builder for a new, empty region. Fill it and push its results, then pass it on below. */
Builder builder_nested(const Builder *b);
Node *build_argument(Builder *b, Type type);
Node *build_if(Builder *b, Node *condition, Region *then, Region *otherwise);
Node *build_scan(Builder *b, Region *body, Node *const *inputs, int input_count, int carry_count,
                 int64_t count, bool reverse);
Node *build_gradient(Builder *b, Node *scalar, Node *const *targets, int count);
Node *build_result(Builder *b, Node *tuple, int index);

/* Appends a copy of `node`, regions and all, whose operands have gone through `copies`. Each node
 * copied is added to that map. */
Node *build_copy(Builder *b, const Node *node, NodeMap *copies);
/* A builder for the same region, whose nodes count as coming from the same source as `node`. */
Builder builder_at(const Builder *b, const Node *node);

#endif
