/* Inside the runtime, what can fail returns false and fills in the caller's status. */
#ifndef POLC_RUNTIME_STATUS_H
#define POLC_RUNTIME_STATUS_H

#include "runtime/polc.h"

#include <stdbool.h>

void status_set(polc_status *status, polc_code code, const char *format, ...)
    __attribute__((cold, format(printf, 3, 4)));

/* For `return FAIL(status, POLC_..., "format", ...);`. */
#define FAIL(...) (status_set(__VA_ARGS__), false)

static inline void status_clear(polc_status *status) {
    status->code = POLC_OK;
    status->message[0] = '\0';
}

/* Success, without the cost of copying a whole message to the caller. */
polc_status status_success(void);

#endif
