// Reductions, softmax and normalisation.
#include "onnx/operators.h"

#include <float.h>
#include <string.h>

static kilnn_reduce_args reduction(const kn_call *c, kilnn_reduce_kind kind) {
    return (kilnn_reduce_args){.kind = kind,
                               .axes = kn_list(c, kn_ints_or_input(c, "axes", 1)),
                               .keep_axes = kn_int(c, "keepdims", 1),
                               .exact_axes = kn_int(c, "noop_with_empty_axes", 0),
                               .empty_gives_identity =
                                   kind == KILNN_REDUCE_MIN || kind == KILNN_REDUCE_MAX};
}

// The variant is the kind, plus 16 times p for the norms.
kilnn_value kn_lower_reduce(const kn_call *c) {
    kilnn_reduce_args args = reduction(c, (kilnn_reduce_kind)(c->variant % 16));
    const int p = c->variant / 16;
    const kilnn_tensor *x = kn_shape(c, c->in[0]);
    const bool is_mean = args.kind == KILNN_REDUCE_MEAN;
    if (kn_is_in(x->type, KN_FLOATS) || (!is_mean && args.kind != KILNN_REDUCE_POWER_SUM)) {
        args.p = (float)p;
        return kn_cast(c, kilnn_graph_reduce(c->graph, c->in[0], &args), x->type);
    }
    // These stay exact in integers.
    args.kind = KILNN_REDUCE_SUM;
    kilnn_value terms = kn_cast(c, c->in[0], KILNN_S64);
    terms = is_mean ? terms : kn_apply(c, p == 1 ? KILNN_ABS : KILNN_SQUARE, terms);
    kilnn_value sum = kilnn_graph_reduce(c->graph, terms, &args);
    if (is_mean) {
        const int64_t count = kn_element_count(x) / kn_max(kn_element_count(kn_shape(c, sum)), 1);
        sum = kn_combine(c, KILNN_DIVIDE, sum, kn_whole(c, count));
    }
    return kn_cast(c, sum, x->type);
}

// The variant is 1 for ReduceLogSumExp, whose terms are first lowered by their maximum.
kilnn_value kn_lower_log_sum(const kn_call *c) {
    kilnn_value x = kn_cast(c, c->in[0], KILNN_F32), shift = KILNN_NO_VALUE;
    if (c->variant) {
        kilnn_reduce_args most = reduction(c, KILNN_REDUCE_MAX);
        most.keep_axes = true;
        shift = kilnn_graph_unary(c->graph, KILNN_CLAMP, kilnn_graph_reduce(c->graph, x, &most),
                                  -FLT_MAX, FLT_MAX);
        x = kn_apply(c, KILNN_EXP, kn_combine(c, KILNN_SUBTRACT, x, shift));
    }
    const kilnn_reduce_args sum = reduction(c, KILNN_REDUCE_SUM);
    x = kn_apply(c, KILNN_LOG, kilnn_graph_reduce(c->graph, x, &sum));
    if (c->variant)
        x = kn_combine(c, KILNN_ADD, x,
                       kilnn_graph_reshape(c->graph, shift, kn_shape_of(kn_shape(c, x))));
    return kn_cast(c, x, kn_shape(c, c->in[0])->type);
}

kilnn_value kn_lower_arg_extreme(const kn_call *c) {
    const kilnn_reduce_args args = {.kind = (kilnn_reduce_kind)c->variant,
                                    .axes = KILNN_LIST(kn_int(c, "axis", 0)),
                                    .keep_axes = kn_int(c, "keepdims", 1),
                                    .last_place = kn_int(c, "select_last_index", 0)};
    return kilnn_graph_reduce(c->graph, c->in[0], &args);
}

static kilnn_value hardmax(const kn_call *c, kilnn_value x, int axis) {
    const kilnn_tensor *t = kn_shape(c, x);
    const kilnn_reduce_args args = {
        .kind = KILNN_REDUCE_ARGMAX, .axes = KILNN_LIST(axis), .keep_axes = true};
    const kilnn_value is_first = kn_combine(c, KILNN_EQUAL, kilnn_graph_reduce(c->graph, x, &args),
                                            kn_range(c, t->shape[axis], t->rank - 1 - axis));
    return kn_cast(c, is_first, t->type);
}

// The variant is 0 for Softmax, 1 for LogSoftmax and 2 for Hardmax.
kilnn_value kn_lower_softmax(const kn_call *c) {
    kilnn_value x = c->in[0];
    const kilnn_list shape = kn_shape_of(kn_shape(c, x));
    const int axis = kn_axis(c, kn_int(c, "axis", c->opset < 13 ? 1 : -1), shape.count);
    // Older opsets take all the axes from this one on as one.
    const bool flattens = c->opset < 13 && axis < shape.count - 1;
    if (flattens) {
        kilnn_list flat = shape;
        flat.count = axis + 1;
        flat.values[axis] = kn_volume(shape.count - axis, shape.values + axis);
        x = kilnn_graph_reshape(c->graph, x, flat);
    }
    const kilnn_softmax_args args = {.axis = KILNN_LIST(axis), .log = c->variant};
    x = c->variant == 2 ? hardmax(c, x, axis) : kilnn_graph_softmax(c->graph, x, &args);
    return flattens ? kilnn_graph_reshape(c->graph, x, shape) : x;
}

static kilnn_norm_args norm_of(const kn_call *c, kilnn_norm_kind kind) {
    return (kilnn_norm_args){.kind = kind, .epsilon = kn_float(c, "epsilon", 1e-5F)};
}

kilnn_value kn_lower_batch_norm(const kn_call *c) {
    if (kn_int(c, "training_mode", 0) || !kn_int(c, "spatial", 1))
        return KN_REFUSE(c, "training_mode 1 and spatial 0 are unsupported");
    const kilnn_norm_args args = norm_of(c, KILNN_NORM_BATCH);
    return kilnn_graph_norm(c->graph, c->in[0], c->in[1], c->in[2], c->in[3], c->in[4], &args);
}

// Before opset 21 a group norm has one scale for each group.
static kilnn_value by_channel(const kn_call *c, kilnn_value values, int64_t groups) {
    if (c->opset >= 21 || groups < 1)
        return values;
    const kilnn_list shape = KILNN_LIST(groups, kn_shape(c, c->in[0])->shape[1] / groups);
    values = kilnn_graph_broadcast(c->graph, kn_along(c, values, 0, 2), shape);
    return kilnn_graph_reshape(c->graph, values, KILNN_LIST(-1));
}

kilnn_value kn_lower_group_norm(const kn_call *c) {
    kilnn_norm_args args = norm_of(c, (kilnn_norm_kind)c->variant);
    args.groups = kn_int(c, "num_groups", 0);
    return kilnn_graph_norm(c->graph, c->in[0], by_channel(c, c->in[1], args.groups),
                            by_channel(c, c->in[2], args.groups), 0, 0, &args);
}

static bool has_inner_shape(const kn_call *c, kilnn_value value, int axes) {
    const kilnn_tensor *x = kn_shape(c, c->in[0]), *t = kn_shape(c, value);
    return !value || (t->rank == axes && axes <= x->rank &&
                      memcmp(t->shape, x->shape + x->rank - axes, (size_t)axes * 8) == 0);
}

static void give_statistics(const kn_call *c, const kilnn_norm_args *norm) {
    kilnn_reduce_args mean = {.kind = KILNN_REDUCE_MEAN, .keep_axes = true};
    for (; mean.axes.count < norm->inner_axes; mean.axes.count++)
        mean.axes.values[mean.axes.count] = -1 - mean.axes.count;
    const kilnn_value x = kn_cast(c, c->in[0], KILNN_F32);
    c->out[1] = kilnn_graph_reduce(c->graph, x, &mean);
    const kilnn_value squares =
        kn_apply(c, KILNN_SQUARE, kn_combine(c, KILNN_SUBTRACT, x, c->out[1]));
    const kilnn_value variance = kilnn_graph_reduce(c->graph, squares, &mean);
    c->out[2] = kn_apply(c, KILNN_RSQRT,
                         kilnn_graph_unary(c->graph, KILNN_AFFINE, variance, 1, norm->epsilon));
}

kilnn_value kn_lower_layer_norm(const kn_call *c) {
    kilnn_norm_args args = norm_of(c, (kilnn_norm_kind)c->variant);
    const int rank = kn_shape(c, c->in[0])->rank;
    args.inner_axes = rank - kn_axis(c, kn_int(c, "axis", -1), rank);
    if (kn_wants(c, 1) || kn_wants(c, 2))
        give_statistics(c, &args);
    if (has_inner_shape(c, c->in[1], args.inner_axes) &&
        has_inner_shape(c, c->in[2], args.inner_axes))
        return kilnn_graph_norm(c->graph, c->in[0], c->in[1], c->in[2], 0, 0, &args);
    const kilnn_value plain = kilnn_graph_norm(c->graph, c->in[0], 0, 0, 0, 0, &args);
    const kilnn_value scaled = kn_combine(c, KILNN_MULTIPLY, plain, c->in[1]);
    return c->in[2] ? kn_combine(c, KILNN_ADD, scaled, c->in[2]) : scaled;
}

// A line of zeros stays zeros.
kilnn_value kn_lower_lp_norm(const kn_call *c) {
    const kilnn_value x = c->in[0];
    const kilnn_reduce_args args = {.kind = KILNN_REDUCE_NORM,
                                    .axes = KILNN_LIST(kn_int(c, "axis", -1)),
                                    .keep_axes = true,
                                    .p = (float)kn_int(c, "p", 2)};
    const kilnn_value norm = kilnn_graph_reduce(c->graph, x, &args);
    const kilnn_value is_zero = kn_apply(c, KILNN_NOT, norm);
    return kn_combine(c, KILNN_DIVIDE, x, kn_combine(c, KILNN_ADD, norm, is_zero));
}

kilnn_value kn_lower_lrn(const kn_call *c) {
    const kilnn_lrn_args args = {.window = {.size = kn_int(c, "size", 0),
                                            .alpha = kn_float(c, "alpha", 1e-4F),
                                            .beta = kn_float(c, "beta", 0.75F),
                                            .k = kn_float(c, "bias", 1)}};
    return kilnn_graph_lrn(c->graph, c->in[0], &args);
}
