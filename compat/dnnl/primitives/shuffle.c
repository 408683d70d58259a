// Channel shuffle. oneDNN is given the size of a group, and kilnn their number.
#include "program/builder.h"

static int64_t groups_of(const problem *pd) {
    return src_of(pd)->dims[pd->axis] / pd->size;
}

static void translate_forward(builder *b) {
    kilnn_shuffle_args args = {.axis = KILNN_LIST(b->pd->axis), .groups = groups_of(b->pd)};
    args.src = input_as(b, DNNL_ARG_SRC, AS_GIVEN, VERBATIM);
    args.dst = output_as(b, DNNL_ARG_DST, AS_GIVEN, VERBATIM);
    STEP(shuffle, LINK(src), LINK(dst));
}

static void translate_backward(builder *b) {
    kilnn_shuffle_backward_args args = {.axis = KILNN_LIST(b->pd->axis),
                                        .groups = groups_of(b->pd)};
    args.dst_grad = input_as(b, DNNL_ARG_DIFF_DST, AS_GIVEN, VERBATIM);
    args.src_grad = output_as(b, DNNL_ARG_DIFF_SRC, AS_GIVEN, VERBATIM);
    STEP(shuffle_backward, LINK(dst_grad), LINK(src_grad));
}

static void describe_shuffle(problem *pd, int axis, dnnl_dim_t group_size) {
    pd->axis = axis;
    pd->size = group_size;
    pd->queries |= QUERY_BIT(axis_s32) | QUERY_BIT(group_size_s64);
    CHECK(pd, axis >= 0 && axis < src_of(pd)->ndims, "the source has no axis %d", axis);
    CHECK(pd, group_size > 0 && src_of(pd)->dims[axis] % group_size == 0,
          "groups of %" PRId64 " do not divide axis %d", group_size, axis);
    expect_same_shape(pd, src_of(pd), dst_of(pd));
}

dnnl_status_t dnnl_shuffle_forward_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                         dnnl_engine_t engine,
                                                         dnnl_prop_kind_t prop_kind,
                                                         const desc *src_desc, const desc *dst_desc,
                                                         int axis, dnnl_dim_t group_size,
                                                         const_dnnl_primitive_attr_t attr) {
    problem *pd;
    REQUIRE(is_forward_kind(prop_kind));
    TRY(start_problem(&pd, dnnl_shuffle, prop_kind, engine, attr, 2));
    pd->translate = translate_forward;
    add_data(pd, src_desc, dst_desc, NULL);
    describe_shuffle(pd, axis, group_size);
    return finish_problem(pd, primitive_desc);
}

dnnl_status_t dnnl_shuffle_backward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, const desc *diff_src_desc,
    const desc *diff_dst_desc, int axis, dnnl_dim_t group_size, const problem *hint_fwd_pd,
    const_dnnl_primitive_attr_t attr) {
    problem *pd;
    TRY(start_problem(&pd, dnnl_shuffle, dnnl_backward_data, engine, attr, 2));
    pd->translate = translate_backward;
    add_data(pd, diff_src_desc, diff_dst_desc, hint_fwd_pd ? dst_of(hint_fwd_pd) : NULL);
    describe_shuffle(pd, axis, group_size);
    return finish_problem(pd, primitive_desc);
}
