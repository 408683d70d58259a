// The filters of Winograd's method, and the product for each plane.
#include "ops/conv/winograd.h"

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

void kn_winograd_multiply(const kn_sliding_work *work, const kn_panel *panel, int64_t unit) {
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
