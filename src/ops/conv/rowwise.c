// Convolution with vectors along the width and lines down the height, for very few output channels
// in a group. Padding is masked, so channels-first f32 tensors are read and written in place.
#include "kernels/gemm.h"
#include "ops/conv/lines.h"
#include "ops/conv/methods.h"

#include <math.h>

enum {
    MOST_OUT_CHANNELS = 16,
    MOST_SPAN = 1 << 30,
    SLAB_FLOATS = 8192,
    MOST_STAGED_FLOATS = 1 << 22
};

static kn_slide_lanes lanes_for(const kn_geometry *g) {
    return g->axes[KN_WIDTH].stride == 1 ? KN_SLIDE_ROW : KN_SLIDE_ROW_BY_2;
}

static bool has_rows(const int64_t *strides, int64_t width) {
    return strides[KN_WIDTH] == 1 || width == 1;
}

static bool stages(const kn_geometry *g, kilnn_type src_type) {
    return src_type != KILNN_F32 || !has_rows(g->src_strides, g->axes[KN_WIDTH].input);
}

static kn_lines choose_lines(const kn_geometry *g) {
    const kn_axis *width = &g->axes[KN_WIDTH];
    // Most loads straddle two cache lines.
    const kn_slide_costs costs = {0.55, 1.2 * (double)width->stride, (double)g->in_channels};
    return kn_choose_lines(g, kn_slide_f32(), lanes_for(g), costs,
                           kn_ceil_div(width->output, kn_gemm()->lanes) * g->groups *
                               g->out_channels);
}

// A transposition wants whole vectors of channels.
static int64_t least_groups(const kn_geometry *g) {
    const int64_t width = g->axes[KN_WIDTH].output,
                  channels = !has_rows(g->src_strides, width) ? g->in_channels : 16;
    return kn_min(kn_ceil_div(16, has_rows(g->dst_strides, width)
                                      ? channels
                                      : kn_min(channels, g->out_channels)),
                  g->groups);
}

// Whole tiles of the kernel, in an image that leaves room in the second cache.
static void choose_tiling(kn_tiling *tiling, const kn_geometry *g) {
    const int64_t lanes = kn_gemm()->lanes;
    int64_t floats = g->in_channels, least[KN_PLACE_AXES] = {1, 1, 1, 4 * lanes};
    tiling->rank = 0;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        kn_tiling_add(tiling, g->axes[a].output, a == KN_WIDTH ? lanes : 1);
        floats = kn_min(floats * kn_min(g->axes[a].stride, 16), MOST_STAGED_FLOATS);
        if (a == KN_DEPTH || a == KN_HEIGHT)
            least[a] = kn_max(2 * (kn_reach(&g->axes[a]) - 1),
                              a == KN_HEIGHT ? kn_slide_f32()->most_outputs : 1);
    }
    const int64_t pixels =
        kn_process.cpu.l2_bytes / 16 / ((floats + g->out_channels) * least_groups(g));
    kn_tiling_limit(tiling, kn_max(pixels / lanes, 1), least);
}

// Of one staged channel.
static int64_t plane_floats(const kn_geometry *g, const int64_t *sizes) {
    int64_t floats = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        floats =
            kn_min(kn_saturating_mul(floats, kn_inputs_for(g, a, sizes[a])), MOST_STAGED_FLOATS);
    return kn_odd_pitch(floats);
}

double kn_rowwise_cycles(const kn_geometry *g, kilnn_type src_type) {
    const kn_axis *width = &g->axes[KN_WIDTH];
    if (!kn_slide_f32()->has_rows || g->transposed || width->stride > 2 || g->in_channels == 0 ||
        g->out_channels > MOST_OUT_CHANNELS || 3 * width->output < kn_gemm()->lanes ||
        kn_window_span(width, width->output) > MOST_SPAN)
        return INFINITY;
    const int64_t in = g->groups * g->in_channels, out = g->groups * g->out_channels;
    double cycles = choose_lines(g).cycles;
    if (!has_rows(g->dst_strides, width->output))
        cycles += kn_output_pixels(g) * (double)out * kn_plane_cycles(g->dst_strides, 16, out);
    if (!stages(g, src_type))
        return cycles;
    kn_tiling tiling;
    int64_t sizes[KN_PLACE_AXES];
    choose_tiling(&tiling, g);
    kn_tiling_largest(&tiling, sizes);
    const double floats = (double)plane_floats(g, sizes) * (double)g->in_channels;
    if (floats * (double)least_groups(g) >= MOST_STAGED_FLOATS)
        return INFINITY;
    // Converting is charged to all the methods alike.
    return cycles + (has_rows(g->src_strides, width->input)
                         ? 0
                         : (double)(kn_tiling_count(&tiling) * g->groups) * floats *
                               kn_plane_cycles(g->src_strides, 16, in));
}

static void lay_out_planes(kn_image *image, const kn_box *box) {
    kn_lay_out(image, NULL, box, 1);
    image->strides[KN_CHANNEL] = kn_odd_pitch(kn_volume(KN_PLACE_AXES, box->size));
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const int64_t slab = plan->unit_channels / g->out_channels, group = unit * slab,
                  groups = kn_min(slab, g->groups - group);
    if (plan->staged_pitch)
        lay_out_planes(&work->source, &work->input_box);
    if (!plan->tail.writes_dst)
        lay_out_planes(&work->target, &work->box);
    kn_open_source(work, group * g->in_channels, groups * g->in_channels);
    kn_open_target(work, group * g->out_channels);
    const kn_panel panel = kn_panel_at(work, group, 0);
    kn_slide_tile(work, kn_slide_f32(),
                  &(kn_slide){.lanes = lanes_for(g),
                              .columns = work->box.size[KN_WIDTH],
                              .groups = groups,
                              .in_channels = g->in_channels,
                              .out_channels = g->out_channels,
                              .weights = panel.data,
                              .tap_step = panel.tap_step,
                              .channel_step = panel.channel_step,
                              .group_step = kn_panel_at(work, group + 1, 0).data - panel.data});
    kn_close_target(work, group * g->out_channels, groups * g->out_channels);
}

void kn_rowwise_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {NULL, do_unit, false};
    const kn_geometry *g = &plan->geometry, judged = kn_judged_geometry(g);
    int64_t sizes[KN_PLACE_AXES], *bytes = &plan->base.thread_bytes;
    choose_tiling(&plan->tiling, g);
    kn_plan_lines(plan, choose_lines(&judged));
    const int64_t outputs = kn_odd_pitch(kn_tiling_largest(&plan->tiling, sizes)),
                  inputs = plane_floats(g, sizes), least = least_groups(g);
    const int64_t fitting = SLAB_FLOATS / (inputs * g->in_channels + outputs * g->out_channels),
                  slab = kn_clamp(fitting / least * least, least, g->groups);
    plan->units = kn_ceil_div(g->groups, slab);
    plan->unit_channels = slab * g->out_channels;
    if (stages(g, kn_src_type(plan))) {
        plan->staged_pitch = 1;
        plan->at.staged = kn_reserve(bytes, slab * g->in_channels * inputs, sizeof(float));
    }
    kn_tail_fuse(&plan->tail, &plan->base, 1, has_rows(g->dst_strides, g->axes[KN_WIDTH].output));
    if (!plan->tail.writes_dst) {
        plan->at.tile = kn_reserve(bytes, plan->unit_channels * outputs, sizeof(float));
        kn_tail_reserve(&plan->tail, &plan->base, plan->unit_channels * outputs);
    }
    plan->method = &method;
    plan->base.kernel = "rowwise";
}
