// PReLU.
#include "program/builder.h"

static void translate_forward(builder *b) {
    kilnn_prelu_args args = {.src = input(b, DNNL_ARG_SRC)};
    args.weights = input(b, DNNL_ARG_WEIGHTS);
    args.dst = output(b, DNNL_ARG_DST);
    STEP(prelu, LINK(src), LINK(weights), LINK(dst));
}

static void translate_backward(builder *b) {
    kilnn_prelu_backward_args args = {.src = input(b, DNNL_ARG_SRC)};
    args.weights = input(b, DNNL_ARG_WEIGHTS);
    args.dst_grad = input(b, DNNL_ARG_DIFF_DST);
    args.src_grad = output(b, DNNL_ARG_DIFF_SRC);
    args.weights_grad = output(b, DNNL_ARG_DIFF_WEIGHTS);
    STEP(prelu_backward, LINK(src), LINK(weights), LINK(dst_grad), LINK(src_grad),
         LINK(weights_grad));
}

static const desc *add_slopes(problem *pd, int id, argument_role role, const desc *given,
                              const desc *model) {
    desc *md = add_argument(pd, id, role, given);
    resolve(md, model);
    CHECK(pd, md->ndims == model->ndims, "%s has %d axes, but the data has %d", argument_name(id),
          md->ndims, model->ndims);
    return md;
}

dnnl_status_t
dnnl_prelu_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                         dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
                                         const desc *src_desc, const desc *weights_desc,
                                         const desc *dst_desc, const_dnnl_primitive_attr_t attr) {
    problem *pd;
    REQUIRE(is_forward_kind(prop_kind));
    TRY(start_problem(&pd, dnnl_prelu, prop_kind, engine, attr, 3));
    pd->translate = translate_forward;
    add_data(pd, src_desc, dst_desc, NULL);
    add_slopes(pd, DNNL_ARG_WEIGHTS, INPUT, weights_desc, src_of(pd));
    return finish_problem(pd, primitive_desc);
}

dnnl_status_t dnnl_prelu_backward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, const desc *src_desc,
    const desc *weights_desc, const desc *diff_src_desc, const desc *diff_weights_desc,
    const desc *diff_dst_desc, const problem *hint_fwd_pd, const_dnnl_primitive_attr_t attr) {
    problem *pd;
    (void)hint_fwd_pd;
    TRY(start_problem(&pd, dnnl_prelu, dnnl_backward, engine, attr, 5));
    pd->translate = translate_backward;
    add_data(pd, diff_src_desc, diff_dst_desc, src_desc);
    desc *src = add_argument(pd, DNNL_ARG_SRC, INPUT, src_desc);
    resolve(src, dst_of(pd));
    add_slopes(pd, DNNL_ARG_WEIGHTS, INPUT, weights_desc, src);
    add_slopes(pd, DNNL_ARG_DIFF_WEIGHTS, OUTPUT, diff_weights_desc, src);
    return finish_problem(pd, primitive_desc);
}
