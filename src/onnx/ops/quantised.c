// Quantised operators. Scales and zero points go with their tensors, as the core has them.
#include "onnx/operators.h"

#include <math.h>

// The variant of a product.
enum {
    MATMUL,
    CONV
};

// A zero point of zeros is left out, which is faster.
static kilnn_value unless_zero(const kn_call *c, kilnn_value zero_point) {
    if (!kilnn_graph_read(c->graph, zero_point))
        return zero_point;
    const kn_span values = kn_read_ints(c, zero_point);
    for (int64_t i = 0; i < values.count; i++)
        if (values.values[i] != 0)
            return zero_point;
    return KILNN_NO_VALUE;
}

// A scale or a zero point of x, which has one element, or is a vector along `axis`.
static kilnn_value lined_up(const kn_call *c, kilnn_value parameter, kilnn_value x, int64_t axis) {
    if (!parameter)
        return parameter;
    const kilnn_tensor *tensor = kn_shape(c, parameter);
    if (kn_element_count(tensor) == 1)
        return tensor->rank ? kilnn_graph_reshape(c->graph, parameter, KILNN_EMPTY_LIST)
                            : parameter;
    if (tensor->rank != 1)
        return parameter;
    const int rank = kn_shape(c, x)->rank;
    parameter = kn_along(c, parameter, kn_axis(c, axis, rank), rank);
    return rank == 2 && kn_axis(c, axis, rank) == 1 ? kn_unsqueeze(c, parameter, 0) : parameter;
}

// The core has blocks only where they divide the axis. Others get a value for each element.
static kilnn_value parameter_of(const kn_call *c, kilnn_value parameter) {
    const int64_t axis = kn_int(c, "axis", 1), block = kn_int(c, "block_size", 0);
    if (block <= 0 || !parameter)
        return lined_up(c, parameter, c->in[0], axis);
    const kilnn_tensor *x = kn_shape(c, c->in[0]);
    const int at = kn_axis(c, axis, x->rank);
    if (x->shape[at] % block == 0)
        return parameter;
    const kilnn_value blocks =
        kn_combine(c, KILNN_DIVIDE, kn_range(c, x->shape[at], 0), kn_whole(c, block));
    if (kn_is_in(kn_shape(c, parameter)->type, KN_NIBBLES))
        parameter = kn_cast(c, parameter, KILNN_S32);
    return kilnn_graph_gather(c->graph, parameter, blocks, at);
}

static kilnn_type result_type(const kn_call *c, kilnn_value like, kilnn_type otherwise) {
    kilnn_type type = like ? kn_shape(c, like)->type : otherwise;
    if (kn_int(c, "output_dtype", 0))
        kn_passes(c->graph, kn_onnx_type(kn_int(c, "output_dtype", 0), "output_dtype", &type));
    return type;
}

kilnn_value kn_lower_quantize(const kn_call *c) {
    return kilnn_graph_convert(c->graph, c->in[0], result_type(c, c->in[2], KILNN_U8),
                               parameter_of(c, c->in[1]),
                               parameter_of(c, unless_zero(c, c->in[2])));
}

kilnn_value kn_lower_dequantize(const kn_call *c) {
    const kilnn_value coded = kilnn_graph_scaled(c->graph, c->in[0], parameter_of(c, c->in[1]),
                                                 parameter_of(c, unless_zero(c, c->in[2])));
    return kilnn_graph_convert(c->graph, coded, result_type(c, c->in[1], KILNN_F32), 0, 0);
}

static kilnn_value extreme(const kn_call *c, kilnn_reduce_kind kind, float low, float high) {
    const kilnn_reduce_args args = {.kind = kind, .empty_gives_identity = true};
    return kilnn_graph_unary(c->graph, KILNN_CLAMP, kilnn_graph_reduce(c->graph, c->in[0], &args),
                             low, high);
}

kilnn_value kn_lower_dynamic_quantize(const kn_call *c) {
    const kilnn_value least = extreme(c, KILNN_REDUCE_MIN, -INFINITY, 0);
    const kilnn_value span =
        kn_combine(c, KILNN_SUBTRACT, extreme(c, KILNN_REDUCE_MAX, 0, INFINITY), least);
    const kilnn_value steps = kilnn_graph_scalar(c->graph, KILNN_F32, (kilnn_scalar){.real = 255});
    // An input of zeros gets a scale of 1.
    c->out[1] = kn_combine(c, KILNN_ADD, kn_combine(c, KILNN_DIVIDE, span, steps),
                           kn_apply(c, KILNN_NOT, span));
    c->out[2] =
        kilnn_graph_convert(c->graph, kn_apply(c, KILNN_NEGATE, least), KILNN_U8, c->out[1], 0);
    return kilnn_graph_convert(c->graph, c->in[0], KILNN_U8, c->out[1], c->out[2]);
}

static kilnn_value coded_weights(const kn_call *c, kilnn_value weights, kilnn_value scale,
                                 kilnn_value zero_point) {
    const int axis = c->variant == CONV ? 0 : -1;
    return kilnn_graph_scaled(c->graph, weights, lined_up(c, scale, weights, axis),
                              lined_up(c, unless_zero(c, zero_point), weights, axis));
}

// Parameters that are computed in the run are taken as they are, so that nothing is postponed.
static kilnn_value coded_source(const kn_call *c, kilnn_value scale, kilnn_value zero_point) {
    kilnn_value parameters[] = {scale, unless_zero(c, zero_point)};
    for (int i = 0; i < 2; i++)
        if (kilnn_graph_describe(c->graph, parameters[i]))
            parameters[i] = lined_up(c, parameters[i], c->in[0], -2);
    return kilnn_graph_scaled(c->graph, c->in[0], parameters[0], parameters[1]);
}

static kilnn_value product(const kn_call *c, kilnn_value src, kilnn_value weights,
                           kilnn_value plain_weights, kilnn_value bias) {
    if (c->variant == MATMUL)
        return kilnn_graph_matmul(c->graph, src, weights, bias);
    const kilnn_conv_args args = kn_conv_settings(c, plain_weights);
    return kilnn_graph_conv(c->graph, src, weights, bias, &args);
}

kilnn_value kn_lower_integer_product(const kn_call *c) {
    return product(c, coded_source(c, KILNN_NO_VALUE, c->in[2]),
                   coded_weights(c, c->in[1], KILNN_NO_VALUE, c->in[3]), c->in[1], KILNN_NO_VALUE);
}

kilnn_value kn_lower_qlinear_product(const kn_call *c) {
    kilnn_value bias = c->input_count > 8 ? c->in[8] : KILNN_NO_VALUE;
    if (bias)
        bias =
            kn_combine(c, KILNN_MULTIPLY, bias, kn_combine(c, KILNN_MULTIPLY, c->in[1], c->in[4]));
    const kilnn_value real =
        product(c, coded_source(c, c->in[1], c->in[2]),
                coded_weights(c, c->in[3], c->in[4], c->in[5]), c->in[3], bias);
    return kilnn_graph_convert(c->graph, real, kn_shape(c, c->in[7])->type,
                               lined_up(c, c->in[6], real, -2),
                               lined_up(c, unless_zero(c, c->in[7]), real, -2));
}
