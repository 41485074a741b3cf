#include "ir/reference/array.h"

#include <stdlib.h>
#include <string.h>

struct ArrayBlock {
    ArrayBlock *next, **link;
    int64_t users;
    Scalar elements[];
};

void array_heap_free(ArrayHeap *heap) {
    while (heap->blocks) {
        ArrayBlock *next = heap->blocks->next;
        free(heap->blocks);
        heap->blocks = next;
    }
}

Array array_new(ArrayHeap *heap, int rank, const int64_t *sizes) {
    Array array = array_over(NULL, rank, sizes);
    ArrayBlock *block = malloc(sizeof *block + (size_t)array_elements(&array) * sizeof(Scalar));
    if (!block)
        fail_with(heap->compiler, "polc: error: out of memory in the eager reference\n");
    block->next = heap->blocks;
    block->link = &heap->blocks;
    block->users = 1;
    if (block->next)
        block->next->link = &block->next;
    heap->blocks = array.block = block;
    array.data = block->elements;
    return array;
}

void array_clear(const Array *row_major) {
    memset(row_major->data, 0, (size_t)array_elements(row_major) * sizeof(Scalar));
}

Array array_share(Array array) {
    if (array.block)
        array.block->users++;
    return array;
}

void array_release(Array *array) {
    ArrayBlock *block = array->block;
    *array = (Array){0};
    if (!block || --block->users)
        return;
    *block->link = block->next;
    if (block->next)
        block->next->link = block->link;
    free(block);
}

bool array_is_shared(const Array *array) {
    return array->block->users > 1;
}

Array array_over(const Scalar *elements, int rank, const int64_t *sizes) {
    Array array = {.data = (Scalar *)elements, .rank = rank};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        array.sizes[axis] = sizes[axis];
        array.strides[axis] = stride;
        stride *= sizes[axis];
    }
    return array;
}

Array array_at(Array array, int64_t index) {
    array.data += index * array.strides[0];
    array.rank--;
    memmove(array.sizes, array.sizes + 1, (size_t)array.rank * sizeof *array.sizes);
    memmove(array.strides, array.strides + 1, (size_t)array.rank * sizeof *array.strides);
    return array;
}

Array array_stretch(Array array, const int64_t *sizes) {
    for (int axis = 0; axis < array.rank; axis++) {
        if (array.sizes[axis] != sizes[axis])
            array.strides[axis] = 0;
        array.sizes[axis] = sizes[axis];
    }
    return array;
}

Array array_window(Array array, int axis, const int64_t *sizes, int64_t step) {
    for (int i = array.rank++; i > axis; i--)
        array.strides[i] = array.strides[i - 1];
    array.strides[axis] *= step;
    memcpy(array.sizes, sizes, (size_t)array.rank * sizeof *sizes);
    return array;
}

int64_t array_elements(const Array *array) {
    int64_t elements = 1;
    for (int axis = 0; axis < array->rank; axis++)
        elements *= array->sizes[axis];
    return elements;
}

bool array_is_row_major(const Array *array) {
    Array dense = array_over(NULL, array->rank, array->sizes);
    for (int axis = 0; axis < array->rank; axis++)
        if (array->sizes[axis] > 1 && array->strides[axis] != dense.strides[axis])
            return false;
    return true;
}

Scalar *array_element(const Array *array, int64_t number) {
    Scalar *element = array->data;
    for (int axis = array->rank - 1; axis >= 0 && number; axis--) {
        element += number % array->sizes[axis] * array->strides[axis];
        number /= array->sizes[axis];
    }
    return element;
}
