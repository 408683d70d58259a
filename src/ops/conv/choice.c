#include "ops/conv/choice.h"

#include "kernels/gemm.h"
#include "kernels/winograd.h"
#include "ops/conv/methods.h"

#include <math.h>

enum {
    // Sums of this many products of bytes, less their zero points, stay below 2^24.
    MOST_TERMS_EXACT_IN_F32 = 258,
    MOST_JOINED_TAPS = 1024
};

typedef struct candidate {
    kn_packing packing;
    double cycles;
} candidate;

typedef struct method {
    void (*plan)(kn_sliding_plan *);
    double cycles;
} method;

static bool is_depthwise(const kn_geometry *g) {
    return g->in_channels == 1 && g->out_channels == 1;
}

static void try_winograd(candidate *best, const kn_geometry *g) {
    // The direct method is the more accurate, and skips the padding, so Winograd's must win
    // clearly.
    double least = 0.9 * best->cycles;
    int chosen = 0;
    for (int form = 1; form <= KN_WINOGRAD_FORMS && kn_tap_count(g) > 1; form++) {
        double cycles = kn_winograd_cycles(g, form);
        if (cycles < least) {
            least = cycles;
            chosen = form;
        }
    }
    if (chosen && !(g->out_channels < 2 * kn_gemm()->lanes && kn_planar_cycles(g) < least)) {
        best->packing.form = KN_PACKED_PANELS;
        best->packing.winograd_form = chosen;
        best->cycles = least;
    }
}

static candidate in_f32(kn_packing packing, const kn_geometry *g, bool may_transform) {
    candidate best = {packing, is_depthwise(g) ? kn_depthwise_cycles(g) : kn_direct_cycles(g)};
    const double scatter = kn_scatter_cycles(g);
    if (is_depthwise(g))
        best.packing.form = KN_PACKED_CHANNELWISE;
    if (scatter < best.cycles)
        best.packing.form = KN_PACKED_SCATTER;
    best.cycles = fmin(best.cycles, scatter);
    if (may_transform && !is_depthwise(g))
        try_winograd(&best, g);
    return best;
}

// Few channels leave much of each tap's last word empty, so they run on into the next tap instead.
static bool joins_taps(const kn_packing *packing, const kn_geometry *g,
                       const kilnn_tensor *weights) {
    const kn_axis *width = &g->axes[KN_WIDTH];
    return !kn_words_have_zero_points(weights) && !packing->transposed &&
           g->in_channels % packing->depth != 0 && g->in_channels < 4 * packing->depth &&
           width->kernel > 1 && width->dilation == 1 && width->kernel <= MOST_JOINED_TAPS &&
           width->stride <= width->kernel;
}

static method fastest_on_words(const kn_geometry *g, const kn_packing *packing, kilnn_type src_type,
                               const kilnn_tensor *weights) {
    const method direct = {kn_direct_plan, kn_word_cycles(g, packing, src_type, weights->type)};
    const method grouped = {kn_grouped_plan, kn_grouped_cycles(g, src_type, weights)};
    return grouped.cycles < direct.cycles ? grouped : direct;
}

static candidate in_words(kn_packing packing, const kn_geometry *g, kilnn_type src_type,
                          const kilnn_tensor *weights) {
    kn_pack_in_words(&packing, weights->type);
    packing.joins_taps = joins_taps(&packing, g, weights);
    const bool is_empty = g->in_channels == 0 || g->out_channels == 0 || kn_output_pixels(g) == 0;
    return (candidate){packing,
                       is_empty ? 0 : fastest_on_words(g, &packing, src_type, weights).cycles};
}

// What the f32 methods pay for narrow tensors. dst is taken to be like src if that is a float.
static double converting_cycles(const kn_geometry *g, kilnn_type src_type) {
    double elements = kn_input_pixels(g) * (double)g->in_channels;
    if (kn_is_in(src_type, KN_FLOATS))
        elements += kn_output_pixels(g) * (double)g->out_channels;
    return elements * (double)g->groups * KN_CONVERT_CYCLES;
}

kn_packing kn_choose_packing(const kn_conv_problem *p, const kn_geometry *g, kilnn_type src_type,
                             bool transposed) {
    const kilnn_type type = p->weights->type;
    const kn_packing panels = {.form = KN_PACKED_PANELS,
                               .transposed = transposed,
                               .width = kn_gemm()->panel_columns,
                               .groups = g->groups};
    const bool are_floats = kn_is_in(type, KN_FLOATS);
    const bool has_words = kn_word_gemm_for(type) && (!are_floats || src_type == type);
    const bool fits_f32 =
        are_floats || (type != KILNN_S16 && kn_saturating_mul(kn_tap_count(g), g->in_channels) <=
                                                MOST_TERMS_EXACT_IN_F32);
    candidate best = {panels, INFINITY};
    if (!fits_f32 && is_depthwise(g)) {
        best.packing.form = KN_PACKED_CHANNELWISE;
        best.packing.stored = KILNN_S32;
        return best.packing;
    }
    if (fits_f32 && g->in_channels > 0 && g->out_channels > 0 && kn_output_pixels(g) > 0)
        best = in_f32(panels, g, are_floats && p->algorithm != KILNN_CONV_DIRECT);
    best.packing.stored = type == KILNN_F32 ? KILNN_NO_TYPE : KILNN_F32;
    if (!has_words || (is_depthwise(g) && best.cycles < INFINITY))
        return best.packing;
    if (best.cycles < INFINITY)
        best.cycles = fmin(best.cycles, kn_planar_cycles(g)) + converting_cycles(g, src_type);
    const candidate words = in_words(panels, g, src_type, p->weights);
    return words.cycles < best.cycles ? words.packing : best.packing;
}

// These add the same terms in the same order, so any of them may run.
static method fastest_plain_method(const kn_sliding_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    method best = plan->packing.form == KN_PACKED_CHANNELWISE
                      ? (method){kn_depthwise_plan, kn_depthwise_cycles(g)}
                      : (method){kn_direct_plan, kn_direct_cycles(g)};
    if (plan->kernel_type != KILNN_F32)
        return best;
    const method others[] = {{kn_planar_plan, kn_planar_cycles(g)},
                             {kn_pointwise_plan, kn_pointwise_cycles(plan)}};
    for (int i = 0; i < KN_COUNT_OF(others); i++)
        best = others[i].cycles < best.cycles ? others[i] : best;
    return best;
}

// In bf16 the kernels on words have bits of their own, so the batch's size must not decide.
static bool suits_depthwise_words(const kn_sliding_plan *plan) {
    if (plan->packing.form != KN_PACKED_CHANNELWISE || !plan->packing.stored)
        return false;
    kn_geometry one = plan->geometry;
    one.axes[KN_BATCH].input = one.axes[KN_BATCH].output = 1;
    const double cycles = kn_depthwise_word_cycles(plan, &one);
    return cycles < INFINITY && (plan->kernel_type == KILNN_S32 ||
                                 cycles < fmin(kn_depthwise_cycles(&one), kn_planar_cycles(&one)) +
                                              converting_cycles(&one, kn_src_type(plan)));
}

void kn_choose_method(kn_sliding_plan *plan, kilnn_conv_algorithm algorithm) {
    const kn_geometry *g = &plan->geometry;
    const kn_packing *packing = &plan->packing;
    const bool has_scales = plan->tail.weights_slot != KN_NO_SLOT;
    method best = {NULL, INFINITY};
    if (plan->words)
        best = fastest_on_words(g, packing, kn_src_type(plan),
                                kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS));
    else if (suits_depthwise_words(plan))
        best = (method){kn_depthwise_plan_in_words, kn_depthwise_word_cycles(plan, g)};
    else if (packing->form == KN_PACKED_SCATTER)
        best = (method){kn_scatter_plan, kn_scatter_cycles(g)};
    else if (packing->winograd_form && algorithm != KILNN_CONV_DIRECT && !has_scales)
        best = (method){kn_winograd_plan, kn_winograd_cycles(g, packing->winograd_form)};
    if (!best.plan || best.cycles == INFINITY)
        best = fastest_plain_method(plan);
    else if (plan->words && kn_pointwise_cycles(plan) < best.cycles)
        best = (method){kn_pointwise_plan, kn_pointwise_cycles(plan)};
    plan->base.cycles = best.cycles;
    best.plan(plan);
}
