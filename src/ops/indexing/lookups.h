// What the gathers and scatters by element or by coordinates share: each tuple of indices picks a
// slice of the *indexed* tensor, which goes with one slice of the *listed* tensor.
#ifndef KN_OPS_INDEXING_LOOKUPS_H
#define KN_OPS_INDEXING_LOOKUPS_H

#include "kilnn/indexing.h"
#include "ops/shared/copy.h"

// A gather has the first three, with dst as the listed tensor. A scatter's are updates and dst.
enum {
    KN_LISTED,
    KN_INDICES,
    KN_INDEXED,
    KN_SCATTER_SRC
};

typedef struct kn_lookups {
    int first_axis, axis_count; // of the indexed tensor, which a tuple gives coordinates for
    int tuple_axes;             // the first axes of indices and of the listed tensor
    int shared_axes;            // of those, the ones that the indexed tensor has too
    bool has_coordinates;       // along the last axis of indices
    bool scatters;
    kilnn_binary_function combine;
} kn_lookups;

// Takes checked tensors in the order of the slots.
kilnn_status kn_plan_lookups(const char *operation, const kn_lookups *lookups,
                             const kilnn_tensor *const *tensors, kilnn_plan **plan);

#endif
