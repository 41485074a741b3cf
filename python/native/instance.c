/* _native.Instance. Whatever may wait for the model, a file or a GPU runs without the GIL. */
#include "python/native/streams.h"

static polc_model *model_of(PyObject *self) {
    return ((Instance *)self)->model;
}

/* Takes the GIL back, and gives None or raises. */
static PyObject *resume(PyThreadState *thread, const polc_status *status) {
    PyEval_RestoreThread(thread);
    return !PyErr_Occurred() && require(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *instance_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    const char *path;
    unsigned long long seed;
    polc_options options = {0};
    if (!PyArg_ParseTuple(arguments, "yKiii", &path, &seed, &options.device, &options.device_id,
                          &options.threads))
        return NULL;
    options.seed = seed;
    Instance *instance = (Instance *)type->tp_alloc(type, 0);
    if (!instance)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    polc_status status = polc_open(path, &instance->artifact);
    if (status.code == POLC_OK)
        status = polc_create(&instance->artifact, &options, &instance->model);
    PyEval_RestoreThread(thread);
    if (!require(&status))
        Py_CLEAR(instance);
    return (PyObject *)instance;
}

static void instance_dealloc(PyObject *self) {
    Instance *instance = (Instance *)self;
    polc_destroy(instance->model);
    streams_close(instance->streams);
    Py_XDECREF(instance->torch_hooks);
    Py_XDECREF(instance->on_print);
    Py_XDECREF(instance->on_progress);
    Py_XDECREF(instance->workers_error);
    polc_close(&instance->artifact);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *instance_describe(PyObject *self, PyObject *unused) {
    (void)unused;
    return describe_artifact(polc_model_info(model_of(self)));
}

static PyObject *instance_placement(PyObject *self, PyObject *unused) {
    (void)unused;
    const polc_model *model = model_of(self);
    return Py_BuildValue("iii", model->device.type, model->device.id, model->threads);
}

static bool borrow_state(const polc_info *info, PyObject *pair, bool is_read, Loan *loan,
                         polc_named_tensor *named) {
    int index;
    PyObject *value;
    if (!PyArg_ParseTuple(pair, "iO", &index, &value))
        return false;
    if (index < 0 || index >= info->state_count) {
        PyErr_SetString(PyExc_IndexError, "no such state");
        return false;
    }
    named->name = info->states[index]->name;
    return borrow(value, info->states[index], is_read, loan, &named->tensor);
}

/* Takes a tuple of (index, array) pairs, and whether the state is read into them. */
static PyObject *instance_transfer_state(PyObject *self, PyObject *arguments) {
    PyObject *pairs;
    int is_read;
    if (!PyArg_ParseTuple(arguments, "O!p", &PyTuple_Type, &pairs, &is_read))
        return NULL;
    polc_model *model = model_of(self);
    int32_t count = (int32_t)PyTuple_GET_SIZE(pairs), borrowed = 0;
    Loan *loans = PyMem_Calloc((size_t)count, sizeof(Loan) + sizeof(polc_named_tensor));
    if (!loans)
        return PyErr_NoMemory();
    polc_named_tensor *tensors = (polc_named_tensor *)(loans + count);
    while (borrowed < count &&
           borrow_state(polc_model_info(model), PyTuple_GET_ITEM(pairs, borrowed), is_read,
                        &loans[borrowed], &tensors[borrowed]))
        borrowed++;
    PyObject *result = NULL;
    if (borrowed == count) {
        PyThreadState *thread = PyEval_SaveThread();
        polc_status status = (is_read ? polc_read_state : polc_write_state)(model, tensors, count);
        result = resume(thread, &status);
    }
    for (int32_t i = 0; i < borrowed; i++)
        loan_end(&loans[i]);
    PyMem_Free(loans);
    return result;
}

static PyObject *instance_state_address(PyObject *self, PyObject *arguments) {
    int role, index;
    if (!PyArg_ParseTuple(arguments, "ii", &role, &index))
        return NULL;
    polc_tensor state = {0};
    PyThreadState *thread = PyEval_SaveThread();
    polc_status status = polc_view(model_of(self), 0, (polc_role)role, index, &state);
    PyEval_RestoreThread(thread);
    return require(&status) ? PyLong_FromVoidPtr(state.data) : NULL;
}

static PyObject *instance_copy_state(PyObject *self, PyObject *arguments) {
    PyObject *source;
    const char *names;
    if (!PyArg_ParseTuple(arguments, "O!z", &instance_type, &source, &names))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    polc_status status = polc_copy_state(model_of(self), model_of(source), names);
    return resume(thread, &status);
}

static PyObject *instance_copy_member(PyObject *self, PyObject *arguments) {
    PyObject *source;
    int into, from;
    const char *names;
    if (!PyArg_ParseTuple(arguments, "iO!iz", &into, &instance_type, &source, &from, &names))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    polc_status status = polc_copy_member(model_of(self), into, model_of(source), from, names);
    return resume(thread, &status);
}

static PyObject *instance_save(PyObject *self, PyObject *arguments) {
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    polc_status status = polc_save(model_of(self), path);
    return resume(thread, &status);
}

static PyObject *instance_load(PyObject *self, PyObject *arguments) {
    const char *path;
    int is_partial;
    if (!PyArg_ParseTuple(arguments, "yp", &path, &is_partial))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    polc_status status = polc_load(model_of(self), path, is_partial ? POLC_PARTIAL : 0);
    return resume(thread, &status);
}

static PyObject *instance_seed(PyObject *self, PyObject *arguments) {
    unsigned long long seed;
    if (!PyArg_ParseTuple(arguments, "K", &seed))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    polc_status status = polc_seed(model_of(self), seed);
    return resume(thread, &status);
}

static PyObject *instance_synchronize(PyObject *self, PyObject *unused) {
    (void)unused;
    PyThreadState *thread = PyEval_SaveThread();
    polc_status status = polc_synchronize(model_of(self));
    PyEval_RestoreThread(thread);
    streams_release(((Instance *)self)->streams, true);
    return !PyErr_Occurred() && require_call((Instance *)self, &status, Py_None)
               ? Py_NewRef(Py_None)
               : NULL;
}

static PyObject *instance_cancel(PyObject *self, PyObject *unused) {
    (void)unused;
    polc_cancel(model_of(self));
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"describe", instance_describe, METH_NOARGS},
    {"placement", instance_placement, METH_NOARGS},
    {"transfer_state", instance_transfer_state, METH_VARARGS},
    {"state_address", instance_state_address, METH_VARARGS},
    {"copy_state", instance_copy_state, METH_VARARGS},
    {"copy_member", instance_copy_member, METH_VARARGS},
    {"set_callbacks", instance_set_callbacks, METH_VARARGS},
    {"cancel", instance_cancel, METH_NOARGS},
    {"save", instance_save, METH_VARARGS},
    {"load", instance_load, METH_VARARGS},
    {"seed", instance_seed, METH_VARARGS},
    {"synchronize", instance_synchronize, METH_NOARGS},
    {NULL},
};

PyTypeObject instance_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "polc._native.Instance",
    .tp_basicsize = sizeof(Instance),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = instance_new,
    .tp_dealloc = instance_dealloc,
    .tp_methods = methods,
};
