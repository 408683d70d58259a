// Lists of post-ops.
#include "attr.h"

dnnl_status_t dnnl_post_ops_create(dnnl_post_ops_t *post_ops) {
    return dnnl_post_ops_clone(post_ops, &(struct dnnl_post_ops){0});
}

dnnl_status_t dnnl_post_ops_clone(dnnl_post_ops_t *post_ops,
                                  const_dnnl_post_ops_t existing_post_ops) {
    REQUIRE(post_ops && existing_post_ops);
    struct dnnl_post_ops copy = *existing_post_ops;
    copy.ops = duplicate(copy.ops, (size_t)copy.count * sizeof *copy.ops);
    *post_ops = copy.ops || !copy.count ? duplicate(&copy, sizeof copy) : NULL;
    if (*post_ops)
        return dnnl_success;
    free(copy.ops);
    return NO_MEMORY();
}

dnnl_status_t dnnl_post_ops_destroy(dnnl_post_ops_t post_ops) {
    if (post_ops)
        free(post_ops->ops);
    free(post_ops);
    return dnnl_success;
}

int dnnl_post_ops_len(const_dnnl_post_ops_t post_ops) {
    return post_ops ? post_ops->count : 0;
}

dnnl_primitive_kind_t dnnl_post_ops_get_kind(const_dnnl_post_ops_t post_ops, int index) {
    const bool exists = index >= 0 && index < dnnl_post_ops_len(post_ops);
    return exists ? post_ops->ops[index].kind : dnnl_undefined_primitive;
}

static dnnl_status_t append(dnnl_post_ops_t post_ops, const post_op *op) {
    REQUIRE(post_ops);
    if (post_ops->count == KILNN_MAX_POST_STEPS)
        return REFUSE(dnnl_out_of_memory, "there may be at most %d post-ops", KILNN_MAX_POST_STEPS);
    post_op *ops = realloc(post_ops->ops, (size_t)(post_ops->count + 1) * sizeof *ops);
    if (!ops)
        return NO_MEMORY();
    ops[post_ops->count++] = *op;
    post_ops->ops = ops;
    return dnnl_success;
}

dnnl_status_t dnnl_post_ops_append_sum(dnnl_post_ops_t post_ops, float scale, int32_t zero_point,
                                       dnnl_data_type_t data_type) {
    return append(
        post_ops,
        &(post_op){.kind = dnnl_sum, .alpha = scale, .zero_point = zero_point, .type = data_type});
}

dnnl_status_t dnnl_post_ops_get_params_sum(const_dnnl_post_ops_t post_ops, int index, float *scale,
                                           int32_t *zero_point, dnnl_data_type_t *data_type) {
    REQUIRE(dnnl_post_ops_get_kind(post_ops, index) == dnnl_sum);
    GIVE(scale, post_ops->ops[index].alpha);
    GIVE(zero_point, post_ops->ops[index].zero_point);
    GIVE(data_type, post_ops->ops[index].type);
    return dnnl_success;
}

dnnl_status_t dnnl_post_ops_append_eltwise(dnnl_post_ops_t post_ops, dnnl_alg_kind_t alg_kind,
                                           float alpha, float beta) {
    if (!unary_function(alg_kind, alpha, beta))
        return INVALID("%s with alpha %g and beta %g is not an elementwise function",
                       dnnl_alg_kind2str(alg_kind), alpha, beta);
    return append(
        post_ops,
        &(post_op){.kind = dnnl_eltwise, .algorithm = alg_kind, .alpha = alpha, .beta = beta});
}

dnnl_status_t dnnl_post_ops_get_params_eltwise(const_dnnl_post_ops_t post_ops, int index,
                                               dnnl_alg_kind_t *alg_kind, float *alpha,
                                               float *beta) {
    REQUIRE(dnnl_post_ops_get_kind(post_ops, index) == dnnl_eltwise);
    GIVE(alg_kind, post_ops->ops[index].algorithm);
    GIVE(alpha, post_ops->ops[index].alpha);
    GIVE(beta, post_ops->ops[index].beta);
    return dnnl_success;
}

dnnl_status_t dnnl_post_ops_append_dw(dnnl_post_ops_t post_ops, dnnl_data_type_t weights_data_type,
                                      dnnl_data_type_t bias_data_type,
                                      dnnl_data_type_t dst_data_type, dnnl_dim_t kernel_size,
                                      dnnl_dim_t stride_size, dnnl_dim_t padding_l_size) {
    REQUIRE(type_bits(weights_data_type) && type_bits(dst_data_type));
    REQUIRE(kernel_size > 0 && kernel_size <= INT32_MAX);
    REQUIRE(stride_size > 0 && stride_size <= INT32_MAX);
    REQUIRE(padding_l_size >= 0 && padding_l_size < kernel_size);
    return append(post_ops,
                  &(post_op){.kind = dnnl_convolution,
                             .depthwise = {weights_data_type, bias_data_type, dst_data_type,
                                           kernel_size, stride_size, padding_l_size}});
}

dnnl_status_t dnnl_post_ops_get_params_dw(const_dnnl_post_ops_t post_ops, int index,
                                          dnnl_data_type_t *weights_data_type,
                                          dnnl_data_type_t *bias_data_type,
                                          dnnl_data_type_t *dst_data_type, dnnl_dim_t *kernel_size,
                                          dnnl_dim_t *stride_size, dnnl_dim_t *padding_l_size) {
    REQUIRE(dnnl_post_ops_get_kind(post_ops, index) == dnnl_convolution);
    const depthwise_op *op = &post_ops->ops[index].depthwise;
    GIVE(weights_data_type, op->weights_type);
    GIVE(bias_data_type, op->bias_type);
    GIVE(dst_data_type, op->dst_type);
    GIVE(kernel_size, op->kernel);
    GIVE(stride_size, op->stride);
    GIVE(padding_l_size, op->padding);
    return dnnl_success;
}

dnnl_status_t dnnl_post_ops_append_binary_v2(dnnl_post_ops_t post_ops, dnnl_alg_kind_t alg_kind,
                                             const desc *src1_desc, const desc *src2_desc) {
    const bool selects = alg_kind == dnnl_binary_select;
    REQUIRE(selects ? is_given(src2_desc) : binary_function(alg_kind) != 0);
    REQUIRE(is_given(src1_desc));
    return append(post_ops, &(post_op){.kind = dnnl_binary,
                                       .algorithm = alg_kind,
                                       .operand = *src1_desc,
                                       .condition = selects ? *src2_desc : zero_desc});
}

dnnl_status_t dnnl_post_ops_append_binary(dnnl_post_ops_t post_ops, dnnl_alg_kind_t alg_kind,
                                          const desc *src1_desc) {
    return dnnl_post_ops_append_binary_v2(post_ops, alg_kind, src1_desc, NULL);
}

dnnl_status_t dnnl_post_ops_get_params_binary_v2(const_dnnl_post_ops_t post_ops, int index,
                                                 dnnl_alg_kind_t *alg_kind, const desc **src1_desc,
                                                 const desc **src2_desc) {
    REQUIRE(dnnl_post_ops_get_kind(post_ops, index) == dnnl_binary);
    GIVE(alg_kind, post_ops->ops[index].algorithm);
    GIVE(src1_desc, &post_ops->ops[index].operand);
    GIVE(src2_desc, &post_ops->ops[index].condition);
    return dnnl_success;
}

dnnl_status_t dnnl_post_ops_get_params_binary(const_dnnl_post_ops_t post_ops, int index,
                                              dnnl_alg_kind_t *alg_kind, const desc **src1_desc) {
    return dnnl_post_ops_get_params_binary_v2(post_ops, index, alg_kind, src1_desc, NULL);
}

dnnl_status_t dnnl_post_ops_append_prelu(dnnl_post_ops_t post_ops, int mask) {
    return append(post_ops, &(post_op){.kind = dnnl_prelu, .mask = mask});
}

dnnl_status_t dnnl_post_ops_get_params_prelu(const_dnnl_post_ops_t post_ops, int index, int *mask) {
    REQUIRE(dnnl_post_ops_get_kind(post_ops, index) == dnnl_prelu);
    GIVE(mask, post_ops->ops[index].mask);
    return dnnl_success;
}
