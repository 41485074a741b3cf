#include "ir/nudges.h"

#include "ir/reach.h"

Nudges nudges_new(Builder *b, const Region *region, Dim members) {
    Compiler *c = b->compiler;
    Nudges nudges = {b, members, region_captures(c, region), {c}, {c}};
    FOR_EACH (node, nudges.captured)
        node_map_add(&nudges.outside, *node);
    return nudges;
}

Node *nudge_of(const Nudges *nudges, const Node *value) {
    if (value->op != OP_READ)
        return node_map_get(&nudges->by_value, value);
    FOR_EACH (read, nudges->reads)
        if ((*read)->attrs.state == value->attrs.state)
            return node_map_get(&nudges->by_value, *read);
    return NULL;
}

/* Adding -0 changes no number, where +0 would change -0. */
Node *require_nudge(Nudges *nudges, Node *value) {
    Node *nudge = nudge_of(nudges, value);
    if (nudge)
        return nudge;
    Builder b = builder_at(nudges->builder, value);
    Type type = {value->type.dtype, builder_insert_axis(&b, value->type.shape, 0, nudges->members)};
    nudge = build_const(&b, type, (Scalar){.f = -0.0});
    node_map_set(&nudges->by_value, value, nudge);
    if (value->op == OP_READ)
        PUSH(b.compiler, nudges->reads, value);
    nudges->has_grown = true;
    return nudge;
}

bool is_captured(const Nudges *nudges, const Node *value) {
    return node_map_has(&nudges->outside, value);
}

bool gradient_leaves_region(const Nudges *nudges, const Node *gradient) {
    NodeMap paths = gradient_paths(nudges->builder->compiler, gradient);
    FOR_EACH (node, nudges->captured)
        for (int i = 0; node_map_has(&paths, *node) && i < (*node)->input_count; i++)
            if (node_map_has(&paths, (*node)->inputs[i]))
                return true;
    return false;
}
