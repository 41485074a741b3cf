/* Walks an entry's regions, and gives each node a tensor. */
#include "passes/plan/lower.h"

#include "ir/plan/geometry.h"

static void lower_nodes(Lowering *l, const Region *region);

static const Tensor *value_of(const Lowering *l, const Node *node) {
    return l->values[node->id];
}

static void define(Lowering *l, const Node *node, Tensor tensor) {
    const Buffer *buffer = tensor.access.buffer;
    l->values[node->id] = COPY_ARRAY(l->compiler, &tensor, 1);
    if (buffer && buffer->space == SPACE_STATE)
        PUSH(l->compiler, l->states[buffer->index].views, l->values[node->id]);
}

static Tensor external_tensor(Lowering *l, Space space, int index, Type type) {
    Buffer *buffer = buffer_new(l->planner, space, type.dtype, shape_elements(&type.shape));
    buffer->index = index;
    return tensor_over(buffer, type, layout_row_major());
}

static Tensor state_tensor(Lowering *l, const State *state) {
    Buffer **buffer = &l->states[state->index].buffer;
    if (!*buffer) {
        *buffer = external_tensor(l, SPACE_STATE, state->index, state->type).access.buffer;
        (*buffer)->offset = l->state_offsets[state->index];
        (*buffer)->is_mutable = true;
    }
    return tensor_over(*buffer, state->type, layout_row_major());
}

/* Moves the views that are still needed to a copy. Made this late, it can fuse with the write. */
static void before_write(Lowering *l, const State *state) {
    StateUse *use = &l->states[state->index];
    if (use->outlives_write) {
        Tensor current = state_tensor(l, state);
        Buffer *snapshot = copy_of(l, &current).access.buffer;
        FOR_EACH (view, use->views)
            (*view)->access.buffer = snapshot;
    }
    use->views.count = 0;
    use->outlives_write = false;
}

static void before_writes_of(Node *node, void *lowering) {
    if (node->op == OP_WRITE || node->op == OP_WRITE_AT)
        before_write(lowering, node->attrs.state);
}

static Tensor lower_call_word(Lowering *l, const Node *node) {
    int word = node->attrs.index;
    Tensor tensor = external_tensor(l, SPACE_CALL, word, node->type);
    tensor.access.buffer->offset = word * (int64_t)sizeof(int64_t);
    if (word >= CALL_FAULTS + FAULT_COUNT)
        return tensor;
    Buffer **shared = &l->planner->fault_words[word - CALL_FAULTS];
    if (!*shared)
        *shared = tensor.access.buffer;
    tensor.access.buffer = *shared;
    (*shared)->is_mutable = true;
    return copy_of(l, &tensor);
}

static Tensor lower_table(Lowering *l, const Node *node) {
    Tensor tensor = external_tensor(l, SPACE_CONSTANT, 0, node->type);
    tensor.access.buffer->offset = constant_offset(l->planner->constants, node);
    return tensor;
}

static Tensor lower_view(Lowering *l, const Node *node) {
    Tensor tensor = *value_of(l, node->inputs[0]);
    if (!tensor_view(&tensor, node)) {
        tensor = copy_of(l, &tensor);
        tensor_view(&tensor, node);
    }
    return tensor;
}

static Tensor mutable_copy_of(Lowering *l, const Node *node) {
    Tensor copy = copy_of(l, value_of(l, node));
    copy.access.buffer->is_mutable = true;
    return copy;
}

static Tensor lower_scatter(Lowering *l, const Node *node) {
    const Tensor *base = value_of(l, node->inputs[0]), *indices = value_of(l, node->inputs[1]),
                 *values = value_of(l, node->inputs[2]);
    const Buffer *buffer = base->access.buffer;
    bool is_in_place = l->uses[node->id].ends_base && buffer && buffer->is_mutable &&
                       buffer != indices->access.buffer && buffer != values->access.buffer;
    Tensor result = is_in_place ? *base : mutable_copy_of(l, node->inputs[0]);
    emit_scatter(l, &result, node);
    return result;
}

static void lower_write(Lowering *l, const Node *node) {
    Tensor state = state_tensor(l, node->attrs.state);
    if (node->op == OP_WRITE) {
        emit_copy(l, &state, value_of(l, node->inputs[0]));
        return;
    }
    state = tensor_over(state.access.buffer, written_type(node), layout_row_major());
    emit_scatter(l, &state, node);
}

static Step *step_new(Lowering *l, StepKind kind) {
    Step *step = NEW(l->compiler, Step);
    step->kind = kind;
    step->id = l->planner->control_count++;
    return step;
}

static Tensor lower_rank_sum(Lowering *l, const Node *node) {
    Tensor sum = mutable_copy_of(l, node->inputs[0]);
    Step *step = step_new(l, STEP_RANK_SUM);
    step->summed = sum.access.buffer;
    PUSH(l->compiler, *l->block.steps, step);
    return sum;
}

static Tensor *new_results(Lowering *l, const Node *tuple, int first) {
    Tensor *results = NEW_ARRAY(l->compiler, Tensor, tuple_size(tuple));
    for (int i = first; i < tuple_size(tuple); i++) {
        bool is_read = tuple->op == OP_SCAN && l->uses[tuple->id].is_read_in_place[i];
        Layout layout = is_read ? layout_of_result(tuple, i) : layout_row_major();
        results[i] = tensor_new(l->planner, tuple_type(tuple, i), layout);
    }
    return l->values[tuple->id] = results;
}

static void lower_if(Lowering *l, const Node *node) {
    Step *step = step_new(l, STEP_IF);
    step->control.condition = in_memory(l, value_of(l, node->inputs[0])).access;
    const Tensor *results = new_results(l, node, 0);
    Block outer = l->block;
    for (int arm = 0; arm < COUNT(node->regions); arm++) {
        const Region *region = node->regions[arm];
        l->block.steps = &step->bodies[arm];
        lower_nodes(l, region);
        for (int i = 0; i < region->results.count; i++)
            emit_copy(l, &results[i], value_of(l, region->results.items[i]));
    }
    l->block = outer;
    PUSH(l->compiler, *l->block.steps, step);
}

static void store_carries(Lowering *l, const Region *body, const Tensor *carries, int count) {
    Tensor *next = NEW_ARRAY(l->compiler, Tensor, count);
    for (int i = 0; i < count; i++) {
        next[i] = *value_of(l, body->results.items[i]);
        if (access_equal(&next[i].access, &carries[i].access))
            continue;
        /* A view of a carry, as in a swap, must be saved before any carry changes. */
        for (int j = 0; j < count; j++)
            if (next[i].access.buffer == carries[j].access.buffer)
                next[i] = copy_of(l, &next[i]);
    }
    for (int i = 0; i < count; i++)
        if (!access_equal(&next[i].access, &carries[i].access))
            emit_copy(l, &carries[i], &next[i]);
}

static void lower_scan(Lowering *l, const Node *node) {
    const Region *body = node->regions[0];
    int carry_count = node->attrs.carry_count, depth = l->block.loop_depth;
    if (depth == MAX_LOOP_DEPTH)
        fail_at(l->compiler, node->span, "scans may nest at most %d deep", MAX_LOOP_DEPTH);
    Step *step = step_new(l, STEP_LOOP);
    step->control =
        (Control){.count = node->attrs.count, .reverse = node->attrs.reverse, .depth = depth};

    Tensor *results = new_results(l, node, carry_count);
    Tensor index = {.kind = TENSOR_INDEX, .type.dtype = I64};
    index.access.loop_strides[depth] = 1;
    define(l, body->arguments.items[0], index);
    for (int i = 0; i < node->input_count; i++) {
        if (i < carry_count)
            results[i] = mutable_copy_of(l, node->inputs[i]);
        define(l, body->arguments.items[1 + i],
               i < carry_count ? results[i] : tensor_at_step(*value_of(l, node->inputs[i]), depth));
    }

    Block outer = l->block;
    l->block.steps = &step->bodies[0];
    l->block.loop_counts[l->block.loop_depth++] = node->attrs.count;
    lower_nodes(l, body);
    for (int i = carry_count; i < body->results.count; i++) {
        Tensor slot = tensor_at_step(results[i], depth);
        emit_copy(l, &slot, value_of(l, body->results.items[i]));
    }
    store_carries(l, body, results, carry_count);
    l->block = outer;
    PUSH(l->compiler, *l->block.steps, step);
}

static Tensor lower_value(Lowering *l, const Node *node) {
    switch (node->op) {
    case OP_CONST:
        return (Tensor){.kind = TENSOR_CONST, .type = node->type, .value = node->attrs.value};
    case OP_IOTA:
        return (Tensor){.kind = TENSOR_INDEX,
                        .type = node->type,
                        .access.strides = {node->type.shape.dims[0].size > 1}};
    case OP_TABLE: return lower_table(l, node);
    case OP_INPUT: return external_tensor(l, SPACE_INPUT, node->attrs.index, node->type);
    case OP_CALL_WORD: return lower_call_word(l, node);
    case OP_READ:
        l->states[node->attrs.state->index].outlives_write |= l->uses[node->id].needs_snapshot;
        return state_tensor(l, node->attrs.state);
    case OP_CONCAT: return lower_concat(l, node);
    case OP_FOLD: return lower_fold(l, node);
    case OP_REDUCE: return lower_reduce(l, node);
    case OP_PREFIX: return lower_prefix(l, node);
    case OP_ARGSORT:
    case OP_SELECT:
    case OP_SHUFFLE: return lower_order(l, node);
    case OP_MATMUL: return lower_matmul(l, node);
    case OP_GATHER: return lower_gather(l, node);
    case OP_SCATTER: return lower_scatter(l, node);
    case OP_RANK_SUM: return lower_rank_sum(l, node);
    case OP_RESULT: return value_of(l, node->inputs[0])[node->attrs.index];
    default: break;
    }
    if (op_is(node->op, VIEW))
        return lower_view(l, node);
    if (!op_is(node->op, ELEMENTWISE))
        fail_internal(l->compiler, "%s reached the planner", op_name(node->op));
    return lower_elementwise(l, node);
}

static void lower_nodes(Lowering *l, const Region *region) {
    const Span *outer_span = l->span;
    Purpose outer_work = l->work;
    FOR_EACH (item, region->nodes) {
        const Node *node = *item;
        l->span = node->span;
        l->work = node_purpose(node);
        node_visit(*item, before_writes_of, l);
        if (node->op == OP_WRITE || node->op == OP_WRITE_AT)
            lower_write(l, node);
        else if (node->op == OP_REQUIRE)
            lower_require(l, node);
        else if (node->op == OP_IF)
            lower_if(l, node);
        else if (node->op == OP_SCAN)
            lower_scan(l, node);
        else if (!l->uses[node->id].is_inlined)
            define(l, node, lower_value(l, node));
    }
    l->span = outer_span;
    l->work = outer_work;
}

static bool is_whole_scratch_buffer(const Tensor *tensor) {
    Buffer *buffer = tensor->access.buffer;
    if (!buffer || buffer->space != SPACE_SCRATCH)
        return false;
    Tensor whole = tensor_over(buffer, tensor->type, layout_row_major());
    return buffer->elements == shape_elements(&tensor->type.shape) &&
           access_equal(&whole.access, &tensor->access);
}

static bool is_scatter(const Node *node) {
    while (node->op == OP_RESHAPE)
        node = node->inputs[0];
    return node->op == OP_SCATTER;
}

static void lower_output(Lowering *l, int index) {
    const Entry *entry = l->planner->plan->entry;
    const Tensor *value = value_of(l, entry->body->results.items[index]);
    /* A mutable buffer may be a collective's, which must be in scratch. A scatter's is not. */
    if (is_whole_scratch_buffer(value) &&
        (!value->access.buffer->is_mutable || is_scatter(entry->body->results.items[index]))) {
        value->access.buffer->space = SPACE_OUTPUT;
        value->access.buffer->index = index;
        return;
    }
    l->span = entry->outputs.items[index].span;
    l->work = node_purpose(entry->body->results.items[index]);
    Tensor output = external_tensor(l, SPACE_OUTPUT, index, value->type);
    emit_copy(l, &output, value);
}

static void note_write(Node *node, void *lowering) {
    Lowering *l = lowering;
    if (node->op != OP_WRITE && node->op != OP_WRITE_AT)
        return;
    l->states[node->attrs.state->index].is_written = true;
    l->planner->plan->writes_state |= !is_bookkeeping(node->attrs.state);
}

void lower_entry(Planner *p) {
    Compiler *c = p->compiler;
    const Entry *entry = p->plan->entry;
    p->ranks = buffer_new(p, SPACE_CALL, I64, 0);
    p->ranks->is_mutable = true;
    Lowering l = {.planner = p,
                  .compiler = c,
                  .uses = analyse_uses(c, p->program, entry),
                  .values = NEW_ARRAY(c, Tensor *, entry->id_count),
                  .inlined_at = NEW_ARRAY(c, int, entry->id_count),
                  .states = NEW_ARRAY(c, StateUse, p->program->states.count),
                  .state_offsets = state_offsets(c, p->program),
                  .block.steps = unstaged_steps(p, &p->plan->stages)};
    region_visit(entry->body, note_write, &l);
    lower_nodes(&l, entry->body);
    for (int i = 0; i < entry->outputs.count; i++)
        lower_output(&l, i);
}
