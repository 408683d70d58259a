// Scaled dot-product attention, for floats. Scores, weights and sums are always f32.
#ifndef KILNN_ATTENTION_H
#define KILNN_ATTENTION_H

#include "plan.h"
#include "tensor.h"

KILNN_BEGIN_C

// Which of S keys query i of L may see.
typedef enum kilnn_causal {
    KILNN_CAUSAL_NONE = 0,
    KILNN_CAUSAL_TOP_LEFT,    // keys 0 to i, as with PyTorch's is_causal
    KILNN_CAUSAL_BOTTOM_RIGHT // keys 0 to i + S - L: the queries are the newest, after a cache
} kilnn_causal;

// scores = scale * query @ transpose(key) + mask
// dst = softmax(scores) @ value, with the softmax over the keys
//
// The scores are never all in memory: scratch space does not depend on L or S.
//
// All three inputs have the same rank, of 2 or more. Along each axis before the last two, the size
// of key and of value divides query's, and runs of adjacent queries share them: that is grouped
// heads, and with a size of 1 it is broadcasting.
//
// A query that sees no key, or only scores of -inf, gets zeros and a log_sum_exp of 0, as in
// PyTorch. A NaN or +inf among its scores gives NaN. An infinity or a NaN in value may reach
// queries from which its key is hidden, and so may one in key, if `mask` is what hides it.
// On data of unit scale the error is within 1e-5 of the largest value. Denormal numbers may be
// taken as zero. The outputs overlap nothing.
typedef struct kilnn_attention_args {
    kilnn_tensor query; // (batch..., heads, L, depth)
    kilnn_tensor key;   // (batch..., key heads, S, depth)
    kilnn_tensor value; // (batch..., value heads, S, value depth)
    // Optional; broadcasts to (batch..., heads, L, S). Either a float, or bool, in which true means
    // that the key is seen. It may be combined with `causal`.
    kilnn_tensor mask;
    kilnn_tensor dst;         // (batch..., heads, L, value depth)
    kilnn_tensor log_sum_exp; // (batch..., heads, L), of each query's scores; optional
    kilnn_causal causal;
    bool has_scale; // without it, the scale is 1 / sqrt(depth)
    float scale;
} kilnn_attention_args;

KILNN_API kilnn_status kilnn_attention(const kilnn_attention_args *args);
KILNN_API kilnn_status kilnn_attention_shape(const kilnn_attention_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_attention_plan(const kilnn_attention_args *args, kilnn_plan **plan);

KILNN_END_C

#endif
