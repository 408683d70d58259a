// Direct convolution with vectors along the output channels: a GEMM whose rows are pixels, and
// whose terms are the taps and input channels.
#include "kernels/gemm.h"
#include "ops/conv/methods.h"

enum {
    LEAST_PIXELS = 64,
    MOST_PIXELS = 2048,
    LEAST_TWINNED_TERMS = 48 // that repay the sorting of the rows
};

// With weights in words, a term is a word.
static int64_t term_count(const kn_sliding_plan *plan) {
    return plan->shape.runs * plan->shape.run_words;
}

// Turns rows of taps into runs of terms, and keeps those in [begin, end). A term's number is
// tap * channels + channel.
static void list_terms(kn_product *product, const kn_sliding_work *work, const kn_panel *panel,
                       int64_t begin, int64_t end) {
    const kn_cells *cells = kn_cells_of(work);
    const int64_t channels = work->plan->shape.run_words;
    const int64_t tap_step = cells->axes[KN_WIDTH].tap_step, a_step = product->a_step;
    const int64_t channel_step =
        work->plan->words ? work->plan->packing.depth : work->source.strides[KN_CHANNEL];
    const bool joins = a_step == channels * channel_step && tap_step == 1 &&
                       panel->tap_step == channels * panel->channel_step;
    kn_segment *first = cells->segments + product->segment_count, *next = first;
    for (const kn_segment *row = cells->segments; row < first; row++) {
        int64_t runs = joins ? 1 : row->count, length = joins ? row->count * channels : channels;
        for (int64_t i = 0, tap = row->b; i < runs; i++, tap += tap_step) {
            int64_t skipped = kn_max(begin - tap * channels, 0);
            int64_t count = kn_min(end - tap * channels, length) - skipped;
            if (count > 0)
                *next++ =
                    (kn_segment){row->a + i * a_step + skipped * channel_step,
                                 tap * panel->tap_step + skipped * panel->channel_step, count};
        }
    }
    product->segments = first;
    product->segment_count = next - first;
    product->a_step = channel_step;
    product->b_data = panel->words;
    product->b_step = panel->channel_step;
    product->columns = panel->columns;
}

static bool weights_stay_in_cache(const kn_sliding_plan *plan) {
    return plan->shape.matrices * plan->shape.matrix_bytes < kn_process.cpu.l2_bytes / 4;
}

// Prefetches the weights that follow these terms of the panel, as many again.
static void prefetch_following(const kn_sliding_work *work, kn_product *product,
                               const kn_panel *panel, int64_t begin, int64_t end) {
    const kn_packed_shape *shape = &work->plan->shape;
    const int64_t total = shape->matrices * shape->matrix_bytes,
                  row_bytes = panel->channel_step * shape->word_bytes;
    if (work->plan->flips_kernel || weights_stay_in_cache(work->plan))
        return;
    const char *weights = work->operands->weights;
    const int64_t next = (const char *)panel->words - weights + end * row_bytes;
    product->prefetch = weights + (next + shape->runs * row_bytes < total ? next : 0);
    product->prefetch_bytes = (end - begin) * row_bytes;
}

// Prefetches as large a share of the plain weights that make the next panel.
static void prefetch_plain_panel(const kn_sliding_work *work, kn_product *product,
                                 const kn_panel *panel, int64_t begin, int64_t end) {
    const kilnn_tensor *weights = kn_plan_tensor(&work->plan->base, KN_SLOT_WEIGHTS);
    const int64_t next = panel->channel + panel->columns, terms = term_count(work->plan);
    if (!kn_streamed_order(work->plan) || weights->strides[0] != terms ||
        next + panel->columns > weights->shape[0])
        return;
    product->prefetch =
        (const float *)work->operands->weights + next * terms + begin * panel->columns;
    product->prefetch_bytes = (end - begin) * panel->columns * (int64_t)sizeof(float);
}

// The cell's product, in which each segment is a row of taps; or, where those are joined, one tap.
static void start_product(const kn_sliding_work *work, const kn_cell *cell, kn_product *product) {
    kn_cell_product(work, cell, product);
    kn_segment *rows = kn_cells_of(work)->segments;
    for (int64_t i = 0; work->plan->packing.joins_taps && i < product->segment_count; i++)
        rows[i] = (kn_segment){rows[i].a, rows[i].b / rows[i].count, 1};
}

// Makes the product start from the sums that take the zero points out.
static void take_out_zero_points(const kn_sliding_work *work, const kn_panel *panel,
                                 kn_product *product) {
    const kn_sliding_plan *plan = work->plan;
    const int32_t *of_weights = work->operands->zero_points;
    kn_zero_points points = {
        .a = (int32_t)work->operands->staged.zero_point,
        .b = of_weights ? of_weights + panel->channel : NULL,
        .column_sums =
            panel->sums + (plan->flips_kernel ? (plan->shape.runs - 1) * panel->channel_step : 0),
        .runs = product->segments,
        .run_count = product->segment_count,
        .run_step = kn_cells_of(work)->axes[KN_WIDTH].tap_step,
        .counts_backwards = plan->flips_kernel};
    for (int64_t i = 0; i < points.run_count; i++)
        points.terms += points.runs[i].count * plan->shape.run_words * plan->packing.depth;
    kn_product whole = *product;
    whole.b_step = panel->channel_step;
    whole.columns = panel->columns;
    if (of_weights)
        list_terms(&whole, work, panel, 0, term_count(plan));
    int32_t *sums = (int32_t *)(work->scratch + plan->at.first_sums);
    plan->words->start_sums(sums, &whole, &points);
    product->partial = sums;
    product->partial_step = of_weights ? panel->channel_step : 0;
}

static int64_t sums_pitch(const kn_sliding_plan *plan) {
    return plan->words ? kn_round_up(plan->unit_channels, plan->packing.lanes)
                       : plan->unit_channels;
}

// Points the product at a streamed piece, and fetches the next.
static void read_piece(kn_product *product, const kn_sliding_work *work, const kn_panel *panel,
                       kn_piece piece) {
    kn_segment *segments = (kn_segment *)product->segments;
    for (int64_t i = 0; i < product->segment_count; i++)
        segments[i].b -= piece.first * panel->columns;
    const kn_upcoming next = kn_piece_after(work, panel, piece);
    if (!next.data || product->rows < 2 * kn_gemm()->tile_rows)
        return;
    product->prefetch = next.data;
    product->prefetch_bytes = KN_STREAMED_TERMS * (int64_t)sizeof(float);
    product->prefetch_pitch = next.step * (int64_t)sizeof(float);
}

static int64_t chunk_start(const kn_sliding_plan *plan, int64_t chunk, bool streams) {
    return streams || !chunk ? chunk * KN_STREAMED_TERMS
                             : kn_split(term_count(plan), plan->chunks, chunk);
}

static void multiply_chunk(const kn_sliding_work *work, const kn_panel *panel, int64_t chunk,
                           bool streams) {
    const kn_sliding_plan *plan = work->plan;
    const kn_cells *cells = kn_cells_of(work);
    const int64_t terms = term_count(plan);
    const int64_t begin = chunk_start(plan, chunk, streams);
    const bool is_last = chunk == plan->chunks - 1;
    const int64_t end = is_last ? terms : chunk_start(plan, chunk + 1, streams);
    const bool has_zero_points =
        work->operands->staged.zero_point != 0 || work->operands->zero_points;
    const kn_piece piece = {begin, end - begin, 1};
    if (streams)
        kn_stream_piece(work, panel, piece);
    kn_cell cell;
    kn_first_cell(cells, &cell);
    do {
        kn_product product;
        start_product(work, &cell, &product);
        if (has_zero_points && chunk == 0)
            take_out_zero_points(work, panel, &product);
        list_terms(&product, work, panel, begin, end);
        if (streams)
            read_piece(&product, work, panel, piece);
        if (plan->chunks > 1) {
            const int64_t pitch = sums_pitch(plan);
            float *sums = (float *)(work->scratch + plan->at.products) + cell.first_row * pitch;
            if (chunk > 0) {
                product.partial = sums;
                product.partial_step = pitch;
            }
            if (!is_last) {
                product.c = sums;
                product.c_rows = (kn_rows){NULL, pitch};
                product.finish = kn_no_finish();
            }
        }
        if (kn_looks_ahead(plan)) {
            const double pixels = (double)kn_volume(KN_PLACE_AXES, work->box.size);
            kn_prefetch_ahead(&product, work, panel, (double)cell.first_row / pixels,
                              (double)cell.rows / pixels);
        } else if (cell.rows >= 2 * kn_gemm()->tile_rows &&
                   plan->packing.form == KN_PACKED_PANELS && !streams)
            (plan->packs_by_panel ? prefetch_plain_panel : prefetch_following)(work, &product,
                                                                               panel, begin, end);
        (plan->words ? plan->words->multiply : kn_gemm()->multiply)(&product);
    } while (kn_next_cell(cells, &cell));
}

void kn_direct_multiply(const kn_sliding_work *work, const kn_panel *panel) {
    for (int64_t chunk = 0; chunk < work->plan->chunks; chunk++)
        multiply_chunk(work, panel, chunk, false);
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t panels = kn_panels_per_group(g), group = unit / panels;
    const bool streams = work->plan->streams_weights;
    kn_panel panel = (streams ? kn_empty_panel : kn_open_panel)(work, group, unit % panels);
    kn_open_source(work, group * g->in_channels, g->in_channels);
    kn_open_target(work, panel.channel);
    for (int64_t chunk = 0; chunk < work->plan->chunks; chunk++)
        multiply_chunk(work, &panel, chunk, streams);
    kn_close_target(work, panel.channel, panel.columns);
}

void kn_direct_reserve(kn_sliding_plan *plan, const int64_t *sizes) {
    const kn_geometry *g = &plan->geometry;
    // When transposed, each cell has only one phase's share of the taps.
    int64_t panel_bytes = plan->shape.run_words * plan->unit_channels * plan->shape.word_bytes;
    for (int a = 0; a < KN_PLACE_AXES - plan->packing.joins_taps; a++)
        panel_bytes *= kn_ceil_div(g->axes[a].kernel, g->transposed ? g->axes[a].stride : 1);
    plan->chunks = kn_max(kn_ceil_div(panel_bytes, kn_process.cpu.l2_bytes / 4), 1);
    if (plan->streams_weights)
        plan->chunks = kn_ceil_div(term_count(plan), KN_STREAMED_TERMS);
    kn_cells_reserve(plan, sizes);
    const int64_t pixels = kn_volume(KN_PLACE_AXES, sizes);
    if (plan->chunks > 1)
        plan->at.products =
            kn_reserve(&plan->base.thread_bytes, pixels * sums_pitch(plan), sizeof(float));
    if (plan->words && plan->words->start_sums) {
        const bool vary = kn_words_have_zero_points(kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS));
        plan->at.first_sums = kn_reserve(&plan->base.thread_bytes,
                                         (vary ? pixels : 1) * sums_pitch(plan), sizeof(int32_t));
    }
}

// A tile's input stays in the second cache while each panel passes over it.
static int64_t tile_pixels(const kn_sliding_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    if (plan->streams_weights)
        return KN_STREAMING_ROWS;
    double floats = (double)(g->in_channels * kn_type_bytes(plan->kernel_type)) / sizeof(float) *
                        kn_input_pixels(g) / kn_output_pixels(g) +
                    (double)kn_min(g->out_channels, kn_gemm()->panel_columns);
    double fitting = (double)kn_process.cpu.l2_bytes / 3 / sizeof(float) / floats;
    int64_t pixels = kn_clamp((int64_t)fitting, LEAST_PIXELS, MOST_PIXELS);
    // Each phase of a transposed convolution has weights of its own, and needs its own rows.
    int64_t least = LEAST_PIXELS;
    for (int a = 0; a < KN_PLACE_AXES && g->transposed; a++)
        least = kn_min(least * g->axes[a].stride, 16 * MOST_PIXELS);
    return kn_max(pixels, least);
}

void kn_direct_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {kn_cells_start_tile, do_unit, true};
    const kn_geometry *g = &plan->geometry;
    plan->tail.kernels_activate = true;
    kn_cut_channels(plan, g->groups, g->out_channels, kn_gemm()->panel_columns);
    if (plan->tail.writes_dst)
        kn_geometry_join_axes(&plan->geometry);
    plan->padded_axes = kn_direct_padded_axes(plan);
    plan->streams_weights =
        kn_output_pixels(g) <= KN_STREAMING_ROWS && kn_streamed_order(plan) == KN_CHANNELS_INSIDE;
    const bool stages = plan->padded_axes || kn_must_stage(plan);
    if (kn_is_channels_last(g->src_strides) && !stages)
        kn_tile_pixels(&plan->tiling, g, tile_pixels(plan));
    else
        kn_tile_pixels_with_halo(&plan->tiling, g, tile_pixels(plan));
    int64_t sizes[KN_PLACE_AXES];
    kn_tiling_largest(&plan->tiling, sizes);
    kn_direct_reserve(plan, sizes);
    if (stages || !kn_reads_sparsely(g, &plan->tiling))
        kn_reserve_source(plan, g->in_channels);
    kn_reserve_target(plan);
    if (weights_stay_in_cache(plan) && !plan->streams_weights)
        kn_plan_lookahead(plan, false);
    plan->twins_rows = (g->out_channels - 1) % kn_gemm()->panel_columns < kn_gemm()->lanes &&
                       term_count(plan) >= LEAST_TWINNED_TERMS;
    plan->method = &method;
    plan->base.kernel = !plan->words                            ? "direct"
                        : plan->tail.stores == KN_STORES_FLOATS ? "direct_bf16"
                        : plan->tail.stores == KN_STORES_BYTES  ? "direct_int8"
                                                                : "direct_int16";
}
