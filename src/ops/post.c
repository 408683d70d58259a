// The constructors of a tail's steps.
#include "kilnn/post.h"
#include "ops/shared/functions.h"

kilnn_post_step kilnn_post_unary(kilnn_unary_function function, float alpha, float beta) {
    // Zeros that were passed are meant. The sign tells them from those left in a struct.
    if (kn_lacking_parameters((int32_t)function, alpha, beta))
        beta = -0.0F;
    return (kilnn_post_step){KILNN_POST_UNARY, (int32_t)function, alpha, beta, NULL};
}

kilnn_post_step kilnn_post_binary(kilnn_binary_function function, const kilnn_tensor *operand) {
    return (kilnn_post_step){KILNN_POST_BINARY, (int32_t)function, 0, 0, operand};
}

kilnn_post_step kilnn_post_accumulate(float scale) {
    return (kilnn_post_step){KILNN_POST_ACCUMULATE, 0, scale, 0, NULL};
}

kilnn_post_step kilnn_post_relu(void) {
    return kilnn_post_leaky_relu(0);
}

kilnn_post_step kilnn_post_leaky_relu(float slope) {
    return kilnn_post_unary(KILNN_RELU, slope, 0);
}

kilnn_post_step kilnn_post_clamp(float low, float high) {
    return kilnn_post_unary(KILNN_CLAMP, low, high);
}

kilnn_post_step kilnn_post_gelu(void) {
    return kilnn_post_unary(KILNN_GELU, 0, 0);
}

kilnn_post_step kilnn_post_scale(float scale) {
    return kilnn_post_unary(KILNN_AFFINE, scale, 0);
}

kilnn_post_step kilnn_post_add(const kilnn_tensor *operand) {
    return kilnn_post_binary(KILNN_ADD, operand);
}

kilnn_post_step kilnn_post_multiply(const kilnn_tensor *operand) {
    return kilnn_post_binary(KILNN_MULTIPLY, operand);
}
