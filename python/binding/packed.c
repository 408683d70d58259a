// kilnn.Packed: weights in the form that an operation reads fastest.
#include "binding.h"

typedef struct packed {
    PyObject ob_base;
    kilnn_tensor weights, scale, zero_point;
    void *blocks[3]; // that hold their data
    int block_count;
    size_t bytes;
} packed;

static PyTypeObject *packed_type;

const kilnn_tensor *kp_packed_tensor(PyObject *value) {
    return Py_TYPE(value) == packed_type ? &((packed *)value)->weights : NULL;
}

// Gives `form` memory, and the elements of `plain` as they are.
static bool copy_into(packed *self, kilnn_tensor *form, const kilnn_tensor *plain) {
    size_t bytes;
    if (!kp_check(kilnn_tensor_bytes(form, &bytes)))
        return false;
    char *block = self->blocks[self->block_count++] = malloc(bytes + KP_ALIGNMENT);
    if (!block)
        return PyErr_NoMemory() != NULL;
    form->data = block + -(uintptr_t)block % KP_ALIGNMENT;
    self->bytes += bytes;
    kilnn_reorder_args copy = {*plain, *form};
    copy.dst.scale = copy.src.scale;
    copy.dst.zero_point = copy.src.zero_point;
    kilnn_plan *plan;
    return kp_check(kilnn_reorder_plan(&copy, &plan)) && kp_run(plan, NULL);
}

static bool copy_parameter(packed *self, kilnn_tensor *own, const kilnn_tensor **parameter) {
    const kilnn_tensor *given = *parameter;
    if (!given)
        return true;
    *own = kilnn_dense(NULL, given->type, kp_shape(given));
    *parameter = own;
    return copy_into(self, own, given);
}

PyObject *kp_pack(const kilnn_tensor *plain, const kilnn_tensor *described) {
    packed *self = (packed *)PyType_GenericAlloc(packed_type, 0);
    if (!self)
        return NULL;
    self->weights = *described;
    if (!copy_into(self, &self->weights, plain) ||
        !copy_parameter(self, &self->scale, &self->weights.scale) ||
        !copy_parameter(self, &self->zero_point, &self->weights.zero_point))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void destroy(PyObject *object) {
    packed *self = (packed *)object;
    for (int i = 0; i < self->block_count; i++)
        free(self->blocks[i]);
    PyObject_Free(object);
    Py_DECREF(packed_type);
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    return kp_tuple_of(((packed *)self)->weights.rank, ((packed *)self)->weights.shape);
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_NewRef((PyObject *)kp_dtype(((packed *)self)->weights.type));
}

static PyObject *get_nbytes(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromSize_t(((packed *)self)->bytes);
}

static PyObject *represent(PyObject *self) {
    PyObject *shape = get_shape(self, NULL);
    PyObject *text = shape ? PyUnicode_FromFormat("<kilnn.Packed %S %S>", shape,
                                                  kp_dtype(((packed *)self)->weights.type))
                           : NULL;
    Py_XDECREF(shape);
    return text;
}

bool kp_start_packed(PyObject *module) {
    static PyGetSetDef attributes[] = {
        {"shape", get_shape, NULL, "The shape of the plain weights.", NULL},
        {"dtype", get_dtype, NULL, "The dtype of the plain weights.", NULL},
        {"nbytes", get_nbytes, NULL, "The memory held, with the scale and zero point.", NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, "A copy of weights in the form that one operation reads fastest.\n\n"
                    "The pack functions make it, and unpack gives the weights back. It is for "
                    "this process and its forks, and not for files."},
        {Py_tp_dealloc, (void *)destroy},
        {Py_tp_repr, (void *)represent},
        {Py_tp_getset, attributes},
        {0},
    };
    static PyType_Spec spec = {"kilnn.Packed", sizeof(packed), 0,
                               Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE, slots};
    packed_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return packed_type && PyModule_AddType(module, packed_type) == 0;
}
