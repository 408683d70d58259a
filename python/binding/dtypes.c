// NumPy's dtypes and the library's types.
#include "binding.h"

static const char *const names[] = {
    [KILNN_F32] = "float32", [KILNN_F16] = "float16", [KILNN_BF16] = "bfloat16",
    [KILNN_S8] = "int8",     [KILNN_U8] = "uint8",    [KILNN_S16] = "int16",
    [KILNN_S32] = "int32",   [KILNN_S64] = "int64",   [KILNN_BOOL] = "bool",
    [KILNN_S4] = "int4",     [KILNN_U4] = "uint4",
};
static PyArray_Descr *dtypes[KP_COUNT_OF(names)];

bool kp_start_dtypes(void) {
    PyObject *teaches_numpy_the_names = PyImport_ImportModule("ml_dtypes");
    if (!teaches_numpy_the_names)
        return false;
    Py_DECREF(teaches_numpy_the_names);
    for (int type = KILNN_F32; type < KP_COUNT_OF(names); type++) {
        PyObject *name = PyUnicode_FromString(names[type]);
        const bool is_known = name && PyArray_DescrConverter(name, &dtypes[type]);
        Py_XDECREF(name);
        if (!is_known)
            return false;
    }
    return true;
}

PyArray_Descr *kp_dtype(kilnn_type type) {
    return dtypes[type];
}

kilnn_type kp_type(const kp_call *call, const char *name, PyArray_Descr *dtype) {
    // int64 goes by two numbers where long and long long are alike.
    const int number = dtype->type_num == NPY_LONGLONG ? NPY_INT64 : dtype->type_num;
    for (int type = KILNN_F32; type < KP_COUNT_OF(names); type++)
        if (dtypes[type]->type_num == number)
            return (kilnn_type)type;
    const char *nearest = PyTypeNum_ISINTEGER(number) ? "int64" : "float32";
    kp_raise(call, PyExc_TypeError,
             "%s has dtype %S, which kilnn does not compute in: pass %s, as from "
             ".astype(numpy.%s)",
             name, dtype, nearest, nearest);
    return KILNN_NO_TYPE;
}
