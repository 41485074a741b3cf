#define DEFINES_NUMPY_API
#include "python/native/native.h"

bool require(const polc_status *status) {
    if (status->code == POLC_OK)
        return true;
    PyObject *errors = PyImport_ImportModule("polc._errors");
    if (errors)
        Py_XDECREF(
            PyObject_CallMethod(errors, "raise_status", "iy", (int)status->code, status->message));
    Py_XDECREF(errors);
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
