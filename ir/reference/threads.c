#include "ir/reference/threads.h"

#include "base/numbers.h"

#include <pthread.h>
#include <stdbool.h>

enum { WORK_PER_THREAD = 1 << 19 }; /* Some ten times the cost of starting one. */

typedef struct {
    Share *share;
    const void *context;
    int64_t first, end;
    pthread_t handle;
    int thread;
    bool is_started;
} Part;

static void *run_part(void *argument) {
    const Part *part = argument;
    part->share(part->context, part->thread, part->first, part->end);
    return NULL;
}

int threads_for(int available, int64_t work) {
    return (int)max_i64(1,
                        min_i64(min_i64(available, MAX_REFERENCE_THREADS), work / WORK_PER_THREAD));
}

void share_out(int threads, int64_t items, Share *share, const void *context) {
    Part parts[MAX_REFERENCE_THREADS];
    int count = (int)min_i64(threads, items);
    for (int i = 0; i < count; i++) {
        parts[i] = (Part){share, context, items * i / count, items * (i + 1) / count, .thread = i};
        parts[i].is_started = i > 0 && !pthread_create(&parts[i].handle, NULL, run_part, &parts[i]);
    }
    for (int i = 0; i < count; i++) {
        if (parts[i].is_started)
            pthread_join(parts[i].handle, NULL);
        else
            run_part(&parts[i]);
    }
}
