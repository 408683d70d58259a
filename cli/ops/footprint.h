// The elements that pooling or resampling joins with one element of its result, found naively.
#ifndef CLI_OPS_FOOTPRINT_H
#define CLI_OPS_FOOTPRINT_H

#include "elements.h"

// What an input counts for in an output along one spatial axis, in the forward direction.
typedef double share_function(const void *args, int axis, int64_t output, int64_t input);

struct footprint {
    share_function *share;
    const void *args;
    bool backward;
    const kilnn_tensor *tensor; // that is read
    const int64_t *index;       // in the result
    int64_t first[KILNN_MAX_RANK], shape[KILNN_MAX_RANK], step[KILNN_MAX_RANK];
    // Set by next_in_footprint.
    bool has_begun;
    int64_t at[KILNN_MAX_RANK];
    double weight;
};

struct footprint footprint_of(share_function *share, const void *args, bool backward,
                              const kilnn_tensor *tensor, const int64_t *index);
// Moves to the next element that has a weight, in row-major order; false if there is none.
bool next_in_footprint(struct footprint *footprint);
double weighted_sum(struct footprint footprint);

#endif
