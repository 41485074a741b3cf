/* Python's arrays as polc tensors, without a copy where their type is right. */
#ifndef POLC_PYTHON_BORROW_H
#define POLC_PYTHON_BORROW_H

#include "python/native/native.h"

enum { MOST_DIMENSIONS = 16 };

/* Keeps a tensor's memory alive and holds its shape, so other threads can change neither. */
typedef struct {
    PyObject *owner;
    struct VersionedTensor *managed;
    int64_t shape[MOST_DIMENSIONS], strides[MOST_DIMENSIONS];
} Loan;

/* What is read may be converted to `info`'s type, and may lack leading dimensions of size 1. What
 * is written is never converted. Shapes are left for the runtime to check. On failure this raises,
 * and there is no loan to end. */
bool borrow(PyObject *value, const polc_tensor_info *info, bool is_written, Loan *out_loan,
            polc_tensor *out_tensor);
void loan_end(Loan *loan);

int numpy_type(polc_dtype dtype);

#endif
