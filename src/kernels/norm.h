// Sums over a tile of channels by positions, and affine maps of it.
#ifndef KN_KERNELS_NORM_H
#define KN_KERNELS_NORM_H

#include "kernels/product.h"

// The most channels in a tile, and the most rows if those are positions.
#define KN_NORM_CHANNELS 1024
#define KN_NORM_ROWS 512

// Rows of adjacent values, `step` elements apart. They have the type of the kernel.
typedef struct kn_sheet {
    void *data;
    int64_t step;
} kn_sheet;

typedef struct kn_norm_tile {
    int64_t rows, columns;
    bool channels_are_rows;
    bool prefetches_out;                         // while summing along rows
    kn_sheet x, grad, out;                       // out may be x or grad
    const float *centre, *gain, *offset, *slope; // by channel
    const float *scale, *shift;                  // by position; optional
    kn_finish finish;                            // without a bias
} kn_norm_tile;

// Arrays with a value for each of `count` channels.
typedef struct kn_norm_channels {
    int64_t count;
    double *first, *second; // the sums that a kernel below leaves
    float *centre;          // the mean, rounded
    float *variance, *inverse_deviation;
    float *gain, *offset, *slope;
} kn_norm_channels;

typedef struct kn_norm_tiles {
    // Takes the tile into each channel's mean and sum of squared deviations, which so far are those
    // of `seen` values. If not `centred`, the mean is held at 0.
    void (*add_moments)(const kn_norm_tile *tile, bool centred, int64_t seen, double *mean,
                        double *squares);
    // By channel, first += grad * scale and second += grad * scale * (x - centre).
    void (*add_channel_sums)(const kn_norm_tile *tile, double *first, double *second);
    // By position, first += grad and second += grad * (x - centre) * weights[channel].
    void (*add_position_sums)(const kn_norm_tile *tile, const float *weights, float *first,
                              float *second);
    // out = finish(((x - centre) * gain + offset) * scale + shift)
    void (*normalize)(const kn_norm_tile *tile);
    // out = grad * scale * gain + (x - centre) * slope + offset
    void (*backpropagate)(const kn_norm_tile *tile);
    // out = x <= 0 ? 0 : grad
    void (*gate)(const kn_norm_tile *tile);
} kn_norm_tiles;

typedef kn_norm_tiles kn_norm_bf16_table;

typedef struct kn_norm_kernels_table {
    kn_norm_tiles tiles; // of f32
    int longest_row;     // whose f32 sums stay accurate

    // From the moments of `values` values: centre, variance, and as offset what the centre lacks.
    void (*settle_moments)(const kn_norm_channels *channels, int64_t values);
    void (*invert_deviation)(const kn_norm_channels *channels, float epsilon);
    // Sets gain, and turns that offset into normalize's. Both arrays are optional.
    void (*settle_map)(const kn_norm_channels *channels, const float *scale, const float *shift);
    // From the channel sums over `values` values: backpropagate's slope and offset.
    void (*settle_gradient)(const kn_norm_channels *channels, bool centred, int64_t values);
} kn_norm_kernels_table;

KN_DECLARE_KERNELS(kn_norm_kernels)
KN_DECLARE_BF16_KERNELS(kn_norm_bf16)

#endif
