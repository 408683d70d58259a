// Writes small ONNX models. Each function gives encoded fields of the message that will hold them.
#ifndef TESTS_ALLOCATION_ONNX_WRITER_H
#define TESTS_ALLOCATION_ONNX_WRITER_H

#include "support/testing.h"

enum {
    ONNX_FLOAT = 1,
    ONNX_INT64 = 7,
    ONNX_BOOL = 9
};

#define JOINED(...) joined((span[]){__VA_ARGS__}, sizeof((span[]){__VA_ARGS__}) / sizeof(span))
#define NOTHING ((span){0})
span joined(const span *parts, size_t count);

// A tensor's data.
span raw_data(const void *data, size_t bytes);
span float_data(const float *values, size_t count);
span external_data(const char *location);

// A node's attributes.
span ints_attribute(const char *name, kilnn_list values);
span tensor_attribute(const char *name, int type, kilnn_list shape, span data);
span graph_attribute(const char *name, span graph);

// The parts of a graph. Names are separated by commas, and a negative size is symbolic.
span node(const char *type, const char *inputs, const char *outputs, span attributes);
span initializer(const char *name, int type, kilnn_list shape, span data);
span graph_input(const char *name, int type, kilnn_list shape);
span graph_output(const char *name, int type, kilnn_list shape);

span model_file(span graph);

#endif
