/* Each errors/NAME.ir must fail with the diagnostic in errors/NAME.txt. With POLC_ACCEPT set, the
 * .txt files are written instead. */
#include "tests/frontend/outcome.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_DIAGNOSTIC = 4096 };

static void accept_diagnostic(const char *path, const char *diagnostic) {
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    fputs(diagnostic, file);
    fclose(file);
}

static bool matches_expectation(const char *program) {
    const char *path = string_format(scratch, "%.*s.txt", (int)strlen(program) - 3, program);
    Outcome outcome = elaborate_file(program, (FrontendOptions){0});
    const char *found = outcome.succeeded ? "no error\n" : outcome.text;
    if (getenv("POLC_ACCEPT"))
        accept_diagnostic(path, found);
    char expected[MAX_DIAGNOSTIC] = {0};
    FILE *file = fopen(path, "r");
    bool has_text = file && fread(expected, 1, sizeof expected - 1, file) > 0;
    if (file)
        fclose(file);
    if (has_text && !outcome.succeeded && strcmp(found, expected) == 0)
        return true;
    fprintf(stderr, "%s gives:\n%sand %s expects:\n%s", program, found, path, expected);
    return false;
}

START_TEST(bad_programs_get_their_diagnostics) {
    ck_assert_int_eq(chdir(POLC_SOURCE_DIR "/tests/frontend/errors"), 0);
    glob_t programs;
    ck_assert_int_eq(glob("*.ir", 0, NULL, &programs), 0);
    int mismatches = 0;
    for (size_t i = 0; i < programs.gl_pathc; i++) {
        mismatches += !matches_expectation(programs.gl_pathv[i]);
        compiler_free(scratch);
    }
    globfree(&programs);
    ck_assert_int_eq(mismatches, 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("frontend");
    tcase_add_test(new_case(suite, "diagnostics"), bad_programs_get_their_diagnostics);
    add_file_tests(suite);
    add_limit_tests(suite);
    return suite;
}
