// Batch, group, layer and RMS normalisation. With a fused ReLU, the workspace is a copy of dst.
#include "program/builder.h"

#define FUSED_RELU (dnnl_fuse_norm_relu | dnnl_fuse_norm_add_relu)

typedef struct request {
    dnnl_primitive_kind_t kind;
    dnnl_prop_kind_t propagation;
    const desc *src, *dst, *diff_src, *diff_dst, *statistics;
    dnnl_data_type_t scale_type, diff_scale_type;
    dnnl_dim_t groups;
    float epsilon;
    unsigned flags;
    const problem *hint;
} request;

static kilnn_norm_kind kind_of(const problem *pd) {
    if (pd->kind == dnnl_layer_normalization)
        return pd->flags & dnnl_rms_norm ? KILNN_NORM_RMS : KILNN_NORM_LAYER;
    return pd->kind == dnnl_group_normalization ? KILNN_NORM_GROUP : KILNN_NORM_BATCH;
}

#define PARAMETERS(pd)                                                   \
    .kind = kind_of(pd), .groups = (pd)->size, .epsilon = (pd)->epsilon, \
    .uses_given_statistics = (pd)->flags & dnnl_use_global_stats

static void translate_forward(builder *b) {
    const problem *pd = b->pd;
    kilnn_norm_args args = {PARAMETERS(pd), .src = input_as(b, DNNL_ARG_SRC, AS_GIVEN, UNSCALED)};
    args.scale = input(b, DNNL_ARG_SCALE);
    args.shift = input(b, DNNL_ARG_SHIFT);
    args.mean = (args.uses_given_statistics ? input : output)(b, DNNL_ARG_MEAN);
    args.variance = (args.uses_given_statistics ? input : output)(b, DNNL_ARG_VARIANCE);
    const kilnn_tensor addend = input(b, DNNL_ARG_SRC_1);
    append_source_scale(b, &args.post);
    if (pd->flags & dnnl_fuse_norm_add_relu)
        args.post.steps[args.post.count++] = kilnn_post_add(&addend);
    if (pd->flags & FUSED_RELU)
        args.post.steps[args.post.count++] = kilnn_post_relu();
    args.dst = result(b, &args.post);
    STEP(norm, LINK(src), LINK(dst), LINK(scale), LINK(shift), LINK(mean), LINK(variance),
         LINK_TAIL);
    if (find_argument(pd, DNNL_ARG_WORKSPACE))
        copy(b, args.dst, output(b, DNNL_ARG_WORKSPACE));
}

static void translate_backward(builder *b) {
    kilnn_norm_backward_args args = {PARAMETERS(b->pd), .src = input(b, DNNL_ARG_SRC)};
    args.dst_grad = input(b, DNNL_ARG_DIFF_DST);
    args.scale = input(b, DNNL_ARG_SCALE);
    args.mean = input(b, DNNL_ARG_MEAN);
    args.variance = input(b, DNNL_ARG_VARIANCE);
    args.relu_dst = input(b, DNNL_ARG_WORKSPACE);
    args.src_grad = output(b, DNNL_ARG_DIFF_SRC);
    args.scale_grad = output(b, DNNL_ARG_DIFF_SCALE);
    args.shift_grad = output(b, DNNL_ARG_DIFF_SHIFT);
    args.addend_grad = output(b, DNNL_ARG_DIFF_SRC_1);
    STEP(norm_backward, LINK(src), LINK(dst_grad), LINK(scale), LINK(mean), LINK(variance),
         LINK(relu_dst), LINK(src_grad), LINK(scale_grad), LINK(shift_grad), LINK(addend_grad));
}

// A layer norm's statistics have by default the order of src's other axes.
static desc statistics_of(problem *pd, const request *r, const desc *src) {
    desc md = {.ndims = 1, .type = dnnl_f32, .dims = {src->dims[1]}};
    if (pd->kind == dnnl_group_normalization)
        md = (desc){.ndims = 2, .type = dnnl_f32, .dims = {src->dims[0], pd->size}};
    if (pd->kind != dnnl_layer_normalization) {
        lay_out_row_major(&md);
        return md;
    }
    int order[DNNL_MAX_NDIMS], kept = 0;
    order_of_axes(src, order);
    md.ndims = src->ndims - 1;
    for (int i = 0; i < src->ndims; i++)
        if (order[i] != md.ndims) {
            md.dims[order[i]] = src->dims[order[i]];
            order[kept++] = order[i];
        }
    lay_out_in_order(&md, order);
    if (is_given(r->statistics))
        expect_same_shape(pd, r->statistics, &md);
    return is_given(r->statistics) && !is_any(r->statistics) ? *r->statistics : md;
}

static void add_statistics(problem *pd, const request *r, const desc *src) {
    const desc md = statistics_of(pd, r, src);
    const bool are_read = !is_forward(pd) || pd->flags & dnnl_use_global_stats;
    const argument_role role = are_read                                   ? INPUT
                               : pd->propagation == dnnl_forward_training ? OUTPUT
                                                                          : LISTED;
    add_argument(pd, DNNL_ARG_MEAN, pd->flags & dnnl_rms_norm ? LISTED : role, &md);
    add_argument(pd, DNNL_ARG_VARIANCE, role, &md);
}

static void add_scale_and_shift(problem *pd, const request *r, int64_t size) {
    const bool scales = pd->flags & dnnl_use_scale, shifts = pd->flags & dnnl_use_shift;
    if (!scales && !shifts)
        return;
    add_vector(pd, DNNL_ARG_SCALE, scales ? INPUT : LISTED, size, r->scale_type);
    add_vector(pd, DNNL_ARG_SHIFT, shifts && is_forward(pd) ? INPUT : LISTED, size, r->scale_type);
    if (pd->propagation != dnnl_backward)
        return;

    add_vector(pd, DNNL_ARG_DIFF_SCALE, scales ? OUTPUT : LISTED, size, r->diff_scale_type);
    add_vector(pd, DNNL_ARG_DIFF_SHIFT, shifts ? OUTPUT : LISTED, size, r->diff_scale_type);
}

static void add_fused_relu(problem *pd, const request *r, const desc *src) {
    if (pd->flags & dnnl_fuse_norm_add_relu && is_forward(pd))
        add_argument(pd, DNNL_ARG_SRC_1, INPUT, dst_of(pd));
    else if (pd->flags & dnnl_fuse_norm_add_relu)
        add_argument(pd, DNNL_ARG_DIFF_SRC_1, OUTPUT, dst_of(pd));
    // A batch norm's ReLU may also come as a post-op, and its gradient still asks for the flag.
    const struct dnnl_post_ops *post = &pd->attr.post_ops;
    const bool has_relu =
        pd->flags & FUSED_RELU || (pd->kind == dnnl_batch_normalization && post->count == 1 &&
                                   post->ops && post->ops->algorithm == dnnl_eltwise_relu);
    if (has_relu && pd->propagation != dnnl_forward_inference) {
        const desc saved = plain_like(src, dst_of(pd)->type);
        add_workspace(pd, &saved, r->hint);
    }
}

static unsigned flags_of(dnnl_primitive_kind_t kind) {
    return dnnl_use_global_stats | dnnl_use_scale | dnnl_use_shift |
           (kind == dnnl_batch_normalization ? FUSED_RELU : 0) |
           (kind == dnnl_layer_normalization ? dnnl_rms_norm : 0);
}

static void describe_norm(problem *pd, const request *r) {
    if (is_forward(pd)) {
        add_data(pd, r->src, r->dst, NULL);
    } else {
        add_data(pd, r->diff_src, r->diff_dst, r->src);
        resolve(add_argument(pd, DNNL_ARG_SRC, INPUT, r->src), dst_of(pd));
    }
    const desc *src = desc_of(pd, DNNL_ARG_SRC);
    expect_same_shape(pd, src, dst_of(pd));
    CHECK(pd, !(pd->flags & ~flags_of(pd->kind)), "it does not take the flags %#x", pd->flags);
    CHECK(pd, pd->kind != dnnl_group_normalization || pd->size > 0, "there must be a group");
    if (!EXPECT(pd, src->ndims >= 2, "the source must have at least 2 axes"))
        return;
    add_statistics(pd, r, src);
    add_scale_and_shift(pd, r,
                        src->dims[pd->kind == dnnl_layer_normalization ? src->ndims - 1 : 1]);
    add_fused_relu(pd, r, src);
}

static dnnl_status_t create(dnnl_primitive_desc_t *result, dnnl_engine_t engine, request r,
                            const_dnnl_primitive_attr_t attr) {
    problem *pd;
    const bool is_backward = r.propagation == dnnl_backward || r.propagation == dnnl_backward_data;
    REQUIRE(r.diff_src || r.diff_dst ? is_backward : is_forward_kind(r.propagation));
    TRY(start_problem(&pd, r.kind, r.propagation, engine, attr, 11));
    pd->size = r.groups;
    pd->epsilon = r.epsilon;
    pd->flags = r.flags;
    pd->queries |= QUERY_BIT(epsilon_f32) | QUERY_BIT(flags);
    if (r.kind == dnnl_group_normalization)
        pd->queries |= QUERY_BIT(group_size_s64);
    pd->takes = is_backward ? 0 : TAKES_POST_OPS | TAKES_SCALES;
    pd->translate = is_backward ? translate_backward : translate_forward;
    describe_norm(pd, &r);
    return finish_problem(pd, result);
}

// These take the creation functions' parameters by their names.
#define CREATE(name, ...)                                                                  \
    create(primitive_desc, engine,                                                         \
           (request){dnnl_##name##_normalization, prop_kind, src_desc, .epsilon = epsilon, \
                     .flags = flags, __VA_ARGS__},                                         \
           attr)
#define GRADIENTS .diff_src = diff_src_desc, .diff_dst = diff_dst_desc, .hint = hint_fwd_pd
#define IN_F32 .scale_type = dnnl_f32, .diff_scale_type = dnnl_f32

dnnl_status_t dnnl_batch_normalization_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    const desc *src_desc, const desc *dst_desc, float epsilon, unsigned flags,
    const_dnnl_primitive_attr_t attr) {
    return CREATE(batch, .dst = dst_desc, IN_F32);
}

dnnl_status_t dnnl_batch_normalization_backward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    const desc *diff_src_desc, const desc *diff_dst_desc, const desc *src_desc, float epsilon,
    unsigned flags, const problem *hint_fwd_pd, const_dnnl_primitive_attr_t attr) {
    return CREATE(batch, GRADIENTS, IN_F32);
}

dnnl_status_t dnnl_group_normalization_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    const desc *src_desc, const desc *dst_desc, dnnl_dim_t groups, float epsilon, unsigned flags,
    const_dnnl_primitive_attr_t attr) {
    return CREATE(group, .dst = dst_desc, .groups = groups, IN_F32);
}

dnnl_status_t dnnl_group_normalization_backward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    const desc *diff_src_desc, const desc *diff_dst_desc, const desc *src_desc, dnnl_dim_t groups,
    float epsilon, unsigned flags, const problem *hint_fwd_pd, const_dnnl_primitive_attr_t attr) {
    return CREATE(group, GRADIENTS, .groups = groups, IN_F32);
}

dnnl_status_t dnnl_layer_normalization_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    const desc *src_desc, const desc *dst_desc, const desc *stat_desc, float epsilon,
    unsigned flags, const_dnnl_primitive_attr_t attr) {
    return CREATE(layer, .dst = dst_desc, .statistics = stat_desc, IN_F32);
}

dnnl_status_t dnnl_layer_normalization_backward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    const desc *diff_src_desc, const desc *diff_dst_desc, const desc *src_desc,
    const desc *stat_desc, float epsilon, unsigned flags, const problem *hint_fwd_pd,
    const_dnnl_primitive_attr_t attr) {
    return CREATE(layer, GRADIENTS, .statistics = stat_desc, IN_F32);
}

dnnl_status_t dnnl_layer_normalization_forward_primitive_desc_create_v2(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    const desc *src_desc, const desc *dst_desc, const desc *stat_desc,
    dnnl_data_type_t scale_shift_data_type, float epsilon, unsigned flags,
    const_dnnl_primitive_attr_t attr) {
    return CREATE(layer, .dst = dst_desc, .statistics = stat_desc,
                  .scale_type = scale_shift_data_type);
}

dnnl_status_t dnnl_layer_normalization_backward_primitive_desc_create_v2(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    const desc *diff_src_desc, const desc *diff_dst_desc, const desc *src_desc,
    const desc *stat_desc, dnnl_data_type_t diff_scale_shift_data_type,
    dnnl_data_type_t scale_shift_data_type, float epsilon, unsigned flags,
    const problem *hint_fwd_pd, const_dnnl_primitive_attr_t attr) {
    return CREATE(layer, GRADIENTS, .statistics = stat_desc, .scale_type = scale_shift_data_type,
                  .diff_scale_type = diff_scale_shift_data_type);
}
