/* The eager reference's loops over arrays. Their results do not depend on the number of threads. */
#ifndef POLC_IR_REFERENCE_LOOPS_H
#define POLC_IR_REFERENCE_LOOPS_H

#include "ir/reference/array.h"
#include "ir/scalar.h"

/* Calls `visit` on runs that cover arrays of one shape, a run of each at a time. With several
 * threads, the first array's elements must not overlap. */
typedef void RunVisitor(const ScalarRun *runs, int64_t length, const void *context);
void array_walk(const Array *const *arrays, int count, int threads, RunVisitor *visit,
                const void *context);

/* What becomes of a float once an op has computed it. */
typedef struct {
    bool to_float32;
    double error; /* Relative, and made first. Whole numbers, such as exp(0), stay exact. */
    bool flushes_denormals;
} Rounding;

void array_round(const Array *array, Rounding rounding, int threads);
void array_copy(const Array *to, const Array *from, int threads);
/* Row-major copies, to release. */
Array array_clone(ArrayHeap *heap, const Array *array);
Array array_shortened(ArrayHeap *heap, const Array *array, Shortening shortening);
void array_map(const Array *to, const Node *elementwise, const Array *operands, Rounding rounding,
               int threads);
/* Combines each element of `from` into `to`, whose elements may overlap. */
void array_combine(const Array *to, const Array *from, Op combine, Dtype dtype);
/* The magnitude of a float that is finite and not whole; otherwise 0. */
double inexact_size(double x);
/* Like array_combine, but adds `error` times each inexact size. That is the error of a sum, which
 * does not shrink when its terms cancel. */
void array_add_error(const Array *to, const Array *from, double error);

typedef enum { ARRAY_GATHER, ARRAY_SCATTER } ArrayIndexing;
/* Moves elements between `part` and where `indices` point in `whole`. Returns false if any index
 * is out of range, and passes over those, of which it gives the largest. */
bool array_index(ArrayIndexing action, const Node *node, const Array *whole, const Array *indices,
                 const Array *part, int64_t *out_bad_index);

/* matmul.c. With `in_float32`, products and short sums are rounded as compiled code's are. */
void array_matmul(ArrayHeap *heap, const Array *to, const Array *lhs, const Array *rhs,
                  bool in_float32);
/* What a product with this many elements costs, in elements of an element-wise op. */
int64_t matmul_work(int64_t elements, int64_t depth);

#endif
