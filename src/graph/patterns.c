// Operations that networks spell out, recognised: activations, layer norm, padding and shuffles.
#include "graph/rewrite.h"

#include <math.h>

// A value as coefficient * factors[0] * factors[1] ..., however its products are grouped.
typedef struct product {
    float coefficient;
    int count;
    kilnn_value factors[4];
} product;

static void add_factor(product *p, kilnn_value value) {
    if (p->count < KN_COUNT_OF(p->factors))
        p->factors[p->count] = value;
    p->count++;
}

// It does not look inside `x`.
static void gather_factors(const kilnn_graph *graph, kilnn_value value, kilnn_value x, int depth,
                           product *p) {
    const kn_node *node = value == x || depth == 0 ? NULL : kn_value_of(graph, value)->producer;
    const float number = kn_number(graph, value);
    const float second =
        node && node->kind == KN_BINARY ? kn_number(graph, kn_input(node, 1)) : NAN;
    if (!isnan(number)) {
        p->coefficient *= number;
    } else if (kn_is_binary(node, KILNN_MULTIPLY)) {
        for (int i = 0; i < 2; i++)
            gather_factors(graph, kn_input(node, i), x, depth - 1, p);
    } else if (kn_is_binary(node, KILNN_DIVIDE) && !isnan(second)) {
        p->coefficient /= second;
        gather_factors(graph, kn_input(node, 0), x, depth - 1, p);
    } else if (kn_is_binary(node, KILNN_POWER) && (second == 2 || second == 3)) {
        for (int i = 0; i < (int)second; i++)
            add_factor(p, kn_input(node, 0));
    } else if (kn_is_unary(node, KILNN_SQUARE)) {
        add_factor(p, kn_input(node, 0));
        add_factor(p, kn_input(node, 0));
    } else {
        add_factor(p, value);
    }
}

static product product_of(const kilnn_graph *graph, kilnn_value value, kilnn_value x, int depth) {
    product p = {.coefficient = 1};
    gather_factors(graph, value, x, depth, &p);
    return p;
}

static bool is_near(float value, double wanted) {
    return fabs(value - wanted) <= 1e-6 * wanted;
}

// Whether value = coefficient * x^power.
static bool is_monomial(const kilnn_graph *graph, kilnn_value value, double coefficient,
                        kilnn_value x, int power) {
    const product p = product_of(graph, value, x, 3);
    for (int i = 0; i < power; i++)
        if (p.count != power || p.factors[i] != x)
            return false;
    return is_near(p.coefficient, coefficient);
}

static const kn_node *producer_of(const kilnn_graph *graph, kilnn_value value) {
    return kn_value_of(graph, value)->producer;
}

// If value = y + a constant number, gives both.
static kilnn_value without_addend(const kilnn_graph *graph, kilnn_value value, float *number) {
    const kn_node *sum = producer_of(graph, value);
    for (int i = 0; i < 2 && kn_is_binary(sum, KILNN_ADD); i++)
        if (!isnan(*number = kn_number(graph, kn_input(sum, i))))
            return kn_input(sum, 1 - i);
    return KILNN_NO_VALUE;
}

// sqrt(2 / pi) * (x + 0.044715 * x^3)
static bool is_gelu_cubic(const kilnn_graph *graph, kilnn_value value, kilnn_value x) {
    const product p = product_of(graph, value, x, 2);
    const kn_node *sum = p.count == 1 ? producer_of(graph, p.factors[0]) : NULL;
    for (int i = 0; i < 2 && kn_is_binary(sum, KILNN_ADD); i++)
        if (kn_input(sum, i) == x && is_monomial(graph, kn_input(sum, 1 - i), 0.044715, x, 3))
            return is_near(p.coefficient, sqrt(2 / M_PI));
    return false;
}

// The activation that is coefficient * x * gate, if there is one.
static kilnn_unary_args gated(const kilnn_graph *graph, float coefficient, kilnn_value x,
                              kilnn_value gate) {
    const kn_node *node = producer_of(graph, gate);
    if (coefficient == 1 && kn_is_unary(node, KILNN_HARD_SIGMOID) && kn_input(node, 0) == x) {
        const kilnn_unary_args *args = node->args;
        return (kilnn_unary_args){
            .function = KILNN_HARD_SWISH, .alpha = args->alpha, .beta = args->beta};
    }
    if (coefficient == 1 && kn_is_unary(node, KILNN_SIGMOID)) {
        const product p = product_of(graph, kn_input(node, 0), x, 1);
        if (p.count == 1 && p.factors[0] == x)
            return (kilnn_unary_args){.function = KILNN_SWISH, .alpha = p.coefficient};
    }
    float one = 0;
    node = producer_of(graph, without_addend(graph, gate, &one));
    if (coefficient != 0.5F || one != 1)
        return (kilnn_unary_args){0};
    if (kn_is_unary(node, KILNN_ERF) && is_monomial(graph, kn_input(node, 0), M_SQRT1_2, x, 1))
        return (kilnn_unary_args){.function = KILNN_GELU};
    if (kn_is_unary(node, KILNN_TANH) && is_gelu_cubic(graph, kn_input(node, 0), x))
        return (kilnn_unary_args){.function = KILNN_GELU_TANH};
    return (kilnn_unary_args){0};
}

// Whether `value` can stand for the node's result.
static bool is_alike(const kilnn_graph *graph, const kn_node *node, kilnn_value value) {
    const kilnn_type type = kn_tensor_of(graph, value)->type;
    return kn_is_in(type, KN_FLOATS) && type == kn_tensor_of(graph, kn_output(node))->type &&
           kn_have_same_shape(graph, value, kn_output(node));
}

static bool replace_gated(kilnn_graph *graph, kn_node *node, const product *p) {
    for (int i = 0; i < 2 && p->count == 2; i++) {
        const kilnn_value x = p->factors[i];
        const kilnn_unary_args args = gated(graph, p->coefficient, x, p->factors[1 - i]);
        if (args.function && is_alike(graph, node, x))
            return kn_replace(graph, node, kn_add(graph, KN_UNARY, &args, &x, 1));
    }
    return false;
}

static bool recognise_activation(kilnn_graph *graph, kn_node *node) {
    if (!kn_is_binary(node, KILNN_MULTIPLY))
        return false;
    // x may itself be a product, so each side is opened or not in turn.
    for (int opened = 0; opened < 3; opened++) {
        product p = {.coefficient = 1};
        for (int i = 0; i < 2; i++)
            gather_factors(graph, kn_input(node, i), KILNN_NO_VALUE, opened == i + 1, &p);
        if (replace_gated(graph, node, &p))
            return true;
    }
    return false;
}

// A power with a constant exponent, which has cheaper forms.
static bool recognise_power(kilnn_graph *graph, kn_node *node) {
    if (!kn_is_binary(node, KILNN_POWER) || !is_alike(graph, node, kn_input(node, 0)))
        return false;
    const float exponent = kn_number(graph, kn_input(node, 1));
    return !isnan(exponent) &&
           kn_replace(graph, node,
                      kilnn_graph_unary(graph, exponent == 2 ? KILNN_SQUARE : KILNN_POW,
                                        kn_input(node, 0), 1, exponent));
}

// If the value is a mean over the last axes, gives its source and their number.
static kilnn_value mean_source(const kilnn_graph *graph, kilnn_value value, int *axes) {
    const kn_node *node = kn_made_by(graph, value, KN_REDUCE);
    const kilnn_reduce_args *args = node ? node->args : NULL;
    if (!args || args->kind != KILNN_REDUCE_MEAN || !args->keep_axes || args->axes.count == 0)
        return KILNN_NO_VALUE;
    const int rank = kn_tensor_of(graph, value)->rank;
    *axes = args->axes.count;
    for (int i = 0; i < *axes; i++)
        if ((args->axes.values[i] + rank) % rank < rank - *axes)
            return KILNN_NO_VALUE;
    return kn_input(node, 0);
}

// The v of a node that is d / sqrt(v), with d as its input `side`.
static kilnn_value under_root(const kilnn_graph *graph, const kn_node *node, int side) {
    const kn_node *other = producer_of(graph, kn_input(node, 1 - side));
    if (kn_is_binary(node, KILNN_MULTIPLY)) {
        if (kn_is_unary(other, KILNN_RSQRT))
            return kn_input(other, 0);
        if (kn_is_unary(other, KILNN_RECIPROCAL))
            other = producer_of(graph, kn_input(other, 0));
        else if (kn_is_binary(other, KILNN_DIVIDE) && kn_number(graph, kn_input(other, 0)) == 1)
            other = producer_of(graph, kn_input(other, 1));
        else
            return KILNN_NO_VALUE;
    } else if (side != 0) {
        return KILNN_NO_VALUE;
    }
    return kn_is_unary(other, KILNN_SQRT) ? kn_input(other, 0) : KILNN_NO_VALUE;
}

// d / sqrt(mean(d^2) + epsilon) is an RMS norm, and with d = x - mean(x) a layer norm.
static bool recognise_norm(kilnn_graph *graph, kn_node *node) {
    if (!kn_is_binary(node, KILNN_DIVIDE) && !kn_is_binary(node, KILNN_MULTIPLY))
        return false;
    for (int side = 0; side < 2; side++) {
        kilnn_norm_args args = {.kind = KILNN_NORM_RMS};
        kilnn_value x = kn_input(node, side);
        const kilnn_value variance =
            without_addend(graph, under_root(graph, node, side), &args.epsilon);
        const kilnn_value squares = mean_source(graph, variance, &args.inner_axes);
        if (!squares || args.epsilon < 0 || !is_monomial(graph, squares, 1, x, 2) ||
            !is_alike(graph, node, x) || !is_alike(graph, node, squares))
            continue;
        const kn_node *centring = producer_of(graph, x);
        int axes = 0;
        if (kn_is_binary(centring, KILNN_SUBTRACT) &&
            mean_source(graph, kn_input(centring, 1), &axes) == kn_input(centring, 0) &&
            axes == args.inner_axes && is_alike(graph, node, kn_input(centring, 0))) {
            args.kind = KILNN_NORM_LAYER;
            x = kn_input(centring, 0);
        }
        return kn_replace(graph, node, kilnn_graph_norm(graph, x, 0, 0, 0, 0, &args));
    }
    return false;
}

static bool pads_images_with_zeros(const kilnn_pad_args *pad, int rank) {
    for (int i = 0; i < rank; i++) {
        const int64_t before = pad->before.count ? pad->before.values[i] : 0;
        const int64_t after = pad->after.count ? pad->after.values[i] : 0;
        if (kn_min(before, after) < 0 || kn_max(before, after) > (i < 2 ? 0 : 1 << 16))
            return false;
    }
    return pad->mode == KILNN_PAD_CONSTANT && pad->value.real == 0 && pad->value.integer == 0;
}

static bool fold_padding(kilnn_graph *graph, kn_node *node) {
    kilnn_conv_args *conv = node->args;
    if (node->kind != KN_CONV || conv->transposed || node->inputs[0].zero_point ||
        (conv->padding.count && conv->padding.values[0] < 0)) // "same"
        return false;
    const kn_node *pad = kn_made_by(graph, kn_input(node, 0), KN_PAD);
    const int spatial = kn_tensor_of(graph, kn_input(node, 0))->rank - 2;
    if (!pad || !pads_images_with_zeros(pad->args, spatial + 2) ||
        kn_element_count(kn_tensor_of(graph, kn_input(pad, 0))) == 0)
        return false;
    const kilnn_pad_args *args = pad->args;
    const kilnn_list own = conv->padding;
    conv->padding.count = 2 * spatial;
    for (int i = 0; i < 2 * spatial; i++) {
        const kilnn_list *end = i < spatial ? &args->before : &args->after;
        conv->padding.values[i] = (own.count ? own.values[i % own.count] : 0) +
                                  (end->count ? end->values[2 + i % spatial] : 0);
    }
    kn_set_input(graph, node, 0, (kn_port){kn_input(pad, 0), node->inputs[0].scale, 0});
    return true;
}

// Splitting the channels in two axes, swapping those, and joining them again.
static bool recognise_shuffle(kilnn_graph *graph, kn_node *node) {
    const kn_node *swap =
        node->kind == KN_RESHAPE ? kn_made_by(graph, kn_input(node, 0), KN_PERMUTE) : NULL;
    const kn_node *split = swap ? kn_made_by(graph, kn_input(swap, 0), KN_RESHAPE) : NULL;
    if (!split || !is_alike(graph, node, kn_input(split, 0)))
        return false;
    const kilnn_tensor *whole = kn_tensor_of(graph, kn_output(node));
    const kilnn_tensor *parts = kn_tensor_of(graph, kn_output(split));
    const kilnn_list *axes = swap->args;
    if (whole->rank < 2 || axes->count < 3 || parts->shape[0] != whole->shape[0] ||
        parts->shape[1] * parts->shape[2] != whole->shape[1] || kn_element_count(whole) == 0)
        return false;
    for (int i = 0; i < axes->count; i++)
        if (axes->values[i] != (i == 1 || i == 2 ? 3 - i : i))
            return false;
    const kilnn_shuffle_args args = {.groups = parts->shape[1]};
    return kn_replace(graph, node, kilnn_graph_shuffle(graph, kn_input(split, 0), &args));
}

// Conversions to the same type, which were added before types were known.
static bool drop_idle_conversion(kilnn_graph *graph, kn_node *node) {
    return node->kind == KN_CONVERT && kn_is_plain(node) &&
           kn_tensor_of(graph, kn_input(node, 0))->type == node->type &&
           kn_replace(graph, node, kn_input(node, 0));
}

void kn_recognise_patterns(kilnn_graph *graph) {
    static kn_rule *const rules[] = {drop_idle_conversion, recognise_activation,
                                     recognise_norm,       kn_recognise_attention,
                                     fold_padding,         recognise_shuffle};
    static kn_rule *const leftovers[] = {recognise_power};
    kn_rewrite(graph, rules, KN_COUNT_OF(rules));
    kn_rewrite(graph, leftovers, KN_COUNT_OF(leftovers));
}
