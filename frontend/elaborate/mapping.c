#include "frontend/elaborate/mapping.h"

#include "frontend/elaborate/tensor.h"

void begin_mapping(Elaborator *e, Mapping *m) {
    m->outer = e->b;
    e->b = builder_nested(&m->outer);
    m->region = e->b.region;
    PUSH(e->c, m->arguments, NULL);
    push_counter(e, &m->member, build_argument(&e->b, (Type){I64}));
    m->member.ensemble = &m->ensemble;
    m->member.is_ignored = m->shares_draws;
}

void end_mapping(Elaborator *e, Mapping *m) {
    pop_counter(e);
    e->b = m->outer;
    m->arguments.items[0] = build_iota(&e->b, m->ensemble.count);
    m->results = NEW_ARRAY(e->c, Node *, m->region->results.count);
    vmap_region(&e->b, m->region, m->ensemble.count, m->arguments.items, m->ensemble.states.items,
                m->ensemble.states.count, m->results);
    spend(e, 1);
}

typedef Value LeafTransform(Elaborator *e, Mapping *m, Value leaf, Value dim);

/* `dims` is one dim for all of `value`, or is a list or a record like it. */
static Value map_leaves(Elaborator *e, Mapping *m, Value value, Value dims, LeafTransform *leaf) {
    bool is_misfit = dims.kind != value.kind ||
                     (dims.kind == VALUE_LIST && dims.list->count != value.list->count);
    if (has_items(dims) && is_misfit)
        FAIL(e, "the dims %s are not laid out like %s", describe(e, dims), describe(e, value));
    if (!has_items(value))
        return leaf(e, m, value, dims);
    Value *items = NEW_ARRAY(e->c, Value, value.list->count);
    for (int i = 0; i < value.list->count; i++) {
        Value own =
            dims.kind == VALUE_LIST ? dims.list->items[i] : matching_field(e, value, dims, i);
        items[i] = map_leaves(e, m, value.list->items[i], own, leaf);
    }
    return record_value(e, value.list->fields, items, value.list->count);
}

static void check_count(Elaborator *e, Mapping *m, Value argument, Dim size, int axis) {
    if (!m->ensemble.count.size)
        m->ensemble.count = size;
    if (dim_equal(size, m->ensemble.count))
        return;
    const char *count = describe(e, dim_value(m->ensemble.count));
    if (m->is_vmap)
        FAIL(e,
             "this vmap has %s rows, and %s has %s along dim %d; none in in_dims passes an "
             "argument whole",
             count, describe(e, argument), describe(e, dim_value(size)), axis);
    FAIL(e,
         "this ensemble gives each of its %s members a slice along dim %d, which does not fit %s",
         count, axis, describe(e, argument));
}

static Value share_tensor(Elaborator *e, Mapping *m, Value tensor, Value dim) {
    Builder inner = e->b;
    e->b = m->outer;
    Node *whole = to_node(e, tensor);
    if (m->is_vmap && !whole->type.shape.rank)
        FAIL(e, "%s has no rows to map over; none in in_dims passes an argument whole",
             describe(e, tensor));
    int axis = expect_axis(e, dim, whole->type.shape.rank);
    check_count(e, m, tensor, whole->type.shape.dims[axis], axis);
    PUSH(e->c, m->arguments, build_move_axis(&e->b, whole, axis, 0));
    e->b = inner;
    Type slice = {whole->type.dtype, shape_remove(whole->type.shape, axis)};
    return tensor_value(e, build_argument(&e->b, slice));
}

/* An ensemble and its copy have the same stand-ins, so a vmap makes its own. */
static Value share_ensemble(Elaborator *e, Mapping *m, Value ensemble, Value dim) {
    const Module *module = ensemble.module;
    if (expect_int(e, dim, "dim") != 0)
        FAIL(e, "the members of %s lie along dim 0, found %s", module->name, describe(e, dim));
    check_count(e, m, ensemble, module->ensemble->count, 0);
    Table targets = {0};
    FOR_EACH (mapped, module->ensemble->states) {
        const State *stand_in = table_get(&m->stand_ins, mapped->whole);
        if (!stand_in) {
            stand_in = COPY_ARRAY(e->c, mapped->member, 1);
            table_set(e->c, &m->stand_ins, mapped->whole, stand_in);
            add_mapped_state(e, &m->ensemble, (MappedState){stand_in, mapped->whole});
        }
        table_set(e->c, &targets, mapped->member, stand_in);
    }
    return with_states(e, module->inner, targets);
}

static Value share_out(Elaborator *e, Mapping *m, Value argument, Value dim) {
    if (dim.kind == VALUE_NONE)
        return argument;
    if (m->is_vmap && is_ensemble(argument))
        return share_ensemble(e, m, argument, dim);
    bool is_tensor = argument.kind == VALUE_TENSOR || (m->is_vmap && argument.kind == VALUE_STATE);
    return is_tensor ? share_tensor(e, m, argument, dim) : argument;
}

/* A list of dims has an item for each argument. A vmap passes keywords whole, as PyTorch does. */
static void share_arguments(Elaborator *e, Mapping *m, Arguments *arguments) {
    Value dims = m->ensemble.in_dim;
    int count = arguments->count;
    while (m->is_vmap && count && arguments->items[count - 1].name)
        count--;
    if (dims.kind == VALUE_LIST && dims.list->count != count)
        FAIL(e, "%s has %d items, and the call has %d arguments", m->is_vmap ? "in_dims" : "in_dim",
             dims.list->count, count);
    for (int i = 0; i < count; i++) {
        Value own = dims.kind == VALUE_LIST ? dims.list->items[i] : dims;
        arguments->items[i].value = map_leaves(e, m, arguments->items[i].value, own, share_out);
    }
    if (!m->ensemble.count.size)
        FAIL(e, "vmap needs a tensor or an ensemble to map over, and this call has none; pass "
                "arange(n) for n rows");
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

static Value align_distributions(Elaborator *e, Value result, void *context) {
    if (!is_distribution(result))
        return has_items(result) ? map_items(e, result, align_distributions, context) : result;
    int rank = 0;
    for (int i = 0; i < result.list->count; i++)
        if (numeric_type(result.list->items[i]).shape.rank > rank)
            rank = numeric_type(result.list->items[i]).shape.rank;
    return map_items(e, map_items(e, result, pad_to_rank, &rank), align_distributions, context);
}

/* A vmap stacks numbers too, but for the settings of a distribution. */
static Value numbers_as_tensors(Elaborator *e, Value result, void *context) {
    if (result.kind == VALUE_LIST || is_data_record(result))
        return map_items(e, result, numbers_as_tensors, context);
    return is_numeric(result) ? tensor_value(e, to_node(e, result)) : result;
}

static Value yield_result(Elaborator *e, Mapping *m, Value result, Value dim) {
    (void)dim;
    bool is_shared = result.kind == VALUE_FUNCTION &&
                     (result.closure->scope == e->library || result.closure->scope == e->globals);
    if (is_callable(result) && !is_shared)
        FAIL(e, "%s cannot return %s",
             m->is_vmap ? "the function of a vmap" : "the members of an ensemble",
             describe(e, result));
    result = load(e, result);
    if (result.kind == VALUE_TENSOR)
        PUSH(e->c, e->b.region->results, to_node(e, result));
    return result;
}

static Value take_result(Elaborator *e, Mapping *m, Value result, Value dim) {
    if (result.kind != VALUE_TENSOR)
        return result;
    Node *all = m->results[m->next_result++];
    bool differs = all->type.shape.rank > result.node->type.shape.rank;
    if (dim.kind == VALUE_NONE && differs)
        FAIL(e, "none as a dim is for a result that all share, and this %s differs between them",
             describe(e, result));
    if (dim.kind == VALUE_NONE)
        return tensor_value(e, all);
    if (!differs)
        all = build_new_axis(&e->b, all, 0, m->ensemble.count);
    int axis = expect_axis(e, dim, all->type.shape.rank);
    return tensor_value(e, build_move_axis(&e->b, all, 0, axis));
}

Value call_mapped(Elaborator *e, Mapping *m, Value callee, Arguments arguments) {
    begin_mapping(e, m);
    share_arguments(e, m, &arguments);
    Value result = align_distributions(e, call_value(e, callee, arguments), NULL);
    if (m->is_vmap)
        result = numbers_as_tensors(e, result, NULL);
    result = map_leaves(e, m, result, m->ensemble.out_dim, yield_result);
    end_mapping(e, m);
    return map_leaves(e, m, result, m->ensemble.out_dim, take_result);
}
