// Operations that networks spell out, recognised: activations, layer norm and softmax.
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
static void gather_factors(kilnn_graph *graph, kilnn_value value, kilnn_value x, int depth,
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

static product product_of(kilnn_graph *graph, kilnn_value value, kilnn_value x, int depth) {
    product p = {.coefficient = 1};
    gather_factors(graph, value, x, depth, &p);
    return p;
}

static bool is_near(float value, double wanted) {
    return fabs(value - wanted) <= 1e-6 * wanted;
}

// Whether value = coefficient * x^power.
static bool is_monomial(kilnn_graph *graph, kilnn_value value, double coefficient, kilnn_value x,
                        int power) {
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
static kilnn_value without_addend(kilnn_graph *graph, kilnn_value value, float *number) {
    const kn_node *sum = producer_of(graph, value);
    for (int i = 0; i < 2 && kn_is_binary(sum, KILNN_ADD); i++)
        if (!isnan(*number = kn_number(graph, kn_input(sum, i))))
            return kn_input(sum, 1 - i);
    return KILNN_NO_VALUE;
}

// sqrt(2 / pi) * (x + 0.044715 * x^3)
static bool is_gelu_cubic(kilnn_graph *graph, kilnn_value value, kilnn_value x) {
    const product p = product_of(graph, value, x, 2);
    const kn_node *sum = p.count == 1 ? producer_of(graph, p.factors[0]) : NULL;
    for (int i = 0; i < 2 && kn_is_binary(sum, KILNN_ADD); i++)
        if (kn_input(sum, i) == x && is_monomial(graph, kn_input(sum, 1 - i), 0.044715, x, 3))
            return is_near(p.coefficient, sqrt(2 / M_PI));
    return false;
}

// The activation that is coefficient * x * gate, if there is one.
static kilnn_unary_args gated(kilnn_graph *graph, float coefficient, kilnn_value x,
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
            return kn_replace(graph, node,
                              kilnn_graph_unary(graph, args.function, x, args.alpha, args.beta));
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
                      kilnn_graph_unary(graph, exponent == 2 ? KILNN_SQUARE : KILNN_SCALED_POWER,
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
static kilnn_value under_root(kilnn_graph *graph, const kn_node *node, int side) {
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

// If the value reduces `terms` along one axis, which it keeps, gives that axis; otherwise -1.
static int reduced_axis(const kilnn_graph *graph, kilnn_value value, kilnn_reduce_kind kind,
                        kilnn_value *terms) {
    const kn_node *node = kn_made_by(graph, value, KN_REDUCE);
    const kilnn_reduce_args *args = node ? node->args : NULL;
    if (!args || args->kind != kind || !args->keep_axes || args->axes.count != 1)
        return -1;
    const int rank = kn_tensor_of(graph, value)->rank;
    *terms = kn_input(node, 0);
    return (int)(args->axes.values[0] + rank) % rank;
}

// With d = x - max(x): exp(d) / sum(exp(d)), or d - log(sum(exp(d))).
static bool recognise_softmax(kilnn_graph *graph, kn_node *node) {
    const bool is_log = kn_is_binary(node, KILNN_SUBTRACT);
    if (!is_log && !kn_is_binary(node, KILNN_DIVIDE))
        return false;
    const kn_node *logarithm = producer_of(graph, kn_input(node, 1));
    if (is_log && !kn_is_unary(logarithm, KILNN_LOG))
        return false;
    kilnn_value powers = KILNN_NO_VALUE, x = KILNN_NO_VALUE;
    const int axis = reduced_axis(graph, is_log ? kn_input(logarithm, 0) : kn_input(node, 1),
                                  KILNN_REDUCE_SUM, &powers);
    const kn_node *exponential = producer_of(graph, powers);
    if (!kn_is_unary(exponential, KILNN_EXP) ||
        kn_input(node, 0) != (is_log ? kn_input(exponential, 0) : powers))
        return false;
    const kn_node *lowering = producer_of(graph, kn_input(exponential, 0));
    if (!kn_is_binary(lowering, KILNN_SUBTRACT) ||
        reduced_axis(graph, kn_input(lowering, 1), KILNN_REDUCE_MAX, &x) != axis ||
        x != kn_input(lowering, 0) || !is_alike(graph, node, x))
        return false;
    const kilnn_softmax_args args = {.axis = KILNN_LIST(axis), .log = is_log};
    return kn_replace(graph, node, kilnn_graph_softmax(graph, x, &args));
}

// A guard whose condition is known never to hold, such as that for queries which see no key.
static bool drop_idle_select(kilnn_graph *graph, kn_node *node) {
    if (node->kind != KN_SELECT || !kn_is_plain(node) || !is_alike(graph, node, kn_input(node, 1)))
        return false;
    const kilnn_tensor *condition = kilnn_graph_read(graph, kn_input(node, 2));
    if (!condition || condition->type != KILNN_BOOL)
        return false;
    const kilnn_reduce_args any = {.kind = KILNN_REDUCE_MAX, .empty_gives_identity = true};
    return kn_number(graph, kilnn_graph_reduce(graph, kn_input(node, 2), &any)) == 0 &&
           kn_replace(graph, node, kn_input(node, 1));
}

void kn_recognise_patterns(kilnn_graph *graph) {
    static kn_rule *const rules[] = {
        drop_idle_select,        recognise_activation, recognise_norm,         recognise_softmax,
        kn_recognise_attention,  kn_fold_padding,      kn_recognise_shuffle,   kn_keep_batch_axis,
        kn_recognise_group_norm, kn_fold_into_norm,    kn_spell_out_batch_norm};
    static kn_rule *const leftovers[] = {recognise_power, kn_join_reshapes};
    kn_rewrite(graph, rules, KN_COUNT_OF(rules));
    kn_rewrite(graph, leftovers, KN_COUNT_OF(leftovers));
}
