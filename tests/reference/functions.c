#include "reference/functions.h"

#include <float.h>
#include <math.h>

static double clamp(double x, double low, double high) {
    return isnan(x) ? x : fmin(fmax(x, low), high);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double unary(kilnn_unary_function function, double x, double alpha, double beta) {
    switch (function) {
    case KILNN_RELU:
        if (alpha == 0)
            return clamp(x, 0, INFINITY);
        return x > 0 ? x : alpha * x;
    case KILNN_CLAMP:
        return clamp(x, alpha, beta);
    case KILNN_LINEAR:
        return alpha * x + beta;
    case KILNN_GELU:
        return x / 2 * (1 + erf(x / sqrt(2)));
    case KILNN_GELU_TANH:
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case KILNN_SIGMOID:
        return sigmoid(x);
    case KILNN_TANH:
        return tanh(x);
    case KILNN_SWISH:
        return x * sigmoid(alpha * x);
    case KILNN_HARD_SIGMOID:
        return clamp(alpha * x + beta, 0, 1);
    case KILNN_HARD_SWISH:
        return x * clamp(alpha * x + beta, 0, 1);
    case KILNN_ELU:
        return x > 0 ? x : alpha * expm1(x);
    }
    return NAN;
}

// What rounding and approximation may add when the result is y.
static double own_error(kilnn_unary_function function, double y, double beta) {
    switch (function) {
    case KILNN_CLAMP:
        return 0;
    case KILNN_RELU:
        return FLT_EPSILON * fabs(y);
    case KILNN_LINEAR:
        return 2 * FLT_EPSILON * (fabs(y) + fabs(beta));
    default:
        return 2e-6 * fabs(y) + 1e-6;
    }
}

void ref_unary(ref_array *x, kilnn_unary_function function, double alpha, double beta) {
    for (int64_t i = 0; i < x->count; i++) {
        double value = x->values[i], error = x->errors[i];
        double y = unary(function, value, alpha, beta), carried = 0;
        if (isfinite(value) && error > 0)
            carried = fmax(fabs(unary(function, value - error, alpha, beta) - y),
                           fabs(unary(function, value + error, alpha, beta) - y));
        x->values[i] = y;
        x->errors[i] = carried + own_error(function, y, beta);
    }
}

void ref_binary(ref_array *x, kilnn_binary_function function, const ref_array *operand) {
    for (int64_t i = 0; i < x->count; i++) {
        int64_t j = ref_broadcast_index(operand->shape, x->shape, i);
        double a = x->values[i], b = operand->values[j];
        switch (function) {
        case KILNN_ADD:
            x->values[i] = a + b;
            x->errors[i] += operand->errors[j];
            break;
        case KILNN_MULTIPLY:
            x->values[i] = a * b;
            x->errors[i] = x->errors[i] * fabs(b) + operand->errors[j] * fabs(a);
            break;
        }
        x->errors[i] += FLT_EPSILON * fabs(x->values[i]);
    }
}
