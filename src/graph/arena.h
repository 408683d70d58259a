// Giving each value of a session's graph a layout, and a place in the arena for its lifetime.
#ifndef KN_GRAPH_ARENA_H
#define KN_GRAPH_ARENA_H

#include "graph/operations.h"

#define KN_NOT_PLACED INT64_C(-1) // a view, a constant, or a value that depends on data

// Sets the strides of the inputs and of the described nodes' outputs. offsets[value] is in bytes.
// A view that is placed needs a copy.
kilnn_status kn_place_values(kilnn_graph *graph, int64_t *offsets, int64_t *arena_bytes);

#endif
