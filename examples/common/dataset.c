#include "examples/common/dataset.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "examples/common/fail.h"

enum { MAX_LINE = 100, MAX_ROWS = 1000000000 };

#define HEADER_START "polc transitions of %s: "

static const char *const stored[] = {"obs",     "action",     "reward", "next_obs",
                                     "is_init", "terminated", "done",   NULL};

static bool write_table(FILE *file, const EnvKind *kind, const Table *table) {
    fprintf(file, HEADER_START "%" PRId64 "\n", kind->name, table->rows);
    for (const char *const *name = stored; *name; name++) {
        const Column *column = table_column(table, *name);
        fwrite(column->data, (size_t)column->row_bytes, (size_t)table->rows, file);
    }
    bool written = !ferror(file);
    return fclose(file) == 0 && written;
}

void dataset_write(const char *path, const EnvKind *kind, const Table *table) {
    char partial[FILENAME_MAX + sizeof ".partial"];
    snprintf(partial, sizeof partial, "%s.partial", path);
    FILE *file = fopen(partial, "wb");
    if (!file || !write_table(file, kind, table) || rename(partial, path) != 0) {
        const char *reason = strerror(errno);
        remove(partial);
        fail("cannot write %s: %s", path, reason);
    }
}

static FILE *open_dataset(const char *path, const EnvKind *kind, int64_t *out_rows) {
    FILE *file = fopen(path, "rb");
    if (!file)
        fail("cannot read %s: %s", path, strerror(errno));
    char line[MAX_LINE], expected[MAX_LINE];
    size_t length = (size_t)snprintf(expected, sizeof expected, HEADER_START, kind->name);
    bool matches = fgets(line, sizeof line, file) && strncmp(line, expected, length) == 0;
    *out_rows = matches ? strtoll(line + length, NULL, 10) : 0;
    if (*out_rows < 1 || *out_rows > MAX_ROWS)
        fail("%s is not a data set of %s; write one with --record", path, kind->name);
    return file;
}

int64_t dataset_rows(const char *path, const EnvKind *kind) {
    int64_t rows;
    fclose(open_dataset(path, kind, &rows));
    return rows;
}

void dataset_read(const char *path, const EnvKind *kind, Table *table) {
    int64_t rows;
    FILE *file = open_dataset(path, kind, &rows);
    bool whole = rows == table->rows;
    for (const char *const *name = stored; whole && *name; name++) {
        const Column *column = table_column(table, *name);
        whole = fread(column->data, (size_t)column->row_bytes, (size_t)rows, file) == (size_t)rows;
    }
    whole = whole && fgetc(file) == EOF;
    fclose(file);
    if (!whole)
        fail("%s is damaged: its length does not match its first line", path);
}
