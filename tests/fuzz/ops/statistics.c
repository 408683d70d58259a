// Norms, softmax and reductions.
#include "ops/problems.h"

#include <math.h>

SHAPED_OPERATION(norm);
OPERATION(norm_backward);
SHAPED_OPERATION(softmax);
OPERATION(softmax_backward);
SHAPED_OPERATION(reduce);

#define CODED_TYPES (KN_FLOATS | KN_BYTES | KN_SCALED)

typedef struct norm_shapes {
    kilnn_list src, scale, statistics;
} norm_shapes;

static norm_shapes draw_norm(kilnn_norm_args *args) {
    allow(CLOSE_VALUES);
    scale_budget(4);
    norm_shapes shapes = {.src = draw_shape(draw_rank(2, 4))};
    const int rank = shapes.src.count;
    args->kind = integer32(KILNN_NORM_BATCH, KILNN_NORM_RMS);
    args->epsilon = real(0.01F);
    if (args->kind == KILNN_NORM_GROUP || flawed()) {
        args->groups = integer(1, 8);
        shapes.src.values[1] = times(shapes.src.values[1], args->groups);
    }
    shapes.scale = part(shapes.src, 1, 2);
    if (args->kind >= KILNN_NORM_LAYER || flawed()) {
        args->inner_axes = integer32(0, rank);
        shapes.scale = part(shapes.src, rank - (int)kn_clamp(args->inner_axes, 1, rank), rank);
    }
    args->uses_given_statistics = one_in(4);
    args->src = kilnn_dense(NULL, KILNN_F32, shapes.src);
    accepted(kilnn_norm_statistics_shape(args, &shapes.statistics));
    return shapes;
}

static void draw_given_statistics(kilnn_norm_kind kind, kilnn_tensor *mean, kilnn_tensor *variance,
                                  kilnn_tensor *inverse_deviation, kilnn_list shape) {
    if (kind != KILNN_NORM_RMS || flawed())
        input(mean, KN_FLOATS, shape);
    operand *spread = input(one_in(2) ? variance : inverse_deviation, KN_FLOATS, shape);
    spread->contents = flawed() ? ANY_VALUES : POWERS_OF_TWO;
}

void try_norm(void) {
    kilnn_norm_args args = {0};
    const norm_shapes shapes = draw_norm(&args);
    input(&args.src, CODED_TYPES, shapes.src);
    output(&args.dst, CODED_TYPES, shapes.src);
    maybe_in_place(&args.dst, &args.src);
    optional_input(&args.scale, KN_FLOATS, shapes.scale);
    optional_input(&args.shift, KN_FLOATS, shapes.scale);
    if (args.uses_given_statistics) {
        draw_given_statistics(args.kind, &args.mean, &args.variance, &args.inverse_deviation,
                              shapes.statistics);
    } else {
        if (args.kind != KILNN_NORM_RMS || flawed())
            optional_output(&args.mean, KN_FLOATS, shapes.statistics);
        optional_output(&args.variance, KN_FLOATS, shapes.statistics);
        optional_output(&args.inverse_deviation, KN_FLOATS, shapes.statistics);
    }
    if ((args.kind == KILNN_NORM_BATCH && one_in(2)) || flawed()) {
        output(&args.running_mean, KN_FLOATS, shapes.scale)->role = UPDATED;
        output(&args.running_variance, KN_FLOATS, shapes.scale)->role = UPDATED;
        args.momentum = real(0.1F);
    }
    draw_tail(&args.post, &args.dst);
    try_operation(&norm_calls, &args);
    accepted(kilnn_norm_statistics_shape(&args, &(kilnn_list){0}));
}

void try_norm_backward(void) {
    kilnn_norm_args forward = {0};
    const norm_shapes shapes = draw_norm(&forward);
    kilnn_norm_backward_args args = {.kind = forward.kind,
                                     .inner_axes = forward.inner_axes,
                                     .groups = forward.groups,
                                     .epsilon = forward.epsilon,
                                     .uses_given_statistics = forward.uses_given_statistics};
    input(&args.src, KN_FLOATS, shapes.src);
    input(&args.dst_grad, KN_FLOATS, shapes.src);
    optional_input(&args.scale, KN_FLOATS, shapes.scale);
    draw_given_statistics(args.kind, &args.mean, &args.variance, &args.inverse_deviation,
                          shapes.statistics);
    optional_input(&args.relu_dst, KN_FLOATS, shapes.src);
    optional_output(&args.src_grad, KN_FLOATS, shapes.src);
    optional_output(&args.scale_grad, KN_FLOATS, shapes.scale);
    optional_output(&args.shift_grad, KN_FLOATS, shapes.scale);
    optional_output(&args.addend_grad, KN_FLOATS, shapes.src);
    const kilnn_tensor *hosts[] = {&args.src, &args.dst_grad, &args.relu_dst};
    maybe_in_place(&args.src_grad, hosts[below(3)]);
    maybe_in_place(&args.addend_grad, hosts[below(3)]);
    try_operation(&norm_backward_calls, &args);
}

static kilnn_list draw_lines(kilnn_list *axis, bool *log) {
    allow(CLOSE_VALUES);
    scale_budget(4);
    const kilnn_list shape = draw_shape(draw_rank(1, 4));
    *axis = optional_list(1, -shape.count, shape.count - 1);
    *log = one_in(2);
    return shape;
}

void try_softmax(void) {
    kilnn_softmax_args args = {0};
    const kilnn_list shape = draw_lines(&args.axis, &args.log);
    args.masked_gives_zeros = one_in(2);
    input(&args.src, CODED_TYPES, shape);
    output(&args.dst, CODED_TYPES, shape);
    maybe_in_place(&args.dst, &args.src);
    draw_tail(&args.post, &args.dst);
    try_operation(&softmax_calls, &args);
}

void try_softmax_backward(void) {
    kilnn_softmax_backward_args args = {0};
    const kilnn_list shape = draw_lines(&args.axis, &args.log);
    input(&args.dst, KN_FLOATS, shape);
    input(&args.dst_grad, KN_FLOATS, shape);
    output(&args.src_grad, KN_FLOATS, shape);
    maybe_in_place(&args.src_grad, one_in(2) ? &args.dst : &args.dst_grad);
    try_operation(&softmax_backward_calls, &args);
}

void draw_reduce_settings(kilnn_reduce_args *args, int rank) {
    args->kind = integer32(KILNN_REDUCE_SUM, KILNN_REDUCE_POWER_SUM_FLOORED);
    args->axes = draw_permutation(rank);
    args->axes.count = below(rank + 1);
    args->axes = spoiled(args->axes);
    args->keep_axes = one_in(2);
    args->exact_axes = one_in(4);
    args->empty_gives_identity = one_in(2);
    args->last_place = one_in(2);
    if (args->kind >= KILNN_REDUCE_NORM || flawed()) {
        args->p = real(one_in(4) ? INFINITY : 2);
        args->epsilon = real(0);
    }
}

static unsigned reduced_types(kilnn_reduce_kind kind, kilnn_type type) {
    const bool is_whole = kn_is_in(type, INDEX_TYPES | KN_TYPE(KILNN_BOOL));
    if (kind == KILNN_REDUCE_ARGMIN || kind == KILNN_REDUCE_ARGMAX ||
        (is_whole && (kind == KILNN_REDUCE_SUM || kind == KILNN_REDUCE_PRODUCT)))
        return INDEX_TYPES;
    if (is_whole && (kind == KILNN_REDUCE_MIN || kind == KILNN_REDUCE_MAX))
        return KN_TYPE(type);
    return CODED_TYPES | (kn_is_in(type, KN_BYTES) ? KN_TYPE(KILNN_S32) : 0);
}

void try_reduce(void) {
    kilnn_reduce_args args = {0};
    scale_budget(4);
    input(&args.src, KN_ANY_TYPE | KN_SCALED, draw_shape(draw_rank(0, 4)));
    draw_reduce_settings(&args, args.src.rank);
    // Runs of a product may overflow in one order and not in another.
    allow(args.kind == KILNN_REDUCE_PRODUCT ? ANY_RESULTS : CLOSE_VALUES);
    output(&args.dst, reduced_types(args.kind, args.src.type), result_shape(&reduce_calls, &args));
    try_operation(&reduce_calls, &args);
}
