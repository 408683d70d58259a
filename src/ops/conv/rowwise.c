// Convolution with vectors along the width and lines down the height, for very few output channels
// in a group. Padding is masked, so channels-first f32 tensors are read and written in place.
// Otherwise src is staged as planes: of f32, or of words of bytes or bf16.
#include "kernels/gemm.h"
#include "kernels/move.h"
#include "ops/conv/depthwise.h"

#include <math.h>

enum {
    MOST_OUT_CHANNELS = 16,
    MOST_SPAN = 1 << 30,
    CALL_CYCLES = 250,
    SLAB_FLOATS = 16384,
    MOST_STAGED_FLOATS = 1 << 22
};

// From one column's input to the next one's.
static int64_t row_stride(const kn_geometry *g) {
    return g->transposed ? 1 : g->axes[KN_WIDTH].stride;
}

// The phases of a transposed layer's row are computed apart, and then interleaved.
static int64_t row_phases(const kn_geometry *g) {
    return g->transposed ? g->axes[KN_WIDTH].stride : 1;
}

static kn_slide_lanes lanes_for(const kn_geometry *g) {
    return row_stride(g) == 1 ? KN_SLIDE_ROW : KN_SLIDE_ROW_BY_2;
}

static bool has_rows(const int64_t *strides, int64_t width) {
    return strides[KN_WIDTH] == 1 || width == 1;
}

static bool src_has_rows(const kn_geometry *g) {
    return has_rows(g->src_strides, g->axes[KN_WIDTH].input);
}

static bool reads_in_place(const kn_geometry *g, kilnn_type src_type) {
    return src_type == KILNN_F32 && src_has_rows(g);
}

// Converting and transposing at once would go a few channels at a time.
static bool stages_twice(const kn_geometry *g, kilnn_type src_type,
                         const kn_word_depthwise *words) {
    return words || (src_type != KILNN_F32 && !src_has_rows(g));
}

static kn_lines choose_lines(const kn_geometry *g, const kn_word_depthwise *words) {
    const kn_axis *width = &g->axes[KN_WIDTH];
    // Most loads straddle two cache lines.
    const kn_slide_costs costs = {0.53, 1.2 * (double)row_stride(g),
                                  (double)kn_input_words(g, words)};
    return kn_choose_lines(g, kn_slide_kernel_for(words), lanes_for(g), costs,
                           row_phases(g) *
                               kn_ceil_div(width->output, row_phases(g) * kn_gemm()->lanes) *
                               g->groups * g->out_channels);
}

// A transposition wants whole vectors of channels.
static int64_t least_groups(const kn_geometry *g) {
    const int64_t channels =
        kn_min(src_has_rows(g) ? 16 : g->in_channels,
               has_rows(g->dst_strides, g->axes[KN_WIDTH].output) ? 16 : g->out_channels);
    return kn_min(kn_ceil_div(16, channels), g->groups);
}

// Whole tiles of the kernel, in an image that leaves room in the second cache.
static void choose_tiling(kn_tiling *tiling, const kn_geometry *g, const kn_word_depthwise *words) {
    const int64_t granule = kn_gemm()->lanes * row_phases(g);
    int64_t floats = kn_input_words(g, words), least[KN_PLACE_AXES] = {1, 1, 1, 4 * granule};
    tiling->rank = 0;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        kn_tiling_add(tiling, g->axes[a].output, a == KN_WIDTH ? granule : 1);
        const int64_t stride = kn_min(g->axes[a].stride, 16), phases = g->transposed ? stride : 1;
        floats = g->transposed ? kn_ceil_div(floats, stride)
                               : kn_min(floats * stride, MOST_STAGED_FLOATS);
        if (a == KN_DEPTH || a == KN_HEIGHT)
            least[a] = kn_max(2 * (kn_reach(&g->axes[a]) - 1),
                              a == KN_HEIGHT ? phases * kn_slide_f32()->most_outputs : 1);
    }
    const int64_t pixels =
        kn_process.cpu.l2_bytes / 16 / ((floats + g->out_channels) * least_groups(g));
    kn_tiling_limit(tiling, kn_max(pixels / granule, 1), least);
}

// Of one staged channel.
static int64_t plane_floats(const kn_geometry *g, const int64_t *sizes) {
    int64_t floats = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        floats =
            kn_min(kn_saturating_mul(floats, kn_inputs_for(g, a, sizes[a])), KILNN_MAX_ELEMENTS);
    return kn_odd_pitch(floats);
}

static bool stages_too_much(const kn_geometry *g, const kn_tiling *tiling) {
    int64_t sizes[KN_PLACE_AXES];
    kn_tiling_largest(tiling, sizes);
    return kn_saturating_mul(plane_floats(g, sizes), g->in_channels * least_groups(g)) >=
           MOST_STAGED_FLOATS;
}

double kn_rowwise_cycles(const kn_geometry *g, kilnn_type src_type,
                         const kn_word_depthwise *words) {
    const kn_axis *width = &g->axes[KN_WIDTH];
    if (row_phases(g) > KN_MAX_INTERLEAVED ||
        row_stride(g) > kn_slide_kernel_for(words)->most_row_stride || g->in_channels == 0 ||
        g->out_channels > MOST_OUT_CHANNELS ||
        3 * width->output < row_phases(g) * kn_gemm()->lanes ||
        kn_window_span(width, width->output) > MOST_SPAN ||
        (words && g->groups > 1 && g->in_channels % words->depth != 0))
        return INFINITY;
    const int64_t in = g->groups * kn_input_words(g, words), out = g->groups * g->out_channels;
    double cycles = choose_lines(g, words).cycles + CALL_CYCLES;
    if (row_phases(g) > 1)
        cycles += CALL_CYCLES + 2 * KN_COPY_CYCLES * kn_output_pixels(g) * (double)out;
    if (!has_rows(g->dst_strides, width->output))
        cycles += CALL_CYCLES + kn_output_pixels(g) * (double)out * kn_plane_cycles(false, 16, out);
    // Narrow results are then encoded pixel by pixel.
    if (src_type != KILNN_F32 && out > KN_MAX_INTERLEAVED &&
        !has_rows(g->dst_strides, width->output))
        cycles += kn_output_pixels(g) * (4 + 0.5 * (double)out);
    if (reads_in_place(g, src_type))
        return cycles;
    kn_tiling tiling;
    int64_t sizes[KN_PLACE_AXES];
    choose_tiling(&tiling, g, words);
    if (stages_too_much(g, &tiling))
        return INFINITY;
    kn_tiling_largest(&tiling, sizes);
    const double floats = (double)plane_floats(g, sizes);
    // Converting to f32 is charged to all the methods alike.
    double moving = src_has_rows(g) && !words ? 0 : kn_plane_cycles(false, 16, in);
    if (words)
        moving += src_has_rows(g) ? KN_TRANSPOSE_CYCLES * words->depth : KN_COPY_CYCLES;
    return cycles + (double)kn_tiling_count(&tiling) * (CALL_CYCLES + floats * (double)in * moving);
}

static void lay_out_planes(kn_image *image, const kn_box *box) {
    kn_lay_out(image, NULL, box, 1);
    image->strides[KN_CHANNEL] = kn_odd_pitch(kn_volume(KN_PLACE_AXES, box->size));
}

// From the source, whose pixels are `count` words each.
static kn_image transpose_source(const kn_sliding_work *work, int64_t count) {
    const kn_sliding_plan *plan = work->plan;
    kn_image pixels, planes = {.elements = work->scratch + plan->at.products};
    kn_box box = work->input_box;
    box.size[KN_CHANNEL] = count;
    kn_lay_out(&pixels, NULL, &box, plan->staged_pitch * kn_type_bytes(plan->kernel_type) / 4);
    lay_out_planes(&planes, &box);
    if (kn_volume(KN_PLACE_AXES, box.size) > 0)
        kn_recode_box(KN_IMAGE_AXES, box.size, kn_plain(planes.data, KILNN_F32), planes.strides,
                      kn_plain(work->source.data, KILNN_F32), pixels.strides);
    return planes;
}

// Leaves the results as the work's target.
static void slide_phases(kn_sliding_work *work, const kn_slide_kernel *kernel,
                         const kn_slide *slide) {
    const int64_t phases = row_phases(&work->plan->geometry), width = work->box.size[KN_WIDTH];
    float *apart = (float *)(work->scratch + work->plan->at.dense);
    kn_sliding_work part = *work;
    part.box.size[KN_WIDTH] = kn_ceil_div(width, phases);
    lay_out_planes(&part.target, &part.box);
    for (int a = 0; a < KN_IMAGE_AXES; a++)
        work->target.strides[a] = a == KN_WIDTH ? 1 : phases * part.target.strides[a];
    const int64_t floats = slide->groups * slide->out_channels * part.target.strides[KN_CHANNEL];
    for (int64_t phase = 0; phase < kn_min(phases, width); phase++, part.box.start[KN_WIDTH]++) {
        kn_slide row = *slide;
        row.columns = kn_ceil_div(width - phase, phases);
        part.target.data = apart + phase * floats;
        kn_slide_tile(&part, kernel, &row);
        part.target.origin--;
    }
    kn_recode_box(2, (int64_t[]){floats, phases}, kn_plain(work->target.data, KILNN_F32),
                  (int64_t[]){phases, 1}, kn_plain(apart, KILNN_F32), (int64_t[]){1, floats});
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const kn_word_depthwise *words = kn_depthwise_kernel_of(plan);
    const int64_t slab = plan->unit_channels / g->out_channels, group = unit * slab,
                  groups = kn_min(slab, g->groups - group);
    const bool transposes = stages_twice(g, kn_src_type(plan), words);
    if (plan->staged_pitch && !transposes)
        lay_out_planes(&work->source, &work->input_box);
    if (!plan->tail.writes_dst)
        lay_out_planes(&work->target, &work->box);
    kn_open_source(work, group * g->in_channels, groups * g->in_channels);
    kn_open_target(work, group * g->out_channels);
    const kn_image staged = work->source;
    if (transposes)
        work->source = transpose_source(work, groups * kn_input_words(g, words));
    const kn_panel panel = kn_panel_at(work, group, 0);
    kn_slide slide = {.lanes = lanes_for(g),
                      .columns = work->box.size[KN_WIDTH],
                      .groups = groups,
                      .in_channels = kn_input_words(g, words),
                      .out_channels = g->out_channels,
                      .weights = panel.data,
                      .tap_step = panel.tap_step,
                      .channel_step = panel.channel_step,
                      .group_step = kn_panel_at(work, group + 1, 0).data - panel.data};
    if (row_phases(g) > 1)
        slide_phases(work, kn_slide_kernel_for(words), &slide);
    else
        kn_slide_tile(work, kn_slide_kernel_for(words), &slide);
    work->source = staged;
    kn_close_target(work, group * g->out_channels, groups * g->out_channels);
}

// For this many planes, each of `floats`.
static void reserve_source(kn_sliding_plan *plan, int64_t planes, int64_t floats) {
    const kn_word_depthwise *words = kn_depthwise_kernel_of(plan);
    const int64_t pitch = planes * (words ? words->depth : 1);
    int64_t *bytes = &plan->base.thread_bytes;
    if (stages_twice(&plan->geometry, kn_src_type(plan), words)) {
        kn_reserve_staged_source(plan, pitch, pitch);
        plan->at.products = kn_reserve(bytes, planes * floats, sizeof(float));
    } else if (!reads_in_place(&plan->geometry, kn_src_type(plan))) {
        plan->staged_pitch = 1;
        plan->at.staged = kn_reserve(bytes, planes * floats, sizeof(float));
    }
}

void kn_rowwise_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {NULL, do_unit, false};
    const kn_geometry *g = &plan->geometry, judged = kn_judged_geometry(g);
    const kn_word_depthwise *words = kn_depthwise_kernel_of(plan);
    int64_t sizes[KN_PLACE_AXES];
    choose_tiling(&plan->tiling, g, words);
    // The method was judged on one image, perhaps of another height.
    for (int a = KN_BATCH; a < KN_WIDTH && !reads_in_place(g, kn_src_type(plan)); a++)
        if (stages_too_much(g, &plan->tiling))
            plan->tiling.axes[a].parts = g->axes[a].output;
    kn_plan_lines(plan, choose_lines(&judged, words));
    const int64_t phases = row_phases(g), pixels = kn_tiling_largest(&plan->tiling, sizes),
                  outputs = phases * kn_odd_pitch(pixels / sizes[KN_WIDTH] *
                                                  kn_ceil_div(sizes[KN_WIDTH], phases)),
                  inputs = plane_floats(g, sizes), least = least_groups(g);
    const int64_t fitting =
                      SLAB_FLOATS / (inputs * kn_input_words(g, words) + outputs * g->out_channels),
                  slab = kn_clamp(fitting / least * least, least, g->groups);
    plan->units = kn_ceil_div(g->groups, slab);
    plan->unit_channels = slab * g->out_channels;
    reserve_source(plan, slab * kn_input_words(g, words), inputs);
    if (words)
        kn_refuse_addend(plan);
    kn_tail_fuse(&plan->tail, &plan->base, 1,
                 has_rows(g->dst_strides, g->axes[KN_WIDTH].output) && !plan->needs_tile &&
                     phases == 1);
    if (!plan->tail.writes_dst) {
        plan->at.tile =
            kn_reserve(&plan->base.thread_bytes, plan->unit_channels * outputs, sizeof(float));
        kn_tail_reserve(&plan->tail, &plan->base, plan->unit_channels * outputs);
    }
    if (phases > 1)
        plan->at.dense =
            kn_reserve(&plan->base.thread_bytes, plan->unit_channels * outputs, sizeof(float));
    plan->method = &method;
    plan->base.kernel = KN_NAME_BY_TYPE(plan, "rowwise");
}
