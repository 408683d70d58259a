// Convolution: the checks, and the choice of method.
#include "kilnn/conv.h"

#include "kernels/gemm.h"
#include "kernels/winograd.h"
#include "ops/conv/methods.h"

#include <inttypes.h>
#include <math.h>

static const char *name_of(const kilnn_conv_args *args) {
    return args->transposed ? "conv_transpose" : "conv";
}

static kilnn_status check_packed(const kilnn_conv_args *args, int64_t groups) {
    KN_TRY(kn_check_packing(name_of(args), "weights", &args->weights));
    kn_packing packing = kn_packing_of(&args->weights);
    if (packing.form == KN_PACKED_MATRIX)
        return KN_INVALID(name_of(args), "weights are packed for matmul, not for convolution");
    if (packing.form && (packing.groups != groups || packing.transposed != args->transposed))
        return KN_INVALID(name_of(args),
                          "weights are packed for groups = %" PRId64 " and "
                          "transposed = %d, but the call has %" PRId64 " and %d",
                          packing.groups, packing.transposed, groups, args->transposed);
    return KILNN_OK;
}

static kilnn_status check_channels(const kilnn_conv_args *args, kn_geometry *g) {
    const char *name = name_of(args);
    const kilnn_tensor *weights = &args->weights;
    if (args->groups < 0 || args->groups > KN_MAX_GROUPS)
        return KN_INVALID(name, "groups is %" PRId64 ", but must be from 1 to 2^40", args->groups);
    g->groups = args->groups ? args->groups : 1;
    if (weights->shape[0] % g->groups != 0)
        return KN_INVALID(name,
                          "groups is %" PRId64 ", which does not divide the %" PRId64 " %s "
                          "channels of weights %s",
                          g->groups, weights->shape[0], args->transposed ? "in" : "out",
                          kn_shape_text(weights).text);
    int64_t per_group = weights->shape[0] / g->groups;
    g->in_channels = args->transposed ? per_group : weights->shape[1];
    g->out_channels = args->transposed ? weights->shape[1] : per_group;
    int64_t channels = kn_saturating_mul(g->in_channels, g->groups);
    if (args->src.shape[1] != channels)
        return KN_INVALID(name,
                          "src %s has %" PRId64 " channels, but weights %s with groups = %" PRId64
                          " take %" PRId64,
                          kn_shape_text(&args->src).text, args->src.shape[1],
                          kn_shape_text(weights).text, g->groups, channels);
    return check_packed(args, g->groups);
}

// Checks everything that decides the output's shape.
static kilnn_status check_problem(const kilnn_conv_args *args, kn_geometry *g, kilnn_list *shape) {
    KN_REQUIRE_POINTER("conv", args);
    const char *name = name_of(args);
    KN_TRY(kn_check_image(name, &args->src));
    KN_TRY(kn_check_tensor_or_packed(name, "weights", &args->weights, KN_F32));
    if (args->weights.rank != args->src.rank)
        return KN_INVALID(name, "weights has shape %s, but must have rank %d, as src %s does",
                          kn_shape_text(&args->weights).text, args->src.rank,
                          kn_shape_text(&args->src).text);
    if (!args->transposed && args->output_padding.count != 0)
        return KN_INVALID(name,
                          "output_padding is given, but is only for a transposed convolution");
    if (args->algorithm != KILNN_CONV_AUTO && args->algorithm != KILNN_CONV_DIRECT)
        return KN_INVALID(name, "algorithm is %d, which is not a kilnn_conv_algorithm",
                          (int)args->algorithm);
    kn_window_lists lists = {.kernel = args->weights.shape + 2,
                             .stride = &args->stride,
                             .padding = &args->padding,
                             .dilation = &args->dilation,
                             .output_padding = &args->output_padding,
                             .transposed = args->transposed};
    KN_TRY(kn_geometry_init(g, name, &args->src, &lists));
    KN_TRY(check_channels(args, g));
    return kn_geometry_output(g, name, shape);
}

// The packed form decides the order of each sum, and so the bits of the result.
static kn_packing choose_packing(const kilnn_conv_args *args, const kn_geometry *g) {
    kn_packing packing = {KN_PACKED_PANELS, args->transposed, 0, kn_gemm()->panel_columns,
                          g->groups};
    if (g->in_channels == 0 || g->out_channels == 0 || kn_output_pixels(g) == 0)
        return packing;
    bool is_depthwise = g->in_channels == 1 && g->out_channels == 1;
    double best = is_depthwise ? kn_channelwise_cycles(g) : kn_direct_cycles(g);
    if (is_depthwise)
        packing.form = KN_PACKED_CHANNELWISE;
    if (kn_scatter_cycles(g) < best)
        packing.form = KN_PACKED_SCATTER;
    if (is_depthwise || args->algorithm == KILNN_CONV_DIRECT)
        return packing;
    // The direct method is the more accurate, and skips the padding, so Winograd's must win
    // clearly.
    best *= 0.85;
    for (int tile = 2; tile <= KN_WINOGRAD_MAX_TILE; tile += 2) {
        double cycles = kn_winograd_cycles(g, tile);
        if (cycles < best) {
            best = cycles;
            packing.winograd_tile = tile;
        }
    }
    if (packing.winograd_tile && g->out_channels < 2 * kn_gemm()->lanes &&
        kn_planar_cycles(g, KN_CONVOLVE) < best)
        packing.winograd_tile = 0;
    return packing;
}

// The last three methods add the same terms in the same order, so any of them may run.
static void choose_method(kn_sliding_plan *plan, kilnn_conv_algorithm algorithm) {
    const kn_geometry *g = &plan->geometry;
    const kn_packing *packing = &plan->packing;
    void (*method)(kn_sliding_plan *) = kn_winograd_plan;
    double cycles = INFINITY;
    if (packing->winograd_tile && algorithm != KILNN_CONV_DIRECT)
        cycles = kn_winograd_cycles(g, packing->winograd_tile);
    if (packing->form == KN_PACKED_SCATTER) {
        method = kn_scatter_plan;
        cycles = kn_scatter_cycles(g);
    }
    if (cycles == INFINITY) {
        bool is_depthwise = packing->form == KN_PACKED_CHANNELWISE;
        method = is_depthwise ? kn_channelwise_plan : kn_direct_plan;
        cycles = is_depthwise ? kn_channelwise_cycles(g) : kn_direct_cycles(g);
        double planar = kn_planar_cycles(g, KN_CONVOLVE);
        if (planar < cycles) {
            method = kn_planar_plan;
            cycles = planar;
        }
    }
    plan->base.cycles = cycles;
    method(plan);
}

static void plan_work(kn_sliding_plan *plan, const kilnn_conv_args *args) {
    const kilnn_tensor *weights = kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS);
    plan->base.flushes_denormals = true;
    plan->flips_kernel = kn_geometry_simplify(&plan->geometry);
    plan->packing =
        weights->packing ? kn_packing_of(weights) : choose_packing(args, &plan->geometry);
    choose_method(plan, args->algorithm);
    int64_t count = kn_element_count(weights);
    if (!weights->packing && count > 0) {
        kn_repack_prepare(plan->repack, weights, plan->packing, false);
        plan->packed_at = kn_reserve(&plan->base.shared_bytes, count, sizeof(float));
        plan->base.cycles += KN_TRANSPOSE_CYCLES * (double)count;
    }
}

kilnn_status kilnn_conv_shape(const kilnn_conv_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("conv", shape);
    kn_geometry geometry;
    return check_problem(args, &geometry, shape);
}

kilnn_status kilnn_conv_packed(const kilnn_conv_args *args, kilnn_tensor *packed) {
    KN_REQUIRE_POINTER("conv", packed);
    kn_geometry geometry;
    kilnn_list shape;
    KN_TRY(check_problem(args, &geometry, &shape));
    // dst is taken to have src's order.
    kilnn_tensor dst = kn_is_channels_last(geometry.src_strides)
                           ? kilnn_channels_last(NULL, KILNN_F32, shape)
                           : kilnn_dense(NULL, KILNN_F32, shape);
    kn_image_strides(&geometry, &dst, geometry.dst_strides);
    kn_geometry_simplify(&geometry);
    *packed = kn_packed_like(&args->weights, choose_packing(args, &geometry));
    return KILNN_OK;
}

kilnn_status kilnn_conv_plan(const kilnn_conv_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("conv", plan);
    kn_geometry geometry;
    kilnn_list shape;
    KN_TRY(check_problem(args, &geometry, &shape));
    const char *name = name_of(args);
    if (kn_is_given(&args->bias))
        KN_TRY(kn_check_shaped(name, "bias", &args->bias, KN_F32, &KILNN_LIST(shape.values[1])));
    KN_TRY(kn_check_shaped(name, "dst", &args->dst, KN_F32, &shape));
    KN_TRY(kn_check_post(name, &args->post, &shape));

    kn_sliding_plan *sliding;
    KN_TRY(kn_sliding_new(name, &geometry, &args->src, &args->dst, 2 + args->post.count,
                          !args->weights.packing, &sliding));
    kn_plan_add(&sliding->base, "weights", &args->weights, KN_INPUT);
    kn_plan_add(&sliding->base, "bias", &args->bias, KN_INPUT);
    kn_tail_init(&sliding->tail, &sliding->base, &args->post, KN_SLOT_DST, KN_SLOT_BIAS, 1);
    if (!kn_plan_is_empty(&sliding->base))
        plan_work(sliding, args);
    return kn_plan_finish(&sliding->base, plan);
}

KN_DEFINE_CALL(conv)
