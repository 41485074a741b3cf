#include "python/native/route.h"

#include "python/native/arrays.h"
#include "python/native/streams.h"
#include "runtime/operand.h"

/* The fields of _arrays.TorchHooks. */
enum { TENSOR_TYPE, IS_CUDA, TO_DLPACK, CURRENT_STREAM, EMPTY, EMPTY_OPTIONS, DEVICE };

static PyObject *hook(PyObject *hooks, int field) {
    return PyTuple_GET_ITEM(hooks, field);
}

/* NULL until the program has imported PyTorch. */
static PyObject *torch_hooks(Instance *instance) {
    if (!instance->torch_hooks && PyDict_GetItemString(PyImport_GetModuleDict(), "torch")) {
        PyObject *arrays = PyImport_ImportModule("polc._arrays");
        PyObject *hooks =
            arrays ? PyObject_CallMethod(arrays, "torch_hooks", "i", instance->model->device.id)
                   : NULL;
        Py_XDECREF(arrays);
        if (instance->torch_hooks) /* Another thread was quicker. */
            Py_XDECREF(hooks);
        else
            instance->torch_hooks = hooks;
        PyErr_Clear();
    }
    return instance->torch_hooks;
}

static bool is_plain(PyObject *value) {
    return PyArray_Check(value) || PyFloat_Check(value) || PyLong_Check(value);
}

static bool is_torch(Instance *instance, PyObject *value) {
    PyObject *hooks = torch_hooks(instance);
    return hooks && PyObject_TypeCheck(value, (PyTypeObject *)hook(hooks, TENSOR_TYPE));
}

static bool is_torch_on_gpu(Instance *instance, PyObject *value) {
    if (is_plain(value) || !is_torch(instance, value))
        return false;
    PyObject *answer = PyObject_GetAttr(value, hook(instance->torch_hooks, IS_CUDA));
    Py_XDECREF(answer);
    PyErr_Clear();
    return answer == Py_True;
}

static bool has_torch_on_gpu(Instance *instance, PyObject *values) {
    for (Py_ssize_t i = 0; values && i < PyTuple_GET_SIZE(values); i++)
        if (is_torch_on_gpu(instance, PyTuple_GET_ITEM(values, i)))
            return true;
    return false;
}

/* Takes the reference. */
static bool take_handle(PyObject *number, void **out_stream) {
    *out_stream = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    return !PyErr_Occurred();
}

/* A handle, or a stream of PyTorch's or of CuPy's. */
static PyObject *handle_of(PyObject *stream) {
    static const char *const names[] = {"cuda_stream", "ptr"};
    for (size_t i = 0; i < sizeof names / sizeof *names && !PyLong_Check(stream); i++) {
        PyObject *handle = PyObject_GetAttrString(stream, names[i]);
        if (handle)
            return handle;
        PyErr_Clear();
    }
    return Py_NewRef(stream);
}

static bool is_on_gpu(const Route *route) {
    return route->instance->model->device.type == POLC_CUDA;
}

bool route_choose(Route *route, Instance *instance, PyObject *inputs, PyObject *outputs,
                  PyObject *stream) {
    *route = (Route){instance};
    if (stream && !take_handle(handle_of(stream), &route->stream))
        return false;
    if (!is_on_gpu(route))
        return true;
    streams_release(instance->streams, false);
    route->is_queued = stream != NULL;
    if (!has_torch_on_gpu(instance, inputs) && !has_torch_on_gpu(instance, outputs))
        return true;
    route->torch = instance->torch_hooks;
    route->is_queued = true;
    if (!take_handle(PyObject_CallFunction(hook(route->torch, CURRENT_STREAM), "i",
                                           instance->model->device.id),
                     &route->torch_stream))
        return false;
    route->stream = stream ? route->stream : route->torch_stream;
    return true;
}

/* Takes the reference. */
static bool borrow_capsule(const Request *request, PyObject *capsule, uint64_t *out_flags) {
    const polc_tensor *tensor = capsule ? dlpack_open(capsule, out_flags) : NULL;
    if (!tensor)
        Py_XDECREF(capsule);
    return tensor && borrow_tensor(request, tensor, (Hold){capsule});
}

/* Neither way minds which device is current, or that the tensor requires a gradient. */
static bool borrow_from_torch(const Route *route, PyObject *value, const Request *request) {
    VersionedTensor *managed = dlpack_exchange(value);
    if (managed)
        return borrow_tensor(request, &managed->tensor, (Hold){.managed = managed});
    return borrow_capsule(request, PyObject_CallOneArg(hook(route->torch, TO_DLPACK), value),
                          &(uint64_t){0});
}

/* PyTorch makes a CUDA tensor of the right type, on its current stream. */
static bool borrow_through_torch(const Route *route, PyObject *value, const Request *request) {
    PyObject *tensor = call_helper("to_torch", value, request, hook(route->torch, DEVICE));
    bool is_taken = tensor && borrow_from_torch(route, tensor, request);
    Py_XDECREF(tensor);
    return is_taken;
}

static bool borrow_on_host(const Route *route, PyObject *value, const Request *request) {
    if (route->torch && !request->is_written)
        return borrow_through_torch(route, value, request);
    return borrow(value, request->info, request->is_written, request->loan, request->tensor);
}

/* Only the host can tell beforehand whether every value fits, so the call waits. */
static bool borrow_through_host(Route *route, PyObject *value, const Request *request) {
    PyObject *stream = PyLong_FromVoidPtr(route->stream);
    PyObject *array = stream ? call_helper("to_host", value, request, stream) : NULL;
    bool is_taken = array && borrow_on_host(route, array, request);
    Py_XDECREF(stream);
    Py_XDECREF(array);
    route->is_queued = route->torch != NULL;
    return is_taken;
}

static bool has_wanted_type(const Request *request) {
    return dtype_equal(request->tensor->dtype, request->info->dtype);
}

static bool borrow_other_array(Route *route, PyObject *value, const Request *request) {
    const uint64_t unknown = UINT64_MAX;
    uint64_t flags = unknown;
    if (!borrow_capsule(request, dlpack_export(value, route->stream), &flags))
        return false;
    route->has_other_arrays = true;
    if (request->is_written && (flags & (DLPACK_READ_ONLY | DLPACK_IS_COPIED))) {
        PyObject *verdict =
            call_helper("require_writable", value, request, flags == unknown ? Py_False : Py_True);
        if (!verdict)
            loan_end(request->loan);
        Py_XDECREF(verdict);
        return verdict != NULL;
    }
    if (request->is_written || has_wanted_type(request) ||
        gpu_converts(request->tensor->dtype, request->info->dtype))
        return true;
    loan_end(request->loan);
    return borrow_through_host(route, value, request);
}

bool route_borrow(Route *route, PyObject *value, const Request *request) {
    if (!is_on_gpu(route) || is_plain(value))
        return borrow_on_host(route, value, request);
    if (route->torch && is_torch_on_gpu(route->instance, value)) {
        if (!borrow_from_torch(route, value, request))
            return false;
        if (request->is_written || has_wanted_type(request))
            return true;
        loan_end(request->loan);
        return borrow_through_torch(route, value, request);
    }
    if (!is_torch(route->instance, value) && dlpack_is_on_gpu(value))
        return borrow_other_array(route, value, request);
    return borrow_on_host(route, value, request);
}

PyObject *route_new_output(const Route *route, const polc_tensor_info *info,
                           const npy_intp *shape) {
    if (!route->torch)
        return new_array(info->ndim, shape, numpy_type(info->dtype), info->dtype.bits / 8);
    PyObject *options = PyTuple_GET_ITEM(hook(route->torch, EMPTY_OPTIONS), info->dtype.code);
    PyObject *sizes = PyArray_IntTupleFromIntp(info->ndim, shape);
    PyObject *tensor =
        sizes ? PyObject_VectorcallDict(hook(route->torch, EMPTY), &sizes, 1, options) : NULL;
    Py_XDECREF(sizes);
    return tensor;
}

static Streams *streams_of(const Route *route) {
    Instance *instance = route->instance;
    if (!instance->streams)
        instance->streams = streams_open(instance->model->device.id);
    return instance->streams;
}

static bool leaves_torch_stream(const Route *route) {
    return route->torch && route->stream != route->torch_stream;
}

/* A call that waits comes after the default stream. */
bool route_begin(const Route *route) {
    if (leaves_torch_stream(route))
        return streams_of(route) &&
               streams_order(streams_of(route), route->torch_stream, route->stream);
    if (is_on_gpu(route) && !route->is_queued && route->stream)
        return streams_of(route) && streams_order(streams_of(route), route->stream, NULL);
    return true;
}

/* PyTorch reuses a tensor's memory only in the order of the stream that allocated it. */
bool route_end(const Route *route, Loan *loans, int count) {
    if (!route->is_queued || !(route->has_other_arrays || leaves_torch_stream(route)))
        return true;
    return streams_of(route) && streams_hold(streams_of(route), route->stream, loans, count);
}
