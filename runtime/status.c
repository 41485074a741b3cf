#include "runtime/status.h"

#include <stdarg.h>

void status_set(polc_status *status, polc_code code, const char *format, ...) {
    char message[sizeof status->message]; /* The old message may be among the arguments. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    status->code = code;
    memcpy(status->message, message, strlen(message) + 1);
}

polc_status status_success(void) {
    polc_status status;
    status.code = POLC_OK;
    status.message[0] = '\0';
    return status;
}
