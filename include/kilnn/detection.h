// The operations of object detectors, as ONNX defines them. Boxes, scores and images are floats. No
// output overlaps another tensor.
#ifndef KILNN_DETECTION_H
#define KILNN_DETECTION_H

#include "plan.h"

KILNN_BEGIN_C

// For each image and class, goes through the boxes from the best score down, and keeps those whose
// intersection over union with every box kept so far is at most the threshold. Equal scores keep
// their order, and a NaN score is never kept.
//
// `selected` gets a row (image, class, box) for each, and `count` their number. Its other rows are
// left as they are. The shape function gives the room that it needs.
typedef struct kilnn_non_max_suppression_args {
    kilnn_tensor boxes;     // (images, boxes, 4): two opposite corners
    kilnn_tensor scores;    // (images, classes, boxes)
    kilnn_tensor selected;  // s64
    kilnn_tensor count;     // s64, of rank 0
    int64_t most_per_class; // has no default: 0 keeps none
    float iou_threshold;
    bool has_score_threshold; // only scores above it take part
    float score_threshold;
    bool centred; // a box is (x, y, width, height) of its centre instead
} kilnn_non_max_suppression_args;

KILNN_API kilnn_status kilnn_non_max_suppression(const kilnn_non_max_suppression_args *args);
KILNN_API kilnn_status kilnn_non_max_suppression_shape(const kilnn_non_max_suppression_args *args,
                                                       kilnn_list *shape);
KILNN_API kilnn_status kilnn_non_max_suppression_plan(const kilnn_non_max_suppression_args *args,
                                                      kilnn_plan **plan);

// Cuts each region into bins, and averages a grid of bilinear samples in each. Samples more than a
// pixel outside the image are 0. It is fastest with channels-last tensors. A coordinate that is not
// finite, or is beyond 2^20 once scaled, fails the run, as does an image index out of range.
typedef struct kilnn_roi_align_args {
    kilnn_tensor src;     // (images, channels, height, width)
    kilnn_tensor regions; // (regions, 4): x and y of the first corner, then of the second
    kilnn_tensor images;  // (regions), s32 or s64: the image of each
    kilnn_tensor dst;     // (regions, channels, size...)
    kilnn_list size;      // the bins along the height and the width
    float scale;          // from the regions' units to pixels; above 0
    int32_t samples;      // along each side of a bin, up to 1024; by default its size, rounded up
    // Whether pixels lie at half coordinates, which is torchvision's `aligned`. If not, a region is
    // at least one pixel wide and high.
    bool half_pixel;
    bool takes_maximum; // instead, of each sample's four weighted pixels
} kilnn_roi_align_args;

KILNN_API kilnn_status kilnn_roi_align(const kilnn_roi_align_args *args);
KILNN_API kilnn_status kilnn_roi_align_shape(const kilnn_roi_align_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_roi_align_plan(const kilnn_roi_align_args *args, kilnn_plan **plan);

KILNN_END_C

#endif
