// Convolution with vectors along the width, for groups with too few channels to fill one.
//
// Each input channel of a tile is staged as padded planes, one for each phase of the strides. Seen
// as flat arrays, a tap is then just a shift, and rows run on into each other, so short rows fill
// vectors too. The results that straddle two rows are dropped.
#include "kernels/gemm.h"
#include "kernels/move.h"
#include "ops/conv/methods.h"

#include <math.h>

enum {
    MOST_TAPS = 1 << 16,
    MOST_STAGED_FLOATS = 1 << 23,
    SLAB_FLOATS = 6144,
    MOST_PIXELS = 2048
};

typedef struct planes {
    int64_t phases[KN_PLACE_AXES], lengths[KN_PLACE_AXES];
    int64_t strides[KN_IMAGE_AXES]; // the channel's is the size of a plane
    int64_t phase_count;
    int64_t columns;         // up to the last real output
    int64_t listed_tap_step; // of the weights for which the segments are listed
} planes;

static void measure_planes(planes *p, const kn_geometry *g, const int64_t *sizes) {
    int64_t volume = 1;
    p->phase_count = p->columns = 1;
    for (int a = KN_WIDTH; a >= 0; a--) {
        const kn_axis *axis = &g->axes[a];
        bool is_strided = axis->stride > 1;
        p->phases[a] =
            is_strided ? kn_min(axis->kernel, axis->stride / kn_gcd(axis->stride, axis->dilation))
                       : 1;
        p->lengths[a] =
            sizes[a] + (is_strided ? (kn_reach(axis) - 1) / axis->stride : kn_reach(axis) - 1);
        p->strides[a] = volume;
        p->phase_count *= p->phases[a];
        p->columns += (sizes[a] - 1) * volume;
        volume = kn_min(kn_saturating_mul(volume, p->lengths[a]), MOST_STAGED_FLOATS);
    }
    p->strides[KN_CHANNEL] = kn_odd_pitch(volume);
}

// A unit is one panel of each group in a slab.
typedef struct blocking {
    kn_tiling tiling;
    planes largest;
    int64_t slab_groups, rows;
} blocking;

static bool is_planar(const int64_t *strides) {
    return kn_abs(strides[KN_WIDTH]) <= 2;
}

static void choose_blocking(blocking *b, const kn_geometry *g) {
    int64_t sizes[KN_PLACE_AXES] = {1, 1, 1, 1};
    measure_planes(&b->largest, g, sizes);
    b->rows = kn_min(g->out_channels, kn_gemm()->panel_columns);
    // A transposition wants whole vectors of channels.
    int64_t least_groups = 1;
    if (!is_planar(g->src_strides))
        least_groups = kn_ceil_div(16, g->in_channels);
    if (!is_planar(g->dst_strides))
        least_groups = kn_max(least_groups, kn_ceil_div(16, g->out_channels));
    int64_t most_groups = b->rows < g->out_channels ? 1 : g->groups;
    least_groups = kn_min(least_groups, most_groups);

    int64_t pixel_floats = g->in_channels * b->largest.phase_count + b->rows;
    int64_t pixels = kn_process.cpu.l2_bytes / 16 / (pixel_floats * least_groups);
    kn_tile_pixels_with_halo(&b->tiling, g, kn_clamp(pixels, 64, MOST_PIXELS));
    kn_tiling_largest(&b->tiling, sizes);
    measure_planes(&b->largest, g, sizes);
    int64_t fitting = SLAB_FLOATS / pixel_floats / b->largest.strides[KN_CHANNEL];
    b->slab_groups = kn_clamp(fitting / least_groups * least_groups, least_groups, most_groups);
}

static double staged_floats(const blocking *b, const kn_geometry *g) {
    return (double)b->largest.strides[KN_CHANNEL] * (double)b->largest.phase_count *
           (double)g->in_channels;
}

// Short rows cost a whole vector each.
double kn_plane_cycles(bool has_rows, int64_t width, int64_t channels) {
    double fill = (double)kn_round_up(width, kn_gemm()->lanes) / (double)width;
    if (has_rows)
        return KN_COPY_CYCLES * fill;
    return KN_TRANSPOSE_CYCLES * fill *
           (channels > KN_MAX_INTERLEAVED && channels < 16 ? 16.0 / (double)channels : 1);
}

double kn_planar_cycles(const kn_geometry *g) {
    if (g->transposed || kn_tap_count(g) > MOST_TAPS || g->in_channels == 0)
        return INFINITY;
    blocking b;
    choose_blocking(&b, g);
    if (kn_reads_sparsely(g, &b.tiling))
        return INFINITY;
    if ((staged_floats(&b, g) + (double)(b.rows * b.largest.strides[KN_CHANNEL])) *
            (double)b.slab_groups >=
        MOST_STAGED_FLOATS)
        return INFINITY;
    double rows = (double)g->out_channels, terms = (double)(kn_tap_count(g) * g->in_channels);
    double vectors = (double)kn_ceil_div(b.largest.columns, kn_gemm()->lanes);
    // Most loads straddle two cache lines, which limits tiles of one or two rows.
    double arithmetic = vectors * (terms * fmax(0.53 * rows, 1.1) + 1.5 * rows);
    int64_t width = g->axes[KN_WIDTH].output;
    double staging = staged_floats(&b, g) *
                     kn_plane_cycles(is_planar(g->src_strides), width, g->groups * g->in_channels);
    // Too few channels to transpose, and too far apart to interleave, are moved one by one.
    const int64_t apart = g->axes[KN_WIDTH].stride * kn_abs(g->src_strides[KN_WIDTH]);
    if (apart > KN_MAX_INTERLEAVED && apart <= KN_MAX_INTERLEAVED * g->axes[KN_WIDTH].stride)
        staging = staged_floats(&b, g);
    double calls = 60 + 400.0 * (double)(b.largest.phase_count + 1) / (double)b.slab_groups;
    double storing = kn_output_pixels(g) * rows *
                     kn_plane_cycles(is_planar(g->dst_strides), width, g->groups * g->out_channels);
    return (double)g->groups *
           ((double)kn_tiling_count(&b.tiling) * (arithmetic + staging + calls) + storing);
}

static planes *planes_of(const kn_sliding_work *work) {
    return (planes *)(work->scratch + work->plan->at.state);
}

static int64_t slab_groups(const kn_sliding_plan *plan) {
    return plan->staged_channels / plan->geometry.in_channels;
}

static int64_t phase_floats(const kn_sliding_work *work) {
    return work->plan->staged_channels * planes_of(work)->strides[KN_CHANNEL];
}

// With one input channel, a row of taps is one segment. Otherwise a tap's channels are.
static bool joins_taps(const kn_geometry *g) {
    return g->in_channels == 1 && g->axes[KN_WIDTH].stride == 1;
}

static int64_t segment_count(const kn_geometry *g) {
    return kn_tap_count(g) / (joins_taps(g) ? g->axes[KN_WIDTH].kernel : 1);
}

// Where segment i starts in the staged planes.
static int64_t segment_offset(const kn_sliding_work *work, int64_t i) {
    const kn_geometry *g = &work->plan->geometry;
    const planes *p = planes_of(work);
    int64_t offset = 0, phase_step = phase_floats(work);
    for (int a = joins_taps(g) ? KN_HEIGHT : KN_WIDTH; a >= KN_DEPTH; a--) {
        const kn_axis *axis = &g->axes[a];
        int64_t tap = i % axis->kernel;
        i /= axis->kernel;
        offset +=
            tap % p->phases[a] * phase_step + tap * axis->dilation / axis->stride * p->strides[a];
        phase_step *= p->phases[a];
    }
    return offset;
}

// The weights' offsets are for a tap_step of `tap_step`.
static void list_segments(const kn_sliding_work *work, int64_t tap_step) {
    const kn_geometry *g = &work->plan->geometry;
    kn_segment *segments = (kn_segment *)(work->scratch + work->plan->at.segments);
    int64_t taps = joins_taps(g) ? g->axes[KN_WIDTH].kernel : 1;
    for (int64_t i = 0, count = segment_count(g); i < count; i++) {
        segments[i] =
            (kn_segment){i * taps * tap_step, segment_offset(work, i), taps * g->in_channels};
    }
}

static bool reads_padding(const kn_sliding_work *work) {
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const kn_axis *axis = &work->plan->geometry.axes[a];
        int64_t first = work->box.start[a] * axis->stride - axis->before;
        if (first < 0 || first + planes_of(work)->lengths[a] * axis->stride > axis->input)
            return true;
    }
    return false;
}

static void start_tile(kn_sliding_work *work) {
    const kn_sliding_plan *plan = work->plan;
    planes *p = planes_of(work);
    measure_planes(p, &plan->geometry, work->box.size);
    // Every slab of the tile overwrites the same places, so the padding is written once.
    if (reads_padding(work)) {
        const float padding = 0;
        kn_row_copy fill = {.rows = 1, .count = p->phase_count * phase_floats(work), .dst_step = 1};
        kn_move()->copy_rows(work->scratch + plan->at.staged, &padding, &fill, sizeof(float));
    }
    p->listed_tap_step = 0;
}

static void stage_phase(const kn_sliding_work *work, int64_t phase, int64_t channel,
                        int64_t count) {
    const kn_geometry *g = &work->plan->geometry;
    const planes *p = planes_of(work);
    float *to = (float *)(work->scratch + work->plan->at.staged) + phase * phase_floats(work);
    int64_t from = channel * g->src_strides[KN_CHANNEL];
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int a = KN_WIDTH; a >= 0; a--) {
        const kn_axis *axis = &g->axes[a];
        int64_t first = work->box.start[a] * axis->stride - axis->before,
                skipped = kn_max(-first, 0), end = axis->input - first;
        if (axis->stride > 1) {
            first += phase % p->phases[a] * axis->dilation % axis->stride;
            phase /= p->phases[a];
            skipped = kn_max(kn_ceil_div(-first, axis->stride), 0);
            end = kn_ceil_div(axis->input - first, axis->stride);
        }
        int64_t length = kn_min(end, p->lengths[a]) - skipped;
        if (length <= 0)
            return;
        to += skipped * p->strides[a];
        from += (first + skipped * axis->stride) * g->src_strides[a];
        if (length > 1)
            kn_nest_add(&nest,
                        (kn_loop){length, {p->strides[a], axis->stride * g->src_strides[a]}});
    }
    kn_nest_add(&nest, (kn_loop){count, {p->strides[KN_CHANNEL], g->src_strides[KN_CHANNEL]}});
    kn_recode_nest(kn_plain(to, KILNN_F32), kn_coded_at(work->operands->src, from), &nest);
}

// Returns the number of output channels that it put in the tile.
static int64_t convolve_slab(const kn_sliding_work *work, int64_t group, int64_t groups,
                             int64_t panel_index) {
    const kn_sliding_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    planes *p = planes_of(work);
    const int64_t plane = p->strides[KN_CHANNEL];
    kn_product product = {.columns = p->columns,
                          .a_rows = {NULL, 1},
                          .b = (const float *)(work->scratch + plan->at.staged),
                          .b_step = joins_taps(g) ? g->axes[KN_WIDTH].dilation : plane,
                          .segments = (const kn_segment *)(work->scratch + plan->at.segments),
                          .segment_count = segment_count(g),
                          .c = (float *)(work->scratch + plan->at.tile),
                          .c_rows = {NULL, plane}};
    for (int64_t i = 0; i < groups; i++) {
        kn_panel panel = kn_panel_at(work, group + i, panel_index);
        if (panel.tap_step != p->listed_tap_step)
            list_segments(work, p->listed_tap_step = panel.tap_step);
        product.rows = panel.columns;
        product.a = panel.data;
        product.a_step = joins_taps(g) ? panel.tap_step : panel.channel_step;
        product.finish = kn_tail_finish(&plan->tail, work->run, 0, panel.channel);
        product.finish.is_per_row = true;
        kn_gemm()->multiply(&product);
        product.b += g->in_channels * plane;
        product.c += panel.columns * plane;
    }
    return groups * product.rows;
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const planes *p = planes_of(work);
    const int64_t panels = kn_panels_per_group(g), group = unit / panels * slab_groups(plan);
    const int64_t groups = kn_min(slab_groups(plan), g->groups - group);
    if (work->source_channel != group * g->in_channels) {
        work->source_channel = group * g->in_channels;
        for (int64_t phase = 0; phase < p->phase_count; phase++)
            stage_phase(work, phase, work->source_channel, groups * g->in_channels);
    }
    int64_t channels = convolve_slab(work, group, groups, unit % panels);
    int64_t channel = group * g->out_channels + unit % panels * kn_gemm()->panel_columns;
    kn_store_tile(work, channel, channels, (float *)(work->scratch + plan->at.tile), p->strides);
}

void kn_planar_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {start_tile, do_unit, false};
    const kn_geometry *g = &plan->geometry;
    blocking b;
    choose_blocking(&b, g);
    plan->tiling = b.tiling;
    plan->units = kn_ceil_div(g->groups, b.slab_groups) * kn_panels_per_group(g);
    plan->unit_channels = b.slab_groups * b.rows;
    plan->staged_channels = b.slab_groups * g->in_channels;

    int64_t *bytes = &plan->base.thread_bytes, plane = b.largest.strides[KN_CHANNEL];
    plan->at.state = kn_reserve(bytes, 1, sizeof(planes));
    plan->at.segments = kn_reserve(bytes, segment_count(g), sizeof(kn_segment));
    plan->at.staged =
        kn_reserve(bytes, b.largest.phase_count * plan->staged_channels * plane, sizeof(float));
    plan->at.tile = kn_reserve(bytes, plan->unit_channels * plane, sizeof(float));
    kn_tail_fuse(&plan->tail, &plan->base, 1, false);
    kn_tail_reserve(&plan->tail, &plan->base, plan->unit_channels * plane);
    plan->method = &method;
    plan->base.kernel = "planar";
}
