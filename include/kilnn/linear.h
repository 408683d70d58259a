// Inner products (fully connected layers) and GEMM in the manner of BLAS. Denormal numbers may be
// taken as zero, and no output may overlap another tensor.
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
//
// Types, scales and zero points are as for kilnn_matmul: weights (out, in) have a scale per output
// with (out, 1), and one per group with (out, groups). With more axes they may only vary along out.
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

// Describes the packed form of args->weights, as kilnn_matmul_packed_layout does.
KILNN_API kilnn_status kilnn_linear_packed_layout(const kilnn_linear_args *args,
                                                  kilnn_tensor *packed);

// The gradients of kilnn_linear without a tail. Each is optional. All tensors are floats; or the
// inputs are s16, and the gradients are s32 sums modulo 2^32. None has a scale or a zero point.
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

// c = alpha * (op(a) - a_offset) @ (op(b) - b_offset) + beta * c + offsets, otherwise as
// kilnn_sgemm. With the offset_kind 'F', c_offsets has one value; with 'C', a column of m; with
// 'R', a row of n; if it is null, nothing is added. The result is exact, modulo 2^32, when alpha is
// 0 or 1 and beta is too. Otherwise the exact sums go on in f32, and are rounded and saturated.
KILNN_API kilnn_status kilnn_gemm_u8s8s32(char transpose_a, char transpose_b, char offset_kind,
                                          int64_t m, int64_t n, int64_t k, float alpha,
                                          const uint8_t *a, int64_t lda, uint8_t a_offset,
                                          const int8_t *b, int64_t ldb, int8_t b_offset, float beta,
                                          int32_t *c, int64_t ldc, const int32_t *c_offsets);
KILNN_API kilnn_status kilnn_gemm_s8s8s32(char transpose_a, char transpose_b, char offset_kind,
                                          int64_t m, int64_t n, int64_t k, float alpha,
                                          const int8_t *a, int64_t lda, int8_t a_offset,
                                          const int8_t *b, int64_t ldb, int8_t b_offset, float beta,
                                          int32_t *c, int64_t ldc, const int32_t *c_offsets);

KILNN_END_C

#endif
