/* A long sum of shallow products, as the gradient by a weight that an unrolled loop uses at every
 * step, becomes one deep product: joining the operands moves less memory than adding the results.
 */
#include "passes/simplify/simplify.h"

enum { SHORTEST_CHAIN = 4 };

static int k_of_rhs(const Node *product) {
    return product->type.shape.rank - 2;
}

static bool is_shallow(const Node *product) {
    const Dim *dims = product->type.shape.dims + k_of_rhs(product);
    Dim m = dims[0], n = dims[1], k = product->inputs[1]->type.shape.dims[k_of_rhs(product)];
    return !m.bound && !n.bound && !k.bound && k.size * (m.size + n.size) < m.size * n.size;
}

/* Rules meet a sum one term at a time, so its earlier terms may have been joined already. */
static bool is_joined(const Node *product) {
    const Node *rhs = product->inputs[1];
    return rhs->op == OP_CONCAT && rhs->attrs.axis == k_of_rhs(product) &&
           rhs->input_count >= SHORTEST_CHAIN;
}

static bool is_own_product(const Builder *b, const Node *node) {
    return node->op == OP_MATMUL && has_one_use(b, node);
}

/* The terms of ((a + b) + c) + ..., last first. Returns false if they are not worth joining. */
static bool find_chain(Builder *b, Node *sum, Nodes *out_products) {
    Node *rest = sum;
    while (rest->op == OP_ADD && out_products->count < SHORTEST_CHAIN - 1) {
        Node *term = rest->inputs[1];
        if ((rest != sum && !has_one_use(b, rest)) || !is_own_product(b, term) || !is_shallow(term))
            return false;
        PUSH(b->compiler, *out_products, term);
        rest = rest->inputs[0];
    }
    if (!is_own_product(b, rest))
        return false;
    PUSH(b->compiler, *out_products, rest);
    return is_joined(rest) || (is_shallow(rest) && out_products->count == SHORTEST_CHAIN);
}

Node *join_products(Builder *b, Node *sum) {
    Nodes products = {0};
    if (!find_chain(b, sum, &products))
        return NULL;
    /* A weight's gradient has a transposed left operand, whose rows are copied as they lie. */
    Node *lhs[SHORTEST_CHAIN], *rhs[SHORTEST_CHAIN];
    for (int i = 0; i < products.count; i++) {
        lhs[i] = build_transpose(b, products.items[i]->inputs[0]);
        rhs[i] = products.items[i]->inputs[1];
    }
    int axis = k_of_rhs(sum);
    Node *left = build_transpose(b, build_concat(b, lhs, products.count, axis));
    return build_matmul(b, left, build_concat(b, rhs, products.count, axis));
}
