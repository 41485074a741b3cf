#include "tests/frontend/outcome.h"

#include "ir/print.h"
#include "ir/verify.h"

#include <string.h>

typedef struct {
    const char *path;
    FrontendOptions options;
    Outcome outcome;
} Job;

/* Some tests work their way up to a limit, perhaps under a sanitizer. */
enum { TIMEOUT_SECONDS = 300 };

static Compiler compiler;
Compiler *scratch = &compiler;

static void set_up(void) {
    compiler_init(scratch);
}

static void tear_down(void) {
    compiler_free(scratch);
}

TCase *new_case(Suite *suite, const char *name) {
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    suite_add_tcase(suite, tests);
    return tests;
}

static void elaborate(Compiler *c, void *context) {
    Job *job = context;
    Sources sources;
    size_t before = c->allocated;
    const Program *program = frontend_compile(c, job->path, &job->options, &sources);
    job->outcome.bytes = c->allocated - before;
    program_verify(c, program, "frontend");
    Text text = {c};
    program_print(&text, program);
    job->outcome.text = text_string(&text);
}

Outcome elaborate_file(const char *path, FrontendOptions options) {
    Job job = {path, options};
    job.outcome.succeeded = compiler_try(scratch, elaborate, &job);
    if (!job.outcome.succeeded)
        job.outcome.text = scratch->error;
    return job.outcome;
}

Source *source_of(const char *path, const char *text) {
    Source source = {path, text, strlen(text)};
    return COPY_ARRAY(scratch, &source, 1);
}

Outcome elaborate_text(const char *text) {
    FrontendOptions options = {0};
    PUSH(scratch, options.sources, source_of("model.ir", text));
    return elaborate_file("model.ir", options);
}

void expect_error(Outcome outcome, const char *place, const char *message) {
    ck_assert_msg(!outcome.succeeded, "expected the error \"%s\"", message);
    ck_assert_msg(strncmp(outcome.text, place, strlen(place)) == 0 && strstr(outcome.text, message),
                  "expected \"%s\" at %s, found: %.500s", message, place, outcome.text);
}
