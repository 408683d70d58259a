#include "ops/shared/functions.h"

#include <math.h>

const char *kn_lacking_parameters(int32_t function, float alpha, float beta) {
    if (alpha != 0 || beta != 0 || signbit(beta))
        return NULL;
    if (function == KILNN_SWISH || function == KILNN_ELU)
        return "alpha is usually 1";
    if (function == KILNN_HARD_SIGMOID || function == KILNN_HARD_SWISH)
        return "alpha and beta are usually 1/6 and 0.5";
    if (function == KILNN_SELU)
        return "alpha and beta are usually 1.6732632 and 1.050701";
    return function == KILNN_SCALED_POWER ? "alpha is usually 1, and beta is the exponent" : NULL;
}

kilnn_status kn_check_unary(const char *operation, const char *owner, int32_t function, float alpha,
                            float beta) {
    if (function < KILNN_RELU || function > KILNN_IS_INFINITE)
        return KN_INVALID(operation, "%s has function %d, which is not a kilnn_unary_function",
                          owner, function);
    if (function == KILNN_CLAMP && !(alpha <= beta))
        return KN_INVALID(operation, "%s clamps to [%g, %g], but the bounds must be in order",
                          owner, alpha, beta);
    if (function == KILNN_SOFTPLUS && alpha == 0)
        return KN_INVALID(
            operation, "%s has alpha 0, but softplus divides by it: the usual value is 1", owner);
    const char *advice = kn_lacking_parameters(function, alpha, beta);
    if (advice)
        return KN_INVALID(operation, "%s leaves its function's parameters at 0, but %s", owner,
                          advice);
    return KILNN_OK;
}

kilnn_status kn_check_binary(const char *operation, const char *owner, int32_t function) {
    if (function < KILNN_ADD || function > KILNN_XOR)
        return KN_INVALID(operation, "%s has function %d, which is not a kilnn_binary_function",
                          owner, function);
    return KILNN_OK;
}

double kn_unary_cycles(kilnn_unary_function function) {
    if (function == KILNN_SCALED_POWER || (function >= KILNN_SIN && function <= KILNN_TAN))
        return 3;
    const bool is_simple = function <= KILNN_AFFINE || function >= KILNN_THRESHOLD ||
                           function == KILNN_HARD_SIGMOID || function == KILNN_HARD_SWISH;
    return is_simple ? 0.25 : 1;
}

double kn_binary_cycles(kilnn_binary_function function) {
    return function >= KILNN_POWER && function <= KILNN_FMOD ? 4 : 0.3;
}
