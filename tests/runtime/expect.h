/* Assertions on a polc_status. */
#ifndef POLC_TESTS_RUNTIME_EXPECT_H
#define POLC_TESTS_RUNTIME_EXPECT_H

#include "runtime/polc.h"
#include "tests/support/suite.h"

/* Check reports each assertion that passes to its parent, which is too slow for long loops. */
#define EXPECT(call, expected_code, text)                                                          \
    do {                                                                                           \
        polc_status status_ = (call);                                                              \
        if (status_.code != (expected_code) || !strstr(status_.message, text))                     \
            ck_abort_msg("%s gave code %d: %s", #call, status_.code, status_.message);             \
    } while (0)

#define EXPECT_OK(call) EXPECT(call, POLC_OK, "")

#endif
