/* The controls and counters of control.h, their environment variables, and the report at exit. */
#include "tests/device/driver/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VIOLATION_EXIT_STATUS = 70, REPORT_BUFFER_BYTES = 1 << 22 };

static void lock(void) {
    pthread_mutex_lock(&driver.lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&driver.lock);
}

TestGpuKernelCounters *kernel_counters(const char *name) {
    KernelRecord **link = &driver.kernels;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = allocate_zeroed(sizeof **link + strlen(name) + 1);
        memcpy((*link)->name, name, strlen(name) + 1);
    }
    return &(*link)->counters;
}

TestGpuCounters test_gpu_counters(void) {
    lock();
    TestGpuCounters counters = driver.counters;
    unlock();
    return counters;
}

TestGpuKernelCounters test_gpu_kernel_counters(const char *name) {
    TestGpuKernelCounters total = {0};
    lock();
    for (const KernelRecord *record = driver.kernels; record; record = record->next) {
        if (name && strcmp(record->name, name) != 0)
            continue;
#define ADD_COUNTER(counter) total.counter += record->counters.counter;
        TEST_GPU_KERNEL_COUNTERS(ADD_COUNTER)
    }
    unlock();
    return total;
}

void test_gpu_count_traffic(bool is_on) {
    lock();
    driver.machine.counts_traffic = is_on;
    unlock();
}

void test_gpu_seed(uint64_t seed) {
    lock();
    driver.machine.random_state = seed;
    unlock();
}

void test_gpu_fail_call(const char *function, int64_t nth) {
    lock();
    const char *name = function ? function : "";
    snprintf(driver.failing_function, sizeof driver.failing_function, "%.*s",
             (int)strcspn(name, "_:"), name);
    driver.calls_until_failure = nth;
    unlock();
}

const char *test_gpu_take_violation(void) {
    lock();
    memcpy(driver.taken_violation, driver.violation, sizeof driver.violation);
    driver.violation[0] = '\0';
    driver.has_unchecked_violation = false;
    unlock();
    return driver.taken_violation;
}

#define PRINT_COUNTER(counter)                                                                     \
    fprintf(file, "%s\"" #counter "\": %lld", separator, (long long)counters->counter);            \
    separator = ", ";

static void print_kernel(FILE *file, const KernelRecord *record) {
    const TestGpuKernelCounters *counters = &record->counters;
    const char *separator = "";
    fprintf(file, "\"%s\": {", record->name);
    TEST_GPU_KERNEL_COUNTERS(PRINT_COUNTER)
    fprintf(file, "}%s", record->next ? separator : "");
}

/* One line of JSON, in one write, so that the ranks of a job can share the file. */
static void append_report(const char *path) {
    FILE *file = fopen(path, "a");
    if (!file) {
        perror(path);
        return;
    }
    char *buffer = allocate_zeroed(REPORT_BUFFER_BYTES);
    setvbuf(file, buffer, _IOFBF, REPORT_BUFFER_BYTES);
    const TestGpuCounters *counters = &driver.counters;
    const char *separator = "{";
    TEST_GPU_COUNTERS(PRINT_COUNTER)
    fprintf(file, "%s\"kernels\": {", separator);
    for (const KernelRecord *record = driver.kernels; record; record = record->next)
        print_kernel(file, record);
    fputs("}}\n", file);
    fclose(file);
    free(buffer);
}

static void finish(int status, void *unused) {
    (void)unused;
    if (driver.counters.calls == 0 || (driver.process && driver.process != getpid()))
        return;
    const char *path = getenv("TEST_GPU_REPORT");
    if (path && *path)
        append_report(path);
    if (status == EXIT_SUCCESS && driver.has_unchecked_violation) {
        fputs("test GPU: the process leaked, or broke a rule as it released something\n", stderr);
        fflush(NULL);
        _exit(VIOLATION_EXIT_STATUS);
    }
}

__attribute__((constructor)) static void start(void) {
    const char *seed = getenv("TEST_GPU_SEED"), *failure = getenv("TEST_GPU_FAIL");
    const char *traffic = getenv("TEST_GPU_TRAFFIC");
    if (seed)
        test_gpu_seed(strtoull(seed, NULL, 10));
    if (failure) {
        const char *colon = strchr(failure, ':');
        test_gpu_fail_call(colon ? failure : NULL, strtoll(colon ? colon + 1 : failure, NULL, 10));
    }
    test_gpu_count_traffic(traffic && strcmp(traffic, "1") == 0);
    pthread_atfork(lock, unlock, unlock);
    on_exit(finish, NULL);
}
