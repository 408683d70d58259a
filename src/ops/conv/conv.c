// Convolution and the gradient of its src, which is a convolution too: the checks.
#include "kilnn/conv.h"

#include "ops/conv/choice.h"

#include <inttypes.h>

static kilnn_status check_packed(const kn_conv_problem *p, const kn_geometry *g,
                                 kilnn_type src_type) {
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
    if (packing.depth > 1 && p->weights->type == KILNN_BF16 && src_type != KILNN_BF16)
        return KN_INVALID(p->operation, "weights are packed for a bf16 source, but the call has %s",
                          kilnn_type_name(src_type));
    const kn_axis *width = &g->axes[KN_WIDTH];
    if (packing.joins_taps &&
        (p->weights->zero_point || width->dilation != 1 || width->stride > width->kernel))
        return KN_INVALID(p->operation, "weights are packed for a call %s",
                          p->weights->zero_point ? "without their zero point"
                          : width->dilation != 1 ? "without dilation"
                                                 : "with a smaller stride");
    return KILNN_OK;
}

// For the convolution that `g` describes, which for a gradient is the opposite kind.
static kn_channels output_channels(const kn_geometry *g) {
    return g->transposed ? (kn_channels){{0, 1}, {g->groups, g->out_channels}}
                         : (kn_channels){{-1, 0}, {1, g->groups * g->out_channels}};
}

static kilnn_status check_types(const kn_conv_problem *p, const kn_geometry *g,
                                const char *src_name, const kilnn_tensor *src) {
    const kilnn_tensor *weights = p->weights, *parameters[] = {weights->scale, weights->zero_point};
    KN_TRY(kn_check_product_types(p->operation, src_name, src, weights, ""));
    const kn_channels channels = output_channels(g);
    for (int i = 0; i < 2; i++)
        if (parameters[i] && !kn_is_by_channel(weights, parameters[i], &channels))
            return KN_UNSUPPORTED(p->operation,
                                  "weights.%s has shape %s, but may only vary with the output "
                                  "channel, which for weights %s is along %s",
                                  i ? "zero_point" : "scale", kn_shape_text(parameters[i]).text,
                                  kn_shape_text(weights).text,
                                  g->transposed ? "axis 1, and from group to group along axis 0"
                                                : "axis 0");
    return check_packed(p, g, src->type);
}

static kilnn_status check_result(const char *operation, const char *name, const kilnn_tensor *dst,
                                 const kilnn_list *shape, const kilnn_post *post) {
    KN_TRY(kn_check_shaped(operation, name, dst, KN_RESULT_TYPES | KN_SCALED_BY_AXIS, shape));
    KN_TRY(kn_check_post(operation, post, shape));
    return kn_check_varying_dst(operation, name, dst, post);
}

static kilnn_status check_zero_points(const kn_run *run) {
    KN_TRY(kn_check_zero_points(run, KN_SLOT_SRC));
    return kn_check_zero_points(run, KN_SLOT_WEIGHTS);
}

static void plan_work(kn_sliding_plan *plan, const kn_conv_problem *p) {
    const bool transposed = plan->geometry.transposed;
    const kilnn_tensor *weights = kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS);
    kn_tail_follow_product(&plan->tail, &plan->base, KN_SLOT_SRC, KN_SLOT_WEIGHTS,
                           output_channels(&plan->geometry), 1);
    plan->base.flushes_denormals = true;
    if (weights->zero_point || kn_plan_tensor(&plan->base, KN_SLOT_SRC)->zero_point)
        plan->base.check_data = check_zero_points;
    plan->flips_kernel = kn_geometry_simplify(&plan->geometry);
    plan->packing = weights->packing
                        ? kn_packing_of(weights)
                        : kn_choose_packing(p, &plan->geometry, kn_src_type(plan), transposed);
    // Without terms there are only zeros, which the f32 kernels give for any type.
    const bool has_terms = plan->geometry.in_channels > 0;
    if (!has_terms)
        plan->packing = (kn_packing){.form = KN_PACKED_PANELS,
                                     .width = plan->packing.width,
                                     .groups = plan->geometry.groups,
                                     .transposed = transposed};
    plan->shape = kn_packed_shape_of(weights, plan->packing);
    kn_choose_method(plan, p->algorithm);
    if (has_terms)
        kn_plan_weights(plan);
}

static kilnn_tensor describe_packed(const kn_conv_problem *p, kn_geometry *g, kilnn_type src_type) {
    const bool transposed = g->transposed;
    kn_geometry_simplify(g);
    return kn_packed_like(p->weights, kn_choose_packing(p, g, src_type, transposed));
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
    KN_TRY(kn_check_conv(p, KN_PRODUCT_TYPES | KN_SCALED, g, shape));
    return check_types(p, g, "src", &args->src);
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

kilnn_status kilnn_conv_packed_layout(const kilnn_conv_args *args, kilnn_tensor *packed) {
    KN_REQUIRE_POINTER("conv", packed);
    kn_conv_problem problem;
    kn_geometry geometry;
    kilnn_list shape;
    KN_TRY(check_forward(args, &problem, &geometry, &shape));
    // Without dst, it is taken to have src's order.
    const bool has_dst = kn_is_given(&args->dst) && args->dst.rank == shape.count;
    const bool is_channels_last =
        has_dst ? args->dst.strides[1] == 1 : kn_is_channels_last(geometry.src_strides);
    const kilnn_tensor dst =
        (is_channels_last ? kilnn_channels_last : kilnn_dense)(NULL, KILNN_F32, shape);
    kn_image_strides(&geometry, &dst, geometry.dst_strides);
    *packed = describe_packed(&problem, &geometry, args->src.type);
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
        KN_TRY(kn_check_shaped(name, "bias", &args->bias, KN_RESULT_TYPES | KN_SCALED,
                               &KILNN_LIST(shape.values[1])));
    KN_TRY(check_result(name, "dst", &args->dst, &shape, &args->post));

    kn_sliding_plan *sliding;
    KN_TRY(kn_sliding_new(name, &geometry, false, &args->src, &args->dst, 2 + args->post.count,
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
    KN_TRY(kn_check_conv(p, KN_RESULT_TYPES | KN_SCALED_BY_AXIS, g, &shape));
    KN_TRY(kn_check_shaped(p->operation, "dst_grad", &args->dst_grad, KN_PRODUCT_TYPES | KN_SCALED,
                           &shape));
    kn_image_strides(g, &args->dst_grad, g->dst_strides);
    kn_reverse_conv(g);
    return check_types(p, g, "dst_grad", &args->dst_grad);
}

kilnn_status kilnn_conv_backward_src_packed_layout(const kilnn_conv_backward_src_args *args,
                                                   kilnn_tensor *packed) {
    KN_REQUIRE_POINTER("conv_backward_src", packed);
    kn_conv_problem problem;
    kn_geometry geometry;
    KN_TRY(check_backward(args, &problem, &geometry));
    *packed = describe_packed(&problem, &geometry, args->dst_grad.type);
    return KILNN_OK;
}

kilnn_status kilnn_conv_backward_src_plan(const kilnn_conv_backward_src_args *args,
                                          kilnn_plan **plan) {
    KN_REQUIRE_POINTER("conv_backward_src", plan);
    kn_conv_problem problem;
    kn_geometry geometry;
    KN_TRY(check_backward(args, &problem, &geometry));
    const kilnn_list shape = kn_shape_of(&args->src_grad);
    KN_TRY(check_result(problem.operation, "src_grad", &args->src_grad, &shape, &args->post));

    kn_sliding_plan *sliding;
    KN_TRY(kn_sliding_new(problem.operation, &geometry, true, &args->dst_grad, &args->src_grad,
                          2 + args->post.count, !args->weights.packing, &sliding));
    return finish_plan(sliding, &problem, &(kilnn_tensor){0}, &args->post, plan);
}

KN_DEFINE_CALL(conv_backward_src)
