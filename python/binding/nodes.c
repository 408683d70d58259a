// Adds an operation to a graph. Its settings are read by the same table as those of a call.
#include "network.h"

enum {
    MOST_OUTPUTS = 3,
    MOST_FIXED_INPUTS = 16 // a recurrent layer's
};

typedef struct node {
    kilnn_graph *graph;
    const void *args;
    const kilnn_value *in;
    int in_count;
    kilnn_value *second, *third; // null unless they are wanted
} node;

static kilnn_value add_rnn(const node *n) {
    const kilnn_rnn_args *args = n->args;
    kilnn_graph_rnn_args rnn = {args->network, n->in[0], n->in[1], n->in[2], n->in[3], {{0}}};
    memcpy(rnn.weights, n->in + 4, sizeof rnn.weights);
    return kilnn_graph_rnn(n->graph, &rnn, n->second, n->third);
}

// clang-format off
#define FOR_EACH_NODE(X) \
    X(conv, in[0], in[1], in[2], args) \
    X(matmul, in[0], in[1], in[2]) \
    X(attention, in[0], in[1], in[2], in[3], args) \
    X(unary, args->function, in[0], args->alpha, args->beta) \
    X(binary, args->function, in[0], in[1]) \
    X(select, in[0], in[1], in[2]) \
    X(pool, in[0], args, n->second) \
    X(resample, in[0], args) \
    X(norm, in[0], in[1], in[2], in[3], in[4], args) \
    X(lrn, in[0], args) \
    X(softmax, in[0], args) \
    X(reduce, in[0], args) \
    X(concat, in, n->in_count, args->axis) \
    X(pad, in[0], args) \
    X(shuffle, in[0], args) \
    X(sequence_mask, in[0], in[1], args) \
    X(gather, in[0], in[1], args->axis) \
    X(gather_elements, in[0], in[1], args->axis) \
    X(gather_nd, in[0], in[1], args->batch_axes) \
    X(scatter_elements, in[0], in[1], in[2], args) \
    X(scatter_nd, in[0], in[1], in[2], args) \
    X(top_k, in[0], args, n->second) \
    X(cumsum, in[0], args) \
    X(triangle, in[0], args) \
    X(roi_align, in[0], in[1], in[2], args) \
    X(nonzero, in[0]) \
    X(non_max_suppression, in[0], in[1], args)

#define DEFINE(name, ...) \
    static kilnn_value add_##name(const node *n) { \
        const kilnn_value *in = n->in; \
        const kilnn_##name##_args *args = n->args; \
        (void)args; \
        return kilnn_graph_##name(n->graph, __VA_ARGS__); \
    }
#define LIST(name, ...) {#name, add_##name},
FOR_EACH_NODE(DEFINE)

typedef kilnn_value adder(const node *n);
static const struct {
    const char *name;
    adder *add;
} adders[] = {FOR_EACH_NODE(LIST) {"rnn", add_rnn}};
// clang-format on

static adder *find(const kp_call *call, const kp_operation **operation) {
    for (*operation = kp_operations; (*operation)->name; ++*operation)
        if (strcmp((*operation)->name, call->operation) == 0)
            break;
    for (int i = 0; (*operation)->name && i < KP_COUNT_OF(adders); i++)
        if (strcmp(adders[i].name, call->operation) == 0)
            return adders[i].add;
    kp_raise(call, PyExc_TypeError, "this is no operation of a graph");
    return NULL;
}

static bool read_settings(kp_call *call, const kp_operation *operation, PyObject *settings,
                          int rank, kp_args *args) {
    memset(args, 0, sizeof *args);
    if (operation->fields->kind == KP_TENSOR)
        ((kilnn_tensor *)kp_at(args, operation->fields->offset))->rank = rank;
    for (const kp_field *field = operation->fields; field->name; field++) {
        // PyDict_GetItemString would take a lack of memory for a setting that is left out.
        PyObject *name = kp_keep(call, PyUnicode_FromString(field->name));
        PyObject *value = name ? PyDict_GetItem(settings, name) : NULL;
        if (!name || (value && !kp_read_field(call, operation, field, value, args)))
            return false;
    }
    return true;
}

// Those that are not given are left out.
static const kilnn_value *read_inputs(kp_call *call, PyObject *inputs, int count) {
    kilnn_value *values = kp_memory(call, ((size_t)count + MOST_FIXED_INPUTS) * sizeof *values);
    for (int i = 0; values && i < count; i++)
        if (!PyArg_Parse(PyTuple_GetItem(inputs, i), "i", &values[i]))
            return NULL;
    return values;
}

PyObject *kp_add_node(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *settings, *inputs, *result = NULL;
    kp_call call = {0};
    int rank, output_count;
    if (!PyArg_ParseTuple(arguments, "OsO!O!ii", &capsule, &call.operation, &PyDict_Type, &settings,
                          &PyTuple_Type, &inputs, &rank, &output_count))
        return NULL;
    const kp_operation *operation;
    adder *add = find(&call, &operation);
    kp_args args;
    kilnn_value out[MOST_OUTPUTS] = {0};
    node n = {.args = &args,
              .in_count = (int)PyTuple_Size(inputs),
              .second = output_count > 1 ? &out[1] : NULL,
              .third = output_count > 2 ? &out[2] : NULL};
    if (add && read_settings(&call, operation, settings, rank, &args))
        n.in = read_inputs(&call, inputs, n.in_count);
    n.graph = n.in ? kp_graph_of(capsule) : NULL;
    if (n.graph) {
        out[0] = add(&n);
        if (kp_check(kilnn_graph_status(n.graph)))
            result = Py_BuildValue("iii", out[0], out[1], out[2]);
    }
    kp_end(&call);
    return result;
}
