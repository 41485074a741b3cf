#include "cli/check/call.h"

#include "base/numbers.h"

#include <math.h>

/* The float32 reference runs only for as long as something is unexplained, so these cost nothing
 * but for a near miss or a real fault. */
enum { FEWEST_SAMPLES = 9, MOST_SAMPLES = 33, WORK_FOR_SAMPLES = 1 << 30 };

/* How many roundings a nudge is at most. Among millions of elements some are always near a kink,
 * and a longer nudge finds them all in fewer runs. */
static const double NUDGE = 32, NUDGE_OF_LARGE_ENTRY = 256;
enum { LARGE_ENTRY = 1 << 28 };

static const double LARGEST_COUNT = 1 << 16;

/* The roundings by which each sum, `exp` or the like is off: 2 at first, and in the end this many.
 */
static const double MOST_EXTRA_ROUNDINGS = 8;

/* Values move by `size` of themselves at most, in directions that `key` decides. */
typedef struct {
    uint64_t key;
    double size;
    double extra_error; /* As in ReferenceCall, and so are the rest. */
    uint64_t leaning;
    Shortening shortening;
} Nudge;

/* Equal values stay equal, and small whole numbers stay whole: they may be counters or flags. */
static double nudged(double value, Nudge nudge) {
    if (fabs(value) <= LARGEST_COUNT && value == (int)value)
        return value;
    uint64_t bits = hash_int(hash_int(nudge.key, (Scalar){value}.i), 0);
    return (float)(value * (1 + nudge.size * (double)(int64_t)bits * 0x1p-63));
}

static void load_tensor(const polc_tensor *tensor, Nudge nudge, Scalar *out) {
    int64_t count = tensor_elements(tensor);
    if (tensor->dtype.code != POLC_FLOAT) {
        scalars_from_array(tensor->dtype, tensor->data, count, out);
        return;
    }
    const float *values = tensor->data;
    for (int64_t i = 0; i < count; i++)
        out[i].f = nudge.size == 0 ? values[i] : nudged(values[i], nudge);
}

static void load_state(Checker *checker, Reference *reference, int index, Nudge nudge) {
    load_tensor(&checker->before[index].tensor, nudge,
                reference_state(reference, checker->program->states.items[index]));
}

typedef struct {
    Progress *progress;
    Coverage *coverage; /* NULL in a sample. */
} Watcher;

static void watch(void *context, const Node *node, const Array *operands, const Array *result) {
    const Watcher *watcher = context;
    if (watcher->coverage)
        coverage_watch(watcher->coverage, node, operands, result);
    if (!op_is(node->op, VIEW) && node->input_count)
        progress_tick(watcher->progress);
}

static polc_code call_reference(Checker *checker, Subject *subject, Reference *reference,
                                ReferenceCall *call) {
    call->inputs = (const Scalar *const *)subject->inputs;
    call->watch = watch;
    call->watcher =
        &(Watcher){&checker->progress, reference == checker->wide ? &subject->coverage : NULL};
    memcpy(call->bounds, subject->batch.bounds, sizeof call->bounds);
    reference_call(reference, subject->entry, call);
    const int64_t *faults = call->faults;
    return faults[FAULT_INDEX] > faults[FAULT_ASSERTION] ? POLC_INDEX_OUT_OF_RANGE
           : faults[FAULT_ASSERTION]                     ? POLC_ASSERTION_FAILED
           : faults[FAULT_NOT_FINITE]                    ? POLC_NOT_FINITE
                                                         : POLC_OK;
}

void probe_call(Checker *checker, Subject *subject) {
    FOR_EACH (item, subject->slice.nodes) {
        const Attrs *attrs = &(*item)->attrs;
        if ((*item)->op == OP_INPUT)
            load_tensor(&subject->batch.inputs[attrs->index], (Nudge){0},
                        subject->inputs[attrs->index]);
        else if ((*item)->op == OP_READ)
            load_state(checker, checker->wide, attrs->state->index, (Nudge){0});
    }
    coverage_start(&subject->coverage, true);
    call_reference(checker, subject, checker->wide,
                   &(ReferenceCall){.wanted = subject->slice.wanted});
}

static bool is_init(const Subject *subject) {
    return !subject->batch.entry;
}

static polc_code run_reference(Checker *checker, Subject *subject, Reference *reference,
                               Nudge nudge) {
    if (is_init(subject)) {
        reference_init(reference, checker->session->options.seed);
        return POLC_OK;
    }
    for (int i = 0; i < checker->info->state_count; i++)
        if (subject->touches[i])
            load_state(checker, reference, i, nudge);
    for (int i = 0; i < subject->entry->inputs.count; i++)
        load_tensor(&subject->batch.inputs[i], nudge, subject->inputs[i]);
    ReferenceCall call = {.outputs =
                              reference == checker->wide ? subject->expected : subject->sampled,
                          .extra_error = nudge.extra_error,
                          .leaning = nudge.leaning,
                          .shortening = nudge.shortening};
    return call_reference(checker, subject, reference, &call);
}

static const Scalar *result_of(Checker *checker, Subject *subject, Reference *reference,
                               int index) {
    int outputs = subject->output_count;
    if (index < outputs)
        return reference == checker->wide ? subject->expected[index] : subject->sampled[index];
    return reference_state(reference, checker->program->states.items[index - outputs]);
}

/* Points a comparison at what the float64 reference has just made. */
static void start_comparison(Checker *checker, Subject *subject, int index) {
    int state = index - subject->output_count;
    Comparison *comparison = &subject->comparisons[index];
    const polc_tensor *actual =
        state < 0 ? &subject->batch.outputs[index] : &checker->after[state].tensor;
    comparison->count = tensor_elements(actual);
    comparison->actual = actual->data;
    comparison->before = state < 0 || is_init(subject) ? NULL : checker->before[state].tensor.data;
    comparison->expected = result_of(checker, subject, checker->wide, index);
    comparison->pools_spread = subject->work > LARGE_ENTRY || checker->operand_bits;
    comparison->samples = 0;
}

polc_code expect_call(Checker *checker, Subject *subject) {
    checker->progress.activity = "the reference";
    coverage_start(&subject->coverage, false);
    polc_code code = run_reference(checker, subject, checker->wide, (Nudge){0});
    for (int i = 0; i < subject->result_count; i++) {
        subject->comparisons[i].count = 0;
        if (subject->findings[i].span || is_init(subject))
            start_comparison(checker, subject, i);
    }
    return code;
}

/* State that the entry does not write is compared only if the compiled code has changed it. */
static void add_stray_writes(Checker *checker, Subject *subject) {
    for (int state = 0; state < checker->info->state_count; state++) {
        int index = subject->output_count + state;
        if (subject->comparisons[index].count || !checker_has_changed(checker, state))
            continue;
        load_state(checker, checker->wide, state, (Nudge){0});
        start_comparison(checker, subject, index);
    }
}

/* Nudges come in opposite pairs, so one of each pair crosses a kink that is close enough to matter.
 * One sample has none, and so rounds most nearly as compiled code does. */
static Nudge nudge_for(const Checker *checker, const Subject *subject, int sample) {
    bool is_large = subject->work > LARGE_ENTRY;
    int plain = is_large ? FEWEST_SAMPLES - 1 : 0, turn = sample - (sample > plain),
        pair = turn / 2;
    if (sample == plain)
        return (Nudge){.shortening = {checker->operand_bits}};
    int sign = turn % 2 ? 1 : -1;
    double roundings = is_large ? MOST_EXTRA_ROUNDINGS : fmin(2 << pair, MOST_EXTRA_ROUNDINGS);
    return (Nudge){(uint64_t)pair,
                   sign * (is_large ? NUDGE_OF_LARGE_ENTRY : NUDGE) * ROUNDING,
                   sign * roundings * ROUNDING,
                   sample < FEWEST_SAMPLES ? 0 : (uint64_t)sample,
                   {checker->operand_bits, sign, (uint64_t)pair}};
}

/* A call that is a whole training run leaves any other run of it behind, and further samples would
 * only show that again. If most results are noise, so are the rest of those that rounding moves. */
static void give_up_if_diverged(const Subject *subject, Verdict *verdicts) {
    int noisy = 0, changed = 0;
    for (int i = 0; i < subject->result_count; i++) {
        noisy += verdicts[i].is_noise;
        changed += verdicts[i].has_changed;
    }
    for (int i = 0; 2 * noisy > changed && i < subject->result_count; i++) {
        if (verdicts[i].is_moved) {
            verdicts[i].is_noise = true;
            verdicts[i].tolerance = fmax(verdicts[i].tolerance, verdicts[i].error);
        }
    }
}

/* A float supplement holds what rounding did to other state, and that state is judged. */
static Verdict judge_result(const Comparison *comparison) {
    Verdict verdict = comparison_judge(comparison);
    if (comparison->info->role == POLC_SUPPLEMENT && comparison->info->dtype.code == POLC_FLOAT &&
        isfinite(verdict.error))
        verdict.tolerance = fmax(verdict.tolerance, verdict.error);
    return verdict;
}

/* Returns whether the status is explained. */
static bool judge(Checker *checker, Subject *subject, polc_code actual, polc_code expected,
                  Verdict *verdicts) {
    int64_t affordable = min_i64(MOST_SAMPLES, WORK_FOR_SAMPLES / subject->work);
    int samples = is_init(subject) ? 1 : (int)max_i64(FEWEST_SAMPLES, affordable);
    bool is_code_explained = actual == expected;
    checker->progress.activity = "the reference in float32, to see what rounding can do";
    for (int sample = 0;; sample++) {
        for (int i = 0; i < subject->result_count; i++)
            if (subject->comparisons[i].count && (sample == 0 || !verdict_passes(&verdicts[i])))
                verdicts[i] = judge_result(&subject->comparisons[i]);
        if (subject->work > LARGE_ENTRY)
            give_up_if_diverged(subject, verdicts);
        bool all_pass = is_code_explained;
        for (int i = 0; i < subject->result_count; i++)
            all_pass &= verdict_passes(&verdicts[i]);
        if (all_pass || sample == samples)
            return is_code_explained;
        Nudge nudge = nudge_for(checker, subject, sample);
        is_code_explained |= run_reference(checker, subject, checker->narrow, nudge) == actual;
        for (int i = 0; i < subject->result_count; i++)
            if (!verdict_passes(&verdicts[i]) && (subject->findings[i].span || is_init(subject)))
                comparison_add_sample(&subject->comparisons[i],
                                      result_of(checker, subject, checker->narrow, i));
    }
}

static void add_verdict(Finding *finding, const Verdict *verdict, bool is_blind, const char *call) {
    bool is_worse = verdict_severity(verdict) > verdict_severity(&finding->verdict);
    if (!finding->call || (is_worse && verdict_passes(&finding->verdict))) {
        finding->verdict = *verdict;
        finding->call = call;
    }
    finding->has_changed |= verdict->has_changed;
    finding->was_seen |= verdict->has_changed && !is_blind;
    finding->was_seen_closely |= verdict->has_changed && !is_blind && !verdict->is_noise;
}

static const char *outcome_text(polc_code code) {
    return code == POLC_INDEX_OUT_OF_RANGE ? "an index out of range"
           : code == POLC_ASSERTION_FAILED ? "a failed assertion"
           : code == POLC_NOT_FINITE       ? "a value that is not finite"
           : code == POLC_OK               ? "success"
                                           : NULL;
}

static bool add_findings(Checker *checker, Subject *subject, polc_code actual, polc_code expected,
                         const char *name) {
    Compiler *c = checker->session->compiler;
    /* The outputs of a call that the guard refuses mean nothing. */
    bool is_refused = actual == POLC_NOT_FINITE, gave_nan = is_refused;
    for (int i = 0; is_refused && i < subject->output_count; i++)
        subject->comparisons[i].count = 0;
    Verdict *verdicts = NEW_ARRAY(c, Verdict, subject->result_count);
    if (!judge(checker, subject, actual, expected, verdicts) && !subject->status_mismatch)
        subject->status_mismatch =
            string_format(c, "%s the call reports %s, and the reference %s", name,
                          outcome_text(actual), outcome_text(expected));
    for (int i = 0; i < subject->result_count; i++) {
        if (!subject->comparisons[i].count)
            continue;
        bool is_blind = !is_init(subject) && comparison_is_blind(&subject->comparisons[i]);
        add_verdict(&subject->findings[i], &verdicts[i], is_blind, name);
        gave_nan |= is_blind;
    }
    coverage_commit(&subject->coverage, gave_nan);
    return !gave_nan;
}

bool compare_call(Checker *checker, Subject *subject, polc_code expected, const char *name) {
    checker->progress.activity = "the compiled code";
    progress_tick(&checker->progress);
    checker_write_state(checker);
    polc_status status = batch_call(checker->session, &subject->batch);
    if (!outcome_text(status.code))
        require(checker->session, &status);
    /* The passes drop a gather that nothing uses, and its fault with it. */
    if (subject->is_steered && expected == POLC_INDEX_OUT_OF_RANGE)
        expected = status.code;
    subject->calls++;
    checker_read_state(checker);
    add_stray_writes(checker, subject);
    return add_findings(checker, subject, status.code, expected, name);
}

void compare_init(Checker *checker, Subject *subject) {
    expect_call(checker, subject);
    add_findings(checker, subject, POLC_OK, POLC_OK, "at step 1");
}
