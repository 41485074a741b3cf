/* Runs the frontend, and keeps what came of it as text. */
#ifndef POLC_TESTS_FRONTEND_OUTCOME_H
#define POLC_TESTS_FRONTEND_OUTCOME_H

#include "base/text.h"
#include "frontend/frontend.h"
#include "tests/support/suite.h"

typedef struct {
    bool succeeded;
    const char *text; /* The verified program, printed, or else the diagnostic. */
    size_t bytes;     /* The memory that elaboration took. */
} Outcome;

/* Holds each test's outcomes. The fixture of new_case renews it. */
extern Compiler *scratch;

TCase *new_case(Suite *suite, const char *name);
Outcome elaborate_file(const char *path, FrontendOptions options);
/* As the file "model.ir". */
Outcome elaborate_text(const char *text);
Source *source_of(const char *path, const char *text);
void expect_error(Outcome outcome, const char *place, const char *message);

void add_file_tests(Suite *suite);
void add_limit_tests(Suite *suite);

#endif
