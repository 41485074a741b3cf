#include "python/native/borrow.h"

#include "runtime/operand.h"

int numpy_type(polc_dtype dtype) {
    switch (dtype.code) {
    case POLC_FLOAT: return NPY_FLOAT32;
    case POLC_INT: return NPY_INT64;
    case POLC_UINT: return NPY_UINT8;
    default: return NPY_BOOL;
    }
}

void hold_end(Hold hold) {
    Py_XDECREF(hold.owner);
    if (hold.managed && hold.managed->release)
        hold.managed->release(hold.managed);
}

void loan_end(const Loan *loan) {
    hold_end(loan->hold);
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
    request->loan->hold = (Hold){Py_NewRef(value)};
    return true;
}

static bool refuse_dimensions(const Request *request) {
    polc_status status =
        polc_make_status(POLC_INVALID_ARGUMENT, request->info->name, " has too many dimensions");
    return require(&status);
}

bool borrow_tensor(const Request *request, const polc_tensor *given, Hold hold) {
    if (given->ndim > MOST_DIMENSIONS) {
        hold_end(hold);
        return refuse_dimensions(request);
    }
    take_layout(request, given, 1);
    request->loan->hold = hold;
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

/* PyTorch's host tensors. */
static bool take_exchanged(const Request *request, PyObject *value) {
    VersionedTensor *managed = dlpack_exchange(value);
    const polc_tensor *given = managed ? &managed->tensor : NULL;
    if (given && given->device.type == POLC_CPU && given->ndim <= MOST_DIMENSIONS &&
        dtype_equal(given->dtype, request->info->dtype) &&
        !(request->is_written && (managed->flags & DLPACK_READ_ONLY)))
        return borrow_tensor(request, given, (Hold){.managed = managed});
    hold_end((Hold){.managed = managed});
    return false;
}

static bool take_capsule(const Request *request, PyObject *value) {
    if (!PyCapsule_IsValid(value, "dltensor"))
        return false;
    const polc_tensor *given = PyCapsule_GetPointer(value, "dltensor");
    return given->ndim <= MOST_DIMENSIONS &&
           borrow_tensor(request, given, (Hold){Py_NewRef(value)});
}

PyObject *call_helper(const char *name, PyObject *value, const Request *request, PyObject *extra) {
    const polc_tensor_info *info = request->info;
    PyObject *arrays = PyImport_ImportModule("polc._arrays");
    if (!arrays)
        return NULL;
    PyObject *wanted = PyObject_CallMethod(arrays, "Wanted", "siN", info->name, (int)info->role,
                                           PyArray_DescrFromType(numpy_type(info->dtype)));
    PyObject *result =
        wanted ? PyObject_CallMethod(arrays, name, "OOO", value, wanted, extra) : NULL;
    Py_XDECREF(wanted);
    Py_DECREF(arrays);
    return result;
}

static bool take_adapted(const Request *request, PyObject *value) {
    PyObject *adapted =
        call_helper("adapt", value, request, request->is_written ? Py_True : Py_False);
    if (!adapted)
        return false;
    bool is_taken = take_array(request, adapted);
    Py_DECREF(adapted);
    return is_taken || refuse_dimensions(request);
}

bool borrow(PyObject *value, const polc_tensor_info *info, bool is_written, Loan *out_loan,
            polc_tensor *out_tensor) {
    Request request = {info, is_written, out_loan, out_tensor};
    return take_array(&request, value) || take_converted(&request, value) ||
           take_capsule(&request, value) || take_exchanged(&request, value) ||
           take_adapted(&request, value);
}
