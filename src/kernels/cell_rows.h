// What recurrent networks do to rows between their cells: copies, bytes, and a single row's
// products.
#ifndef KN_KERNELS_CELL_ROWS_H
#define KN_KERNELS_CELL_ROWS_H

#include "kernels/table.h"
#include "kilnn/tensor.h"

// c_g = a @ b_g + bias_g for 2 to 4 panels of packed weights, with the same bits as the GEMM.
typedef struct kn_row_product {
    int gates;
    int64_t terms, columns;
    const float *a, *b, *bias;
    float *c;
    int64_t b_gate_step, bias_gate_step, c_gate_step;
} kn_row_product;

// dst = clamp(round(src * gain + shift), lowest, lowest + 255) + offset, as bytes or s16; or that
// times scale, as f32. dst may be src exactly.
typedef struct kn_requantization {
    int64_t rows, columns;
    void *dst;
    const float *src;
    int64_t dst_step, src_step;
    kilnn_type dst_type;
    float gain, shift, lowest, offset, scale;
} kn_requantization;

typedef struct kn_cell_rows_table {
    // dst = src, or dst += src.
    void (*move_rows)(float *dst, int64_t dst_step, const float *src, int64_t src_step,
                      int64_t rows, int64_t columns, bool adds);
    void (*multiply_row)(const kn_row_product *product);
    void (*requantize)(const kn_requantization *job);
} kn_cell_rows_table;

KN_DECLARE_KERNELS(kn_cell_rows)

#endif
