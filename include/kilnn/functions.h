// Functions of one and of two values, for the operations in elementwise.h and for the fused tail.
//
// A NaN is passed on, except by the predicates and where C's pow gives 1. Infinite arguments give
// the function's limit, if it has one. Denormals are kept, but a tail follows its operation.
//
// The brackets bound the error of an f32 result y, in units of 2^-23, on every instruction set:
//   [exact]  the true value, rounded once;
//   [n]      n units of |y|, or of 2^-126 if that is larger;
//   [n abs]  n units of |y|, or of 1 if that is larger.
// Where a formula holds alpha * x, that product is rounded first.
#ifndef KILNN_FUNCTIONS_H
#define KILNN_FUNCTIONS_H

#include "status.h"

// A function of x, and of the parameters alpha and beta where its formula names them. They have no
// defaults; kilnn_post_named gives the usual ones. A struct that leaves both at 0 is refused where
// that is surely a mistake, as for a swish. Zeros passed to a function are taken as they are.
typedef enum kilnn_unary_function {
    KILNN_RELU = 1,     // [exact] x if x > 0, else alpha * x
    KILNN_CLAMP,        // [exact] min(max(x, alpha), beta), for alpha <= beta
    KILNN_AFFINE,       // [1, of |y| + |beta|] alpha * x + beta
    KILNN_GELU,         // [4 abs] x / 2 * (1 + erf(x / sqrt(2)))
    KILNN_GELU_TANH,    // [2 abs] x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))
    KILNN_SIGMOID,      // [3] 1 / (1 + exp(-x))
    KILNN_TANH,         // [3] tanh(x)
    KILNN_SWISH,        // [3 abs] x * sigmoid(alpha * x); SiLU has alpha = 1
    KILNN_HARD_SIGMOID, // [1 abs] clamp(alpha * x + beta, 0, 1)
    KILNN_HARD_SWISH,   // [2 abs] x * clamp(alpha * x + beta, 0, 1)
    KILNN_ELU,          // [3] x if x > 0, else alpha * (exp(x) - 1)
    KILNN_SELU,         // [3] beta * elu(x; alpha)
    KILNN_SOFTPLUS,     // [4] log(1 + exp(alpha * x)) / alpha, alpha != 0; log-sigmoid has -1
    KILNN_SOFTSIGN,     // [1] x / (1 + |x|)
    KILNN_MISH,         // [3 abs] x * tanh(log(1 + exp(x)))
    KILNN_EXP,          // [1] exp(x)
    KILNN_EXPM1,        // [2] exp(x) - 1
    KILNN_LOG,          // [1] the natural logarithm
    KILNN_LOG1P,        // [2] log(1 + x)
    KILNN_SCALED_POWER, // [2] alpha * pow(x, beta), with C's special cases
    KILNN_SQRT,         // [exact]
    KILNN_RSQRT,        // [1] 1 / sqrt(x)
    KILNN_RECIPROCAL,   // [exact] 1 / x
    KILNN_ERF,          // [3]
    KILNN_SIN,          // [2] in radians, as are the next two; all are slow beyond |x| = 2^20
    KILNN_COS,          // [2]
    KILNN_TAN,          // [3]
    KILNN_ASIN,         // [3]
    KILNN_ACOS,         // [3]
    KILNN_ATAN,         // [2]
    KILNN_SINH,         // [2]
    KILNN_COSH,         // [2]
    KILNN_THRESHOLD,    // [exact] x if x > alpha, else beta
    // The rest are exact, and take integers too.
    KILNN_SQUARE,
    KILNN_ABS,
    KILNN_NEGATE,
    KILNN_SIGN, // -1, 0 or 1
    KILNN_FLOOR,
    KILNN_CEIL,
    KILNN_ROUND,    // to the nearest whole number; ties go to the even one
    KILNN_TRUNCATE, // towards zero
    // Predicates give 1 or 0.
    KILNN_NOT, // x == 0
    KILNN_IS_NAN,
    KILNN_IS_INFINITE
} kilnn_unary_function;

// A function of a and b. All are exact unless marked, and all take integers too, which wrap round.
// An integer divided by 0 gives 0, and so does its remainder, as in NumPy.
typedef enum kilnn_binary_function {
    KILNN_ADD = 1,
    KILNN_MULTIPLY,
    KILNN_SUBTRACT,
    KILNN_DIVIDE, // an integer quotient is rounded towards zero, as in C and ONNX
    KILNN_MINIMUM,
    KILNN_MAXIMUM,
    // [2] C's pow. An integer to a negative power is 0, unless it is 1 or -1.
    KILNN_POWER,
    KILNN_FLOOR_DIVIDE, // Python's a // b; [2] once the quotient is past 2^22
    KILNN_REMAINDER,    // Python's a % b, which has b's sign
    KILNN_FMOD,         // C's fmod and %, which have a's sign
    KILNN_PRELU,        // a if a > 0, else a * b
    // Predicates give 1 or 0. A NaN is unequal to everything, and every value but 0 is true.
    KILNN_EQUAL,
    KILNN_NOT_EQUAL,
    KILNN_LESS,
    KILNN_LESS_EQUAL,
    KILNN_GREATER,
    KILNN_GREATER_EQUAL,
    KILNN_AND,
    KILNN_OR,
    KILNN_XOR
} kilnn_binary_function;

#endif
