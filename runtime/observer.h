/* What the user sees of a call while it runs, and their way to stop it. A device comes here at
 * each pause: the end of a step of a long loop, where the state is whole. */
#ifndef POLC_RUNTIME_OBSERVER_H
#define POLC_RUNTIME_OBSERVER_H

#include "runtime/status.h"
#include "runtime/sync.h"

#include <pthread.h>

enum { REPORT_NANOSECONDS = 50000000, NO_ENTRY = -1 };

typedef struct {
    polc_callbacks callbacks;
    _Atomic bool is_cancelled;
    Lock callback_lock;
    _Atomic pthread_t calling_back; /* The thread that is in a callback, or 0. */
    bool may_stop;                  /* Not among ranks, since the others would wait for ever. */

    /* Of the call under way: */
    int32_t entry;            /* NO_ENTRY once it has reached its end. */
    bool has_busy_members;    /* Other threads go on with them during a callback. */
    _Atomic bool has_met_nan; /* The guard will undo it. */
    _Atomic int64_t steps_done;
    int64_t step_count;
    int64_t next_report; /* When it is due; 0 until the first pause. */
} Observer;

static inline void observer_start_call(Observer *observer, int32_t entry) {
    observer->entry = entry;
    atomic_store_explicit(&observer->is_cancelled, false, memory_order_relaxed);
    atomic_store_explicit(&observer->steps_done, 0, memory_order_relaxed);
    observer->next_report = 0;
}

static inline void observer_add_steps(Observer *observer, int64_t steps) {
    atomic_fetch_add_explicit(&observer->steps_done, steps, memory_order_relaxed);
}

static inline bool observer_wants_stop(const Observer *observer) {
    return observer->may_stop && atomic_load(&observer->is_cancelled);
}

static inline bool observer_is_calling_back(const Observer *observer) {
    pthread_t thread = atomic_load_explicit(&observer->calling_back, memory_order_relaxed);
    return thread && pthread_equal(thread, pthread_self());
}

/* Reports progress, if that is due. Only for the thread that made the call. */
void observer_report(Observer *observer);
void observer_print(Observer *observer, int32_t member, const char *text);
/* Gives false, with the status of a call that has stopped. */
bool observer_stop(const Observer *observer, polc_status *status);

#endif
