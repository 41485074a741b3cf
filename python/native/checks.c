/* What polc.jit asks before every call: whether hundreds of Python objects are as they were. */
#include "python/native/native.h"

/* As in polc._jit.guards. */
typedef enum { CHECK_ITEM, CHECK_ATTRIBUTE, CHECK_LENGTH, CHECK_RESULT } CheckKind;

/* A check is (kind, owner, key, expected). An error in looking is a failure. */
static bool holds(PyObject *check) {
    long kind = PyLong_AsLong(PyTuple_GET_ITEM(check, 0));
    PyObject *owner = PyTuple_GET_ITEM(check, 1), *key = PyTuple_GET_ITEM(check, 2);
    PyObject *expected = PyTuple_GET_ITEM(check, 3);
    if (kind == CHECK_LENGTH)
        return PyObject_Size(owner) == PyLong_AsSsize_t(expected);
    if (kind == CHECK_ITEM && PyDict_Check(owner))
        return PyDict_GetItemWithError(owner, key) == expected;
    PyObject *found = kind == CHECK_ITEM        ? PyObject_GetItem(owner, key)
                      : kind == CHECK_ATTRIBUTE ? PyObject_GetAttr(owner, key)
                                                : PyObject_CallOneArg(key, owner);
    bool is_same = found == expected || (found && kind == CHECK_RESULT &&
                                         PyObject_RichCompareBool(found, expected, Py_EQ) == 1);
    Py_XDECREF(found);
    return is_same;
}

PyObject *native_first_failure(PyObject *self, PyObject *arguments) {
    (void)self;
    PyObject *checks;
    Py_ssize_t start;
    if (!PyArg_ParseTuple(arguments, "O!n", &PyList_Type, &checks, &start))
        return NULL;
    for (Py_ssize_t i = start; i >= 0 && i < PyList_GET_SIZE(checks); i++) {
        PyObject *check = PyList_GET_ITEM(checks, i);
        if (!PyTuple_Check(check) || PyTuple_GET_SIZE(check) != 4)
            return PyErr_Format(PyExc_TypeError, "a check is a tuple of four");
        if (holds(check))
            continue;
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
            return NULL;
        PyErr_Clear();
        return PyLong_FromSsize_t(i);
    }
    Py_RETURN_NONE;
}
