// Values that can be written where a concat wants them, so that it has nothing to copy.
#ifndef KN_GRAPH_PARTS_H
#define KN_GRAPH_PARTS_H

#include "graph/operations.h"

// A value lies in `whole`: from `start` along a concat's axis, or as the source of a permute.
typedef struct kn_part {
    kilnn_value whole;
    const kn_node *via;
    int64_t start;
    int depth; // of the wholes around it
} kn_part;

// Fills in a zeroed table by value. Any part may still be placed elsewhere, and is then copied.
kilnn_status kn_find_parts(kilnn_graph *graph, kn_part *parts);
// Whether a concat's inputs, with their data bound, are all where it would put them.
bool kn_is_already_joined(const kilnn_graph *graph, const kn_node *concat);

#endif
