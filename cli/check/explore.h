/* The calls that `polc check` makes of an entry. */
#ifndef POLC_CLI_CHECK_EXPLORE_H
#define POLC_CLI_CHECK_EXPLORE_H

#include "cli/check/checker.h"

/* A call on usual inputs, from the natural state. Returns false if it gave NaN. */
bool explore_step(Checker *checker, Subject *subject, int step);
/* Calls that go where the steps have not. None of them changes the natural state. Unless it is
 * `thorough`, they are only for the decisions in the model's own source. */
void explore_further(Checker *checker, Subject *subject, bool is_thorough);

#endif
