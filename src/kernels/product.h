// The block of work that the GEMM and the window kernels take. Offsets and steps count elements.
// Kernels of other types than f32 use the `_data` names of the pointers.
#ifndef KN_KERNELS_PRODUCT_H
#define KN_KERNELS_PRODUCT_H

#include "kernels/coding.h"
#include "kernels/table.h"

// What a kernel does to its results in registers, in this order.
typedef struct kn_finish {
    const float *scales, *bias; // optional; one per column
    bool is_per_row;            // instead
    union {
        const float *addend; // optional; laid out as the output, which it may be
        const void *addend_data;
    };
    bool clamps;
    float low, high; // infinite if it does not clamp
    // For kernels of other types. The addend's elements are as wide as the output's. Without a
    // type, the sums are stored as they are, with no steps.
    kn_coding addend_coding, coding;
    // Optional, for the GEMM and dot kernels with an output of f32: a kilnn_unary_function.
    int32_t function;
    float alpha, beta;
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

#define KN_TWIN_ROWS 8

// Term t of segment s is at a[row i + s.a + t * a_step] and b[s.b + t * b_step + column j].
// c[row i + column j] takes the terms one by one, in order, whatever the block's size.
typedef struct kn_product {
    int64_t rows, columns;
    union {
        const float *a;
        const void *a_data;
    };
    kn_rows a_rows;
    int64_t a_step;
    union {
        const float *b;
        const void *b_data;
    };
    int64_t b_step;
    const kn_segment *segments;
    int64_t segment_count;
    union {
        float *c;
        void *c_data;
    };
    kn_rows c_rows;
    kn_finish finish;
    // GEMM only, and optional: the step between b's panels if they are not side by side, the sums
    // to go on from, and memory that is needed next.
    int64_t b_panel_step;
    const void *partial;
    int64_t partial_step;
    const void *prefetch;
    int64_t prefetch_bytes;
    // If not 0, there is a run of prefetch_bytes for each term, and they are this many bytes apart.
    int64_t prefetch_pitch;
    // Instead, if not 0: with each row of b it fetches what lies this many elements further on.
    int64_t b_ahead;
    // Of this many rows in a's table, each 2 * KN_TWIN_ROWS are two runs that are as far apart.
    int64_t twinned_rows;
    // Whether it takes a few rows across all the columns, and not all the rows down each panel.
    bool goes_across;
    bool prefetches_a; // the next tile's rows, whose terms must be adjacent
    // It is done this many more times, each with a, b, and c with the addend, so many bytes on.
    struct kn_repeats {
        int64_t count, a, b, c;
    } repeats;
} kn_product;

#endif
