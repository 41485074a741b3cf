/* Transitions in a file: a line that names the environment and counts the rows, then the columns.
 */
#ifndef EXAMPLES_COMMON_DATASET_H
#define EXAMPLES_COMMON_DATASET_H

#include "examples/common/table.h"
#include "examples/envs/env.h"

/* Replaces the file only once all of the table is written. */
void dataset_write(const char *path, const EnvKind *kind, const Table *table);

/* These fail on a file of another kind, of another environment, or of the wrong length. */
int64_t dataset_rows(const char *path, const EnvKind *kind);
void dataset_read(const char *path, const EnvKind *kind, Table *table);

#endif
