#include "reference/elementwise.h"

#include <float.h>
#include <math.h>

#ifdef __MINGW32__ // whose sin and cos are the x87's, with too few bits of pi for large angles
static double sine(double x) {
    return 2 * tan(x / 2) / (1 + pow(tan(x / 2), 2));
}

static double cosine(double x) {
    return x == 0 ? 1 : sine(x) / tan(x);
}
#else
#define sine sin
#define cosine cos
#endif

static double clamp(double x, double low, double high) {
    return fmin(fmax(x, low), high);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return x > 700 ? x : log1p(exp(x));
}

// A product whose limit is 0 where the second factor vanishes.
static double damped(double x, double factor) {
    return factor == 0 ? 0 : x * factor;
}

static double gelu_tanh_gate(double x) {
    return sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}

double ref_unary_value(ref_function f, double x) {
    const double alpha = f.alpha, beta = f.beta;
    if (isnan(x) && f.code < KILNN_NOT && f.code != KILNN_SCALED_POWER)
        return x;
    switch (f.code) {
    case KILNN_RELU:
        return x > 0 ? x : damped(x, alpha);
    case KILNN_CLAMP:
        return clamp(x, alpha, beta);
    case KILNN_AFFINE:
        return alpha * x + beta;
    case KILNN_GELU:
        return damped(x, erfc(-x / sqrt(2)) / 2);
    case KILNN_GELU_TANH:
        return damped(x, gelu_tanh_gate(x));
    case KILNN_SIGMOID:
        return sigmoid(x);
    case KILNN_TANH:
        return tanh(x);
    case KILNN_SWISH:
        return damped(x, sigmoid(damped(x, alpha)));
    case KILNN_HARD_SIGMOID:
        return clamp(alpha * x + beta, 0, 1);
    case KILNN_HARD_SWISH:
        return damped(x, clamp(alpha * x + beta, 0, 1));
    case KILNN_ELU:
        return x > 0 ? x : alpha * expm1(x);
    case KILNN_SELU:
        return beta * (x > 0 ? x : alpha * expm1(x));
    case KILNN_SOFTPLUS:
        return softplus(alpha * x) / alpha;
    case KILNN_SOFTSIGN:
        return isinf(x) ? copysign(1, x) : x / (1 + fabs(x));
    case KILNN_MISH:
        return damped(x, tanh(softplus(x)));
    case KILNN_EXP:
        return exp(x);
    case KILNN_EXPM1:
        return expm1(x);
    case KILNN_LOG:
        return log(x);
    case KILNN_LOG1P:
        return log1p(x);
    case KILNN_SCALED_POWER:
        return alpha * pow(x, beta);
    case KILNN_SQRT:
        return sqrt(x);
    case KILNN_RSQRT:
        return 1 / sqrt(x);
    case KILNN_RECIPROCAL:
        return 1 / x;
    case KILNN_ERF:
        return erf(x);
    case KILNN_SIN:
        return sine(x);
    case KILNN_COS:
        return cosine(x);
    case KILNN_TAN:
        return tan(x);
    case KILNN_ASIN:
        return asin(x);
    case KILNN_ACOS:
        return acos(x);
    case KILNN_ATAN:
        return atan(x);
    case KILNN_SINH:
        return sinh(x);
    case KILNN_COSH:
        return cosh(x);
    case KILNN_THRESHOLD:
        return x > alpha ? x : beta;
    case KILNN_SQUARE:
        return x * x;
    case KILNN_ABS:
        return fabs(x);
    case KILNN_NEGATE:
        return -x;
    case KILNN_SIGN:
        return (x > 0) - (x < 0);
    case KILNN_FLOOR:
        return floor(x);
    case KILNN_CEIL:
        return ceil(x);
    case KILNN_ROUND:
        return nearbyint(x);
    case KILNN_TRUNCATE:
        return trunc(x);
    case KILNN_NOT:
        return x == 0;
    case KILNN_IS_NAN:
        return isnan(x) != 0;
    case KILNN_IS_INFINITE:
        return isinf(x) != 0;
    }
    return NAN;
}

static double swish_slope(double z) {
    return sigmoid(z) + damped(z, sigmoid(z) * sigmoid(-z));
}

static double gelu_tanh_slope(double x) {
    double inner = 2 * sqrt(2 / M_PI) * (1 + 3 * 0.044715 * x * x);
    return gelu_tanh_gate(x) + damped(x * inner, gelu_tanh_gate(x) * gelu_tanh_gate(-x));
}

double ref_unary_slope(ref_function f, double x) {
    const double alpha = f.alpha, beta = f.beta, gate = (float)(alpha * x + beta);
    if (isnan(x) && f.code == KILNN_RELU)
        return alpha == 0 ? 1 : alpha;
    if (isnan(x))
        return f.code == KILNN_CLAMP || f.code == KILNN_HARD_SIGMOID ? 0 : x;
    switch (f.code) {
    case KILNN_RELU:
        return x > 0 ? 1 : alpha;
    case KILNN_CLAMP:
        return alpha < x && x < beta;
    case KILNN_AFFINE:
        return alpha;
    case KILNN_GELU:
        return erfc(-x / sqrt(2)) / 2 + damped(x, exp(-x * x / 2) / sqrt(2 * M_PI));
    case KILNN_GELU_TANH:
        return gelu_tanh_slope(x);
    case KILNN_SIGMOID:
        return sigmoid(x) * sigmoid(-x);
    case KILNN_TANH:
        return pow(cosh(x), -2);
    case KILNN_SWISH:
        return swish_slope(damped(x, alpha));
    case KILNN_HARD_SIGMOID:
        return 0 < gate && gate < 1 ? alpha : 0;
    case KILNN_HARD_SWISH:
        return 0 < gate && gate < 1 ? gate + alpha * x : gate >= 1;
    case KILNN_ELU:
        return x > 0 ? 1 : alpha * exp(x);
    case KILNN_SELU:
        return beta * (x > 0 ? 1 : alpha * exp(x));
    case KILNN_SOFTPLUS:
        return sigmoid(alpha * x);
    case KILNN_SOFTSIGN:
        return pow(1 + fabs(x), -2);
    case KILNN_MISH:
        return tanh(softplus(x)) + damped(x, sigmoid(x) * pow(cosh(softplus(x)), -2));
    case KILNN_EXP:
    case KILNN_EXPM1:
        return exp(x);
    case KILNN_LOG:
        return 1 / x;
    case KILNN_LOG1P:
        return 1 / (1 + x);
    case KILNN_SCALED_POWER:
        return damped((float)pow(x, beta - 1), alpha * beta);
    case KILNN_SQRT:
        return 0.5 / sqrt(x);
    case KILNN_RSQRT:
        return -0.5 * pow(sqrt(x), -3);
    case KILNN_RECIPROCAL:
        return -1 / (x * x);
    case KILNN_ERF:
        return 2 / sqrt(M_PI) * exp(-x * x);
    case KILNN_SIN:
        return cosine(x);
    case KILNN_COS:
        return -sine(x);
    case KILNN_TAN:
        return pow(cosine(x), -2);
    case KILNN_ASIN:
        return 1 / sqrt(1 - x * x);
    case KILNN_ACOS:
        return -1 / sqrt(1 - x * x);
    case KILNN_ATAN:
        return 1 / (1 + x * x);
    case KILNN_SINH:
        return cosh(x);
    case KILNN_COSH:
        return sinh(x);
    case KILNN_THRESHOLD:
        return x > alpha;
    case KILNN_SQUARE:
        return 2 * x;
    case KILNN_ABS:
        return (x > 0) - (x < 0);
    case KILNN_NEGATE:
        return -1;
    default:
        return 0;
    }
}

static double python_remainder(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double python_quotient(double a, double b) {
    double rest = fmod(a, b);
    return b == 0 ? a / b : nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
}

double ref_binary_value(kilnn_binary_function function, double a, double b) {
    switch (function) {
    case KILNN_ADD:
        return a + b;
    case KILNN_MULTIPLY:
        return a * b;
    case KILNN_SUBTRACT:
        return a - b;
    case KILNN_DIVIDE:
        return a / b;
    case KILNN_MINIMUM:
        return isunordered(a, b) ? NAN : fmin(a, b);
    case KILNN_MAXIMUM:
        return isunordered(a, b) ? NAN : fmax(a, b);
    case KILNN_POWER:
        return pow(a, b);
    case KILNN_FLOOR_DIVIDE:
        return python_quotient(a, b);
    case KILNN_REMAINDER:
        return python_remainder(a, b);
    case KILNN_FMOD:
        return fmod(a, b);
    case KILNN_PRELU:
        return a > 0 ? a : a * b;
    case KILNN_EQUAL:
        return a == b;
    case KILNN_NOT_EQUAL:
        return a != b;
    case KILNN_LESS:
        return a < b;
    case KILNN_LESS_EQUAL:
        return a <= b;
    case KILNN_GREATER:
        return a > b;
    case KILNN_GREATER_EQUAL:
        return a >= b;
    case KILNN_AND:
        return a != 0 && b != 0;
    case KILNN_OR:
        return a != 0 || b != 0;
    case KILNN_XOR:
        return (a != 0) != (b != 0);
    }
    return NAN;
}

static double relative(double units, double y) {
    return units * FLT_EPSILON * fmax(fabs(y), FLT_MIN);
}

static double absolute(double units, double y) {
    return units * FLT_EPSILON * fmax(fabs(y), 1);
}

double ref_unary_bound(ref_function f, double y) {
    static const int relative_units[KILNN_IS_INFINITE + 1] = {
        [KILNN_SIGMOID] = 3,  [KILNN_TANH] = 3,     [KILNN_ELU] = 3,          [KILNN_SELU] = 3,
        [KILNN_SOFTPLUS] = 4, [KILNN_SOFTSIGN] = 1, [KILNN_EXP] = 1,          [KILNN_EXPM1] = 2,
        [KILNN_LOG] = 1,      [KILNN_LOG1P] = 2,    [KILNN_SCALED_POWER] = 2, [KILNN_RSQRT] = 1,
        [KILNN_ERF] = 3,      [KILNN_SIN] = 2,      [KILNN_COS] = 2,          [KILNN_TAN] = 3,
        [KILNN_ASIN] = 3,     [KILNN_ACOS] = 3,     [KILNN_ATAN] = 2,         [KILNN_SINH] = 2,
        [KILNN_COSH] = 2};
    static const int absolute_units[KILNN_IS_INFINITE + 1] = {
        [KILNN_GELU] = 4,         [KILNN_GELU_TANH] = 2,  [KILNN_SWISH] = 3,
        [KILNN_HARD_SIGMOID] = 1, [KILNN_HARD_SWISH] = 2, [KILNN_MISH] = 3};
    if (!isfinite(y))
        return 0;
    if (f.code == KILNN_AFFINE)
        return relative(1, fabs(y) + fabs(f.beta));
    return relative(relative_units[f.code], y) + absolute(absolute_units[f.code], y);
}

double ref_binary_bound(kilnn_binary_function function, double y) {
    if (function == KILNN_FLOOR_DIVIDE && fabs(y) > 0x1p22)
        return relative(2, y);
    return function == KILNN_POWER ? relative(2, y) : 0;
}

double ref_slope_bound(double slope) {
    return absolute(8, slope);
}

// Wide enough for any product; the conversion back wraps round.
__extension__ typedef __int128 wide;

int64_t ref_unary_integer(ref_function f, int64_t x) {
    switch (f.code) {
    case KILNN_RELU:
        return x > 0 ? x : 0;
    case KILNN_CLAMP:
        if ((double)x < f.alpha)
            return (int64_t)f.alpha;
        return (double)x > f.beta ? (int64_t)f.beta : x;
    case KILNN_SQUARE:
        return (int64_t)((wide)x * x);
    case KILNN_ABS:
        return x < 0 ? (int64_t)(-(wide)x) : x;
    case KILNN_NEGATE:
        return (int64_t)(-(wide)x);
    case KILNN_SIGN:
        return (x > 0) - (x < 0);
    default:
        return f.code >= KILNN_NOT ? (int64_t)ref_unary_value(f, (double)x) : x;
    }
}

static int64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0)
        return base == 1 || base == -1 ? integer_power(base, exponent % 2 != 0) : 0;
    if (exponent == 0)
        return 1;
    const int64_t root = integer_power(base, exponent / 2), square = (int64_t)((wide)root * root);
    return exponent % 2 ? (int64_t)((wide)square * base) : square;
}

int64_t ref_binary_integer(kilnn_binary_function function, int64_t a, int64_t b) {
    const wide x = a, y = b, modulo = y ? (x % y + y) % y : 0;
    switch (function) {
    case KILNN_ADD:
        return (int64_t)(x + y);
    case KILNN_MULTIPLY:
        return (int64_t)(x * y);
    case KILNN_SUBTRACT:
        return (int64_t)(x - y);
    case KILNN_DIVIDE:
        return y ? (int64_t)(x / y) : 0;
    case KILNN_MINIMUM:
        return a < b ? a : b;
    case KILNN_MAXIMUM:
        return a > b ? a : b;
    case KILNN_POWER:
        return integer_power(a, b);
    case KILNN_FLOOR_DIVIDE:
        return y ? (int64_t)((x - modulo) / y) : 0;
    case KILNN_REMAINDER:
        return (int64_t)modulo;
    case KILNN_FMOD:
        return y ? (int64_t)(x % y) : 0;
    case KILNN_PRELU:
        return a > 0 ? a : (int64_t)(x * y);
    case KILNN_AND:
    case KILNN_OR:
    case KILNN_XOR:
        return (int64_t)ref_binary_value(function, (double)a, (double)b);
    default:
        return (int64_t)ref_binary_value(function, (double)(x - y), 0);
    }
}
