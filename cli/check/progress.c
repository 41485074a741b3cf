#include "cli/check/progress.h"

#include "base/numbers.h"
#include "runtime/process.h"

#include <stdio.h>
#include <unistd.h>

static const int64_t SECOND = 1000000000;

static const char CLEAR_LINE[] = "\r\033[K";

Progress progress_new(void) {
    int64_t now = process_nanoseconds();
    return (Progress){true, isatty(STDERR_FILENO), now, now + SECOND / 2};
}

void progress_tick(Progress *progress) {
    int64_t now = progress->is_shown ? process_nanoseconds() : 0;
    if (!progress->is_shown || now < progress->next)
        return;
    int64_t elapsed = now - progress->start;
    bool overwrites = progress->is_on_terminal;
    fprintf(stderr, "%spolc check: %.0f s: %s, %s: %s%s", overwrites ? CLEAR_LINE : "",
            (double)elapsed / (double)SECOND, progress->entry, progress->call, progress->activity,
            overwrites ? "" : "\n");
    /* A log gets fewer lines as time goes on. */
    progress->next = now + (overwrites ? SECOND / 4 : max_i64(SECOND, elapsed / 4));
}

void progress_end(const Progress *progress) {
    if (progress->is_on_terminal)
        fputs(CLEAR_LINE, stderr);
}
