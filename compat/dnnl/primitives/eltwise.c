// Elementwise functions of one tensor.
#include "program/builder.h"

static bool uses_dst(const problem *pd) {
    return pd->algorithm >= dnnl_eltwise_relu_use_dst_for_bwd;
}

static kilnn_unary_function function_of(const problem *pd) {
    return unary_function(pd->algorithm, pd->alpha, pd->beta);
}

static kilnn_post_step step_of(const problem *pd) {
    return kilnn_post_unary(function_of(pd), pd->alpha, pd->beta);
}

static void translate_forward(builder *b) {
    const problem *pd = b->pd;
    const kilnn_post_step f = step_of(pd);
    kilnn_unary_args args = {(kilnn_unary_function)f.function, f.alpha, f.beta,
                             .src = input_as(b, DNNL_ARG_SRC, AS_GIVEN, AS_REAL)};
    if (pd->attr.post_ops.count) {
        map_to_result(b, args.src, &KILNN_POST(f));
        return;
    }
    args.dst = output(b, DNNL_ARG_DST);
    STEP(unary, LINK(src), LINK(dst));
}

static void translate_backward(builder *b) {
    const problem *pd = b->pd;
    const kilnn_post_step f = step_of(pd);
    kilnn_unary_backward_args args = {(kilnn_unary_function)f.function, f.alpha, f.beta,
                                      .passes_at_beta = pd->algorithm == dnnl_eltwise_clip};
    args.src = input(b, DNNL_ARG_SRC);
    args.dst = input(b, DNNL_ARG_DST);
    args.dst_grad = input(b, DNNL_ARG_DIFF_DST);
    args.src_grad = output(b, DNNL_ARG_DIFF_SRC);
    STEP(unary_backward, LINK(src), LINK(dst), LINK(dst_grad), LINK(src_grad));
}

static void describe_function(problem *pd, dnnl_alg_kind_t algorithm, float alpha, float beta) {
    pd->algorithm = algorithm;
    pd->alpha = alpha;
    pd->beta = beta;
    pd->queries |= QUERY_BIT(alg_kind) | QUERY_BIT(alpha_f32) | QUERY_BIT(beta_f32);
    CHECK(pd, function_of(pd), "%s with alpha %g and beta %g is not an elementwise function",
          dnnl_alg_kind2str(algorithm), alpha, beta);
    expect_same_shape(pd, src_of(pd), dst_of(pd));
}

dnnl_status_t dnnl_eltwise_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    dnnl_alg_kind_t alg_kind, const desc *src_desc, const desc *dst_desc, float alpha, float beta,
    const_dnnl_primitive_attr_t attr) {
    problem *pd;
    REQUIRE(is_forward_kind(prop_kind));
    TRY(start_problem(&pd, dnnl_eltwise, prop_kind, engine, attr, 2));
    pd->takes = TAKES_POST_OPS;
    pd->translate = translate_forward;
    add_data(pd, src_desc, dst_desc, NULL);
    describe_function(pd, alg_kind, alpha, beta);
    return finish_problem(pd, primitive_desc);
}

dnnl_status_t dnnl_eltwise_backward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,
    const desc *diff_src_desc, const desc *diff_dst_desc, const desc *data_desc, float alpha,
    float beta, const problem *hint_fwd_pd, const_dnnl_primitive_attr_t attr) {
    problem *pd;
    (void)hint_fwd_pd;
    TRY(start_problem(&pd, dnnl_eltwise, dnnl_backward_data, engine, attr, 3));
    pd->translate = translate_backward;
    add_data(pd, diff_src_desc, diff_dst_desc, data_desc);
    describe_function(pd, alg_kind, alpha, beta);
    desc *data = add_argument(pd, uses_dst(pd) ? DNNL_ARG_DST : DNNL_ARG_SRC, INPUT, data_desc);
    resolve(data, dst_of(pd));
    expect_same_shape(pd, data, dst_of(pd));
    return finish_problem(pd, primitive_desc);
}
