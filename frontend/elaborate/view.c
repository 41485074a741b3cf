#include "frontend/elaborate/view.h"

#include "frontend/elaborate/subscript.h"

const State *add_view(Elaborator *e, const State *like, View view) {
    State *state = COPY_ARRAY(e->c, like, 1);
    if (view.index.kind == VALUE_INT)
        state->name = join_names(e, view.whole->name, describe(e, view.index));
    table_set(e->c, &e->views, state, COPY_ARRAY(e->c, &view, 1));
    return state;
}

const View *view_of(const Elaborator *e, const State *state) {
    return table_get(&e->views, state);
}

const State *storage_of(const Elaborator *e, const State *state) {
    const View *view = view_of(e, state);
    return view && view->whole ? storage_of(e, view->whole) : state;
}

Value row_of(Elaborator *e, Value tensor, Value index) {
    return tensor_subscript(e, tensor, list_value(e, COPY_ARRAY(e->c, &index, 1), 1).list);
}

Value part_of_storage(Elaborator *e, const State *state, Value whole) {
    const View *view = view_of(e, state);
    if (!view || !view->whole)
        return whole;
    return row_of(e, part_of_storage(e, view->whole, whole), view->index);
}

static Node *read_view(Elaborator *e, const View *view) {
    if (view->given)
        return view->given;
    return row_of(e, tensor_value(e, build_read(&e->b, view->whole)), view->index).node;
}

static void write_view(Elaborator *e, const View *view, Node *value) {
    assign_subscript(e, view->whole, list_value(e, &view->index, 1).list, tensor_value(e, value));
}

/* Along the first axis, which merges with that of the members, it costs only what it writes. */
static void write_view_at(Elaborator *e, const View *view, const Node *write) {
    Node *indices = write->inputs[0], *values = write->inputs[1];
    if (write->attrs.axis > 0) {
        write_view(e, view,
                   build_after_write_at(&e->b, write, read_view(e, view), indices, values));
        return;
    }
    Value merged = merged_position(e, view->index, tensor_value(e, indices),
                                   written_type(write).shape.dims[0], indices->type.shape);
    build_write_at(&e->b, view->whole, merged.node, values, 0);
}

Node *resolve_views(Builder *b, Node *node) {
    Elaborator *e = b->context;
    const View *view = node->attrs.state ? view_of(e, node->attrs.state) : NULL;
    if (!view) {
        PUSH(e->c, b->region->nodes, node);
        return node;
    }
    Builder outer = e->b;
    e->b = *b;
    if (node->op == OP_READ)
        node = read_view(e, view);
    else if (view->given)
        FAIL(e, "this writes %s, for which functional_call was given a value; leave it out there",
             node->attrs.state->name);
    else if (node->op == OP_WRITE)
        write_view(e, view, node->inputs[0]);
    else
        write_view_at(e, view, node);
    e->b = outer;
    return node;
}
