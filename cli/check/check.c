/* polc check MODEL: calls the compiled model, and each time starts the reference from the compiled
 * model's own state, so that errors never add up. */
#include "cli/check/check.h"

#include "base/numbers.h"
#include "cli/check/call.h"
#include "cli/check/explore.h"
#include "cli/check/member.h"
#include "cli/check/report.h"
#include "cli/commands.h"
#include "runtime/artifact.h"

enum { DEFAULT_STEPS = 3 };

static const int64_t WORK_FOR_DEFAULT_STEPS = 3000000000;

typedef struct {
    Session *whole;
    int32_t member;
    Session session; /* The member's. */
    int32_t entry;
    int failures;
    bool has_gaps;
} Check;

static void run_check(Check *check, void (*work)(Compiler *, void *)) {
    Compiler *c = check->whole->compiler;
    check->session = member_session(check->whole, check->member);
    bool has_run = compiler_try(c, work, check);
    session_release_memory(&check->session);
    if (!has_run)
        fail_with(c, c->error);
}

static void check_quietly(Compiler *c, void *context) {
    (void)c;
    Check *check = context;
    Checker checker = checker_new(&check->session);
    Subject subject = subject_new(&checker, check->entry);
    explore_step(&checker, &subject, 0);
    explore_further(&checker, &subject, false);
    checker_write_state(&checker);
    check->failures = count_failures(&subject);
}

bool entry_passes_check(Session *session, int32_t entry) {
    Check check = {session, member_count(session->artifact.info) - 1, .entry = entry};
    run_check(&check, check_quietly);
    return check.failures == 0;
}

static int64_t steps_for(const Options *options, const Subject *subject) {
    int64_t affordable = max_i64(1, WORK_FOR_DEFAULT_STEPS / subject->work);
    return options->steps ? options->steps : min_i64(DEFAULT_STEPS, affordable);
}

static void explore(Checker *checker, Subject *subjects, int count) {
    const Options *options = &checker->session->options;
    int steps = options->steps ? (int)options->steps : DEFAULT_STEPS;
    /* Entries take turns, so that each meets state that the others have changed. */
    for (int step = 0; step < steps; step++)
        for (int i = 0; i < count; i++)
            if (step < steps_for(options, &subjects[i]) &&
                explore_step(checker, &subjects[i], step))
                checker_keep_state(checker);
    for (int i = 0; i < count; i++)
        explore_further(checker, &subjects[i], steps >= DEFAULT_STEPS);
}

static void report(Check *check, const Subject *init, const Subject *subjects, int count) {
    Session *session = &check->session;
    const char *device = session->model->device.type == POLC_CUDA ? "cuda" : "cpu";
    if (polc_population(check->whole->artifact.info))
        printf("%smember %d of ", check->member ? "\n" : "", check->member);
    printf("%s on %s against the float64 reference\n", session->options.model, device);
    print_findings(session, init);
    check->failures += count_failures(init);
    Text gaps = {session->compiler};
    for (int i = 0; i < count; i++) {
        print_findings(session, &subjects[i]);
        check->failures += count_failures(&subjects[i]);
        describe_gaps(&gaps, &subjects[i]);
    }
    if (gaps.size)
        printf("\nnot checked:\n%s", text_string(&gaps));
    check->has_gaps |= gaps.size > 0;
}

static void check_aloud(Compiler *c, void *context) {
    Check *check = context;
    Checker checker = checker_new(&check->session);
    int count = checker.info->entry_count;
    checker.progress = progress_new();
    Subject init = subject_new(&checker, count);
    compare_init(&checker, &init);
    if (check->whole->options.load) {
        session_load_state(check->whole);
        checker_read_state(&checker);
        checker_keep_state(&checker);
    }
    Subject *subjects = NEW_ARRAY(c, Subject, count);
    for (int i = 0; i < count; i++)
        subjects[i] = subject_new(&checker, i);
    explore(&checker, subjects, count);
    progress_end(&checker.progress);
    report(check, &init, subjects, count);
}

/* All members run the same code, so the first and the last stand for those between them. */
void command_check(Session *session) {
    session_open_artifact(session);
    Check check = {session};
    int32_t last = member_count(session->artifact.info) - 1;
    for (; check.member <= last; check.member += last ? last : 1) {
        session_create_model(session);
        run_check(&check, check_aloud);
    }
    if (check.failures)
        fail_at(session->compiler, NULL,
                "the compiled model differs from the reference; mismatches: %d", check.failures);
    puts(check.has_gaps ? "\nok: the rest is within its tolerance"
                        : "\nok: everything is within its tolerance");
}
