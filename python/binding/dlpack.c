// Tensors of other libraries, through DLPack's ABI. NumPy's own from_dlpack refuses bfloat16.
#include "binding.h"

typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; // null strides mean row-major order
    uint64_t byte_offset;
} dl_tensor;

// What a capsule named "dltensor" holds, and one named "dltensor_versioned".
typedef struct dl_managed {
    dl_tensor tensor;
} dl_managed;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

// The start of the table in a type's __dlpack_c_exchange_api__.
typedef struct dl_exchange {
    uint32_t major, minor;
    void *previous, *allocate, *managed_from_object, *managed_to_object;
    int (*describe)(void *object, dl_tensor *tensor);
} dl_exchange;

enum {
    DL_CPU = 1,
    DL_PINNED_CPU = 3,
    DL_READ_ONLY = 1
};
enum {
    DL_INT = 0,
    DL_UINT = 1,
    DL_FLOAT = 2,
    DL_BFLOAT = 4,
    DL_BOOL = 6
};

static const uint8_t codes[] = {
    [KILNN_F32] = DL_FLOAT, [KILNN_F16] = DL_FLOAT, [KILNN_BF16] = DL_BFLOAT,
    [KILNN_S8] = DL_INT,    [KILNN_U8] = DL_UINT,   [KILNN_S16] = DL_INT,
    [KILNN_S32] = DL_INT,   [KILNN_S64] = DL_INT,   [KILNN_BOOL] = DL_BOOL,
};

static kilnn_type type_of(const dl_tensor *t) {
    for (int type = KILNN_F32; type < KP_COUNT_OF(codes) && t->lanes == 1; type++)
        if (codes[type] == t->code && kilnn_type_bits((kilnn_type)type) == t->bits)
            return (kilnn_type)type;
    return KILNN_NO_TYPE;
}

static bool describe(const kp_call *call, const char *name, const dl_tensor *t,
                     kilnn_tensor *tensor) {
    if (t->device_type != DL_CPU && t->device_type != DL_PINNED_CPU)
        return KP_FAIL(call, PyExc_TypeError, "%s is not in the CPU's memory: move it there", name);
    tensor->type = type_of(t);
    if (!tensor->type)
        return KP_FAIL(call, PyExc_TypeError,
                       "%s has %d-bit elements of a type that kilnn does not compute in: pass %s",
                       name, t->bits, t->code == DL_UINT ? "int64" : "float32");
    if (t->rank < 0 || t->rank > KILNN_MAX_RANK)
        return KP_FAIL(call, PyExc_ValueError, "%s has %d axes, but may have at most %d", name,
                       t->rank, KILNN_MAX_RANK);
    tensor->data = t->data ? (char *)t->data + t->byte_offset : NULL;
    tensor->rank = t->rank;
    int64_t dense = 1;
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        tensor->shape[axis] = t->shape[axis];
        tensor->strides[axis] = t->strides ? t->strides[axis] : dense;
        dense *= t->shape[axis];
    }
    return true;
}

bool kp_exchange(const kp_call *call, const char *name, const void *table, PyObject *value,
                 kilnn_tensor *tensor) {
    const dl_exchange *exchange = table;
    if (exchange->major != 1 || !exchange->describe)
        return KP_FAIL(call, PyExc_TypeError, "%s is of an unknown version of DLPack", name);
    dl_tensor described;
    return exchange->describe(value, &described) == 0 && describe(call, name, &described, tensor);
}

// Libraries from before DLPack 1.0 take no max_version.
static PyObject *export_capsule(PyObject *method) {
    PyObject *none = PyTuple_New(0);
    PyObject *keywords = none ? Py_BuildValue("{s(ii)}", "max_version", 1, 0) : NULL;
    PyObject *capsule = keywords ? PyObject_Call(method, none, keywords) : NULL;
    if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = PyObject_CallNoArgs(method);
    }
    Py_XDECREF(none);
    Py_XDECREF(keywords);
    return capsule;
}

// Without a version there is no word on writing, so as in NumPy it is not allowed.
static const dl_tensor *open_capsule(const kp_call *call, const char *name, PyObject *capsule,
                                     bool *is_writable) {
    *is_writable = false;
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return &((dl_managed *)PyCapsule_GetPointer(capsule, "dltensor"))->tensor;
    const dl_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!versioned || versioned->major != 1) {
        kp_raise(call, PyExc_TypeError, "%s.__dlpack__() gave no tensor of DLPack 0 or 1", name);
        return NULL;
    }
    *is_writable = !(versioned->flags & DL_READ_ONLY);
    return &versioned->tensor;
}

static PyObject *array_on(const kilnn_tensor *tensor, bool is_writable) {
    npy_intp sizes[KILNN_MAX_RANK], strides[KILNN_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) {
        sizes[axis] = tensor->shape[axis];
        strides[axis] = tensor->strides[axis] * (kilnn_type_bits(tensor->type) / 8);
    }
    // Given null data, as an empty tensor may have, NumPy would allocate.
    static int64_t nothing;
    PyArray_Descr *dtype = (PyArray_Descr *)Py_NewRef((PyObject *)kp_dtype(tensor->type));
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, dtype, tensor->rank, sizes, strides,
                                           tensor->data ? tensor->data : &nothing,
                                           is_writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (array && !tensor->data && PyArray_SIZE((PyArrayObject *)array) > 0) {
        PyErr_SetString(PyExc_ValueError, "a DLPack tensor has elements but no memory");
        Py_CLEAR(array);
    }
    return array;
}

// PyTorch may keep a negation as a flag, which its DLPack export leaves out.
static bool check_sign(const kp_call *call, const char *name, PyObject *value) {
    PyObject *method = kp_attribute(value, "is_neg");
    PyObject *flag = method && method != Py_None ? PyObject_CallNoArgs(method) : NULL;
    const bool is_set = flag == Py_True;
    Py_XDECREF(method);
    Py_XDECREF(flag);
    if (is_set)
        return KP_FAIL(call, PyExc_TypeError, "%s has its negative bit set: pass .resolve_neg()",
                       name);
    return kp_clear_error();
}

// The capsule is never marked as used, so it frees the tensor when the array lets go of it.
PyObject *kp_from_dlpack(const kp_call *call, const char *name, PyObject *value,
                         PyObject *exporter) {
    PyObject *capsule = check_sign(call, name, value) ? export_capsule(exporter) : NULL;
    if (!capsule)
        return NULL;
    bool is_writable;
    kilnn_tensor tensor;
    const dl_tensor *opened = open_capsule(call, name, capsule, &is_writable);
    PyObject *array =
        opened && describe(call, name, opened, &tensor) ? array_on(&tensor, is_writable) : NULL;
    if (!array)
        Py_DECREF(capsule);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, capsule) != 0)
        Py_CLEAR(array);
    return array;
}
