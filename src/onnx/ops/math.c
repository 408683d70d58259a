// Operators on each element by itself.
#include "onnx/operators.h"

#include <math.h>

static bool is_narrow_integer(kilnn_type type) {
    return kn_is_in(type, KN_BYTES | KN_TYPE(KILNN_S16));
}

static kilnn_value convert(const kn_call *c, kilnn_value x, kilnn_type type) {
    return kilnn_graph_convert(c->graph, x, type, KILNN_NO_VALUE, KILNN_NO_VALUE);
}

// The core saturates where ONNX drops the high bits.
static kilnn_value wrapped(const kn_call *c, kilnn_value x, kilnn_type type) {
    const int64_t span = INT64_C(1) << kilnn_type_bits(type);
    const kilnn_value half = kn_whole(c, type == KILNN_U8 || type == KILNN_U4 ? 0 : span / 2);
    x = kn_combine(c, KILNN_ADD, convert(c, x, KILNN_S64), half);
    x = kn_combine(c, KILNN_REMAINDER, x, kn_whole(c, span));
    return convert(c, kn_combine(c, KILNN_SUBTRACT, x, half), type);
}

kilnn_value kn_cast(const kn_call *c, kilnn_value x, kilnn_type type) {
    if (kn_is_in(type, KN_FLOATS) || type == KILNN_BOOL)
        return convert(c, x, type);
    const kilnn_type from = kn_shape(c, x)->type;
    if (kn_is_in(from, KN_FLOATS))
        x = kn_apply(c, KILNN_TRUNCATE, x);
    if (kn_is_in(from, KN_FLOATS) && kn_is_in(type, KN_NIBBLES)) {
        // Out of range is undefined, and ONNX's own tests take it as 0.
        const float low = type == KILNN_S4 ? -8 : 0;
        const kilnn_value fits = kn_combine(
            c, KILNN_EQUAL, x, kilnn_graph_unary(c->graph, KILNN_CLAMP, x, low, low + 15));
        return convert(c, kilnn_graph_select(c->graph, fits, x, kn_real(c, 0, x)), type);
    }
    const bool may_wrap = kn_is_in(from, KN_FLOATS)
                              ? kilnn_type_bits(type) < 32
                              : from != type && from != KILNN_BOOL &&
                                    (kilnn_type_bits(type) <= kilnn_type_bits(from) ||
                                     (type == KILNN_U8 && from == KILNN_S4));
    return may_wrap ? wrapped(c, x, type) : convert(c, x, type);
}

kilnn_value kn_lower_cast(const kn_call *c) {
    kilnn_type type;
    if (!kn_passes(c->graph, kn_onnx_type(kn_int(c, "to", 0), "the result of Cast", &type)))
        return KILNN_NO_VALUE;
    return kn_cast(c, c->in[0], type);
}

kilnn_value kn_lower_cast_like(const kn_call *c) {
    return kn_cast(c, c->in[0], kn_shape(c, c->in[1])->type);
}

kilnn_value kn_lower_unary(const kn_call *c) {
    return kn_apply(c, (kilnn_unary_function)c->variant, c->in[0]);
}

static kilnn_value activate(const kn_call *c, int function, kilnn_value x) {
    float alpha = 1, beta = 0;
    if (function == KILNN_GELU && kn_choice(c, "approximate", "none tanh"))
        function = KILNN_GELU_TANH;
    else if (function == KILNN_RELU)
        alpha = 0.01F;
    else if (function == KILNN_HARD_SIGMOID)
        alpha = 0.2F, beta = kn_float(c, "beta", 0.5F);
    else if (function == KILNN_HARD_SWISH)
        alpha = 1.0F / 6, beta = 0.5F;
    else if (function == KILNN_SELU)
        alpha = 1.67326319F, beta = kn_float(c, "gamma", 1.05070102F);
    alpha = kn_float(c, "alpha", alpha);
    if (function == 0) // Celu
        return kilnn_graph_unary(c->graph, KILNN_SELU, kn_times(c, x, 1 / alpha), 1, alpha);
    return kilnn_graph_unary(c->graph, (kilnn_unary_function)function, x, alpha, beta);
}

kilnn_value kn_lower_activation(const kn_call *c) {
    return activate(c, c->variant, c->in[0]);
}

kilnn_value kn_lower_gated(const kn_call *c) {
    const kilnn_value gate = activate(c, c->variant, convert(c, c->in[0], KILNN_F32));
    return convert(c, kn_combine(c, KILNN_MULTIPLY, gate, c->in[1]), kn_shape(c, c->in[0])->type);
}

kilnn_value kn_lower_is_inf(const kn_call *c) {
    const kilnn_value x = c->in[0];
    const bool positive = kn_int(c, "detect_positive", 1),
               negative = kn_int(c, "detect_negative", 1);
    if (positive && negative)
        return kn_apply(c, KILNN_IS_INFINITE, x);
    return kn_combine(c, KILNN_EQUAL, x,
                      kn_real(c,
                              positive   ? INFINITY
                              : negative ? -INFINITY
                                         : NAN,
                              x));
}

kilnn_value kn_lower_clip(const kn_call *c) {
    kilnn_value x = c->in[0];
    const kilnn_value low = c->in[1], high = c->in[2];
    if (kn_is_in(kn_shape(c, x)->type, KN_FLOATS) && (!low || kilnn_graph_read(c->graph, low)) &&
        (!high || kilnn_graph_read(c->graph, high))) {
        const float least = kn_read_float(c, low, kn_float(c, "min", -INFINITY));
        const float most = kn_read_float(c, high, kn_float(c, "max", INFINITY));
        if (!isnan(least) && !isnan(most))
            return kilnn_graph_unary(c->graph, KILNN_CLAMP, x, fminf(least, most), most);
    }
    x = low ? kn_combine(c, KILNN_MAXIMUM, x, low) : x;
    return high ? kn_combine(c, KILNN_MINIMUM, x, high) : x;
}

kilnn_value kn_lower_shrink(const kn_call *c) {
    const kilnn_value x = c->in[0];
    const kilnn_value bias = kn_times(c, kn_apply(c, KILNN_SIGN, x), kn_float(c, "bias", 0));
    const kilnn_value is_far = kn_combine(c, KILNN_GREATER, kn_apply(c, KILNN_ABS, x),
                                          kn_real(c, kn_float(c, "lambd", 0.5F), x));
    return kilnn_graph_select(c->graph, is_far, kn_combine(c, KILNN_SUBTRACT, x, bias),
                              kn_real(c, 0, x));
}

// The core works on narrow integers in f32, so they go through s64.
static kilnn_value arithmetic(const kn_call *c, kilnn_binary_function function, kilnn_value a,
                              kilnn_value b) {
    const kilnn_type type = kn_shape(c, kilnn_graph_describe(c->graph, b) ? b : a)->type;
    const bool is_exact = function == KILNN_MINIMUM || function == KILNN_MAXIMUM ||
                          (function >= KILNN_EQUAL && function <= KILNN_XOR);
    if (!is_narrow_integer(type) || is_exact)
        return kn_combine(c, function, a, b);
    return wrapped(c, kn_combine(c, function, convert(c, a, KILNN_S64), convert(c, b, KILNN_S64)),
                   type);
}

kilnn_value kn_lower_binary(const kn_call *c) {
    if (kn_attribute(c, "axis"))
        return KN_REFUSE(c, "broadcasting by axis, from before opset 7, is unsupported");
    kilnn_value result = c->in[0];
    for (int i = 1; i < c->input_count; i++)
        result = arithmetic(c, (kilnn_binary_function)c->variant, result, c->in[i]);
    return result;
}

kilnn_value kn_lower_mean(const kn_call *c) {
    return kn_times(c, kn_lower_binary(c), 1 / (float)c->input_count);
}

kilnn_value kn_lower_mod(const kn_call *c) {
    return arithmetic(c, kn_int(c, "fmod", 0) ? KILNN_FMOD : KILNN_REMAINDER, c->in[0], c->in[1]);
}

kilnn_value kn_lower_pow(const kn_call *c) {
    kilnn_value exponent = c->in[1];
    if (is_narrow_integer(kn_shape(c, exponent)->type))
        exponent = convert(c, exponent, KILNN_S32);
    return kn_cast(c, kn_combine(c, KILNN_POWER, c->in[0], exponent), kn_shape(c, c->in[0])->type);
}

kilnn_value kn_lower_where(const kn_call *c) {
    return kilnn_graph_select(c->graph, c->in[0], c->in[1], c->in[2]);
}
