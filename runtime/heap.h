/* Host memory, from the user's allocator or the system's. A zeroed Heap is ready for use. */
#ifndef POLC_RUNTIME_HEAP_H
#define POLC_RUNTIME_HEAP_H

#include "runtime/status.h"

typedef struct HeapBlock HeapBlock;

/* Not thread-safe. */
typedef struct {
    polc_allocator allocator;
    HeapBlock *blocks;
} Heap;

/* Zeroed, and aligned to 256 bytes; or NULL, with the status set. The size may be 0. */
void *heap_allocate(Heap *heap, size_t size, polc_status *status);
/* Releases all that the heap has given out. */
void heap_clear(Heap *heap);

#endif
