/* Searches the fields of one entry's schedule, by timing. */
#ifndef POLC_CLI_TUNE_SEARCH_H
#define POLC_CLI_TUNE_SEARCH_H

#include "cli/tune/contender.h"

typedef struct {
    Schedule schedule; /* The one that the search started from, unless another is faster. */
    double start_us, start_modelled_us;
    double best_us, best_modelled_us;
    const char *error; /* If not NULL, the entry could not be timed, and there are no times. */
    int timed;         /* Schedules with code of their own. */
} Tuned;

/* Starts no trial that it expects to end after `deadline`, in process_nanoseconds. Reports each on
 * the standard error. */
Tuned search_entry(Session *session, const Optimised *model, int entry, const Schedule *start,
                   int64_t deadline);

#endif
