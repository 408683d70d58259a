// The loops of Winograd's method.
#include "ops/conv/winograd.h"

static const kn_winograd_transforms *transforms_of(const kn_sliding_plan *plan) {
    return &kn_winograd()->by_tile[side_of(plan) / 2 - 1];
}

static kn_filter_block filter_block(const kn_panel *panel, int64_t channels) {
    int64_t pitch = whole_vectors(panel->columns);
    return (kn_filter_block){channels,
                             panel->columns,
                             panel->tap_step,
                             panel->channel_step,
                             kn_odd_pitch(channels * pitch),
                             pitch};
}

static const float *filter_source(const kn_panel *panel, int64_t depth_tap, int64_t channel) {
    return panel->data + depth_tap * KN_WINOGRAD_TAPS * KN_WINOGRAD_TAPS * panel->tap_step +
           channel * panel->channel_step;
}

// A unit's filters for all its terms, which the thread makes when it first meets the unit.
static const float *kept_filters(const kn_sliding_work *work, const kn_panel *panel, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t taps = depth_taps(&plan->geometry), floats = filter_floats(plan);
    float *filters = (float *)(work->scratch + plan->winograd.filters_at) + unit * taps * floats;
    const kn_filter_block block = filter_block(panel, plan->geometry.in_channels);
    for (int64_t tap = 0; tap < taps && work->items_done < plan->units; tap++)
        transforms_of(plan)->filter(filters + tap * floats, filter_source(panel, tap, 0), &block);
    return filters;
}

static kn_winograd_block *state_of(const kn_sliding_work *work) {
    return (kn_winograd_block *)(work->scratch + work->plan->at.state);
}

static void start_tile(kn_sliding_work *work) {
    kn_winograd_measure(state_of(work), work->plan, work->box.size);
}

// Tiles are visited in the order in which the planes hold them. The tiles of one kind are the same
// rectangle, from `first` to `last`, in each slice; `place` is the current one, counted in tiles.
typedef struct tile_cursor {
    int kind;
    int64_t index, end; // the end of this kind
    int64_t first[2], last[2], place[2];
    kn_box box; // its outputs, which are `dilation` apart
} tile_cursor;

static void start_kind(tile_cursor *at, const kn_sliding_work *work) {
    const kn_winograd_block *s = state_of(work);
    while (at->kind < KN_CUT_BOTH && s->kind_start[at->kind + 1] == at->index)
        at->kind++;
    const bool is_cut[] = {at->kind >= KN_CUT_BOTTOM,
                           at->kind == KN_CUT_RIGHT || at->kind == KN_CUT_BOTH};
    for (int i = 0; i < 2; i++) {
        at->place[i] = at->first[i] = is_cut[i] ? s->uncut[i] : 0;
        at->last[i] = s->uncut[i] - !is_cut[i];
    }
    // The slices that only the input has follow those of the output.
    at->end = s->source_slices > s->slices ? INT64_MAX : s->kind_start[at->kind + 1];
    for (int a = KN_BATCH; a <= KN_DEPTH; a++) {
        at->box.start[a] = work->box.start[a];
        at->box.size[a] = 1;
    }
}

static void step_within_kind(tile_cursor *at, const kn_box *block) {
    for (int i = 1; i >= 0; i--) {
        if (at->place[i]++ < at->last[i])
            return;
        at->place[i] = at->first[i];
    }
    if (++at->box.start[KN_DEPTH] == block->start[KN_DEPTH] + block->size[KN_DEPTH] &&
        block->size[KN_BATCH] > 1) {
        at->box.start[KN_DEPTH] = block->start[KN_DEPTH];
        at->box.start[KN_BATCH]++;
    }
}

// Moves on to tile `index`, from the one before it unless it is the first.
static void visit_tile(tile_cursor *at, const kn_sliding_work *work, int64_t index) {
    at->index = index;
    if (index == 0)
        at->kind = 0;
    if (index == 0 || index == at->end)
        start_kind(at, work);
    else
        step_within_kind(at, &work->box);
    const int64_t side = side_of(work->plan);
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++) {
        int64_t i = at->place[a - KN_HEIGHT], dilation = work->plan->geometry.axes[a].dilation;
        int64_t first = dilation == 1 ? i * side : i / dilation * side * dilation + i % dilation;
        int64_t left = work->box.size[a] - first;
        at->box.start[a] = work->box.start[a] + first;
        at->box.size[a] = kn_min(side, dilation == 1 ? left : kn_ceil_div(left, dilation));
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
    const kn_winograd_block *s = state_of(work);
    float *inputs = (float *)(work->scratch + plan->winograd.inputs_at);
    bool *is_safe = (bool *)(work->scratch + plan->winograd.flags_at);
    tile_cursor at;
    for (int64_t i = 0; i < s->source_slices * s->slice_tiles; i++) {
        visit_tile(&at, work, i);
        kn_patch patch = input_patch(work, &at.box);
        const int outputs[] = {(int)at.box.size[KN_HEIGHT], (int)at.box.size[KN_WIDTH]};
        is_safe[i] =
            transforms_of(plan)->input(inputs + i * s->inputs.chunk, &s->inputs, work->source.data,
                                       &patch, plan->geometry.in_channels, outputs);
    }
}

static int64_t rows_per_depth_tap(const kn_sliding_work *work) {
    return work->plan->geometry.axes[KN_DEPTH].dilation * state_of(work)->slice_tiles;
}

// What the products of all planes have in common.
static kn_product product_for(const kn_sliding_work *work, const kn_panel *panel) {
    const int64_t pitch = whole_vectors(panel->columns);
    return (kn_product){.columns = pitch,
                        .a_rows = {NULL, work->plan->winograd.chunk},
                        .a_step = 1,
                        .b_step = pitch,
                        .c_rows = {NULL, pitch},
                        .finish = kn_no_finish(),
                        .partial_step = pitch};
}

static void multiply_plane(const kn_sliding_work *work, kn_product *product, int plane,
                           bool continues) {
    const struct kn_winograd_blocks *blocks = &work->plan->winograd;
    const kn_winograd_block *s = state_of(work);
    const int points = side_of(work->plan) + 2;
    const bool is_last_row = plane % points == points - 1,
               is_last_column = plane >= points * (points - 1);
    const int64_t first = is_last_column ? s->kind_start[KN_UNCUT] : 0;
    const int64_t end = s->kind_start[is_last_row      ? KN_CUT_BOTTOM
                                      : is_last_column ? KN_CUT_BOTH
                                                       : KN_TILE_KINDS];
    product->rows = end - first;
    product->a = (const float *)(work->scratch + blocks->inputs_at) + plane * s->inputs.plane_step +
                 first * blocks->chunk;
    product->c = (float *)(work->scratch + blocks->products_at) + plane * s->product_step +
                 first * product->columns;
    const bool in_chunks = sums_in_chunks(&work->plan->geometry);
    product->partial = continues && !in_chunks ? product->c : NULL;
    product->finish.addend = continues && in_chunks ? product->c : NULL;
    if (product->rows)
        kn_gemm()->multiply(product);
}

// The terms for one chunk of channels and one tap along the depth, with b at 0.
static kn_segment chunk_terms(const kn_sliding_work *work, int64_t tap, int64_t channel) {
    const int64_t chunk = work->plan->winograd.chunk;
    return (kn_segment){.a = channel / chunk * state_of(work)->inputs.chunk_step +
                             tap * rows_per_depth_tap(work) * chunk,
                        .count = kn_min(chunk, work->plan->geometry.in_channels - channel)};
}

static void multiply_kept(const kn_sliding_work *work, const kn_panel *panel, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const int64_t filter_step = filter_block(panel, g->in_channels).plane_step;
    kn_segment *segments = (kn_segment *)(work->scratch + plan->winograd.segments_at);
    kn_product product = product_for(work, panel);
    int64_t count = 0;
    for (int64_t tap = 0; tap < depth_taps(g); tap++) {
        for (int64_t channel = 0; channel < g->in_channels; channel += plan->winograd.chunk) {
            segments[count] = chunk_terms(work, tap, channel);
            segments[count++].b = tap * filter_floats(plan) + channel * product.b_step;
        }
    }
    product.segment_count = sums_in_chunks(g) ? 1 : count;
    product.b = kept_filters(work, panel, unit);
    for (int plane = 0; plane < plane_count(side_of(plan)); plane++) {
        for (int64_t i = 0; i < count; i += product.segment_count) {
            product.segments = &segments[i];
            product.prefetch = product.b + segments[i].b + filter_step;
            product.prefetch_bytes =
                (sums_in_chunks(g) ? segments[i].count * product.b_step : filter_step) *
                (int64_t)sizeof(float);
            multiply_plane(work, &product, plane, i > 0);
        }
        product.b += filter_step;
    }
}

// The weights that the chunk after this one is made from, if they are nine runs like its own.
static const float *next_chunk(const kn_sliding_work *work, const kn_panel *panel, int64_t tap,
                               int64_t channel) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t next = channel + work->plan->winograd.chunk;
    if (next < g->in_channels)
        return filter_source(panel, tap, next);
    bool is_followed = tap + 1 < depth_taps(g) ||
                       panel->channel + 2 * panel->columns <= g->groups * g->out_channels;
    return is_followed && !work->plan->flips_kernel && !work->plan->packs_by_panel
               ? filter_source(panel, tap + 1, 0)
               : NULL;
}

// Spreads the nine runs over the planes, since main memory could not deliver them in a burst.
static void prefetch_piece(kn_product *product, const kn_panel *panel, const float *weights,
                           int64_t channels, int plane, int planes) {
    enum {
        RUNS = KN_WINOGRAD_TAPS * KN_WINOGRAD_TAPS
    };
    const int run = plane * RUNS / planes;
    const int first = (run * planes + RUNS - 1) / RUNS,
              end = ((run + 1) * planes + RUNS - 1) / RUNS;
    const int64_t floats = channels * panel->channel_step / (end - first);
    product->prefetch = weights + run * panel->tap_step + (plane - first) * floats;
    product->prefetch_bytes = floats * (int64_t)sizeof(float);
}

// Makes one chunk's filters, and adds their products.
static void multiply_chunk(const kn_sliding_work *work, const kn_panel *panel, int64_t tap,
                           int64_t channel) {
    const kn_sliding_plan *plan = work->plan;
    const int planes = (int)plane_count(side_of(plan));
    const kn_segment terms = chunk_terms(work, tap, channel);
    float *filters = (float *)(work->scratch + plan->winograd.filters_at);
    kn_filter_block block = filter_block(panel, terms.count);
    transforms_of(plan)->filter(filters, filter_source(panel, tap, channel), &block);

    const float *next = next_chunk(work, panel, tap, channel);
    kn_product product = product_for(work, panel);
    product.segments = &terms;
    product.segment_count = 1;
    product.b = filters;
    for (int plane = 0; plane < planes; plane++) {
        if (next)
            prefetch_piece(&product, panel, next, terms.count, plane, planes);
        multiply_plane(work, &product, plane, tap > 0 || channel > 0);
        product.b += block.plane_step;
    }
}

static void multiply_few(const kn_sliding_work *work, const kn_panel *panel, int64_t tap,
                         int64_t channel) {
    const struct kn_winograd_blocks *blocks = &work->plan->winograd;
    const kn_winograd_block *s = state_of(work);
    const kn_segment terms = chunk_terms(work, tap, channel);
    kn_few_tiles few = {.tiles = (int)s->kind_start[KN_TILE_KINDS],
                        .inputs = (const float *)(work->scratch + blocks->inputs_at) + terms.a,
                        .input_step = s->inputs.plane_step,
                        .weights = filter_source(panel, tap, channel),
                        .filters = filter_block(panel, terms.count),
                        .products = (float *)(work->scratch + blocks->products_at),
                        .adds = tap > 0 || channel > 0,
                        .next = next_chunk(work, panel, tap, channel)};
    few.filters.plane_step = s->product_step;
    kn_winograd_few()->multiply(&few);
}

static void multiply_panel(const kn_sliding_work *work, const kn_panel *panel, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    if (plan->winograd.keeps_filters) {
        multiply_kept(work, panel, unit);
        return;
    }
    const bool are_few =
        are_few_tiles(&plan->geometry, side_of(plan), state_of(work)->kind_start[KN_TILE_KINDS]);
    for (int64_t tap = 0; tap < depth_taps(&plan->geometry); tap++)
        for (int64_t channel = 0; channel < plan->geometry.in_channels;
             channel += plan->winograd.chunk)
            (are_few ? multiply_few : multiply_chunk)(work, panel, tap, channel);
}

static void transform_outputs(const kn_sliding_work *work, const kn_panel *panel) {
    const kn_sliding_plan *plan = work->plan;
    const kn_axis *axes = plan->geometry.axes;
    const kn_winograd_block *s = state_of(work);
    const float *products = (const float *)(work->scratch + plan->winograd.products_at);
    const bool *is_safe = (const bool *)(work->scratch + plan->winograd.flags_at);
    const int64_t pitch = whole_vectors(panel->columns);
    tile_cursor at;
    for (int64_t i = 0; i < s->slices * s->slice_tiles; i++) {
        visit_tile(&at, work, i);
        kn_patch patch = patch_of(work, &work->target, at.box.start);
        patch.end[0] = (int)at.box.size[KN_HEIGHT];
        patch.end[1] = (int)at.box.size[KN_WIDTH];
        bool safe = true;
        for (int64_t tap = 0; tap < axes[KN_DEPTH].kernel; tap++)
            safe &= is_safe[i + tap * rows_per_depth_tap(work)];
        if (safe && transforms_of(plan)->output(work->target.data, &patch, products + i * pitch,
                                                s->product_step, panel->columns, &work->finish))
            continue;
        const int64_t steps[] = {1, 1, axes[KN_HEIGHT].dilation, axes[KN_WIDTH].dilation};
        kn_cells_build(work, &at.box, steps);
        kn_direct_multiply(work, panel);
    }
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t panels = kn_panels_per_group(g), group = unit / panels;
    kn_panel panel = kn_open_panel(work, group, unit % panels);
    if (work->source_channel != group * g->in_channels) {
        kn_open_source(work, group * g->in_channels, g->in_channels);
        transform_inputs(work);
    }
    multiply_panel(work, &panel, unit);
    kn_open_target(work, panel.channel);
    transform_outputs(work, &panel);
    kn_close_target(work, panel.channel, panel.columns);
}

const kn_sliding_method kn_winograd_method = {start_tile, do_unit, true};
