// Functions of one and of two values. All of them pass a NaN on.
#ifndef KILNN_FUNCTIONS_H
#define KILNN_FUNCTIONS_H

#include "status.h"

// A function of x, and of the parameters alpha and beta where its formula names them.
typedef enum kilnn_unary_function {
    KILNN_RELU = 1,     // x if x > 0, else alpha * x
    KILNN_CLAMP,        // min(max(x, alpha), beta)
    KILNN_LINEAR,       // alpha * x + beta
    KILNN_GELU,         // x / 2 * (1 + erf(x / sqrt(2)))
    KILNN_GELU_TANH,    // x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))
    KILNN_SIGMOID,      // 1 / (1 + exp(-x))
    KILNN_TANH,         // tanh(x)
    KILNN_SWISH,        // x * sigmoid(alpha * x); SiLU has alpha = 1
    KILNN_HARD_SIGMOID, // clamp(alpha * x + beta, 0, 1)
    KILNN_HARD_SWISH,   // x * clamp(alpha * x + beta, 0, 1)
    KILNN_ELU           // x if x > 0, else alpha * (exp(x) - 1)
} kilnn_unary_function;

typedef enum kilnn_binary_function {
    KILNN_ADD = 1,
    KILNN_MULTIPLY
} kilnn_binary_function;

#endif
