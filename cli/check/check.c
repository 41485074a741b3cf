/* polc check MODEL: calls the compiled model, and each time starts the reference from the compiled
 * model's own state, so that errors never add up. */
#include "cli/check/check.h"

#include "base/numbers.h"
#include "cli/check/call.h"
#include "cli/check/explore.h"
#include "cli/check/report.h"
#include "cli/commands.h"

enum { DEFAULT_STEPS = 3 };

static const int64_t WORK_FOR_DEFAULT_STEPS = 3000000000;

typedef struct {
    Session session;
    int32_t entry;
    bool passes;
} QuietCheck;

static void check_quietly(Compiler *c, void *context) {
    (void)c;
    QuietCheck *check = context;
    Checker checker = checker_new(&check->session);
    Subject subject = subject_new(&checker, check->entry);
    explore_step(&checker, &subject, 0);
    explore_further(&checker, &subject, false);
    checker_write_state(&checker);
    check->passes = count_failures(&subject) == 0;
}

bool entry_passes_check(Session *session, int32_t entry) {
    QuietCheck check = {{session->compiler, session->options, .artifact = session->artifact,
                         .model = session->model},
                        entry};
    bool has_run = compiler_try(session->compiler, check_quietly, &check);
    session_release_memory(&check.session);
    if (!has_run)
        fail_with(session->compiler, session->compiler->error);
    return check.passes;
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

static void report(Session *session, const Subject *init, const Subject *subjects, int count) {
    const char *device = session->model->device.type == POLC_CUDA ? "cuda" : "cpu";
    printf("%s on %s against the float64 reference\n", session->options.model, device);
    print_findings(session, init);
    int failures = count_failures(init);
    Text gaps = {session->compiler};
    for (int i = 0; i < count; i++) {
        print_findings(session, &subjects[i]);
        failures += count_failures(&subjects[i]);
        describe_gaps(&gaps, &subjects[i]);
    }
    if (gaps.size)
        printf("\nnot checked:\n%s", text_string(&gaps));
    if (failures)
        fail_at(session->compiler, NULL,
                "the compiled model differs from the reference; mismatches: %d", failures);
    puts(gaps.size ? "\nok: the rest is within its tolerance"
                   : "\nok: everything is within its tolerance");
}

void command_check(Session *session) {
    session_open_artifact(session);
    session_create_model(session);
    Checker checker = checker_new(session);
    int count = checker.info->entry_count;
    checker.progress = progress_new();
    Subject init = subject_new(&checker, count);
    compare_init(&checker, &init);
    if (session->options.load) {
        session_load_state(session);
        checker_read_state(&checker);
        checker_keep_state(&checker);
    }
    Subject *subjects = NEW_ARRAY(session->compiler, Subject, count);
    for (int i = 0; i < count; i++)
        subjects[i] = subject_new(&checker, i);
    explore(&checker, subjects, count);
    progress_end(&checker.progress);
    report(session, &init, subjects, count);
}
