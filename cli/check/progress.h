/* Says what a slow check is doing, on the standard error. A quick one says nothing. */
#ifndef POLC_CLI_CHECK_PROGRESS_H
#define POLC_CLI_CHECK_PROGRESS_H

#include "base/compiler.h"

/* A zeroed one is silent. */
typedef struct {
    bool is_shown, is_on_terminal;
    int64_t start, next; /* In nanoseconds. */
    const char *entry, *call, *activity;
} Progress;

Progress progress_new(void);
/* Cheap enough to call after every op. */
void progress_tick(Progress *progress);
/* Clears the line on a terminal. */
void progress_end(const Progress *progress);

#endif
