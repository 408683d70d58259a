// Inner products. Their arguments take the same parts as a convolution's.
#include "primitives/convolution.h"

static void translate_forward(builder *b) {
    kilnn_linear_args args = {.src = input_as(b, DNNL_ARG_SRC, AS_GIVEN, FACTOR)};
    args.weights = input_as(b, DNNL_ARG_WEIGHTS, AS_GIVEN, FACTOR | MAY_BE_PACKED);
    args.bias = input(b, DNNL_ARG_BIAS);
    args.dst = result(b, &args.post);
    STEP(linear, LINK(src), LINK(weights), LINK(bias), LINK(dst), LINK_TAIL);
}

static void translate_backward(builder *b) {
    kilnn_linear_backward_args args = {.src = input(b, DNNL_ARG_SRC)};
    args.weights = input(b, DNNL_ARG_WEIGHTS);
    args.dst_grad = input(b, DNNL_ARG_DIFF_DST);
    args.src_grad = output(b, DNNL_ARG_DIFF_SRC);
    args.weights_grad = output(b, DNNL_ARG_DIFF_WEIGHTS);
    args.bias_grad = output(b, DNNL_ARG_DIFF_BIAS);
    STEP(linear_backward, LINK(src), LINK(weights), LINK(dst_grad), LINK(src_grad),
         LINK(weights_grad), LINK(bias_grad));
}

static bool shapes_agree(const desc *src, const desc *weights, const desc *bias, const desc *dst) {
    return src->ndims >= 2 && weights->ndims == src->ndims && dst->ndims == 2 &&
           memcmp(src->dims + 1, weights->dims + 1, sizeof src->dims - sizeof *src->dims) == 0 &&
           dst->dims[0] == src->dims[0] && dst->dims[1] == weights->dims[0] &&
           (!is_given(bias) || (bias->ndims == 1 && bias->dims[0] == dst->dims[1]));
}

// The product is fastest when src and the weights have their other axes in one order.
static void resolve_alike(desc *md, const desc *model) {
    if (!is_any(md))
        return;
    const desc plain = plain_like(model, model->type);
    int order[DNNL_MAX_NDIMS], first = 0;
    order_of_axes(&plain, order);
    while (order[first] != 0)
        first++;
    memmove(order + 1, order, (size_t)first * sizeof *order);
    order[0] = 0;
    lay_out_in_order(md, order);
}

static void pack_weights(desc *md, const desc *src) {
    const desc plain = plain_like(md, md->type), plain_src = plain_like(src, src->type);
    const kilnn_linear_args args = {.src = tensor_of(&plain_src, NULL),
                                    .weights = tensor_of(&plain, NULL)};
    kilnn_tensor packed;
    if (kilnn_linear_packed_layout(&args, &packed) == KILNN_OK)
        describe_packed(md, &packed, AS_GIVEN);
}

static dnnl_status_t create(dnnl_primitive_desc_t *result, dnnl_engine_t engine,
                            dnnl_prop_kind_t propagation, const desc *const given[4],
                            const_dnnl_primitive_attr_t attr) {
    problem *pd;
    TRY(start_problem(&pd, dnnl_inner_product, propagation, engine, attr, 4));
    pd->takes = is_forward(pd) ? TAKES_POST_OPS | TAKES_CODINGS : 0;
    pd->translate = is_forward(pd) ? translate_forward : translate_backward;
    const conv_ids ids = conv_ids_of(pd);
    const argument_role of_weights = propagation == dnnl_backward_weights ? OUTPUT : INPUT;
    desc *src =
        add_argument(pd, ids.src, propagation == dnnl_backward_data ? OUTPUT : INPUT, given[0]);
    desc *weights = add_argument(pd, ids.weights, of_weights, given[1]);
    desc *bias = add_optional(pd, ids.bias, of_weights, given[2]);
    desc *dst = add_argument(pd, ids.dst, is_forward(pd) ? OUTPUT : INPUT, given[3]);
    if (EXPECT(pd, shapes_agree(src, weights, bias, dst),
               "the shapes are not (batch, in...), (out, in...), (out) and (batch, out)")) {
        resolve_alike(src, weights);
        if (is_forward(pd) && is_any(weights))
            pack_weights(weights, src);
        resolve_alike(weights, src);
        resolve_row_major(bias);
        resolve_row_major(dst);
    }
    return finish_problem(pd, result);
}

dnnl_status_t dnnl_inner_product_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    const desc *src_desc, const desc *weights_desc, const desc *bias_desc, const desc *dst_desc,
    const_dnnl_primitive_attr_t attr) {
    REQUIRE(is_forward_kind(prop_kind));
    return create(primitive_desc, engine, prop_kind,
                  (const desc *[]){src_desc, weights_desc, bias_desc, dst_desc}, attr);
}

dnnl_status_t dnnl_inner_product_backward_data_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, const desc *diff_src_desc,
    const desc *weights_desc, const desc *diff_dst_desc, const problem *hint_fwd_pd,
    const_dnnl_primitive_attr_t attr) {
    (void)hint_fwd_pd;
    return create(primitive_desc, engine, dnnl_backward_data,
                  (const desc *[]){diff_src_desc, weights_desc, NULL, diff_dst_desc}, attr);
}

dnnl_status_t dnnl_inner_product_backward_weights_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, const desc *src_desc,
    const desc *diff_weights_desc, const desc *diff_bias_desc, const desc *diff_dst_desc,
    const problem *hint_fwd_pd, const_dnnl_primitive_attr_t attr) {
    (void)hint_fwd_pd;
    return create(primitive_desc, engine, dnnl_backward_weights,
                  (const desc *[]){src_desc, diff_weights_desc, diff_bias_desc, diff_dst_desc},
                  attr);
}
