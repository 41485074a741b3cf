#include "python/native/borrow.h"

/* DLPack 1's DLManagedTensorVersioned, and the start of its DLPackExchangeAPI. */
typedef struct VersionedTensor {
    uint32_t major, minor;
    void *context;
    void (*release)(struct VersionedTensor *self);
    uint64_t flags;
    polc_tensor tensor;
} VersionedTensor;

typedef struct {
    uint32_t major, minor;
    const void *older, *allocate;
    int (*export)(void *object, VersionedTensor **out_tensor);
} ExchangeApi;

enum { DLPACK_MAJOR = 1, DLPACK_READ_ONLY = 1 };

typedef struct {
    const polc_tensor_info *info;
    bool is_written;
    Loan *loan;
    polc_tensor *tensor;
} Request;

int numpy_type(polc_dtype dtype) {
    switch (dtype.code) {
    case POLC_FLOAT: return NPY_FLOAT32;
    case POLC_INT: return NPY_INT64;
    case POLC_UINT: return NPY_UINT8;
    default: return NPY_BOOL;
    }
}

void loan_end(Loan *loan) {
    Py_XDECREF(loan->owner);
    if (loan->managed && loan->managed->release)
        loan->managed->release(loan->managed);
}

/* Only an input is padded, and only where the padding can be right. */
static int missing_dimensions(const Request *request, int ndim) {
    const polc_tensor_info *info = request->info;
    if (info->role != POLC_INPUT || ndim >= info->ndim)
        return 0;
    for (int axis = 0; axis < info->ndim - ndim; axis++)
        if (info->shape[axis] != 1 && info->bounds[axis] < 0)
            return 0;
    return info->ndim - ndim;
}

/* `given`'s strides count `stride_unit` for each element. */
static void take_layout(const Request *request, const polc_tensor *given, int64_t stride_unit) {
    Loan *loan = request->loan;
    int missing = missing_dimensions(request, given->ndim);
    for (int axis = 0; axis < missing; axis++)
        loan->shape[axis] = loan->strides[axis] = 1;
    for (int axis = 0; axis < given->ndim; axis++) {
        loan->shape[missing + axis] = given->shape[axis];
        if (given->strides)
            loan->strides[missing + axis] = given->strides[axis] / stride_unit;
    }
    *request->tensor = *given;
    request->tensor->ndim += missing;
    request->tensor->shape = loan->shape;
    request->tensor->strides = given->strides ? loan->strides : NULL;
}

static bool take_array(const Request *request, PyObject *value) {
    PyArrayObject *array = (PyArrayObject *)value;
    if (!PyArray_Check(value) || PyArray_TYPE(array) != numpy_type(request->info->dtype) ||
        !PyArray_ISBEHAVED_RO(array) || PyArray_NDIM(array) > MOST_DIMENSIONS ||
        (request->is_written && !PyArray_ISWRITEABLE(array)))
        return false;
    polc_tensor given = polc_host_tensor(request->info, PyArray_DATA(array));
    given.ndim = PyArray_NDIM(array);
    given.shape = PyArray_DIMS(array);
    given.strides = PyArray_IS_C_CONTIGUOUS(array) ? NULL : PyArray_STRIDES(array);
    take_layout(request, &given, given.dtype.bits / 8);
    request->loan->owner = Py_NewRef(value);
    return true;
}

/* Numbers, buffers and float64 arrays, which are common enough to convert here. */
static bool take_converted(const Request *request, PyObject *value) {
    if (request->is_written ||
        !(PyObject_CheckBuffer(value) || PyFloat_Check(value) || PyLong_Check(value)))
        return false;
    PyObject *array = PyArray_FROM_O(value);
    if (array && PyArray_TYPE((PyArrayObject *)array) == NPY_FLOAT64 &&
        request->info->dtype.code == POLC_FLOAT)
        Py_SETREF(array, PyArray_Cast((PyArrayObject *)array, NPY_FLOAT32));
    if (!array) {
        PyErr_Clear();
        return false;
    }
    bool is_taken = take_array(request, array);
    Py_DECREF(array);
    return is_taken;
}

static const ExchangeApi *exchange_api(PyObject *value) {
    static PyObject *name;
    if (!name)
        name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    PyObject *capsule = name ? PyObject_GetAttr((PyObject *)Py_TYPE(value), name) : NULL;
    const ExchangeApi *api = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    return api && api->major == DLPACK_MAJOR ? api : NULL;
}

/* PyTorch's host tensors, without the microseconds that its __dlpack__ spends in Python. */
static bool take_exchanged(const Request *request, PyObject *value) {
    const ExchangeApi *api = exchange_api(value);
    VersionedTensor *managed = NULL;
    if (!api || api->export(value, &managed) != 0) {
        PyErr_Clear();
        return false;
    }
    request->loan->managed = managed;
    const polc_tensor *given = &managed->tensor;
    if (given->device.type == POLC_CPU && given->ndim <= MOST_DIMENSIONS &&
        memcmp(&given->dtype, &request->info->dtype, sizeof given->dtype) == 0 &&
        !(request->is_written && (managed->flags & DLPACK_READ_ONLY))) {
        take_layout(request, given, 1);
        return true;
    }
    loan_end(request->loan);
    request->loan->managed = NULL;
    return false;
}

/* The capsule is not consumed, so its producer frees the tensor with it. */
static bool take_capsule(const Request *request, PyObject *value) {
    if (!PyCapsule_IsValid(value, "dltensor"))
        return false;
    const polc_tensor *given = PyCapsule_GetPointer(value, "dltensor");
    if (given->ndim > MOST_DIMENSIONS)
        return false;
    take_layout(request, given, 1);
    request->loan->owner = Py_NewRef(value);
    return true;
}

static bool take_adapted(const Request *request, PyObject *value) {
    const polc_tensor_info *info = request->info;
    PyObject *arrays = PyImport_ImportModule("polc._arrays");
    if (!arrays)
        return false;
    PyObject *adapted = PyObject_CallMethod(arrays, "adapt", "ONsii", value,
                                            PyArray_DescrFromType(numpy_type(info->dtype)),
                                            info->name, (int)info->role, request->is_written);
    Py_DECREF(arrays);
    if (!adapted)
        return false;
    bool is_taken = take_array(request, adapted) || take_capsule(request, adapted);
    Py_DECREF(adapted);
    if (is_taken)
        return true;
    polc_status status =
        polc_make_status(POLC_INVALID_ARGUMENT, info->name, " has too many dimensions");
    return require(&status);
}

bool borrow(PyObject *value, const polc_tensor_info *info, bool is_written, Loan *out_loan,
            polc_tensor *out_tensor) {
    Request request = {info, is_written, out_loan, out_tensor};
    out_loan->owner = NULL;
    out_loan->managed = NULL;
    return take_array(&request, value) || take_converted(&request, value) ||
           take_capsule(&request, value) || take_exchanged(&request, value) ||
           take_adapted(&request, value);
}
