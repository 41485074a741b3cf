#include "runtime/heap.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = 256, MAPPED_SIZE = 128 << 10, HUGE_PAGE = 2 << 20 };

/* It sits just before the memory that it describes. */
struct HeapBlock {
    HeapBlock *next;
    void *base;
    size_t size;
};

static char *align_up(char *address, size_t alignment) {
    return address + (-(uintptr_t)address & (alignment - 1));
}

static void *add_block(Heap *heap, char *base, size_t size, char *start) {
    char *memory = align_up(start + sizeof(HeapBlock), ALIGNMENT);
    HeapBlock *block = (HeapBlock *)memory - 1;
    *block = (HeapBlock){heap->blocks, base, size};
    heap->blocks = block;
    return memory;
}

static void *allocate_from_user(Heap *heap, size_t size) {
    char *base = heap->allocator.allocate(heap->allocator.context, size);
    return base ? add_block(heap, base, size, memset(base, 0, size)) : NULL;
}

static void *allocate_small(Heap *heap, size_t size) {
    char *base = calloc(1, size);
    return base ? add_block(heap, base, size, base) : NULL;
}

/* Pages that are never touched cost nothing, and huge ones spare the TLB a matmul's strides. */
static void *allocate_mapped(Heap *heap, size_t size) {
    bool is_huge = size >= HUGE_PAGE / 2;
    size_t rounded = (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    size_t mapped = is_huge ? rounded + HUGE_PAGE : size;
    char *base = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return NULL;
    char *start = is_huge ? align_up(base, HUGE_PAGE) : base;
    if (is_huge)
        madvise(start, rounded, MADV_HUGEPAGE);
    return add_block(heap, base, mapped, start);
}

void *heap_allocate(Heap *heap, size_t size, polc_status *status) {
    size_t padded = size + sizeof(HeapBlock) + ALIGNMENT;
    void *memory = NULL;
    if (size <= PTRDIFF_MAX / 2)
        memory = heap->allocator.allocate ? allocate_from_user(heap, padded)
                 : padded < MAPPED_SIZE   ? allocate_small(heap, padded)
                                          : allocate_mapped(heap, padded);
    if (!memory)
        status_set(status, POLC_OUT_OF_MEMORY, "cannot allocate %zu bytes", size);
    return memory;
}

void heap_clear(Heap *heap) {
    while (heap->blocks) {
        HeapBlock block = *heap->blocks;
        heap->blocks = block.next;
        if (heap->allocator.allocate)
            heap->allocator.release(heap->allocator.context, block.base, block.size);
        else if (block.size < MAPPED_SIZE)
            free(block.base);
        else
            munmap(block.base, block.size);
    }
}
