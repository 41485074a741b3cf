#include "runtime/observer.h"

#include "runtime/process.h"

#include <inttypes.h>

static void enter_callback(Observer *observer) {
    lock_take(&observer->callback_lock);
    atomic_store(&observer->calling_back, pthread_self());
}

static void leave_callback(Observer *observer) {
    atomic_store(&observer->calling_back, 0);
    lock_give(&observer->callback_lock);
}

void observer_report(Observer *observer) {
    const polc_callbacks *callbacks = &observer->callbacks;
    if (!callbacks->progress)
        return;
    int64_t now = process_nanoseconds(), due = observer->next_report;
    if (now < due)
        return;
    observer->next_report = now + REPORT_NANOSECONDS;
    if (!due)
        return;
    enter_callback(observer);
    if (callbacks->progress(callbacks->context, observer->steps_done, observer->step_count))
        atomic_store(&observer->is_cancelled, true);
    leave_callback(observer);
}

void observer_print(Observer *observer, int32_t member, const char *text) {
    enter_callback(observer);
    observer->callbacks.print(observer->callbacks.context, member, text);
    leave_callback(observer);
}

bool observer_stop(const Observer *observer, polc_status *status) {
    return FAIL(status, POLC_CANCELLED, "cancelled after %" PRId64 " of %" PRId64 " steps",
                atomic_load(&observer->steps_done), observer->step_count);
}
