// The inner loops of top-k, non-maximum suppression and RoIAlign.
#ifndef KN_KERNELS_DETECTION_H
#define KN_KERNELS_DETECTION_H

#include "base/tensor.h"
#include "kernels/table.h"

// A box's least and greatest coordinate along each axis, and its area.
enum {
    KN_LOW,
    KN_HIGH = 2,
    KN_AREA = 4,
    KN_BOX_VALUES
};

// A pixel's offset and weight.
typedef struct kn_weighted {
    int64_t offset;
    float weight;
} kn_weighted;

typedef struct kn_detection_table {
    // How many of the first values are numbers that are not above `bar`, or not below it. It may
    // count too few.
    int64_t (*skip_losers)(const float *values, int64_t count, float bar, bool below);
    // Whether `box` overlaps any of the others by more than the threshold. Value v of box i is
    // others[v * pitch + i].
    bool (*is_suppressed)(const float *box, const float *others, int64_t pitch, int64_t count,
                          float threshold);
    // Adds each weighted pixel to `results`, or takes the maximum with it. The type is a float.
    void (*add_pixels)(float *results, int64_t channels, const void *src, kilnn_type type,
                       int64_t channel_step, const kn_weighted *pixels, int64_t count,
                       bool takes_maximum);
} kn_detection_table;

KN_DECLARE_KERNELS(kn_detection)

#endif
