#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MOST_THREADS = 32 };

typedef struct {
    void (*run)(void *job);
    char *jobs;
    int count;
    size_t job_size;
    atomic_int next;
} Queue;

static void *work(void *context) {
    Queue *queue = context;
    for (int i; (i = atomic_fetch_add(&queue->next, 1)) < queue->count;)
        queue->run(queue->jobs + (size_t)i * queue->job_size);
    return NULL;
}

void run_in_parallel(void (*run)(void *job), void *jobs, int count, size_t job_size) {
    Queue queue = {run, jobs, count, job_size};
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    pthread_t helpers[MOST_THREADS];
    int started = 0;
    while (started + 1 < count && started + 1 < cores && started < MOST_THREADS &&
           pthread_create(&helpers[started], NULL, work, &queue) == 0)
        started++;
    work(&queue);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}
