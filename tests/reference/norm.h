#ifndef TESTS_REFERENCE_NORM_H
#define TESTS_REFERENCE_NORM_H

#include "reference/array.h"

typedef struct ref_norm {
    kilnn_norm_kind kind;
    int inner_axes; // never 0 for a layer or RMS norm
    int64_t groups;
    double epsilon;
    bool constant_statistics;
    ref_array src, scale, shift, mean, variance;
} ref_norm;

typedef struct ref_norm_gradients {
    ref_array src, scale, shift;
} ref_norm_gradients;

kilnn_list ref_norm_scale_shape(const ref_norm *norm, kilnn_list src);
// Sets the mean and the variance from src.
void ref_norm_statistics(ref_norm *norm);
ref_array ref_inverse_deviation(const ref_norm *norm);
ref_array ref_norm_forward(const ref_norm *norm);
ref_norm_gradients ref_norm_backward(const ref_norm *norm, const ref_array *dst_grad);

#endif
