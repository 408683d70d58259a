// A call's errors and temporaries.
#include "binding.h"

#include <stdarg.h>

bool kp_check(kilnn_status status) {
    if (status == KILNN_OK)
        return true;
    PyObject *exception = status == KILNN_UNSUPPORTED     ? PyExc_TypeError
                          : status == KILNN_OUT_OF_MEMORY ? PyExc_MemoryError
                                                          : PyExc_ValueError;
    PyErr_Format(exception, "%s", kilnn_last_error());
    return false;
}

bool kp_clear_error(void) {
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_MemoryError))
        return false;
    PyErr_Clear();
    return true;
}

PyObject *kp_attribute(PyObject *object, const char *name) {
    PyObject *attribute = PyObject_GetAttrString(object, name);
    return attribute || !kp_clear_error() ? attribute : Py_NewRef(Py_None);
}

void kp_raise(const kp_call *call, PyObject *exception, const char *format, ...) {
    if (!kp_clear_error())
        return;
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (message)
        PyErr_Format(exception, "%s: %U", call->operation, message);
    Py_XDECREF(message);
}

PyObject *kp_keep(kp_call *call, PyObject *object) {
    if (!object)
        return NULL;
    if (!call->kept)
        call->kept = PyList_New(0);
    const bool is_kept = call->kept && PyList_Append(call->kept, object) == 0;
    Py_DECREF(object);
    return is_kept ? object : NULL;
}

void *kp_memory(kp_call *call, size_t bytes) {
    PyObject *owner = kp_keep(call, PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)bytes + 1));
    return owner ? memset(PyByteArray_AsString(owner), 0, bytes) : NULL;
}

void kp_end(kp_call *call) {
    Py_CLEAR(call->kept);
}
