/* _native.download: a host copy of any GPU array, for what only the host can convert or check. */
#include "python/native/streams.h"

/* Its elements are raw bytes, laid out as the tensor's are. */
static PyObject *copy_to_host(const polc_tensor *tensor, void *stream) {
    npy_intp strides[MOST_DIMENSIONS], width = tensor->dtype.bits / 8 * tensor->dtype.lanes;
    npy_intp first = 0, end = width, dense_stride = width;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        strides[axis] = tensor->strides ? tensor->strides[axis] * width : dense_stride;
        dense_stride *= tensor->shape[axis];
        *(strides[axis] < 0 ? &first : &end) += (tensor->shape[axis] - 1) * strides[axis];
    }
    if (dense_stride == 0)
        return PyErr_Format(PyExc_ValueError, "it is empty");
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, end - first);
    Streams *streams = bytes ? streams_open(tensor->device.id) : NULL;
    const char *source = (char *)tensor->data + tensor->byte_offset + first;
    bool is_copied = streams && streams_download(streams, stream, PyBytes_AS_STRING(bytes), source,
                                                 (size_t)(end - first));
    streams_close(streams);
    PyObject *array =
        is_copied ? PyObject_CallFunction((PyObject *)&PyArray_Type, "NNOnN",
                                          PyArray_IntTupleFromIntp(tensor->ndim, tensor->shape),
                                          PyUnicode_FromFormat("V%zd", width), bytes, -first,
                                          PyArray_IntTupleFromIntp(tensor->ndim, strides))
                  : NULL;
    Py_XDECREF(bytes);
    return array;
}

PyObject *native_download(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *value, *result = NULL;
    unsigned long long stream;
    if (!PyArg_ParseTuple(arguments, "OK", &value, &stream))
        return NULL;
    PyObject *capsule = dlpack_export(value, (void *)stream);
    const polc_tensor *tensor = capsule ? dlpack_open(capsule, &(uint64_t){0}) : NULL;
    if (tensor && tensor->ndim > MOST_DIMENSIONS)
        PyErr_SetString(PyExc_ValueError, "it has too many dimensions");
    else if (tensor)
        result = Py_BuildValue("Ni", copy_to_host(tensor, (void *)stream), tensor->dtype.code);
    Py_XDECREF(capsule);
    return result;
}
