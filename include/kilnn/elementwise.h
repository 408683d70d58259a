// Operations on each element by itself. functions.h lists the functions and their error bounds.
//
// Tensors have any strides, each in its own order. An output may lie exactly where an input does
// (the same data, layout and width of element), but must not otherwise overlap one.
//
// unary, binary and select take all but the 4-bit types in any mix, each tensor with an optional
// scale and zero point. Call a tensor whole if it is s32, s64 or bool, and has neither.
// - If an input is not whole, the work is done in f32. dst is a float or an integer of up to 32
//   bits, which saturates; or bool for a predicate.
// - So it is if only dst is not whole: that is how to get a true quotient of integers. A predicate
//   still sees the integers themselves.
// - Otherwise the work is done in 64-bit integers. An s32 dst gets the low 32 bits, and a bool dst
//   whether the result is not 0.
//
// weighted_sum and prelu take floats and integers of up to 32 bits, with the same scales and zero
// points, and always work in f32. The gradients take floats.
#ifndef KILNN_ELEMENTWISE_H
#define KILNN_ELEMENTWISE_H

#include "plan.h"
#include "post.h"

KILNN_BEGIN_C

// dst = function(src; alpha, beta), in the same shape. Besides the functions that say so, integer
// work can do KILNN_RELU with alpha = 0, and KILNN_CLAMP with whole or infinite bounds.
typedef struct kilnn_unary_args {
    kilnn_unary_function function;
    float alpha, beta;
    kilnn_tensor src;
    kilnn_tensor dst;
} kilnn_unary_args;

KILNN_API kilnn_status kilnn_unary(const kilnn_unary_args *args);
KILNN_API kilnn_status kilnn_unary_shape(const kilnn_unary_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_unary_plan(const kilnn_unary_args *args, kilnn_plan **plan);

// src_grad = dst_grad * the function's derivative. All tensors have one shape.
//
// Give either src or the forward pass's dst. dst will do for KILNN_RELU and KILNN_ELU (both with
// alpha >= 0), KILNN_CLAMP, KILNN_SIGMOID, KILNN_TANH, KILNN_EXP, KILNN_SQRT, KILNN_RSQRT and
// KILNN_RECIPROCAL.
//
// Where the derivative is 0, so is src_grad, whatever dst_grad holds. At a NaN in src or dst it is
// NaN, except as in PyTorch: 1 for ReLU, alpha for a leaky one, 0 for a clamp and a hard sigmoid.
// At 0, ReLU, ELU and SELU have their left derivative and KILNN_ABS has 0. At its corners a
// hard sigmoid is flat, in a hard swish too. Steps and predicates have 0 everywhere.
// The derivative's error is at most [8 abs]. For KILNN_SCALED_POWER, beta - 1 and x to that power
// are each rounded to f32 first.
typedef struct kilnn_unary_backward_args {
    kilnn_unary_function function;
    float alpha, beta;
    // For KILNN_CLAMP from src: whether the gradient passes where x equals alpha, and beta. Set
    // both for PyTorch's clamp, the second for oneDNN's clip, and neither for hardtanh or clip_v2.
    bool passes_at_alpha, passes_at_beta;
    kilnn_tensor src;
    kilnn_tensor dst;
    kilnn_tensor dst_grad;
    kilnn_tensor src_grad;
} kilnn_unary_backward_args;

KILNN_API kilnn_status kilnn_unary_backward(const kilnn_unary_backward_args *args);
KILNN_API kilnn_status kilnn_unary_backward_plan(const kilnn_unary_backward_args *args,
                                                 kilnn_plan **plan);

// dst = function(a, b), and then the tail, which needs work in f32. a and b are
// broadcast together by NumPy's rule, to dst's shape.
typedef struct kilnn_binary_args {
    kilnn_binary_function function;
    kilnn_tensor a, b;
    kilnn_tensor dst;
    kilnn_post post;
} kilnn_binary_args;

KILNN_API kilnn_status kilnn_binary(const kilnn_binary_args *args);
KILNN_API kilnn_status kilnn_binary_shape(const kilnn_binary_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_binary_plan(const kilnn_binary_args *args, kilnn_plan **plan);

// dst = a where the condition is not 0, and b elsewhere. All three are broadcast together.
typedef struct kilnn_select_args {
    kilnn_tensor condition; // bool, s8 or u8
    kilnn_tensor a, b;
    kilnn_tensor dst;
} kilnn_select_args;

KILNN_API kilnn_status kilnn_select(const kilnn_select_args *args);
KILNN_API kilnn_status kilnn_select_shape(const kilnn_select_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_select_plan(const kilnn_select_args *args, kilnn_plan **plan);

#define KILNN_MAX_SUM_TERMS 65536

// dst = scales[0] * src[0] + scales[1] * src[1] + ..., added in that order. The terms
// are broadcast together. Both arrays are read when the operation is called or planned. A plan
// names the terms "src[0]", "src[1]" and so on.
typedef struct kilnn_weighted_sum_args {
    const kilnn_tensor *src;
    int32_t src_count;   // 1 to KILNN_MAX_SUM_TERMS
    const float *scales; // default: ones
    kilnn_tensor dst;
} kilnn_weighted_sum_args;

KILNN_API kilnn_status kilnn_weighted_sum(const kilnn_weighted_sum_args *args);
KILNN_API kilnn_status kilnn_weighted_sum_shape(const kilnn_weighted_sum_args *args,
                                                kilnn_list *shape);
KILNN_API kilnn_status kilnn_weighted_sum_plan(const kilnn_weighted_sum_args *args,
                                               kilnn_plan **plan);

// dst = src where that is positive, and src * weights elsewhere. The weights are broadcast
// to src's shape by NumPy's rule: one slope per channel of images has the shape (channels, 1, 1).
typedef struct kilnn_prelu_args {
    kilnn_tensor src;
    kilnn_tensor weights;
    kilnn_tensor dst;
} kilnn_prelu_args;

KILNN_API kilnn_status kilnn_prelu(const kilnn_prelu_args *args);
KILNN_API kilnn_status kilnn_prelu_shape(const kilnn_prelu_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_prelu_plan(const kilnn_prelu_args *args, kilnn_plan **plan);

// Either output may be left out. At 0 the derivative is the slope. src_grad may be src or dst_grad;
// weights_grad must not overlap anything.
typedef struct kilnn_prelu_backward_args {
    kilnn_tensor src;
    kilnn_tensor weights;
    kilnn_tensor dst_grad;
    kilnn_tensor src_grad;
    kilnn_tensor weights_grad;
} kilnn_prelu_backward_args;

KILNN_API kilnn_status kilnn_prelu_backward(const kilnn_prelu_backward_args *args);
KILNN_API kilnn_status kilnn_prelu_backward_plan(const kilnn_prelu_backward_args *args,
                                                 kilnn_plan **plan);

KILNN_END_C

#endif
