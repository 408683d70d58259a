// oneDNN's elementwise algorithms as kilnn's functions. Their alpha and beta mean the same.
#include "attr.h"

kilnn_unary_function unary_function(dnnl_alg_kind_t algorithm, float alpha, float beta) {
    static const kilnn_unary_function functions[] = {
        [dnnl_eltwise_relu] = KILNN_RELU,
        [dnnl_eltwise_tanh] = KILNN_TANH,
        [dnnl_eltwise_elu] = KILNN_ELU,
        [dnnl_eltwise_square] = KILNN_SQUARE,
        [dnnl_eltwise_abs] = KILNN_ABS,
        [dnnl_eltwise_sqrt] = KILNN_SQRT,
        [dnnl_eltwise_linear] = KILNN_AFFINE,
        [dnnl_eltwise_soft_relu] = KILNN_SOFTPLUS,
        [dnnl_eltwise_hardsigmoid] = KILNN_HARD_SIGMOID,
        [dnnl_eltwise_logistic] = KILNN_SIGMOID,
        [dnnl_eltwise_exp] = KILNN_EXP,
        [dnnl_eltwise_gelu_tanh] = KILNN_GELU_TANH,
        [dnnl_eltwise_swish] = KILNN_SWISH,
        [dnnl_eltwise_log] = KILNN_LOG,
        [dnnl_eltwise_clip] = KILNN_CLAMP,
        [dnnl_eltwise_clip_v2] = KILNN_CLAMP,
        [dnnl_eltwise_pow] = KILNN_SCALED_POWER,
        [dnnl_eltwise_gelu_erf] = KILNN_GELU,
        [dnnl_eltwise_round] = KILNN_ROUND,
        [dnnl_eltwise_mish] = KILNN_MISH,
        [dnnl_eltwise_hardswish] = KILNN_HARD_SWISH,
        [dnnl_eltwise_relu_use_dst_for_bwd] = KILNN_RELU,
        [dnnl_eltwise_tanh_use_dst_for_bwd] = KILNN_TANH,
        [dnnl_eltwise_elu_use_dst_for_bwd] = KILNN_ELU,
        [dnnl_eltwise_sqrt_use_dst_for_bwd] = KILNN_SQRT,
        [dnnl_eltwise_logistic_use_dst_for_bwd] = KILNN_SIGMOID,
        [dnnl_eltwise_exp_use_dst_for_bwd] = KILNN_EXP,
        [dnnl_eltwise_clip_v2_use_dst_for_bwd] = KILNN_CLAMP};
    if ((unsigned)algorithm >= COUNT_OF(functions))
        return 0;
    const bool needs_positive_slope = algorithm == dnnl_eltwise_relu_use_dst_for_bwd ||
                                      algorithm == dnnl_eltwise_elu_use_dst_for_bwd;
    if ((needs_positive_slope && alpha < 0) ||
        (functions[algorithm] == KILNN_CLAMP && alpha > beta))
        return 0;
    return functions[algorithm];
}

kilnn_binary_function binary_function(dnnl_alg_kind_t algorithm) {
    // In the order of the algorithms' values.
    static const kilnn_binary_function functions[] = {
        KILNN_ADD,        KILNN_MULTIPLY, KILNN_MAXIMUM,       KILNN_MINIMUM,
        KILNN_DIVIDE,     KILNN_SUBTRACT, KILNN_GREATER_EQUAL, KILNN_GREATER,
        KILNN_LESS_EQUAL, KILNN_LESS,     KILNN_EQUAL,         KILNN_NOT_EQUAL};
    const unsigned index = (unsigned)algorithm - dnnl_binary_add;
    return index < COUNT_OF(functions) ? functions[index] : 0;
}
