// The filters of Winograd's method, and the product for each plane.
#include "ops/conv/winograd.h"

#include <string.h>

// The work of one panel in one phase.
typedef struct products {
    const kn_sliding_work *work;
    const kn_panel *panel;
    kn_product product; // what all planes have in common
    bool in_chunks;
    uint64_t begun; // the planes that hold a sum
    int64_t count;
    kn_winograd_part *parts;
} products;

// Adds one axis to a part's taps. `stride` is from one tap of the whole kernel to the next.
static void place_taps(kn_patch *taps, const kn_winograd_shape *shape, int a, int64_t phase,
                       kn_slots slots, int64_t stride) {
    const kn_winograd_axis *x = &shape->axes[a];
    taps->origin +=
        stride * (x->is_transposed ? phase + x->lead - slots.tap * x->phases : slots.tap);
    if (a == KN_DEPTH)
        return;
    const int i = kn_patch_axis(shape, a);
    taps->step[i] = stride * (x->is_transposed ? -x->phases : x->dense.stride);
    taps->first[i] = slots.first;
    taps->end[i] = slots.end;
}

static void list_parts(products *p, const int64_t *phase) {
    const kn_winograd_shape *shape = shape_of(p->work);
    const kn_winograd_block *s = state_of(p->work);
    const kn_winograd_axis *height = &shape->axes[KN_HEIGHT], *width = &shape->axes[KN_WIDTH];
    kn_tap_range taps[KN_PLACE_AXES];
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++)
        taps[a] = kn_phase_taps(&shape->axes[a], phase[a]);
    for (int64_t tap = taps[KN_DEPTH].first; tap < taps[KN_DEPTH].end; tap++) {
        for (int64_t y = 0, copy = 0; y < height->pieces; y++) {
            for (int64_t x = 0; x < width->pieces; x++, copy++) {
                const kn_slots rows = kn_slots_within(height, s->pieces[0][y], taps[KN_HEIGHT]),
                               columns = kn_slots_within(width, s->pieces[1][x], taps[KN_WIDTH]);
                kn_winograd_part part = {.inputs = copy * s->copy_step +
                                                   tap * s->depth_rows * s->inputs.chunk,
                                         .taps.planes = kn_planes_of(shape, rows, columns)};
                place_taps(&part.taps.patch, shape, KN_DEPTH, phase[KN_DEPTH],
                           (kn_slots){.tap = tap}, height->kernel * width->kernel);
                place_taps(&part.taps.patch, shape, KN_HEIGHT, phase[KN_HEIGHT], rows,
                           width->kernel);
                place_taps(&part.taps.patch, shape, KN_WIDTH, phase[KN_WIDTH], columns, 1);
                if (part.taps.planes)
                    p->parts[p->count++] = part;
            }
        }
    }
}

static kn_filter_block filter_block(const kn_sliding_work *work, const kn_panel *panel,
                                    int64_t channels) {
    return (kn_filter_block){channels,
                             panel->columns,
                             panel->tap_step,
                             panel->channel_step,
                             filter_plane_floats(work->plan, panel->columns),
                             whole_vectors(panel->columns)};
}

static float *product_plane(const kn_sliding_work *work, int plane) {
    return (float *)(work->scratch + work->plan->winograd.products_at) +
           plane * state_of(work)->product_step;
}

static void multiply_plane(products *p, int plane) {
    const struct kn_winograd_blocks *blocks = &p->work->plan->winograd;
    const kn_winograd_block *s = state_of(p->work);
    const int rows = blocks->shape.axes[KN_HEIGHT].points, planes = blocks->shape.planes;
    const bool is_last_row = rows > 1 && plane % rows == rows - 1,
               is_last_column = rows < planes && plane >= planes - rows;
    const int64_t first = is_last_column ? s->kind_start[KN_UNCUT] : 0;
    const int64_t end = s->kind_start[is_last_row      ? KN_CUT_BOTTOM
                                      : is_last_column ? KN_CUT_BOTH
                                                       : KN_TILE_KINDS];
    kn_product *product = &p->product;
    product->rows = end - first;
    product->a = (const float *)(p->work->scratch + blocks->inputs_at) +
                 plane * s->inputs.plane_step + first * blocks->chunk;
    product->c = product_plane(p->work, plane) + first * product->columns;
    const bool continues = p->begun >> plane & 1;
    product->partial = continues && !p->in_chunks ? product->c : NULL;
    product->finish.addend = continues && p->in_chunks ? product->c : NULL;
    p->begun |= UINT64_C(1) << plane;
    if (product->rows)
        kn_gemm()->multiply(product);
}

// The terms for one chunk of a part's channels, with b at 0.
static kn_segment chunk_terms(const kn_sliding_work *work, const kn_winograd_part *part,
                              int64_t chunk) {
    const int64_t size = work->plan->winograd.chunk;
    return (kn_segment){.a = part->inputs + chunk * state_of(work)->inputs.chunk_step,
                        .count = kn_min(size, work->plan->geometry.in_channels - chunk * size)};
}

// The filters for all the terms, which the thread makes when it first meets the unit.
static const float *kept_filters(const products *p, int64_t index) {
    const kn_sliding_plan *plan = p->work->plan;
    const kn_winograd_shape *shape = shape_of(p->work);
    const int64_t channels = plan->geometry.in_channels;
    float *filters = (float *)(p->work->scratch + plan->winograd.filters_at) +
                     index * shape->planes * filter_plane_floats(plan, plan->unit_channels);
    for (int64_t i = 0; i < p->count && p->work->items_done < plan->units; i++) {
        const kn_filter_block block = filter_block(p->work, p->panel, channels);
        shape->transforms->filter(filters + i * channels * block.pitch, p->panel->data, &block,
                                  &p->parts[i].taps);
    }
    return filters;
}

static int64_t list_terms(const products *p, int plane, kn_segment *segments) {
    const int64_t channels = p->work->plan->geometry.in_channels,
                  chunk = p->work->plan->winograd.chunk;
    int64_t count = 0;
    for (int64_t i = 0; i < p->count; i++)
        for (int64_t c = 0; c * chunk < channels && p->parts[i].taps.planes >> plane & 1; c++) {
            segments[count] = chunk_terms(p->work, &p->parts[i], c);
            segments[count++].b = (i * channels + c * chunk) * p->product.b_step;
        }
    return count;
}

static void multiply_kept(products *p, int64_t unit, int64_t phase) {
    const kn_sliding_plan *plan = p->work->plan;
    const kn_winograd_shape *shape = shape_of(p->work);
    const int64_t filter_step = filter_plane_floats(plan, p->panel->columns);
    kn_segment *segments = (kn_segment *)(p->work->scratch + plan->winograd.segments_at);
    kn_product *product = &p->product;
    product->b = kept_filters(p, unit * shape->phases + phase);
    uint64_t common = UINT64_MAX; // the planes that every part has, which is most of them
    for (int64_t i = 0; i < p->count; i++)
        common &= p->parts[i].taps.planes;
    int64_t count = 0;
    for (int plane = 0; plane < shape->planes; plane++, product->b += filter_step) {
        if (plane == 0 || (common >> (plane - 1) & 3) != 3)
            count = list_terms(p, plane, segments);
        product->segment_count = p->in_chunks ? 1 : count;
        for (int64_t i = 0; i < count; i += product->segment_count) {
            product->segments = &segments[i];
            if (kn_looks_ahead(plan)) {
                const double share = 1.0 / (double)(shape->phases * shape->planes * count);
                kn_prefetch_ahead(product, p->work, p->panel,
                                  share * (double)((phase * shape->planes + plane) * count + i),
                                  share * (double)product->segment_count);
            }
            multiply_plane(p, plane);
        }
    }
}

enum {
    TAPS = KN_WINOGRAD_TAPS * KN_WINOGRAD_TAPS,
    MOST_TAPS = KN_WINOGRAD_MAX_TAPS * KN_WINOGRAD_MAX_TAPS
};

// The weights of one chunk of one part, and those of the next.
typedef struct weight_chunk {
    const kn_winograd_part *part;
    kn_segment terms;
    kn_panel weights;
    const float *next[MOST_TAPS]; // a run for each tap and term
    int next_taps;
    int64_t next_step;
} weight_chunk;

// After a panel's last chunk comes the first of the next panel, if that lies just behind it.
static void find_next_packed(weight_chunk *c, const products *p, int64_t channel) {
    const kn_sliding_plan *plan = p->work->plan;
    const kn_geometry *g = &plan->geometry;
    const kn_winograd_part *part = c->part;
    const float *next = c->weights.data + c->terms.count * p->panel->channel_step;
    if (channel + c->terms.count == g->in_channels) {
        next = p->panel->data;
        if (++part == p->parts + p->count) {
            if (plan->packs_by_panel || g->transposed ||
                p->panel->channel + 2 * p->panel->columns > g->groups * g->out_channels)
                return;
            part = p->parts;
            next += plan->shape.runs * kn_abs(p->panel->tap_step);
        }
    }
    const kn_patch *taps = &part->taps.patch;
    c->next_step = p->panel->channel_step;
    for (int row = taps->first[0]; row < taps->end[0]; row++)
        for (int column = taps->first[1]; column < taps->end[1]; column++)
            c->next[c->next_taps++] =
                next +
                (taps->origin + row * taps->step[0] + column * taps->step[1]) * p->panel->tap_step;
}

static void open_chunk(weight_chunk *c, const products *p, const kn_winograd_part *part,
                       int64_t chunk) {
    const int64_t channel = chunk * p->work->plan->winograd.chunk;
    c->part = part;
    c->terms = chunk_terms(p->work, part, chunk);
    c->weights = *p->panel;
    c->next_taps = 0;
    if (!p->work->plan->streams_weights) {
        c->weights.data += channel * p->panel->channel_step;
        find_next_packed(c, p, channel);
        return;
    }
    const kn_piece piece = {channel, c->terms.count, TAPS};
    c->weights = kn_stream_piece(p->work, p->panel, piece);
    const kn_upcoming next = kn_piece_after(p->work, p->panel, piece);
    c->next_step = next.step;
    for (; next.data && c->next_taps < TAPS; c->next_taps++)
        c->next[c->next_taps] = next.data + c->next_taps * next.tap_step;
}

// Spreads the taps over the planes, since main memory could not deliver them in a burst.
static void prefetch_piece(kn_product *product, const weight_chunk *c, bool is_plain, int plane,
                           int planes) {
    const int taps = c->next_taps, tap = plane * taps / planes;
    const int first = (tap * planes + taps - 1) / taps,
              end = ((tap + 1) * planes + taps - 1) / taps;
    const int64_t floats = c->terms.count * (is_plain ? 1 : c->next_step) / (end - first);
    product->prefetch = c->next[tap] + (plane - first) * floats;
    product->prefetch_bytes = floats * (int64_t)sizeof(float);
    product->prefetch_pitch = is_plain ? c->next_step * (int64_t)sizeof(float) : 0;
}

// Makes one chunk's filters, and adds their products.
static void multiply_chunk(products *p, const weight_chunk *c) {
    const kn_sliding_plan *plan = p->work->plan;
    float *filters = (float *)(p->work->scratch + plan->winograd.filters_at);
    const kn_filter_block block = filter_block(p->work, &c->weights, c->terms.count);
    shape_of(p->work)->transforms->filter(filters, c->weights.data, &block, &c->part->taps);

    p->product.segments = &c->terms;
    p->product.segment_count = 1;
    p->product.prefetch_bytes = p->product.prefetch_pitch = 0;
    const int planes = __builtin_popcountll(c->part->taps.planes);
    int done = 0;
    for (uint64_t left = c->part->taps.planes; left; left &= left - 1) {
        const int plane = __builtin_ctzll(left);
        if (c->next_taps)
            prefetch_piece(&p->product, c, plan->streams_weights, done++, planes);
        p->product.b = filters + plane * block.plane_step;
        multiply_plane(p, plane);
    }
    p->product.segments = NULL;
}

static void multiply_few(products *p, const weight_chunk *c) {
    const struct kn_winograd_blocks *blocks = &p->work->plan->winograd;
    const kn_winograd_block *s = state_of(p->work);
    kn_few_tiles few = {.tiles = (int)s->tiles,
                        .are_cut = s->tiles == 4 && s->kind_start[KN_CUT_BOTH] == 3 &&
                                   s->uncut[0] == 1 && s->uncut[1] == 1,
                        .inputs =
                            (const float *)(p->work->scratch + blocks->inputs_at) + c->terms.a,
                        .input_step = s->inputs.plane_step,
                        .filters = filter_block(p->work, &c->weights, c->terms.count),
                        .products = product_plane(p->work, 0),
                        .adds = p->begun != 0};
    few.weights = c->weights.data + c->part->taps.patch.origin * c->weights.tap_step;
    few.filters.plane_step = s->product_step;
    few.next = c->next_taps ? c->next[0] : few.weights;
    few.next_tap_step = c->next_taps ? c->next[1] - c->next[0] : c->weights.tap_step;
    few.next_step = c->next_taps ? c->next_step : c->weights.channel_step;
    kn_winograd_few()->multiply(&few);
    p->begun = c->part->taps.planes;
}

static void multiply_fresh(products *p) {
    const kn_sliding_plan *plan = p->work->plan;
    const bool are_few =
        are_few_tiles(&plan->geometry, shape_of(p->work), state_of(p->work)->tiles);
    for (const kn_winograd_part *part = p->parts; part < p->parts + p->count; part++)
        for (int64_t chunk = 0; chunk * plan->winograd.chunk < plan->geometry.in_channels;
             chunk++) {
            weight_chunk c;
            open_chunk(&c, p, part, chunk);
            (are_few ? multiply_few : multiply_chunk)(p, &c);
        }
}

void kn_winograd_multiply(const kn_sliding_work *work, const kn_panel *panel, int64_t unit,
                          const int64_t *phase, int64_t index) {
    const kn_sliding_plan *plan = work->plan;
    const kn_winograd_shape *shape = shape_of(work);
    const int64_t pitch = whole_vectors(panel->columns);
    products p = {.work = work,
                  .panel = panel,
                  .product = {.columns = pitch,
                              .a_rows = {NULL, plan->winograd.chunk},
                              .a_step = 1,
                              .b_step = pitch,
                              .c_rows = {NULL, pitch},
                              .finish = kn_no_finish(),
                              .partial_step = pitch},
                  .in_chunks = sums_in_chunks(&plan->geometry, shape),
                  .parts = (kn_winograd_part *)(work->scratch + plan->winograd.parts_at)};
    list_parts(&p, phase);
    if (plan->winograd.keeps_filters)
        multiply_kept(&p, unit, index);
    else
        multiply_fresh(&p);
    for (int plane = 0; plane < shape->planes; plane++)
        if (!(p.begun >> plane & 1))
            memset(product_plane(work, plane), 0,
                   (size_t)(state_of(work)->tiles * pitch) * sizeof(float));
}
