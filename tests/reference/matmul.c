#include "reference/matmul.h"

#include <math.h>

static kilnn_list batch_of(kilnn_list shape) {
    return ref_axes(shape, 0, shape.count - 2);
}

kilnn_list ref_matmul_shape(kilnn_list src, kilnn_list weights) {
    kilnn_list shape = ref_broadcast_shape(batch_of(src), batch_of(weights));
    if (src.count > 1)
        shape = ref_append(shape, src.values[src.count - 2]);
    if (weights.count > 1)
        shape = ref_append(shape, weights.values[weights.count - 1]);
    return shape;
}

static void multiply(const double *a, const double *b, int64_t m, int64_t k, int64_t n,
                     double *values, double *errors) {
    for (int64_t row = 0; row < m; row++)
        for (int64_t i = 0; i < k; i++)
            for (int64_t column = 0; column < n; column++) {
                double term = a[row * k + i] * b[i * n + column];
                values[row * n + column] += term;
                errors[row * n + column] += REF_SUM_ERROR * fabs(term);
            }
}

ref_array ref_matmul(const ref_array *src, const ref_array *weights, const ref_array *bias) {
    kilnn_list a = src->shape, b = weights->shape;
    ref_array dst = ref_zeros(ref_matmul_shape(a, b));
    int64_t m = a.count > 1 ? a.values[a.count - 2] : 1, k = a.values[a.count - 1];
    int64_t n = b.count > 1 ? b.values[b.count - 1] : 1;
    kilnn_list batch = ref_broadcast_shape(batch_of(a), batch_of(b));
    for (int64_t i = 0; i < ref_count(batch); i++)
        multiply(src->values + ref_broadcast_index(batch_of(a), batch, i) * m * k,
                 weights->values + ref_broadcast_index(batch_of(b), batch, i) * k * n, m, k, n,
                 dst.values + i * m * n, dst.errors + i * m * n);
    for (int64_t i = 0; bias && i < dst.count; i++) {
        double shift = bias->values[ref_broadcast_index(bias->shape, dst.shape, i)];
        dst.values[i] += shift;
        dst.errors[i] += REF_SUM_ERROR * fabs(shift);
    }
    return dst;
}
