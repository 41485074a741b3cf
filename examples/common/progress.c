#include "examples/common/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "examples/common/fail.h"

enum { CURVE_WIDTH = 60, CURVE_HEIGHT = 12, BAR_WIDTH = 20 };

static double seconds_now(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

Progress progress_start(const Settings *settings) {
    Progress progress = {settings, .started = seconds_now()};
    progress.returns = allocate(settings->evaluations, sizeof *progress.returns);
    if (settings->log) {
        progress.log = fopen(settings->log, "w");
        if (!progress.log)
            fail("cannot write %s: %s", settings->log, strerror(errno));
        fputs("step,return,seconds\n", progress.log);
    }
    return progress;
}

bool progress_due(const Progress *progress, int64_t step) {
    const Settings *settings = progress->settings;
    return step * settings->evaluations / settings->steps >
               progress->last_step * settings->evaluations / settings->steps &&
           progress->count < settings->evaluations;
}

void progress_report(Progress *progress, polc_model *model, int64_t step, double mean_return) {
    const Settings *settings = progress->settings;
    double seconds = seconds_now() - progress->started;
    progress->returns[progress->count++] = mean_return;
    progress->last_step = step;

    putchar('[');
    for (int i = 0; i < BAR_WIDTH; i++)
        putchar(i < step * BAR_WIDTH / settings->steps ? '#' : ' ');
    printf("] step %8" PRId64 "  return %9.2f  %6.1f s\n", step, mean_return, seconds);
    fflush(stdout);

    if (settings->save)
        must(polc_save(model, settings->save));
    if (progress->log) {
        fprintf(progress->log, "%" PRId64 ",%.4f,%.3f\n", step, mean_return, seconds);
        if (fflush(progress->log) != 0)
            fail("cannot write %s: %s", settings->log, strerror(errno));
    }
}

/* Interpolates between the evaluations. */
static double return_at(const Progress *progress, int column) {
    double position = (double)(column * (progress->count - 1)) / (CURVE_WIDTH - 1);
    double before = progress->returns[(int64_t)floor(position)];
    double after = progress->returns[(int64_t)ceil(position)];
    return before + (after - before) * (position - floor(position));
}

static void draw_curve(const Progress *progress) {
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < progress->count; i++) {
        low = fmin(low, progress->returns[i]);
        high = fmax(high, progress->returns[i]);
    }
    double row_height = high > low ? (high - low) / (CURVE_HEIGHT - 1) : 1;
    putchar('\n');
    for (int row = CURVE_HEIGHT - 1; row >= 0; row--) {
        printf("%9.1f |", low + row * row_height);
        for (int column = 0; column < CURVE_WIDTH; column++)
            putchar(lround((return_at(progress, column) - low) / row_height) == row ? '*' : ' ');
        putchar('\n');
    }
    printf("%11s", "+");
    for (int column = 0; column < CURVE_WIDTH; column++)
        putchar('-');
    printf("\n%*" PRId64 " steps\n", CURVE_WIDTH + 5, progress->last_step);
}

void progress_finish(Progress *progress) {
    if (progress->count > 1)
        draw_curve(progress);
    if (progress->count > 0) {
        if (progress->settings->save)
            printf("checkpoint: %s\n", progress->settings->save);
        printf("final return: %.2f\n", progress->returns[progress->count - 1]);
    }
    if (progress->log)
        fclose(progress->log);
    free(progress->returns);
}
