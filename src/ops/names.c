#include "kilnn/names.h"
#include "base/system.h"

#include "base/common.h"
#include "base/error.h"

#include <math.h>
#include <string.h>

typedef struct named_function {
    char name[16];
    int32_t function;
    int parameters; // how many of alpha and beta a caller may set
    float alpha, beta;
} named_function;

static const named_function unary[] = {
    {"relu", KILNN_RELU, 1, 0, 0},
    {"leaky_relu", KILNN_RELU, 1, 0.01F, 0},
    {"clamp", KILNN_CLAMP, 2, -INFINITY, INFINITY},
    {"relu6", KILNN_CLAMP, 0, 0, 6},
    {"hardtanh", KILNN_CLAMP, 2, -1, 1},
    {"affine", KILNN_AFFINE, 2, 1, 0},
    {"gelu", KILNN_GELU, 0, 0, 0},
    {"gelu_tanh", KILNN_GELU_TANH, 0, 0, 0},
    {"sigmoid", KILNN_SIGMOID, 0, 0, 0},
    {"tanh", KILNN_TANH, 0, 0, 0},
    {"swish", KILNN_SWISH, 1, 1, 0},
    {"silu", KILNN_SWISH, 0, 1, 0},
    {"hard_sigmoid", KILNN_HARD_SIGMOID, 2, 1.0F / 6, 0.5F},
    {"hardsigmoid", KILNN_HARD_SIGMOID, 0, 1.0F / 6, 0.5F},
    {"hard_swish", KILNN_HARD_SWISH, 2, 1.0F / 6, 0.5F},
    {"hardswish", KILNN_HARD_SWISH, 0, 1.0F / 6, 0.5F},
    {"elu", KILNN_ELU, 1, 1, 0},
    {"selu", KILNN_SELU, 2, 1.67326324F, 1.05070099F},
    {"softplus", KILNN_SOFTPLUS, 1, 1, 0},
    {"logsigmoid", KILNN_SOFTPLUS, 0, -1, 0},
    {"softsign", KILNN_SOFTSIGN, 0, 0, 0},
    {"mish", KILNN_MISH, 0, 0, 0},
    {"exp", KILNN_EXP, 0, 0, 0},
    {"expm1", KILNN_EXPM1, 0, 0, 0},
    {"log", KILNN_LOG, 0, 0, 0},
    {"log1p", KILNN_LOG1P, 0, 0, 0},
    {"scaled_power", KILNN_SCALED_POWER, 2, 1, 1},
    {"pow", KILNN_SCALED_POWER, 1, 1, 1},
    {"sqrt", KILNN_SQRT, 0, 0, 0},
    {"rsqrt", KILNN_RSQRT, 0, 0, 0},
    {"reciprocal", KILNN_RECIPROCAL, 0, 0, 0},
    {"erf", KILNN_ERF, 0, 0, 0},
    {"sin", KILNN_SIN, 0, 0, 0},
    {"cos", KILNN_COS, 0, 0, 0},
    {"tan", KILNN_TAN, 0, 0, 0},
    {"asin", KILNN_ASIN, 0, 0, 0},
    {"acos", KILNN_ACOS, 0, 0, 0},
    {"atan", KILNN_ATAN, 0, 0, 0},
    {"sinh", KILNN_SINH, 0, 0, 0},
    {"cosh", KILNN_COSH, 0, 0, 0},
    {"threshold", KILNN_THRESHOLD, 2, 0, 0},
    {"square", KILNN_SQUARE, 0, 0, 0},
    {"abs", KILNN_ABS, 0, 0, 0},
    {"negate", KILNN_NEGATE, 0, 0, 0},
    {"sign", KILNN_SIGN, 0, 0, 0},
    {"floor", KILNN_FLOOR, 0, 0, 0},
    {"ceil", KILNN_CEIL, 0, 0, 0},
    {"round", KILNN_ROUND, 0, 0, 0},
    {"truncate", KILNN_TRUNCATE, 0, 0, 0},
    {"not", KILNN_NOT, 0, 0, 0},
    {"is_nan", KILNN_IS_NAN, 0, 0, 0},
    {"is_infinite", KILNN_IS_INFINITE, 0, 0, 0},
};

static const char binary[][16] = {
    [KILNN_ADD] = "add",
    [KILNN_MULTIPLY] = "multiply",
    [KILNN_SUBTRACT] = "subtract",
    [KILNN_DIVIDE] = "divide",
    [KILNN_MINIMUM] = "minimum",
    [KILNN_MAXIMUM] = "maximum",
    [KILNN_POWER] = "power",
    [KILNN_FLOOR_DIVIDE] = "floor_divide",
    [KILNN_REMAINDER] = "remainder",
    [KILNN_FMOD] = "fmod",
    [KILNN_PRELU] = "prelu",
    [KILNN_EQUAL] = "equal",
    [KILNN_NOT_EQUAL] = "not_equal",
    [KILNN_LESS] = "less",
    [KILNN_LESS_EQUAL] = "less_equal",
    [KILNN_GREATER] = "greater",
    [KILNN_GREATER_EQUAL] = "greater_equal",
    [KILNN_AND] = "and",
    [KILNN_OR] = "or",
    [KILNN_XOR] = "xor",
};

// Testing the first letters saves most of the calls.
static bool is_named(const char *name, const char *candidate) {
    return name[0] == candidate[0] && strcmp(name, candidate) == 0;
}

// Returns how many parameters the function takes, or -1 if there is no such function.
static int look_up(const char *name, kilnn_post_step *step) {
    for (const named_function *f = unary; f < unary + KN_COUNT_OF(unary); f++)
        if (is_named(name, f->name)) {
            *step = kilnn_post_unary((kilnn_unary_function)f->function, f->alpha, f->beta);
            return f->parameters;
        }
    for (int function = KILNN_ADD; function < KN_COUNT_OF(binary); function++)
        if (is_named(name, binary[function])) {
            *step = kilnn_post_binary((kilnn_binary_function)function, NULL);
            return 0;
        }
    return -1;
}

kilnn_status kilnn_post_named(const char *name, const float *parameters, int count,
                              kilnn_post_step *step) {
    KN_REQUIRE_POINTER("function", name);
    KN_REQUIRE_POINTER("function", step);
    kilnn_post_step found;
    const int most = look_up(name, &found);
    if (most < 0)
        return KN_INVALID("function",
                          "there is none named \"%.64s\"; names are in lower case, such as "
                          "\"relu\", \"leaky_relu\", \"gelu\", \"silu\", \"tanh\" and \"add\"",
                          name);
    if (count < 0 || count > most)
        return KN_INVALID("function", "\"%s\" is given %d %s, but takes %d", name, count,
                          kn_plural(count, "parameter", "parameters"), most);
    if (count > 0) {
        KN_REQUIRE_POINTER("function", parameters);
        const bool is_pow = is_named(name, "pow");
        const float alpha = is_pow ? 1 : parameters[0];
        const float beta = is_pow || count > 1 ? parameters[count - 1] : found.beta;
        found = kilnn_post_unary((kilnn_unary_function)found.function, alpha, beta);
    }
    *step = found;
    return KILNN_OK;
}

kilnn_status kilnn_padding_named(const char *name, kilnn_list *padding) {
    KN_REQUIRE_POINTER("padding", name);
    KN_REQUIRE_POINTER("padding", padding);
    if (kn_same_but_for_case(name, "valid"))
        *padding = KILNN_EMPTY_LIST;
    else if (kn_same_but_for_case(name, "same") || kn_same_but_for_case(name, "same_upper"))
        *padding = KILNN_LIST(KILNN_SAME_UPPER);
    else if (kn_same_but_for_case(name, "same_lower"))
        *padding = KILNN_LIST(KILNN_SAME_LOWER);
    else
        return KN_INVALID("padding",
                          "there is none named \"%.64s\"; the names are \"valid\", \"same\", "
                          "\"same_upper\" and \"same_lower\"",
                          name);
    return KILNN_OK;
}

const char *kilnn_post_name(kilnn_post_step step) {
    for (int i = 0; step.kind == KILNN_POST_UNARY && i < KN_COUNT_OF(unary); i++)
        if (unary[i].function == step.function)
            return unary[i].name;
    if (step.kind == KILNN_POST_BINARY && step.function >= KILNN_ADD &&
        step.function < KN_COUNT_OF(binary))
        return binary[step.function];
    return step.kind == KILNN_POST_ACCUMULATE ? "accumulate" : "unknown";
}
