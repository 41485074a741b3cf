/* polc check MODEL: runs the compiled model for several steps, and at each one starts the reference
 * from the compiled model's own state, so that errors never add up. */
#include "base/numbers.h"
#include "cli/batch.h"
#include "cli/check_report.h"
#include "cli/commands.h"
#include "codegen/artifact/describe.h"
#include "passes/pipeline.h"

#include <float.h>
#include <math.h>

enum { DEFAULT_STEPS = 3, NUDGED_RUNS = 8 };

/* The relative error of one operation, and how many of them a nudge is at most. */
static const double FLOAT32_ROUNDING = FLT_EPSILON / 2, TF32_ROUNDING = 0x1p-14, NUDGE = 32;

/* An entry, or `init`, which has no batch. */
typedef struct {
    const Entry *entry;
    Batch batch;
    int output_count;
    InputStyle style;
    Scalar **inputs, **expected, **sampled;
    Comparison *comparisons; /* Of the outputs, then of all state. */
    Findings findings;
} Subject;

typedef struct {
    Session *session;
    const Program *program;
    const polc_info *info;
    Reference *wide, *narrow;
    double rounding;
    Random random;
    polc_named_tensor *before, *after; /* The compiled model's state, around the last call. */
    float **state_spreads;
} Checker;

/* Values move by `size` of themselves at most, in directions that `key` decides. */
typedef struct {
    uint64_t key;
    double size;
} Nudge;

/* Equal values stay equal, and whole numbers stay whole: they may be counters or flags. */
static double nudged(double value, Nudge nudge) {
    if (value == floor(value))
        return value;
    Random random = {hash_int(nudge.key, (Scalar){value}.i)};
    double direction = (double)(int64_t)random_next(&random) * 0x1p-63;
    return (float)(value * (1 + nudge.size * direction));
}

static void load_tensor(const polc_tensor *tensor, Nudge nudge, Scalar *out) {
    int64_t count = tensor_elements(tensor);
    scalars_from_array(tensor->dtype, tensor->data, count, out);
    for (int64_t i = 0; nudge.size != 0 && tensor->dtype.code == POLC_FLOAT && i < count; i++)
        out[i].f = nudged(out[i].f, nudge);
}

/* Gives the status that the compiled call should have. */
static polc_code run_reference(Checker *checker, Subject *subject, Reference *reference,
                               Nudge nudge) {
    if (!subject->batch.entry) {
        reference_init(reference, checker->session->options.seed);
        return POLC_OK;
    }
    FOR_EACH (state, checker->program->states)
        load_tensor(&checker->before[(*state)->index].tensor, nudge,
                    reference_state(reference, *state));
    for (int i = 0; i < subject->entry->inputs.count; i++)
        load_tensor(&subject->batch.inputs[i], nudge, subject->inputs[i]);
    ReferenceCall call = {
        .inputs = (const Scalar *const *)subject->inputs,
        .outputs = reference == checker->wide ? subject->expected : subject->sampled,
        .extra_error = nudge.size == 0 ? 0 : copysign(FLOAT32_ROUNDING, nudge.size)};
    memcpy(call.bounds, subject->batch.bounds, sizeof call.bounds);
    reference_call(reference, subject->entry, &call);
    return call.faults[FAULT_INDEX] > call.faults[FAULT_ASSERTION] ? POLC_INDEX_OUT_OF_RANGE
           : call.faults[FAULT_ASSERTION]                          ? POLC_ASSERTION_FAILED
           : call.faults[FAULT_NOT_FINITE]                         ? POLC_NOT_FINITE
                                                                   : POLC_OK;
}

static const Scalar *result_of(Checker *checker, Subject *subject, Reference *reference,
                               int index) {
    int outputs = subject->output_count;
    if (index < outputs)
        return reference == checker->wide ? subject->expected[index] : subject->sampled[index];
    return reference_state(reference, checker->program->states.items[index - outputs]);
}

/* Points the comparisons at what the float64 reference has just made. */
static void start_comparisons(Checker *checker, Subject *subject) {
    int outputs = subject->output_count;
    for (int i = 0; i < subject->findings.count; i++) {
        Comparison *comparison = &subject->comparisons[i];
        const polc_tensor *actual =
            i < outputs ? &subject->batch.outputs[i] : &checker->after[i - outputs].tensor;
        comparison->count = tensor_elements(actual);
        comparison->actual = actual->data;
        if (i >= outputs && subject->batch.entry)
            comparison->before = checker->before[i - outputs].tensor.data;
        comparison->expected = result_of(checker, subject, checker->wide, i);
        memset(comparison->spread, 0, (size_t)comparison->count * sizeof *comparison->spread);
    }
}

static bool gains_non_finite(const Comparison *comparison) {
    polc_dtype dtype = comparison->info->dtype;
    for (int64_t i = 0; dtype.code == POLC_FLOAT && i < comparison->count; i++)
        if (!isfinite((float)comparison->expected[i].f) &&
            (!comparison->before || isfinite(scalar_at(dtype, comparison->before, i).f)))
            return true;
    return false;
}

static void choose_bounds(Checker *checker, Batch *batch, int step) {
    int64_t bounds[MAX_BOUNDS] = {0};
    for (int32_t i = 0; i < batch->entry->bound_count; i++) {
        int64_t limit = batch->entry->bounds[i]->limit;
        int64_t any = 1 + (int64_t)(random_next(&checker->random) % (uint64_t)limit);
        bounds[i] = step == 0 ? limit : step == 2 ? 1 : any;
    }
    batch_set_bounds(batch, bounds);
}

/* NaN agrees with NaN whatever the code does, so tamer inputs are tried until there is none. */
static polc_code choose_inputs(Checker *checker, Subject *subject) {
    for (InputStyle style = subject->style;; style++) {
        batch_randomise(&subject->batch, &checker->random, style);
        polc_code code = run_reference(checker, subject, checker->wide, (Nudge){0});
        start_comparisons(checker, subject);
        bool is_valid = code == POLC_OK;
        for (int i = 0; is_valid && i < subject->findings.count; i++)
            is_valid = !gains_non_finite(&subject->comparisons[i]);
        if (is_valid)
            subject->style = style;
        if (is_valid || style == INPUTS_TAME)
            return code;
    }
}

/* Runs the float32 reference only for as long as something is still unexplained. Nudges come in
 * opposite pairs, so one of each pair crosses a kink that is close enough to matter. */
static void judge(Checker *checker, Subject *subject, int step, polc_code actual,
                  polc_code expected) {
    int count = subject->findings.count, runs = subject->batch.entry ? 1 + NUDGED_RUNS : 1;
    Verdict *verdicts = NEW_ARRAY(checker->session->compiler, Verdict, count);
    bool is_code_explained = actual == expected;
    /* The outputs of a call that the guard refuses mean nothing. */
    int first = is_code_explained && actual == POLC_NOT_FINITE ? subject->entry->outputs.count : 0;
    for (int run = 0;; run++) {
        bool all_pass = is_code_explained;
        for (int i = first; i < count; i++) {
            if (run == 0 || !verdict_passes(&verdicts[i]))
                verdicts[i] = comparison_judge(&subject->comparisons[i], checker->rounding);
            all_pass &= verdict_passes(&verdicts[i]);
        }
        if (all_pass || run == runs)
            break;
        double size = run == 0 ? 0 : NUDGE * checker->rounding * (run % 2 ? 1 : -1);
        Nudge nudge = {(uint64_t)(run + 1) / 2, size};
        is_code_explained |= run_reference(checker, subject, checker->narrow, nudge) == actual;
        for (int i = 0; i < count; i++)
            comparison_add_sample(&subject->comparisons[i],
                                  result_of(checker, subject, checker->narrow, i));
    }
    findings_add(&subject->findings, step, verdicts);
    if (!is_code_explained)
        findings_add_status(&subject->findings, step, actual, expected);
}

static void read_state(Checker *checker, const polc_named_tensor *tensors) {
    polc_status status =
        polc_read_state(checker->session->model, tensors, checker->info->state_count);
    require(checker->session, &status);
}

static void check_init(Checker *checker, Subject *subject) {
    read_state(checker, checker->after);
    run_reference(checker, subject, checker->wide, (Nudge){0});
    start_comparisons(checker, subject);
    judge(checker, subject, 0, POLC_OK, POLC_OK);
}

static void check_step(Checker *checker, Subject *subject, int step) {
    read_state(checker, checker->before);
    choose_bounds(checker, &subject->batch, step);
    polc_code expected = choose_inputs(checker, subject);
    polc_status status = batch_call(checker->session, &subject->batch);
    if (status.code != POLC_INDEX_OUT_OF_RANGE && status.code != POLC_NOT_FINITE &&
        status.code != POLC_ASSERTION_FAILED)
        require(checker->session, &status);
    read_state(checker, checker->after);
    judge(checker, subject, step, status.code, expected);
}

static Subject new_subject(Checker *checker, const Entry *entry, Batch batch) {
    Session *session = checker->session;
    Compiler *c = session->compiler;
    int outputs = batch.entry ? batch.entry->output_count : 0;
    int count = outputs + checker->info->state_count;
    Subject subject = {entry, batch, outputs, .comparisons = NEW_ARRAY(c, Comparison, count)};
    if (batch.entry) {
        subject.inputs = new_scalars(session, batch.entry->inputs, batch.entry->input_count);
        subject.expected = new_scalars(session, batch.entry->outputs, outputs);
        subject.sampled = new_scalars(session, batch.entry->outputs, outputs);
    }
    subject.findings = findings_new(c, entry->name, count);
    for (int i = 0; i < count; i++) {
        bool is_output = batch.entry && i < outputs;
        const polc_tensor_info *info =
            is_output ? batch.entry->outputs[i] : checker->info->states[i - outputs];
        subject.findings.items[i].info = subject.comparisons[i].info = info;
        subject.comparisons[i].spread =
            is_output ? session_allocate(session, info_elements(info) * (int64_t)sizeof(float))
                      : checker->state_spreads[i - outputs];
    }
    return subject;
}

static void allocate_state(Checker *checker) {
    Session *session = checker->session;
    int32_t count = checker->info->state_count;
    checker->before = NEW_ARRAY(session->compiler, polc_named_tensor, count);
    checker->after = NEW_ARRAY(session->compiler, polc_named_tensor, count);
    checker->state_spreads = NEW_ARRAY(session->compiler, float *, count);
    for (int32_t i = 0; i < count; i++) {
        const polc_tensor_info *state = checker->info->states[i];
        checker->before[i].name = checker->after[i].name = state->name;
        checker->before[i].tensor =
            polc_host_tensor(state, session_allocate(session, state->bytes));
        checker->after[i].tensor = polc_host_tensor(state, session_allocate(session, state->bytes));
        checker->state_spreads[i] =
            session_allocate(session, info_elements(state) * (int64_t)sizeof(float));
    }
}

static bool has_same_state(const polc_info *a, const polc_info *b) {
    bool is_same = a->state_count == b->state_count;
    for (int32_t i = 0; is_same && i < a->state_count; i++)
        is_same = strcmp(a->states[i]->name, b->states[i]->name) == 0 &&
                  dtype_equal(a->states[i]->dtype, b->states[i]->dtype) &&
                  a->states[i]->bytes == b->states[i]->bytes;
    return is_same;
}

static Checker new_checker(Session *session) {
    Compiler *c = session->compiler;
    const polc_info *info = session->artifact.info;
    Program *program = session_artifact_program(session);
    const polc_info *ours = describe_program(c, program, info->name);
    if (ours->signature != info->signature || !has_same_state(ours, info))
        fail_at(c, NULL,
                "the source in %s, which polc %s compiled, gives other entries or state now",
                session->options.model, info->compiler_version);
    run_reference_pipeline(c, program);
    Checker checker = {session, program, info, .random = {session->options.seed}};
    ReferenceOptions mode = {.guard = info->features & POLC_GUARD};
    checker.wide = session_reference(session, program, mode);
    mode.float32 = true;
    checker.narrow = session_reference(session, program, mode);
    bool uses_tf32 = session->model->device.type == POLC_CUDA && (info->features & POLC_TF32);
    checker.rounding = uses_tf32 ? TF32_ROUNDING : FLOAT32_ROUNDING;
    allocate_state(&checker);
    return checker;
}

void command_check(Session *session) {
    Compiler *c = session->compiler;
    session_open_artifact(session);
    session_create_model(session);
    Checker checker = new_checker(session);
    int count = checker.info->entry_count;
    Subject *subjects = NEW_ARRAY(c, Subject, count);
    for (int i = 0; i < count; i++)
        subjects[i] =
            new_subject(&checker, checker.program->entries.items[i], batch_new(session, i));
    Subject init = new_subject(&checker, checker.program->init, (Batch){0});
    check_init(&checker, &init);
    session_load_state(session);
    /* Entries take turns, so that each meets state that the others have changed. */
    int steps = session->options.steps ? (int)session->options.steps : DEFAULT_STEPS;
    for (int step = 0; step < steps; step++)
        for (int i = 0; i < count; i++)
            check_step(&checker, &subjects[i], step);

    const char *device = session->model->device.type == POLC_CUDA ? "cuda" : "cpu";
    printf("%s on %s against the float64 reference, steps: %d\n", session->options.model, device,
           steps);
    int failures = findings_print(session, &init.findings);
    for (int i = 0; i < count; i++)
        failures += findings_print(session, &subjects[i].findings);
    if (failures)
        fail_at(c, NULL, "the compiled model differs from the reference; mismatches: %d", failures);
    puts("\nok: everything is within its tolerance");
}
