#include "ops/conv/choice.h"

#include "kernels/gemm.h"
#include "kernels/winograd.h"
#include "ops/conv/depthwise.h"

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
    bool reads_src_type; // rather than that of the packing's kernels
} method;

static method faster(method a, method b) {
    return b.cycles < a.cycles ? b : a;
}

static bool is_depthwise(const kn_geometry *g) {
    return g->in_channels == 1 && g->out_channels == 1;
}

static method sliding_in_f32(const kn_geometry *g, kilnn_type src_type, bool is_channelwise) {
    const method across = is_channelwise
                              ? (method){kn_depthwise_plan, kn_depthwise_cycles(g, NULL), false}
                              : (method){kn_grouped_plan, kn_grouped_cycles(g, NULL), false};
    return faster(across, (method){kn_rowwise_plan, kn_rowwise_cycles(g, src_type, NULL), false});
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

static candidate in_f32(kn_packing packing, const kn_geometry *g, kilnn_type src_type,
                        bool may_transform) {
    candidate best = {packing,
                      fmin(is_depthwise(g) ? kn_depthwise_cell_cycles(g) : kn_direct_cycles(g),
                           sliding_in_f32(g, src_type, is_depthwise(g)).cycles)};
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

static method sliding_on_words(const kn_geometry *g, const kn_packing *packing, kilnn_type src_type,
                               const kilnn_tensor *weights) {
    const kn_word_depthwise *words = kn_depthwise_kernel_for(src_type, weights);
    if (!words || packing->joins_taps)
        return (method){NULL, INFINITY, false};
    return faster((method){kn_grouped_plan, kn_grouped_cycles(g, words), true},
                  (method){kn_rowwise_plan, kn_rowwise_cycles(g, src_type, words), true});
}

static candidate in_words(kn_packing packing, const kn_geometry *g, kilnn_type src_type,
                          const kilnn_tensor *weights) {
    kn_pack_in_words(&packing, weights->type);
    packing.joins_taps = joins_taps(&packing, g, weights);
    if (g->in_channels == 0 || g->out_channels == 0 || kn_output_pixels(g) == 0)
        return (candidate){packing, 0};
    double cycles = fmin(kn_word_cycles(g, &packing, src_type, weights->type),
                         sliding_on_words(g, &packing, src_type, weights).cycles);
    if (src_type == KILNN_BF16)
        cycles = fmin(cycles, kn_pointwise_cycles(g, packing.depth));
    return (candidate){packing, cycles};
}

// What the f32 methods pay for narrow tensors. dst is taken to be like src if that is a float.
static double converting_cycles(const kn_geometry *g, kilnn_type src_type) {
    if (src_type == KILNN_F32)
        return 0;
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
        best = in_f32(panels, g, src_type, are_floats && p->algorithm != KILNN_CONV_DIRECT);
    best.packing.stored = type == KILNN_F32 ? KILNN_NO_TYPE : KILNN_F32;
    if (!has_words || (is_depthwise(g) && best.cycles < INFINITY))
        return best.packing;
    if (best.cycles < INFINITY)
        best.cycles = fmin(best.cycles, fmin(kn_planar_cycles(g), kn_dots_cycles(g))) +
                      converting_cycles(g, src_type);
    const candidate words = in_words(panels, g, src_type, p->weights);
    return words.cycles < best.cycles ? words.packing : best.packing;
}

// These add the same terms in the same order, so any of them may run.
static method fastest_in_order(const kn_sliding_plan *plan, const kn_geometry *g) {
    method pointwise = {kn_pointwise_plan,
                        kn_pointwise_cycles(g, plan->words ? plan->packing.depth : 1), false};
    if (pointwise.cycles < INFINITY && !kn_pointwise_suits(plan))
        pointwise.cycles = INFINITY;
    if (plan->words)
        return faster((method){kn_direct_plan,
                               kn_word_cycles(g, &plan->packing, kn_src_type(plan),
                                              kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS)->type),
                               false},
                      pointwise);
    const method best = plan->packing.form == KN_PACKED_CHANNELWISE
                            ? (method){kn_depthwise_cell_plan, kn_depthwise_cell_cycles(g), false}
                            : (method){kn_direct_plan, kn_direct_cycles(g), false};
    if (plan->kernel_type != KILNN_F32)
        return best;
    return faster(faster(best, (method){kn_planar_plan, kn_planar_cycles(g), false}), pointwise);
}

static method fastest_sliding(const kn_sliding_plan *plan, const kn_geometry *g) {
    const kilnn_type src_type = kn_src_type(plan);
    const kilnn_tensor *weights = kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS);
    if (plan->words)
        return sliding_on_words(g, &plan->packing, src_type, weights);
    const bool is_channelwise = plan->packing.form == KN_PACKED_CHANNELWISE;
    const kn_word_depthwise *words = kn_depthwise_kernel_for(src_type, weights);
    method best = {NULL, INFINITY, false};
    if (plan->kernel_type == KILNN_F32 && plan->packing.form != KN_PACKED_SCATTER) {
        best = sliding_in_f32(g, src_type, is_channelwise);
        best.cycles += converting_cycles(g, src_type);
    }
    if (!words || !is_channelwise)
        return best;
    return faster(best, (method){kn_depthwise_plan, kn_depthwise_cycles(g, words), true});
}

static method fastest_plain_method(const kn_sliding_plan *plan) {
    const kn_geometry *g = &plan->geometry, judged = kn_judged_geometry(g);
    const double images = kn_output_pixels(g) / kn_output_pixels(&judged);
    method sliding = fastest_sliding(plan, &judged);
    if (!sliding.plan || sliding.cycles == INFINITY)
        return fastest_in_order(plan, g);
    const method in_order = fastest_in_order(plan, &judged);
    if (in_order.cycles + (plan->words ? 0 : converting_cycles(&judged, kn_src_type(plan))) <=
        sliding.cycles)
        return images == 1 ? in_order : fastest_in_order(plan, g);
    sliding.cycles *= images;
    return sliding;
}

static void set_kernel_type(kn_sliding_plan *plan, kilnn_type type) {
    plan->kernel_type = type;
    plan->tail.stores =
        type == KILNN_F32    ? KN_STORES_F32
        : type == KILNN_BF16 ? KN_STORES_FLOATS
        : type == KILNN_S32 || kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS)->type == KILNN_S16
            ? KN_STORES_SUMS
            : KN_STORES_BYTES;
}

void kn_choose_method(kn_sliding_plan *plan, kilnn_conv_algorithm algorithm) {
    const kn_geometry *g = &plan->geometry;
    const kn_packing *packing = &plan->packing;
    const bool has_scales = plan->tail.weights_slot != KN_NO_SLOT;
    if (packing->depth > 1)
        plan->words = kn_word_gemm_for(kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS)->type);
    set_kernel_type(plan, plan->words                    ? plan->words->a_type
                          : packing->stored == KILNN_S32 ? KILNN_S32
                                                         : KILNN_F32);
    method best = {NULL, INFINITY, false};
    if (packing->form == KN_PACKED_SCATTER)
        best = (method){kn_scatter_plan, kn_scatter_cycles(g), false};
    else if (packing->winograd_form && algorithm != KILNN_CONV_DIRECT && !has_scales)
        best = (method){kn_winograd_plan, kn_winograd_cycles(g, packing->winograd_form), false};
    else if (plan->kernel_type == KILNN_F32)
        best = (method){kn_dots_plan, kn_dots_cycles(g), false};
    if (!best.plan || best.cycles == INFINITY)
        best = fastest_plain_method(plan);
    if (best.reads_src_type)
        set_kernel_type(plan, kn_src_type(plan));
    plan->base.cycles = best.cycles;
    best.plan(plan);
}
