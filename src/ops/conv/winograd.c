// Winograd's method for 3x3 kernels with a stride of 1.
//
// The transform is over height and width. Taps along the depth are further terms of each plane's
// product, and a dilated kernel is a dense one on every dilation-th pixel.
//
// Packed weights are those of the direct method, and are transformed as they are needed. That costs
// a few percent, but reads a quarter as much memory as stored transforms would, and it lets the
// direct method redo any tile for which the transform is unsafe.
#include "kernels/winograd.h"

#include "kernels/gemm.h"
#include "kernels/move.h"
#include "ops/conv/methods.h"

#include <math.h>
#include <stdlib.h>
static int64_t knob(const char *n, int64_t d) {
    const char *v = getenv(n);
    return v ? atoll(v) : d;
}

typedef struct kn_winograd_blocks blocks;

static int side_of(const kn_sliding_plan *plan) {
    return plan->packing.winograd_tile;
}

static int64_t plane_count(int side) {
    return (int64_t)(side + 2) * (side + 2);
}

static const kn_winograd_transforms *transforms_of(const kn_sliding_plan *plan) {
    return &kn_winograd()->by_tile[side_of(plan) / 2 - 1];
}

// An odd number of cache lines, so that the planes do not share cache sets.
static int64_t plane_step(int64_t floats) {
    return kn_round_up(floats, 16) | 16;
}

static int64_t whole_vectors(int64_t channels) {
    return kn_round_up(channels, kn_gemm()->lanes);
}

// Along the height or width, a run of side * dilation outputs is `dilation` interleaved tiles.
static int64_t tiles_along(const kn_axis *axis, int side, int64_t outputs) {
    int64_t run = side * axis->dilation;
    return outputs / run * axis->dilation + kn_min(outputs % run, axis->dilation);
}

static int64_t tiles_per_slice(const kn_geometry *g, int side, const int64_t *sizes) {
    return tiles_along(&g->axes[KN_HEIGHT], side, sizes[KN_HEIGHT]) *
           tiles_along(&g->axes[KN_WIDTH], side, sizes[KN_WIDTH]);
}

static int64_t all_tiles(const kn_geometry *g, int side) {
    int64_t sizes[] = {0, 0, g->axes[KN_HEIGHT].output, g->axes[KN_WIDTH].output};
    return g->axes[KN_BATCH].output * g->axes[KN_DEPTH].output * tiles_per_slice(g, side, sizes);
}

static int64_t depth_taps(const kn_geometry *g) {
    return g->axes[KN_DEPTH].kernel;
}

// Rounding errors grow with the tile, and with the root of the number of terms in a plane's sum.
// These limits keep them within the bound that the header states.
static int64_t most_terms(int side) {
    return side == 2 ? 32768 : side == 4 ? knob("T4", 2048) : knob("T6", 128);
}

static bool applies(const kn_geometry *g, int side) {
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++)
        if (g->axes[a].stride != 1 || kn_reach(&g->axes[a]) > 128 ||
            (a != KN_DEPTH && g->axes[a].kernel != KN_WINOGRAD_TAPS))
            return false;
    return !g->transposed && g->in_channels > 0 &&
           g->in_channels * depth_taps(g) <= most_terms(side);
}

double kn_winograd_cycles(const kn_geometry *g, int side) {
    if (!applies(g, side))
        return INFINITY;
    if (knob("SIDE", 0))
        return side == knob("SIDE", 0) ? 1e6 : INFINITY;
    const int64_t lanes = kn_gemm()->lanes;
    double in_vectors = (double)kn_ceil_div(g->in_channels, lanes);
    double out_vectors = (double)kn_ceil_div(g->out_channels, lanes);
    double tiles = (double)all_tiles(g, side),
           filters = (double)(g->in_channels * depth_taps(g)) * out_vectors;
    double multiplying = tiles * filters * (out_vectors > 1 ? 0.52 : 0.65) * (tiles < 2 ? 2 : 1);
    double transforming = tiles * (4.5 * in_vectors + 4.5 * out_vectors + 4) + 3 * filters;
    return (double)g->groups * (double)plane_count(side) * (multiplying + transforming + 60) +
           kn_staging_cycles(g);
}

// Transformed filters

static kn_filter_block filter_block(const kn_panel *panel, int64_t channels) {
    int64_t pitch = whole_vectors(panel->columns);
    return (kn_filter_block){channels,
                             panel->columns,
                             panel->tap_step,
                             panel->channel_step,
                             plane_step(channels * pitch),
                             pitch};
}

static const float *filter_source(const kn_panel *panel, int64_t depth_tap, int64_t channel) {
    return panel->data + depth_tap * KN_WINOGRAD_TAPS * KN_WINOGRAD_TAPS * panel->tap_step +
           channel * panel->channel_step;
}

// The room for one chunk's transformed filters.
static int64_t filter_floats(const kn_sliding_plan *plan) {
    return plane_count(side_of(plan)) *
           plane_step(plan->winograd.chunk * whole_vectors(plan->unit_channels));
}

// With shared filters, a chunk is all the input channels of one tap along the depth.
static float *shared_filters(const kn_run *run, int64_t unit, int64_t depth_tap) {
    const kn_sliding_plan *plan = (const kn_sliding_plan *)run->plan;
    return (float *)(run->shared + plan->winograd.filters_at) +
           (unit * depth_taps(&plan->geometry) + depth_tap) * filter_floats(plan);
}

static void filter_task(const kn_task_range *range, const void *weights) {
    const kn_sliding_plan *plan = (const kn_sliding_plan *)range->run->plan;
    const kn_geometry *g = &plan->geometry;
    const int64_t panels = kn_panels_per_group(g), channels = g->in_channels;
    for (int64_t item = range->begin; item < range->end;) {
        int64_t channel = item % channels, depth_tap = item / channels % depth_taps(g);
        int64_t unit = item / channels / depth_taps(g);
        kn_panel panel = kn_panel_at(plan, weights, unit / panels, unit % panels);
        kn_filter_block block = filter_block(&panel, channels);
        block.channels = kn_min(channels - channel, range->end - item);
        transforms_of(plan)->filter(shared_filters(range->run, unit, depth_tap) +
                                        channel * block.pitch,
                                    filter_source(&panel, depth_tap, channel), &block);
        item += block.channels;
    }
}

static void prepare(const kn_run *run, const float *weights) {
    const kn_sliding_plan *plan = (const kn_sliding_plan *)run->plan;
    if (plan->winograd.shares_filters)
        kn_parallel(run, plan->units * depth_taps(&plan->geometry) * plan->geometry.in_channels,
                    filter_task, weights);
}

// One block of tiles

// A slice is one image at one depth. The block's input has more slices than its output when the
// kernel has depth, and then it is of one image.
typedef struct block_state {
    int64_t tiles[2]; // along the height and width
    int64_t slice_tiles, slices, source_slices;
    kn_planes inputs;
    int64_t product_step;
} block_state;

static block_state *state_of(const kn_sliding_work *work) {
    return (block_state *)(work->scratch + work->plan->at.state);
}

static void start_tile(kn_sliding_work *work) {
    const kn_sliding_plan *plan = work->plan;
    const kn_axis *axes = plan->geometry.axes;
    block_state *s = state_of(work);
    for (int i = 0; i < 2; i++)
        s->tiles[i] =
            tiles_along(&axes[KN_HEIGHT + i], side_of(plan), work->box.size[KN_HEIGHT + i]);
    s->slice_tiles = s->tiles[0] * s->tiles[1];
    s->slices = work->box.size[KN_BATCH] * work->box.size[KN_DEPTH];
    s->source_slices = s->slices + kn_reach(&axes[KN_DEPTH]) - 1;
    s->inputs.chunk = plan->winograd.chunk;
    s->inputs.plane_step = plane_step(s->source_slices * s->slice_tiles * s->inputs.chunk);
    s->inputs.chunk_step = s->inputs.plane_step * plane_count(side_of(plan));
    s->product_step = plane_step(s->slices * s->slice_tiles * whole_vectors(plan->unit_channels));
}

// The outputs of tile `index`, which are `dilation` apart. Slices past the box's depth are those
// that only the input has.
static void locate_tile(const kn_sliding_work *work, int64_t index, kn_box *tile) {
    const block_state *s = state_of(work);
    const kn_axis *axes = work->plan->geometry.axes;
    const kn_box *box = &work->box;
    int64_t slice = index / s->slice_tiles, within = index % s->slice_tiles;
    int64_t image = box->size[KN_BATCH] > 1 ? slice / box->size[KN_DEPTH] : 0;
    tile->start[KN_BATCH] = box->start[KN_BATCH] + image;
    tile->start[KN_DEPTH] = box->start[KN_DEPTH] + slice - image * box->size[KN_DEPTH];
    tile->size[KN_BATCH] = tile->size[KN_DEPTH] = 1;
    const int64_t place[] = {within / s->tiles[1], within % s->tiles[1]};
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++) {
        int64_t i = place[a - KN_HEIGHT], dilation = axes[a].dilation, side = side_of(work->plan);
        int64_t first = dilation == 1 ? i * side : i / dilation * side * dilation + i % dilation;
        int64_t left = box->size[a] - first;
        tile->start[a] = box->start[a] + first;
        tile->size[a] = kn_min(side, dilation == 1 ? left : kn_ceil_div(left, dilation));
    }
}

static kn_patch patch_of(const kn_sliding_work *work, const kn_image *image, const int64_t *start) {
    const kn_axis *axes = work->plan->geometry.axes;
    return (kn_patch){.origin = image->origin + kn_place_offset(start, image->strides),
                      .step = {axes[KN_HEIGHT].dilation * image->strides[KN_HEIGHT],
                               axes[KN_WIDTH].dilation * image->strides[KN_WIDTH]}};
}

static kn_patch input_patch(const kn_sliding_work *work, const kn_box *tile) {
    const kn_axis *axes = work->plan->geometry.axes;
    int64_t start[KN_PLACE_AXES];
    for (int a = 0; a < KN_PLACE_AXES; a++)
        start[a] = tile->start[a] - axes[a].before;
    if (start[KN_DEPTH] < 0 || start[KN_DEPTH] >= axes[KN_DEPTH].input)
        return (kn_patch){0};
    kn_patch patch = patch_of(work, &work->source, start);
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++) {
        int64_t dilation = axes[a].dilation, points = tile->size[a] + 2;
        int64_t first = -start[a], end = axes[a].input - start[a];
        if (dilation > 1) {
            first = kn_ceil_div(first, dilation);
            end = kn_ceil_div(end, dilation);
        }
        patch.first[a - KN_HEIGHT] = (int)kn_clamp(first, 0, points);
        patch.end[a - KN_HEIGHT] = (int)kn_clamp(end, 0, points);
    }
    return patch;
}

static void transform_inputs(const kn_sliding_work *work) {
    const kn_sliding_plan *plan = work->plan;
    const block_state *s = state_of(work);
    float *inputs = (float *)(work->scratch + plan->winograd.inputs_at);
    bool *is_safe = (bool *)(work->scratch + plan->winograd.flags_at);
    for (int64_t i = 0; i < s->source_slices * s->slice_tiles; i++) {
        kn_box tile;
        locate_tile(work, i, &tile);
        kn_patch patch = input_patch(work, &tile);
        const int outputs[] = {(int)tile.size[KN_HEIGHT], (int)tile.size[KN_WIDTH]};
        is_safe[i] =
            transforms_of(plan)->input(inputs + i * s->inputs.chunk, &s->inputs, work->source.data,
                                       &patch, plan->geometry.in_channels, outputs);
    }
}

static int64_t rows_per_depth_tap(const kn_sliding_work *work) {
    return work->plan->geometry.axes[KN_DEPTH].dilation * state_of(work)->slice_tiles;
}

// `product` is that of the first plane.
static void multiply_planes(const kn_sliding_work *work, kn_product product, int64_t filter_step,
                            bool continues) {
    const block_state *s = state_of(work);
    const int64_t planes = plane_count(side_of(work->plan));
    const bool shares = work->plan->winograd.shares_filters;
    if (!shares)
        product.prefetch_bytes /= planes;
    for (int64_t plane = 0; plane < planes; plane++) {
        product.partial = continues ? product.c : NULL;
        if (shares) {
            product.prefetch = product.b + filter_step;
            product.prefetch_bytes = filter_step * (int64_t)sizeof(float);
        }
        kn_gemm()->multiply(&product);
        product.a += s->inputs.plane_step;
        product.b += filter_step;
        product.c += s->product_step;
        if (product.prefetch && !shares)
            product.prefetch = (const char *)product.prefetch + product.prefetch_bytes;
    }
}

static void multiply_panel(const kn_sliding_work *work, const kn_panel *panel, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const block_state *s = state_of(work);
    const int64_t chunk = plan->winograd.chunk, pitch = whole_vectors(panel->columns);
    const float *inputs = (const float *)(work->scratch + plan->winograd.inputs_at);
    kn_segment *segments = (kn_segment *)(work->scratch + plan->winograd.segments_at);
    kn_product product = {.rows = s->slices * s->slice_tiles,
                          .columns = pitch,
                          .a = inputs,
                          .a_rows = {NULL, chunk},
                          .a_step = 1,
                          .b_step = pitch,
                          .segments = segments,
                          .segment_count = 1,
                          .c = (float *)(work->scratch + plan->winograd.products_at),
                          .c_rows = {NULL, pitch},
                          .finish = kn_no_finish(),
                          .partial_step = pitch};
    if (plan->winograd.shares_filters) {
        for (int64_t tap = 0; tap < depth_taps(g); tap++)
            segments[tap] = (kn_segment){tap * rows_per_depth_tap(work) * chunk,
                                         tap * filter_floats(plan), g->in_channels};
        product.segment_count = depth_taps(g);
        product.b = shared_filters(work->run, unit, 0);
        multiply_planes(work, product, filter_block(panel, g->in_channels).plane_step, false);
        return;
    }
    float *filters = (float *)(work->scratch + plan->winograd.filters_at);
    product.b = filters;
    for (int64_t tap = 0; tap < depth_taps(g); tap++) {
        for (int64_t channel = 0; channel < g->in_channels; channel += chunk) {
            kn_filter_block block = filter_block(panel, kn_min(chunk, g->in_channels - channel));
            transforms_of(plan)->filter(filters, filter_source(panel, tap, channel), &block);
            *segments = (kn_segment){channel / chunk * s->inputs.chunk_step +
                                         tap * rows_per_depth_tap(work) * chunk,
                                     0, block.channels};
            multiply_planes(work, product, block.plane_step, tap > 0 || channel > 0);
        }
    }
}

static void transform_outputs(const kn_sliding_work *work, const kn_panel *panel) {
    const kn_sliding_plan *plan = work->plan;
    const kn_axis *axes = plan->geometry.axes;
    const block_state *s = state_of(work);
    const float *products = (const float *)(work->scratch + plan->winograd.products_at);
    const bool *is_safe = (const bool *)(work->scratch + plan->winograd.flags_at);
    const int64_t pitch = whole_vectors(panel->columns);
    for (int64_t i = 0; i < s->slices * s->slice_tiles; i++) {
        kn_box tile;
        locate_tile(work, i, &tile);
        kn_patch patch = patch_of(work, &work->target, tile.start);
        patch.end[0] = (int)tile.size[KN_HEIGHT];
        patch.end[1] = (int)tile.size[KN_WIDTH];
        bool safe = true;
        for (int64_t tap = 0; tap < axes[KN_DEPTH].kernel; tap++)
            safe &= is_safe[i + tap * rows_per_depth_tap(work)];
        if (safe && transforms_of(plan)->output(work->target.data, &patch, products + i * pitch,
                                                s->product_step, panel->columns, &work->finish))
            continue;
        const int64_t steps[] = {1, 1, axes[KN_HEIGHT].dilation, axes[KN_WIDTH].dilation};
        kn_cells_build(work, &tile, steps);
        kn_direct_multiply(work, panel);
    }
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t panels = kn_panels_per_group(g), group = unit / panels;
    kn_panel panel = kn_panel_at(work->plan, work->weights, group, unit % panels);
    if (work->source_channel != group * g->in_channels) {
        kn_open_source(work, group * g->in_channels, g->in_channels);
        transform_inputs(work);
    }
    multiply_panel(work, &panel, unit);
    kn_open_target(work, panel.channel);
    transform_outputs(work, &panel);
    kn_close_target(work, panel.channel, panel.columns);
}

// Planning

static void choose_blocks(kn_sliding_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    blocks *b = &plan->winograd;
    const int side = side_of(plan);
    const int64_t plane_bytes = plane_count(side) * (int64_t)sizeof(float);
    const int64_t l2 = kn_process.cpu.l2_bytes, channels = whole_vectors(g->in_channels);
    const int64_t filter_bytes =
        plane_bytes * depth_taps(g) * channels * g->groups * g->out_channels;
    b->shares_filters = knob("SHARE", all_tiles(g, side) > 128 && filter_bytes <= 12 * l2);
    b->chunk = b->shares_filters ? channels : kn_min(channels, knob("CHUNK", 32));
    int64_t tiles = b->shares_filters
                        ? kn_clamp(l2 / 2 / plane_bytes / (channels + plan->unit_channels), 18, 96)
                        : 64;
    tiles = knob("TILES", tiles);

    plan->tiling.rank = 0;
    int64_t least[KN_PLACE_AXES] = {1, 3 * (kn_reach(&g->axes[KN_DEPTH]) - 1), 1, 1};
    for (int a = 0; a < KN_PLACE_AXES; a++)
        kn_tiling_add(&plan->tiling, g->axes[a].output,
                      a < KN_HEIGHT ? 1 : side * g->axes[a].dilation);
    if (depth_taps(g) > 1)
        plan->tiling.axes[KN_BATCH].parts = g->axes[KN_BATCH].output;
    kn_tiling_limit(&plan->tiling,
                    kn_max(tiles / (g->axes[KN_HEIGHT].dilation * g->axes[KN_WIDTH].dilation), 1),
                    least);
}

void kn_winograd_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {prepare, start_tile, do_unit};
    static const char *const names[] = {"winograd2", "winograd4", "winograd6"};
    const kn_geometry *g = &plan->geometry;
    const int side = side_of(plan);
    blocks *b = &plan->winograd;
    plan->units = g->groups * kn_panels_per_group(g);
    plan->unit_channels = kn_min(g->out_channels, kn_gemm()->panel_columns);
    choose_blocks(plan);

    int64_t sizes[KN_PLACE_AXES], *bytes = &plan->base.thread_bytes;
    kn_tiling_largest(&plan->tiling, sizes);
    const int64_t slice_tiles = tiles_per_slice(g, side, sizes), planes = plane_count(side);
    const int64_t tiles = sizes[KN_BATCH] * sizes[KN_DEPTH] * slice_tiles;
    const int64_t source_tiles = tiles + (kn_reach(&g->axes[KN_DEPTH]) - 1) * slice_tiles;
    plan->at.state = kn_reserve(bytes, 1, sizeof(block_state));
    b->flags_at = kn_reserve(bytes, source_tiles, sizeof(bool));
    b->inputs_at = kn_reserve(
        bytes, kn_ceil_div(g->in_channels, b->chunk) * planes * plane_step(source_tiles * b->chunk),
        sizeof(float));
    b->products_at = kn_reserve(
        bytes, planes * plane_step(tiles * whole_vectors(plan->unit_channels)), sizeof(float));
    if (b->shares_filters)
        b->filters_at =
            kn_reserve(&plan->base.shared_bytes,
                       (plan->units * depth_taps(g) + 1) * filter_floats(plan), sizeof(float));
    else
        b->filters_at = kn_reserve(bytes, filter_floats(plan), sizeof(float));
    kn_direct_reserve(plan, (int64_t[]){1, 1, side, side});
    b->segments_at = kn_reserve(bytes, depth_taps(g), sizeof(kn_segment));
    kn_reserve_source(plan, g->in_channels);
    kn_reserve_target(plan);
    plan->method = &method;
    plan->base.kernel = names[side / 2 - 1];
}
