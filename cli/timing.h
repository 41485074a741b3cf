/* Times the calls of one entry. */
#ifndef POLC_CLI_TIMING_H
#define POLC_CLI_TIMING_H

#include "cli/batch.h"

enum { TIMED_BATCHES = 4 };

typedef struct {
    Session *session;
    Batch batches[TIMED_BATCHES]; /* Taken in turn, so that the inputs change as a trainer's do. */
    int64_t calls;
    polc_tensor *resident; /* If not NULL, calls are queued, on these inputs in device memory. */
} Workload;

Workload workload_new(Session *session, int32_t entry);
/* From now on, calls take the inputs that the last one left on the GPU, and do not wait. */
void queue_calls(Workload *workload);
/* In microseconds a call. */
double time_calls(Workload *workload, int64_t count);
/* Finding out also warms up. */
int64_t calls_per_round(Workload *workload, double round_us);
void sort_times(double *times, int count);

#endif
