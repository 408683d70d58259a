#include "reference/norm.h"

#include <math.h>

#define STATISTIC_ERROR 4e-6

static bool is_layer(const ref_norm *norm) {
    return norm->kind == KILNN_NORM_LAYER || norm->kind == KILNN_NORM_RMS;
}

static kilnn_list statistics_shape(const ref_norm *norm, kilnn_list src) {
    if (is_layer(norm))
        return ref_axes(src, 0, src.count - norm->inner_axes);
    if (norm->kind == KILNN_NORM_BATCH)
        return ref_axes(src, 1, 2);
    return KILNN_LIST(src.values[0], norm->groups ? norm->groups : src.values[1]);
}

kilnn_list ref_norm_scale_shape(const ref_norm *norm, kilnn_list src) {
    return is_layer(norm) ? ref_axes(src, src.count - norm->inner_axes, src.count)
                          : ref_axes(src, 1, 2);
}

static int64_t scale_of(const ref_norm *norm, int64_t i) {
    if (is_layer(norm))
        return i % norm->scale.count;
    return i / (norm->src.count / norm->src.shape.values[0] / norm->scale.count) %
           norm->scale.count;
}

static int64_t values_per_statistic(const ref_norm *norm) {
    return norm->src.count / norm->variance.count;
}

static int64_t statistic_of(const ref_norm *norm, int64_t i) {
    return norm->kind == KILNN_NORM_BATCH ? scale_of(norm, i) : i / values_per_statistic(norm);
}

void ref_norm_statistics(ref_norm *norm) {
    norm->mean = ref_zeros(statistics_shape(norm, norm->src.shape));
    norm->variance = ref_zeros(norm->mean.shape);
    double *mean = norm->mean.values, *variance = norm->variance.values;
    for (int64_t i = 0; i < norm->src.count && norm->kind != KILNN_NORM_RMS; i++)
        mean[statistic_of(norm, i)] += norm->src.values[i];
    for (int64_t s = 0; s < norm->mean.count; s++)
        mean[s] /= (double)values_per_statistic(norm);
    for (int64_t i = 0; i < norm->src.count; i++) {
        int64_t s = statistic_of(norm, i);
        variance[s] += (norm->src.values[i] - mean[s]) * (norm->src.values[i] - mean[s]);
    }
    for (int64_t s = 0; s < norm->mean.count; s++) {
        variance[s] /= (double)values_per_statistic(norm);
        norm->mean.errors[s] = 1e-7 * fabs(mean[s]) + STATISTIC_ERROR * sqrt(variance[s]);
        norm->variance.errors[s] = STATISTIC_ERROR * variance[s];
    }
}

ref_array ref_inverse_deviation(const ref_norm *norm) {
    ref_array inverse = ref_zeros(norm->variance.shape);
    for (int64_t s = 0; s < inverse.count; s++) {
        inverse.values[s] = 1 / sqrt(norm->variance.values[s] + norm->epsilon);
        inverse.errors[s] = STATISTIC_ERROR * inverse.values[s];
    }
    return inverse;
}

ref_array ref_norm_forward(const ref_norm *norm) {
    ref_array dst = ref_zeros(norm->src.shape), inverse = ref_inverse_deviation(norm);
    for (int64_t i = 0; i < dst.count; i++) {
        int64_t s = statistic_of(norm, i), c = scale_of(norm, i);
        double unit = (norm->src.values[i] - norm->mean.values[s]) * inverse.values[s];
        dst.values[i] = unit * norm->scale.values[c] + norm->shift.values[c];
        dst.errors[i] = STATISTIC_ERROR * (1 + fabs(unit)) * fabs(norm->scale.values[c]) +
                        2e-7 * fabs(norm->shift.values[c]);
    }
    return dst;
}

ref_norm_gradients ref_norm_backward(const ref_norm *norm, const ref_array *dst_grad) {
    ref_norm_gradients grads = {ref_zeros(norm->src.shape), ref_zeros(norm->scale.shape),
                                ref_zeros(norm->scale.shape)};
    ref_array inverse = ref_inverse_deviation(norm), units = ref_zeros(norm->src.shape);
    ref_array through_mean = ref_zeros(inverse.shape), through_variance = ref_zeros(inverse.shape);
    for (int64_t i = 0; i < units.count; i++) {
        int64_t s = statistic_of(norm, i), c = scale_of(norm, i);
        units.values[i] = (norm->src.values[i] - norm->mean.values[s]) * inverse.values[s];
        double grad = dst_grad->values[i];
        ref_add_term(&grads.shift, c, grad);
        ref_add_term(&grads.scale, c, grad * units.values[i]);
        grad *= norm->scale.values[c];
        ref_add_term(&grads.src, i, grad * inverse.values[s]);
        grad *= inverse.values[s] / (double)values_per_statistic(norm);
        ref_add_term(&through_mean, s, norm->kind == KILNN_NORM_RMS ? 0 : grad);
        ref_add_term(&through_variance, s, grad * units.values[i]);
    }
    for (int64_t i = 0; i < units.count && !norm->constant_statistics; i++) {
        int64_t s = statistic_of(norm, i);
        grads.src.values[i] -=
            through_mean.values[s] + through_variance.values[s] * units.values[i];
        grads.src.errors[i] +=
            through_mean.errors[s] + through_variance.errors[s] * fabs(units.values[i]);
    }
    return grads;
}
