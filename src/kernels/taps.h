// Sums and maxima whose taps come from a table for each axis: resampling, pooling and their
// gradients. An output's taps are all the combinations of its three axes' taps.
#ifndef KN_KERNELS_TAPS_H
#define KN_KERNELS_TAPS_H

#include "kernels/coding.h"
#include "kernels/table.h"

enum {
    KN_TAP_AXES = 3, // depth, height, width
    KN_TAP_WIDTH = 2,
    KN_MOST_LANES = 16,
    KN_MOST_BYTE_TAPS = 257, // whose sum fits in 16 bits
    KN_SHORT_SUM = 64        // terms that are added in single precision
};

typedef enum kn_tap_kind {
    KN_TAP_SUM,
    KN_TAP_LONG_SUM, // stays accurate with any number of taps
    KN_TAP_BLEND,    // has at most two taps along the width, and does not divide
    KN_TAP_MAX,
    KN_TAP_ARGMAX, // also writes the place of the first maximum, or of the last NaN
    KN_TAP_ROUTE   // sums the inputs whose index is the output's place
} kn_tap_kind;

// How kn_tap_windows goes through a line, unless it writes places.
typedef enum kn_window_order {
    KN_BY_WINDOWS,
    KN_BY_COLUMNS, // each is reduced once for several windows; none may be empty or dilated
    KN_BY_ROWS     // which reads wide windows in the order of memory
} kn_window_order;

// Of one output along one axis.
typedef struct kn_taps {
    int64_t first, count;
    const float *weights;
    float divisor;
} kn_taps;

typedef struct kn_tap_axis {
    const kn_taps *taps;       // by output
    int64_t step, weight_step; // from one tap to the next
    int64_t pitch;             // of the places that indices count
} kn_tap_axis;

// One combination of a depth tap and a height tap.
typedef struct kn_tap_row {
    int64_t offset, index_offset;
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

typedef struct kn_piece {
    int64_t offset;
    int count;
    const kn_pick *picks, *picks_end;
} kn_piece;

typedef struct kn_pick_vector {
    const kn_piece *pieces, *pieces_end;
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
    kn_window_order order;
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
} kn_tap_block;

typedef struct kn_tap_table {
    void (*run[KN_TAP_ROUTE + 1])(const kn_tap_block *block); // by kind
    int lanes;
} kn_tap_table;
typedef kn_tap_table kn_tap_channels_table, kn_tap_windows_table, kn_tap_picks_table,
    kn_tap_runs_table;

// Vectors along the channels. It alone routes, and it has no maxima.
KN_DECLARE_KERNELS(kn_tap_channels)
// The same for taps without weights: maxima, and short sums that divide.
KN_DECLARE_KERNELS(kn_tap_windows)
// Vectors along a row of outputs, which must be adjacent. It has no long sums.
KN_DECLARE_KERNELS(kn_tap_picks)
// Vectors along an output's taps, whose pixels must be adjacent and narrower than a vector.
KN_DECLARE_KERNELS(kn_tap_runs)

typedef struct kn_tap_codings {
    kn_coding src, dst;
} kn_tap_codings;

typedef enum kn_narrow_method {
    // These move elements as they are, and so need equal codings. With one tap, they copy.
    KN_LARGEST,
    KN_LOCATED, // the largest, and its place; but for s32, a window spans under 2^16 places
    // These take scales for bytes alone, and short sums; but KN_MOST_BYTE_TAPS in an average.
    KN_AVERAGE,
    KN_WEIGHTED
} kn_narrow_method;

// Vectors along the channels, for a src and a dst of one type that is not f32.
typedef struct kn_tap_narrow_table {
    bool (*takes)(kn_narrow_method method, kilnn_type type, int64_t channels);
    void (*run)(kn_narrow_method method, const kn_tap_block *block, const kn_tap_codings *codings);
} kn_tap_narrow_table;

KN_DECLARE_KERNELS(kn_tap_narrow)

#endif
