// Any convolution as sums of small dense ones, which is what Winograd's transforms can do.
//
// Along each axis, a long or strided kernel is cut into *pieces*: a few taps that are a stride
// apart, on inputs a stride apart. A transposed layer is a dense one for each *phase* of its
// outputs, and all phases read the same inputs. A piece's taps fill some of the *slots* of the
// transform. An empty first or last slot makes a plane zero, and its product is skipped, so that a
// short piece costs no more than a transform of its own size would.
#ifndef KN_OPS_CONV_WINOGRAD_AXES_H
#define KN_OPS_CONV_WINOGRAD_AXES_H

#include "kernels/winograd.h"
#include "ops/shared/image_tiles.h"

#define KN_MOST_PIECES 16 // along an axis
#define KN_MOST_IN_ALL 64 // pieces, and phases

typedef struct kn_winograd_axis {
    kn_axis dense; // not transposed; its outputs are those of the first phase
    int64_t phases, pieces;
    int points, slots, side; // all 1 along an axis that is not transformed
    // If so, tap t of `dense` is, in phase p, tap p + lead - t * phases of the layer's `kernel`.
    bool is_transposed;
    int64_t kernel, lead;
} kn_winograd_axis;

typedef struct kn_winograd_shape {
    kn_winograd_axis axes[KN_PLACE_AXES];
    const kn_winograd_transforms *transforms;
    bool is_turned; // only the height is transformed, and the kernels take it for their row
    int planes;
    int64_t phases;
    int64_t copies; // of the transformed inputs: the pieces along the height and the width
    int64_t pieces; // along all axes
} kn_winograd_shape;

// Slot i holds tap `tap + i * stride` of the dense axis, if it is in [first, end).
typedef struct kn_slots {
    int64_t tap;
    int first, end;
} kn_slots;

typedef struct kn_tap_range {
    int64_t first, end;
} kn_tap_range;

// `form` counts from 1, as in a packing. Returns false if it does not apply.
bool kn_winograd_describe(kn_winograd_shape *shape, const kn_geometry *geometry, int form);

kn_slots kn_piece_slots(const kn_winograd_axis *x, int64_t piece);
// The taps of the dense axis that a phase has, and the slots that they fill.
kn_tap_range kn_phase_taps(const kn_winograd_axis *x, int64_t phase);
kn_slots kn_slots_within(const kn_winograd_axis *x, kn_slots slots, kn_tap_range taps);

// A bit for each point at which a filter with these slots may be other than zero.
static inline unsigned kn_points_of(const kn_winograd_axis *axis, kn_slots slots) {
    if (slots.first >= slots.end)
        return 0;
    return ((1U << (axis->points - (slots.end < axis->slots))) - 1) & (slots.first > 0 ? ~1U : ~0U);
}

// The same for planes, from the points of the rows and of the columns.
uint64_t kn_planes_of(const kn_winograd_shape *shape, kn_slots rows, kn_slots columns);

// How many of `outputs` adjacent outputs, from the first of a run of phases on, are in this phase.
static inline int64_t kn_outputs_in_phase(const kn_winograd_axis *axis, int64_t outputs,
                                          int64_t phase) {
    return axis->phases == 1 ? outputs : kn_ceil_div(outputs - phase, axis->phases);
}

// Taps along the depth then share the transforms of the slices, which must be adjacent for that.
static inline bool kn_shares_slices(const kn_winograd_shape *shape) {
    const kn_axis *depth = &shape->axes[KN_DEPTH].dense;
    return depth->kernel > 1 && depth->stride == 1;
}

// The kernels' name for the height or the width: 0 for rows, and 1 for columns.
static inline int kn_patch_axis(const kn_winograd_shape *shape, int axis) {
    return (axis - KN_HEIGHT) ^ shape->is_turned;
}

#endif
