#include "products.h"

static product_types random_types(const problem *p) {
    const dnnl_data_type_t type = random_float();
    const dnnl_data_type_t result = mostly(type, dnnl_f32);
    if (p->propagation == dnnl_backward_data)
        return (product_types){result, type, 0, type};
    const dnnl_data_type_t bias = mostly(dnnl_f32, type);
    if (p->propagation == dnnl_backward_weights)
        return (product_types){type, result, bias, type};
    if (!one_in(3))
        return (product_types){type, one_in(12) ? random_float() : type, bias, result};
    const dnnl_data_type_t src = PICK(dnnl_u8, dnnl_s8);
    const dnnl_data_type_t dst = PICK(dnnl_f32, dnnl_s32, dnnl_s8, dnnl_u8, dnnl_bf16);
    return (product_types){src, dnnl_s8, mostly(dnnl_f32, random_type()), dst};
}

void add_product(problem *p, product_shapes shapes, bool may_go_backward) {
    if (may_go_backward && one_in(3))
        p->propagation = PICK(dnnl_backward_data, dnnl_backward_weights);
    const product_types types = random_types(p);
    const bool for_data = p->propagation == dnnl_backward_data;
    const bool for_weights = p->propagation == dnnl_backward_weights;
    add_free(p, for_data ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, for_data ? WRITTEN : READ, types.src,
             shapes.src);
    add_free(p, for_data || for_weights ? DNNL_ARG_DIFF_DST : DNNL_ARG_DST,
             for_data || for_weights ? READ : WRITTEN, types.dst, shapes.dst);
    add(p, for_weights ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, for_weights ? WRITTEN : READ,
        types.weights, shapes.weights,
        one_in(2) ? dnnl_format_tag_any : random_tag(shapes.weights.count));
    if (!for_data && !one_in(3))
        add(p, for_weights ? DNNL_ARG_DIFF_BIAS : DNNL_ARG_BIAS, for_weights ? WRITTEN : READ,
            types.bias, shapes.bias,
            one_in(3) ? dnnl_format_tag_any : row_major(shapes.bias.count));
    if (types.src == dnnl_f32 && one_in(8))
        p->math_mode = PICK(dnnl_fpmath_mode_bf16, dnnl_fpmath_mode_tf32, dnnl_fpmath_mode_any);
}

void add_product_codings(problem *p, int weights_mask) {
    if (!is_integer(find(p, DNNL_ARG_SRC)->type) && !one_in(8))
        return;
    maybe_scale(p, DNNL_ARG_SRC, 0);
    maybe_scale(p, DNNL_ARG_WEIGHTS, one_in(3) ? 0 : weights_mask);
    maybe_scale(p, DNNL_ARG_DST, one_in(8) ? 2 : 0);
    maybe_zero_point(p, DNNL_ARG_SRC, one_in(3) ? 2 : 0);
    maybe_zero_point(p, DNNL_ARG_DST, one_in(3) ? 2 : 0);
    if (one_in(3))
        maybe_zero_point(p, DNNL_ARG_WEIGHTS, 0);
}

ref_array factor(const problem *p, int id) {
    return find(p, id) ? meaning(p, id) : find(p, id + DNNL_ARG_DIFF_SRC - DNNL_ARG_SRC)->stored;
}
