/* Builtins for training: writes, gradients, the guard and the ranks. */
#include "frontend/builtins/builtin.h"
#include "frontend/builtins/reach.h"
#include "frontend/elaborate/module.h"
#include "frontend/elaborate/view.h"

static void write_place(Elaborator *e, Value place, Value indices, Value value) {
    if (place.kind == VALUE_RECORD) {
        for (int i = 0; i < place.list->count; i++)
            write_place(e, place.list->items[i], indices, matching_field(e, place, value, i));
    } else if (place.kind != VALUE_STATE) {
        FAIL(e, "assign writes state, and this record also holds %s", describe(e, place));
    } else if (indices.kind == VALUE_LIST) {
        assign_subscript(e, place.state, indices.list, value);
    } else {
        const State *state = place.state;
        build_write(&e->b, state, to_stored_node(e, value, state->type, state->name));
    }
}

static Value assign(Elaborator *e, const Value *args) {
    bool is_place = args[0].kind == VALUE_LIST && args[0].list->count == 2;
    Value place = is_place ? args[0].list->items[0] : NONE;
    if (place.kind == VALUE_MODULE && args[1].kind != VALUE_MODULE)
        FAIL(e, "%s can be assigned only another like it, found %s", describe(e, place),
             describe(e, args[1]));
    if (place.kind == VALUE_MODULE)
        return call_library(e, "soft_update", (Value[]){place, args[1], int_value(1)}, 3);
    if (!holds_state(place))
        FAIL(e, "assign must be called by its name, on the path of a param or a buffer");
    write_place(e, place, args[0].list->items[1], args[1]);
    return NONE;
}

static Node *to_loss_node(Elaborator *e, Value loss) {
    Node *node = to_node(e, loss);
    if (!is_float(node->type.dtype) || shape_elements(&node->type.shape) != 1)
        FAIL(e, "a gradient is taken of one f32 value, found %s%s", describe(e, loss),
             is_float(node->type.dtype) ? "; reduce it with mean or sum" : "");
    return build_reshape(&e->b, node, (Shape){0});
}

typedef struct {
    Nodes targets;
    Node *node;
    int next_result;
} Gradient;

/* The gradient by one member's state is a part of that by all members'. */
static Node *target_node(Elaborator *e, Value target) {
    const State *state = state_behind(target);
    if (state && storage_of(e, state) != state) {
        target = unload(e, target);
        target.state = storage_of(e, state);
    }
    return to_node(e, target);
}

static Value add_target(Elaborator *e, Value target, void *context) {
    Gradient *gradient = context;
    if (target.kind == VALUE_MODULE)
        target = call_library(e, "parameters", &target, 1);
    if (is_named_item(target))
        return pair_value(e, target.list->items[0], add_target(e, target.list->items[1], context));
    if (has_items(target))
        return map_items(e, target, add_target, context);
    if (!is_numeric(target) || is_number(target) || !is_float(numeric_type(target).dtype))
        FAIL(e, "a gradient is taken by an f32 tensor, a module or a list of them, found %s",
             describe(e, target));
    PUSH(e->c, gradient->targets, target_node(e, target));
    return target;
}

static Value take_gradient(Elaborator *e, Value target, void *context) {
    Gradient *gradient = context;
    if (has_items(target))
        return map_items(e, target, take_gradient, context);
    if (target.kind == VALUE_STRING)
        return target;
    Value whole = tensor_value(e, build_result(&e->b, gradient->node, gradient->next_result++));
    return state_behind(target) ? part_of_storage(e, state_behind(target), whole) : whole;
}

static Value grad(Elaborator *e, const Value *args) {
    Node *loss = to_loss_node(e, args[0]);
    Gradient gradient = {0};
    Value targets = add_target(e, args[1], &gradient);
    gradient.node = build_gradient(&e->b, loss, gradient.targets.items, gradient.targets.count);
    return take_gradient(e, targets, &gradient);
}

static Value slot_attribute(Elaborator *e, Value slot, const char *name) {
    return module_attribute(e, slot.module, intern(&e->names, name));
}

static void note_slot(Elaborator *e, Value slot, Value is_reached) {
    const char *name = slot_attribute(e, slot, "_declared_as").text;
    table_set(e->c, is_number(is_reached) && !is_reached.i ? &e->skipped : &e->stepped, name, name);
    if (table_get(&e->stepped, name) && table_get(&e->skipped, name))
        table_set(e->c, &e->counts.uneven, name, name);
    if (!is_number(is_reached))
        table_set(e->c, &e->counts.conditional, name, name);
}

static const List *slots_of(Elaborator *e, Value optimizer, const char *usage) {
    if (optimizer.kind != VALUE_MODULE || !optimizer.module->is_optimizer)
        FAIL(e, "%s needs an optimizer, found %s%s", usage, describe(e, optimizer),
             optimizer.kind == VALUE_LIST ? "; step each of a list in turn" : "");
    return module_attribute(e, optimizer.module, intern(&e->names, "_slots")).list;
}

/* The number of each slot whose param the loss may reach, with the condition for that. */
static Value reached_slots(Elaborator *e, const Value *args) {
    const List *slots = slots_of(e, args[1], "minimize(loss, opt)");
    Reach *reach = reach_of(e, to_loss_node(e, args[0]));
    Values found = {0};
    for (int i = 0; i < slots->count; i++) {
        const State *param = slot_attribute(e, slots->items[i], "_param").state;
        Value is_reached = reach_condition(reach, param);
        note_slot(e, slots->items[i], is_reached);
        if (!is_number(is_reached) || is_reached.i)
            PUSH(e->c, found, pair_value(e, int_value(i), is_reached));
    }
    if (!found.count)
        FAIL(e,
             "this loss reaches none of the params of %s; is it detached, or is this the wrong "
             "optimizer?",
             args[1].module->name);
    return list_value(e, found.items, found.count);
}

static void collect_gradients(Elaborator *e, Value given, Values *grads) {
    if (!has_items(given))
        PUSH(e->c, *grads, given);
    for (int i = is_named_item(given); has_items(given) && i < given.list->count; i++)
        collect_gradients(e, given.list->items[i], grads);
}

/* The number of each slot whose gradient is not none, with that. */
static Value given_slots(Elaborator *e, const Value *args) {
    const List *slots = slots_of(e, args[0], "apply_gradients(opt, grads)");
    Values grads = {0};
    collect_gradients(e, args[1], &grads);
    if (grads.count != slots->count)
        FAIL(e, "%s has %d params, and there are %d gradients; none stands for a param to skip",
             args[0].module->name, slots->count, grads.count);
    Values found = {0};
    for (int i = 0; i < slots->count; i++) {
        bool is_given = grads.items[i].kind != VALUE_NONE;
        note_slot(e, slots->items[i], bool_value(is_given));
        if (is_given)
            PUSH(e->c, found, pair_value(e, int_value(i), grads.items[i]));
    }
    if (!found.count)
        FAIL(e, "every one of these gradients is none");
    return list_value(e, found.items, found.count);
}

static Value is_guarded(Elaborator *e, const Value *args) {
    (void)args;
    return bool_value(e->options->guard && !in_init(e));
}

static Value guard_value(Elaborator *e, const Value *args) {
    require_finite(&e->b, to_node(e, args[0]));
    return NONE;
}

/* Each rank runs `init` alone. */
static bool has_ranks(const Elaborator *e) {
    return e->options->data_parallel && !in_init(e);
}

static Value rank_count(Elaborator *e, const Value *args) {
    (void)args;
    return has_ranks(e) ? tensor_value(e, build_call_word(&e->b, CALL_RANK_COUNT)) : int_value(1);
}

static Value rank_sum(Elaborator *e, const Value *args) {
    Node *x = to_node(e, apply_cast(e, args[0], F32));
    for (int axis = 0; axis < x->type.shape.rank; axis++)
        if (x->type.shape.dims[axis].bound)
            FAIL(e, "ranks may differ in a bounded dimension, so reduce %s first",
                 describe(e, args[0]));
    return tensor_value(e, has_ranks(e) ? build_rank_sum(&e->b, x) : x);
}

const Builtin effect_builtins[] = {
    {"assign", assign, .convention = TAKES_PATH},
    {"grad", grad},
    {"_reached_slots", reached_slots},
    {"_given_slots", given_slots},
    {"_is_guarded", is_guarded},
    {"_require_finite", guard_value},
    {"rank_count", rank_count},
    {"rank_sum", rank_sum},
    {NULL},
};
