/* Ensembles: what is elaborated for one member, into a region, is mapped over all of them. */
#include "frontend/elaborate/module.h"
#include "frontend/elaborate/tensor.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    Ensemble ensemble;
    Builder outer;
    Region *region;
    Counter member;
    Nodes arguments; /* Of all members: one for each argument of the region. */
    Node **results;
    int next_result;
    Value dim; /* Along which the argument at hand is shared out. */
} Mapping;

static void begin_mapping(Elaborator *e, Mapping *m) {
    m->outer = e->b;
    PUSH(e->c, m->arguments, build_iota(&e->b, (Dim){m->ensemble.count, 0}));
    e->b = builder_nested(&m->outer);
    m->region = e->b.region;
    push_counter(e, &m->member, build_argument(&e->b, (Type){I64}));
}

static void end_mapping(Elaborator *e, Mapping *m) {
    pop_counter(e);
    e->b = m->outer;
    m->results = NEW_ARRAY(e->c, Node *, m->region->results.count);
    vmap_region(&e->b, m->region, m->ensemble.count, m->arguments.items, m->ensemble.states.items,
                m->ensemble.states.count, m->results);
    spend(e, 1);
}

Value instantiate_ensemble(Elaborator *e, const Blueprint *blueprint, const char *name) {
    Mapping m = {blueprint->ensemble};
    States stand_ins = {0}, *outer_states = e->member_states;
    begin_mapping(e, &m);
    e->member_states = &stand_ins;
    Value member = instantiate(e, blueprint->inner, name);
    e->member_states = outer_states;
    FOR_EACH (stand_in, stand_ins) {
        Type type = (*stand_in)->type;
        e->b.span = (*stand_in)->span;
        type.shape = builder_insert_axis(&e->b, type.shape, 0, (Dim){m.ensemble.count, 0});
        const State *whole = add_state(e, (*stand_in)->name, type, (*stand_in)->role);
        PUSH(e->c, m.ensemble.states, (MappedState){*stand_in, whole});
        table_set(e->c, &m.ensemble.wholes, *stand_in, whole);
    }
    end_mapping(e, &m);
    FOR_EACH (node, m.region->nodes)
        node_map_add(&e->retired, *node);
    const Ensemble *ensemble = COPY_ARRAY(e->c, &m.ensemble, 1);
    return module_value(e, (Module){MODULE_ENSEMBLE, name, .inner = member, .ensemble = ensemble});
}

static Value outside_view(Elaborator *e, Value part, void *context) {
    const Module *module = context;
    if (has_items(part))
        return map_items(e, part, outside_view, context);
    if (part.kind == VALUE_STATE && table_get(&module->ensemble->wholes, part.state))
        part.state = table_get(&module->ensemble->wholes, part.state);
    if (part.kind != VALUE_MODULE && part.kind != VALUE_FUNCTION)
        return part;
    const char *name = part.kind == VALUE_MODULE ? part.module->name : module->name;
    Module view = {MODULE_ENSEMBLE, name, .inner = part, .ensemble = module->ensemble};
    return module_value(e, view);
}

Value ensemble_part(Elaborator *e, const Module *module, Value part) {
    return outside_view(e, part, (void *)module);
}

static Value share_out(Elaborator *e, Value argument, void *context) {
    Mapping *m = context;
    if (has_items(argument))
        return map_items(e, argument, share_out, context);
    if (argument.kind != VALUE_TENSOR || m->dim.kind == VALUE_NONE)
        return argument;
    Builder inner = e->b;
    e->b = m->outer;
    Node *whole = to_node(e, argument);
    int axis = expect_axis(e, m->dim, whole->type.shape.rank);
    if (!dim_equal(whole->type.shape.dims[axis], (Dim){m->ensemble.count, 0}))
        FAIL(e,
             "this ensemble gives each of its %" PRId64 " members a slice along dim %d, which "
             "does not fit %s",
             m->ensemble.count, axis, describe(e, argument));
    PUSH(e->c, m->arguments, build_move_axis(&e->b, whole, axis, 0));
    e->b = inner;
    Type slice = {whole->type.dtype, shape_remove(whole->type.shape, axis)};
    return tensor_value(e, build_argument(&e->b, slice));
}

/* A list for `in_dim` has an item for each argument. */
static void share_arguments(Elaborator *e, Mapping *m, Arguments *arguments) {
    Value dims = m->ensemble.in_dim;
    if (dims.kind == VALUE_LIST && dims.list->count != arguments->count)
        FAIL(e, "in_dim has %d items, and the call has %d arguments", dims.list->count,
             arguments->count);
    for (int i = 0; i < arguments->count; i++) {
        m->dim = dims.kind == VALUE_LIST ? dims.list->items[i] : dims;
        arguments->items[i].value = share_out(e, arguments->items[i].value, m);
    }
}

/* Keeps the parameters of a distribution aligned when each gains a dimension. */
static Value pad_to_rank(Elaborator *e, Value value, void *context) {
    if (value.kind != VALUE_TENSOR)
        return value;
    Node *node = to_node(e, value);
    while (node->type.shape.rank < *(const int *)context)
        node = build_new_axis(&e->b, node, 0, (Dim){1, 0});
    return tensor_value(e, node);
}

static Value yield_result(Elaborator *e, Value result, void *context) {
    if (is_distribution(result)) {
        int rank = 0;
        for (int i = 0; i < result.list->count; i++)
            if (numeric_type(result.list->items[i]).shape.rank > rank)
                rank = numeric_type(result.list->items[i]).shape.rank;
        result = map_items(e, result, pad_to_rank, &rank);
    }
    if (has_items(result))
        return map_items(e, result, yield_result, context);
    bool is_shared = result.kind == VALUE_FUNCTION &&
                     (result.closure->scope == e->library || result.closure->scope == e->globals);
    if (is_callable(result) && !is_shared)
        FAIL(e, "the members of an ensemble cannot return %s", describe(e, result));
    result = load(e, result);
    if (result.kind == VALUE_TENSOR)
        PUSH(e->c, e->b.region->results, to_node(e, result));
    return result;
}

static Value take_result(Elaborator *e, Value result, void *context) {
    Mapping *m = context;
    if (has_items(result))
        return map_items(e, result, take_result, context);
    if (result.kind != VALUE_TENSOR)
        return result;
    Node *all = m->results[m->next_result++];
    int axis = expect_axis(e, m->ensemble.out_dim, all->type.shape.rank);
    return tensor_value(e, build_move_axis(&e->b, all, 0, axis));
}

Value call_ensemble(Elaborator *e, const Module *module, Arguments arguments) {
    Mapping m = {*module->ensemble};
    Arguments passed = {0};
    FOR_EACH (argument, arguments) {
        if (argument->name && strcmp(argument->name, "in_dim") == 0)
            m.ensemble.in_dim = argument->value;
        else if (argument->name && strcmp(argument->name, "out_dim") == 0)
            m.ensemble.out_dim = argument->value;
        else
            PUSH(e->c, passed, *argument);
    }
    begin_mapping(e, &m);
    share_arguments(e, &m, &passed);
    Value result = yield_result(e, call_value(e, module->inner, passed), NULL);
    end_mapping(e, &m);
    return take_result(e, result, &m);
}
