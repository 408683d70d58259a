// Local response normalisation. The workspace holds kilnn's factors, and after them its ratios.
// Some of oneDNN's implementations have none, so a program may leave it out of both passes.
#include "program/builder.h"

static kilnn_lrn_window window_of(const problem *pd) {
    return (kilnn_lrn_window){pd->size,
                              pd->alpha,
                              pd->beta,
                              pd->k,
                              pd->algorithm == dnnl_lrn_within_channel,
                              KILNN_LRN_EXTRA_NOWHERE};
}

static void split_workspace(builder *b, kilnn_tensor workspace, kilnn_tensor *factor,
                            kilnn_tensor *ratio) {
    if (workspace.type == KILNN_NO_TYPE)
        return;
    *factor = sliced(b, workspace, 0, 0, workspace.shape[0] / 2);
    *ratio = sliced(b, workspace, 0, workspace.shape[0] / 2, workspace.shape[0]);
}

static void translate_forward(builder *b) {
    kilnn_lrn_args args = {.src = input(b, DNNL_ARG_SRC), .window = window_of(b->pd)};
    args.dst = output(b, DNNL_ARG_DST);
    split_workspace(b, output(b, DNNL_ARG_WORKSPACE), &args.factor, &args.ratio);
    STEP(lrn, LINK(src), LINK(dst), LINK(factor), LINK(ratio));
}

static void translate_backward(builder *b) {
    kilnn_lrn_backward_args args = {.src = input(b, DNNL_ARG_SRC), .window = window_of(b->pd)};
    args.dst_grad = input(b, DNNL_ARG_DIFF_DST);
    args.src_grad = output(b, DNNL_ARG_DIFF_SRC);
    split_workspace(b, input(b, DNNL_ARG_WORKSPACE), &args.factor, &args.ratio);
    STEP(lrn_backward, LINK(src), LINK(dst_grad), LINK(src_grad), LINK(factor), LINK(ratio));
}

static void describe_lrn(problem *pd, dnnl_alg_kind_t algorithm, kilnn_lrn_window window,
                         const problem *hint) {
    pd->algorithm = algorithm;
    pd->size = window.size;
    pd->alpha = window.alpha;
    pd->beta = window.beta;
    pd->k = window.k;
    pd->queries |= QUERY_BIT(alg_kind) | QUERY_BIT(local_size_s64) | QUERY_BIT(alpha_f32) |
                   QUERY_BIT(beta_f32) | QUERY_BIT(k_f32);
    CHECK(pd, algorithm == dnnl_lrn_across_channels || algorithm == dnnl_lrn_within_channel,
          "%s is not one of its algorithms", dnnl_alg_kind2str(algorithm));
    expect_same_shape(pd, src_of(pd), dst_of(pd));
    const bool saves = pd->propagation == dnnl_forward_training ||
                       (hint && find_argument(hint, DNNL_ARG_WORKSPACE));
    if (!saves || pd->status != dnnl_success || has_runtime_values(src_of(pd)))
        return;
    desc twice = plain_like(src_of(pd), dnnl_f32);
    twice.dims[0] *= 2;
    twice = plain_like(&twice, dnnl_f32);
    add_workspace(pd, &twice, hint);
    pd->arguments[pd->count - 1].is_optional = true;
}

dnnl_status_t dnnl_lrn_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    dnnl_alg_kind_t alg_kind, const desc *src_desc, const desc *dst_desc, dnnl_dim_t local_size,
    float alpha, float beta, float k, const_dnnl_primitive_attr_t attr) {
    problem *pd;
    REQUIRE(is_forward_kind(prop_kind));
    TRY(start_problem(&pd, dnnl_lrn, prop_kind, engine, attr, 3));
    pd->translate = translate_forward;
    add_data(pd, src_desc, dst_desc, NULL);
    describe_lrn(pd, alg_kind, (kilnn_lrn_window){local_size, alpha, beta, .k = k}, NULL);
    return finish_problem(pd, primitive_desc);
}

dnnl_status_t dnnl_lrn_backward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,
    const desc *diff_src_desc, const desc *diff_dst_desc, const desc *src_desc,
    dnnl_dim_t local_size, float alpha, float beta, float k, const problem *hint_fwd_pd,
    const_dnnl_primitive_attr_t attr) {
    problem *pd;
    TRY(start_problem(&pd, dnnl_lrn, dnnl_backward_data, engine, attr, 4));
    pd->translate = translate_backward;
    add_data(pd, diff_src_desc, diff_dst_desc, src_desc);
    resolve(add_argument(pd, DNNL_ARG_SRC, INPUT, src_desc), dst_of(pd));
    describe_lrn(pd, alg_kind, (kilnn_lrn_window){local_size, alpha, beta, .k = k}, hint_fwd_pd);
    return finish_problem(pd, primitive_desc);
}
