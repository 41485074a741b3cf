/* The eager reference's tensors: strided views of counted blocks. */
#ifndef POLC_IR_REFERENCE_ARRAY_H
#define POLC_IR_REFERENCE_ARRAY_H

#include "ir/graph.h"

typedef struct ArrayBlock ArrayBlock;

/* Holds every block that is in use, so that a failure leaks none. */
typedef struct {
    Compiler *compiler;
    int threads; /* That a loop over large arrays may use. */
    ArrayBlock *blocks;
} ArrayHeap;

/* A zeroed one holds nothing. */
typedef struct {
    ArrayBlock *block;
    Scalar *data;
    int rank;
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
} Array;

void array_heap_free(ArrayHeap *heap);

/* Row-major, and not yet filled. Like array_share, it gives an array to release. */
Array array_new(ArrayHeap *heap, int rank, const int64_t *sizes);
void array_clear(const Array *row_major);
Array array_share(Array array);
void array_release(Array *array);
bool array_is_shared(const Array *array);

/* Views, which borrow their elements. `array_over` is row-major. */
Array array_over(const Scalar *elements, int rank, const int64_t *sizes);
Array array_at(Array array, int64_t index); /* Along axis 0, which it drops. */
Array array_stretch(Array array, const int64_t *sizes);
Array array_window(Array array, int axis, const int64_t *sizes, int64_t step);

int64_t array_elements(const Array *array);
bool array_is_row_major(const Array *array);
/* The element that has this number in row-major order. */
Scalar *array_element(const Array *array, int64_t number);

/* How tensor cores shorten a matmul's operands, which are float32. */
typedef struct {
    int fraction_bits; /* That are kept; 0 for all. */
    int lean;     /* 0 rounds to nearest. 1 and -1 round each value up or down, in opposite ways. */
    uint64_t key; /* Decides which values go up. */
} Shortening;

#endif
