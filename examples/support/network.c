#include "network.h"

#include "host.h"

#include <stdlib.h>

void *keep(network *net, void *buffer) {
    return net->buffers[net->buffer_count++] = buffer;
}

kilnn_tensor with_memory(network *net, kilnn_tensor tensor) {
    size_t bytes = 0;
    check(kilnn_tensor_bytes(&tensor, &bytes));
    tensor.data = keep(net, allocate(bytes));
    return tensor;
}

kilnn_plan **next_layer(network *net) {
    return &net->layers[net->layer_count++];
}

void add_scratch(network *net) {
    for (int i = 0; i < net->layer_count; i++) {
        size_t bytes = kilnn_plan_scratch_bytes(net->layers[i], 0);
        if (bytes > net->run.scratch_bytes)
            net->run.scratch_bytes = bytes;
    }
    net->run.scratch = keep(net, allocate(net->run.scratch_bytes));
}

void run_network(const network *net) {
    for (int i = 0; i < net->layer_count; i++)
        check(kilnn_plan_run(net->layers[i], &net->run));
}

void free_network(network *net) {
    for (int i = 0; i < net->layer_count; i++)
        kilnn_plan_destroy(net->layers[i]);
    for (int i = 0; i < net->buffer_count; i++)
        free(net->buffers[i]);
}
