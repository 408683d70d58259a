// A network for inference: plans that run in order, and the memory that they use.
#ifndef EXAMPLES_NETWORK_H
#define EXAMPLES_NETWORK_H

#include <kilnn/kilnn.h>

enum {
    MAX_LAYERS = 32,
    MAX_BUFFERS = 12 * MAX_LAYERS
};

typedef struct network {
    kilnn_type type; // of the activations: f32, bf16 or u8
    // For u8: the same network in f32, which has run. Its activations set the range of these.
    const struct network *calibration;
    kilnn_plan *layers[MAX_LAYERS];
    kilnn_tensor images[MAX_LAYERS];
    void *buffers[MAX_BUFFERS];
    int layer_count, image_count, buffer_count;
    kilnn_plan_run_args run;
} network;

// Hands memory over to the network, which frees it at the end.
void *keep(network *net, void *buffer);
// The same tensor, with memory that the network owns.
kilnn_tensor with_memory(network *net, kilnn_tensor tensor);
// Where the next layer's plan goes.
kilnn_plan **next_layer(network *net);
// Call it after the last layer. They share one scratch space, so that a run allocates nothing.
void add_scratch(network *net);

void run_network(const network *net);
void free_network(network *net);

#endif
