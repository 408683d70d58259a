// The weight gradient of a depthwise convolution, with vectors along the channels. The kernel is
// cut into blocks of taps whose sums fit in registers, and each block makes a pass over the box.
//
// Narrow groups come down to this, once for each of a group's fine channels: that channel is
// spread out, so that it lies under each of the group's coarse ones.
#include "kernels/correlate.h"
#include "kernels/correlate_taps.h"
#include "kernels/gemm.h"
#include "ops/conv_backward/gradient.h"

#define MOST_BIAS_RUN 128

// Lists the box's rows for a block of taps that begins at this depth and height in the kernel.
static void list_lines(const kn_gradient_work *work, const kn_pixels *fine, const kn_pixels *coarse,
                       int64_t depth_tap, int64_t height_tap, kn_tap_block *block) {
    const int stack = work->plan->depthwise.shape->stack;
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
        const int64_t end = start[KN_HEIGHT] + size[KN_HEIGHT];
        for (int64_t h = start[KN_HEIGHT]; h < end; h += stack, line++) {
            line->coarse = coarse_slice + h * coarse->strides[KN_HEIGHT];
            line->count = (int)kn_min(stack, end - h);
            for (int r = 0; r < work->plan->depthwise.shape->rows + stack - 1; r++) {
                int64_t y =
                    h * height->stride - height->before + (height_tap + r) * height->dilation;
                bool exists = r < block->rows + line->count - 1 && y >= 0 && y < height->input;
                line->fine[r] = exists ? fine_slice + y * fine->strides[KN_HEIGHT] : KN_NO_ROW;
            }
        }
    }
    block->lines = first;
    block->line_count = line - first;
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

// Each vector of channels walks all the lines that it is given. If vectors share cache lines, they
// are given a few lines at a time.
static void add_in_cache(const kn_gradient_plan *plan, const kn_tap_block *block) {
    const kn_tap_shape *shape = plan->depthwise.shape;
    kn_tap_block some = *block;
    int64_t done = 0;
    do {
        some.lines = block->lines + done;
        some.line_count = kn_min(plan->depthwise.cached_lines, block->line_count - done);
        (some.type == KILNN_F32 ? shape->add : shape->add_narrow)(&some);
        some.adds = true;
        done += some.line_count;
    } while (done < block->line_count);
}

// The first pass alone prefetches and sums the bias.
static void make_passes(const kn_gradient_work *work, const kn_pixels *fine,
                        const kn_pixels *coarse, kn_tap_block block) {
    const kn_geometry *g = &work->plan->geometry;
    const kn_axis *height = &g->axes[KN_HEIGHT], *width = &g->axes[KN_WIDTH];
    const kn_tap_shape *shape = work->plan->depthwise.shape;
    const int64_t first_column = block.first_column;
    float *sums = block.sums;
    for (int64_t d = 0; d < g->axes[KN_DEPTH].kernel; d++) {
        for (int64_t h = 0; h < height->kernel; h += shape->rows) {
            block.rows = (int)kn_min(shape->rows, height->kernel - h);
            list_lines(work, fine, coarse, d, h, &block);
            for (int64_t w = 0; w < width->kernel; w += shape->columns) {
                block.columns = (int)kn_min(shape->columns, width->kernel - w);
                block.first_column = first_column + w * width->dilation;
                block.sums =
                    sums + ((d * height->kernel + h) * width->kernel + w) * block.sum_steps[1];
                add_in_cache(work->plan, &block);
                block.coarse_sums = NULL;
                block.fine_pace = 0;
            }
        }
    }
}

// `fine` starts at the channel to spread.
static kn_pixels spread_channel(const kn_gradient_work *work, const kn_pixels *fine,
                                int64_t groups) {
    const kn_geometry *g = &work->plan->geometry;
    float *to = (float *)(work->scratch + work->plan->at.planes);
    kn_pixels spread = {.data = to};
    const kn_box region = kn_inside_region(g, &work->box);
    int64_t room = kn_round_up(groups * g->out_channels, kn_gemm()->lanes);
    for (int a = KN_WIDTH; a >= 0; room *= region.size[a--])
        spread.strides[a] = room;
    spread.origin = -kn_place_offset(region.start, spread.strides);
    const kn_walk from = kn_coarse_walk(fine, &region), into = kn_coarse_walk(&spread, &region);
    kn_product rows;
    kn_list_rows(work, region.size, &from, &into, &rows);
    for (const kn_segment *s = rows.segments; s < rows.segments + rows.segment_count; s++)
        kn_correlate()->spread(&(kn_group_copies){to + s->b, fine->data + s->a, s->count,
                                                  rows.b_step, rows.a_step, groups,
                                                  (int)g->in_channels, (int)g->out_channels});
    return spread;
}

static kn_tap_block describe_box(const kn_gradient_work *work, const kn_box *region,
                                 const kn_pixels *coarse, int64_t channel, int64_t count) {
    const kn_geometry *g = &work->plan->geometry;
    const kn_axis *width = &g->axes[KN_WIDTH];
    const int64_t tap_step = g->in_channels * kn_coarse_channels(g);
    kn_tap_block block = {
        .type = work->plan->pixel_type,
        .coarse = coarse->elements,
        .channels = count,
        .pixels = work->box.size[KN_WIDTH],
        .coarse_step = coarse->strides[KN_WIDTH],
        .coarse_row_step = coarse->strides[KN_HEIGHT],
        .first_column = region->start[KN_WIDTH],
        .end_column = kn_clamp(region->start[KN_WIDTH] + region->size[KN_WIDTH], 0, width->input),
        .stride = width->stride,
        .dilation = width->dilation,
        .sums = work->sums + channel,
        .sum_steps = {width->kernel * tap_step, tap_step},
        .adds = work->adds};
    // The kernel sums the bias if it sees every line, and they are too short to lose accuracy.
    if (work->plan->sums_bias && block.pixels <= MOST_BIAS_RUN && region->start[KN_DEPTH] >= 0 &&
        region->start[KN_DEPTH] + region->size[KN_DEPTH] <= g->axes[KN_DEPTH].input)
        block.coarse_sums = work->bias_sums + channel;
    return block;
}

static void add_groups(const kn_gradient_work *work, int64_t first, int64_t groups) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t channel = first * g->out_channels, count = groups * g->out_channels;
    kn_pixels fine =
        kn_open_pixels(work, KN_SLOT_FINE, first * g->in_channels, groups * g->in_channels);
    const kn_pixels coarse = kn_open_pixels(work, KN_SLOT_COARSE, channel, count);
    kn_box region;
    kn_window_region(g, &work->box, &region);
    kn_tap_block block = describe_box(work, &region, &coarse, channel, count);
    if (groups == g->groups && work->plan->depthwise.prefetches) {
        block.next_coarse = end_of(&coarse, block.type, &work->box, NULL);
        block.next_fine = end_of(&fine, block.type, &region, g->axes);
        block.fine_pace = (int)kn_min(g->axes[KN_HEIGHT].stride * g->axes[KN_WIDTH].stride, 4);
    }
    if (!block.coarse_sums)
        kn_add_to_bias(work, &coarse, channel, count);
    for (int64_t i = 0; i < g->in_channels; i++, fine.origin++) {
        const kn_pixels under =
            work->plan->depthwise.spreads ? spread_channel(work, &fine, groups) : fine;
        block.fine = under.elements;
        block.fine_step = under.strides[KN_WIDTH];
        make_passes(work, &under, &coarse, block);
        block.sums += kn_coarse_channels(g);
        block.coarse_sums = NULL;
    }
}

void kn_depthwise_gradient_add_box(kn_gradient_work *work) {
    const kn_gradient_plan *plan = work->plan;
    const int64_t end = kn_min(work->end_unit * plan->unit_groups, plan->geometry.groups);
    const int64_t step = plan->depthwise.step;
    for (int64_t group = work->first_unit * plan->unit_groups; group < end; group += step)
        add_groups(work, group, kn_min(step, end - group));
}
