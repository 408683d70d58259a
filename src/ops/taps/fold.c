// Tables of a bounded size for windows that slide along an axis of any length.
#include "ops/taps/plan.h"

enum {
    LONGEST_TILE = 4096 // along a folded axis
};

static kn_fold fold_axis(kn_axis *axis, bool is_backward) {
    const int64_t reach = (axis->kernel - 1) * axis->dilation + 1;
    // Beyond so many windows from either end, nothing depends on the padding.
    const int64_t margin = (reach + axis->before + axis->after) / axis->stride + 2;
    const int64_t written = is_backward ? axis->stride : 1;
    const int64_t kept = 2 * (margin + 1 + kn_ceil_div(LONGEST_TILE, written));
    if (axis->output / 2 <= kept)
        return (kn_fold){0};
    const int64_t repeats = axis->output - kept;
    axis->output = kept;
    axis->input -= repeats * axis->stride;
    return (kn_fold){margin * written, repeats, written, is_backward ? 1 : axis->stride};
}

void kn_fold_windows(kn_tap_problem *problem, kn_geometry *geometry) {
    for (int axis = 0; axis < KN_TAP_AXES; axis++)
        problem->folds[axis] = fold_axis(&geometry->axes[KN_DEPTH + axis], problem->is_backward);
}

int64_t kn_unfolded_size(const kn_tap_plan *plan, int axis) {
    if (axis < KN_DEPTH || axis > KN_WIDTH)
        return plan->sizes[axis];
    const kn_fold *fold = &plan->folds[axis - KN_DEPTH];
    return plan->sizes[axis] + fold->repeats * fold->written;
}

void kn_tile_unfolded(kn_tiling *tiling, const kn_tap_plan *plan, int axis, int64_t granule) {
    const int64_t size = kn_unfolded_size(plan, axis);
    kn_tiling_add(tiling, size, granule);
    if (size > plan->sizes[axis])
        tiling->axes[tiling->rank - 1].parts = kn_ceil_div(size, LONGEST_TILE);
}

int64_t kn_place_block(const kn_tap_plan *plan, const kn_box *box, kn_tap_block *block) {
    int64_t moved = 0;
    for (int axis = 0; axis < KN_TAP_AXES; axis++) {
        const kn_fold *fold = &plan->folds[axis];
        const int64_t start = box->start[KN_DEPTH + axis];
        const int64_t skipped =
            fold->repeats ? kn_clamp((start - fold->head) / fold->written, 0, fold->repeats) : 0;
        block->start[axis] = start - skipped * fold->written;
        block->size[axis] = box->size[KN_DEPTH + axis];
        moved += skipped * fold->read * plan->source.strides[KN_DEPTH + axis];
    }
    return moved;
}
