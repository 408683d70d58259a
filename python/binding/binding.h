// What the extension's files share. Functions that return bool, or a pointer, set a Python
// exception when they return false or null.
#ifndef KP_BINDING_H
#define KP_BINDING_H

#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL kp_numpy_api
#ifndef KP_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <kilnn/kilnn.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KP_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define KP_ALIGNMENT 64

typedef struct kp_host kp_host;

// One call from Python.
typedef struct kp_call {
    const char *operation;
    const kp_host *host; // null, unless this is a kernel of PyTorch's
    PyObject *kept;      // a list of what must outlive the run; made on demand
    // An int4 result, which the library writes two to a byte and ml_dtypes holds one to a byte.
    kilnn_tensor nibbles, widened;
} kp_call;

// errors and temporaries: call.c

// Raises the exception that stands for a failed status, with the library's message.
bool kp_check(kilnn_status status);
// Drops the pending exception, if any, unless it is a MemoryError.
bool kp_clear_error(void);
// None if the object has no such attribute. PyObject_HasAttrString would hide a MemoryError.
PyObject *kp_attribute(PyObject *object, const char *name);
// Raises "operation: message", unless a MemoryError is pending. The format is
// PyUnicode_FromFormat's.
void kp_raise(const kp_call *call, PyObject *exception, const char *format, ...);
#define KP_FAIL(...) (kp_raise(__VA_ARGS__), false)
// Takes a new reference, or null, and returns it borrowed until the call ends.
PyObject *kp_keep(kp_call *call, PyObject *object);
// Zeroed memory that lasts until the call ends.
void *kp_memory(kp_call *call, size_t bytes);
void kp_end(kp_call *call);

// dtypes.c

bool kp_start_dtypes(void);
// Borrowed.
PyArray_Descr *kp_dtype(kilnn_type type);
// KILNN_NO_TYPE comes with a TypeError that says what to pass. Byte order is ignored.
kilnn_type kp_type(const kp_call *call, const char *name, PyArray_Descr *dtype);

// inputs.c

// An ndarray that shares the memory of an ndarray, a NumPy scalar or a DLPack tensor. Borrowed.
PyArrayObject *kp_as_array(kp_call *call, const char *name, PyObject *value);
// Whether the library can address the elements where they are.
bool kp_is_addressable(PyArrayObject *array);
bool kp_describe_array(const kp_call *call, const char *name, PyArrayObject *array,
                       kilnn_tensor *tensor);
// Reads the scale and the zero point of a tuple (values, scale, zero_point). Returns the values.
PyObject *kp_read_coding(kp_call *call, const char *name, PyObject *tuple, kilnn_tensor *tensor);
// An array, such a tuple, or packed weights.
bool kp_read_tensor(kp_call *call, const char *name, PyObject *value, kilnn_tensor *tensor);
kilnn_list kp_shape(const kilnn_tensor *tensor);
// Gives a dense tensor of 4-bit elements memory that lasts until the call ends.
bool kp_new_nibbles(kp_call *call, kilnn_type type, kilnn_list shape, kilnn_tensor *tensor);

// outputs.c

// A new ndarray, whose axes lie in memory as those of `like` do if that has as many.
PyObject *kp_new_array(kilnn_type type, const kilnn_list *shape, const kilnn_tensor *like);
// The floating-point type of a tensor that has a scale, or else its own.
kilnn_type kp_value_type(const kilnn_tensor *tensor);
// As kp_as_array, but for a scalar, which cannot be written.
PyArrayObject *kp_as_output(kp_call *call, const char *name, PyObject *value);
// Describes an array that the caller wants filled, leaving the tensor's scale and zero point.
bool kp_read_output(kp_call *call, const char *name, PyObject *value, kilnn_tensor *tensor);
PyObject *kp_tuple_of(int count, const int64_t *values);

// values.c

// A sequence of integers, or one that stands for `repeats` of them.
bool kp_read_list(kp_call *call, const char *name, PyObject *value, int repeats, kilnn_list *list);
bool kp_read_integer(const kp_call *call, const char *name, PyObject *value, int64_t least,
                     int64_t most, int64_t *integer);
bool kp_read_real(const kp_call *call, const char *name, PyObject *value, double *real);
const char *kp_read_text(const kp_call *call, const char *name, PyObject *value);
// The items of a sequence, as a tuple that lasts until the call ends.
PyObject *kp_items(kp_call *call, const char *name, PyObject *value);
// "name", ("name", parameters...) or ("name", operand).
bool kp_read_step(kp_call *call, PyObject *value, kilnn_post_step *step);
// One step, or a list of them.
bool kp_read_post(kp_call *call, PyObject *value, kilnn_post *post);

// dlpack.c

// A new ndarray on the memory of an object, whose __dlpack__ method is `exporter`.
PyObject *kp_from_dlpack(const kp_call *call, const char *name, PyObject *value,
                         PyObject *exporter);
// Describes a tensor through its type's table of C functions, which takes no reference to it.
bool kp_exchange(const kp_call *call, const char *name, const void *table, PyObject *value,
                 kilnn_tensor *tensor);

// packed.c

bool kp_start_packed(PyObject *module);
// Packs `plain` in the form that `described` has. The scale and zero point are copied.
PyObject *kp_pack(const kilnn_tensor *plain, const kilnn_tensor *described);
// Null, without an exception, for any other object.
const kilnn_tensor *kp_packed_tensor(PyObject *value);

// host.c

// _core.host(exchange capsule, address of torch_parallel_for, address of torch_get_num_threads)
PyObject *kp_new_host(PyObject *module, PyObject *arguments);
const kp_host *kp_host_of(PyObject *capsule);
const void *kp_host_exchange(const kp_host *host);
kilnn_thread_pool kp_host_pool(const kp_host *host);

// run.c

// Runs the plan without the GIL, and destroys it.
bool kp_run(kilnn_plan *plan, const kp_host *host);

#endif
