// Matrix products.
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
//
// Types, scales and zero points are as for kilnn_conv. The scales of src and the weights may vary
// along any axis but k, without groups, and the weights' zero point along n.
//
// src may also be floats when the weights are bytes, s4 or u4. Those are expanded inside the
// kernel, and their scale and zero point may vary along every axis, with groups along k. The
// zero point may then be any value, of a 4-bit type or a float too. Packed weights are fastest.
typedef struct kilnn_matmul_args {
    kilnn_tensor src;     // (..., m, k)
    kilnn_tensor weights; // (..., k, n); plain or packed
    kilnn_tensor bias;    // broadcast to dst's shape, usually (n); optional
    kilnn_tensor dst;     // (..., m, n)
    kilnn_post post;
    // Allows a method with fewer multiplications, for large f32 products with packed weights, on
    // CPUs where it is faster. The weights must be finite, and each column must be free of outliers
    // and have a root mean square near KILNN_PAIRED_WEIGHT_SIZE: put the rest in their scale. A
    // sum's error is then within 2e-6 of the product of its row's and its column's 2-norms. A row
    // of src that is not finite, or that a few huge values dominate, gets plain terms. The method
    // goes by the rows under one index of dst's first axis, so a 2-D src is never paired.
    bool may_pair_terms;
} kilnn_matmul_args;

// 2^-16: so small that no sum overflows before the weights' scale is applied.
#define KILNN_PAIRED_WEIGHT_SIZE (1.0F / 65536)

KILNN_API kilnn_status kilnn_matmul(const kilnn_matmul_args *args);
KILNN_API kilnn_status kilnn_matmul_shape(const kilnn_matmul_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_matmul_plan(const kilnn_matmul_args *args, kilnn_plan **plan);

// Describes the packed form of args->weights. Of the other fields it reads only src's type, which
// is f32 if src is left out. It is used as kilnn_conv_packed_layout is, but weights packed for f32
// serve any float src. With packed weights a row gives the same bits alone as among others; with
// may_pair_terms, an entry of a batch does.
KILNN_API kilnn_status kilnn_matmul_packed_layout(const kilnn_matmul_args *args,
                                                  kilnn_tensor *packed);

KILNN_END_C

#endif
