#include "reference/linear.h"

#include <math.h>

static int64_t terms_of(const ref_array *weights) {
    return ref_count(ref_axes(weights->shape, 1, weights->shape.count));
}

ref_array ref_linear(const ref_array *src, const ref_array *weights, const ref_array *bias) {
    const int64_t out = weights->shape.values[0], in = terms_of(weights);
    kilnn_list batch = ref_axes(src->shape, 0, src->shape.count - weights->shape.count + 1);
    ref_array dst = ref_zeros(ref_append(batch, out));
    for (int64_t at = 0; at < dst.count; at++) {
        const double *x = src->values + at / out * in, *w = weights->values + at % out * in;
        for (int64_t i = 0; i < in; i++)
            ref_add_term(&dst, at, x[i] * w[i]);
        if (bias)
            ref_add_term(&dst, at, bias->values[at % out]);
    }
    return dst;
}

ref_linear_grads ref_linear_backward(const ref_array *src, const ref_array *weights,
                                     const ref_array *dst_grad) {
    const int64_t out = weights->shape.values[0], in = terms_of(weights);
    ref_linear_grads grads = {ref_zeros(src->shape), ref_zeros(weights->shape),
                              ref_zeros(KILNN_LIST(out))};
    for (int64_t at = 0; at < dst_grad->count; at++) {
        const int64_t x = at / out * in, w = at % out * in;
        const double grad = dst_grad->values[at];
        for (int64_t i = 0; i < in; i++) {
            ref_add_term(&grads.src, x + i, grad * weights->values[w + i]);
            ref_add_term(&grads.weights, w + i, grad * src->values[x + i]);
        }
        ref_add_term(&grads.bias, at % out, grad);
    }
    return grads;
}
