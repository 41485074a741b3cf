#include "passes/autodiff/sum.h"

#include <stdlib.h>

void gradient_add(Builder *b, GradientSum *sum, Node *g) {
    sum->whole = sum->whole ? build_binary(b, OP_ADD, sum->whole, g) : g;
}

void gradient_add_slice(Builder *b, GradientSum *sum, const Node *slice, Node *g) {
    int axis = slice->attrs.axis;
    int64_t start = slice->attrs.start, step = slice->attrs.step;
    int64_t span = (g->type.shape.dims[axis].size - 1) * step + 1;
    if (step > 1)
        g = build_fold(b, build_new_axis(b, g, axis + 1, (Dim){1, 0}), axis, span, step);
    PUSH(b->compiler, sum->pieces,
         (GradientPiece){g, axis, start, start + span, sum->pieces.count});
}

static int compare_pieces(const void *first, const void *second) {
    const GradientPiece *x = first, *y = second;
    if (x->axis != y->axis)
        return x->axis - y->axis;
    if (x->start != y->start)
        return x->start < y->start ? -1 : 1;
    if (x->end != y->end)
        return x->end < y->end ? -1 : 1;
    return x->serial - y->serial;
}

static void push_zeros(Builder *b, Nodes *parts, Type type, int axis, int64_t count) {
    type.shape.dims[axis].size = count;
    if (count)
        PUSH(b->compiler, *parts, build_zeros(b, type));
}

/* Takes out as many of the sorted pieces as fit side by side, and joins them. */
static Node *take_layer(Builder *b, GradientSum *sum, Type type) {
    int axis = sum->pieces.items[0].axis, left = 0;
    Nodes parts = {0};
    GradientPiece last = {0};
    FOR_EACH (piece, sum->pieces) {
        if (piece->axis == axis && piece->start >= last.end) {
            push_zeros(b, &parts, type, axis, piece->start - last.end);
            PUSH(b->compiler, parts, piece->value);
            last = *piece;
        } else if (piece->axis == axis && piece->start == last.start && piece->end == last.end) {
            Node **part = &parts.items[parts.count - 1];
            *part = build_binary(b, OP_ADD, *part, piece->value);
        } else {
            sum->pieces.items[left++] = *piece;
        }
    }
    sum->pieces.count = left;
    push_zeros(b, &parts, type, axis, type.shape.dims[axis].size - last.end);
    return build_concat(b, parts.items, parts.count, axis);
}

Node *gradient_total(Builder *b, GradientSum *sum, Type type) {
    if (sum->pieces.count)
        qsort(sum->pieces.items, (size_t)sum->pieces.count, sizeof(GradientPiece), compare_pieces);
    while (sum->pieces.count)
        gradient_add(b, sum, take_layer(b, sum, type));
    return sum->whole;
}
