// Depthwise convolution of bytes or bf16 on dot-product instructions.
//
// A 3x3 kernel makes its words in registers. For any other, the tile's source is staged with its
// padding, and then stacked into words, of which a window has fewer than it has taps.
#include "ops/conv/depthwise.h"

#include "kernels/gemm.h"

#include <math.h>

enum {
    STACKED_CHANNELS = 32,
    STACKED_PIXELS = 512,
    MOST_REACH = 256
};

const kn_word_depthwise *kn_depthwise_kernel_for(kilnn_type src_type, const kilnn_tensor *weights) {
    if (src_type == KILNN_BF16 && weights->type == KILNN_BF16)
        return kn_depthwise_bf16();
    const bool takes_bytes = kn_is_in(src_type, KN_BYTES) && !kn_words_have_zero_points(weights);
    return takes_bytes && kn_depthwise_int8()->depth ? kn_depthwise_int8() : NULL;
}

const kn_word_depthwise *kn_depthwise_kernel_of(const kn_sliding_plan *plan) {
    return kn_depthwise_kernel_for(plan->kernel_type, kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS));
}

double kn_staged_pixels(const kn_geometry *g, int64_t most_reach) {
    double pixels = 1;
    for (const kn_axis *axis = g->axes; axis < g->axes + KN_PLACE_AXES; axis++)
        pixels *= kn_reach(axis) > most_reach || axis->stride > axis->kernel
                      ? INFINITY
                      : (double)kn_window_span(axis, axis->output);
    return pixels;
}

// The axis along which joining leaves the fewest words; of equals, the one with the least halo.
static int joined_axis(const kn_geometry *g, int depth) {
    int best = KN_WIDTH;
    for (int a = KN_HEIGHT; a >= KN_DEPTH; a--)
        if (kn_ceil_div(g->axes[a].kernel, depth) * g->axes[best].kernel <
            kn_ceil_div(g->axes[best].kernel, depth) * g->axes[a].kernel)
            best = a;
    return best;
}

static int64_t word_count(const kn_geometry *g, int depth) {
    const int64_t joined = g->axes[joined_axis(g, depth)].kernel;
    return kn_tap_count(g) / joined * kn_ceil_div(joined, depth);
}

void kn_prepare_depthwise_words(const kn_sliding_work *work, int64_t channel, int64_t count,
                                int axis) {
    const kn_sliding_plan *plan = work->plan;
    const kn_panel panel = kn_panel_at(work, channel, 0);
    kn_word_filter filter = {panel.words,
                             plan->packing.stored,
                             count,
                             panel.tap_step,
                             1,
                             plan->geometry.axes[axis].kernel,
                             1,
                             work->operands->staged,
                             (uint32_t *)(work->scratch + plan->at.state)};
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++)
        *(a < axis ? &filter.outer : &filter.inner) *=
            a == axis ? 1 : plan->geometry.axes[a].kernel;
    kn_depthwise_kernel_of(plan)->prepare(&filter);
}

// Lists the words' rows, those with whole words first. Returns the number of those.
static int64_t list_segments(const kn_sliding_work *work, int axis, int depth,
                             kn_product *product) {
    const kn_axis *axes = work->plan->geometry.axes;
    int64_t counts[KN_PLACE_AXES], steps[KN_PLACE_AXES], whole = 0;
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++) {
        counts[a] = a == axis ? kn_ceil_div(axes[a].kernel, depth) : axes[a].kernel;
        steps[a] = axes[a].dilation * work->source.strides[a] * (a == axis ? depth : 1);
    }
    kn_segment *first = kn_cells_of(work)->segments, *next = first;
    const int64_t whole_words = depth == 2 ? axes[axis].kernel / depth : counts[axis];
    for (int is_cut = 0; is_cut < 2; is_cut++) {
        whole = next - first;
        for (int64_t line = 0; line < counts[KN_DEPTH] * counts[KN_HEIGHT]; line++) {
            const int64_t at[] = {0, line / counts[KN_HEIGHT], line % counts[KN_HEIGHT]};
            const int64_t cut = axis == KN_WIDTH         ? whole_words
                                : at[axis] < whole_words ? counts[KN_WIDTH]
                                                         : 0;
            const int64_t begin = is_cut ? cut : 0, end = is_cut ? counts[KN_WIDTH] : cut;
            if (begin < end)
                *next++ =
                    (kn_segment){at[KN_DEPTH] * steps[KN_DEPTH] + at[KN_HEIGHT] * steps[KN_HEIGHT] +
                                     begin * steps[KN_WIDTH],
                                 line * counts[KN_WIDTH] + begin, end - begin};
        }
    }
    product->segment_count = next - first;
    product->a_step = steps[KN_WIDTH];
    return whole;
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const kn_word_depthwise *kernel = kn_depthwise_kernel_of(plan);
    const int axis = joined_axis(g, kernel->depth);
    const int64_t channel = unit * plan->unit_channels,
                  count = kn_min(plan->unit_channels, g->groups - channel);
    uint32_t *stacked = (uint32_t *)(work->scratch + plan->at.products);
    kn_open_source(work, channel, count);
    kn_open_target(work, channel);
    kn_prepare_depthwise_words(work, channel, count, axis);
    kernel->stack(stacked, work->source.elements,
                  work->input_box.size[KN_BATCH] * work->source.strides[KN_BATCH],
                  g->axes[axis].dilation * work->source.strides[axis], &work->operands->staged);
    // With its padding staged, a tile is one cell.
    kn_cell cell;
    kn_product product;
    kn_first_cell(kn_cells_of(work), &cell);
    kn_cell_product(work, &cell, &product);
    product.columns = count;
    product.a_data = stacked;
    product.b_data = work->scratch + plan->at.state;
    product.b_step = word_count(g, kernel->depth) + 1;
    const int64_t whole = list_segments(work, axis, kernel->depth, &product);
    kernel->multiply(&product, whole);
    kn_close_target(work, channel, count);
}

static void plan_stacks(kn_sliding_plan *plan, const kn_word_depthwise *kernel) {
    static const kn_sliding_method method = {kn_cells_start_tile, do_unit, false};
    const kn_geometry *g = &plan->geometry;
    const int axis = joined_axis(g, kernel->depth);
    int64_t sizes[KN_PLACE_AXES], *bytes = &plan->base.thread_bytes;
    plan->lists_all_rows = true;
    plan->padded_axes = KN_PLACE_AXES - KN_DEPTH;
    kn_cut_channels(plan, 1, g->groups, STACKED_CHANNELS);
    kn_tile_pixels_with_halo(&plan->tiling, g, STACKED_PIXELS);
    kn_tiling_largest(&plan->tiling, sizes);
    kn_cells_reserve(plan, sizes);
    int64_t elements = kn_round_up(plan->unit_channels, kn_gemm()->lanes), step = 0;
    kn_reserve_source(plan, elements);
    for (int a = KN_WIDTH; a >= 0; a--) {
        step = a == axis ? elements * g->axes[a].dilation : step;
        elements *= kn_window_span(&g->axes[a], sizes[a]);
    }
    // The last words are stacked from beyond the staged source, and meet weights of zero.
    kn_reserve(bytes, (kernel->depth - 1) * step, kn_type_bytes(plan->kernel_type));
    plan->at.products = kn_reserve(bytes, elements, sizeof(uint32_t));
    kn_reserve_target(plan);
    plan->method = &method;
}

static bool is_3x3(const kn_sliding_plan *plan) {
    return !plan->tail.is_exact && kn_depthwise_is_3x3(&plan->geometry);
}

double kn_depthwise_word_cycles(const kn_sliding_plan *plan, const kn_geometry *g) {
    const kilnn_tensor *weights = kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS);
    const kn_word_depthwise *kernel = kn_depthwise_kernel_for(kn_src_type(plan), weights);
    if (!kernel || g->transposed || g->groups < kn_gemm()->lanes / 2)
        return INFINITY;
    const double per_vector =
        is_3x3(plan) ? 5 * kn_output_pixels(g)
                     : kn_output_pixels(g) * (0.6 * (double)word_count(g, kernel->depth) + 3) +
                           4 * kn_staged_pixels(g, MOST_REACH);
    return per_vector * (double)kn_ceil_div(g->groups, kn_gemm()->lanes) + kn_staging_cycles(g);
}

void kn_depthwise_plan_in_words(kn_sliding_plan *plan) {
    plan->kernel_type = kn_src_type(plan);
    const kn_word_depthwise *kernel = kn_depthwise_kernel_of(plan);
    plan->tail.stores = plan->kernel_type == KILNN_BF16 ? KN_STORES_FLOATS : KN_STORES_BYTES;
    if (is_3x3(plan)) {
        kn_tail trial = plan->tail;
        kn_tail_fuse(&trial, &plan->base, 1, true);
        plan->needs_tile = trial.addend_slot != KN_NO_SLOT || !trial.writes_dst;
        kn_depthwise_plan(plan);
    } else {
        plan_stacks(plan, kernel);
    }
    plan->at.state =
        kn_reserve(&plan->base.thread_bytes, kn_round_up(plan->unit_channels, kn_gemm()->lanes),
                   (word_count(&plan->geometry, kernel->depth) + 1) * (int64_t)sizeof(uint32_t));
    plan->base.kernel = plan->kernel_type == KILNN_BF16 ? "depthwise_bf16" : "depthwise_int8";
}
