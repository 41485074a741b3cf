/* New NumPy arrays for an entry's outputs. */
#ifndef POLC_PYTHON_ARRAYS_H
#define POLC_PYTHON_ARRAYS_H

#include "python/native/native.h"

PyObject *new_array(int ndim, const npy_intp *shape, int type, npy_intp element_bytes);

#endif
