#include "frontend/syntax/table.h"

#include "base/numbers.h"

#include <string.h>

struct TableSlot {
    const void *key, *value;
    uint64_t hash;
};

static uint64_t hash_pointer(const void *key) {
    return hash_int(HASH_START, (int64_t)(intptr_t)key);
}

static TableSlot *next_slot(const Table *table, const TableSlot *slot) {
    return &table->slots[(size_t)(slot - table->slots + 1) & (table->capacity - 1)];
}

static TableSlot *first_slot(const Table *table, uint64_t hash) {
    return &table->slots[hash & (table->capacity - 1)];
}

/* The slot that holds the key, or else the empty one where it belongs. */
static TableSlot *find_slot(const Table *table, const void *key, uint64_t hash) {
    TableSlot *slot = first_slot(table, hash);
    while (slot->key && slot->key != key)
        slot = next_slot(table, slot);
    return slot;
}

static void make_room(Compiler *c, Table *table) {
    if (2 * table->count < table->capacity)
        return;
    Table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 8;
    table->slots = NEW_ARRAY(c, TableSlot, table->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *find_slot(table, old.slots[i].key, old.slots[i].hash) = old.slots[i];
}

void *table_get(const Table *table, const void *key) {
    return table->count ? (void *)find_slot(table, key, hash_pointer(key))->value : NULL;
}

void table_set(Compiler *c, Table *table, const void *key, const void *value) {
    make_room(c, table);
    uint64_t hash = hash_pointer(key);
    TableSlot *slot = find_slot(table, key, hash);
    table->count += !slot->key;
    *slot = (TableSlot){key, value, hash};
}

const char *intern_bytes(Names *names, const char *text, size_t size) {
    Table *table = &names->table;
    make_room(names->compiler, table);
    uint64_t hash = hash_int(hash_bytes(HASH_START, text, size), 0);
    TableSlot *slot = first_slot(table, hash);
    for (; slot->key; slot = next_slot(table, slot))
        if (slot->hash == hash && strlen(slot->key) == size && memcmp(slot->key, text, size) == 0)
            return slot->key;
    char *copy = memcpy(compiler_alloc(names->compiler, size + 1, 1), text, size);
    *slot = (TableSlot){.key = copy, .hash = hash};
    table->count++;
    return copy;
}

const char *intern(Names *names, const char *text) {
    return intern_bytes(names, text, strlen(text));
}
