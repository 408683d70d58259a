// Hands calls with a graph's values over to Python.
#include "network.h"

// As in [("add", (q, scale))].
enum {
    DEEPEST_OPERAND = 3
};

static PyObject *value_type, *record, *dtype_of;

PyObject *kp_set_tracer(PyObject *Py_UNUSED(module), PyObject *arguments) {
    if (!PyArg_ParseTuple(arguments, "OOO", &value_type, &record, &dtype_of))
        return NULL;
    Py_INCREF(arguments); // keeps the three for good
    return Py_NewRef(Py_None);
}

bool kp_is_value(PyObject *object) {
    return (PyObject *)Py_TYPE(object) == value_type;
}

static bool holds_value(PyObject *object, int depth) {
    const bool is_tuple = PyTuple_CheckExact(object);
    if (depth == 0 || !(is_tuple || PyList_CheckExact(object)))
        return kp_is_value(object);
    for (Py_ssize_t i = PySequence_Size(object) - 1; i >= 0; i--)
        if (holds_value((is_tuple ? PyTuple_GetItem : PyList_GetItem)(object, i), depth - 1))
            return true;
    return false;
}

bool kp_holds_value(PyObject *object) {
    return holds_value(object, DEEPEST_OPERAND);
}

PyObject *kp_traced_dtype(PyObject *operand) {
    return PyObject_CallFunctionObjArgs(dtype_of, operand, NULL);
}

PyObject *kp_takes_operand(PyObject *Py_UNUSED(module), PyObject *function) {
    const char *name = kp_read_text(&(kp_call){.operation = "graph"}, "the function", function);
    kilnn_post_step step;
    return name && kp_check(kilnn_post_named(name, NULL, 0, &step))
               ? PyBool_FromLong(step.kind == KILNN_POST_BINARY)
               : NULL;
}

PyObject *kp_trace(const kp_operation *operation, PyObject *const *values) {
    PyObject *fields = PyDict_New();
    for (int i = 0; fields && operation->fields[i].name; i++)
        if (values[i] && PyDict_SetItemString(fields, operation->fields[i].name, values[i]) != 0)
            Py_CLEAR(fields);
    return fields ? PyObject_CallFunction(record, "sN", operation->name, fields) : NULL;
}
