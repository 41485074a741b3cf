/* The entry point that every Check suite defines; suite.c supplies main(). */
#ifndef POLC_TESTS_SUITE_H
#define POLC_TESTS_SUITE_H

#include <check.h>

Suite *test_suite(void);

#endif
