// The fused tail: steps applied in order to each result, after the bias, while it is in cache. They
// work in f32 on the values that the tensors stand for, and dst's type and scale apply last.
#ifndef KILNN_POST_H
#define KILNN_POST_H

#include "functions.h"
#include "tensor.h"

#define KILNN_MAX_POST_STEPS 32

KILNN_BEGIN_C

typedef enum kilnn_post_kind {
    KILNN_POST_UNARY = 1, // y = unary(y; alpha, beta)
    KILNN_POST_BINARY,    // y = binary(y, operand)
    KILNN_POST_ACCUMULATE // y = y + alpha * (what dst held before the call)
} kilnn_post_kind;

// Make these with the functions below.
typedef struct kilnn_post_step {
    kilnn_post_kind kind;
    int32_t function; // a kilnn_unary_function or a kilnn_binary_function
    float alpha, beta;
    // Of any type but the 4-bit ones, with an optional scale and zero point. It is broadcast to
    // dst's shape by NumPy's rule: one value per channel of a 2-D convolution has the shape
    // (channels, 1, 1). It may lie exactly where dst does, but must not otherwise overlap it. The
    // struct is read when the operation is called or planned.
    const kilnn_tensor *operand;
} kilnn_post_step;

// See KILNN_POST.
typedef struct kilnn_post {
    int32_t count;
    kilnn_post_step steps[KILNN_MAX_POST_STEPS];
} kilnn_post;

// It takes parameters of 0 as meant, and marks them so with a beta of -0.
KILNN_API kilnn_post_step kilnn_post_unary(kilnn_unary_function function, float alpha, float beta);
KILNN_API kilnn_post_step kilnn_post_binary(kilnn_binary_function function,
                                            const kilnn_tensor *operand);
KILNN_API kilnn_post_step kilnn_post_accumulate(float scale);

// Short forms of the common steps.
KILNN_API kilnn_post_step kilnn_post_relu(void);
KILNN_API kilnn_post_step kilnn_post_leaky_relu(float slope);
KILNN_API kilnn_post_step kilnn_post_clamp(float low, float high);
KILNN_API kilnn_post_step kilnn_post_gelu(void);
KILNN_API kilnn_post_step kilnn_post_scale(float scale);
KILNN_API kilnn_post_step kilnn_post_add(const kilnn_tensor *operand);
KILNN_API kilnn_post_step kilnn_post_multiply(const kilnn_tensor *operand);

KILNN_END_C

// KILNN_POST(kilnn_post_add(&skip), kilnn_post_relu()) is a kilnn_post of one or more steps.
#ifdef __cplusplus
extern "C++" {
template <typename... Steps> constexpr kilnn_post kilnn_post_of(Steps... steps) {
    return kilnn_post{static_cast<int32_t>(sizeof...(steps)), {steps...}};
}
}
#define KILNN_POST(...) kilnn_post_of(__VA_ARGS__)
#else
#define KILNN_POST(...)                                                                          \
    ((kilnn_post){(int32_t)(sizeof((kilnn_post_step[]){__VA_ARGS__}) / sizeof(kilnn_post_step)), \
                  {__VA_ARGS__}})
#endif

#endif
