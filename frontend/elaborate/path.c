#include "frontend/elaborate/path.h"

const State *state_behind(Value value) {
    if (value.kind == VALUE_TENSOR && value.path)
        return value.path->state.state;
    return value.kind == VALUE_STATE ? value.state : NULL;
}

static bool has_path(Value value) {
    for (int i = 0; value.kind == VALUE_RECORD && i < value.list->count; i++)
        if (has_path(value.list->items[i]))
            return true;
    return state_behind(value) != NULL;
}

static Value read_state(Elaborator *e, Value state) {
    Node *read = build_read(&e->b, state.state);
    bool is_detached = (state.is_detached || e->detach_params) && state.state->role == STATE_PARAM;
    return tensor_value(e, is_detached ? build_unary(&e->b, OP_DETACH, read) : read);
}

static Value load_item(Elaborator *e, Value value, void *context) {
    if (!has_path(value))
        return value;
    if (value.kind == VALUE_RECORD)
        return map_items(e, value, load_item, context);
    Path *source = value.kind == VALUE_TENSOR ? value.path : NULL;
    Path path = {source ? source->state : value, source, e->loop_depth};
    if (!source || source->is_written)
        value = read_state(e, path.state);
    value.path = COPY_ARRAY(e->c, &path, 1);
    return value;
}

Value load(Elaborator *e, Value value) {
    return load_item(e, value, NULL);
}

static Value unload_item(Elaborator *e, Value value, void *context) {
    if (value.kind == VALUE_LIST || is_data_record(value))
        return map_items(e, value, unload_item, context);
    if (value.kind != VALUE_TENSOR)
        return value;
    bool is_detached = value.node->op == OP_DETACH;
    const Node *read = is_detached ? value.node->inputs[0] : value.node;
    const State *state = value.path ? state_behind(value) : NULL;
    if (!state && read->op == OP_READ)
        state = read->attrs.state;
    return state ? (Value){VALUE_STATE, is_detached, .state = state} : value;
}

Value unload(Elaborator *e, Value value) {
    return unload_item(e, value, NULL);
}

static Value forget_path(Elaborator *e, Value value, void *context) {
    if (value.kind == VALUE_RECORD && has_path(value))
        return map_items(e, value, forget_path, context);
    if (value.kind == VALUE_TENSOR)
        value.path = NULL;
    return value;
}

Value without_path(Elaborator *e, Value value) {
    return forget_path(e, load(e, value), NULL);
}

static Value claim_item(Elaborator *e, Value value, void *context) {
    if (value.kind == VALUE_RECORD)
        return map_items(e, value, claim_item, context);
    if (value.kind != VALUE_TENSOR || !value.path)
        return value;
    for (Path *path = value.path; path && !path->is_written; path = path->source) {
        path->is_written = true;
        for (int depth = path->loop_depth; depth < e->loop_depth; depth++)
            e->is_loop_stale[depth] = true;
    }
    return value.path->state;
}

Value claim_path(Elaborator *e, Value value) {
    return claim_item(e, value, NULL);
}
