/* A trainer has nothing to recover to, so any error ends it with a message and exit code 1. */
#ifndef EXAMPLES_COMMON_FAIL_H
#define EXAMPLES_COMMON_FAIL_H

#include "polc.h"

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void must(polc_status status);

/* Zeroed memory, to be freed with free(). */
void *allocate(int64_t count, size_t size);

#endif
