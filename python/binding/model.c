// Loading models, and running them through sessions.
#include "network.h"

static const char model_name[] = "kilnn.model", session_name[] = "kilnn.session";

// What kilnn lacks for a model is no fault in the caller's types.
static bool check(kilnn_status status) {
    if (status != KILNN_UNSUPPORTED)
        return kp_check(status);
    PyErr_Format(PyExc_NotImplementedError, "%s", kilnn_last_error());
    return false;
}

static void destroy_model(PyObject *capsule) {
    kilnn_model_destroy(PyCapsule_GetPointer(capsule, model_name));
}

PyObject *kp_new_model(kilnn_status status, kilnn_model *model) {
    PyObject *capsule = check(status) ? PyCapsule_New(model, model_name, destroy_model) : NULL;
    if (!capsule && status == KILNN_OK)
        kilnn_model_destroy(model);
    return capsule;
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    kilnn_model *model = NULL;
    PyThreadState *state = PyEval_SaveThread();
    const kilnn_status status = kilnn_onnx_load(path, &model);
    PyEval_RestoreThread(state);
    return kp_new_model(status, model);
}

static PyObject *parse(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer file;
    if (!PyArg_ParseTuple(arguments, "y*", &file))
        return NULL;
    kilnn_model *model = NULL;
    PyThreadState *state = PyEval_SaveThread();
    const kilnn_status status = kilnn_onnx_parse(file.buf, (size_t)file.len, NULL, &model);
    PyEval_RestoreThread(state);
    PyBuffer_Release(&file);
    return kp_new_model(status, model);
}

static PyObject *shape_of(const kilnn_signature *signature) {
    if (signature->rank == KILNN_ANY_SIZE)
        return Py_NewRef(Py_None);
    PyObject *shape = PyTuple_New(signature->rank);
    for (int i = 0; shape && i < signature->rank; i++) {
        const char *symbol = signature->symbols[i];
        PyObject *size = signature->shape[i] >= 0
                             ? PyLong_FromLongLong(signature->shape[i])
                             : PyUnicode_FromFormat("%s", symbol && *symbol ? symbol : "?");
        if (!size || PyTuple_SetItem(shape, i, size) != 0)
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *list_of(const kilnn_signature *signatures, int count) {
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        const kilnn_signature *s = &signatures[i];
        PyObject *dtype = s->type ? (PyObject *)kp_dtype(s->type) : Py_None;
        PyObject *item = Py_BuildValue("yON", s->name, dtype, shape_of(s));
        if (!item || PyList_SetItem(list, i, item) != 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *signatures(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const kilnn_model *model = PyCapsule_GetPointer(capsule, model_name);
    if (!model)
        return NULL;
    int input_count, output_count;
    const kilnn_signature *inputs = kilnn_model_inputs(model, &input_count);
    const kilnn_signature *outputs = kilnn_model_outputs(model, &output_count);
    PyObject *first = list_of(inputs, input_count);
    return first ? Py_BuildValue("NN", first, list_of(outputs, output_count)) : NULL;
}

// A session's context is its model's capsule, which must outlive it.
static void destroy_session(PyObject *capsule) {
    kilnn_session_destroy(PyCapsule_GetPointer(capsule, session_name));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static PyObject *new_session(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *owner, *count;
    int64_t threads = 0;
    if (!PyArg_ParseTuple(arguments, "OO", &owner, &count) ||
        (count != Py_None && !kp_read_integer(&(kp_call){.operation = "Model"}, "threads", count, 1,
                                              KILNN_MAX_THREADS, &threads)))
        return NULL;
    const kilnn_model *model = PyCapsule_GetPointer(owner, model_name);
    const kilnn_session_options options = {.threads = (int)threads};
    kilnn_session *session;
    if (!model || !check(kilnn_session_create(model, &options, &session)))
        return NULL;
    PyObject *capsule = PyCapsule_New(session, session_name, destroy_session);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(owner));
    else
        kilnn_session_destroy(session);
    return capsule;
}

static kilnn_feed *read_feeds(kp_call *call, PyObject *pairs, int count) {
    kilnn_feed *feeds = kp_memory(call, (size_t)count * sizeof *feeds);
    for (int i = 0; feeds && i < count; i++) {
        PyObject *value;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "yO", &feeds[i].name, &value) ||
            !kp_read_tensor(call, "an input", value, &feeds[i].tensor))
            return NULL;
    }
    return feeds;
}

static PyObject *copy_of(const kilnn_tensor *output) {
    const kilnn_list shape = kp_shape(output);
    PyArrayObject *array = (PyArrayObject *)kp_new_array(output->type, &shape, NULL);
    if (!array || PyArray_SIZE(array) == 0)
        return (PyObject *)array;
    if (kilnn_type_bits(output->type) != 4) {
        memcpy(PyArray_DATA(array), output->data, (size_t)PyArray_NBYTES(array));
        return (PyObject *)array;
    }
    // Read as unsigned, each nibble widens to the byte that ml_dtypes would store.
    const kilnn_reorder_args widen = {kilnn_dense(output->data, KILNN_U4, shape),
                                      kilnn_dense(PyArray_DATA(array), KILNN_U8, shape)};
    if (!kp_check(kilnn_reorder(&widen)))
        Py_CLEAR(array);
    return (PyObject *)array;
}

static PyObject *run_on(kilnn_session *session, const kilnn_feed *feeds, int count) {
    PyThreadState *state = PyEval_SaveThread();
    const kilnn_status status = kilnn_session_run(session, feeds, count);
    PyEval_RestoreThread(state);
    PyObject *results = check(status) ? PyList_New(0) : NULL;
    for (int i = 0; results && kilnn_session_output(session, i); i++) {
        PyObject *array = copy_of(kilnn_session_output(session, i));
        if (!array || PyList_Append(results, array) != 0)
            Py_CLEAR(results);
        Py_XDECREF(array);
    }
    return results;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *pairs;
    if (!PyArg_ParseTuple(arguments, "OO!", &capsule, &PyTuple_Type, &pairs))
        return NULL;
    kilnn_session *session = PyCapsule_GetPointer(capsule, session_name);
    kp_call call = {.operation = "run"};
    const int count = (int)PyTuple_Size(pairs);
    const kilnn_feed *feeds = session ? read_feeds(&call, pairs, count) : NULL;
    PyObject *results = feeds ? run_on(session, feeds, count) : NULL;
    kp_end(&call);
    return results;
}

PyMethodDef kp_model_functions[] = {
    {"model_load", load, METH_VARARGS, "A model from an ONNX file's path, as bytes."},
    {"model_parse", parse, METH_VARARGS, "A model from an ONNX file's contents."},
    {"model_signatures", signatures, METH_O, "Each input's and output's (name, dtype, shape)."},
    {"session", new_session, METH_VARARGS, "session(model, threads), for one thread at a time."},
    {"session_run", run, METH_VARARGS, "The outputs for a session and pairs (name, array)."},
    {0},
};
