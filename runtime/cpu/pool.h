/* Threads that run the pieces of a stage. The caller is thread 0, and the others start on demand.
 *
 * Each thread works through its own share, so it meets the same data from call to call, and then
 * takes from the far end of the others'. So the caller waits only for pieces that are under way,
 * never for a thread that is asleep, descheduled or could not be started. */
#ifndef POLC_RUNTIME_CPU_POOL_H
#define POLC_RUNTIME_CPU_POOL_H

#include "runtime/cpu_code.h"
#include "runtime/heap.h"

enum { AWAKE_NANOSECONDS = 400000 }; /* After this, any waiting thread sleeps. */

/* The tiles [first, end) of a task. */
typedef struct {
    CpuTaskFunction *run;
    int64_t first, end;
} Piece;

/* Thread t owns the pool's pieces from starts[t] up to starts[t + 1]. */
typedef struct {
    int threads;
    const uint32_t *starts;
} Shares;

typedef struct {
    int threads;
    const Piece *pieces; /* Of all stages. */
    const CpuFrame *frame;
    char *locals; /* `local_bytes` for each thread. */
    int64_t local_bytes;
    void (*while_waiting)(const CpuFrame *frame); /* Now and then, when the caller waits long. */
} PoolSetup;

typedef struct Pool Pool;

Pool *pool_new(const PoolSetup *setup, Heap *heap, polc_status *status);
/* Returns when all pieces have run. */
void pool_run(Pool *pool, const Shares *shares);
void pool_stop(Pool *pool);

#endif
