/* What the files of `simplify` share.
 *
 * A rule returns what should stand for the node, or NULL. Whatever it builds goes through the rules
 * in turn. No rule changes what an element-wise op gives, NaN and infinity included; sums may be
 * regrouped, since their order is open anyway. */
#ifndef POLC_PASSES_SIMPLIFY_SIMPLIFY_H
#define POLC_PASSES_SIMPLIFY_SIMPLIFY_H

#include "passes/rewrite.h"

enum { NO_AXIS = -1 };

/* Whether the node has one use, so that work moved past that use is not done twice. */
bool has_one_use(const Builder *b, const Node *node);
/* Whether an index outside [0, size) among these is reported even if one use of them goes. */
bool indices_are_checked(const Builder *b, const Node *indices, int64_t size);

Node *simplify_fold(Builder *b, Node *node);
Node *simplify_view(Builder *b, Node *node);
Node *simplify_slice(Builder *b, Node *node);
Node *simplify_concat(Builder *b, Node *node);
Node *simplify_elementwise(Builder *b, Node *node);
Node *simplify_arithmetic(Builder *b, Node *node);
Node *simplify_reduce(Builder *b, Node *node);
Node *simplify_matmul(Builder *b, Node *node);
Node *simplify_scatter_add(Builder *b, Node *node);
/* Unlike the rest, these put the tuple back if it is still needed, and say if anything changed. */
bool simplify_if(Rewriter *r, Node *node);
bool simplify_scan(Rewriter *r, Node *node);

/* A sum of many products as one product; or NULL. */
Node *join_products(Builder *b, Node *sum);
/* A permute of a sum of products, as a sum of products of the transposes; or NULL. */
Node *transpose_products(Builder *b, const Node *permute);
/* Whether a reshape of the broadcast can be done before it, and if so to which shape. */
bool reshape_before_broadcast(const Entry *entry, const Node *broadcast, const Shape *to,
                              Shape *out_thin);

/* The operand's axis that a reshape leaves as its axis `axis`, or NO_AXIS. */
int axis_before_reshape(const Node *reshape, int axis);

#endif
