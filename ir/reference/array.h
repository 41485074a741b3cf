/* The eager reference's tensors: strided views of counted blocks, and plain loops over them. */
#ifndef POLC_IR_REFERENCE_ARRAY_H
#define POLC_IR_REFERENCE_ARRAY_H

#include "ir/graph.h"

typedef struct ArrayBlock ArrayBlock;

/* Holds every block that is in use, so that a failure leaks none. */
typedef struct {
    Compiler *compiler;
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

/* Row-major and zero. Like array_share and array_clone, it gives an array to release. */
Array array_new(ArrayHeap *heap, int rank, const int64_t *sizes);
Array array_share(Array array);
Array array_clone(ArrayHeap *heap, const Array *array);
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

void array_copy(const Array *to, const Array *from);
/* Combines each element of `from` into `to`, whose elements may overlap. */
void array_combine(const Array *to, const Array *from, Op combine, Dtype dtype);
void array_map(const Array *to, const Node *elementwise, const Array *operands);
void array_matmul(ArrayHeap *heap, const Array *to, const Array *lhs, const Array *rhs);

typedef enum { ARRAY_GATHER, ARRAY_STORE, ARRAY_ADD } ArrayIndexing;
/* Moves elements between `part` and where `indices` point in `whole`. Returns false if any index
 * is out of range, and passes over those, of which it gives the largest. */
bool array_index(ArrayIndexing action, Dtype dtype, const Array *whole, const Array *indices,
                 const Array *part, int axis, int64_t *out_bad_index);

#endif
