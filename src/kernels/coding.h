// How a tensor's elements stand for real values.
#ifndef KN_KERNELS_CODING_H
#define KN_KERNELS_CODING_H

#include "base/tensor.h"

// An element q stands for (q - zero_point) * scale.
typedef struct kn_coding {
    kilnn_type type;
    bool is_scaled; // or has a zero point
    bool divides;   // when storing, by the scale; otherwise it multiplies by the inverse
    float scale, inverse, zero_point;
} kn_coding;

static inline kn_coding kn_plain_coding(kilnn_type type) {
    return (kn_coding){.type = type, .scale = 1, .inverse = 1};
}

static inline kn_coding kn_scaled_coding(kilnn_type type, float scale, float zero_point) {
    return (kn_coding){type, scale != 1 || zero_point != 0, false, scale, 1 / scale, zero_point};
}

// For pooling: a scale that both sides have cancels, all but its sign. That keeps sums of integers
// exact.
static inline void kn_cancel_shared_scale(kn_coding *src, kn_coding *dst) {
    if (src->scale != dst->scale || !__builtin_isnormal(src->scale))
        return;
    const float sign = src->scale < 0 ? -1 : 1;
    *src = kn_scaled_coding(src->type, sign, src->zero_point);
    *dst = kn_scaled_coding(dst->type, sign, dst->zero_point);
}

// Whether the same bits stand for the same value.
static inline bool kn_same_coding(const kn_coding *a, const kn_coding *b) {
    return a->type == b->type && a->is_scaled == b->is_scaled &&
           (!a->is_scaled || (a->scale == b->scale && a->zero_point == b->zero_point));
}

#endif
