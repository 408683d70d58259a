// The one function behind every operation: read the fields, make the outputs, plan and run.
#include "network.h"

// What a function of the module is bound to.
typedef struct bound_operation {
    const kp_operation *operation;
    PyMethodDef method;
    int field_count, output_count;
    PyObject *keywords[KP_MAX_FIELDS]; // interned, so that pointers can be compared
} bound_operation;

static bool is_output(const kp_field *field) {
    return field->kind == KP_OUTPUT || field->kind == KP_ROW_MAJOR;
}

static int find_field(const bound_operation *bound, PyObject *keyword) {
    for (int i = 0; i < bound->field_count; i++)
        if (bound->keywords[i] == keyword)
            return i;
    for (int i = 0; i < bound->field_count; i++)
        if (PyUnicode_Compare(bound->keywords[i], keyword) == 0)
            return i;
    return -1;
}

static bool sort_keywords(const kp_call *call, const bound_operation *bound, PyObject *keywords,
                          PyObject *const *given, PyObject **values) {
    const Py_ssize_t count = keywords ? PyTuple_Size(keywords) : 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *keyword = PyTuple_GetItem(keywords, i);
        const int index = find_field(bound, keyword);
        if (index < 0)
            return KP_FAIL(call, PyExc_TypeError, "there is no argument named %R", keyword);
        values[index] = given[i] == Py_None ? NULL : given[i];
    }
    return true;
}

static PyObject *new_output(kp_call *call, const kp_field *field, PyObject *value, void *args) {
    const kilnn_tensor *like = kp_at(args, field->other);
    kilnn_list shape;
    if (field->shape && !kp_check(field->shape(args, &shape)))
        return NULL;
    if (field->shape && field->other == field->offset) // the first of an array of tensors
        like = *(const kilnn_tensor **)args;
    if (!field->shape)
        shape = kp_shape(like);
    if (call->host) {
        PyObject *sizes = kp_keep(call, kp_tuple_of(shape.count, shape.values));
        return sizes ? PyObject_CallFunctionObjArgs(value, sizes, NULL) : NULL;
    }
    if (value == Py_True && !like->type) {
        kp_raise(call, PyExc_ValueError, "an input is None, but %s needs it", field->name);
        return NULL;
    }
    const kilnn_type type =
        value == Py_True ? kp_value_type(like) : kp_type(call, field->name, (PyArray_Descr *)value);
    return type ? kp_new_array(type, &shape, field->kind == KP_OUTPUT ? like : NULL) : NULL;
}

// Returns a new reference to the output, which is None if it was left out.
static PyObject *make_output(kp_call *call, const kp_field *field, PyObject *value, void *args) {
    if (!value || value == Py_False) {
        if (!field->is_required)
            return Py_NewRef(Py_None);
        value = Py_True;
    }
    kilnn_tensor *tensor = kp_at(args, field->offset);
    if (PyTuple_Check(value) && !(value = kp_read_coding(call, field->name, value, tensor)))
        return NULL;
    const bool is_new =
        call->host ? PyCallable_Check(value) : value == Py_True || PyArray_DescrCheck(value);
    if (!is_new && !call->host)
        value = (PyObject *)kp_as_output(call, field->name, value);
    PyObject *output = is_new ? new_output(call, field, value, args) : Py_XNewRef(value);
    if (output && !kp_read_output(call, field->name, output, tensor))
        Py_CLEAR(output);
    return output;
}

// Returns the one output, or a tuple of them all.
static PyObject *read_fields(kp_call *call, const bound_operation *bound, PyObject *const *values,
                             void *args) {
    const kp_field *fields = bound->operation->fields;
    const int first_output = bound->field_count - bound->output_count;
    for (int i = 0; i < first_output; i++)
        if (values[i] && !kp_read_field(call, bound->operation, &fields[i], values[i], args))
            return NULL;
    if (bound->output_count == 1)
        return make_output(call, &fields[first_output], values[first_output], args);
    PyObject *outputs = PyTuple_New(bound->output_count);
    for (int i = first_output; outputs && i < bound->field_count; i++) {
        PyObject *output = make_output(call, &fields[i], values[i], args);
        if (!output || PyTuple_SetItem(outputs, i - first_output, output) != 0)
            Py_CLEAR(outputs);
    }
    return outputs;
}

static bool compute(kp_call *call, const kp_operation *operation, const void *args) {
    kilnn_plan *plan;
    if (!kp_check(operation->plan(args, &plan)) || !kp_run(plan, call->host))
        return false;
    return !call->nibbles.type ||
           kp_check(kilnn_reorder(&(kilnn_reorder_args){call->nibbles, call->widened}));
}

static PyObject *pack(const kp_operation *operation, void *args) {
    kilnn_tensor described;
    return kp_check(operation->describe_packed(args, &described))
               ? kp_pack(kp_at(args, operation->weights), &described)
               : NULL;
}

// The one positional argument, if there is one, is the host.
static PyObject *call_operation(PyObject *self, PyObject *const *given, Py_ssize_t positional,
                                PyObject *keywords) {
    const bound_operation *bound = PyCapsule_GetPointer(self, NULL);
    const kp_operation *operation = bound->operation;
    kp_call call = {.operation = operation->name};
    PyObject *values[KP_MAX_FIELDS] = {0};
    if ((positional && !(call.host = kp_host_of(given[0]))) ||
        !sort_keywords(&call, bound, keywords, given + positional, values))
        return NULL;
    for (int i = 0; !call.host && i < bound->field_count; i++)
        if (values[i] && kp_holds_value(values[i]))
            return kp_trace(operation, values);
    kp_args args;
    memset(&args, 0, operation->args_bytes);
    PyObject *result = read_fields(&call, bound, values, &args);
    if (result && operation->describe_packed) {
        Py_DECREF(result);
        result = pack(operation, &args);
    } else if (result && !compute(&call, operation, &args)) {
        Py_CLEAR(result);
    }
    kp_end(&call);
    return result;
}

static void unbind(PyObject *capsule) {
    bound_operation *bound = PyCapsule_GetPointer(capsule, NULL);
    for (int i = 0; i < bound->field_count; i++)
        Py_XDECREF(bound->keywords[i]);
    PyMem_Free(bound);
}

static bool bind(bound_operation *bound, const kp_operation *operation) {
    bound->operation = operation;
    bound->method = (PyMethodDef){
        operation->name, (PyCFunction)(void (*)(void))call_operation, METH_FASTCALL | METH_KEYWORDS,
        "Calls the C function of this name, with its fields as keywords."};
    for (const kp_field *field = operation->fields; field->name; field++) {
        if (bound->field_count == KP_MAX_FIELDS || operation->args_bytes > sizeof(kp_args))
            return PyErr_Format(PyExc_SystemError, "%s is too large", operation->name) != NULL;
        bound->output_count += is_output(field);
        if (!(bound->keywords[bound->field_count++] = PyUnicode_InternFromString(field->name)))
            return false;
    }
    return true;
}

bool kp_add_operations(PyObject *module) {
    for (const kp_operation *operation = kp_operations; operation->name; operation++) {
        bound_operation *bound = PyMem_Calloc(1, sizeof *bound);
        if (!bound)
            return PyErr_NoMemory() != NULL;
        PyObject *capsule = PyCapsule_New(bound, NULL, unbind);
        if (!capsule) {
            PyMem_Free(bound);
            return false;
        }
        PyObject *function =
            bind(bound, operation) ? PyCFunction_New(&bound->method, capsule) : NULL;
        const int status = PyModule_AddObjectRef(module, operation->name, function);
        Py_XDECREF(function);
        Py_DECREF(capsule);
        if (status != 0)
            return false;
    }
    return true;
}
