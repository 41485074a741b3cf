/* Experience in named columns, with a row for each step of an environment. An entry's inputs and
 * outputs are matched to the columns by name, so each model takes just what it declares. */
#ifndef EXAMPLES_COMMON_TABLE_H
#define EXAMPLES_COMMON_TABLE_H

#include "examples/common/entry.h"

enum { MAX_COLUMNS = 32 };

typedef struct {
    const char *name;
    polc_dtype dtype;
    int64_t row_bytes;
    bool is_memory; /* A recurrent state: a sequence takes that of its first step only. */
    char *data;
} Column;

typedef struct {
    int64_t rows;
    int column_count;
    Column columns[MAX_COLUMNS];
} Table;

/* The steps of one environment that make up one row of a batch. */
typedef struct {
    int64_t first, steps;
} Sequence;

extern const polc_dtype dtype_f32, dtype_i64, dtype_u8, dtype_bool;

/* The column starts as zeros. `name` must outlive the table. */
Column *table_add(Table *table, const char *name, polc_dtype dtype, int64_t elements);
void table_free(Table *table);

/* NULL if there is none. An "old_" in front of a name is ignored: `old_logp` finds `logp`. */
const Column *table_column(const Table *table, const char *name);

/* The data of a column, from `row` on. Fails if there is none. */
void *table_at(const Table *table, const char *name, int64_t row);

/* Fails unless each input but `epsilon`, and each output that has a column, holds `rows` sequences
 * of `steps` steps of its column. The functions below rely on this. */
void table_check(const Table *table, const Entry *entry, int64_t rows, int64_t steps);

/* Copy consecutive rows to an entry's inputs, and from its outputs. */
void table_feed(const Table *table, Entry *entry, int64_t first, int64_t rows);
void table_store(Table *table, const Entry *entry, int64_t first, int64_t rows);

/* Fills the inputs with one sequence for each of their rows, padded with zeros. The steps of a
 * sequence lie `stride` rows apart. */
void table_gather(const Table *table, Entry *entry, const Sequence *sequences, int64_t stride);

#endif
