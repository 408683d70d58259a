// Transposed convolution as a matrix product and an overlap-add. Each input pixel times the weights
// is a whole kernel's worth of outputs, which fills vectors however few the output channels are.
#include "kernels/gemm.h"
#include "kernels/move.h"
#include "kernels/window.h"
#include "ops/conv/methods.h"

#include <math.h>

enum {
    MOST_COLUMNS = 1 << 16,
    MOST_FLOATS = 1 << 22,
    LEAST_ROWS = 48,
    MOST_ROWS = 256
};

static int64_t column_count(const kn_geometry *g) {
    return kn_saturating_mul(kn_tap_count(g), g->out_channels);
}

// Wide weights are copied a panel at a time, since their rows would share cache sets.
static bool copies_weights(const kn_geometry *g) {
    return column_count(g) > 4 * kn_gemm()->panel_columns;
}

// The input pixels that are multiplied at a time: more of them if they must repay that copy.
static int64_t block_rows(const kn_geometry *g) {
    return copies_weights(g) ? kn_clamp(MOST_FLOATS / 16 / column_count(g), LEAST_ROWS, MOST_ROWS)
                             : LEAST_ROWS;
}

static void choose_tiling(kn_tiling *tiling, const kn_geometry *g) {
    // Enough outputs for a block of inputs, and at least what fits in a corner of the cache.
    int64_t pixels = block_rows(g) * 7 / 8;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        pixels = kn_min(pixels * g->axes[a].stride, MOST_FLOATS / 64);
    kn_tile_pixels_with_halo(tiling, g,
                             kn_max(pixels, kn_process.cpu.l2_bytes / 32 / g->out_channels));
}

// The sums cover the tile, and a margin for the outputs that its inputs reach outside it.
static int64_t margin(const kn_axis *axis) {
    return kn_reach(axis) - 1;
}

static int64_t sum_floats(const kn_geometry *g, const int64_t *sizes) {
    int64_t floats = g->out_channels;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        floats = kn_saturating_mul(floats, sizes[a] + 2 * margin(&g->axes[a]));
    return floats;
}

static int64_t segment_count(const kn_geometry *g) {
    const kn_axis *width = &g->axes[KN_WIDTH];
    return kn_tap_count(g) / (width->dilation == 1 ? width->kernel : 1);
}

double kn_scatter_cycles(const kn_geometry *g) {
    // A panel of output channels fills the direct method's vectors already.
    if (!g->transposed || g->in_channels == 0 || g->out_channels >= kn_gemm()->panel_columns ||
        column_count(g) > MOST_COLUMNS)
        return INFINITY;
    const kn_geometry one = kn_one_image(g);
    kn_tiling tiling;
    int64_t sizes[KN_PLACE_AXES];
    choose_tiling(&tiling, &one);
    kn_tiling_largest(&tiling, sizes);
    if (sum_floats(g, sizes) > MOST_FLOATS)
        return INFINITY;
    double inputs = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        inputs *= (double)kn_inputs_for(g, a, sizes[a]);
    double vectors = (double)kn_ceil_div(column_count(g), kn_gemm()->lanes);
    double per_input =
        vectors * (0.53 * (double)g->in_channels + 3) + 6 * (double)segment_count(g) + 8;
    double per_tile = inputs * per_input + (double)sum_floats(g, sizes) * 3 * KN_COPY_CYCLES + 1000;
    return (double)(g->groups * g->axes[KN_BATCH].input) * (double)kn_tiling_count(&tiling) *
               per_tile +
           kn_staging_cycles(g);
}

typedef struct scatter_state {
    kn_image sums;
    int64_t sum_count;
    kn_nest inputs; // operand 0 is the source, and 1 the sums
    int64_t source_rows[MOST_ROWS], sum_rows[MOST_ROWS];
} scatter_state;

static scatter_state *state_of(const kn_sliding_work *work) {
    return (scatter_state *)(work->scratch + work->plan->at.state);
}

static void list_segments(const kn_sliding_work *work, const int64_t *strides) {
    const kn_geometry *g = &work->plan->geometry;
    kn_segment *segments = (kn_segment *)(work->scratch + work->plan->at.segments);
    const int64_t count = segment_count(g), taps = kn_tap_count(g) / count;
    for (int64_t i = 0; i < count; i++) {
        int64_t tap = i * taps, offset = 0;
        for (int a = KN_WIDTH; a >= KN_DEPTH; a--) {
            offset += tap % g->axes[a].kernel * g->axes[a].dilation * strides[a];
            tap /= g->axes[a].kernel;
        }
        segments[i] = (kn_segment){i * taps * g->out_channels, offset, taps * g->out_channels};
    }
}

static void start_tile(kn_sliding_work *work) {
    const kn_geometry *g = &work->plan->geometry;
    scatter_state *state = state_of(work);
    kn_image *sums = &state->sums;
    sums->data = (float *)(work->scratch + work->plan->at.tile);
    sums->origin = 0;
    sums->strides[KN_CHANNEL] = 1;
    kn_nest_clear(&state->inputs);
    state->inputs.offset[0] = work->source.origin;
    int64_t stride = g->out_channels;
    for (int a = KN_WIDTH; a >= 0; a--) {
        const kn_axis *axis = &g->axes[a];
        int64_t first = work->input_box.start[a];
        sums->strides[a] = stride;
        sums->origin += margin(axis) * stride;
        kn_nest_add(&state->inputs, (kn_loop){work->input_box.size[a],
                                              {work->source.strides[a], axis->stride * stride}});
        state->inputs.offset[0] += first * work->source.strides[a];
        state->inputs.offset[1] +=
            (first * axis->stride - axis->before - work->box.start[a] + margin(axis)) * stride;
        stride *= work->box.size[a] + 2 * margin(axis);
    }
    state->sum_count = stride;
    list_segments(work, sums->strides);
}

static void multiply_block(const kn_sliding_work *work, const float *weights, int64_t rows,
                           float *products) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t columns = column_count(g), width = kn_gemm()->panel_columns;
    const bool copies = copies_weights(g) && rows > 2 * kn_gemm()->tile_rows;
    float *panel = products + block_rows(g) * columns;
    kn_segment all = {0, 0, g->in_channels};
    kn_product product = {.rows = rows,
                          .a = work->source.data,
                          .a_rows = {state_of(work)->source_rows, 0},
                          .a_step = 1,
                          .b_step = copies ? width : columns,
                          .segments = &all,
                          .segment_count = 1,
                          .c_rows = {NULL, columns},
                          .finish = kn_no_finish()};
    for (int64_t column = 0; column < columns; column += width) {
        product.columns = kn_min(width, columns - column);
        product.b = copies ? panel : weights + column;
        product.c = products + column;
        kn_row_copy copy = {g->in_channels, product.columns, width, 1, columns, 1};
        if (copies)
            kn_move()->copy_rows(panel, weights + column, &copy, sizeof(float));
        kn_gemm()->multiply(&product);
    }
}

static const float *repeated(float *row, const float *values, int64_t count, int64_t pixels) {
    if (!values)
        return NULL;
    kn_move()->copy_rows(row, values, &(kn_row_copy){pixels, count, count, 1, 0, 1}, sizeof(float));
    return row;
}

// A row of pixels is one run, along which the scales and the bias are repeated. The results go to
// dst, or stay in place.
static void finish_sums(const kn_sliding_work *work, int64_t channel, float *spare) {
    const kn_sliding_plan *plan = work->plan;
    const kn_image *sums = &state_of(work)->sums;
    const int64_t *size = work->box.size, channels = plan->geometry.out_channels,
                  *strides = plan->tail.writes_dst ? plan->geometry.dst_strides : sums->strides;
    const int64_t origin =
        plan->tail.writes_dst ? kn_place_offset(work->box.start, strides) : sums->origin;
    float *data = plan->tail.writes_dst ? work->run->data[KN_SLOT_DST] : sums->data;
    const kn_finish finish = kn_tail_finish(&plan->tail, work->run, 0, channel);
    kn_product rows = {.rows = size[KN_HEIGHT],
                       .columns = size[KN_WIDTH] * channels,
                       .a_rows = {NULL, sums->strides[KN_HEIGHT]},
                       .c_rows = {NULL, strides[KN_HEIGHT]},
                       .finish = finish};
    rows.finish.scales = repeated(spare, finish.scales, channels, size[KN_WIDTH]);
    rows.finish.bias = repeated(spare + rows.columns, finish.bias, channels, size[KN_WIDTH]);
    for (int64_t slice = 0; slice < size[KN_BATCH] * size[KN_DEPTH]; slice++) {
        const int64_t place[] = {slice / size[KN_DEPTH], slice % size[KN_DEPTH], 0, 0},
                      at = origin + kn_place_offset(place, strides);
        rows.a = sums->data + sums->origin + kn_place_offset(place, sums->strides);
        rows.c = data + at;
        rows.finish.addend = finish.addend ? finish.addend + at : NULL;
        kn_window()->finish_rows(&rows);
    }
}

// Inputs are added in order, so a sum does not depend on where the tiles are cut.
static void do_unit(kn_sliding_work *work, int64_t group) {
    const kn_sliding_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    scatter_state *state = state_of(work);
    const float zero = 0, *weights = kn_panel_at(work, group, 0).data;
    float *products = (float *)(work->scratch + plan->at.products);
    kn_row_copy fill = {.rows = 1, .count = state->sum_count, .dst_step = 1};
    kn_move()->copy_rows(state->sums.data, &zero, &fill, sizeof(float));
    kn_open_source(work, group * g->in_channels, g->in_channels);

    const int64_t inputs = kn_nest_volume(&state->inputs, 0),
                  blocks = kn_ceil_div(inputs, block_rows(g));
    for (int64_t block = 0; block < blocks; block++) {
        int64_t first = kn_split(inputs, blocks, block),
                rows = kn_split(inputs, blocks, block + 1) - first;
        kn_nest_offsets(&state->inputs, 0, first, rows, state->source_rows);
        kn_nest_offsets(&state->inputs, 1, first, rows, state->sum_rows);
        multiply_block(work, weights, rows, products);
        kn_window()->scatter_add(
            &(kn_product){.rows = rows,
                          .a = products,
                          .a_rows = {NULL, column_count(g)},
                          .segments = (const kn_segment *)(work->scratch + plan->at.segments),
                          .segment_count = segment_count(g),
                          .c = state->sums.data,
                          .c_rows = {state->sum_rows, 0}});
    }
    if (plan->tail.writes_dst || plan->tail.fused_count)
        finish_sums(work, group * g->out_channels, products);
    if (!plan->tail.writes_dst)
        kn_store_tile(work, group * g->out_channels, g->out_channels,
                      state->sums.data + state->sums.origin, state->sums.strides);
}

void kn_scatter_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {start_tile, do_unit, false};
    const kn_geometry *g = &plan->geometry;
    choose_tiling(&plan->tiling, g);
    int64_t sizes[KN_PLACE_AXES], *bytes = &plan->base.thread_bytes;
    int64_t pixels = kn_tiling_largest(&plan->tiling, sizes);
    plan->units = g->groups;
    plan->unit_channels = g->out_channels;
    plan->at.state = kn_reserve(bytes, 1, sizeof(scatter_state));
    plan->at.segments = kn_reserve(bytes, segment_count(g), sizeof(kn_segment));
    plan->at.tile = kn_reserve(bytes, sum_floats(g, sizes), sizeof(float));
    plan->at.products = kn_reserve(
        bytes,
        kn_max(block_rows(g) * column_count(g) + g->in_channels * kn_gemm()->panel_columns,
               2 * sizes[KN_WIDTH] * g->out_channels),
        sizeof(float));
    kn_reserve_source(plan, g->in_channels);
    kn_tail_fuse(&plan->tail, &plan->base, 1,
                 g->groups == 1 && kn_is_channels_last(g->dst_strides) &&
                     g->dst_strides[KN_WIDTH] == g->out_channels);
    kn_tail_reserve(&plan->tail, &plan->base, pixels * g->out_channels);
    plan->method = &method;
    plan->base.kernel = "scatter";
}
