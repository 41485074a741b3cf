/* Reads the lines that `print` has left in a member's state, and gives them to the user. */
#ifndef POLC_RUNTIME_LOG_H
#define POLC_RUNTIME_LOG_H

#include "runtime/artifact.h"
#include "runtime/status.h"

/* NULL in a model that never prints. */
typedef struct Log Log;

bool log_new(polc_model *model, Log **out_log, polc_status *status);
/* Shows those that are new, in their order. Members may do so at once, on a CPU. */
bool log_show(Log *log, int32_t member, polc_status *status);
bool log_show_all(Log *log, polc_status *status);
/* The same, if the entry has a `print`. On a GPU, even looking costs a copy for each member. */
bool log_show_entry(Log *log, int32_t entry, polc_status *status);

#endif
