// Models, and a session's program for one set of input shapes.
#ifndef KN_GRAPH_MODEL_H
#define KN_GRAPH_MODEL_H

#include "graph/graph.h"
#include "kilnn/model.h"

struct kilnn_model {
    kilnn_graph *graph;
};

// Memory that only grows.
typedef struct kn_space {
    void *block; // to free
    char *memory;
    size_t bytes;
} kn_space;

// Does not keep what the space held.
kilnn_status kn_space_reserve(kn_space *space, size_t bytes);

// Its layers are a copy of each input, then the planned nodes, then the postponed ones.
typedef struct kn_program {
    kilnn_graph *graph;
    kilnn_plan **plans; // by layer; those of the inputs are made as they are fed
    kilnn_layer *layers;
    int planned_count, layer_count;
} kn_program;

// Fits the model to the types and shapes of `inputs`, with its values in the arena. Destroy the
// program even on failure.
kilnn_status kn_program_make(kn_program *program, const kilnn_model *model,
                             const kilnn_tensor *inputs, const kilnn_plan_run_args *run,
                             kn_space *arena);
void kn_program_destroy(kn_program *program);

// Puts the feeds' tensors in the order of the model's inputs, and checks them against those.
kilnn_status kn_match_feeds(const kilnn_model *model, const kilnn_feed *feeds, int feed_count,
                            kilnn_tensor *inputs);

#endif
