// Convolution and the gradient of its src, which is a convolution too: the choice of method.
#include "kilnn/conv.h"

#include "kernels/gemm.h"
#include "kernels/winograd.h"
#include "ops/conv/methods.h"
#include "ops/conv/problem.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static kilnn_status check_packed(const kn_conv_problem *p, const kn_geometry *g) {
    KN_TRY(kn_check_packing(p->operation, "weights", p->weights));
    kn_packing packing = kn_packing_of(p->weights);
    if (packing.form == KN_PACKED_MATRIX)
        return KN_INVALID(p->operation, "weights are packed for matmul, not for convolution");
    if (packing.form == KN_PACKED_LINEAR)
        return KN_INVALID(p->operation,
                          "weights are packed for linear or rnn, not for convolution");
    // The gradient of src takes the form of the opposite kind of convolution.
    bool is_backward = g->transposed != p->transposed;
    if (packing.form && (packing.groups != g->groups || packing.transposed != g->transposed))
        return KN_INVALID(p->operation,
                          "weights are packed for groups = %" PRId64 " and transposed = %d, or "
                          "for the other direction, but the call has %" PRId64 " and %d",
                          packing.groups, packing.transposed != is_backward, g->groups,
                          p->transposed);
    return KILNN_OK;
}

// The packed form decides the order of each sum, and so the bits of the result.
static kn_packing choose_packing(const kn_conv_problem *p, const kn_geometry *g, bool transposed) {
    kn_packing packing = {.form = KN_PACKED_PANELS,
                          .transposed = transposed,
                          .width = kn_gemm()->panel_columns,
                          .groups = g->groups};
    if (g->in_channels == 0 || g->out_channels == 0 || kn_output_pixels(g) == 0)
        return packing;
    bool is_depthwise = g->in_channels == 1 && g->out_channels == 1;
    double best = is_depthwise ? kn_depthwise_cycles(g) : kn_direct_cycles(g);
    if (is_depthwise)
        packing.form = KN_PACKED_CHANNELWISE;
    if (kn_scatter_cycles(g) < best)
        packing.form = KN_PACKED_SCATTER;
    if (is_depthwise || p->algorithm == KILNN_CONV_DIRECT)
        return packing;
    // The direct method is the more accurate, and skips the padding, so Winograd's must win
    // clearly.
    best *= 0.9;
    for (int tile = 2; tile <= KN_WINOGRAD_MAX_TILE; tile += 2) {
        double cycles = kn_winograd_cycles(g, tile);
        if (cycles < best) {
            best = cycles;
            packing.winograd_tile = tile;
        }
    }
    if (packing.winograd_tile && g->out_channels < 2 * kn_gemm()->lanes &&
        kn_planar_cycles(g) < best)
        packing.winograd_tile = 0;
    return packing;
}

// The methods after the first two add the same terms in the same order, so any of them may run.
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
        method = is_depthwise ? kn_depthwise_plan : kn_direct_plan;
        cycles = is_depthwise ? kn_depthwise_cycles(g) : kn_direct_cycles(g);
        double planar = kn_planar_cycles(g);
        if (planar < cycles) {
            method = kn_planar_plan;
            cycles = planar;
        }
        double pointwise = kn_pointwise_cycles(plan);
        if (pointwise < cycles) {
            method = kn_pointwise_plan;
            cycles = pointwise;
        }
    }
    plan->base.cycles = cycles;
    method(plan);
}

static void plan_work(kn_sliding_plan *plan, const kn_conv_problem *p) {
    const bool transposed = plan->geometry.transposed;
    const kilnn_tensor *weights = kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS);
    plan->base.flushes_denormals = true;
    plan->flips_kernel = kn_geometry_simplify(&plan->geometry);
    plan->packing =
        weights->packing ? kn_packing_of(weights) : choose_packing(p, &plan->geometry, transposed);
    choose_method(plan, p->algorithm);
    if (!weights->packing && kn_element_count(weights) > 0)
        kn_plan_packing(plan);
}

static kilnn_tensor describe_packed(const kn_conv_problem *p, kn_geometry *g) {
    const bool transposed = g->transposed;
    kn_geometry_simplify(g);
    return kn_packed_like(p->weights, choose_packing(p, g, transposed));
}

static kilnn_status finish_plan(kn_sliding_plan *sliding, const kn_conv_problem *p,
                                const kilnn_tensor *bias, const kilnn_post *post,
                                kilnn_plan **plan) {
    kn_plan_add(&sliding->base, "weights", p->weights, KN_INPUT);
    kn_plan_add(&sliding->base, "bias", bias, KN_INPUT);
    kn_tail_init(&sliding->tail, &sliding->base, post, KN_SLOT_DST, KN_SLOT_BIAS, 1);
    if (!kn_plan_is_empty(&sliding->base))
        plan_work(sliding, p);
    return kn_plan_finish(&sliding->base, plan);
}

static kilnn_status check_forward(const kilnn_conv_args *args, kn_conv_problem *p, kn_geometry *g,
                                  kilnn_list *shape) {
    KN_REQUIRE_POINTER("conv", args);
    *p = KN_CONV_PROBLEM(args, "", src, weights);
    KN_TRY(kn_check_conv(p, g, shape));
    return check_packed(p, g);
}

kilnn_status kilnn_conv_shape(const kilnn_conv_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("conv", shape);
    kn_conv_problem problem;
    kn_geometry geometry;
    kilnn_list result;
    KN_TRY(check_forward(args, &problem, &geometry, &result));
    *shape = result;
    return KILNN_OK;
}

kilnn_status kilnn_conv_packed(const kilnn_conv_args *args, kilnn_tensor *packed) {
    KN_REQUIRE_POINTER("conv", packed);
    kn_conv_problem problem;
    kn_geometry geometry;
    kilnn_list shape;
    KN_TRY(check_forward(args, &problem, &geometry, &shape));
    // dst is taken to have src's order.
    kilnn_tensor dst = kn_is_channels_last(geometry.src_strides)
                           ? kilnn_channels_last(NULL, KILNN_F32, shape)
                           : kilnn_dense(NULL, KILNN_F32, shape);
    kn_image_strides(&geometry, &dst, geometry.dst_strides);
    *packed = describe_packed(&problem, &geometry);
    return KILNN_OK;
}

kilnn_status kilnn_conv_plan(const kilnn_conv_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("conv", plan);
    kn_conv_problem problem;
    kn_geometry geometry;
    kilnn_list shape;
    KN_TRY(check_forward(args, &problem, &geometry, &shape));
    const char *name = problem.operation;
    if (kn_is_given(&args->bias))
        KN_TRY(kn_check_shaped(name, "bias", &args->bias, KN_F32, &KILNN_LIST(shape.values[1])));
    KN_TRY(kn_check_shaped(name, "dst", &args->dst, KN_F32, &shape));
    KN_TRY(kn_check_post(name, &args->post, &shape));

    kn_sliding_plan *sliding;
    KN_TRY(kn_sliding_new(name, &geometry, &args->src, &args->dst, 2 + args->post.count,
                          !args->weights.packing, &sliding));
    return finish_plan(sliding, &problem, &args->bias, &args->post, plan);
}

KN_DEFINE_CALL(conv)

// The geometry is that of the convolution from dst_grad to src_grad.
static kilnn_status check_backward(const kilnn_conv_backward_src_args *args, kn_conv_problem *p,
                                   kn_geometry *g) {
    KN_REQUIRE_POINTER("conv_backward_src", args);
    *p = KN_CONV_PROBLEM(args, "_backward_src", src_grad, weights);
    kilnn_list shape;
    KN_TRY(kn_check_conv(p, g, &shape));
    KN_TRY(kn_check_shaped(p->operation, "dst_grad", &args->dst_grad, KN_F32, &shape));
    kn_image_strides(g, &args->dst_grad, g->dst_strides);
    kn_reverse_conv(g);
    return check_packed(p, g);
}

kilnn_status kilnn_conv_backward_src_packed(const kilnn_conv_backward_src_args *args,
                                            kilnn_tensor *packed) {
    KN_REQUIRE_POINTER("conv_backward_src", packed);
    kn_conv_problem problem;
    kn_geometry geometry;
    KN_TRY(check_backward(args, &problem, &geometry));
    *packed = describe_packed(&problem, &geometry);
    return KILNN_OK;
}

kilnn_status kilnn_conv_backward_src_plan(const kilnn_conv_backward_src_args *args,
                                          kilnn_plan **plan) {
    KN_REQUIRE_POINTER("conv_backward_src", plan);
    kn_conv_problem problem;
    kn_geometry geometry;
    KN_TRY(check_backward(args, &problem, &geometry));
    const kilnn_list shape = kn_shape_of(&args->src_grad);
    KN_TRY(kn_check_post(problem.operation, &args->post, &shape));

    kn_sliding_plan *sliding;
    KN_TRY(kn_sliding_new(problem.operation, &geometry, &args->dst_grad, &args->src_grad,
                          2 + args->post.count, !args->weights.packing, &sliding));
    memcpy(sliding->base.operands[KN_SLOT_SRC].name, "dst_grad", sizeof "dst_grad");
    memcpy(sliding->base.operands[KN_SLOT_DST].name, "src_grad", sizeof "src_grad");
    return finish_plan(sliding, &problem, &(kilnn_tensor){0}, &args->post, plan);
}

KN_DEFINE_CALL(conv_backward_src)
