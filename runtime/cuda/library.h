/* Finds NVIDIA's libraries, wherever pip, conda or the toolkit has put them. */
#ifndef POLC_RUNTIME_CUDA_LIBRARY_H
#define POLC_RUNTIME_CUDA_LIBRARY_H

#include "runtime/status.h"

/* NVIDIA's headers rename functions by macro to the version that they declare, as cuMemAlloc_v2. */
#define SYMBOL_NAME(function) SYMBOL_TEXT(function)
#define SYMBOL_TEXT(function) #function
#define SYMBOL_FIELD(function) __typeof__(function) *(function);

typedef struct {
    const char *name;
    size_t offset; /* Of its function pointer in the table. */
} Symbol;

typedef struct {
    const char *file;
    const char *wheel_folder; /* Within the `nvidia` package; NULL for what no wheel has. */
    const char *advice;       /* How to get it. */
    const Symbol *symbols;
    size_t symbol_count;
    const char *last_resort; /* A folder, or NULL. */
} Library;

/* Fills `table` with the library's functions. It is never unloaded. */
bool library_load(const Library *library, void *table, polc_status *status);

#endif
