/* NumPy aligns an array to 16 bytes, so vector stores to it straddle cache lines. In an array that
 * the caches hold, that makes them over half as slow again. */
#include "python/native/arrays.h"

enum {
    CACHE_LINE = 64,
    FEWEST_BYTES = 16 << 10, /* Less is written in the time that changing the allocator takes. */
    MOST_BYTES = 4 << 20,    /* From here on NumPy asks for huge pages, which gain more. */
};

static void *allocate(void *context, size_t bytes) {
    (void)context;
    return aligned_alloc(CACHE_LINE, (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
}

static void *allocate_zeros(void *context, size_t count, size_t size) {
    (void)context;
    return calloc(count, size);
}

static void *reallocate(void *context, void *memory, size_t bytes) {
    (void)context;
    return realloc(memory, bytes);
}

static void release(void *context, void *memory, size_t bytes) {
    (void)context;
    (void)bytes;
    free(memory);
}

static PyObject *new_aligned_array(int ndim, const npy_intp *shape, int type) {
    static const PyDataMem_Handler aligning = {
        "polc", 1, {NULL, allocate, allocate_zeros, reallocate, release}};
    PyObject *ours = PyCapsule_New((void *)&aligning, "mem_handler", NULL);
    PyObject *before = ours ? PyDataMem_SetHandler(ours) : NULL;
    Py_XDECREF(ours);
    if (!before)
        return NULL;
    PyObject *array = PyArray_SimpleNew(ndim, shape, type);
    PyObject *replaced = PyDataMem_SetHandler(before); /* It keeps a pending MemoryError. */
    if (!replaced)
        Py_CLEAR(array);
    Py_XDECREF(replaced);
    Py_DECREF(before);
    return array;
}

PyObject *new_array(int ndim, const npy_intp *shape, int type, npy_intp element_bytes) {
    npy_intp bytes = element_bytes * PyArray_MultiplyList(shape, ndim);
    if (bytes >= FEWEST_BYTES && bytes < MOST_BYTES)
        return new_aligned_array(ndim, shape, type);
    return PyArray_SimpleNew(ndim, shape, type);
}
