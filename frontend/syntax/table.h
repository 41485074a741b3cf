/* Interned names, and hash tables keyed by them or by any other pointer. */
#ifndef POLC_FRONTEND_SYNTAX_TABLE_H
#define POLC_FRONTEND_SYNTAX_TABLE_H

#include "base/compiler.h"

typedef struct TableSlot TableSlot;

/* A zeroed one is empty. */
typedef struct {
    TableSlot *slots;
    size_t count, capacity;
} Table;

/* NULL if the key has no value. */
void *table_get(const Table *table, const void *key);
void table_set(Compiler *c, Table *table, const void *key, const void *value);

/* Start one with `Names names = {c};`. */
typedef struct {
    Compiler *compiler;
    Table table;
} Names;

/* Equal texts give the same pointer. */
const char *intern_bytes(Names *names, const char *text, size_t size);
const char *intern(Names *names, const char *text);

#endif
