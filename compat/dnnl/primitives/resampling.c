// Resampling. Positions depend on the two shapes alone; factors only stand in for dst's.
#include "program/builder.h"

static kilnn_resample_kind kind_of(const problem *pd) {
    return pd->algorithm == dnnl_resampling_linear ? KILNN_RESAMPLE_LINEAR : KILNN_RESAMPLE_NEAREST;
}

static void translate_forward(builder *b) {
    const desc *dst = dst_of(b->pd);
    kilnn_resample_args args = {kind_of(b->pd), input(b, DNNL_ARG_SRC),
                                .size = list_of(dst->dims + 2, dst->ndims - 2)};
    args.dst = result(b, &args.post);
    STEP(resample, LINK(src), LINK(dst), LINK_TAIL);
}

static void translate_backward(builder *b) {
    kilnn_resample_backward_args args = {kind_of(b->pd), .dst_grad = input(b, DNNL_ARG_DIFF_DST)};
    args.src_grad = output(b, DNNL_ARG_DIFF_SRC);
    STEP(resample_backward, LINK(dst_grad), LINK(src_grad));
}

static void describe_resampling(problem *pd, dnnl_alg_kind_t algorithm) {
    const desc *src = src_of(pd), *dst = dst_of(pd);
    pd->algorithm = algorithm;
    pd->queries |= QUERY_BIT(alg_kind) | QUERY_BIT(factors);
    CHECK(pd, algorithm == dnnl_resampling_nearest || algorithm == dnnl_resampling_linear,
          "%s is not one of its algorithms", dnnl_alg_kind2str(algorithm));
    CHECK(pd,
          src->ndims >= 3 && src->ndims <= 5 && dst->ndims == src->ndims &&
              src->dims[0] == dst->dims[0] && src->dims[1] == dst->dims[1],
          "source and destination must have 3, 4 or 5 axes, and the first two alike");
    for (int axis = 2; axis < src->ndims; axis++)
        pd->factors[axis - 2] = (float)((double)dst->dims[axis] / (double)src->dims[axis]);
}

static dnnl_status_t scale_shape(desc *dst, const desc *src, const float *factors) {
    REQUIRE(is_given(src) && factors);
    dnnl_dims_t dims = {src->dims[0], src->dims[1]};
    for (int axis = 2; axis < src->ndims && axis < 5; axis++) {
        const float size = (float)src->dims[axis] * factors[axis - 2];
        REQUIRE(size >= 0 && size <= (float)KILNN_MAX_ELEMENTS);
        dims[axis] = (int64_t)size;
    }
    return describe(dst, src->ndims, dims, src->type);
}

dnnl_status_t dnnl_resampling_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    dnnl_alg_kind_t alg_kind, const float *factors, const desc *src_desc, const desc *dst_desc,
    const_dnnl_primitive_attr_t attr) {
    problem *pd;
    desc scaled;
    REQUIRE(is_forward_kind(prop_kind));
    if (!is_given(dst_desc)) {
        TRY(scale_shape(&scaled, src_desc, factors));
        dst_desc = &scaled;
    }
    TRY(start_problem(&pd, dnnl_resampling, prop_kind, engine, attr, 2));
    pd->takes = TAKES_POST_OPS;
    pd->translate = translate_forward;
    add_data(pd, src_desc, dst_desc, NULL);
    describe_resampling(pd, alg_kind);
    return finish_problem(pd, primitive_desc);
}

dnnl_status_t dnnl_resampling_backward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,
    const float *factors, const desc *diff_src_desc, const desc *diff_dst_desc,
    const problem *hint_fwd_pd, const_dnnl_primitive_attr_t attr) {
    problem *pd;
    (void)factors;
    TRY(start_problem(&pd, dnnl_resampling, dnnl_backward_data, engine, attr, 2));
    pd->translate = translate_backward;
    add_data(pd, diff_src_desc, diff_dst_desc, hint_fwd_pd ? dst_of(hint_fwd_pd) : NULL);
    describe_resampling(pd, alg_kind);
    return finish_problem(pd, primitive_desc);
}
