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

enum {
    TAPS = KN_WINOGRAD_TAPS * KN_WINOGRAD_TAPS
};

// The weights of one chunk of channels and one tap along the depth, and those of the next.
typedef struct weight_chunk {
    kn_segment terms;
    kn_panel weights;
    kn_upcoming next;
    bool continues; // a sum that earlier chunks began
} weight_chunk;

// The packed weights that the chunk after this one is made from, if they are nine runs like its
// own.
static const float *next_packed(const kn_sliding_work *work, const kn_panel *panel, int64_t tap,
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

static weight_chunk open_chunk(const kn_sliding_work *work, const kn_panel *panel, int64_t tap,
                               int64_t channel) {
    weight_chunk c = {.terms = chunk_terms(work, tap, channel),
                      .weights = *panel,
                      .continues = tap > 0 || channel > 0};
    if (work->plan->streams_weights) {
        const kn_piece piece = {channel, c.terms.count, TAPS};
        c.weights = kn_stream_piece(work, panel, piece);
        c.next = kn_piece_after(work, panel, piece);
    } else {
        c.weights.data = filter_source(panel, tap, channel);
        c.next = (kn_upcoming){next_packed(work, panel, tap, channel), panel->tap_step,
                               panel->channel_step};
    }
    return c;
}

// Spreads the nine taps over the planes, since main memory could not deliver them in a burst.
static void prefetch_piece(kn_product *product, const weight_chunk *c, bool is_plain, int plane,
                           int planes) {
    const int tap = plane * TAPS / planes;
    const int first = (tap * planes + TAPS - 1) / TAPS,
              end = ((tap + 1) * planes + TAPS - 1) / TAPS;
    const int64_t floats = c->terms.count * (is_plain ? 1 : c->next.step) / (end - first);
    product->prefetch = c->next.data + tap * c->next.tap_step + (plane - first) * floats;
    product->prefetch_bytes = floats * (int64_t)sizeof(float);
    product->prefetch_pitch = is_plain ? c->next.step * (int64_t)sizeof(float) : 0;
}

// Makes one chunk's filters, and adds their products.
static void multiply_chunk(const kn_sliding_work *work, const weight_chunk *c) {
    const kn_sliding_plan *plan = work->plan;
    const int planes = (int)plane_count(side_of(plan));
    float *filters = (float *)(work->scratch + plan->winograd.filters_at);
    kn_filter_block block = filter_block(&c->weights, c->terms.count);
    transforms_of(plan)->filter(filters, c->weights.data, &block);

    kn_product product = product_for(work, &c->weights);
    product.segments = &c->terms;
    product.segment_count = 1;
    product.b = filters;
    for (int plane = 0; plane < planes; plane++) {
        if (c->next.data)
            prefetch_piece(&product, c, plan->streams_weights, plane, planes);
        multiply_plane(work, &product, plane, c->continues);
        product.b += block.plane_step;
    }
}

static void multiply_few(const kn_sliding_work *work, const weight_chunk *c) {
    const struct kn_winograd_blocks *blocks = &work->plan->winograd;
    const kn_winograd_block *s = state_of(work);
    const kn_upcoming own = {c->weights.data, c->weights.tap_step, c->weights.channel_step};
    const kn_upcoming *next = c->next.data ? &c->next : &own;
    kn_few_tiles few = {.tiles = (int)s->kind_start[KN_TILE_KINDS],
                        .inputs = (const float *)(work->scratch + blocks->inputs_at) + c->terms.a,
                        .input_step = s->inputs.plane_step,
                        .weights = c->weights.data,
                        .filters = filter_block(&c->weights, c->terms.count),
                        .products = (float *)(work->scratch + blocks->products_at),
                        .adds = c->continues,
                        .next = next->data,
                        .next_tap_step = next->tap_step,
                        .next_step = next->step};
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
             channel += plan->winograd.chunk) {
            const weight_chunk c = open_chunk(work, panel, tap, channel);
            (are_few ? multiply_few : multiply_chunk)(work, &c);
        }
}
