// Softmax and log-softmax.
#include "program/builder.h"

static void translate_forward(builder *b) {
    kilnn_softmax_args args = {.src = input_as(b, DNNL_ARG_SRC, AS_GIVEN, UNSCALED),
                               .axis = KILNN_LIST(b->pd->axis),
                               .log = b->pd->algorithm == dnnl_softmax_log};
    append_source_scale(b, &args.post);
    args.dst = result(b, &args.post);
    STEP(softmax, LINK(src), LINK(dst), LINK_TAIL);
}

static void translate_backward(builder *b) {
    kilnn_softmax_backward_args args = {.dst = input(b, DNNL_ARG_DST),
                                        .axis = KILNN_LIST(b->pd->axis),
                                        .log = b->pd->algorithm == dnnl_softmax_log};
    args.dst_grad = input(b, DNNL_ARG_DIFF_DST);
    args.src_grad = output(b, DNNL_ARG_DIFF_SRC);
    STEP(softmax_backward, LINK(dst), LINK(dst_grad), LINK(src_grad));
}

static void describe_softmax(problem *pd, dnnl_alg_kind_t algorithm, int axis) {
    pd->algorithm = algorithm;
    pd->axis = axis;
    pd->queries |= QUERY_BIT(alg_kind) | QUERY_BIT(axis_s32);
    CHECK(pd, algorithm == dnnl_softmax_accurate || algorithm == dnnl_softmax_log,
          "%s is not one of its algorithms", dnnl_alg_kind2str(algorithm));
    CHECK(pd, axis >= 0 && axis < src_of(pd)->ndims, "the source has no axis %d", axis);
    expect_same_shape(pd, src_of(pd), dst_of(pd));
}

dnnl_status_t dnnl_softmax_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    dnnl_alg_kind_t alg_kind, const desc *src_desc, const desc *dst_desc, int softmax_axis,
    const_dnnl_primitive_attr_t attr) {
    problem *pd;
    REQUIRE(is_forward_kind(prop_kind));
    TRY(start_problem(&pd, dnnl_softmax, prop_kind, engine, attr, 2));
    pd->takes = TAKES_POST_OPS | TAKES_SCALES;
    pd->translate = translate_forward;
    add_data(pd, src_desc, dst_desc, NULL);
    describe_softmax(pd, alg_kind, softmax_axis);
    return finish_problem(pd, primitive_desc);
}

dnnl_status_t dnnl_softmax_backward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,
    const desc *diff_src_desc, const desc *diff_dst_desc, const desc *dst_desc, int softmax_axis,
    const problem *hint_fwd_pd, const_dnnl_primitive_attr_t attr) {
    problem *pd;
    (void)hint_fwd_pd;
    TRY(start_problem(&pd, dnnl_softmax, dnnl_backward_data, engine, attr, 3));
    pd->translate = translate_backward;
    add_data(pd, diff_src_desc, diff_dst_desc, dst_desc);
    resolve(add_argument(pd, DNNL_ARG_DST, INPUT, dst_desc), dst_of(pd));
    describe_softmax(pd, alg_kind, softmax_axis);
    return finish_problem(pd, primitive_desc);
}
