// Arguments other than tensors.
#include "binding.h"

bool kp_read_integer(const kp_call *call, const char *name, PyObject *value, int64_t least,
                     int64_t most, int64_t *integer) {
    int overflow;
    *integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (*integer == -1 && PyErr_Occurred())
        return KP_FAIL(call, PyExc_TypeError, "%s has %R, but must have integers", name, value);
    if (overflow || *integer < least || *integer > most)
        return KP_FAIL(call, PyExc_ValueError, "%s has %R, but must be from %lld to %lld", name,
                       value, (long long)least, (long long)most);
    return true;
}

bool kp_read_real(const kp_call *call, const char *name, PyObject *value, double *real) {
    *real = PyFloat_AsDouble(value);
    if (*real == -1 && PyErr_Occurred())
        return KP_FAIL(call, PyExc_TypeError, "%s is %R, but must be a real number", name, value);
    return true;
}

const char *kp_read_text(const kp_call *call, const char *name, PyObject *value) {
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(value, &length);
    if (text && strlen(text) == (size_t)length)
        return text;
    kp_raise(call, PyExc_TypeError, "%s is %R, but must be a name", name, value);
    return NULL;
}

PyObject *kp_items(kp_call *call, const char *name, PyObject *value) {
    if (PyTuple_Check(value))
        return value;
    if (PySequence_Check(value) && !PyUnicode_Check(value))
        return kp_keep(call, PySequence_Tuple(value));
    kp_raise(call, PyExc_TypeError, "%s is of %R, but must be a sequence", name, Py_TYPE(value));
    return NULL;
}

static bool is_sequence(PyObject *value) {
    if (PyLong_Check(value) || PyUnicode_Check(value) || !PySequence_Check(value))
        return false;
    if (PySequence_Size(value) >= 0)
        return true;
    PyErr_Clear(); // an array of rank 0
    return false;
}

bool kp_read_list(kp_call *call, const char *name, PyObject *value, int repeats, kilnn_list *list) {
    // The lowest two values stand for "same" padding.
    const int64_t least = KILNN_SAME_LOWER + 1;
    if (!is_sequence(value)) {
        int64_t integer;
        if (!kp_read_integer(call, name, value, least, INT64_MAX, &integer))
            return false;
        for (list->count = 0; list->count < repeats; list->count++)
            list->values[list->count] = integer;
        return true;
    }
    PyObject *items = kp_items(call, name, value);
    if (!items)
        return false;
    if (PyTuple_Size(items) > KILNN_MAX_RANK)
        return KP_FAIL(call, PyExc_ValueError, "%s has %zd values, but may have at most %d", name,
                       PyTuple_Size(items), KILNN_MAX_RANK);
    list->count = (int32_t)PyTuple_Size(items);
    for (int i = 0; i < list->count; i++)
        if (!kp_read_integer(call, name, PyTuple_GetItem(items, i), least, INT64_MAX,
                             &list->values[i]))
            return false;
    return true;
}

static bool read_operand(kp_call *call, const char *name, PyObject *value, kilnn_post_step *step) {
    if (!PyTuple_Check(value) || PyTuple_Size(value) != 2)
        return KP_FAIL(call, PyExc_ValueError, "\"%s\" takes one operand: pass (\"%s\", array)",
                       name, name);
    PyObject *operand = PyTuple_GetItem(value, 1);
    if (PyFloat_CheckExact(operand) || PyLong_Check(operand))
        operand = kp_keep(call, PyArray_FROM_OTF(operand, NPY_FLOAT32, NPY_ARRAY_FORCECAST));
    kilnn_tensor *tensor = operand ? kp_memory(call, sizeof *tensor) : NULL;
    step->operand = tensor;
    return tensor && kp_read_tensor(call, "the activation's operand", operand, tensor);
}

bool kp_read_step(kp_call *call, PyObject *value, kilnn_post_step *step) {
    const Py_ssize_t count = PyTuple_Check(value) ? PyTuple_Size(value) - 1 : -1;
    const char *name =
        kp_read_text(call, "the function", count >= 0 ? PyTuple_GetItem(value, 0) : value);
    if (!name || !kp_check(kilnn_post_named(name, NULL, 0, step)))
        return false;
    if (step->kind == KILNN_POST_BINARY)
        return read_operand(call, name, value, step);
    float parameters[2];
    for (int i = 0; i < count && i < KP_COUNT_OF(parameters); i++) {
        double real;
        if (!kp_read_real(call, "a function's parameter", PyTuple_GetItem(value, i + 1), &real))
            return false;
        parameters[i] = (float)real;
    }
    return count <= 0 || kp_check(kilnn_post_named(name, parameters, (int)count, step));
}

bool kp_read_post(kp_call *call, PyObject *value, kilnn_post *post) {
    post->count = 1;
    if (!PyList_Check(value))
        return kp_read_step(call, value, post->steps);
    PyObject *steps = kp_items(call, "activation", value);
    if (!steps)
        return false;
    if (PyTuple_Size(steps) > KILNN_MAX_POST_STEPS)
        return KP_FAIL(call, PyExc_ValueError, "activation has %zd steps, but may have at most %d",
                       PyTuple_Size(steps), KILNN_MAX_POST_STEPS);
    post->count = (int32_t)PyTuple_Size(steps);
    for (int i = 0; i < post->count; i++)
        if (!kp_read_step(call, PyTuple_GetItem(steps, i), &post->steps[i]))
            return false;
    return true;
}
