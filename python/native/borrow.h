/* Python's arrays as polc tensors, without a copy where their type is right. */
#ifndef POLC_PYTHON_BORROW_H
#define POLC_PYTHON_BORROW_H

#include "python/native/dlpack.h"

enum { MOST_DIMENSIONS = 16 };

/* Keeps a tensor's memory alive, by one or the other. */
typedef struct {
    PyObject *owner;
    VersionedTensor *managed;
} Hold;

/* It has its own copy of the shape, which other threads therefore cannot change. */
typedef struct {
    Hold hold;
    int64_t shape[MOST_DIMENSIONS], strides[MOST_DIMENSIONS];
} Loan;

/* What is wanted of a value, and where the result goes. */
typedef struct {
    const polc_tensor_info *info;
    bool is_written;
    Loan *loan;
    polc_tensor *tensor;
} Request;

/* Of host memory. What is read may be converted to `info`'s type, and may lack leading dimensions
 * of size 1. What is written is never converted. Shapes are left for the runtime to check. On
 * failure this raises, and there is no loan to end. */
bool borrow(PyObject *value, const polc_tensor_info *info, bool is_written, Loan *out_loan,
            polc_tensor *out_tensor);
/* Of a tensor as it is. The loan takes `hold` over, and ends it on failure. */
bool borrow_tensor(const Request *request, const polc_tensor *given, Hold hold);
void hold_end(Hold hold);
void loan_end(const Loan *loan);

int numpy_type(polc_dtype dtype);
/* Calls a function of polc._arrays with the value, what is wanted of it, and `extra`. */
PyObject *call_helper(const char *name, PyObject *value, const Request *request, PyObject *extra);

#endif
