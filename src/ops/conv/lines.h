// A tile's outputs as lines along one axis, for the kernels of slide.h.
//
// Outputs a period apart read evenly spaced inputs with the same taps, whatever the stride and the
// dilation, and whether or not the layer is transposed. Taps a jump apart read neighbours among
// those inputs, and make a run.
#ifndef KN_OPS_CONV_LINES_H
#define KN_OPS_CONV_LINES_H

#include "kernels/slide.h"
#include "ops/conv/sliding.h"

// What a vector of columns costs: in cycles for each tap and each input, and in channels.
typedef struct kn_slide_costs {
    double tap, input, channels;
} kn_slide_costs;

// Sliding has bits of its own, so whether and how to slide is judged on this: one image, which for
// the depthwise layers that a graph may cut into strips has a height that follows from its width.
kn_geometry kn_judged_geometry(const kn_geometry *geometry);

// Along an axis, by an average output, which skips those in the padding.
double kn_taps_used(const kn_geometry *geometry, int a);

// The best axis for these lanes. The cycles are infinite if there is none.
kn_lines kn_choose_lines(const kn_geometry *geometry, const kn_slide_kernel *kernel,
                         kn_slide_lanes lanes, kn_slide_costs costs, int64_t vectors);
// Sets the plan's lines, and reserves their lists for its tiling.
void kn_plan_lines(kn_sliding_plan *plan, kn_lines lines);

// Whether src is read in place, and is larger than this many second caches.
bool kn_prefetches_source(const kn_sliding_plan *plan, int caches);

// From the work's source to its target. The caller fills in the lanes, the channels and the
// weights, whose tap_step is here from each tap of the kernel to the next. In a transposed layer,
// a row is the phase of the box's first column.
void kn_slide_tile(const kn_sliding_work *work, const kn_slide_kernel *kernel, kn_slide *slide);

#endif
