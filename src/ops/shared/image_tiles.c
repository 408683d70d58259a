#include "ops/shared/image_tiles.h"

#include "kernels/gemm.h"
#include "ops/shared/copy.h"

#include <math.h>

// An input box that has this many times more pixels than are read is not staged.
#define SPARSE 8

static void start_tiling(kn_tiling *tiling, const kn_geometry *geometry) {
    tiling->rank = 0;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const kn_axis *axis = &geometry->axes[a];
        kn_tiling_add(tiling, axis->output, geometry->transposed ? kn_min(axis->stride, 16) : 1);
    }
}

static int64_t granules_for(const kn_tiling *tiling, int64_t pixels) {
    for (int a = 0; a < KN_PLACE_AXES; a++)
        pixels /= tiling->axes[a].granule;
    return kn_max(pixels, 1);
}

void kn_tile_pixels(kn_tiling *tiling, const kn_geometry *geometry, int64_t pixels) {
    start_tiling(tiling, geometry);
    kn_tiling_limit(tiling, granules_for(tiling, pixels), NULL);
}

void kn_tile_pixels_with_halo(kn_tiling *tiling, const kn_geometry *geometry, int64_t pixels) {
    start_tiling(tiling, geometry);
    int64_t least[KN_PLACE_AXES];
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const kn_axis *axis = &geometry->axes[a];
        int64_t halo = kn_min(kn_max(kn_reach(axis) - axis->stride, 0), axis->output);
        least[a] = 4 * (geometry->transposed ? halo : kn_ceil_div(halo, axis->stride));
    }
    least[KN_WIDTH] = kn_max(least[KN_WIDTH], kn_min(pixels, 256));
    kn_tiling_limit(tiling, granules_for(tiling, pixels), least);
    kn_tiling_limit(tiling, granules_for(tiling, 8 * pixels), NULL);
}

int64_t kn_inputs_for(const kn_geometry *geometry, int axis, int64_t outputs) {
    const kn_axis *a = &geometry->axes[axis];
    return kn_min(a->input, geometry->transposed ? (outputs + kn_reach(a) - 2) / a->stride + 1
                                                 : kn_window_span(a, outputs));
}

bool kn_reads_sparsely(const kn_geometry *geometry, const kn_tiling *tiling) {
    int64_t sizes[KN_PLACE_AXES];
    double share = (double)kn_tiling_largest(tiling, sizes) * (double)kn_tap_count(geometry);
    for (int a = 0; a < KN_PLACE_AXES; a++)
        share /= (double)kn_inputs_for(geometry, a, sizes[a]);
    return share * SPARSE < 1;
}

double kn_staging_cycles(const kn_geometry *g) {
    double per_group = 0;
    if (!kn_is_channels_last(g->src_strides))
        per_group +=
            fmin(kn_input_pixels(g), SPARSE * kn_output_pixels(g) * (double)kn_tap_count(g)) *
            (double)g->in_channels;
    if (!kn_is_channels_last(g->dst_strides))
        per_group += kn_output_pixels(g) * (double)g->out_channels;
    return per_group * (double)g->groups * KN_TRANSPOSE_CYCLES;
}

int64_t kn_panels_per_group(const kn_geometry *geometry) {
    return kn_ceil_div(geometry->out_channels, kn_gemm()->panel_columns);
}
