// Pooling. The workspace of max pooling holds kilnn's indices.
#include "primitives/windows.h"

static kilnn_pool_kind kind_of(dnnl_alg_kind_t algorithm) {
    switch (algorithm) {
    case dnnl_pooling_max:
        return KILNN_POOL_MAX;
    case dnnl_pooling_avg_include_padding:
        return KILNN_POOL_AVERAGE_PADDED;
    case dnnl_pooling_avg_exclude_padding:
        return KILNN_POOL_AVERAGE;
    default:
        return 0;
    }
}

#define WINDOWS(pd, g)                                                            \
    .kind = kind_of((pd)->algorithm), .kernel = (g).kernel, .stride = (g).stride, \
    .padding = (g).padding, .dilation = (g).dilation

static void translate_forward(builder *b) {
    geometry g = geometry_of(b->pd, src_of(b->pd), dst_of(b->pd));
    kilnn_pool_args args = {WINDOWS(b->pd, g)};
    args.src = without_unused_end(b, input(b, DNNL_ARG_SRC), &g, false);
    args.dst = result(b, &args.post);
    args.indices = output_as(b, DNNL_ARG_WORKSPACE, AS_GIVEN, VERBATIM);
    STEP(pool, LINK(src), LINK(dst), LINK(indices), LINK_TAIL);
}

static void translate_backward(builder *b) {
    geometry g = geometry_of(b->pd, src_of(b->pd), dst_of(b->pd));
    kilnn_pool_backward_args args = {WINDOWS(b->pd, g)};
    args.dst_grad = input(b, DNNL_ARG_DIFF_DST);
    args.indices = input_as(b, DNNL_ARG_WORKSPACE, AS_GIVEN, VERBATIM);
    args.src_grad = without_unused_end(b, output(b, DNNL_ARG_DIFF_SRC), &g, true);
    STEP(pool_backward, LINK(dst_grad), LINK(indices), LINK(src_grad));
}

static void describe_pooling(problem *pd, dnnl_alg_kind_t algorithm, window_lists lists,
                             const problem *hint) {
    const desc *src = src_of(pd), *dst = dst_of(pd);
    pd->algorithm = algorithm;
    pd->queries |= QUERY_BIT(kernel);
    CHECK(pd, kind_of(algorithm), "%s is not one of its algorithms", dnnl_alg_kind2str(algorithm));
    CHECK(pd, src->dims[1] == dst->dims[1], "source and destination differ in their channels");
    set_windows(pd, lists, src, dst);
    if (pd->status == dnnl_success && algorithm == dnnl_pooling_max &&
        pd->propagation != dnnl_forward_inference) {
        const desc indices = plain_like(dst, dnnl_s32);
        add_workspace(pd, &indices, hint);
    }
}

dnnl_status_t dnnl_pooling_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    dnnl_alg_kind_t alg_kind, const desc *src_desc, const desc *dst_desc, const dnnl_dims_t strides,
    const dnnl_dims_t kernel, const dnnl_dims_t dilation, const dnnl_dims_t padding_l,
    const dnnl_dims_t padding_r, const_dnnl_primitive_attr_t attr) {
    problem *pd;
    REQUIRE(is_forward_kind(prop_kind));
    TRY(start_problem(&pd, dnnl_pooling, prop_kind, engine, attr, 3));
    pd->takes = TAKES_POST_OPS;
    pd->translate = translate_forward;
    add_data(pd, src_desc, dst_desc, NULL);
    describe_pooling(pd, alg_kind, (window_lists){kernel, strides, dilation, padding_l, padding_r},
                     NULL);
    return finish_problem(pd, primitive_desc);
}

dnnl_status_t dnnl_pooling_backward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,
    const desc *diff_src_desc, const desc *diff_dst_desc, const dnnl_dims_t strides,
    const dnnl_dims_t kernel, const dnnl_dims_t dilation, const dnnl_dims_t padding_l,
    const dnnl_dims_t padding_r, const problem *hint_fwd_pd, const_dnnl_primitive_attr_t attr) {
    problem *pd;
    TRY(start_problem(&pd, dnnl_pooling, dnnl_backward_data, engine, attr, 3));
    pd->translate = translate_backward;
    add_data(pd, diff_src_desc, diff_dst_desc, hint_fwd_pd ? dst_of(hint_fwd_pd) : NULL);
    describe_pooling(pd, alg_kind, (window_lists){kernel, strides, dilation, padding_l, padding_r},
                     hint_fwd_pd);
    return finish_problem(pd, primitive_desc);
}
