/* Shows a run's evaluations: a line for each, a CSV log, and at the end a learning curve. */
#ifndef EXAMPLES_COMMON_PROGRESS_H
#define EXAMPLES_COMMON_PROGRESS_H

#include "examples/common/options.h"

typedef struct {
    const Settings *settings;
    FILE *log;
    double started;
    double *returns;
    int64_t count, last_step;
} Progress;

Progress progress_start(const Settings *settings);

/* Whether an evaluation is due after `step` steps. One always is at the end. */
bool progress_due(const Progress *progress, int64_t step);

/* Records an evaluation, and saves the checkpoint if there is to be one. */
void progress_report(Progress *progress, polc_model *model, int64_t step, double mean_return);

/* Draws the curve, prints the final return, and frees what `progress` holds. */
void progress_finish(Progress *progress);

#endif
