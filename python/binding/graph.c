// Graphs, with their inputs, constants, views and outputs. Values are integers.
#include "network.h"

static const char graph_name[] = "kilnn.graph";

// Compiling takes the graph out of its capsule.
static void destroy(PyObject *capsule) {
    kilnn_graph_destroy(PyCapsule_GetContext(capsule));
}

static PyObject *create(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    kilnn_graph *graph;
    if (!kp_check(kilnn_graph_create(&graph)))
        return NULL;
    PyObject *capsule = PyCapsule_New((void *)graph_name, graph_name, destroy);
    if (capsule)
        PyCapsule_SetContext(capsule, graph);
    else
        kilnn_graph_destroy(graph);
    return capsule;
}

kilnn_graph *kp_graph_of(PyObject *capsule) {
    if (!PyCapsule_GetPointer(capsule, graph_name))
        return NULL;
    kilnn_graph *graph = PyCapsule_GetContext(capsule);
    if (!graph)
        PyErr_SetString(PyExc_ValueError, "the graph has been compiled, and takes nothing more");
    return graph;
}

static PyObject *checked(kilnn_graph *graph, kilnn_value value) {
    return kp_check(kilnn_graph_status(graph)) ? PyLong_FromLong(value) : NULL;
}

static bool read_signature(kp_call *call, PyObject *dtype, PyObject *shape, kilnn_signature *s) {
    s->type = kp_type(call, s->name, (PyArray_Descr *)dtype);
    if (PyTuple_Size(shape) > KILNN_MAX_RANK)
        return KP_FAIL(call, PyExc_ValueError, "%s has %zd axes, but may have at most %d", s->name,
                       PyTuple_Size(shape), KILNN_MAX_RANK);
    bool is_read = s->type != KILNN_NO_TYPE;
    for (s->rank = 0; is_read && s->rank < PyTuple_Size(shape); s->rank++) {
        PyObject *size = PyTuple_GetItem(shape, s->rank);
        s->shape[s->rank] = KILNN_ANY_SIZE;
        is_read = PyUnicode_Check(size)
                      ? (s->symbols[s->rank] = kp_read_text(call, "a size", size)) != NULL
                      : kp_read_integer(call, "the shape", size, 0, INT64_MAX, &s->shape[s->rank]);
    }
    return is_read;
}

// It is an output if it is given a value.
static PyObject *terminal(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *dtype, *shape;
    kilnn_signature signature = {0};
    int value = KILNN_NO_VALUE;
    if (!PyArg_ParseTuple(arguments, "OsO!O!|i", &capsule, &signature.name, &PyArrayDescr_Type,
                          &dtype, &PyTuple_Type, &shape, &value) ||
        !read_signature(&(kp_call){.operation = "graph"}, dtype, shape, &signature))
        return NULL;
    kilnn_graph *graph = kp_graph_of(capsule);
    if (!graph)
        return NULL;
    return checked(graph, value ? kilnn_graph_declared_output(graph, &signature, value)
                                : kilnn_graph_input(graph, &signature));
}

static PyObject *constant(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *array;
    if (!PyArg_ParseTuple(arguments, "OO", &capsule, &array))
        return NULL;
    kp_call call = {.operation = "graph"};
    kilnn_tensor tensor = {0};
    kilnn_graph *graph =
        kp_read_tensor(&call, "a constant", array, &tensor) ? kp_graph_of(capsule) : NULL;
    PyObject *value = graph ? checked(graph, kilnn_graph_constant(graph, &tensor)) : NULL;
    kp_end(&call);
    return value;
}

// Without a dtype, src is only given the scale and the zero point.
static PyObject *convert(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *dtype = NULL;
    int src, scale, zero_point;
    if (!PyArg_ParseTuple(arguments, "Oiii|O!", &capsule, &src, &scale, &zero_point,
                          &PyArrayDescr_Type, &dtype))
        return NULL;
    const kp_call call = {.operation = "graph"};
    const kilnn_type type = dtype ? kp_type(&call, "a result", (PyArray_Descr *)dtype) : KILNN_F32;
    kilnn_graph *graph = type ? kp_graph_of(capsule) : NULL;
    if (!graph)
        return NULL;
    return checked(graph, dtype ? kilnn_graph_convert(graph, src, type, scale, zero_point)
                                : kilnn_graph_scaled(graph, src, scale, zero_point));
}

static kilnn_value add_view(kilnn_graph *graph, const char *kind, int src, kilnn_list list) {
    if (strcmp(kind, "slice") == 0)
        return kilnn_graph_slice(graph, src, (int)list.values[0], list.values[1], list.values[2],
                                 list.values[3]);
    return (strcmp(kind, "reshape") == 0 ? kilnn_graph_reshape : kilnn_graph_permute)(graph, src,
                                                                                      list);
}

static PyObject *view(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *numbers;
    const char *kind;
    int src;
    if (!PyArg_ParseTuple(arguments, "OsiO", &capsule, &kind, &src, &numbers))
        return NULL;
    kp_call call = {.operation = kind};
    kilnn_list list = {0};
    const bool is_read = kp_read_list(&call, "the argument", numbers, 1, &list);
    kp_end(&call);
    kilnn_graph *graph = is_read ? kp_graph_of(capsule) : NULL;
    return graph ? checked(graph, add_view(graph, kind, src, list)) : NULL;
}

static PyObject *shape(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule;
    int value;
    const kilnn_graph *graph =
        PyArg_ParseTuple(arguments, "Oi", &capsule, &value) ? kp_graph_of(capsule) : NULL;
    if (!graph)
        return NULL;
    const kilnn_tensor *known = kilnn_graph_describe(graph, value);
    return known ? kp_tuple_of(known->rank, known->shape) : Py_NewRef(Py_None);
}

static PyObject *compile(PyObject *Py_UNUSED(module), PyObject *capsule) {
    kilnn_graph *graph = kp_graph_of(capsule);
    if (!graph)
        return NULL;
    PyCapsule_SetContext(capsule, NULL);
    kilnn_model *model = NULL;
    PyThreadState *state = PyEval_SaveThread();
    const kilnn_status status = kilnn_graph_compile(graph, &model);
    PyEval_RestoreThread(state);
    return kp_new_model(status, model);
}

PyMethodDef kp_graph_functions[] = {
    {"graph", create, METH_NOARGS, "An empty graph."},
    {"graph_terminal", terminal, METH_VARARGS, "(graph, name, dtype, shape[, value])"},
    {"graph_constant", constant, METH_VARARGS, "(graph, array)"},
    {"graph_convert", convert, METH_VARARGS, "(graph, src, scale, zero_point[, dtype])"},
    {"graph_view", view, METH_VARARGS, "(graph, 'reshape', 'transpose' or 'slice', src, numbers)"},
    {"graph_add", kp_add_node, METH_VARARGS, "(graph, operation, settings, inputs, rank, outputs)"},
    {"graph_shape", shape, METH_VARARGS,
     "(graph, value): its shape, or None if that is not known."},
    {"graph_compile", compile, METH_O, "The model, which takes the graph over."},
    {"takes_operand", kp_takes_operand, METH_O, "Whether the function of this name is binary."},
    {"set_tracer", kp_set_tracer, METH_VARARGS, "(Value, record, dtype_of)"},
    {0},
};
