/* polc._native: polc.h for Python. It holds what must be fast, and leaves the rest to the package.
 */
#ifndef POLC_PYTHON_NATIVE_H
#define POLC_PYTHON_NATIVE_H

#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL polc_numpy_api
#ifndef DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include "runtime/polc.h"

#include <numpy/arrayobject.h>
#include <stdbool.h>

/* An open artifact and one model of it. */
typedef struct {
    PyObject base;
    polc_artifact artifact;
    polc_model *model;
    struct Streams *streams; /* This and the hooks are NULL until a call needs them. */
    PyObject *torch_hooks;
    PyObject *on_print, *on_progress; /* NULL until set_callbacks. The second may be None. */
    PyObject *workers_error;          /* What `on_print` has raised on another thread, or NULL. */
} Instance;

extern PyTypeObject instance_type, entry_type;

/* Raises the status's exception, unless it is POLC_OK. */
bool require(const polc_status *status);
/* The same for a call, whose exception also tells which members failed, and holds the outputs. */
bool require_call(const Instance *instance, const polc_status *status, PyObject *outputs);
/* After a call: false, with the exception set, if a callback has raised one. */
bool callbacks_succeeded(Instance *instance);
/* Takes the functions for lines and for progress. */
PyObject *instance_set_callbacks(PyObject *self, PyObject *arguments);
/* Takes a list of checks and where to start. Gives the index of the first that fails, or None. */
PyObject *native_first_failure(PyObject *self, PyObject *arguments);
/* The artifact's entries, state and sources, as dicts and lists. */
PyObject *describe_artifact(const polc_info *info);
PyObject *native_download(PyObject *module, PyObject *arguments);

#endif
