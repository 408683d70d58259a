// New arrays, and those that the caller wants filled.
#include "binding.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

// NumPy aligns to 16 bytes. From this size on, aligned vectors are worth a second object.
enum {
    ALIGNED_FROM_BYTES = 16384
};

// Axes from the outermost in memory. Those whose strides say nothing stay where they are.
static void order_axes(const kilnn_tensor *like, int rank, int *axes) {
    for (int i = 0; i < rank; i++)
        axes[i] = i;
    if (!like || like->rank != rank || like->packing)
        return;
    for (int i = 0; i < rank; i++)
        for (int j = i + 1; j < rank; j++) {
            const int a = axes[i], b = axes[j];
            if (like->shape[a] > 1 && like->shape[b] > 1 && like->strides[a] != 0 &&
                llabs(like->strides[a]) < llabs(like->strides[b])) {
                axes[i] = b;
                axes[j] = a;
            }
        }
}

static PyObject *array_on(kilnn_type type, int rank, npy_intp *sizes, npy_intp *strides,
                          void *data) {
    PyArray_Descr *dtype = (PyArray_Descr *)Py_NewRef((PyObject *)kp_dtype(type));
    return PyArray_NewFromDescr(&PyArray_Type, dtype, rank, sizes, strides, data,
                                data ? NPY_ARRAY_WRITEABLE : 0, NULL);
}

PyObject *kp_new_array(kilnn_type type, const kilnn_list *shape, const kilnn_tensor *like) {
    const kilnn_tensor dense = kilnn_dense(NULL, type, *shape);
    size_t bytes;
    if (!kp_check(kilnn_tensor_bytes(&dense, &bytes)))
        return NULL;
    int axes[KILNN_MAX_RANK] = {0};
    order_axes(like, shape->count, axes);
    npy_intp sizes[KILNN_MAX_RANK], strides[KILNN_MAX_RANK];
    npy_intp step = (kilnn_type_bits(type) + 7) / 8;
    for (int i = shape->count - 1; i >= 0; i--) {
        sizes[axes[i]] = shape->values[axes[i]];
        strides[axes[i]] = step;
        step *= sizes[axes[i]] ? sizes[axes[i]] : 1;
    }
    if (bytes < ALIGNED_FROM_BYTES)
        return array_on(type, shape->count, sizes, strides, NULL);

    PyObject *memory = array_on(KILNN_U8, 1, (npy_intp[]){step + KP_ALIGNMENT}, NULL, NULL);
    if (!memory)
        return NULL;
    char *data = PyArray_DATA((PyArrayObject *)memory);
    PyObject *array =
        array_on(type, shape->count, sizes, strides, data + -(uintptr_t)data % KP_ALIGNMENT);
    if (!array)
        Py_DECREF(memory);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, memory) != 0)
        Py_CLEAR(array);
    return array;
}

kilnn_type kp_value_type(const kilnn_tensor *tensor) {
    const bool is_half = tensor->type == KILNN_F16 || tensor->type == KILNN_BF16;
    return tensor->scale && !is_half ? KILNN_F32 : tensor->type;
}

PyArrayObject *kp_as_output(kp_call *call, const char *name, PyObject *value) {
    if (PyArray_Check(value) || !PyArray_IsScalar(value, Generic))
        return kp_as_array(call, name, value);
    kp_raise(call, PyExc_TypeError, "%s is a scalar, but must be an array", name);
    return NULL;
}

// Fresh pages can cost more than the arithmetic. NumPy asks for huge ones from this size on, but
// PyTorch does not.
static void advise_huge_pages(const kilnn_tensor *tensor) {
#ifdef MADV_HUGEPAGE
    const size_t huge = (size_t)2 << 20, skipped = -(uintptr_t)tensor->data % huge;
    size_t bytes;
    if (kilnn_tensor_bytes(tensor, &bytes) == KILNN_OK && bytes >= 2 * huge)
        madvise((char *)tensor->data + skipped, (bytes - skipped) / huge * huge, MADV_HUGEPAGE);
#else
    (void)tensor;
#endif
}

bool kp_read_output(kp_call *call, const char *name, PyObject *value, kilnn_tensor *tensor) {
    if (call->host) {
        if (!kp_exchange(call, name, kp_host_exchange(call->host), value, tensor))
            return false;
        advise_huge_pages(tensor);
        return true;
    }
    PyArrayObject *array = kp_as_output(call, name, value);
    if (!array || !kp_describe_array(call, name, array, tensor))
        return false;
    if (!PyArray_ISWRITEABLE(array))
        return KP_FAIL(call, PyExc_ValueError, "%s is read-only", name);
    if (!kp_is_addressable(array))
        return KP_FAIL(call, PyExc_TypeError,
                       "%s is byte-swapped or unaligned: pass an array from numpy.empty", name);
    if (kilnn_type_bits(tensor->type) != 4)
        return true;
    // Read as unsigned, each nibble widens to the byte that ml_dtypes would store.
    call->widened = *tensor;
    call->widened.type = KILNN_U8;
    call->widened.scale = call->widened.zero_point = NULL;
    if (!kp_new_nibbles(call, tensor->type, kp_shape(tensor), tensor))
        return false;
    call->nibbles = kilnn_dense(tensor->data, KILNN_U4, kp_shape(tensor));
    return true;
}

PyObject *kp_tuple_of(int count, const int64_t *values) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}
