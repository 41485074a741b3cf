#include "base/compiler.h"
#include "base/vec.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 20 };
static const size_t DEFAULT_MEMORY_LIMIT = (size_t)3 << 30;

struct Chunk {
    Chunk *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

void compiler_init(Compiler *c) {
    *c = (Compiler){.memory_limit = DEFAULT_MEMORY_LIMIT};
}

void compiler_free(Compiler *c) {
    while (c->chunks) {
        Chunk *next = c->chunks->next;
        free(c->chunks);
        c->chunks = next;
    }
    c->allocated = 0;
}

bool compiler_try(Compiler *c, void (*work)(Compiler *c, void *context), void *context) {
    jmp_buf here;
    jmp_buf *outer = c->on_error;
    c->on_error = &here;
    if (setjmp(here)) {
        c->on_error = outer;
        return false;
    }
    work(c, context);
    c->on_error = outer;
    return true;
}

void fail_with(Compiler *c, const char *diagnostic) {
    c->error = diagnostic;
    longjmp(*c->on_error, 1);
}

_Noreturn static void fail_out_of_memory(Compiler *c) {
    fail_with(c, "polc: error: out of memory; the model is too large to compile\n");
}

static Chunk *add_chunk(Compiler *c, size_t needed) {
    size_t size = needed > CHUNK_BYTES / 4 ? needed : CHUNK_BYTES;
    Chunk *chunk = c->allocated + size <= c->memory_limit ? calloc(1, sizeof(Chunk) + size) : NULL;
    if (!chunk)
        fail_out_of_memory(c);
    chunk->size = size;
    c->allocated += size;
    /* A large block goes second, so that the room left in the first chunk is still used. */
    Chunk **link = size == needed && c->chunks ? &c->chunks->next : &c->chunks;
    chunk->next = *link;
    *link = chunk;
    return chunk;
}

void *compiler_alloc(Compiler *c, size_t count, size_t size) {
    if (size && count > c->memory_limit / size)
        fail_out_of_memory(c);
    size_t bytes = (count * size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    Chunk *chunk = c->chunks;
    if (!chunk || chunk->size - chunk->used < bytes)
        chunk = add_chunk(c, bytes);
    chunk->used += bytes;
    return chunk->bytes + chunk->used - bytes;
}

void *compiler_copy(Compiler *c, const void *items, size_t count, size_t size) {
    void *copy = compiler_alloc(c, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void *vec_grow(Compiler *c, void *items, int count, int *capacity, size_t item_size) {
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 4;
    void *grown = compiler_alloc(c, (size_t)*capacity, item_size);
    return count ? memcpy(grown, items, (size_t)count * item_size) : grown;
}
