/* Independent jobs, on as many threads as this process has cores. */
#ifndef POLC_BASE_PARALLEL_H
#define POLC_BASE_PARALLEL_H

#include <stddef.h>

/* Calls `run` on each of an array's jobs, taking them in order. It must not use the Compiler. */
void run_in_parallel(void (*run)(void *job), void *jobs, int count, size_t job_size);

#endif
