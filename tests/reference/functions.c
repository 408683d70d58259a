#include "reference/functions.h"

#include "reference/elementwise.h"

#include <float.h>
#include <math.h>

static double unary(kilnn_unary_function function, double x, double alpha, double beta) {
    return ref_unary_value((ref_function){function, alpha, beta}, x);
}

// What rounding and approximation may add when the result is y.
static double own_error(kilnn_unary_function function, double y, double beta) {
    switch (function) {
    case KILNN_CLAMP:
        return 0;
    case KILNN_RELU:
        return FLT_EPSILON * fabs(y);
    case KILNN_AFFINE:
        return 2 * FLT_EPSILON * (fabs(y) + fabs(beta));
    default:
        return 2e-6 * fabs(y) + 1e-6;
    }
}

void ref_unary(ref_array *x, kilnn_unary_function function, double alpha, double beta) {
    for (int64_t i = 0; i < x->count; i++) {
        double value = x->values[i], error = x->errors[i];
        double y = unary(function, value, alpha, beta), carried = 0;
        if (function == KILNN_SIN || function == KILNN_COS)
            carried = error;
        else if (isfinite(value) && error > 0)
            carried = fmax(fabs(unary(function, value - error, alpha, beta) - y),
                           fabs(unary(function, value + error, alpha, beta) - y));
        x->values[i] = y;
        x->errors[i] = carried + own_error(function, y, beta);
    }
}

static double carried_error(kilnn_binary_function function, double a, double a_error, double b,
                            double b_error) {
    if (function == KILNN_MULTIPLY)
        return a_error * fabs(b) + b_error * fabs(a);
    if (function == KILNN_PRELU)
        return a > a_error ? a_error : a_error * fmax(fabs(b), 1) + b_error * fabs(a);
    return isinf(a) ? b_error : a_error + b_error;
}

void ref_binary(ref_array *x, kilnn_binary_function function, const ref_array *operand) {
    for (int64_t i = 0; i < x->count; i++) {
        int64_t j = ref_broadcast_index(operand->shape, x->shape, i);
        double a = x->values[i], b = operand->values[j];
        x->values[i] = ref_binary_value(function, a, b);
        x->errors[i] = carried_error(function, a, x->errors[i], b, operand->errors[j]);
        x->errors[i] += FLT_EPSILON * fabs(x->values[i]);
    }
}
