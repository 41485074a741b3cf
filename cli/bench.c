/* polc bench MODEL.so [ENTRY] */
#include "base/json.h"
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/timing.h"

#include <inttypes.h>

enum { ROUNDS = 15, DEFAULT_MILLISECONDS = 500 };

typedef struct {
    const char *entry;
    double median_us, least_us;
    double resident_us; /* 0 on the CPU. */
    int64_t calls;
    int32_t stage_count; /* 0 if the device cannot time them. */
    const char *const *stage_lines;
    const char *const *stage_work; /* NULL if the artifact is too old to say. */
    double *stage_us;
} Timing;

/* Apart from the whole calls, since reading the clock slows a short stage down. */
static void time_stages(Workload *workload, int64_t count, Timing *timing) {
    Session *session = workload->session;
    const Batch *batch = &workload->batches[0];
    bool is_cuda = session->model->device.type == POLC_CUDA;
    int32_t stages = is_cuda ? batch->entry->cuda_stage_count : batch->entry->cpu_stage_count;
    timing->stage_lines = is_cuda ? batch->entry->cuda_stages : batch->entry->cpu_stages;
    if (session->artifact.info->features & POLC_STAGE_WORK)
        timing->stage_work = is_cuda ? batch->entry->cuda_work : batch->entry->cpu_work;
    timing->stage_us = NEW_ARRAY(session->compiler, double, stages);
    polc_status status = polc_time_stages(session->model, batch->index, timing->stage_us);
    require(session, &status);
    time_calls(workload, count);
    status = polc_time_stages(session->model, batch->index, NULL);
    require(session, &status);
    for (int32_t i = 0; i < stages; i++) {
        timing->stage_us[i] *= 1e6 / (double)count;
        timing->stage_count = timing->stage_us[i] > 0 ? stages : timing->stage_count;
    }
}

/* Fills `rounds`, from the fastest to the slowest, and gives the calls in each. */
static int64_t time_rounds(Workload *workload, double round_us, double *rounds) {
    int64_t count = calls_per_round(workload, round_us);
    for (int i = 0; i < ROUNDS; i++)
        rounds[i] = time_calls(workload, count);
    sort_times(rounds, ROUNDS);
    return count;
}

static Timing time_entry(Session *session, int32_t entry) {
    const Options *options = &session->options;
    Workload workload = workload_new(session, entry);
    int64_t milliseconds = options->milliseconds ? options->milliseconds : DEFAULT_MILLISECONDS;
    double rounds[ROUNDS], round_us = 1e3 * (double)milliseconds / (ROUNDS + 5);
    int64_t count = time_rounds(&workload, round_us, rounds);
    Timing timing = {workload.batches[0].entry->name, rounds[ROUNDS / 2], rounds[0],
                     .calls = ROUNDS * count};
    time_stages(&workload, 3 * count, &timing);
    if (session->model->device.type == POLC_CUDA) {
        queue_calls(&workload);
        time_rounds(&workload, round_us, rounds);
        timing.resident_us = rounds[ROUNDS / 2];
    }
    return timing;
}

static const char *work_of(const Timing *timing, int32_t stage) {
    return timing->stage_work ? timing->stage_work[stage] : "";
}

static void print_stages(const Timing *timing) {
    enum { WIDEST_COLUMN = 56 };
    double total = 0;
    int64_t width = (int64_t)strlen("work");
    for (int32_t i = 0; i < timing->stage_count; i++) {
        total += timing->stage_us[i];
        width = max_i64(width, min_i64((int64_t)strlen(work_of(timing, i)), WIDEST_COLUMN));
    }
    printf("  stage  %10s  share  %-*s  source lines\n", "us", (int)width, "work");
    for (int32_t i = 0; i < timing->stage_count; i++)
        printf("  %5d  %10.2f  %4.0f%%  %-*s  %s\n", i + 1, timing->stage_us[i],
               100 * timing->stage_us[i] / total, (int)width, work_of(timing, i),
               timing->stage_lines[i]);
}

static void print_timing(const Timing *timing) {
    printf("\n%s: %.2f us a call (the median of %d rounds, %" PRId64
           " calls; the best took %.2f)\n",
           timing->entry, timing->median_us, ROUNDS, timing->calls, timing->least_us);
    if (timing->resident_us > 0)
        printf("  %.2f us a queued call, with the inputs already on the device\n",
               timing->resident_us);
    if (timing->stage_count)
        print_stages(timing);
}

static void put_timing(Json *json, const Timing *timing) {
    json_open(json, timing->entry, '{');
    json_put_number(json, "median_us", timing->median_us);
    json_put_number(json, "min_us", timing->least_us);
    if (timing->resident_us > 0)
        json_put_number(json, "resident_us", timing->resident_us);
    json_put_int(json, "calls", timing->calls);
    json_open(json, "stages", '[');
    for (int32_t i = 0; i < timing->stage_count; i++) {
        json_open(json, NULL, '{');
        json_put_number(json, "us", timing->stage_us[i]);
        json_put_string(json, "lines", timing->stage_lines[i]);
        json_put_string(json, "work", work_of(timing, i));
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

void command_bench(Session *session) {
    session_open_artifact(session);
    const Options *options = &session->options;
    int32_t first = options->entry ? session_entry(session, session->artifact.info) : 0;
    int32_t end = options->entry ? first + 1 : session->artifact.info->entry_count;
    session_create_model(session);
    session_load_state(session);
    const char *device = session->model->device.type == POLC_CUDA ? "cuda" : "cpu";
    Json json = {{session->compiler}};
    json_open(&json, NULL, '{');
    json_put_string(&json, "device", device);
    json_put_int(&json, "threads", session->model->threads);
    json_open(&json, "entries", '{');
    if (!options->json)
        printf("%s on %s, threads: %d\n", options->model, device, session->model->threads);
    for (int32_t entry = first; entry < end; entry++) {
        Timing timing = time_entry(session, entry);
        if (options->json)
            put_timing(&json, &timing);
        else
            print_timing(&timing);
    }
    json_close(&json, '}');
    json_close(&json, '}');
    if (options->json)
        puts(text_string(&json.text));
}
