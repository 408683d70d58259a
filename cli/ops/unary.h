// The functions that `unary` can time, as X(word, kilnn's name, oneDNN's, alpha, beta, formula).
#ifndef CLI_OPS_UNARY_H
#define CLI_OPS_UNARY_H

#include "problem.h"

#define UNARY_FUNCTIONS(X)                                                               \
    X(gelu, GELU, gelu_erf, 0, 0, x / 2 * erfc(-x / sqrt(2)))                            \
    X(relu, RELU, relu, 0, 0, fmax(x, 0))                                                \
    X(clamp, CLAMP, clip_v2, -1, 1, fmin(fmax(x, -1), 1))                                \
    X(gelu_tanh, GELU_TANH, gelu_tanh, 0, 0,                                             \
      x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * pow(x, 3)))))                   \
    X(sigmoid, SIGMOID, logistic, 0, 0, 1 / (1 + exp(-x)))                               \
    X(tanh, TANH, tanh, 0, 0, tanh(x))                                                   \
    X(swish, SWISH, swish, 1, 0, x / (1 + exp(-x)))                                      \
    X(hard_swish, HARD_SWISH, hardswish, 0.25F, 0.5F, fmin(fmax(x / 4 + 0.5, 0), 1) * x) \
    X(elu, ELU, elu, 1, 0, x > 0 ? x : expm1(x))                                         \
    X(softplus, SOFTPLUS, soft_relu, 1, 0, log1p(exp(x)))                                \
    X(mish, MISH, mish, 0, 0, tanh(log1p(exp(x))) * x)                                   \
    X(exp, EXP, exp, 0, 0, exp(x))                                                       \
    X(log, LOG, log, 0, 0, log(x))                                                       \
    X(sqrt, SQRT, sqrt, 0, 0, sqrt(x))                                                   \
    X(pow, SCALED_POWER, pow, 1, 1.75F, pow(x, 1.75))

// The operation `gelu` has no key `f`.
static inline bool names_function(const struct problem *problem, const char *word) {
    return problem_named(problem, "gelu") ? problem_named(problem, word)
                                          : problem_has(problem, "f", word);
}

#endif
