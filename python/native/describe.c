/* polc_info as Python values. */
#include "python/native/borrow.h"

typedef PyObject *DescribeItem(const void *items, int index);

static PyObject *tuple_of(const void *items, int count, DescribeItem *describe) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = describe(items, i);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *describe_text(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *describe_size(const void *sizes, int index) {
    return PyLong_FromLongLong(((const int64_t *)sizes)[index]);
}

static PyObject *describe_bound_index(const void *indices, int index) {
    return PyLong_FromLong(((const int32_t *)indices)[index]);
}

static PyObject *describe_tensor(const void *tensors, int index) {
    const polc_tensor_info *info = ((const polc_tensor_info *const *)tensors)[index];
    return Py_BuildValue("sNNiN", info->name, PyArray_DescrFromType(numpy_type(info->dtype)),
                         tuple_of(info->shape, info->ndim, describe_size), (int)info->role,
                         tuple_of(info->bounds, info->ndim, describe_bound_index));
}

static PyObject *describe_bound(const void *bounds, int index) {
    const polc_bound_info *bound = ((const polc_bound_info *const *)bounds)[index];
    return Py_BuildValue("sL", bound->name, (long long)bound->limit);
}

static PyObject *describe_entry(const void *entries, int index) {
    const polc_entry_info *entry = ((const polc_entry_info *const *)entries)[index];
    return Py_BuildValue("sNNN", entry->name,
                         tuple_of(entry->inputs, entry->input_count, describe_tensor),
                         tuple_of(entry->outputs, entry->output_count, describe_tensor),
                         tuple_of(entry->bounds, entry->bound_count, describe_bound));
}

PyObject *describe_artifact(const polc_info *info) {
    return Py_BuildValue("{sssisNsNsNsN}", "name", info->name, "population", polc_population(info),
                         "entries", tuple_of(info->entries, info->entry_count, describe_entry),
                         "states", tuple_of(info->states, info->state_count, describe_tensor),
                         "source", describe_text(info->sources[0]->text), "explanation",
                         describe_text(info->explain_text));
}
