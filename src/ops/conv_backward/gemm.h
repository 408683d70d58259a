// The weight gradient as a GEMM whose terms are pixels. The image whose channels come last in the
// sums gives the vectors, and the other is broadcast from where it lies, with any strides.
//
// Each tap is a product over the pixels for which it falls inside the image. With few fine
// channels that would be too few rows, so the taps are joined into one product over a padded copy.
#ifndef KN_OPS_CONV_BACKWARD_GEMM_H
#define KN_OPS_CONV_BACKWARD_GEMM_H

#include "kernels/gemm.h"
#include "ops/conv_backward/gradient.h"

enum {
    KN_FEW_CHANNELS = 32,
    KN_WORD_PANELS = 4, // that share one pairing of the rows
    KN_UNIT_ROWS = 12,
    KN_SHORT_ROW = 8
};

static inline int64_t kn_column_channels(const kn_geometry *g, kn_sums_order order) {
    return order == KN_COARSE_LAST ? g->out_channels : g->in_channels;
}

static inline int64_t kn_row_channels(const kn_geometry *g, kn_sums_order order) {
    return order == KN_COARSE_LAST ? g->in_channels : g->out_channels;
}

static inline int64_t kn_column_vectors(const kn_geometry *g, kn_sums_order order) {
    return kn_ceil_div(kn_column_channels(g, order), kn_gemm()->lanes);
}

static inline int64_t kn_block_panels(const kn_word_gemm *words) {
    return words ? KN_WORD_PANELS : 1;
}

// Starting a row costs as much as a few pixels of few channels. Larger pixels must be read in
// order.
static inline bool kn_has_short_rows(const kn_geometry *g) {
    return g->axes[KN_WIDTH].output < KN_SHORT_ROW && kn_tap_count(g) > 1 &&
           g->groups * kn_max(g->in_channels, g->out_channels) < KN_FEW_CHANNELS;
}

void kn_gemm_gradient_add_box(kn_gradient_work *work);

#endif
