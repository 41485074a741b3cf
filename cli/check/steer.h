/* Searches for state and inputs that send a decision the way that it has not yet gone. */
#ifndef POLC_CLI_CHECK_STEER_H
#define POLC_CLI_CHECK_STEER_H

#include "cli/check/checker.h"

typedef struct {
    int probes;
    int64_t work;
} Budget;

/* Changes `before` and the batch, and returns whether they now lead there. Takes what it has used
 * off the budget. */
bool steer(Checker *checker, Subject *subject, const Decision *decision, Outcome outcome,
           Budget *budget);

#endif
