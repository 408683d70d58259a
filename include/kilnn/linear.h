// Inner products (fully connected layers) and BLAS's sgemm, in f32. Denormal numbers may be taken
// as zero, and no output may overlap another tensor.
#ifndef KILNN_LINEAR_H
#define KILNN_LINEAR_H

#include "plan.h"
#include "post.h"

KILNN_BEGIN_C

// dst[b, o] = post(sum over i of src[b, i] * weights[o, i] + bias[o]), where i stands for all the
// weights' axes but the first, and b for the axes of src that come before those, if any.
//
// It is fastest when src and weights have their axes `in...` in the same order in memory, which for
// packed weights is channels-last. Otherwise src is copied to scratch space first.
typedef struct kilnn_linear_args {
    kilnn_tensor src;     // (batch..., in...)
    kilnn_tensor weights; // (out, in...); plain or packed
    kilnn_tensor bias;    // (out); optional
    kilnn_tensor dst;     // (batch..., out)
    kilnn_post post;
} kilnn_linear_args;

KILNN_API kilnn_status kilnn_linear(const kilnn_linear_args *args);
KILNN_API kilnn_status kilnn_linear_shape(const kilnn_linear_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_linear_plan(const kilnn_linear_args *args, kilnn_plan **plan);

// Describes the packed form of args->weights, and ignores the other fields. It is used as
// kilnn_conv_packed is.
KILNN_API kilnn_status kilnn_linear_packed(const kilnn_linear_args *args, kilnn_tensor *packed);

// The gradients of kilnn_linear without a tail. Each is optional.
typedef struct kilnn_linear_backward_args {
    kilnn_tensor src;      // needed for weights_grad
    kilnn_tensor weights;  // needed for src_grad; packed ones are unpacked in every run
    kilnn_tensor dst_grad; // (batch..., out)
    kilnn_tensor src_grad, weights_grad, bias_grad;
} kilnn_linear_backward_args;

KILNN_API kilnn_status kilnn_linear_backward(const kilnn_linear_backward_args *args);
KILNN_API kilnn_status kilnn_linear_backward_plan(const kilnn_linear_backward_args *args,
                                                  kilnn_plan **plan);

// c = alpha * op(a) @ op(b) + beta * c, where op(a) is m by k and op(b) is k by n. The matrices are
// row-major, with rows lda, ldb and ldc elements apart. op transposes if its letter is 'T' or 'C',
// and not if it is 'N', in either case. With alpha = 0, a and b are not read; with beta = 0, c is
// not. For column-major matrices, exchange a with b and m with n.
KILNN_API kilnn_status kilnn_sgemm(char transpose_a, char transpose_b, int64_t m, int64_t n,
                                   int64_t k, float alpha, const float *a, int64_t lda,
                                   const float *b, int64_t ldb, float beta, float *c, int64_t ldc);

KILNN_END_C

#endif
