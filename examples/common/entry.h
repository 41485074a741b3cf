/* An entry of a model loaded by path, with host memory for its inputs and outputs. */
#ifndef EXAMPLES_COMMON_ENTRY_H
#define EXAMPLES_COMMON_ENTRY_H

#include <stdbool.h>

#include "polc.h"

typedef struct {
    polc_model *model;
    int32_t index;
    const polc_entry_info *info;
    void **inputs, **outputs;
    int64_t *bounds;
} Entry;

bool has_entry(const polc_model *model, const char *name);

/* Fails if the model has no such entry. */
Entry entry_open(polc_model *model, const char *name);
void entry_close(Entry *entry);

/* These give NULL for a name that the entry does not have. */
const polc_tensor_info *entry_input_info(const Entry *entry, const char *name);
const polc_tensor_info *entry_output_info(const Entry *entry, const char *name);
void *entry_input(const Entry *entry, const char *name);
void *entry_output(const Entry *entry, const char *name);

/* The size of one dimension of an input. Fails if there is none. */
int64_t entry_dimension(const Entry *entry, const char *input, int dimension);

/* `rows` is the size of any bounded dimension. */
void entry_call(Entry *entry, int64_t rows);

#endif
