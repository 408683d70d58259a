// Operations as tables of fields. Each becomes a function of the module, which takes the fields of
// its argument struct as keywords; None leaves one out.
//
// An output is given as an array to fill, as a dtype or True for a new array, or as a function
// that makes a tensor from a shape. The call returns its output, or a tuple if it can have several.
#ifndef KP_OPERATION_H
#define KP_OPERATION_H

#include "binding.h"

#define KP_MAX_FIELDS 20

// Fields are read in the order of their table, so outputs come last in it.
typedef enum kp_kind {
    KP_TENSOR = 1,
    KP_ELEMENTS, // a tensor without its scale and zero point
    KP_TENSORS,  // a pointer to tensors, whose count is at `other` if that is not 0
    KP_LIST,
    KP_SPATIAL,       // a list in which one integer stands for every spatial axis
    KP_PADDING,       // the same, or a name
    KP_SPATIAL_REALS, // the same with an array of 3 doubles
    KP_REALS,         // a pointer to floats, as many as the count at `other`
    KP_BOOL,
    KP_INT32,
    KP_INT64,
    KP_COUNT, // an int64_t above 0, since the library takes 0 for the default
    KP_FLOAT,
    KP_SCALAR,
    KP_CHOICE, // an enumeration, by name
    KP_UNARY,  // a function, followed by its alpha and beta
    KP_BINARY,
    KP_POST,
    KP_OUTPUT,     // a new one has the type of the tensor at `other`, and its order in memory
    KP_ROW_MAJOR,  // the same, in row-major order
    KP_OUTPUT_LIST // a pointer to tensors that the caller has made
} kp_kind;

typedef kilnn_status kp_shape_function(const void *args, kilnn_list *shape);

typedef struct kp_field {
    const char *name;
    kp_kind kind;
    size_t offset, other;
    kp_shape_function *shape;   // of an output; default: that of the tensor at `other`
    const char *const *choices; // by value, up to a null; "" for a value that has no name
    bool is_required;           // of an output: None means True
} kp_field;

// The first field is a tensor, whose rank gives the number of spatial axes.
typedef struct kp_operation {
    const char *name;
    size_t args_bytes;
    kilnn_status (*plan)(const void *args, kilnn_plan **plan);
    // Instead of `plan`: the call returns a Packed of the tensor at `weights`.
    kilnn_status (*describe_packed)(const void *args, kilnn_tensor *packed);
    size_t weights;
    const kp_field *fields; // up to one without a name
} kp_operation;

// No operation's struct is larger.
typedef union kp_args {
    kilnn_norm_args norm;
    kilnn_conv_args conv;
    kilnn_rnn_backward_args rnn;
    char room[4096];
} kp_args;

// Up to one without a name.
extern const kp_operation kp_operations[];

bool kp_add_operations(PyObject *module);
bool kp_read_field(kp_call *call, const kp_operation *operation, const kp_field *field,
                   PyObject *value, void *args);

static inline void *kp_at(void *args, size_t offset) {
    return (char *)args + offset;
}

#endif
