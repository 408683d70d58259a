// What the direct method costs, with its padding skipped or staged.
#include "kernels/gemm.h"
#include "ops/conv/methods.h"

#include <math.h>

enum {
    CELL_CYCLES = 150,
    SUM_LATENCY = 4,
    FIRST_CACHE_FLOATS = 8192,
    MOST_PADDED_REACH = 64
};

// Along an axis: the outputs whose windows are whole, and the mean number of taps of the others.
typedef struct windows {
    double whole, clipped, clipped_taps;
} windows;

static windows count_windows(const kn_axis *axis, bool is_padded) {
    if (is_padded ||
        (axis->before <= 0 && kn_window_span(axis, axis->output) - axis->before <= axis->input))
        return (windows){(double)axis->output, 0, 0};
    int64_t first = kn_ceil_div(kn_max(axis->before, 0), axis->stride);
    int64_t end = kn_floor_div(axis->input + axis->before - kn_reach(axis), axis->stride) + 1;
    int64_t whole = kn_max(kn_min(end, axis->output) - first, 0);
    double lost = ((double)kn_max(axis->before, 0) / (double)axis->dilation + 1) / 2;
    double taps =
        fmin((double)axis->kernel - lost, (double)kn_ceil_div(axis->input, axis->dilation));
    return (windows){(double)whole, (double)(axis->output - whole), fmax(taps, 0)};
}

// A tile that is one vector wide has a load for each multiply-add.
static double cycles_per_row(const kn_geometry *g) {
    int64_t vectors = kn_ceil_div(g->out_channels, kn_gemm()->lanes);
    return vectors > 1 ? 0.5 * (double)vectors : 0.62;
}

// Goes through the kinds of cell: whole or clipped along each spatial axis. A cell with few rows
// waits for each sum's previous term, or for weights from the second cache.
static double cell_cycles(const kn_geometry *g, int first_padded) {
    windows along[KN_PLACE_AXES];
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++)
        along[a] = count_windows(&g->axes[a], a >= first_padded);
    const double panels = (double)kn_panels_per_group(g), per_row = cycles_per_row(g);
    const double vectors = (double)kn_ceil_div(g->out_channels, kn_gemm()->lanes);
    const double panel_floats = (double)(kn_tap_count(g) * g->in_channels) *
                                (double)kn_min(g->out_channels, kn_gemm()->panel_columns);
    const double per_term =
        fmax(SUM_LATENCY * panels, panel_floats > FIRST_CACHE_FLOATS ? 1.7 * vectors : 0);
    double cycles = 0;
    for (int kind = 0; kind < 8; kind++) {
        double cells = 1, rows = (double)g->axes[KN_BATCH].output, terms = (double)g->in_channels;
        for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++) {
            const kn_axis *axis = &g->axes[a];
            const bool is_clipped = kind >> (a - KN_DEPTH) & 1;
            // Clipped outputs have the same taps in runs of about the dilation.
            double alike =
                axis->dilation > axis->stride ? (double)axis->dilation / (double)axis->stride : 1;
            cells *= is_clipped ? along[a].clipped / alike : along[a].whole > 0;
            rows *= is_clipped ? alike : along[a].whole;
            terms *= is_clipped ? along[a].clipped_taps : (double)axis->kernel;
        }
        if (cells > 0)
            cycles += cells * (terms * fmax(rows * per_row, per_term) + CELL_CYCLES * panels);
    }
    return cycles;
}

static double best_cell_cycles(const kn_geometry *g, int *first_padded) {
    *first_padded = KN_PLACE_AXES;
    if (g->transposed)
        return kn_input_pixels(g) * (double)(kn_tap_count(g) * g->in_channels) * cycles_per_row(g);
    double best = cell_cycles(g, KN_PLACE_AXES);
    double staging =
        2 * CELL_CYCLES + 3 * KN_COPY_CYCLES * kn_input_pixels(g) * (double)g->in_channels;
    for (int a = KN_WIDTH; a >= KN_DEPTH && kn_reach(&g->axes[a]) <= MOST_PADDED_REACH &&
                           g->axes[a].stride <= g->axes[a].kernel;
         a--) {
        if (g->axes[a].before <= 0)
            continue;
        double cycles = cell_cycles(g, a) + staging;
        if (cycles < 0.9 * best) {
            best = cycles;
            *first_padded = a;
        }
    }
    return best;
}

// The f32 problem that has as many multiply-adds as this one has words.
static kn_geometry in_words(const kn_geometry *g, const kn_packing *packing,
                            const kn_word_gemm *gemm) {
    kn_geometry words = *g;
    kn_axis *width = &words.axes[KN_WIDTH];
    if (packing->joins_taps) {
        words.in_channels *= width->kernel;
        *width = (kn_axis){width->output, width->output, 1, 1, 1, 0, 0};
    }
    words.in_channels =
        (int64_t)ceil((double)kn_ceil_div(words.in_channels, gemm->depth) * gemm->cycles);
    return words;
}

int kn_direct_padded_axes(const kn_sliding_plan *plan) {
    const kn_geometry g =
        plan->words ? in_words(&plan->geometry, &plan->packing, plan->words) : plan->geometry;
    int first;
    best_cell_cycles(&g, &first);
    return (int)kn_max(KN_PLACE_AXES - first, plan->packing.joins_taps);
}

double kn_direct_cycles(const kn_geometry *g) {
    int first_padded;
    double vectors = (double)kn_ceil_div(g->out_channels, kn_gemm()->lanes);
    double reading_weights = 2 * (double)(kn_tap_count(g) * g->in_channels) * vectors;
    double storing = kn_output_pixels(g) * (1.5 * vectors + 3);
    return (double)g->groups * (best_cell_cycles(g, &first_padded) + reading_weights + storing) +
           kn_staging_cycles(g);
}

double kn_word_cycles(const kn_geometry *g, const kn_packing *packing, kilnn_type src_type,
                      kilnn_type weights_type) {
    const kn_word_gemm *gemm = kn_word_gemm_for(weights_type);
    const kn_geometry words = in_words(g, packing, gemm);
    double per_pixel = 0;
    if (src_type != gemm->a_type || g->in_channels % gemm->depth != 0)
        per_pixel = (packing->joins_taps && g->groups == 1 ? 0.3 : 3) +
                    KN_COPY_CYCLES * (double)g->in_channels / gemm->depth;
    // A transposition of a few channels takes as long as one of a whole vector.
    const int64_t idle =
        g->out_channels > KN_MAX_INTERLEAVED && !kn_is_channels_last(g->dst_strides)
            ? kn_max(kn_gemm()->lanes - g->out_channels, 0)
            : 0;
    return kn_direct_cycles(&words) +
           KN_TRANSPOSE_CYCLES * (double)(idle * g->groups) * kn_output_pixels(g) +
           per_pixel * kn_input_pixels(g) * (double)g->groups;
}
