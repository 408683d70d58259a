// The transforms of Winograd's method. Along an axis, `points` products give points - taps + 1
// outputs of a kernel with `taps` taps. A tile has one such axis or two, and a plane, which is a
// matrix product, for each point or pair of points.
#ifndef KN_KERNELS_WINOGRAD_H
#define KN_KERNELS_WINOGRAD_H

#include "kernels/product.h"

#define KN_WINOGRAD_TAPS 3 // the fewest, and the usual number
#define KN_WINOGRAD_MAX_TAPS 5
#define KN_WINOGRAD_MAX_TILE 6
#define KN_WINOGRAD_FORMS 5

// Rows by columns of pixels or taps, with adjacent channels; a tile of one axis is a single row.
// Those in [first, end) along both axes exist: the rest read as zero and are not written. `origin`
// is the offset of (0, 0).
typedef struct kn_patch {
    int64_t origin, step[2];
    int first[2], end[2];
} kn_patch;

// Channel c of plane p, which is column * rows + row, is at p * plane_step + c / chunk * chunk_step
// + c % chunk. A chunk is whole vectors, and so is what is written.
typedef struct kn_planes {
    int64_t plane_step, chunk, chunk_step;
} kn_planes;

// Tap t of input channel c and output channel j is at weights[t * tap_step + c * channel_step + j].
// It goes to planes[p * plane_step + c * pitch + j], with j rounded up to whole vectors.
typedef struct kn_filter_block {
    int64_t channels, columns;
    int64_t tap_step, channel_step;
    int64_t plane_step, pitch;
} kn_filter_block;

// The taps that make a filter, and a bit for each of its planes that must be written.
typedef struct kn_filter_taps {
    kn_patch patch;
    uint64_t planes;
} kn_filter_taps;

// Sums of squares: of a whole patch, and a lower bound for each window of three taps or more.
typedef struct kn_energy {
    float total, least_window;
} kn_energy;

typedef struct kn_winograd_input {
    const float *src;
    kn_patch patch;
    int outputs[2]; // whose windows count
    uint64_t wanted;
    int64_t channels;
    int64_t ahead; // from each pixel to one that is needed soon
} kn_winograd_input;

typedef struct kn_winograd_transforms {
    kn_energy (*input)(float *planes, const kn_planes *layout, const kn_winograd_input *from);
    void (*filter)(float *planes, const float *weights, const kn_filter_block *block,
                   const kn_filter_taps *taps);
    // Writes nothing, and returns false, if the weights were not finite.
    bool (*output)(float *dst, const kn_patch *patch, const float *planes, int64_t plane_step,
                   int64_t columns, const kn_finish *finish);
} kn_winograd_transforms;

typedef struct kn_winograd_form {
    const char *name; // null if this instruction set does without it
    int points, taps;
    kn_winograd_transforms by_axes[2];
} kn_winograd_form;

typedef struct kn_winograd_table {
    kn_winograd_form forms[KN_WINOGRAD_FORMS];
    // The sum of squares of each of `count` pixels.
    void (*energies)(float *sums, const float *src, int64_t step, int64_t count, int64_t channels);
} kn_winograd_table;

KN_DECLARE_KERNELS(kn_winograd)

#endif
