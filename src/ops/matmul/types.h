// The types, scales and zero points that matrix products and inner products take.
#ifndef KN_OPS_MATMUL_TYPES_H
#define KN_OPS_MATMUL_TYPES_H

#include "kilnn/post.h"
#include "ops/shared/word_product.h"

#define KN_MATMUL_SRC_TYPES (KN_PRODUCT_TYPES | KN_SCALED_BY_AXIS)
#define KN_MATMUL_WEIGHTS_TYPES (KN_PRODUCT_TYPES | KN_NIBBLES | KN_SCALED_BY_AXIS)
#define KN_MATMUL_BIAS_TYPES (KN_RESULT_TYPES | KN_SCALED)

// Floats times integers.
static inline bool kn_is_weight_only(kilnn_type src, kilnn_type weights) {
    return kn_is_in(src, KN_FLOATS) && kn_is_in(weights, KN_BYTES | KN_NIBBLES);
}

// An operation's axes, as sets of bits.
typedef struct kn_product_axes {
    unsigned src_terms, weights_terms, weights_columns;
} kn_product_axes;

// For the functions that describe packed weights: src's type, which is f32 if it is left out.
kilnn_status kn_check_hinted_type(const char *operation, const kilnn_tensor *src,
                                  const kilnn_tensor *weights, kilnn_type *type);
// For checked tensors whose shapes agree.
kilnn_status kn_check_factors(const char *operation, const kilnn_tensor *src,
                              const kilnn_tensor *weights, kn_product_axes axes);
kilnn_status kn_check_result(const char *operation, const kilnn_tensor *dst, const kilnn_post *post,
                             const kilnn_list *shape);
// A check_data for a plan whose first two operands are src and the weights.
kilnn_status kn_check_factors_data(const kn_run *run);

#endif
