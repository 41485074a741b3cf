/* Files for tests. */
#ifndef POLC_TESTS_RUNTIME_FOLDER_H
#define POLC_TESTS_RUNTIME_FOLDER_H

#include "tests/support/suite.h"

/* Each of its tests runs in a new, empty folder. */
TCase *tcase_in_folder(const char *name);

void put_file(const char *path, const void *bytes, size_t size);
/* The caller frees the result. */
char *get_file(const char *path, size_t *out_size);
/* In the current folder, hidden ones included. */
int count_files(void);

#endif
