// The weight gradient of a depthwise convolution, with vectors along the channels. The kernel is
// cut into blocks of taps whose sums fit in registers, and each block makes a pass over the box.
#include "kernels/correlate_taps.h"
#include "kernels/gemm.h"
#include "ops/conv_backward/gradient.h"
#include "ops/shared/copy.h"

#include <math.h>

enum {
    UNIT_CHANNELS = 32,
    LEAST_PIXELS = 64,
    MOST_PIXELS = 1024,
    MOST_BIAS_RUN = 128
};

// Per pixel and vector of channels.
static double shape_cycles(const kn_geometry *g, const kn_tap_shape *shape) {
    const kn_axis *width = &g->axes[KN_WIDTH];
    if (shape->shift < shape->columns && width->stride != shape->shift * width->dilation)
        return INFINITY;
    double passes = (double)g->axes[KN_DEPTH].kernel *
                    (double)kn_ceil_div(g->axes[KN_HEIGHT].kernel, shape->rows) *
                    (double)kn_ceil_div(width->kernel, shape->columns);
    return passes * (0.4 * shape->rows * (shape->columns + shape->shift) + 0.5);
}

static const kn_tap_shape *best_shape(const kn_geometry *g, kilnn_type type) {
    const kn_tap_shape *shapes = kn_correlate_taps()->shapes, *best = shapes;
    for (int i = 1; i < KN_TAP_SHAPES; i++)
        if ((type != KILNN_S16 || kn_is_in(type, shapes[i].types)) &&
            shape_cycles(g, &shapes[i]) < shape_cycles(g, best))
            best = &shapes[i];
    return best;
}

// Lists the box's rows for a block of taps that begins at this depth and height in the kernel.
static void list_lines(const kn_gradient_work *work, const kn_pixels *fine, const kn_pixels *coarse,
                       int64_t depth_tap, int64_t height_tap, kn_tap_block *block) {
    const kn_axis *depth = &work->plan->geometry.axes[KN_DEPTH], *height = depth + 1;
    const int64_t *start = work->box.start, *size = work->box.size;
    kn_line *first = (kn_line *)(work->scratch + work->plan->at.state), *line = first;
    for (int64_t slice = 0; slice < size[KN_BATCH] * size[KN_DEPTH]; slice++) {
        int64_t at[] = {start[KN_BATCH] + slice / size[KN_DEPTH],
                        start[KN_DEPTH] + slice % size[KN_DEPTH], 0, start[KN_WIDTH]};
        int64_t under[] = {
            at[KN_BATCH],
            at[KN_DEPTH] * depth->stride - depth->before + depth_tap * depth->dilation, 0, 0};
        if (under[KN_DEPTH] < 0 || under[KN_DEPTH] >= depth->input)
            continue;
        const int64_t coarse_slice = coarse->origin + kn_place_offset(at, coarse->strides);
        const int64_t fine_slice = fine->origin + kn_place_offset(under, fine->strides);
        for (int64_t h = start[KN_HEIGHT]; h < start[KN_HEIGHT] + size[KN_HEIGHT]; h++, line++) {
            line->coarse = coarse_slice + h * coarse->strides[KN_HEIGHT];
            for (int r = 0; r < KN_MOST_TAP_ROWS; r++) {
                int64_t y =
                    h * height->stride - height->before + (height_tap + r) * height->dilation;
                bool exists = r < block->rows && y >= 0 && y < height->input;
                line->fine[r] = exists ? fine_slice + y * fine->strides[KN_HEIGHT] : KN_NO_ROW;
            }
        }
    }
    block->lines = first;
    block->line_count = line - first;
}

// Of both images, for each coarse pixel.
static double pixel_bytes(const kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    return (1 + kn_input_pixels(g) / kn_output_pixels(g)) *
           (double)(g->groups * kn_type_bytes(plan->pixel_type));
}

// Whether the images are too large for the caches. The hardware does not prefetch a walk over one
// vector of each pixel, but in dense images the next box follows this one.
static bool streams(const kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    return g->src_strides[KN_WIDTH] == g->groups && g->dst_strides[KN_WIDTH] == g->groups &&
           kn_output_pixels(g) * pixel_bytes(plan) > (double)(8 * kn_process.cpu.l2_bytes);
}

// `limits` are the image's sizes, for a box that may reach into the padding.
static uintptr_t end_of(const kn_pixels *image, kilnn_type type, const kn_box *box,
                        const kn_axis *limits) {
    int64_t offset = image->strides[KN_WIDTH];
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        int64_t end = box->start[a] + box->size[a];
        offset += ((limits ? kn_clamp(end, 1, limits[a].input) : end) - 1) * image->strides[a];
    }
    return (uintptr_t)image->elements + (uintptr_t)(offset * kn_type_bytes(type));
}

// The first pass alone prefetches and sums the bias.
static void make_passes(const kn_gradient_work *work, const kn_pixels *fine,
                        const kn_pixels *coarse, kn_tap_block block) {
    const kn_geometry *g = &work->plan->geometry;
    const kn_axis *height = &g->axes[KN_HEIGHT], *width = &g->axes[KN_WIDTH];
    const kn_tap_shape *shape = best_shape(g, block.type);
    const int64_t first_column = block.first_column;
    float *sums = block.sums;
    for (int64_t d = 0; d < g->axes[KN_DEPTH].kernel; d++) {
        for (int64_t h = 0; h < height->kernel; h += shape->rows) {
            block.rows = (int)kn_min(shape->rows, height->kernel - h);
            list_lines(work, fine, coarse, d, h, &block);
            for (int64_t w = 0; w < width->kernel; w += shape->columns) {
                block.columns = (int)kn_min(shape->columns, width->kernel - w);
                block.first_column = first_column + w * width->dilation;
                block.sums = sums + ((d * height->kernel + h) * width->kernel + w) * g->groups;
                (block.type == KILNN_F32 ? shape->add : shape->add_narrow)(&block);
                block.coarse_sums = NULL;
                block.fine_pace = 0;
            }
        }
    }
}

static void add_channels(const kn_gradient_work *work, int64_t channel, int64_t count) {
    const kn_geometry *g = &work->plan->geometry;
    const kn_axis *width = &g->axes[KN_WIDTH];
    const kn_pixels fine = kn_open_pixels(work, KN_SLOT_FINE, channel, count);
    const kn_pixels coarse = kn_open_pixels(work, KN_SLOT_COARSE, channel, count);
    kn_box region;
    kn_window_region(g, &work->box, &region);
    kn_tap_block block = {
        .type = work->plan->pixel_type,
        .fine = fine.elements,
        .coarse = coarse.elements,
        .channels = count,
        .pixels = work->box.size[KN_WIDTH],
        .fine_step = fine.strides[KN_WIDTH],
        .coarse_step = coarse.strides[KN_WIDTH],
        .first_column = region.start[KN_WIDTH],
        .end_column = kn_clamp(region.start[KN_WIDTH] + region.size[KN_WIDTH], 0, width->input),
        .stride = width->stride,
        .dilation = width->dilation,
        .sums = work->sums + channel,
        .sum_steps = {width->kernel * g->groups, g->groups},
        .adds = work->adds};
    if (count == g->groups && !work->plan->stages_fine && !work->plan->stages_coarse &&
        streams(work->plan)) {
        block.next_coarse = end_of(&coarse, block.type, &work->box, NULL);
        block.next_fine = end_of(&fine, block.type, &region, g->axes);
        block.fine_pace = (int)kn_min(g->axes[KN_HEIGHT].stride * width->stride, 4);
    }
    // The kernel sums the bias if it sees every line, and they are too short to lose accuracy.
    if (work->plan->sums_bias && block.pixels <= MOST_BIAS_RUN && region.start[KN_DEPTH] >= 0 &&
        region.start[KN_DEPTH] + region.size[KN_DEPTH] <= g->axes[KN_DEPTH].input)
        block.coarse_sums = work->bias_sums + channel;
    make_passes(work, &fine, &coarse, block);
    if (!block.coarse_sums)
        kn_add_to_bias(work, &coarse, channel, count);
}

static void add_box(kn_gradient_work *work) {
    const kn_gradient_plan *plan = work->plan;
    const int64_t end = kn_min(work->end_unit * UNIT_CHANNELS, plan->geometry.groups);
    const int64_t step = plan->stages_fine || plan->stages_coarse ? UNIT_CHANNELS : end;
    for (int64_t channel = work->first_unit * UNIT_CHANNELS; channel < end; channel += step)
        add_channels(work, channel, kn_min(step, end - channel));
}

double kn_depthwise_gradient_cycles(const kn_geometry *g, kilnn_type type) {
    if (g->in_channels != 1 || g->out_channels != 1)
        return INFINITY;
    double vectors = (double)kn_ceil_div(g->groups, kn_gemm()->lanes);
    double reading = 1.2 * (kn_input_pixels(g) + kn_output_pixels(g));
    return vectors * (kn_output_pixels(g) * shape_cycles(g, best_shape(g, type)) + reading) +
           kn_staging_cycles(g);
}

// Floats that must be transposed are better converted on the way.
static bool reads_as_it_is(const kn_gradient_plan *plan, kilnn_type type) {
    const kn_geometry *g = &plan->geometry;
    return type == KILNN_S16 ||
           (type == kn_plan_tensor(&plan->base, KN_SLOT_COARSE)->type &&
            kn_is_in(type, best_shape(g, type)->types) &&
            g->groups % kn_correlate_taps()->narrow_channels == 0 &&
            kn_is_channels_last(g->src_strides) && kn_is_channels_last(g->dst_strides));
}

void kn_depthwise_gradient_plan(kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const kilnn_type type = kn_plan_tensor(&plan->base, KN_SLOT_FINE)->type;
    if (reads_as_it_is(plan, type))
        plan->pixel_type = type;
    plan->units = kn_ceil_div(g->groups, UNIT_CHANNELS);
    // When streaming, this box and the next share the second cache.
    const int64_t fitting = (int64_t)((double)kn_process.cpu.l2_bytes / 3 / pixel_bytes(plan));
    if (kn_is_channels_last(g->src_strides))
        kn_tile_pixels(&plan->tiling, g,
                       streams(plan) ? kn_clamp(fitting, LEAST_PIXELS, MOST_PIXELS) : MOST_PIXELS);
    else
        kn_tile_pixels_with_halo(&plan->tiling, g, MOST_PIXELS / 2);
    int64_t sizes[KN_PLACE_AXES];
    kn_gradient_cut(plan, sizes);
    const int64_t channels = kn_min(g->groups, UNIT_CHANNELS);
    kn_reserve_channels_last(plan, sizes, channels, channels);
    plan->at.state =
        kn_reserve(&plan->base.thread_bytes, kn_volume(KN_WIDTH, sizes), sizeof(kn_line));
    plan->add_box = add_box;
    plan->base.kernel = "depthwise";
}
