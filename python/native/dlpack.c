#include "python/native/dlpack.h"

enum { LEGACY_STREAM = 1 }; /* How DLPack spells CUDA's stream 0. */

/* The start of DLPackExchangeAPI. */
typedef struct {
    uint32_t major, minor;
    const void *older, *allocate;
    int (*export)(void *object, VersionedTensor **out_tensor);
} ExchangeApi;

VersionedTensor *dlpack_exchange(PyObject *value) {
    static PyObject *name;
    if (!name)
        name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    PyObject *capsule = name ? PyObject_GetAttr((PyObject *)Py_TYPE(value), name) : NULL;
    const ExchangeApi *api = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    VersionedTensor *managed = NULL;
    if (api && api->major == DLPACK_MAJOR && api->export(value, &managed) == 0)
        return managed;
    PyErr_Clear();
    return NULL;
}

PyObject *dlpack_export(PyObject *value, void *stream) {
    PyObject *method = PyObject_GetAttrString(value, "__dlpack__");
    PyObject *options =
        Py_BuildValue("{sKs(ii)}", "stream", stream ? (unsigned long long)stream : LEGACY_STREAM,
                      "max_version", DLPACK_MAJOR, 0);
    PyObject *capsule = NULL;
    if (method && options) {
        capsule = PyObject_VectorcallDict(method, NULL, 0, options);
        if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) { /* It predates versions. */
            PyErr_Clear();
            PyDict_DelItemString(options, "max_version");
            capsule = PyObject_VectorcallDict(method, NULL, 0, options);
        }
    }
    Py_XDECREF(method);
    Py_XDECREF(options);
    return capsule;
}

const polc_tensor *dlpack_open(PyObject *capsule, uint64_t *out_flags) {
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return PyCapsule_GetPointer(capsule, "dltensor");
    const VersionedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    *out_flags = managed->flags;
    return &managed->tensor;
}

bool dlpack_is_on_gpu(PyObject *value) {
    PyObject *device = PyObject_CallMethod(value, "__dlpack_device__", NULL);
    int type = 0, id;
    if (!device || !PyArg_ParseTuple(device, "ii", &type, &id))
        PyErr_Clear();
    Py_XDECREF(device);
    return type == POLC_CUDA || type == DLPACK_CUDA_MANAGED;
}
