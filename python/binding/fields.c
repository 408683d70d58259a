// Reads one input into an argument struct.
#include "operation.h"

static bool read_tensors(kp_call *call, const kp_field *field, PyObject *value, void *args) {
    PyObject *items = kp_items(call, field->name, value);
    if (!items)
        return false;
    const Py_ssize_t count = PyTuple_Size(items);
    if (count > INT32_MAX)
        return KP_FAIL(call, PyExc_ValueError, "%s has more than 2^31 arrays", field->name);
    kilnn_tensor *tensors = kp_memory(call, (size_t)(count + 1) * sizeof *tensors);
    if (!tensors)
        return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(items, i);
        if (item != Py_None && !(field->kind == KP_OUTPUT_LIST ? kp_read_output : kp_read_tensor)(
                                   call, field->name, item, &tensors[i]))
            return false;
    }
    *(const void **)kp_at(args, field->offset) = tensors;
    if (field->other)
        *(int32_t *)kp_at(args, field->other) = (int32_t)count;
    return true;
}

// The library would take an empty list for the default.
static bool read_spatial(kp_call *call, const char *name, PyObject *value, int axes,
                         kilnn_list *list) {
    if (!kp_read_list(call, name, value, axes, list))
        return false;
    return list->count > 0 || KP_FAIL(call, PyExc_ValueError,
                                      "%s has 0 values, but the kernel has %d axes", name, axes);
}

static bool read_padding(kp_call *call, PyObject *value, int axes, kilnn_list *list) {
    if (!PyUnicode_Check(value))
        return read_spatial(call, "padding", value, axes, list);
    const char *name = kp_read_text(call, "padding", value);
    return name && kp_check(kilnn_padding_named(name, list));
}

// A sequence of `count` numbers, or one that stands for them all.
static bool read_reals(kp_call *call, const char *name, PyObject *value, int count, double *reals) {
    PyObject *items = PySequence_Check(value) ? kp_items(call, name, value) : value;
    if (!items)
        return false;
    const bool is_one = !PyTuple_Check(items);
    if (!is_one && PyTuple_Size(items) != count)
        return KP_FAIL(call, PyExc_ValueError, "%s has %zd values, but must have %d", name,
                       PyTuple_Size(items), count);
    for (int i = 0; i < count; i++)
        if (!kp_read_real(call, name, is_one ? items : PyTuple_GetItem(items, i), &reals[i]))
            return false;
    return true;
}

static bool read_floats(kp_call *call, const kp_field *field, PyObject *value, void *args) {
    const int count = *(int32_t *)kp_at(args, field->other);
    double *reals = kp_memory(call, (size_t)count * sizeof *reals);
    float *floats = reals ? kp_memory(call, (size_t)count * sizeof *floats) : NULL;
    if (!floats || !read_reals(call, field->name, value, count, reals))
        return false;
    for (int i = 0; i < count; i++)
        floats[i] = (float)reals[i];
    *(const float **)kp_at(args, field->offset) = floats;
    return true;
}

static bool read_scalar(kp_call *call, const char *name, PyObject *value, kilnn_scalar *scalar) {
    return PyLong_Check(value) || PyArray_IsScalar(value, Integer)
               ? kp_read_integer(call, name, value, INT64_MIN, INT64_MAX, &scalar->integer)
               : kp_read_real(call, name, value, &scalar->real);
}

static bool read_choice(kp_call *call, const kp_field *field, PyObject *value, int *choice) {
    const char *text = kp_read_text(call, field->name, value);
    if (!text)
        return false;
    for (*choice = 0; field->choices[*choice]; ++*choice)
        if (*text && strcmp(text, field->choices[*choice]) == 0)
            return true;
    char names[256] = "";
    for (size_t i = 0, used = 0; field->choices[i] && used < sizeof names; i++)
        if (*field->choices[i])
            used += (size_t)snprintf(names + used, sizeof names - used, " '%s'", field->choices[i]);
    return KP_FAIL(call, PyExc_ValueError, "%s is %R, but must be one of%s", field->name, value,
                   names);
}

typedef struct unary_function {
    kilnn_unary_function function;
    float alpha, beta;
} unary_function;

static bool read_unary(kp_call *call, PyObject *value, unary_function *unary) {
    kilnn_post_step step;
    if (!kp_read_step(call, value, &step))
        return false;
    *unary = (unary_function){(kilnn_unary_function)step.function, step.alpha, step.beta};
    return step.kind == KILNN_POST_UNARY ||
           KP_FAIL(call, PyExc_ValueError, "the function takes two arrays, and not one");
}

static bool read_binary(kp_call *call, PyObject *value, kilnn_binary_function *function) {
    const char *name = kp_read_text(call, "the function", value);
    kilnn_post_step step;
    if (!name || !kp_check(kilnn_post_named(name, NULL, 0, &step)))
        return false;
    *function = (kilnn_binary_function)step.function;
    return step.kind == KILNN_POST_BINARY ||
           KP_FAIL(call, PyExc_ValueError, "%R takes one array, and not two", value);
}

static bool read_number(kp_call *call, const kp_field *field, PyObject *value, void *place) {
    if (field->kind == KP_BOOL) {
        const int truth = PyObject_IsTrue(value);
        *(bool *)place = truth > 0;
        return truth >= 0;
    }
    if (field->kind == KP_COUNT || field->kind == KP_INT64)
        return kp_read_integer(call, field->name, value, field->kind == KP_COUNT ? 1 : INT64_MIN,
                               INT64_MAX, place);
    if (field->kind == KP_INT32) {
        int64_t integer;
        const bool is_read =
            kp_read_integer(call, field->name, value, INT32_MIN, INT32_MAX, &integer);
        *(int32_t *)place = (int32_t)integer;
        return is_read;
    }
    double real;
    const bool is_read = kp_read_real(call, field->name, value, &real);
    *(float *)place = (float)real;
    return is_read;
}

// A wrong rank is for the library to report.
static int spatial_axes(const kp_operation *operation, void *args) {
    const int axes = ((kilnn_tensor *)kp_at(args, operation->fields->offset))->rank - 2;
    return axes < 1 ? 1 : axes > 3 ? 3 : axes;
}

static bool read_elements(kp_call *call, const char *name, PyObject *value, kilnn_tensor *tensor) {
    const bool is_read = kp_read_tensor(call, name, value, tensor);
    tensor->scale = tensor->zero_point = NULL;
    return is_read;
}

bool kp_read_field(kp_call *call, const kp_operation *operation, const kp_field *field,
                   PyObject *value, void *args) {
    const char *name = field->name;
    void *place = kp_at(args, field->offset);
    switch (field->kind) {
    case KP_TENSOR:
        return kp_read_tensor(call, name, value, place);
    case KP_ELEMENTS:
        return read_elements(call, name, value, place);
    case KP_TENSORS:
    case KP_OUTPUT_LIST:
        return read_tensors(call, field, value, args);
    case KP_LIST:
        return kp_read_list(call, name, value, 1, place);
    case KP_SPATIAL:
        return read_spatial(call, name, value, spatial_axes(operation, args), place);
    case KP_PADDING:
        return read_padding(call, value, spatial_axes(operation, args), place);
    case KP_SPATIAL_REALS:
        return read_reals(call, name, value, spatial_axes(operation, args), place);
    case KP_REALS:
        return read_floats(call, field, value, args);
    case KP_SCALAR:
        return read_scalar(call, name, value, place);
    case KP_CHOICE:
        return read_choice(call, field, value, place);
    case KP_UNARY:
        return read_unary(call, value, place);
    case KP_BINARY:
        return read_binary(call, value, place);
    case KP_POST:
        return kp_read_post(call, value, place);
    default:
        return read_number(call, field, value, place);
    }
}
