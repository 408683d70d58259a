// Whole networks. Graphs, models and sessions are capsules, which Python's classes wrap. Names from
// a model are bytes, since a file's need not be UTF-8.
#ifndef KP_NETWORK_H
#define KP_NETWORK_H

#include "operation.h"

// model.c

extern PyMethodDef kp_model_functions[];
// Takes the model over, or if the status is a failure raises it.
PyObject *kp_new_model(kilnn_status status, kilnn_model *model);

// graph.c

extern PyMethodDef kp_graph_functions[];
// Fails for a graph that has been compiled. No Python code may run while the result is in use.
kilnn_graph *kp_graph_of(PyObject *capsule);

// nodes.c

// _core.graph_add(graph, operation, settings, inputs, rank of the first, count of outputs)
PyObject *kp_add_node(PyObject *module, PyObject *arguments);

// tracing.c: array functions that are given a graph's value add to that graph.

// _core.set_tracer(Value, record(operation, fields), dtype_of(operand))
PyObject *kp_set_tracer(PyObject *module, PyObject *arguments);
bool kp_is_value(PyObject *object);
// Also within tuples and lists.
bool kp_holds_value(PyObject *object);
PyObject *kp_traced_dtype(PyObject *operand);
// Whether the function of this name is a binary one.
PyObject *kp_takes_operand(PyObject *module, PyObject *function);
// `values` goes by the operation's fields, with null for those left out.
PyObject *kp_trace(const kp_operation *operation, PyObject *const *values);

#endif
