#include "cli/check/checker.h"

#include "codegen/artifact/describe.h"
#include "ir/faults.h"
#include "passes/pipeline.h"

enum { TF32_FRACTION_BITS = 10, BF16_FRACTION_BITS = 7 };
enum { WORK_TO_DRAW = 20 }; /* One element. */

static Comparison new_comparison(Session *session, const polc_tensor_info *info) {
    int64_t elements = info_elements(info);
    return (Comparison){
        info, .spread = session_allocate(session, elements * (int64_t)sizeof(float)),
        .ties = info->dtype.code == POLC_FLOAT ? NULL : session_allocate(session, elements)};
}

static polc_named_tensor *new_state(Session *session) {
    const polc_info *info = session->artifact.info;
    polc_named_tensor *tensors = NEW_ARRAY(session->compiler, polc_named_tensor, info->state_count);
    for (int32_t i = 0; i < info->state_count; i++) {
        const polc_tensor_info *state = info->states[i];
        tensors[i] = (polc_named_tensor){
            state->name, polc_host_tensor(state, session_allocate(session, state->bytes))};
    }
    return tensors;
}

static void note_size(int64_t *least, int64_t size) {
    *least = *least && *least < size ? *least : size;
}

/* Notes, for the inputs and the state that the integers in `indices` come from, that they index
 * something of this size. `input_sizes` may be NULL. */
static void trace_indices(Checker *checker, Slice *slice, const Node *indices, int64_t size,
                          int64_t *input_sizes) {
    slice_clear(slice);
    slice->stops_at_floats = true;
    slice_add(slice, indices);
    slice->stops_at_floats = false;
    FOR_EACH (node, slice->nodes) {
        if ((*node)->op == OP_READ)
            note_size(&checker->index_sizes[(*node)->attrs.state->index], size);
        else if ((*node)->op == OP_INPUT && input_sizes)
            note_size(&input_sizes[(*node)->attrs.index], size);
    }
}

static void trace_uses_as_indices(Checker *checker, Slice *slice, int64_t *input_sizes) {
    FOR_EACH (site, checker->program->fault_sites) {
        const Node *node = site->node;
        if (site->entry == slice->entry && node->op != OP_REQUIRE && !node->backward)
            trace_indices(checker, slice, node->inputs[node->op != OP_WRITE_AT],
                          indexed_dim(node).size, input_sizes);
    }
}

/* An input may be stored by one entry, and used as an index by another. */
static int64_t *find_index_sizes(Checker *checker, Slice *slice) {
    int64_t *sizes = NEW_ARRAY(checker->session->compiler, int64_t, slice->entry->inputs.count);
    trace_uses_as_indices(checker, slice, sizes);
    for (int state = 0; state < checker->program->states.count; state++)
        FOR_EACH (write, slice->writes[state])
            if (checker->index_sizes[state])
                trace_indices(checker, slice, (*write)->inputs[(*write)->input_count - 1],
                              checker->index_sizes[state], sizes);
    return sizes;
}

static bool has_same_state(const polc_info *a, const polc_info *b) {
    bool is_same = a->state_count == b->state_count;
    for (int32_t i = 0; is_same && i < a->state_count; i++)
        is_same = strcmp(a->states[i]->name, b->states[i]->name) == 0 &&
                  dtype_equal(a->states[i]->dtype, b->states[i]->dtype) &&
                  a->states[i]->bytes == b->states[i]->bytes;
    return is_same;
}

static Program *reference_program(Session *session) {
    Compiler *c = session->compiler;
    const polc_info *info = session->artifact.info;
    Program *program = session_artifact_program(session);
    const polc_info *ours = describe_program(c, program, info->name);
    if (ours->signature != info->signature || !has_same_state(ours, info))
        fail_at(c, NULL,
                "the source in %s, which polc %s compiled, gives other entries or state now",
                session->options.model, info->compiler_version);
    run_reference_pipeline(c, program);
    return program;
}

Checker checker_new(Session *session) {
    Compiler *c = session->compiler;
    const polc_info *info = session->artifact.info;
    const Program *program = reference_program(session);
    Checker checker = {session, program, info, .random = {session->options.seed}};
    ReferenceOptions mode = {.guard = info->features & POLC_GUARD};
    checker.wide = session_reference(session, program, mode);
    mode.float32 = true;
    checker.narrow = session_reference(session, program, mode);
    if (session->model->device.type == POLC_CUDA && (info->features & POLC_TF32))
        checker.operand_bits = info->features & POLC_BF16 ? BF16_FRACTION_BITS : TF32_FRACTION_BITS;

    checker.natural = new_state(session);
    checker.before = new_state(session);
    checker.after = new_state(session);
    checker.state_comparisons = NEW_ARRAY(c, Comparison, info->state_count);
    for (int32_t i = 0; i < info->state_count; i++)
        checker.state_comparisons[i] = new_comparison(session, info->states[i]);
    checker.index_sizes = NEW_ARRAY(c, int64_t, info->state_count);
    FOR_EACH (entry, program->entries) {
        Slice slice = slice_new(c, program, *entry);
        trace_uses_as_indices(&checker, &slice, NULL);
    }
    checker_read_state(&checker);
    checker_keep_state(&checker);
    return checker;
}

static void note_state(Node *node, void *context) {
    Subject *subject = context;
    if (!node->attrs.state)
        return;
    int index = node->attrs.state->index;
    if (!subject->touches[index] && node->attrs.state->role == STATE_BUFFER)
        subject->fresh_work += WORK_TO_DRAW * shape_elements(&node->attrs.state->type.shape);
    subject->touches[index] = true;
    if (node->op != OP_READ)
        subject->findings[subject->output_count + index].span = node->span;
}

static void add_batch(Checker *checker, Subject *subject, int32_t index) {
    Session *session = checker->session;
    const polc_entry_info *info = checker->info->entries[index];
    subject->batch = batch_new(session, index);
    subject->index_sizes = find_index_sizes(checker, &subject->slice);
    subject->tameness = NEW_ARRAY(session->compiler, Tameness, info->input_count);
    subject->inputs = new_scalars(session, info->inputs, info->input_count);
    subject->expected = new_scalars(session, info->outputs, info->output_count);
    subject->sampled = new_scalars(session, info->outputs, info->output_count);
    for (int i = 0; i < info->input_count; i++)
        subject->fresh_work += WORK_TO_DRAW * info_elements(info->inputs[i]);
    for (int i = 0; i < info->output_count; i++) {
        const Span *span = subject->entry->body->results.items[i]->span;
        subject->comparisons[i] = new_comparison(session, info->outputs[i]);
        subject->findings[i].span = span ? span : subject->entry->outputs.items[i].span;
    }
}

Subject subject_new(Checker *checker, int32_t index) {
    Compiler *c = checker->session->compiler;
    const Program *program = checker->program;
    const Entry *entry =
        index < program->entries.count ? program->entries.items[index] : program->init;
    int outputs = entry->outputs.count, states = program->states.count;
    Subject subject = {entry,
                       entry_work(entry),
                       .output_count = outputs,
                       .touches = NEW_ARRAY(c, bool, states),
                       .slice = slice_new(c, program, entry),
                       .coverage = coverage_new(c, entry),
                       .result_count = outputs + states,
                       .comparisons = NEW_ARRAY(c, Comparison, outputs + states),
                       .findings = NEW_ARRAY(c, Finding, outputs + states)};
    for (int i = 0; i < states; i++) {
        subject.comparisons[outputs + i] = checker->state_comparisons[i];
        subject.work += info_elements(checker->info->states[i]); /* Each call reads all back. */
    }
    region_visit(entry->body, note_state, &subject);
    if (entry != program->init)
        add_batch(checker, &subject, index);
    return subject;
}

static size_t state_bytes(const Checker *checker, int32_t index) {
    return (size_t)checker->info->states[index]->bytes;
}

void checker_read_state(Checker *checker) {
    polc_status status =
        polc_read_state(checker->session->model, checker->after, checker->info->state_count);
    require(checker->session, &status);
}

bool checker_has_changed(const Checker *checker, int32_t index) {
    return memcmp(checker->before[index].tensor.data, checker->after[index].tensor.data,
                  state_bytes(checker, index)) != 0;
}

void checker_keep_state(Checker *checker) {
    for (int32_t i = 0; i < checker->info->state_count; i++) {
        if (!checker_has_changed(checker, i))
            continue;
        memcpy(checker->natural[i].tensor.data, checker->after[i].tensor.data,
               state_bytes(checker, i));
        memcpy(checker->before[i].tensor.data, checker->after[i].tensor.data,
               state_bytes(checker, i));
    }
}

void checker_forget_steering(Checker *checker, const Subject *subject) {
    for (int32_t i = 0; i < checker->info->state_count; i++)
        if (subject->touches[i])
            memcpy(checker->before[i].tensor.data, checker->natural[i].tensor.data,
                   state_bytes(checker, i));
}

/* Only what differs, since a write makes the model refill its caches, and would hide a stale one.
 */
void checker_write_state(Checker *checker) {
    for (int32_t i = 0; i < checker->info->state_count; i++) {
        if (!checker_has_changed(checker, i))
            continue;
        polc_status status = polc_write_state(checker->session->model, &checker->before[i], 1);
        require(checker->session, &status);
    }
}
