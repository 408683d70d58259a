#include "ops/conv/winograd_axes.h"

enum {
    MOST_REACH = 256,
    MOST_PHASES = 16 // along an axis
};

// The inputs of all phases of an output lie within a kernel that is a little longer than each.
static void undo_transposition(kn_winograd_axis *x) {
    const kn_axis axis = x->dense;
    const int64_t first = kn_ceil_div(axis.before - axis.kernel + 1, axis.stride);
    const int64_t last = kn_floor_div(axis.before + axis.stride - 1, axis.stride);
    x->phases = axis.stride;
    x->lead = axis.before - first * axis.stride;
    x->dense = (kn_axis){
        axis.input, kn_ceil_div(axis.output, axis.stride), last - first + 1, 1, 1, -first, 0};
}

static bool describe_axis(kn_winograd_axis *x, const kn_axis *axis, bool is_transposed,
                          const kn_winograd_form *form) {
    const bool is_dilated = axis->dilation > 1;
    if (axis->stride > axis->kernel || kn_reach(axis) > MOST_REACH ||
        (is_dilated && (is_transposed || axis->stride > 1)))
        return false;
    *x = (kn_winograd_axis){.dense = *axis,
                            .phases = 1,
                            .points = 1,
                            .slots = 1,
                            .side = 1,
                            .is_transposed = is_transposed,
                            .kernel = axis->kernel};
    if (is_transposed)
        undo_transposition(x);
    if (form) {
        x->points = form->points;
        x->slots = form->taps;
        x->side = form->points - form->taps + 1;
    }
    x->pieces = kn_piece_count((kn_pieces){x->slots, x->dense.stride}, x->dense.kernel);
    return x->pieces <= KN_MOST_PIECES && x->phases <= MOST_PHASES;
}

bool kn_winograd_describe(kn_winograd_shape *shape, const kn_geometry *g, int form) {
    const kn_winograd_form *chosen = &kn_winograd()->forms[form - 1];
    const kn_winograd_axis *x = shape->axes;
    int transformed = 0;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const kn_axis *axis = &g->axes[a];
        const bool is_transformed = a >= KN_HEIGHT && axis->kernel > axis->stride;
        transformed += is_transformed;
        if (!describe_axis(&shape->axes[a], axis, g->transposed, is_transformed ? chosen : NULL))
            return false;
    }
    if (!transformed || !chosen->name || g->in_channels == 0)
        return false;
    shape->transforms = &chosen->by_axes[transformed - 1];
    shape->is_turned = x[KN_WIDTH].points == 1;
    shape->planes = x[KN_HEIGHT].points * x[KN_WIDTH].points;
    shape->phases = x[KN_DEPTH].phases * x[KN_HEIGHT].phases * x[KN_WIDTH].phases;
    shape->copies = x[KN_HEIGHT].pieces * x[KN_WIDTH].pieces;
    shape->pieces = x[KN_DEPTH].pieces * shape->copies;
    return shape->pieces <= KN_MOST_IN_ALL && shape->phases <= KN_MOST_IN_ALL;
}

kn_slots kn_piece_slots(const kn_winograd_axis *x, int64_t piece) {
    const int64_t stride = x->dense.stride;
    const int64_t tap = piece % stride + piece / stride * x->slots * stride;
    const int count = (int)kn_min(x->slots, kn_ceil_div(x->dense.kernel - tap, stride));
    const int first = count <= x->slots - 2; // which empties both ends
    return (kn_slots){tap - first * stride, first, first + count};
}

kn_tap_range kn_phase_taps(const kn_winograd_axis *x, int64_t phase) {
    if (x->phases == 1)
        return (kn_tap_range){0, x->dense.kernel};
    return (kn_tap_range){kn_ceil_div(phase + x->lead - x->kernel + 1, x->phases),
                          (phase + x->lead) / x->phases + 1};
}

kn_slots kn_slots_within(const kn_winograd_axis *x, kn_slots slots, kn_tap_range taps) {
    if (x->phases == 1)
        return slots;
    return (kn_slots){slots.tap, (int)kn_clamp(taps.first - slots.tap, slots.first, slots.end),
                      (int)kn_clamp(taps.end - slots.tap, slots.first, slots.end)};
}

uint64_t kn_planes_of(const kn_winograd_shape *shape, kn_slots rows, kn_slots columns) {
    const kn_winograd_axis *height = &shape->axes[KN_HEIGHT], *width = &shape->axes[KN_WIDTH];
    const uint64_t in_column = kn_points_of(height, rows);
    const unsigned in_row = kn_points_of(width, columns);
    uint64_t planes = 0;
    for (int column = 0; column < width->points; column++)
        planes |= (in_row >> column & 1) * in_column << column * height->points;
    return planes;
}
