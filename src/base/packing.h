// The forms of packed weights, and their sizes.
#ifndef KN_BASE_PACKING_H
#define KN_BASE_PACKING_H

#include "base/tensor.h"

// A panel is `width` output channels or columns; the last one is as wide as what is left.
typedef enum kn_packed_form {
    KN_PACKED_MATRIX = 1,  // batch, panel, k, column
    KN_PACKED_PANELS,      // group, panel, tap, in channel, out channel
    KN_PACKED_CHANNELWISE, // tap, group; a group has one channel in and one out
    KN_PACKED_SCATTER,     // group, in channel, tap, out channel
    KN_PACKED_LINEAR       // as KN_PACKED_PANELS, for any rank from 2; a width may be 1
} kn_packed_form;

#define KN_MAX_GROUPS (INT64_C(1) << 40)

// The fields of a tensor's `packing`.
//
// With a depth above 1, a panel holds *words* for the dot-product instructions: that many terms of
// one column side by side. Its terms come in runs, each padded with zeros to whole words, and its
// columns are padded to whole vectors. Bytes are stored as s8, u8 less 128, and their panel ends
// with each run's column sums in s32, from which src's zero point is taken out. Words of 4-bit
// elements hold 8 terms, the first one lowest.
typedef struct kn_packing {
    kn_packed_form form;
    bool transposed;
    int winograd_form; // counted from 1; 0 for the direct method
    int width;         // a power of 2
    int64_t groups;
    kilnn_type stored; // a wider type that the elements are converted to, or KILNN_NO_TYPE
    int depth, lanes;  // powers of 2; 0 stands for 1
    bool joins_taps;   // a run is a row of taps, and not one tap
} kn_packing;

kn_packing kn_packing_of(const kilnn_tensor *packed);
kilnn_tensor kn_packed_like(const kilnn_tensor *weights, kn_packing packing);

// Packed weights as `matrices` groups or batch entries, one after another.
typedef struct kn_packed_shape {
    int64_t matrices, columns;
    int64_t runs, run_terms, run_words;
    int64_t word_bytes, column_bytes; // a column's bytes include its sums
    int64_t matrix_bytes;
} kn_packed_shape;

kn_packed_shape kn_packed_shape_of(const kilnn_tensor *weights, kn_packing packing);
int64_t kn_packed_bytes(const kilnn_tensor *packed);

#endif
