#include "cli/timing.h"

#include "runtime/process.h"

#include <stdlib.h>

Workload workload_new(Session *session, int32_t entry) {
    Workload workload = {session};
    Random random = {session->options.seed};
    for (int i = 0; i < TIMED_BATCHES; i++)
        workload.batches[i] = batch_for_options(session, entry, &random);
    return workload;
}

void queue_calls(Workload *workload) {
    Session *session = workload->session;
    const Batch *batch = &workload->batches[0];
    polc_tensor *views = NEW_ARRAY(session->compiler, polc_tensor, batch->entry->input_count + 1);
    for (int32_t i = 0; i < batch->entry->input_count; i++) {
        polc_status status = polc_view(session->model, batch->index, POLC_INPUT, i, &views[i]);
        require(session, &status);
        views[i].shape = batch->inputs[i].shape;
    }
    workload->resident = views;
}

static polc_status make_call(Workload *workload) {
    const Batch *batch = &workload->batches[workload->calls++ % TIMED_BATCHES];
    if (!workload->resident)
        return batch_call(workload->session, batch);
    return polc_call_async(workload->session->model, batch->index, workload->resident,
                           batch->entry->input_count, NULL, 0, NULL);
}

double time_calls(Workload *workload, int64_t count) {
    int64_t start = process_nanoseconds();
    for (int64_t i = 0; i < count; i++) {
        polc_status status = make_call(workload);
        require(workload->session, &status);
    }
    if (workload->resident) {
        polc_status status = polc_synchronize(workload->session->model);
        require(workload->session, &status);
    }
    return (double)(process_nanoseconds() - start) / 1e3 / (double)count;
}

int64_t calls_per_round(Workload *workload, double round_us) {
    int64_t count = 1;
    double each = time_calls(workload, count);
    while (each * (double)count < round_us / 2) {
        count *= 2;
        each = time_calls(workload, count);
    }
    return (int64_t)(round_us / each) + 1;
}

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void sort_times(double *times, int count) {
    qsort(times, (size_t)count, sizeof *times, compare_times);
}
