// Taps with vectors along the channels, a line at a time, for a src and a dst of one type.
#ifndef KN_KERNELS_TAP_PIXELS_H
#define KN_KERNELS_TAP_PIXELS_H

#include "kernels/taps.h"
#include "kilnn/tensor.h"

enum {
    KN_TAP_ROOM = 24576 // bytes
};

typedef enum kn_pixel_method {
    // These move elements as they are, and so need equal codings.
    KN_COPIED,
    KN_LARGEST,
    KN_LOCATED, // the largest, and its place; for 16-bit floats, a window spans under 2^16 places
    // These take scales for bytes alone, with zero points inside the type's range.
    KN_AVERAGE,
    KN_WEIGHTED,
    KN_ROUTED,     // by indices that have src's strides
    KN_ROUTED_WIDE // the same for s64
} kn_pixel_method;

// What a block's elements stand for.
typedef struct kn_tap_meaning {
    uint32_t flip;           // makes integers unsigned, and for maxima puts them in order
    uint32_t minus_infinity; // in each half
    float zero_point;        // of flipped bytes
    float lowest;            // of dst's bytes, less their zero point
    int32_t dst_zero_point;
    double scale;
} kn_tap_meaning;

// Strides are in elements. Indices that are read have src's.
typedef struct kn_pixel_line {
    const char *src;
    char *dst, *indices;
    const kn_taps *taps;
    int64_t period; // of the outputs that it takes, among taps and places
    const kn_tap_row *rows;
    int64_t pixels, channels, row_count;
    int64_t src_stride, tap_stride, dst_stride, index_stride, step, weight_step;
    int64_t place; // of the first output
    int index_bytes;
    bool fetches_ahead; // for a deep function
    bool streams;       // whether whole vectors, which must then be aligned, may go past the caches
    float divisor;
    kn_tap_meaning meaning;
    void *room; // for a deep function
} kn_pixel_line;

// Returns false, unless it has compared f32 and may have met a NaN. The line must then be done
// again with care.
typedef bool kn_line_function(const kn_pixel_line *line);

// For pixels of at least `lanes` channels, and for shorter ones. Null where there is none.
typedef struct kn_line_pair {
    kn_line_function *whole, *partial;
} kn_line_pair;

typedef struct kn_line_functions {
    kn_line_pair shallow;
    kn_line_pair deep; // read wide windows in the order of memory, and keep long sums accurate
    int lanes;
    int granule; // of the channels of a shorter pixel
} kn_line_functions;

typedef struct kn_tap_pixels_table {
    kn_line_functions (*functions)(kn_pixel_method method, kilnn_type type);
    kn_line_function *compare_with_care;
    void (*end_streams)(void); // after which other threads see what was streamed
} kn_tap_pixels_table;

KN_DECLARE_KERNELS(kn_tap_pixels)

#endif
