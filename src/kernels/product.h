// The block of work that the GEMM and the window kernels take. Offsets and steps count floats.
#ifndef KN_KERNELS_PRODUCT_H
#define KN_KERNELS_PRODUCT_H

#include "kernels/table.h"

// What a kernel does to its results in registers, in this order.
typedef struct kn_finish {
    const float *bias; // optional; one per column
    bool bias_is_per_row;
    const float *addend; // optional; laid out as the output, which it may be
    bool clamps;
    float low, high; // infinite if it does not clamp
} kn_finish;

static inline kn_finish kn_no_finish(void) {
    return (kn_finish){.low = -__builtin_inff(), .high = __builtin_inff()};
}

// A run of terms of the sum, which starts at these offsets in a and b.
typedef struct kn_segment {
    int64_t a, b, count;
} kn_segment;

// Row i starts at offsets[i], or without that table at i * step.
typedef struct kn_rows {
    const int64_t *offsets;
    int64_t step;
} kn_rows;

static inline int64_t kn_row(kn_rows rows, int64_t i) {
    return rows.offsets ? rows.offsets[i] : i * rows.step;
}

// Term t of segment s is at a[row i + s.a + t * a_step] and b[s.b + t * b_step + column j].
// c[row i + column j] takes the terms one by one, in order, whatever the block's size.
typedef struct kn_product {
    int64_t rows, columns;
    const float *a;
    kn_rows a_rows;
    int64_t a_step;
    const float *b;
    int64_t b_step;
    const kn_segment *segments;
    int64_t segment_count;
    float *c;
    kn_rows c_rows;
    kn_finish finish;
    // GEMM only, and optional: the step between b's panels if they are not side by side, the sums
    // to go on from, and memory that is needed next.
    int64_t b_panel_step;
    const float *partial;
    int64_t partial_step;
    const void *prefetch;
    int64_t prefetch_bytes;
    bool prefetches_next_panel; // instead: of b, whose rows are too far apart for the hardware
} kn_product;

#endif
