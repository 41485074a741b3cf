#include "runtime/cpu/pool.h"

#include "runtime/cpu/processor.h"
#include "runtime/process.h"
#include "runtime/sync.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>

enum {
    LINE_PAIR = 128, /* Cache lines are prefetched in pairs. */
    STACK_BYTES = 1 << 20,
    SPINS_PER_ROUND = 32,
    NAP_NANOSECONDS = 20000000,
    BUSY_NANOSECONDS = 30000, /* After this, a waiting worker offers its core to others. */
};

typedef struct {
    /* The pieces left, from the low half up to the high. Whoever shrinks the range owns that piece,
     * of whichever stage, so a worker that comes late can do no harm. */
    alignas(LINE_PAIR) _Atomic uint64_t range;
    _Atomic uint32_t is_asleep;
    int index;
    Pool *pool;
    pthread_t thread;
} Worker;

struct Pool {
    PoolSetup setup;
    int started; /* Threads, the caller among them. */
    _Atomic bool is_stopping;
    alignas(LINE_PAIR) _Atomic uint32_t unfinished;
    _Atomic bool is_caller_asleep;
    _Atomic int sharing; /* The threads that have a share of this stage. */
    Worker workers[];
};

static bool is_empty(uint64_t range) {
    return (uint32_t)range == range >> 32;
}

static const Piece *claim(Worker *owner, bool from_front) {
    uint64_t range = atomic_load_explicit(&owner->range, memory_order_relaxed);
    while (!is_empty(range)) {
        uint64_t rest = from_front ? range + 1 : range - (UINT64_C(1) << 32);
        if (atomic_compare_exchange_weak(&owner->range, &range, rest))
            return &owner->pool->setup.pieces[from_front ? (uint32_t)range : rest >> 32];
    }
    return NULL;
}

static void drain(Worker *self, Worker *owner) {
    Pool *pool = self->pool;
    char *local = pool->setup.locals + self->index * pool->setup.local_bytes;
    uint32_t done = 0;
    for (const Piece *piece; (piece = claim(owner, owner == self)); done++)
        piece->run(pool->setup.frame, local, piece->first, piece->end);
    if (done && atomic_fetch_sub(&pool->unfinished, done) == done &&
        atomic_load(&pool->is_caller_asleep))
        futex_wake_all(&pool->unfinished);
}

static bool has_own_work(Worker *self) {
    return !is_empty(atomic_load(&self->range)) || atomic_load(&self->pool->is_stopping);
}

static void work(Worker *self) {
    Pool *pool = self->pool;
    drain(self, self);
    int sharing = atomic_load_explicit(&pool->sharing, memory_order_relaxed);
    /* Work of its own means that the next stage has begun, and comes first. */
    for (int step = 1; step < sharing && !has_own_work(self); step++)
        drain(self, &pool->workers[(self->index + step) % sharing]);
}

static bool is_stage_finished(Worker *self) {
    return atomic_load(&self->pool->unfinished) == 0;
}

/* Gives up, and returns false, when sleeping has become cheaper. */
static bool spin_until(bool (*is_ready)(Worker *), Worker *self) {
    for (int64_t start = 0, waited = 0; waited < AWAKE_NANOSECONDS;) {
        for (int i = 0; i < SPINS_PER_ROUND; i++) {
            if (is_ready(self))
                return true;
            processor_relax();
        }
        if (self->index && waited > BUSY_NANOSECONDS)
            sched_yield();
        int64_t now = process_nanoseconds();
        start = start ? start : now;
        waited = now - start;
    }
    return false;
}

static void sleep_until_woken(Worker *self) {
    atomic_store(&self->is_asleep, 1);
    while (atomic_load(&self->is_asleep) && !has_own_work(self))
        futex_wait(&self->is_asleep, 1);
    atomic_store(&self->is_asleep, 0);
}

static void wake(Worker *worker) {
    if (atomic_load(&worker->is_asleep) && atomic_exchange(&worker->is_asleep, 0))
        futex_wake_all(&worker->is_asleep);
}

static void *run_worker(void *argument) {
    Worker *self = argument;
    set_float_mode(KERNEL_FLOAT_MODE);
    while (!atomic_load(&self->pool->is_stopping)) {
        if (spin_until(has_own_work, self))
            work(self);
        else
            sleep_until_woken(self);
    }
    return NULL;
}

/* Workers block all signals, which are the trainer's business. */
static void start_workers(Pool *pool, int wanted) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    for (; pool->started < wanted; pool->started++) {
        Worker *worker = &pool->workers[pool->started];
        if (pthread_create(&worker->thread, &attributes, run_worker, worker) != 0) {
            pool->setup.threads = pool->started;
            break;
        }
        pthread_setname_np(worker->thread, "polc");
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    pthread_attr_destroy(&attributes);
}

static void wait_for_stage(Pool *pool) {
    if (spin_until(is_stage_finished, &pool->workers[0]))
        return;
    atomic_store(&pool->is_caller_asleep, true);
    for (uint32_t left; (left = atomic_load(&pool->unfinished));) {
        futex_wait_for(&pool->unfinished, left, NAP_NANOSECONDS);
        pool->setup.while_waiting(pool->setup.frame);
    }
    atomic_store(&pool->is_caller_asleep, false);
}

void pool_run(Pool *pool, const Shares *shares) {
    if (pool->started < shares->threads && pool->started < pool->setup.threads)
        start_workers(pool, shares->threads);
    const uint32_t *starts = shares->starts;
    atomic_store_explicit(&pool->unfinished, starts[shares->threads] - starts[0],
                          memory_order_relaxed);
    atomic_store_explicit(&pool->sharing, shares->threads, memory_order_relaxed);
    for (int t = 0; t < shares->threads; t++)
        atomic_store_explicit(&pool->workers[t].range, starts[t] | (uint64_t)starts[t + 1] << 32,
                              memory_order_release);
    /* One fence for all, so that the cache misses overlap. After it, a worker on its way to sleep
     * either sees its range or is seen below. */
    atomic_thread_fence(memory_order_seq_cst);
    for (int t = 1; t < shares->threads; t++)
        wake(&pool->workers[t]);
    for (int t = 0; t < shares->threads; t++)
        drain(&pool->workers[0], &pool->workers[t]);
    wait_for_stage(pool);
}

Pool *pool_new(const PoolSetup *setup, Heap *heap, polc_status *status) {
    Pool *pool =
        heap_allocate(heap, sizeof *pool + (size_t)setup->threads * sizeof(Worker), status);
    if (!pool)
        return NULL;
    pool->setup = *setup;
    pool->started = 1;
    for (int t = 0; t < setup->threads; t++) {
        pool->workers[t].index = t;
        pool->workers[t].pool = pool;
    }
    return pool;
}

void pool_stop(Pool *pool) {
    atomic_store(&pool->is_stopping, true);
    for (int t = 1; t < pool->started; t++)
        wake(&pool->workers[t]);
    for (int t = 1; t < pool->started; t++)
        pthread_join(pool->workers[t].thread, NULL);
}
