/* What a call does in Python while it runs. An exception is left set in the calling thread, and
 * cancels the call, which then raises it. */
#include "python/native/native.h"

static void keep_workers_error(Instance *instance) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XSETREF(instance->workers_error, error);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
}

bool callbacks_succeeded(Instance *instance) {
    if (instance->workers_error && !PyErr_Occurred())
        PyErr_SetObject((PyObject *)Py_TYPE(instance->workers_error), instance->workers_error);
    Py_CLEAR(instance->workers_error);
    return !PyErr_Occurred();
}

static void print_line(void *context, int32_t member, const char *text) {
    Instance *instance = context;
    bool is_caller = PyGILState_GetThisThreadState() != NULL;
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *function = Py_NewRef(instance->on_print);
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallFunction(function, "is", member, text));
    if (PyErr_Occurred())
        polc_cancel(instance->model);
    if (PyErr_Occurred() && !is_caller)
        keep_workers_error(instance);
    Py_DECREF(function);
    PyGILState_Release(lock);
}

static int report_progress(void *context, int64_t steps_done, int64_t step_count) {
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *function = Py_NewRef(((Instance *)context)->on_progress);
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0 && function != Py_None)
        Py_XDECREF(
            PyObject_CallFunction(function, "LL", (long long)steps_done, (long long)step_count));
    bool has_failed = PyErr_Occurred() != NULL;
    Py_DECREF(function);
    PyGILState_Release(lock);
    return has_failed;
}

PyObject *instance_set_callbacks(PyObject *self, PyObject *arguments) {
    Instance *instance = (Instance *)self;
    PyObject *on_print, *on_progress;
    if (!PyArg_ParseTuple(arguments, "OO", &on_print, &on_progress))
        return NULL;
    bool is_first = !instance->on_print;
    Py_XSETREF(instance->on_print, Py_NewRef(on_print));
    Py_XSETREF(instance->on_progress, Py_NewRef(on_progress));
    if (!is_first || !POLC_HAS(instance->model, set_callbacks))
        Py_RETURN_NONE;
    polc_status status = polc_set_callbacks(
        instance->model, &(polc_callbacks){instance, print_line, report_progress});
    return require(&status) ? Py_NewRef(Py_None) : NULL;
}
