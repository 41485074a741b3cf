#include "ir/reference/reference.h"

#include "base/text.h"
#include "ir/faults.h"
#include "ir/reference/loops.h"
#include "ir/reference/order.h"
#include "ir/reference/origin.h"

#include <float.h>
#include <string.h>

typedef struct {
    Array array;
    Origin origin;
} Value;

typedef struct Slot {
    Value *values; /* One, or one for each result of a tuple. */
    int value_count;
    const Region *region;
    bool is_used;
    VEC(struct Slot *) expiring; /* Those that this node is the last to use. */
    Array *operands;             /* Room to gather them, and likewise their origins. */
    Origin *origins;
} Slot;

typedef struct {
    const Entry *entry;
    Slot *slots; /* By id. */
} Frame;

struct Reference {
    Compiler *compiler;
    const Program *program;
    ReferenceOptions options;
    ArrayHeap heap;
    Array *states, *states_before;
    VEC(Frame) frames;

    Frame frame;
    ReferenceCall *call;
};

typedef struct {
    int64_t of[MAX_RANK];
} Sizes;

int64_t reference_size(const Entry *entry, Dim dim, const int64_t *bounds) {
    if (!dim.bound)
        return dim.size;
    return dim.size / entry->bounds.items[dim.bound - 1].limit * bounds[dim.bound - 1];
}

static Sizes sizes_of(const Reference *r, const Shape *shape) {
    Sizes sizes = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim dim = shape->dims[axis];
        sizes.of[axis] =
            dim.bound ? reference_size(r->frame.entry, dim, r->call->bounds) : dim.size;
    }
    return sizes;
}

static Array new_array(Reference *r, Shape shape) {
    return array_new(&r->heap, shape.rank, sizes_of(r, &shape).of);
}

static Value *value_of(const Reference *r, const Node *node) {
    return r->frame.slots[node->id].values;
}

static void assign(Value *to, const Value *from) {
    Value shared = {array_share(from->array), from->origin};
    array_release(&to->array);
    *to = shared;
}

typedef struct {
    Compiler *compiler;
    Slot *slots;
    const Region *region;
    Slot *user;
} Lifetimes;

static void note_use(Node **use, void *context) {
    Lifetimes *l = context;
    Slot *slot = &l->slots[(*use)->id];
    if (slot->region != l->region || slot->is_used)
        return;
    slot->is_used = true;
    if (l->user)
        PUSH(l->compiler, l->user->expiring, slot);
}

static void prepare_slot(Compiler *c, Slot *slot, const Node *node, const Region *region) {
    slot->region = region;
    slot->value_count = op_is(node->op, TUPLE) ? tuple_size(node) : 1;
    slot->values = NEW_ARRAY(c, Value, slot->value_count);
    slot->operands = NEW_ARRAY(c, Array, node->input_count);
    slot->origins = NEW_ARRAY(c, Origin, node->input_count);
}

static void prepare_region(Compiler *c, Slot *slots, const Region *region) {
    FOR_EACH (argument, region->arguments)
        prepare_slot(c, &slots[(*argument)->id], *argument, region);
    FOR_EACH (node, region->nodes)
        prepare_slot(c, &slots[(*node)->id], *node, region);
    Lifetimes l = {c, slots, region};
    FOR_EACH (result, region->results)
        note_use(result, &l);
    for (int i = region->nodes.count - 1; i >= 0; i--) {
        Node *node = region->nodes.items[i];
        l.user = &slots[node->id];
        note_use(&node, &l);
        node_visit_uses(node, note_use, &l);
        for (int k = 0; k < node_region_count(node); k++)
            prepare_region(c, slots, node->regions[k]);
    }
}

static Frame frame_for(Reference *r, const Entry *entry) {
    FOR_EACH (frame, r->frames)
        if (frame->entry == entry)
            return *frame;
    Frame frame = {entry, NEW_ARRAY(r->compiler, Slot, entry->id_count)};
    prepare_region(r->compiler, frame.slots, entry->body);
    PUSH(r->compiler, r->frames, frame);
    return frame;
}

static void clear(Slot *slot) {
    for (int i = 0; i < slot->value_count; i++)
        array_release(&slot->values[i].array);
}

/* Drops the region's results, which are all that is left of it once it has run. */
static void leave_region(Reference *r, const Region *region) {
    FOR_EACH (result, region->results)
        if (r->frame.slots[(*result)->id].region == region)
            clear(&r->frame.slots[(*result)->id]);
}

static void report(Reference *r, const Origin *origin, const char *kind, const char *name) {
    if (origin->node && !r->call->trace)
        r->call->trace = origin_report(r->compiler, r->frame.entry, origin,
                                       string_format(r->compiler, "%s %s", kind, name));
}

static Array splat(Reference *r, const Node *node, Scalar value) {
    Array array = new_array(r, (Shape){0});
    *array.data = value;
    array.rank = node->type.shape.rank;
    return array_stretch(array, sizes_of(r, &node->type.shape).of);
}

static int64_t call_word(const Reference *r, int word) {
    if (word >= CALL_BOUNDS)
        return r->call->bounds[word - CALL_BOUNDS];
    if (word >= CALL_RANK)
        return word == CALL_RANK_COUNT;
    return r->call->faults[word - CALL_FAULTS];
}

static Array compute_view(Reference *r, const Node *node, const Array *x) {
    const Attrs *attrs = &node->attrs;
    Sizes sizes = sizes_of(r, &node->type.shape);
    bool must_move = node->op == OP_RESHAPE && !array_is_row_major(x);
    Array view = must_move ? array_clone(&r->heap, x) : array_share(*x);
    switch (node->op) {
    case OP_RESHAPE: {
        Array reshaped = array_over(view.data, node->type.shape.rank, sizes.of);
        reshaped.block = view.block;
        return reshaped;
    }
    case OP_PERMUTE:
        for (int axis = 0; axis < view.rank; axis++) {
            view.sizes[axis] = sizes.of[axis];
            view.strides[axis] = x->strides[attrs->order[axis]];
        }
        return view;
    case OP_SLICE:
        view.data += attrs->start * view.strides[attrs->axis];
        view.sizes[attrs->axis] = sizes.of[attrs->axis];
        view.strides[attrs->axis] *= attrs->step;
        return view;
    case OP_BROADCAST: return array_stretch(view, sizes.of);
    case OP_WINDOW: return array_window(view, attrs->axis, sizes.of, attrs->step);
    default: return view;
    }
}

static void concatenate(Reference *r, const Node *node, const Array *result, const Array *parts) {
    int axis = node->attrs.axis;
    Array place = *result;
    for (int i = 0; i < node->input_count; i++) {
        place.sizes[axis] = parts[i].sizes[axis];
        array_copy(&place, &parts[i], r->heap.threads);
        place.data += place.sizes[axis] * place.strides[axis];
    }
}

static void reduce(Reference *r, const Node *node, const Array *result, const Array *x) {
    bool is_sum = node->attrs.combine == OP_ADD;
    Scalar identity = scalar_identity(node->attrs.combine, node->type.dtype);
    for (int64_t i = 0, elements = array_elements(result); i < elements; i++)
        result->data[i] = identity;
    Array totals = array_stretch(*result, x->sizes);
    array_combine(&totals, x, node->attrs.combine, node->type.dtype);
    if (is_sum && is_float(node->type.dtype) && r->call->extra_error != 0)
        array_add_error(&totals, x, r->call->extra_error);
}

static void multiply(Reference *r, const Array *result, const Array *lhs, const Array *rhs) {
    if (!r->call->shortening.fraction_bits) {
        array_matmul(&r->heap, result, lhs, rhs, r->options.float32);
        return;
    }
    Array left = array_shortened(&r->heap, lhs, r->call->shortening);
    Array right = array_shortened(&r->heap, rhs, r->call->shortening);
    array_matmul(&r->heap, result, &left, &right, true);
    array_release(&left);
    array_release(&right);
}

static void raise_fault(Reference *r, Fault fault, const Node *node, int64_t index) {
    r->call->faults[fault] = max_i64(r->call->faults[fault], fault_mark(node->attrs.site, index));
}

static void apply_indices(Reference *r, const Node *node, ArrayIndexing action, const Array *whole,
                          const Array *indices, const Array *part) {
    int64_t bad_index;
    if (!array_index(action, node, whole, indices, part, &bad_index))
        raise_fault(r, FAULT_INDEX, node, bad_index);
}

/* Computes a node that is neither a view nor element-wise. */
static void fill(Reference *r, const Node *node, const Array *result, const Array *x) {
    const Attrs *attrs = &node->attrs;
    size_t bytes = (size_t)array_elements(result) * sizeof(Scalar);
    switch (node->op) {
    case OP_TABLE: memcpy(result->data, attrs->table, bytes); break;
    case OP_INPUT: memcpy(result->data, r->call->inputs[attrs->index], bytes); break;
    case OP_IOTA:
        for (int64_t i = 0; i < result->sizes[0]; i++)
            result->data[i].i = i;
        break;
    case OP_CONCAT: concatenate(r, node, result, x); break;
    case OP_FOLD: {
        Array windows = array_window(*result, attrs->axis, x->sizes, attrs->step);
        array_clear(result);
        array_combine(&windows, x, OP_ADD, F32);
        break;
    }
    case OP_REDUCE: reduce(r, node, result, x); break;
    case OP_PREFIX: array_prefix(result, x, node, r->call->extra_error); break;
    case OP_ARGSORT: array_argsort(&r->heap, result, x, NULL, node); break;
    case OP_SELECT: array_argsort(&r->heap, result, &x[0], &x[1], node); break;
    case OP_SHUFFLE: array_shuffle(result, x, attrs->axis); break;
    case OP_MATMUL: multiply(r, result, &x[0], &x[1]); break;
    case OP_GATHER:
        array_clear(result);
        apply_indices(r, node, ARRAY_GATHER, &x[0], &x[1], result);
        break;
    case OP_SCATTER:
        array_copy(result, &x[0], r->heap.threads);
        apply_indices(r, node, ARRAY_SCATTER, result, &x[1], &x[2]);
        break;
    case OP_RANK_SUM: array_copy(result, x, r->heap.threads); break;
    default: fail_internal(r->compiler, "%s reached the eager reference", op_name(node->op));
    }
}

static double relative_error(const ReferenceCall *call, const Node *node) {
    bool combines = node->op == OP_REDUCE || node->op == OP_PREFIX || node->op == OP_SCATTER;
    if (op_is(node->op, COSTLY) || node->op == OP_MATMUL ||
        (combines && node->attrs.combine == OP_MUL))
        return call->extra_error;
    bool rounds = node->op == OP_ADD || node->op == OP_SUB || node->op == OP_MUL ||
                  node->op == OP_DIV || node->op == OP_SQRT;
    if (!rounds || !call->leaning)
        return 0;
    return hash_int(hash_int(call->leaning, node->id), 0) & 1 ? FLT_EPSILON : -FLT_EPSILON;
}

static Rounding rounding_of(const Reference *r, const Node *node) {
    return (Rounding){r->options.float32 && is_float(node->type.dtype),
                      relative_error(r->call, node),
                      .flushes_denormals = r->call->extra_error != 0};
}

static Array compute(Reference *r, const Node *node, const Array *operands) {
    if (op_is(node->op, VIEW))
        return compute_view(r, node, operands);
    Rounding rounding = rounding_of(r, node);
    Scalar constant = node->attrs.value;
    if (node->op == OP_CONST)
        return splat(r, node, rounding.to_float32 ? (Scalar){.f = (float)constant.f} : constant);
    if (node->op == OP_CALL_WORD)
        return splat(r, node, (Scalar){.i = call_word(r, node->attrs.index)});
    if (node->op == OP_READ)
        return array_share(r->states[node->attrs.state->index]);
    Array result = new_array(r, node->type.shape);
    if (op_is(node->op, ELEMENTWISE)) {
        array_map(&result, node, operands, rounding, r->heap.threads);
    } else {
        fill(r, node, &result, operands);
        array_round(&result, rounding, r->heap.threads);
    }
    return result;
}

static void run_value(Reference *r, const Node *node) {
    Slot *slot = &r->frame.slots[node->id];
    for (int i = 0; i < node->input_count; i++)
        slot->operands[i] = value_of(r, node->inputs[i])->array;
    Value *value = slot->values;
    value->array = compute(r, node, slot->operands);
    if (r->call->watch)
        r->call->watch(r->call->watcher, node, slot->operands, &value->array);
    if (!r->options.trace)
        return;
    for (int i = 0; i < node->input_count; i++)
        slot->origins[i] = value_of(r, node->inputs[i])->origin;
    value->origin = origin_of(node, &value->array, slot->operands, slot->origins);
}

/* State shares its elements with what was read from it or written to it, until it must change. */
static Array *own_state(Reference *r, const State *state) {
    Array *array = &r->states[state->index];
    if (array_is_shared(array)) {
        Array own = array_clone(&r->heap, array);
        array_release(array);
        *array = own;
    }
    return array;
}

static void run_write(Reference *r, const Node *node) {
    const Value *value = value_of(r, node->inputs[node->input_count - 1]);
    if (node->op == OP_WRITE) {
        const Array *x = &value->array;
        Array dense = array_is_row_major(x) ? array_share(*x) : array_clone(&r->heap, x);
        array_release(&r->states[node->attrs.state->index]);
        r->states[node->attrs.state->index] = dense;
    } else {
        Shape shape = written_type(node).shape;
        Array whole =
            array_over(own_state(r, node->attrs.state)->data, shape.rank, sizes_of(r, &shape).of);
        apply_indices(r, node, ARRAY_SCATTER, &whole, &value_of(r, node->inputs[0])->array,
                      &value->array);
    }
    if (is_float(node->attrs.state->type.dtype))
        report(r, &value->origin, "the state", node->attrs.state->name);
}

static void run_require(Reference *r, const Node *node) {
    const Value *condition = value_of(r, node->inputs[0]);
    bool holds = true;
    for (int64_t i = 0, elements = array_elements(&condition->array); holds && i < elements; i++)
        holds = array_element(&condition->array, i)->i;
    if (holds)
        return;
    raise_fault(r, (Fault)node->attrs.index, node, 0);
    if (node->attrs.index == FAULT_NOT_FINITE)
        report(r, &condition->origin, "the guard on", "a loss and its gradients");
}

static bool is_wanted(const Reference *r, const Node *node) {
    return !r->call->wanted || r->call->wanted[node->id];
}

static void run_region(Reference *r, const Region *region);

static void run_if(Reference *r, const Node *node) {
    const Array *condition = &value_of(r, node->inputs[0])->array;
    const Region *arm = node->regions[condition->data->i ? 0 : 1];
    if (r->call->watch)
        r->call->watch(r->call->watcher, node, condition, NULL);
    run_region(r, arm);
    for (int i = 0; i < arm->results.count; i++)
        assign(&value_of(r, node)[i], value_of(r, arm->results.items[i]));
    leave_region(r, arm);
}

static void run_step(Reference *r, const Node *scan, int64_t step) {
    const Region *body = scan->regions[0];
    int carries = scan->attrs.carry_count;
    Value *results = value_of(r, scan);
    Node *const *arguments = body->arguments.items;
    value_of(r, arguments[0])->array = splat(r, arguments[0], (Scalar){.i = step});
    for (int i = 0; i < scan->input_count; i++) {
        if (!is_wanted(r, arguments[1 + i]))
            continue;
        Value given = i < carries ? results[i] : *value_of(r, scan->inputs[i]);
        if (i >= carries)
            given.array = array_at(given.array, step);
        assign(value_of(r, arguments[1 + i]), &given);
    }
    run_region(r, body);
    for (int i = 0; i < body->results.count; i++) {
        const Value *yielded = value_of(r, body->results.items[i]);
        if (i < carries) {
            assign(&results[i], yielded);
            continue;
        }
        if (!results[i].array.block)
            continue;
        Array place = array_at(results[i].array, step);
        array_copy(&place, &yielded->array, r->heap.threads);
        if (!results[i].origin.node)
            results[i].origin = yielded->origin;
    }
    leave_region(r, body);
    FOR_EACH (argument, body->arguments)
        clear(&r->frame.slots[(*argument)->id]);
}

static void run_scan(Reference *r, const Node *node) {
    Value *results = value_of(r, node);
    for (int i = 0; i < tuple_size(node); i++) {
        if (i < node->attrs.carry_count)
            assign(&results[i], value_of(r, node->inputs[i]));
        else if (is_wanted(r, node->regions[0]->results.items[i]))
            results[i] = (Value){new_array(r, tuple_type(node, i).shape)};
    }
    int64_t count = node->attrs.count;
    for (int64_t done = 0; done < count; done++)
        run_step(r, node, node->attrs.reverse ? count - 1 - done : done);
}

static void run_node(Reference *r, const Node *node) {
    switch (node->op) {
    case OP_WRITE:
    case OP_WRITE_AT: run_write(r, node); break;
    case OP_REQUIRE: run_require(r, node); break;
    case OP_IF: run_if(r, node); break;
    case OP_SCAN: run_scan(r, node); break;
    case OP_RESULT:
        assign(value_of(r, node), &value_of(r, node->inputs[0])[node->attrs.index]);
        break;
    default: run_value(r, node); break;
    }
}

static void run_region(Reference *r, const Region *region) {
    FOR_EACH (node, region->nodes) {
        if (is_wanted(r, *node))
            run_node(r, *node);
        FOR_EACH (slot, r->frame.slots[(*node)->id].expiring)
            clear(*slot);
    }
}

static void give_outputs(Reference *r, const Entry *entry) {
    for (int i = 0; i < entry->outputs.count; i++) {
        const Port *port = &entry->outputs.items[i];
        const Value *value = value_of(r, entry->body->results.items[i]);
        Array output = array_over(r->call->outputs[i], value->array.rank, value->array.sizes);
        array_copy(&output, &value->array, r->heap.threads);
        if (is_float(port->type.dtype))
            report(r, &value->origin, "the output", port->name);
    }
}

static Array *state_array(Reference *r, const State *state) {
    Array *array = &r->states[state->index];
    if (!array->block) {
        *array = new_array(r, state->type.shape);
        array_clear(array);
    }
    return array;
}

void reference_call(Reference *r, const Entry *entry, ReferenceCall *call) {
    r->frame = frame_for(r, entry);
    r->call = call;
    memset(call->faults, 0, sizeof call->faults);
    call->trace = NULL;
    bool guards = r->options.guard && entry != r->program->init;
    FOR_EACH (state, r->program->states) {
        const Array *array = state_array(r, *state);
        if (guards)
            r->states_before[(*state)->index] = array_share(*array);
    }
    run_region(r, entry->body);
    if (!call->wanted)
        give_outputs(r, entry);
    leave_region(r, entry->body);
    for (int i = 0; guards && i < r->program->states.count; i++) {
        Array *after = &r->states[i], *before = &r->states_before[i];
        if (call->faults[FAULT_NOT_FINITE] && !is_bookkeeping(r->program->states.items[i])) {
            array_release(after);
            *after = array_share(*before);
        }
        array_release(before);
    }
    r->call = NULL;
}

void reference_init(Reference *r, uint64_t seed) {
    FOR_EACH (state, r->program->states)
        if ((*state)->role == STATE_SEED)
            reference_state(r, *state)->i = (int64_t)seed;
    if (r->program->init)
        reference_call(r, r->program->init, &(ReferenceCall){0});
}

Scalar *reference_state(Reference *r, const State *state) {
    state_array(r, state);
    return own_state(r, state)->data;
}

Reference *reference_create(Compiler *c, const Program *program, ReferenceOptions options) {
    Reference *r = NEW(c, Reference);
    *r = (Reference){.compiler = c,
                     .program = program,
                     .options = options,
                     .heap = {c, options.threads},
                     .states = NEW_ARRAY(c, Array, program->states.count),
                     .states_before = NEW_ARRAY(c, Array, program->states.count)};
    return r;
}

void reference_free(Reference *r) {
    if (r)
        array_heap_free(&r->heap);
}
