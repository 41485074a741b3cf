/* The parts of DLPack 1 that polc_tensor does not already spell. */
#ifndef POLC_PYTHON_DLPACK_H
#define POLC_PYTHON_DLPACK_H

#include "python/native/native.h"

enum { DLPACK_MAJOR = 1, DLPACK_CUDA_MANAGED = 13 };
enum { DLPACK_READ_ONLY = 1, DLPACK_IS_COPIED = 2 };

/* DLManagedTensorVersioned. */
typedef struct VersionedTensor {
    uint32_t major, minor;
    void *context;
    void (*release)(struct VersionedTensor *self);
    uint64_t flags;
    polc_tensor tensor;
} VersionedTensor;

/* Through the C interface of the value's type, without the microseconds that __dlpack__ spends in
 * Python, and with no regard for streams. NULL, and no error, if that cannot be done. */
VersionedTensor *dlpack_exchange(PyObject *value);
/* The capsule of a GPU array, whose producer has made `stream` wait for it. */
PyObject *dlpack_export(PyObject *value, void *stream);
/* What a capsule of either kind holds. It is not consumed, so its producer frees the tensor with
 * it. An old capsule has no flags, and leaves `out_flags` alone. */
const polc_tensor *dlpack_open(PyObject *capsule, uint64_t *out_flags);
/* Whether the value says that it is in CUDA's memory. */
bool dlpack_is_on_gpu(PyObject *value);

#endif
