// The weight gradient with vectors along the width, for few channels or narrow groups: each weight
// is a dot product of two planes. With a stride, each phase of the columns is a plane of its own.
#include "kernels/correlate.h"
#include "kernels/gemm.h"
#include "ops/conv_backward/gradient.h"
#include "ops/shared/copy.h"

#include <math.h>

enum {
    MOST_CHANNELS = 64,
    MOST_ROWS = 1 << 16,
    MOST_PHASES = 8,
    MOST_STAGED_FLOATS = 1 << 21,
    BOX_PIXELS = 2048,
    ROW_CYCLES = 20 // of staging
};

static int64_t phase_count(const kn_geometry *g) {
    return kn_min(g->axes[KN_WIDTH].stride, kn_reach(&g->axes[KN_WIDTH]));
}

static bool stages_fine(const kn_geometry *g) {
    return g->src_strides[KN_WIDTH] != 1 || g->axes[KN_WIDTH].stride != 1 || kn_reads_padding(g);
}

// Transposing fewer channels than a vector has would waste its lanes.
static int64_t unit_groups(const kn_geometry *g) {
    if (!kn_is_channels_last(g->src_strides) && !kn_is_channels_last(g->dst_strides))
        return 1;
    return kn_min(g->groups,
                  kn_ceil_div(kn_gemm()->lanes, kn_min(g->in_channels, g->out_channels)));
}

// The fine pixels of one phase that a box reads.
static void phase_region(const kn_geometry *g, const kn_box *box, kn_box *region) {
    kn_window_region(g, box, region);
    region->size[KN_WIDTH] = kn_ceil_div(region->size[KN_WIDTH], g->axes[KN_WIDTH].stride);
}

// Rows begin on a vector, and planes do not share cache sets. Returns the floats of one plane.
static int64_t lay_out(const int64_t *sizes, int64_t *strides) {
    int64_t floats = kn_round_up(sizes[KN_WIDTH], kn_gemm()->lanes);
    strides[KN_WIDTH] = 1;
    for (int a = KN_HEIGHT; a >= 0; a--) {
        strides[a] = floats;
        floats = kn_saturating_mul(floats, sizes[a]);
    }
    return strides[KN_CHANNEL] = kn_saturating_add(floats, floats % 256 ? 0 : 16);
}

static kn_pixels stage_planes(const kn_gradient_work *work, int slot, kn_box region,
                              int64_t channel, int64_t count, int64_t phase) {
    const kn_gradient_plan *plan = work->plan;
    const bool is_fine = slot == KN_SLOT_FINE;
    int64_t strides[KN_IMAGE_AXES];
    const int64_t floats = lay_out(region.size, strides) * count;
    float *to = (float *)(work->scratch + (is_fine ? plan->at.fine : plan->at.coarse));
    region.start[KN_WIDTH] += phase;
    region.start[KN_CHANNEL] = channel;
    region.size[KN_CHANNEL] = count;
    return kn_stage_region(work, slot, &region, is_fine ? plan->geometry.axes[KN_WIDTH].stride : 1,
                           to + phase * floats, strides, floats);
}

// Gives the first phase. The others follow it, `count` planes each.
static kn_pixels open_fine(const kn_gradient_work *work, int64_t channel, int64_t count) {
    const kn_geometry *g = &work->plan->geometry;
    if (!work->plan->stages_fine)
        return kn_pixels_in_place(work, KN_SLOT_FINE, channel);
    kn_box region;
    phase_region(g, &work->box, &region);
    for (int64_t phase = 1; phase < phase_count(g); phase++)
        stage_planes(work, KN_SLOT_FINE, region, channel, count, phase);
    return stage_planes(work, KN_SLOT_FINE, region, channel, count, 0);
}

static const int64_t *list_taps(const kn_gradient_work *work, const kn_pixels *fine,
                                int64_t planes) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t stride = g->axes[KN_WIDTH].stride;
    int64_t *first = (int64_t *)(work->scratch + work->plan->at.state), *next = first;
    int64_t place[KN_PLACE_AXES] = {0};
    for (int64_t tap = 0, taps = kn_tap_count(g); tap < taps; tap++, kn_next_tap(g, place)) {
        const int64_t plane = place[KN_WIDTH] % stride * planes;
        const int64_t offset = place[KN_DEPTH] * fine->strides[KN_DEPTH] +
                               place[KN_HEIGHT] * fine->strides[KN_HEIGHT] +
                               place[KN_WIDTH] / stride;
        for (int64_t channel = 0; channel < g->in_channels; channel++)
            *next++ = offset + (plane + channel) * fine->strides[KN_CHANNEL];
    }
    return first;
}

static void add_unit(const kn_gradient_work *work, int64_t unit) {
    const kn_gradient_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const int64_t first = unit * plan->unit_groups, in = g->in_channels, out = g->out_channels;
    const int64_t groups = kn_min(plan->unit_groups, g->groups - first);
    const kn_pixels fine = open_fine(work, first * in, groups * in);
    const kn_pixels coarse =
        plan->stages_coarse
            ? stage_planes(work, KN_SLOT_COARSE, work->box, first * out, groups * out, 0)
            : kn_pixels_in_place(work, KN_SLOT_COARSE, first * out);
    kn_product product = {.rows = kn_tap_count(g) * in,
                          .columns = out,
                          .a_rows = {list_taps(work, &fine, groups * in), 0},
                          .c_rows = {NULL, kn_coarse_channels(g)}};
    kn_walk on_fine = kn_fine_walk(g, &fine, &work->box);
    kn_walk on_coarse = kn_coarse_walk(&coarse, &work->box);
    on_fine.steps[KN_WIDTH] = 1;
    kn_list_rows(work, work->box.size, &on_fine, &on_coarse, &product);
    product.b_step = coarse.strides[KN_CHANNEL];
    for (int64_t group = 0; group < groups; group++) {
        product.a = fine.data + group * in * fine.strides[KN_CHANNEL];
        product.b = coarse.data + group * out * coarse.strides[KN_CHANNEL];
        product.c = work->sums + (first + group) * out;
        product.finish.addend = work->adds ? product.c : NULL;
        kn_correlate()->dot_rows(&product);
    }
}

static void add_box(kn_gradient_work *work) {
    for (int64_t unit = work->first_unit; unit < work->end_unit; unit++)
        add_unit(work, unit);
}

static void choose_tiling(kn_tiling *tiling, const kn_geometry *g) {
    kn_tile_pixels_with_halo(tiling, g, BOX_PIXELS);
}

static int64_t fine_floats(const kn_geometry *g, const int64_t *sizes) {
    kn_box box = {0}, region;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        box.size[a] = sizes[a];
    phase_region(g, &box, &region);
    int64_t strides[KN_IMAGE_AXES];
    // A smaller box may have the gap between planes that this one lacks.
    return kn_saturating_mul(kn_saturating_add(lay_out(region.size, strides), 16),
                             phase_count(g) * unit_groups(g) * g->in_channels);
}

// Of staging. Transposing a few channels out of pixels that are apart wastes most lanes.
static double element_cycles(const int64_t *strides, int64_t stride, int64_t channels) {
    if (channels > 1 && kn_is_channels_last(strides))
        return stride > 1 || strides[KN_WIDTH] > channels ? fmax(8 / (double)channels, 0.5)
                                                          : KN_TRANSPOSE_CYCLES;
    return KN_TRANSPOSE_CYCLES * (stride > 1 || strides[KN_WIDTH] != 1 ? 1.8 : 1);
}

double kn_planar_gradient_cycles(const kn_geometry *g) {
    if (kn_max(g->in_channels, g->out_channels) > MOST_CHANNELS || phase_count(g) > MOST_PHASES ||
        kn_tap_count(g) > MOST_ROWS / g->in_channels)
        return INFINITY;
    kn_tiling tiling;
    int64_t sizes[KN_PLACE_AXES];
    choose_tiling(&tiling, g);
    const double box_pixels = (double)kn_tiling_largest(&tiling, sizes);
    if (fine_floats(g, sizes) > MOST_STAGED_FLOATS)
        return INFINITY;
    const double in = (double)g->in_channels, out = (double)g->out_channels;
    const double row_steps = (double)kn_ceil_div(sizes[KN_WIDTH], kn_gemm()->lanes) + 0.3;
    const double steps = box_pixels / (double)sizes[KN_WIDTH] * row_steps;
    // Most loads of the fine image straddle two cache lines.
    double per_row = steps * (out > 2 ? 0.65 * out : 1.6) + 6 * out;
    double cycles = per_row * (double)kn_round_up(kn_tap_count(g) * g->in_channels, 3) + 300;
    const double rows = box_pixels / (double)sizes[KN_WIDTH];
    if (stages_fine(g))
        cycles += in * (ROW_CYCLES * rows * (double)phase_count(g) +
                        (double)kn_padded_pixels(g, sizes) *
                            element_cycles(g->src_strides, g->axes[KN_WIDTH].stride,
                                           g->groups * g->in_channels));
    if (g->dst_strides[KN_WIDTH] != 1)
        cycles += box_pixels * out * element_cycles(g->dst_strides, 1, kn_coarse_channels(g));
    return (double)g->groups * kn_output_pixels(g) / box_pixels * cycles;
}

void kn_planar_gradient_plan(kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    plan->unit_groups = unit_groups(g);
    plan->units = kn_ceil_div(g->groups, plan->unit_groups);
    plan->sums_bias = false;
    choose_tiling(&plan->tiling, g);
    int64_t sizes[KN_PLACE_AXES], strides[KN_IMAGE_AXES], *bytes = &plan->base.thread_bytes;
    kn_gradient_cut(plan, sizes);
    plan->stages_fine = stages_fine(g) || kn_converts(plan, KN_SLOT_FINE);
    plan->stages_coarse = g->dst_strides[KN_WIDTH] != 1 || kn_converts(plan, KN_SLOT_COARSE);
    if (plan->stages_fine)
        plan->at.fine = kn_reserve(bytes, fine_floats(g, sizes), sizeof(float));
    if (plan->stages_coarse)
        plan->at.coarse =
            kn_reserve(bytes, (lay_out(sizes, strides) + 16) * plan->unit_groups * g->out_channels,
                       sizeof(float));
    plan->at.state = kn_reserve(bytes, kn_tap_count(g) * g->in_channels, sizeof(int64_t));
    plan->add_box = add_box;
    plan->base.kernel = "planar";
}
