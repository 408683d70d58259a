// Matrix products, in f32.
#ifndef KILNN_MATMUL_H
#define KILNN_MATMUL_H

#include "plan.h"
#include "post.h"

KILNN_BEGIN_C

// dst = post(src @ weights + bias), with the shapes of numpy.matmul: the axes before the last two
// broadcast, and an operand of rank 1 is a vector, whose other axis dst lacks. To multiply by a
// transpose, pass a permuted view. With k = 0 the product is zero.
//
// dst must not overlap src, weights or bias. Denormal numbers may be taken as zero.
typedef struct kilnn_matmul_args {
    kilnn_tensor src;     // (..., m, k)
    kilnn_tensor weights; // (..., k, n); plain or packed
    kilnn_tensor bias;    // broadcast to dst's shape, usually (n); optional
    kilnn_tensor dst;     // (..., m, n)
    kilnn_post post;
} kilnn_matmul_args;

KILNN_API kilnn_status kilnn_matmul(const kilnn_matmul_args *args);
KILNN_API kilnn_status kilnn_matmul_shape(const kilnn_matmul_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_matmul_plan(const kilnn_matmul_args *args, kilnn_plan **plan);

// Describes the packed form of args->weights, and ignores the other fields. It is used as
// kilnn_conv_packed is. With packed weights a row gives the same bits alone as among others.
KILNN_API kilnn_status kilnn_matmul_packed(const kilnn_matmul_args *args, kilnn_tensor *packed);

KILNN_END_C

#endif
