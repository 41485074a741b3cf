/* _native.Entry: the call of one entry. The package's subclass describes it, and explains misuse.
 */
#include "python/native/route.h"

typedef struct {
    PyObject base;
    Instance *instance;
    int32_t index;
    const polc_entry_info *info;
    PyObject *input_names;
    PyTypeObject *result_type; /* A named tuple. */
} Entry;

/* Has the inputs' tensors, then the outputs'. */
typedef struct {
    const Entry *entry;
    Loan *loans;
    polc_tensor *tensors;
    int count; /* Borrowed so far. */
    Route route;
} Call;

enum { STACK_TENSORS = 24 };

static bool add_tensor(Call *call, PyObject *value, const polc_tensor_info *info) {
    Request request = {info, info->role == POLC_OUTPUT, &call->loans[call->count],
                       &call->tensors[call->count]};
    if (!route_borrow(&call->route, value, &request))
        return false;
    call->count++;
    return true;
}

/* Where the inputs give no proper value, any will do, since the runtime will refuse them. */
static int64_t bound_value(const Call *call, int32_t bound) {
    const polc_entry_info *entry = call->entry->info;
    int64_t limit = entry->bounds[bound]->limit;
    for (int i = 0; i < entry->input_count; i++) {
        const polc_tensor_info *input = entry->inputs[i];
        const polc_tensor *tensor = &call->tensors[i];
        for (int axis = 0; axis < input->ndim && axis < tensor->ndim; axis++)
            if (input->bounds[axis] == bound && tensor->shape[axis] <= input->shape[axis])
                return tensor->shape[axis] / (input->shape[axis] / limit);
    }
    return 1;
}

static PyObject *new_output(const Call *call, const polc_tensor_info *info) {
    npy_intp shape[MOST_DIMENSIONS];
    for (int axis = 0; axis < info->ndim; axis++) {
        int32_t bound = info->bounds[axis];
        shape[axis] = info->shape[axis];
        if (bound >= 0)
            shape[axis] =
                shape[axis] / call->entry->info->bounds[bound]->limit * bound_value(call, bound);
    }
    return route_new_output(&call->route, info, shape);
}

static bool add_all(Call *call, PyObject *inputs, PyObject *outputs, PyObject *result) {
    const polc_entry_info *info = call->entry->info;
    for (int i = 0; i < info->input_count; i++)
        if (!add_tensor(call, PyTuple_GET_ITEM(inputs, i), info->inputs[i]))
            return false;
    for (int i = 0; i < info->output_count; i++) {
        PyObject *output =
            outputs ? Py_NewRef(PyTuple_GET_ITEM(outputs, i)) : new_output(call, info->outputs[i]);
        PyTuple_SET_ITEM(result, i, output);
        if (!output || !add_tensor(call, output, info->outputs[i]))
            return false;
    }
    return true;
}

static bool run(const Call *call, PyObject *result) {
    const Route *route = &call->route;
    if (!route_begin(route))
        return false;
    const Entry *entry = call->entry;
    int32_t inputs = entry->info->input_count, outputs = entry->info->output_count;
    polc_model *model = entry->instance->model;
    const polc_tensor *tensors = call->tensors;
    PyThreadState *thread = PyEval_SaveThread();
    polc_status status =
        route->is_queued
            ? polc_call_async(model, entry->index, tensors, inputs, tensors + inputs, outputs,
                              route->stream)
            : polc_call_index(model, entry->index, tensors, inputs, tensors + inputs, outputs);
    PyEval_RestoreThread(thread);
    return callbacks_succeeded(entry->instance) && route_end(route, call->loans, call->count) &&
           require_call(entry->instance, &status, result);
}

/* The tuples have the right lengths. Without `outputs`, it makes new arrays. */
static PyObject *call_on(const Entry *entry, PyObject *inputs, PyObject *outputs,
                         PyObject *stream) {
    Loan loans[STACK_TENSORS];
    polc_tensor tensors[STACK_TENSORS];
    Call call = {entry, loans, tensors};
    if (!route_choose(&call.route, entry->instance, inputs, outputs, stream))
        return NULL;
    size_t total = (size_t)entry->info->input_count + (size_t)entry->info->output_count;
    if (total > STACK_TENSORS) {
        call.loans = PyMem_Malloc(total * (sizeof *loans + sizeof *tensors));
        if (!call.loans)
            return PyErr_NoMemory();
        call.tensors = (polc_tensor *)(call.loans + total);
    }
    PyObject *result = entry->result_type->tp_alloc(entry->result_type, entry->info->output_count);
    if (result && !(add_all(&call, inputs, outputs, result) && run(&call, result)))
        Py_CLEAR(result);
    for (int i = 0; i < call.count; i++)
        loan_end(&call.loans[i]);
    if (call.loans != loans)
        PyMem_Free(call.loans);
    return result;
}

static bool has_length(PyObject *tuple, Py_ssize_t length) {
    return PyTuple_Check(tuple) && PyTuple_GET_SIZE(tuple) == length;
}

/* The inputs in order, or NULL if one is missing. */
static PyObject *gather_inputs(const Entry *entry, PyObject *arguments, PyObject *keywords) {
    Py_ssize_t given = PyTuple_GET_SIZE(arguments), count = entry->info->input_count;
    if (given == count)
        return Py_NewRef(arguments);
    PyObject *inputs = given < count && keywords ? PyTuple_New(count) : NULL;
    for (Py_ssize_t i = 0; inputs && i < count; i++) {
        PyObject *value = i < given
                              ? PyTuple_GET_ITEM(arguments, i)
                              : PyDict_GetItem(keywords, PyTuple_GET_ITEM(entry->input_names, i));
        if (value)
            PyTuple_SET_ITEM(inputs, i, Py_NewRef(value));
        else
            Py_CLEAR(inputs);
    }
    return inputs;
}

/* NULL if it is None or absent, or if an input has its name. It counts off the `spare` keywords. */
static PyObject *take_option(const Entry *entry, PyObject *keywords, const char *name,
                             Py_ssize_t *spare) {
    const polc_entry_info *info = entry->info;
    if (*spare <= 0 || !keywords || polc_find_tensor(info->inputs, info->input_count, name) >= 0)
        return NULL;
    PyObject *value = PyDict_GetItemString(keywords, name);
    *spare -= value != NULL;
    return value == Py_None ? NULL : value;
}

static PyObject *as_tuple(PyObject *out) {
    return PyTuple_Check(out) || PyList_Check(out) ? PySequence_Tuple(out) : PyTuple_Pack(1, out);
}

static PyObject *entry_call(PyObject *self, PyObject *arguments, PyObject *keywords) {
    const Entry *entry = (Entry *)self;
    Py_ssize_t spare = PyTuple_GET_SIZE(arguments) + (keywords ? PyDict_GET_SIZE(keywords) : 0) -
                       entry->info->input_count;
    PyObject *out = take_option(entry, keywords, "out", &spare);
    PyObject *stream = take_option(entry, keywords, "stream", &spare);
    PyObject *inputs = spare == 0 ? gather_inputs(entry, arguments, keywords) : NULL;
    PyObject *outputs = inputs && out ? as_tuple(out) : NULL, *result = NULL;
    if (inputs && (!out || (outputs && has_length(outputs, entry->info->output_count))))
        result = call_on(entry, inputs, outputs, stream);
    else if (!PyErr_Occurred())
        result =
            PyObject_CallMethod(self, "_refuse", "OO", arguments, keywords ? keywords : Py_None);
    Py_XDECREF(inputs);
    Py_XDECREF(outputs);
    return result;
}

static PyObject *entry_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    Instance *instance;
    int index;
    PyObject *names;
    PyTypeObject *result_type;
    if (!PyArg_ParseTuple(arguments, "O!iOO!", &instance_type, &instance, &index, &names,
                          &PyType_Type, &result_type))
        return NULL;
    const polc_info *info = instance->artifact.info;
    if (index < 0 || index >= info->entry_count ||
        !has_length(names, info->entries[index]->input_count) ||
        !PyType_IsSubtype(result_type, &PyTuple_Type))
        return PyErr_Format(PyExc_TypeError, "these do not describe an entry of %s", info->name);
    Entry *entry = (Entry *)type->tp_alloc(type, 0);
    if (!entry)
        return NULL;
    entry->instance = (Instance *)Py_NewRef(instance);
    entry->index = index;
    entry->info = info->entries[index];
    entry->input_names = Py_NewRef(names);
    entry->result_type = (PyTypeObject *)Py_NewRef(result_type);
    return (PyObject *)entry;
}

static void entry_dealloc(PyObject *self) {
    Entry *entry = (Entry *)self;
    Py_DECREF(entry->instance);
    Py_DECREF(entry->input_names);
    Py_DECREF(entry->result_type);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject entry_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "polc._native.Entry",
    .tp_basicsize = sizeof(Entry),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = entry_new,
    .tp_dealloc = entry_dealloc,
    .tp_call = entry_call,
};
