/* A value that differs between members is "batched": its new node has the member axis in front. */
#include "ir/vmap.h"

#include "ir/nudges.h"

typedef struct {
    Dim members;
    const MappedState *states;
    int state_count;
    NodeMap *values;  /* From each node of the region to its new node. */
    NodeMap *batched; /* The set of the region's nodes that are batched. */
    /* Where members disagree about a branch, both arms run. Within one, this bool[members] tells
     * who took it. */
    Node *active;
    Nudges *nudges;
} Mapper;

static void map_nodes(const Mapper *m, Builder *b, const Region *region);

static bool is_batched(const Mapper *m, const Node *node) {
    return node_map_has(m->batched, node);
}

static void set_batched(const Mapper *m, Node *node, Node *value) {
    node_map_set(m->values, node, value);
    node_map_add(m->batched, node);
}

static Node *value_of(const Mapper *m, Node *node) {
    return node_map_apply(m->values, node);
}

/* The node's value with the member axis, whether or not it needs one. */
static Node *batch(const Mapper *m, Builder *b, Node *node) {
    Node *value = value_of(m, node);
    return is_batched(m, node) ? value : build_new_axis(b, value, 0, m->members);
}

/* Gives a value that has just been mapped its nudge, if it has one. */
static void apply_nudge(const Mapper *m, Builder *b, Node *node) {
    Node *nudge = nudge_of(m->nudges, node);
    if (nudge)
        set_batched(m, node, build_binary(b, OP_ADD, batch(m, b, node), nudge));
}

static const State *whole_state(const Mapper *m, const State *state) {
    for (int i = 0; i < m->state_count; i++)
        if (m->states[i].member == state)
            return m->states[i].whole;
    return NULL;
}

typedef struct {
    const Mapper *mapper;
    bool found;
} Search;

static void find_batched_use(Node **use, void *context) {
    Search *search = context;
    search->found |= is_batched(search->mapper, *use);
}

static void find_batched_source(Node *node, void *context) {
    Search *search = context;
    search->found |= (node->attrs.state && whole_state(search->mapper, node->attrs.state)) ||
                     nudge_of(search->mapper->nudges, node);
}

static bool differs_between_members(const Mapper *m, Node *node) {
    Search search = {m};
    node_visit_uses(node, find_batched_use, &search);
    if (node->attrs.state || op_is(node->op, TUPLE))
        node_visit(node, find_batched_source, &search);
    return search.found;
}

/* Picks, member by member, between two batched values. */
static Node *select_members(Builder *b, Node *condition, Node *then, Node *otherwise) {
    Shape thin = then->type.shape;
    for (int axis = 1; axis < thin.rank; axis++)
        thin.dims[axis] = (Dim){1, 0};
    Node *mask = build_broadcast(b, build_reshape(b, condition, thin), then->type.shape);
    return build_ternary(b, OP_WHERE, mask, then, otherwise);
}

/* Zero for the members that did not take the branch: as an index that is in range, and as a float
 * it stops whatever gradient they compute there, NaN included. */
static Node *zero_if_idle(const Mapper *m, Builder *b, Node *value) {
    return m->active ? select_members(b, m->active, value, build_like(b, value, 0)) : value;
}

/* Members that index one source share a gather, so its gradient is one scatter. */
static Node *map_shared_gather(const Mapper *m, Builder *b, Node *node, Node *indices) {
    int axis = node->attrs.axis;
    Node *beside = build_move_axis(b, indices, 0, axis);
    Shape merged = node->type.shape;
    merged.dims[axis].size *= m->members.size;
    Node *flat = build_reshape(b, beside, merged);
    Node *picked = build_gather(b, value_of(m, node->inputs[0]), flat, axis);
    return build_move_axis(b, build_reshape(b, picked, beside->type.shape), axis, 0);
}

static Node *map_value(const Mapper *m, Builder *b, Node *node) {
    Node **inputs = NEW_ARRAY(b->compiler, Node *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = batch(m, b, node->inputs[i]);
    if (op_is(node->op, INDEXES))
        inputs[1] = zero_if_idle(m, b, inputs[1]);
    Attrs attrs = node->attrs;
    switch (node->op) {
    case OP_PERMUTE:
        attrs.order[0] = 0;
        for (int axis = 1; axis < inputs[0]->type.shape.rank; axis++)
            attrs.order[axis] = node->attrs.order[axis - 1] + 1;
        break;
    case OP_REDUCE: attrs.axes <<= 1; break;
    case OP_GATHER:
        if (!is_batched(m, node->inputs[0]) && !node->type.shape.dims[attrs.axis].bound &&
            !m->members.bound)
            return map_shared_gather(m, b, node, inputs[1]);
        attrs.axis++;
        break;
    case OP_SLICE:
    case OP_WINDOW:
    case OP_CONCAT:
    case OP_FOLD:
    case OP_PREFIX:
    case OP_ARGSORT:
    case OP_SELECT:
    case OP_SHUFFLE:
    case OP_SCATTER: attrs.axis++; break;
    default: break;
    }
    Type type = {node->type.dtype, builder_insert_axis(b, node->type.shape, 0, m->members)};
    return build_node(b, node->op, type, inputs, node->input_count, attrs);
}

static void map_read(const Mapper *m, Builder *b, Node *node) {
    const State *whole = whole_state(m, node->attrs.state);
    Node *value = build_read(b, whole ? whole : node->attrs.state);
    if (!whole)
        value = build_new_axis(b, value, 0, m->members);
    set_batched(m, node, value);
    apply_nudge(m, b, node);
    if (is_float(value->type.dtype))
        set_batched(m, node, zero_if_idle(m, b, value_of(m, node)));
}

static void map_write(const Mapper *m, Builder *b, Node *node) {
    const State *whole = whole_state(m, node->attrs.state);
    if (!whole)
        fail_at(b->compiler, node->span,
                "each member or row would write something else to %s, which they share; declare "
                "it inside the ensemble's layer, or return the values and write them outside",
                node->attrs.state->name);
    int axis = node->attrs.axis + 1;
    Node *values = batch(m, b, node->inputs[node->input_count - 1]);
    Node *indices =
        node->op == OP_WRITE_AT ? zero_if_idle(m, b, batch(m, b, node->inputs[0])) : NULL;
    if (m->active) {
        Node *old = indices ? build_read_at(b, whole, indices, axis) : build_read(b, whole);
        values = select_members(b, m->active, values, old);
    }
    if (indices)
        build_write_at(b, whole, indices, values, axis);
    else
        build_write(b, whole, values);
}

static void map_require(const Mapper *m, Builder *b, Node *node) {
    Node *holds = batch(m, b, node->inputs[0]);
    if (m->active)
        holds = select_members(b, m->active, holds, build_like(b, holds, true));
    build_require(b, holds, (Fault)node->attrs.index, node->attrs.message);
}

/* As in PyTorch, one line shows all members. */
static void map_print(const Mapper *m, Builder *b, Node *node) {
    Node **inputs = NEW_ARRAY(b->compiler, Node *, node->input_count);
    for (int i = 1; i < node->input_count; i++)
        inputs[i] = value_of(m, node->inputs[i]);
    Node *shows = batch(m, b, node->inputs[0]);
    shows = m->active ? build_binary(b, OP_AND, shows, m->active) : shows;
    Node *any = build_reduce(b, OP_MAX, build_cast(b, shows, I64), 1);
    inputs[0] = build_cast(b, build_reshape(b, any, (Shape){0}), BOOL);
    build_print(b, inputs, node->input_count, node->attrs.message);
}

/* A batched tuple maps to an array of its batched results. */
static Node **new_results(const Mapper *m, const Builder *b, Node *tuple) {
    Node **results = NEW_ARRAY(b->compiler, Node *, tuple_size(tuple));
    node_map_set(m->batched, tuple, results);
    return results;
}

static Region *map_arm(const Mapper *m, const Builder *outer, const Region *arm) {
    Builder b = builder_nested(outer);
    map_nodes(m, &b, arm);
    FOR_EACH (result, arm->results)
        PUSH(b.compiler, b.region->results, batch(m, &b, *result));
    return b.region;
}

static void map_shared_if(const Mapper *m, Builder *b, Node *node) {
    Region *then = map_arm(m, b, node->regions[0]);
    Region *otherwise = map_arm(m, b, node->regions[1]);
    Node *branch = build_if(b, value_of(m, node->inputs[0]), then, otherwise);
    Node **results = new_results(m, b, node);
    for (int i = 0; i < tuple_size(node); i++)
        results[i] = build_result(b, branch, i);
}

static void import_capture(const Mapper *outer, const Mapper *inner, Builder *b, Node *node) {
    if (op_is(node->op, TUPLE)) {
        node_map_set(inner->values, node, value_of(outer, node));
        if (is_batched(outer, node))
            node_map_set(inner->batched, node, node_map_get(outer->batched, node));
        return;
    }
    Node *value = batch(outer, b, node);
    set_batched(inner, node, is_float(node->type.dtype) ? zero_if_idle(inner, b, value) : value);
}

/* Runs an arm for all members, with effects only for the `active` ones. */
static Node **map_masked_arm(const Mapper *m, Builder *b, Region *arm, Node *active) {
    Compiler *c = b->compiler;
    NodeMap values = {c}, batched = {c};
    Mapper inner = {m->members,     m->states,
                    m->state_count, &values,
                    &batched,       m->active ? build_binary(b, OP_AND, m->active, active) : active,
                    m->nudges};
    Nodes captured = region_captures(c, arm);
    FOR_EACH (node, captured)
        import_capture(m, &inner, b, *node);
    map_nodes(&inner, b, arm);
    Node **results = NEW_ARRAY(c, Node *, arm->results.count);
    for (int i = 0; i < arm->results.count; i++)
        results[i] = batch(&inner, b, arm->results.items[i]);
    return results;
}

static void map_divergent_if(const Mapper *m, Builder *b, Node *node) {
    Node *taken = value_of(m, node->inputs[0]);
    Node *not_taken = build_binary(b, OP_XOR, taken, build_like(b, taken, true));
    Node **then = map_masked_arm(m, b, node->regions[0], taken);
    Node **otherwise = map_masked_arm(m, b, node->regions[1], not_taken);
    Node **results = new_results(m, b, node);
    for (int i = 0; i < tuple_size(node); i++)
        results[i] = select_members(b, taken, then[i], otherwise[i]);
}

static void map_scan(const Mapper *m, Builder *b, Node *node) {
    const Region *old = node->regions[0];
    int carries = node->attrs.carry_count;
    Builder body = builder_nested(b);
    Node *step = old->arguments.items[0];
    node_map_set(m->values, step, build_argument(&body, step->type));
    Node **inputs = NEW_ARRAY(b->compiler, Node *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        Node *argument = old->arguments.items[1 + i];
        if (i >= carries && !is_batched(m, node->inputs[i])) {
            inputs[i] = value_of(m, node->inputs[i]);
            node_map_set(m->values, argument, build_argument(&body, argument->type));
            continue;
        }
        inputs[i] = batch(m, b, node->inputs[i]);
        if (i >= carries)
            inputs[i] = build_move_axis(b, inputs[i], 0, 1);
        Type type = {argument->type.dtype, shape_insert(argument->type.shape, 0, m->members)};
        set_batched(m, argument, build_argument(&body, type));
    }
    FOR_EACH (argument, old->arguments)
        apply_nudge(m, &body, *argument);
    map_nodes(m, &body, old);
    FOR_EACH (result, old->results)
        PUSH(b->compiler, body.region->results, batch(m, &body, *result));
    Node *scan = build_scan(b, body.region, inputs, node->input_count, carries, node->attrs.count,
                            node->attrs.reverse);
    scan->attrs.recomputes = node->attrs.recomputes;
    Node **results = new_results(m, b, node);
    for (int i = 0; i < tuple_size(node); i++) {
        results[i] = build_result(b, scan, i);
        if (i >= carries)
            results[i] = build_move_axis(b, results[i], 1, 0);
    }
}

/* One backward pass for each member, which is slow but can leave the region. */
static Node *gradient_one_by_one(const Mapper *m, Builder *b, Node *scalars, Node *target) {
    if (target->op == OP_READ)
        target = build_read(b, target->attrs.state);
    Nodes parts = {0};
    for (int64_t member = 0; member < m->members.size; member++) {
        Node *gradient = build_gradient(b, build_slice(b, scalars, 0, member, 1, 1), &target, 1);
        PUSH(b->compiler, parts, build_new_axis(b, build_result(b, gradient, 0), 0, (Dim){1, 0}));
    }
    return build_concat(b, parts.items, parts.count, 0);
}

/* Members are independent, so the gradient of their sum by a batched value is each one's own. */
static void map_gradient(const Mapper *m, Builder *b, Node *node) {
    Node *scalars = batch(m, b, node->inputs[0]);
    Node **results = new_results(m, b, node);
    bool leaves = gradient_leaves_region(m->nudges, node);
    Nodes own = {0};
    for (int i = 0; i < tuple_size(node); i++) {
        Node *target = node->inputs[1 + i];
        bool is_shared_state = target->op == OP_READ && !whole_state(m, target->attrs.state);
        if (leaves && (is_shared_state || is_captured(m->nudges, target)))
            results[i] = gradient_one_by_one(m, b, scalars, target);
        else if (is_batched(m, target) && !m->active && !nudge_of(m->nudges, target))
            PUSH(b->compiler, own, value_of(m, target));
        else
            PUSH(b->compiler, own, require_nudge(m->nudges, target));
    }
    Node *gradient = build_gradient(b, build_reduce(b, OP_ADD, scalars, 1U), own.items, own.count);
    for (int i = 0, next = 0; i < tuple_size(node); i++)
        if (!results[i])
            results[i] = build_result(b, gradient, next++);
}

/* Whether it matters that only some members reach the node. */
static bool needs_mask(const Node *node) {
    return op_is(node->op, EFFECT | TUPLE | INDEXES) ||
           (node->op == OP_READ && is_float(node->type.dtype));
}

static void map_node(const Mapper *m, Builder *b, Node *node) {
    if (!differs_between_members(m, node) && !(m->active && needs_mask(node))) {
        build_copy(b, node, m->values);
        apply_nudge(m, b, node);
        return;
    }
    switch (node->op) {
    case OP_READ: map_read(m, b, node); return;
    case OP_WRITE:
    case OP_WRITE_AT: map_write(m, b, node); break;
    case OP_REQUIRE: map_require(m, b, node); break;
    case OP_PRINT: map_print(m, b, node); break;
    case OP_RESULT: {
        Node **results = node_map_get(m->batched, node->inputs[0]);
        set_batched(m, node, results[node->attrs.index]);
        break;
    }
    case OP_IF:
        if (is_batched(m, node->inputs[0]))
            map_divergent_if(m, b, node);
        else
            map_shared_if(m, b, node);
        break;
    case OP_SCAN: map_scan(m, b, node); break;
    case OP_GRADIENT: map_gradient(m, b, node); break;
    default: set_batched(m, node, map_value(m, b, node)); break;
    }
    apply_nudge(m, b, node);
}

static void map_nodes(const Mapper *m, Builder *b, const Region *region) {
    FOR_EACH (node, region->nodes) {
        Builder at = builder_at(b, *node);
        map_node(m, &at, *node);
    }
}

static void map_region(const Mapper *m, Builder *b, const Region *region, Node *const *arguments) {
    FOR_EACH (node, m->nudges->captured)
        apply_nudge(m, b, *node);
    for (int i = 0; i < region->arguments.count; i++) {
        set_batched(m, region->arguments.items[i], arguments[i]);
        apply_nudge(m, b, region->arguments.items[i]);
    }
    map_nodes(m, b, region);
}

/* Only mapping the region tells which values need a nudge, so it is mapped until none is new. */
void vmap_region(Builder *b, const Region *region, Dim members, Node *const *arguments,
                 const MappedState *states, int state_count, Node **out_results) {
    Nudges nudges = nudges_new(b, region, members);
    NodeMap values, batched;
    Builder trial;
    do {
        nudges.has_grown = false;
        values = batched = (NodeMap){b->compiler};
        trial = builder_nested(b);
        Mapper m = {members, states, state_count, &values, &batched, NULL, &nudges};
        map_region(&m, &trial, region, arguments);
    } while (nudges.has_grown);
    FOR_EACH (node, trial.region->nodes)
        PUSH(b->compiler, b->region->nodes, *node);
    for (int i = 0; i < region->results.count; i++)
        out_results[i] = node_map_apply(&values, region->results.items[i]);
}

Node *vmap_node(Builder *b, Node *node, int64_t count, NodeMap *wholes) {
    Builder at = builder_at(b, node);
    return map_value(&(Mapper){.members = {count, 0}, .values = wholes, .batched = wholes}, &at,
                     node);
}
