#define DEFINES_NUMPY_API
#include "python/native/native.h"

static void raise_status(const polc_status *status, PyObject *members, PyObject *outputs) {
    PyObject *errors = PyImport_ImportModule("polc._errors");
    if (errors)
        Py_XDECREF(PyObject_CallMethod(errors, "raise_status", "iyOO", (int)status->code,
                                       status->message, members, outputs));
    Py_XDECREF(errors);
}

bool require(const polc_status *status) {
    if (status->code != POLC_OK)
        raise_status(status, Py_None, Py_None);
    return status->code == POLC_OK;
}

bool require_call(const Instance *instance, const polc_status *status, PyObject *outputs) {
    int32_t count = polc_population(instance->artifact.info);
    if (!count || (status->code != POLC_NOT_FINITE && status->code != POLC_ASSERTION_FAILED &&
                   status->code != POLC_INDEX_OUT_OF_RANGE))
        return require(status);
    PyObject *failed = PyBytes_FromStringAndSize(NULL, count);
    if (!failed)
        return false;
    char *flags = PyBytes_AS_STRING(failed);
    PyThreadState *thread = PyEval_SaveThread();
    for (int32_t member = 0; member < count; member++)
        flags[member] = (char)(polc_member_status(instance->model, member).code != POLC_OK);
    PyEval_RestoreThread(thread);
    raise_status(status, failed, outputs);
    Py_DECREF(failed);
    return false;
}

static PyMethodDef functions[] = {{"download", native_download, METH_VARARGS},
                                  {"first_failure", native_first_failure, METH_VARARGS},
                                  {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "polc._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) {
    import_array();
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &instance_type) == 0 &&
        PyModule_AddType(module, &entry_type) == 0 &&
        PyModule_AddStringConstant(module, "version", POLC_VERSION) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
