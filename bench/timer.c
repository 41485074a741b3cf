/* Times one entry of an artifact through the C API, on changing non-zero batches.
 *
 *     polc-timer ARTIFACT ENTRY [THREADS [SECONDS [WINDOWS]]]
 *
 * It prints the microseconds a call, once for each window of about SECONDS. Built with TIMER_MPI,
 * it is one rank of a data-parallel job. */
#include "runtime/polc.h"

#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#ifdef TIMER_MPI
#include "runtime/polc_mpi.h"
#endif

enum { BATCH_COUNT = 8, CACHE_LINE = 64 };

typedef struct {
    polc_model *model;
    int32_t entry;
    const polc_entry_info *info;
    void **inputs[BATCH_COUNT];
    void **outputs;
    int64_t *bounds;
    int64_t calls; /* So far. It picks the batch. */
    int rank;
} Timer;

static void check(polc_status status) {
    if (status.code != POLC_OK) {
        fprintf(stderr, "polc-timer: %s\n", status.message);
        exit(1);
    }
}

static void *allocate(size_t bytes) {
    void *memory = aligned_alloc(CACHE_LINE, (bytes / CACHE_LINE + 1) * CACHE_LINE);
    if (!memory)
        check(polc_make_status(POLC_OUT_OF_MEMORY, "out of memory", ""));
    return memory;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* The same distributions as in bench/workloads.py. */
static void *random_input(const polc_tensor_info *info, unsigned short seed[3]) {
    void *data = allocate((size_t)info->bytes);
    for (int64_t i = 0; i < info->bytes / (info->dtype.bits / 8); i++) {
        double uniform = erand48(seed);
        switch (info->dtype.code) {
        case POLC_FLOAT: ((float *)data)[i] = (float)(2 * uniform - 1); break;
        case POLC_INT: ((int64_t *)data)[i] = info->index_limit != 1 && uniform < 0.5; break;
        case POLC_BOOL: ((bool *)data)[i] = uniform < 1.0 / 16; break;
        default: ((uint8_t *)data)[i] = (uint8_t)(256 * uniform); break;
        }
    }
    return data;
}

static void make_batches(Timer *timer) {
    const polc_entry_info *info = timer->info;
    unsigned short seed[3] = {1, 2, (unsigned short)timer->rank};
    for (int batch = 0; batch < BATCH_COUNT; batch++) {
        timer->inputs[batch] = allocate((size_t)info->input_count * sizeof(void *));
        for (int i = 0; i < info->input_count; i++)
            timer->inputs[batch][i] = random_input(info->inputs[i], seed);
    }
    timer->outputs = allocate((size_t)info->output_count * sizeof(void *));
    for (int i = 0; i < info->output_count; i++)
        timer->outputs[i] = allocate((size_t)info->outputs[i]->bytes);
    timer->bounds = allocate((size_t)info->bound_count * sizeof(int64_t));
    for (int i = 0; i < info->bound_count; i++)
        timer->bounds[i] = info->bounds[i]->limit;
}

static void free_arrays(void **arrays, int count) {
    for (int i = 0; i < count; i++)
        free(arrays[i]);
    free(arrays);
}

static void free_batches(Timer *timer) {
    for (int batch = 0; batch < BATCH_COUNT; batch++)
        free_arrays(timer->inputs[batch], timer->info->input_count);
    free_arrays(timer->outputs, timer->info->output_count);
    free(timer->bounds);
}

/* The seconds that `count` calls take. All ranks get rank 0's, and so make the same decisions. */
static double time_calls(Timer *timer, int64_t count) {
    double start = now();
    for (int64_t i = 0; i < count; i++) {
        const void *const *inputs =
            (const void *const *)timer->inputs[timer->calls++ % BATCH_COUNT];
        polc_status status =
            polc_call_dense(timer->model, timer->entry, inputs, timer->outputs, timer->bounds);
        if (status.code != POLC_OK)
            check(status);
    }
    double elapsed = now() - start;
#ifdef TIMER_MPI
    MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
#endif
    return elapsed;
}

/* Warms the caches, and finds how many calls fill a window. */
static int64_t calibrate(Timer *timer, double seconds) {
    time_calls(timer, 1);
    for (int64_t count = 1;; count *= 2) {
        double elapsed = time_calls(timer, count);
        if (elapsed >= seconds / 8)
            return (int64_t)((double)count * seconds / elapsed) + 1;
    }
}

static double positive_argument(int argc, char **argv, int index, double fallback) {
    if (index >= argc)
        return fallback;
    char *end;
    double value = strtod(argv[index], &end);
    if (*end || !(value > 0 && value < 1e6)) {
        fprintf(stderr, "polc-timer: '%s' is not a positive number\n", argv[index]);
        exit(2);
    }
    return value;
}

int main(int argc, char **argv) {
    if (argc < 3 || argc > 6) {
        fputs("usage: polc-timer ARTIFACT ENTRY [THREADS [SECONDS [WINDOWS]]]\n", stderr);
        return 2;
    }
    polc_options options = {.seed = 1, .threads = (int32_t)positive_argument(argc, argv, 3, 1)};
    double seconds = positive_argument(argc, argv, 4, 0.2);
    int windows = (int)positive_argument(argc, argv, 5, 1);
    Timer timer = {0};
#ifdef TIMER_MPI
    MPI_Init(&argc, &argv);
    MPI_Comm world = MPI_COMM_WORLD;
    polc_collectives collectives = polc_mpi_collectives(&world);
    options.collectives = &collectives;
    timer.rank = collectives.rank;
#endif

    polc_artifact artifact;
    check(polc_open(argv[1], &artifact));
    timer.entry = polc_find_entry(artifact.info, argv[2]);
    if (timer.entry < 0)
        check(polc_make_status(POLC_INVALID_ARGUMENT, "no entry is named ", argv[2]));
    timer.info = artifact.info->entries[timer.entry];
    check(polc_create(&artifact, &options, &timer.model));
    make_batches(&timer);

    int64_t count = calibrate(&timer, seconds);
    for (int window = 0; window < windows; window++) {
        double elapsed = time_calls(&timer, count);
        if (timer.rank == 0)
            printf("%.3f\n", 1e6 * elapsed / (double)count);
    }

    free_batches(&timer);
    polc_destroy(timer.model);
    polc_close(&artifact);
#ifdef TIMER_MPI
    MPI_Finalize();
#endif
    return 0;
}
