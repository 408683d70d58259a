// Sums and maxima whose taps come from a table for each axis: resampling, pooling and their
// gradients. An output's taps are all the combinations of its three axes' taps.
#ifndef KN_KERNELS_TAPS_H
#define KN_KERNELS_TAPS_H

#include "kernels/table.h"

enum {
    KN_TAP_AXES = 3, // depth, height, width
    KN_TAP_WIDTH = 2,
    KN_MOST_LANES = 16,
    // Additions in a row in single precision. For terms of like size, n of them lose at most n / 2
    // roundings, which keeps a sum within 1e-6.
    KN_SHORT_SUM = 30
};

typedef enum kn_tap_kind {
    KN_TAP_SUM,
    KN_TAP_MAX,
    KN_TAP_ARGMAX, // also writes the place of the first maximum, or of the last NaN
    KN_TAP_ROUTE   // sums the inputs whose index is the output's place
} kn_tap_kind;

// Of one output along one axis.
typedef struct kn_taps {
    int64_t first, count;
    const float *weights;
    float divisor;
    uint16_t run; // of outputs from here on, a period apart, with the same count and divisor
    bool slides;  // they also have the same weights, and each starts one input further
    bool repeats; // the output before has the very same taps
} kn_taps;

typedef struct kn_tap_axis {
    const kn_taps *taps;       // by output
    int64_t step, weight_step; // from one tap to the next
    int64_t period;            // of its runs
    int64_t pitch;             // of the places that indices count
} kn_tap_axis;

// One combination of a depth tap and a height tap.
typedef struct kn_tap_row {
    int64_t offset;
    float weight;
    int32_t place;
} kn_tap_row;

// A vector of outputs loads a few pieces of each row, and picks its taps out of them in order.
typedef struct kn_pick {
    int32_t lanes[KN_MOST_LANES]; // of the piece; -1 for an output that takes none
    union {
        float weights[KN_MOST_LANES];
        int32_t places[KN_MOST_LANES];
    };
} kn_pick;

// Up to a vector; or, if it is wide, the first and the last vector of `count` elements.
typedef struct kn_piece {
    int64_t offset;
    int count;
    const kn_pick *picks, *picks_end;
} kn_piece;

typedef struct kn_pick_vector {
    const kn_piece *pieces, *pieces_end;
    int outputs; // fewer than a vector, if that saves a piece
    float divisors[KN_MOST_LANES];
} kn_pick_vector;

typedef struct kn_tap_strides {
    int64_t plane, axes[KN_TAP_AXES];
} kn_tap_strides;

// A box of outputs in some planes, whose pixels each have `channels` adjacent values. A tensor that
// is written starts at the box, and one that is read at its first plane.
typedef struct kn_tap_block {
    kn_tap_kind kind;
    bool divides;
    float zero; // that sums start from: -0 keeps the sign of a copied zero
    kn_tap_axis axes[KN_TAP_AXES];
    int64_t planes, channels, start[KN_TAP_AXES], size[KN_TAP_AXES];
    union {
        const float *src;
        const char *src_bytes;
    };
    union {
        float *dst;
        char *dst_bytes;
    };
    char *indices;
    int index_bytes;
    kn_tap_strides src_strides, dst_strides, index_strides;
    kn_tap_row *rows;              // room for those of any output
    const kn_pick_vector *vectors; // for kn_tap_picks
    bool has_wide_pieces;
} kn_tap_block;

typedef struct kn_tap_table {
    void (*run[KN_TAP_ARGMAX + 1])(const kn_tap_block *block); // by kind
    int lanes;
} kn_tap_table;
typedef kn_tap_table kn_tap_picks_table, kn_tap_runs_table;

// Vectors along a row of outputs, which must be adjacent. It has no long sums.
KN_DECLARE_KERNELS(kn_tap_picks)
// Vectors along an output's taps, whose pixels must be adjacent and narrower than a vector.
KN_DECLARE_KERNELS(kn_tap_runs)

#endif
