// kilnn._core: the operations, and the few functions that are not operations.
#define KP_IMPORTS_NUMPY
#include "network.h"

static PyObject *info(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    kilnn_info i;
    if (!kp_check(kilnn_get_info(&i)))
        return NULL;
    return Py_BuildValue("{ss ss ss ss si sL sL}", "version", i.version, "cpu", i.cpu, "isa", i.isa,
                         "threading", i.threading, "threads", i.threads, "l1_bytes",
                         (long long)i.l1_bytes, "l2_bytes", (long long)i.l2_bytes);
}

static PyObject *set_threads(PyObject *Py_UNUSED(module), PyObject *value) {
    int64_t threads;
    if (!kp_read_integer(&(kp_call){.operation = "set_threads"}, "threads", value, 0,
                         KILNN_MAX_THREADS, &threads) ||
        !kp_check(kilnn_set_threads((int)threads)))
        return NULL;
    return Py_NewRef(Py_None);
}

static PyObject *as_array(PyObject *Py_UNUSED(module), PyObject *value) {
    if (kp_is_value(value))
        return Py_NewRef(value);
    kp_call call = {.operation = "kilnn"};
    PyObject *array = Py_XNewRef((PyObject *)kp_as_array(&call, "an argument", value));
    kp_end(&call);
    return array;
}

static PyObject *dtype_of(PyObject *Py_UNUSED(module), PyObject *value) {
    if (kp_holds_value(value))
        return kp_traced_dtype(value);
    kp_call call = {.operation = "kilnn"};
    kilnn_tensor tensor = {0};
    const bool is_read = PyArray_Check(value)
                             ? kp_describe_array(&call, "an array", (PyArrayObject *)value, &tensor)
                             : kp_read_tensor(&call, "an argument", value, &tensor);
    PyObject *dtype = is_read ? Py_NewRef((PyObject *)kp_dtype(kp_value_type(&tensor))) : NULL;
    kp_end(&call);
    return dtype;
}

static PyObject *empty(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *sizes, *model, *dtype, *array = NULL;
    if (!PyArg_ParseTuple(arguments, "OOO", &sizes, &model, &dtype))
        return NULL;
    kp_call call = {.operation = "kilnn"};
    kilnn_tensor like = {0};
    kilnn_list shape;
    if (kp_read_list(&call, "the shape", sizes, 1, &shape) &&
        kp_read_tensor(&call, "an argument", model, &like)) {
        const kilnn_type type = PyArray_DescrCheck(dtype)
                                    ? kp_type(&call, "the result", (PyArray_Descr *)dtype)
                                    : kp_value_type(&like);
        array = type ? kp_new_array(type, &shape, &like) : NULL;
    }
    kp_end(&call);
    return array;
}

static PyMethodDef functions[] = {
    {"info", info, METH_NOARGS, "The version, the CPU and the threads, as a dict."},
    {"set_threads", set_threads, METH_O, "Sets the number of threads; 0 restores the default."},
    {"as_array", as_array, METH_O, "An ndarray on the memory of an array or a DLPack tensor."},
    {"dtype_of", dtype_of, METH_O, "The dtype of the values that an operand stands for."},
    {"empty", empty, METH_VARARGS, "empty(shape, like, dtype or None), in like's order."},
    {"host", kp_new_host, METH_VARARGS, "PyTorch's tensors and threads, for an operation to use."},
    {0},
};

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kilnn._core",
                                     .m_doc = "The C library. Use the kilnn package instead.",
                                     .m_size = -1, .m_methods = functions};
    import_array();
    PyObject *module = PyModule_Create(&definition);
    if (module && !(kp_start_dtypes() && kp_start_packed(module) && kp_add_operations(module) &&
                    PyModule_AddFunctions(module, kp_model_functions) == 0 &&
                    PyModule_AddFunctions(module, kp_graph_functions) == 0))
        Py_CLEAR(module);
    return module;
}
