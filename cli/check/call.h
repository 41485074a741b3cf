/* One call, from the state `before` and the subject's batch: in the reference, and compiled. */
#ifndef POLC_CLI_CHECK_CALL_H
#define POLC_CLI_CHECK_CALL_H

#include "cli/check/checker.h"

/* Runs only the subject's slice in the reference, and measures its decisions. */
void probe_call(Checker *checker, Subject *subject);
/* Runs the float64 reference, and gives the status that the compiled call should have. */
polc_code expect_call(Checker *checker, Subject *subject);
/* After that: runs the compiled code, and adds to the findings and the coverage. `name` says which
 * call this is, as in "at step 2". Returns false if the call gave NaN. */
bool compare_call(Checker *checker, Subject *subject, polc_code expected, const char *name);
/* Of the state that the model has been created with. */
void compare_init(Checker *checker, Subject *subject);

#endif
