// From Python's arrays to the library's tensors.
#include "binding.h"

PyArrayObject *kp_as_array(kp_call *call, const char *name, PyObject *value) {
    if (PyArray_Check(value))
        return (PyArrayObject *)value;
    if (PyArray_IsScalar(value, Generic))
        return (PyArrayObject *)kp_keep(call, PyArray_FromScalar(value, NULL));
    PyObject *exporter = kp_keep(call, kp_attribute(value, "__dlpack__"));
    if (!exporter)
        return NULL;
    if (exporter != Py_None)
        return (PyArrayObject *)kp_keep(call, kp_from_dlpack(call, name, value, exporter));
    kp_raise(call, PyExc_TypeError,
             "%s is of %R, but must be a NumPy array or a DLPack tensor: pass "
             "numpy.asarray(values, numpy.float32)",
             name, Py_TYPE(value));
    return NULL;
}

bool kp_is_addressable(PyArrayObject *array) {
    return PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array);
}

bool kp_describe_array(const kp_call *call, const char *name, PyArrayObject *array,
                       kilnn_tensor *tensor) {
    tensor->type = kp_type(call, name, PyArray_DESCR(array));
    if (!tensor->type)
        return false;
    if (PyArray_NDIM(array) > KILNN_MAX_RANK)
        return KP_FAIL(call, PyExc_ValueError, "%s has %d axes, but may have at most %d", name,
                       PyArray_NDIM(array), KILNN_MAX_RANK);
    const int shift = __builtin_ctzll((unsigned long long)PyArray_ITEMSIZE(array));
    tensor->data = PyArray_DATA(array);
    tensor->rank = PyArray_NDIM(array);
    for (int axis = 0; axis < tensor->rank; axis++) {
        tensor->shape[axis] = PyArray_DIM(array, axis);
        tensor->strides[axis] = PyArray_STRIDE(array, axis) >> shift;
    }
    return true;
}

kilnn_list kp_shape(const kilnn_tensor *tensor) {
    kilnn_list shape = {.count = tensor->rank};
    memcpy(shape.values, tensor->shape, sizeof shape.values);
    return shape;
}

bool kp_new_nibbles(kp_call *call, kilnn_type type, kilnn_list shape, kilnn_tensor *tensor) {
    kilnn_tensor dense = kilnn_dense(NULL, type, shape);
    size_t bytes;
    if (!kp_check(kilnn_tensor_bytes(&dense, &bytes)))
        return false;
    dense.data = kp_memory(call, bytes);
    dense.scale = tensor->scale;
    dense.zero_point = tensor->zero_point;
    *tensor = dense;
    return dense.data != NULL;
}

// Only the low half of each of ml_dtypes' bytes counts, so the values go by way of int8.
static bool narrow(kp_call *call, const char *name, PyArrayObject *array, kilnn_tensor *tensor) {
    PyObject *bytes = kp_keep(call, PyArray_Cast(array, NPY_INT8));
    kilnn_reorder_args copy = {0};
    if (!bytes || !kp_describe_array(call, name, (PyArrayObject *)bytes, &copy.src) ||
        !kp_new_nibbles(call, tensor->type, kp_shape(tensor), tensor))
        return false;
    copy.dst = kilnn_dense(tensor->data, tensor->type, kp_shape(tensor));
    return kp_check(kilnn_reorder(&copy));
}

static bool read_values(kp_call *call, const char *name, PyObject *value, kilnn_tensor *tensor) {
    if (call->host)
        return kp_exchange(call, name, kp_host_exchange(call->host), value, tensor);
    PyArrayObject *array = kp_as_array(call, name, value);
    if (!array || !kp_describe_array(call, name, array, tensor))
        return false;
    if (kilnn_type_bits(tensor->type) == 4)
        return narrow(call, name, array, tensor);
    if (kp_is_addressable(array))
        return true;
    PyArray_Descr *native = (PyArray_Descr *)Py_NewRef((PyObject *)kp_dtype(tensor->type));
    PyObject *copy = kp_keep(call, PyArray_FromArray(array, native, NPY_ARRAY_ALIGNED));
    return copy && kp_describe_array(call, name, (PyArrayObject *)copy, tensor);
}

static bool read_parameter(kp_call *call, const char *name, PyObject *value, bool is_scale,
                           const kilnn_tensor **parameter) {
    if (value == Py_None)
        return true;
    if (PyFloat_Check(value) || PyLong_Check(value)) {
        const int type = is_scale || PyFloat_Check(value) ? NPY_FLOAT32 : NPY_INT32;
        value = kp_keep(call, PyArray_FROM_OTF(value, type, NPY_ARRAY_FORCECAST));
    }
    kilnn_tensor *tensor = value ? kp_memory(call, sizeof *tensor) : NULL;
    *parameter = tensor;
    return tensor && read_values(call, name, value, tensor);
}

PyObject *kp_read_coding(kp_call *call, const char *name, PyObject *tuple, kilnn_tensor *tensor) {
    const Py_ssize_t count = PyTuple_Size(tuple);
    PyObject *values = count == 2 || count == 3 ? PyTuple_GetItem(tuple, 0) : NULL;
    if (!values || PyFloat_Check(values) || PyLong_Check(values) || PyTuple_Check(values)) {
        kp_raise(call, PyExc_TypeError,
                 "%s is a tuple, but not (array, scale) or (array, scale, zero_point): for plain "
                 "values pass numpy.asarray(values, numpy.float32)",
                 name);
        return NULL;
    }
    PyObject *zero_point = count == 3 ? PyTuple_GetItem(tuple, 2) : Py_None;
    return read_parameter(call, "a scale", PyTuple_GetItem(tuple, 1), true, &tensor->scale) &&
                   read_parameter(call, "a zero point", zero_point, false, &tensor->zero_point)
               ? values
               : NULL;
}

bool kp_read_tensor(kp_call *call, const char *name, PyObject *value, kilnn_tensor *tensor) {
    const kilnn_tensor *packed = kp_packed_tensor(value);
    if (packed) {
        *tensor = *packed;
        return true;
    }
    if (PyTuple_Check(value))
        value = kp_read_coding(call, name, value, tensor);
    if (value && kp_packed_tensor(value))
        return KP_FAIL(call, PyExc_TypeError,
                       "%s is packed: give its scale and zero point when packing it", name);
    return value && read_values(call, name, value, tensor);
}
