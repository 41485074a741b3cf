/* Sleeping and waking on a word, and a lock built on that. */
#ifndef POLC_RUNTIME_SYNC_H
#define POLC_RUNTIME_SYNC_H

#include <stdatomic.h>
#include <stdint.h>

/* Sleeps if the word holds `expected`. It may return for no reason. */
void futex_wait(_Atomic uint32_t *word, uint32_t expected);
/* For less than a second at most. */
void futex_wait_for(_Atomic uint32_t *word, uint32_t expected, long nanoseconds);
void futex_wake_all(_Atomic uint32_t *word);

/* First come, first served. With a plain mutex, a learner that calls in a tight loop would keep a
 * collector waiting for ever. A zeroed one is free. */
typedef struct {
    _Atomic uint32_t next_ticket, serving;
} Lock;

static inline void lock_take(Lock *lock) {
    uint32_t ticket = atomic_fetch_add(&lock->next_ticket, 1);
    for (uint32_t serving; (serving = atomic_load(&lock->serving)) != ticket;)
        futex_wait(&lock->serving, serving);
}

static inline void lock_give(Lock *lock) {
    uint32_t serving = atomic_fetch_add(&lock->serving, 1) + 1;
    if (atomic_load(&lock->next_ticket) != serving)
        futex_wake_all(&lock->serving);
}

#endif
