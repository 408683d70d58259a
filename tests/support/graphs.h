// Building and running small graphs.
#ifndef TESTS_SUPPORT_GRAPHS_H
#define TESTS_SUPPORT_GRAPHS_H

#include <kilnn/kilnn.h>

kilnn_graph *new_graph(void);
// An input whose sizes are all free.
kilnn_value any_input(kilnn_graph *graph, const char *name, kilnn_type type, int rank);
kilnn_value random_constant(kilnn_graph *graph, kilnn_list shape);
kilnn_value f32_scalar(kilnn_graph *graph, double value);
// Makes `result` the output "y", and compiles.
kilnn_model *compile_with(kilnn_graph *graph, kilnn_value result);
// Convolutions, a residual, a concat and pooling, for an input "x" of (any, 8, any, any).
kilnn_model *small_network(void);

// A model with one session.
typedef struct runner {
    kilnn_model *model;
    kilnn_session *session;
} runner;

runner new_runner(kilnn_model *model);
void end_runner(runner *r);
// Runs on the inputs in their order, and gives the first output.
#define RUN(r, ...)                                \
    run_on(r, (const kilnn_tensor[]){__VA_ARGS__}, \
           (int)(sizeof((const kilnn_tensor[]){__VA_ARGS__}) / sizeof(kilnn_tensor)))
const kilnn_tensor *run_on(runner *r, const kilnn_tensor *inputs, int count);
// The latest run's layers but the copies of inputs and outputs, such as "conv+relu pool".
void assert_layers(const runner *r, const char *expected);

#endif
