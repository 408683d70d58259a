// What convolution's creation and its translation share. A deconvolution is a transposed one.
#ifndef DROP_IN_CONVOLUTION_H
#define DROP_IN_CONVOLUTION_H

#include "primitives/windows.h"

#define FUSED(id) (DNNL_ARG_ATTR_POST_OP_DW | (id))

typedef struct conv_ids {
    int src, weights, bias, dst;
} conv_ids;

// The arguments that take the four parts in this direction.
conv_ids conv_ids_of(const problem *pd);
// The position of the depthwise post-op, or the number of post-ops.
int depthwise_position(const problem *pd);
// These give weights that are `any` the form that kilnn runs fastest.
void resolve_conv_weights(const problem *pd, desc *weights);
void resolve_depthwise_weights(const problem *pd, desc *weights);

void translate_convolution(builder *b);

#endif
