#include "frontend/elaborate/path.h"

#include "frontend/elaborate/tensor.h"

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

typedef struct {
    Value target;
    Value indices; /* Or none. */
} Place;

static bool is_single_position(Value index) {
    Type type = numeric_type(index);
    return is_numeric(index) && !type.shape.rank && type.dtype != BOOL;
}

/* `x[i][j]` is `x[i, j]`. */
static Value joined_indices(Elaborator *e, Value outer, Value inner) {
    if (outer.kind == VALUE_NONE)
        return inner;
    for (int i = 0; i < outer.list->count; i++)
        if (!is_single_position(outer.list->items[i]))
            FAIL(e, "after a slice or a tensor of indices, a place takes no second subscript; "
                    "write one, as in x[rows, j]");
    return apply_binary(e, OPERATOR_ADD, outer, inner);
}

/* Indices are put off until the end, so `r[i].field` is `r.field[i]`. */
static Place find_place(Elaborator *e, Scope *scope, const Expr *expr) {
    if (expr->kind != EXPR_SUBSCRIPT && expr->kind != EXPR_ATTRIBUTE)
        return (Place){evaluate_path(e, scope, expr), NONE};
    locate(e, &expr->span);
    descend(e);
    Place place = find_place(e, scope, expr->first);
    e->depth--;
    locate(e, &expr->span);
    if (expr->kind == EXPR_ATTRIBUTE)
        return (Place){get_attribute(e, place.target, expr->name), place.indices};
    Value indices = evaluate_items(e, scope, &expr->items);
    if (!has_path(place.target))
        return (Place){get_item(e, place.target, indices.list), NONE};
    return (Place){place.target, joined_indices(e, place.indices, indices)};
}

Value evaluate_place(Elaborator *e, Scope *scope, const Expr *expr) {
    Place place = find_place(e, scope, expr);
    Value target = claim_item(e, place.target, NULL);
    if (!holds_state(target) && target.kind != VALUE_MODULE)
        FAIL(e, "assign writes a param, a buffer or opt.lr, named by its path; this is %s%s",
             target.kind == VALUE_TENSOR ? "just a value, of type " : "", describe(e, target));
    if (in_init(e) && target.kind == VALUE_STATE) /* For the rest of this call's arguments. */
        e->random.purpose = target.state->name;
    return pair_value(e, target, place.indices);
}
