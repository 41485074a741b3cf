#include "examples/common/table.h"

#include <inttypes.h>
#include <stdlib.h>

#include "examples/common/fail.h"

const polc_dtype dtype_f32 = {POLC_FLOAT, 32, 1}, dtype_i64 = {POLC_INT, 64, 1};
const polc_dtype dtype_u8 = {POLC_UINT, 8, 1}, dtype_bool = {POLC_BOOL, 8, 1};

Column *table_add(Table *table, const char *name, polc_dtype dtype, int64_t elements) {
    if (table->column_count == MAX_COLUMNS)
        fail("the model has too many inputs and outputs");
    Column *column = &table->columns[table->column_count++];
    *column = (Column){name, dtype, elements * dtype.bits / 8};
    column->data = allocate(table->rows, (size_t)column->row_bytes);
    return column;
}

void table_free(Table *table) {
    for (int i = 0; i < table->column_count; i++)
        free(table->columns[i].data);
}

const Column *table_column(const Table *table, const char *name) {
    if (strncmp(name, "old_", strlen("old_")) == 0)
        name += strlen("old_");
    for (int i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return &table->columns[i];
    return NULL;
}

static char *column_at(const Column *column, int64_t row) {
    return column->data + row * column->row_bytes;
}

void *table_at(const Table *table, const char *name, int64_t row) {
    const Column *column = table_column(table, name);
    if (!column)
        fail("this trainer needs a model that gives %s", name);
    return column_at(column, row);
}

static const char *dtype_name(polc_dtype dtype) {
    switch (dtype.code) {
    case POLC_FLOAT: return "f32";
    case POLC_INT: return "i64";
    case POLC_UINT: return "u8";
    default: return "bool";
    }
}

static void check_tensor(const Entry *entry, const polc_tensor_info *tensor, const Column *column,
                         int64_t rows, int64_t steps) {
    bool bounded = tensor->ndim > 0 && tensor->bounds && tensor->bounds[0] >= 0;
    if (bounded && tensor->shape[0] > rows)
        rows = tensor->shape[0];
    int64_t bytes = rows * (column->is_memory ? 1 : steps) * column->row_bytes;
    bool fits = tensor->dtype.code == column->dtype.code && tensor->bytes == bytes;
    if (!fits || tensor->ndim == 0 || tensor->shape[0] != rows)
        fail("%s of %s has %" PRId64
             " elements of %s, but this trainer and environment need %" PRId64 " of %s, in %" PRId64
             " rows; set the model's sizes with -D",
             tensor->name, entry->info->name, tensor->bytes * 8 / tensor->dtype.bits,
             dtype_name(tensor->dtype), bytes * 8 / column->dtype.bits, dtype_name(column->dtype),
             rows);
}

void table_check(const Table *table, const Entry *entry, int64_t rows, int64_t steps) {
    for (int32_t i = 0; i < entry->info->input_count; i++) {
        const polc_tensor_info *input = entry->info->inputs[i];
        const Column *column = table_column(table, input->name);
        if (column)
            check_tensor(entry, input, column, rows, steps);
        else if (strcmp(input->name, "epsilon") != 0 || input->dtype.code != POLC_FLOAT)
            fail("this trainer has nothing for the input %s of %s", input->name, entry->info->name);
    }
    for (int32_t i = 0; i < entry->info->output_count; i++) {
        const Column *column = table_column(table, entry->info->outputs[i]->name);
        if (column)
            check_tensor(entry, entry->info->outputs[i], column, rows, steps);
    }
}

void table_feed(const Table *table, Entry *entry, int64_t first, int64_t rows) {
    for (int32_t i = 0; i < entry->info->input_count; i++) {
        const Column *column = table_column(table, entry->info->inputs[i]->name);
        if (column)
            memcpy(entry->inputs[i], column_at(column, first), (size_t)(rows * column->row_bytes));
    }
}

void table_store(Table *table, const Entry *entry, int64_t first, int64_t rows) {
    for (int32_t i = 0; i < entry->info->output_count; i++) {
        const Column *column = table_column(table, entry->info->outputs[i]->name);
        if (column)
            memcpy(column_at(column, first), entry->outputs[i], (size_t)(rows * column->row_bytes));
    }
}

static void gather_input(const Column *column, const polc_tensor_info *input, char *data,
                         const Sequence *sequences, int64_t stride) {
    size_t bytes = (size_t)column->row_bytes;
    int64_t steps = input->bytes / input->shape[0] / column->row_bytes;
    for (int64_t row = 0; row < input->shape[0]; row++) {
        for (int64_t step = 0; step < steps; step++, data += bytes) {
            if (step < sequences[row].steps)
                memcpy(data, column_at(column, sequences[row].first + step * stride), bytes);
            else
                memset(data, 0, bytes);
        }
    }
}

void table_gather(const Table *table, Entry *entry, const Sequence *sequences, int64_t stride) {
    for (int32_t i = 0; i < entry->info->input_count; i++) {
        const polc_tensor_info *input = entry->info->inputs[i];
        const Column *column = table_column(table, input->name);
        if (column)
            gather_input(column, input, entry->inputs[i], sequences, stride);
    }
}
