// What sliding costs along each axis, and so which lines to take.
#include "kernels/gemm.h"
#include "ops/conv/lines.h"

#include <math.h>

enum {
    MOST_TAPS = 1 << 16,
    TALL = 64,
    WIDEST_SQUARE = 1 << 12,
    LINE_CYCLES = 10,
    TILE_CYCLES = 20,
    RUN_CYCLES = 15,
    PASS_CYCLES = 2,
    SUM_LATENCY = 3
};

kn_geometry kn_judged_geometry(const kn_geometry *g) {
    kn_geometry judged = kn_one_image(g);
    kn_axis *height = &judged.axes[KN_HEIGHT];
    const kn_axis *width = &g->axes[KN_WIDTH];
    // A graph's last stage may write in any order, and its first may read in any.
    const bool may_be_stage =
        kn_is_channels_last(g->src_strides) || kn_is_channels_last(g->dst_strides);
    if (g->spatial_rank != 2 || g->transposed || g->groups == 1 || g->in_channels != 1 ||
        g->out_channels != 1 || !may_be_stage)
        return judged;
    const bool is_square = width->kernel > 1 && width->output <= WIDEST_SQUARE;
    height->output = height->kernel == 1 ? 1 : is_square ? width->output : TALL;
    height->before =
        width->kernel == height->kernel ? kn_min(width->before, kn_reach(height) / 2) : 0;
    height->input = kn_max(kn_window_span(height, height->output) - 2 * height->before, 1);
    return judged;
}

// `common` is a multiple of the stride. Taps make runs if it is one of the dilation too.
static kn_lines lines_along(const kn_geometry *g, int a, int64_t common) {
    const kn_axis *axis = &g->axes[a];
    const int64_t jump = common % axis->dilation ? axis->kernel : common / axis->dilation,
                  strides = common / axis->stride;
    return g->transposed ? (kn_lines){a, common, strides, -kn_min(jump, axis->kernel), 0}
                         : (kn_lines){a, strides, common, kn_min(jump, axis->kernel), 0};
}

double kn_taps_used(const kn_geometry *g, int a) {
    const kn_axis *axis = &g->axes[a];
    if (axis->kernel == 1 || g->transposed)
        return (double)axis->kernel / (double)(g->transposed ? axis->stride : 1);
    const double before = (double)kn_max(axis->before, 0),
                 skipped = before * (before / (double)axis->dilation + 1) /
                           (double)(axis->output * axis->stride);
    return fmax(fmin((double)axis->kernel - skipped, (double)axis->input / (double)axis->dilation),
                1);
}

static double line_cycles(const kn_geometry *g, const kn_lines *l, const kn_slide_kernel *kernel,
                          bool has_rows, kn_slide_costs costs, int64_t vectors) {
    const kn_axis *axis = &g->axes[l->axis], *width = &g->axes[KN_WIDTH];
    const int64_t length = kn_ceil_div(axis->output, l->period),
                  tiles = kn_ceil_div(length, kernel->most_outputs),
                  joined = kn_ceil_div(axis->kernel, kn_abs(l->jump));
    const double taps = (double)joined / (double)kn_ceil_div(joined, kernel->most_taps),
                 runs = (double)axis->kernel / (double)(g->transposed ? axis->stride : 1) / taps;
    // A single row is cut into tiles itself, except at its ends.
    const double across = has_rows && length == 1 && axis->kernel == 1
                              ? (double)kn_ceil_div(width->output, kn_gemm()->lanes)
                              : 1,
                 together = fmax(across / (2 + across / kernel->most_outputs), 1),
                 outputs = together * (double)length / (double)tiles;
    double passes = costs.channels;
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++)
        passes *= a == l->axis                                  ? 1
                  : has_rows && a == KN_WIDTH && !g->transposed ? (double)width->kernel
                                                                : kn_taps_used(g, a);
    const double inputs = fmin(outputs + taps - 1,
                               together * (double)axis->input / (double)(l->input_step * tiles) +
                                   (tiles > 1) * taps),
                 pass = fmax(fmax(costs.tap * taps * (outputs + inputs) / 2, costs.input * inputs),
                             SUM_LATENCY * taps);
    const double tile = runs * (passes * (pass + PASS_CYCLES) + RUN_CYCLES) + TILE_CYCLES + outputs;
    return (double)kn_min(l->period, axis->output) *
           ((double)(tiles * vectors) * tile / together + LINE_CYCLES);
}

kn_lines kn_choose_lines(const kn_geometry *g, const kn_slide_kernel *kernel, kn_slide_lanes lanes,
                         kn_slide_costs costs, int64_t vectors) {
    kn_lines best = {.cycles = INFINITY};
    if (kn_tap_count(g) > MOST_TAPS)
        return best;
    const int last = kn_slides_rows(lanes) ? KN_HEIGHT : KN_WIDTH;
    const double places =
        kn_output_pixels(g) / (double)(kn_slides_rows(lanes) ? g->axes[KN_WIDTH].output : 1);
    for (int a = last; a >= KN_DEPTH; a--) {
        const kn_axis *axis = &g->axes[a];
        if (a < last && axis->kernel <= g->axes[last].kernel &&
            kn_min(axis->output, kernel->most_outputs) <= g->axes[last].output)
            continue;
        const int64_t multiples[] = {1, axis->dilation / kn_gcd(axis->stride, axis->dilation)};
        // A 3x3 kernel's taps keep their order, whichever kernel runs it.
        const bool stays_whole = lanes == KN_SLIDE_CHANNELS && axis->kernel == 3 &&
                                 g->axes[KN_HEIGHT].kernel == 3 && g->axes[KN_DEPTH].kernel == 1 &&
                                 axis->output >= 2 * axis->dilation - 1;
        for (int i = stays_whole || multiples[1] == 1; i < 1 + (multiples[1] <= axis->output);
             i++) {
            kn_lines lines = lines_along(g, a, multiples[i] * axis->stride);
            // Along the last axis, memory is used in order.
            lines.cycles = line_cycles(g, &lines, kernel, kn_slides_rows(lanes), costs, vectors) *
                           places / (double)axis->output * (a < last ? 1.2 : 1);
            best = lines.cycles < best.cycles ? lines : best;
        }
    }
    return best;
}
