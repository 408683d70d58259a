// The types and attributes that convolutions, inner products and matrix products share.
#ifndef TESTS_DNNL_PRODUCTS_H
#define TESTS_DNNL_PRODUCTS_H

#include "problem.h"

typedef struct product_types {
    dnnl_data_type_t src, weights, bias, dst;
} product_types;

typedef struct product_shapes {
    kilnn_list src, weights, bias, dst;
} product_shapes;

// Picks the direction and the types, and adds the operands.
void add_product(problem *p, product_shapes shapes, bool may_go_backward);
// The values of src or the weights. If the problem has the gradient instead, any of that shape.
ref_array factor(const problem *p, int id);
// Scales and zero points, for a forward pass.
void add_product_codings(problem *p, int weights_mask);

#endif
