#include "ops/problems.h"

SHAPED_OPERATION(conv);
OPERATION(conv_backward_src);
OPERATION(conv_backward_weights);

kilnn_list draw_padding(int axes) {
    switch (below(8)) {
    case 0:
    case 1:
        return KILNN_EMPTY_LIST;
    case 2:
        return KILNN_LIST(one_in(2) ? KILNN_SAME_LOWER : KILNN_SAME_UPPER);
    case 3:
        return draw_list(2 * axes, 0, one_in(4) ? 20 : 3);
    default:
        return draw_list(axes, 1, one_in(2) ? 3 : 1);
    }
}

kilnn_list draw_conv_settings(kilnn_conv_args *args, int axes) {
    kilnn_list kernel = one_in(2) ? draw_list(axes, 1, one_in(4) ? 24 : 7) : KILNN_LIST(3, 3, 3);
    if (one_in(5))
        kernel = KILNN_LIST(1, 1, 1);
    kernel.count = axes;
    args->stride = optional_list(axes, 1, one_in(4) ? 9 : 2);
    args->padding = draw_padding(axes);
    if (one_in(2))
        args->dilation = optional_list(axes, 1, one_in(4) ? 12 : 2);
    args->transposed = one_in(4);
    if (args->transposed && args->stride.count)
        args->output_padding = optional_list(axes, 0, 1);
    args->algorithm = one_in(4) ? integer32(KILNN_CONV_AUTO, KILNN_CONV_DIRECT) : KILNN_CONV_AUTO;
    return kernel;
}

// A forward call, whose tensors are not operands.
static kilnn_conv_args draw_geometry(void) {
    kilnn_conv_args args = {0};
    const int axes = one_in(2) ? 1 + below(3) : 2, kind = below(4);
    const kilnn_list kernel = draw_conv_settings(&args, axes);
    scale_budget(8);
    args.groups = kind >= 2 ? draw_size() : integer(0, 1);
    const kilnn_list channels = kind == 3 ? KILNN_LIST(1, 1) : draw_shape(2);
    scale_budget(kind == 3 ? 1 : 16);
    kilnn_list image = draw_shape(axes);
    for (int i = 0; i < axes && !args.transposed; i++)
        if (!one_in(4))
            image.values[i] = plus(image.values[i], times(plus(kernel.values[i], -1),
                                                          kn_max(args.dilation.values[i], 1)));
    const int64_t batch = one_in(3) ? draw_size() : 1, groups = kn_max(args.groups, 1);
    const int64_t in = channels.values[0], out = channels.values[1];
    const kilnn_list filters =
        args.transposed ? KILNN_LIST(times(in, groups), out) : KILNN_LIST(times(out, groups), in);
    args.src = kilnn_dense(NULL, KILNN_F32, joined(KILNN_LIST(batch, times(in, groups)), image));
    args.weights = kilnn_dense(NULL, KILNN_F32, joined(filters, kernel));
    args.dst = kilnn_dense(NULL, KILNN_F32, result_shape(&conv_calls, &args));
    problem.work = volume(kn_shape_of(args.transposed ? &args.src : &args.dst)) * volume(kernel) *
                   (double)filters.values[1];
    allow(CLOSE_VALUES);
    return args;
}

#define SETTINGS_OF(forward)                                                                    \
    .stride = forward.stride, .padding = forward.padding, .dilation = forward.dilation,         \
    .groups = forward.groups, .transposed = forward.transposed, .algorithm = forward.algorithm, \
    .output_padding = forward.output_padding

// Packs for another image, as a caller may, or for other settings, as none should.
static void pack_weights(kilnn_conv_args *args) {
    kilnn_conv_args hint = *args;
    if (one_in(3)) {
        hint.dst = (kilnn_tensor){0};
        for (int axis = 2; axis < hint.src.rank; axis++)
            hint.src.shape[axis] = plus(hint.src.shape[axis], below(64));
    }
    if (flawed())
        draw_conv_settings(&hint, hint.src.rank - 2);
    if (flawed())
        hint.src.type = (kilnn_type)below(KILNN_BOOL);
    const kilnn_linear_args linear = {.weights = args->weights};
    kilnn_tensor packed;
    if (accepted(flawed() ? kilnn_linear_packed_layout(&linear, &packed)
                          : kilnn_conv_packed_layout(&hint, &packed)))
        use_packed(&args->weights, &packed);
}

void try_conv(void) {
    kilnn_conv_args args = draw_geometry();
    const product_types types = draw_product_types();
    input(&args.src, types.src, kn_shape_of(&args.src));
    input(&args.weights, types.weights, kn_shape_of(&args.weights));
    draw_product_scales(&args.src, 0, &args.weights, args.transposed ? 2 : 1);
    optional_input(&args.bias, types.result, KILNN_LIST(args.dst.shape[1]));
    output(&args.dst, types.result | KN_SCALED_BY_AXIS, kn_shape_of(&args.dst));
    draw_tail(&args.post, &args.dst);
    if (one_in(2))
        pack_weights(&args);
    try_operation(&conv_calls, &args);
    accepted(kilnn_conv_packed_layout(&args, &(kilnn_tensor){0}));
}

void try_conv_backward_src(void) {
    const kilnn_conv_args forward = draw_geometry();
    kilnn_conv_backward_src_args args = {SETTINGS_OF(forward)};
    const product_types types = draw_product_types();
    input(&args.dst_grad, types.src, kn_shape_of(&forward.dst));
    input(&args.weights, types.weights, kn_shape_of(&forward.weights));
    draw_product_scales(&args.dst_grad, 0, &args.weights, args.transposed ? 1 : 2);
    output(&args.src_grad, types.result | KN_SCALED_BY_AXIS, kn_shape_of(&forward.src));
    draw_tail(&args.post, &args.src_grad);
    kilnn_tensor packed;
    if (one_in(2) && accepted(flawed() ? kilnn_conv_packed_layout(&forward, &packed)
                                       : kilnn_conv_backward_src_packed_layout(&args, &packed)))
        use_packed(&args.weights, &packed);
    try_operation(&conv_backward_src_calls, &args);
    accepted(kilnn_conv_backward_src_packed_layout(&args, &packed));
}

void try_conv_backward_weights(void) {
    const kilnn_conv_args forward = draw_geometry();
    kilnn_conv_backward_weights_args args = {SETTINGS_OF(forward)};
    const bool is_whole = one_in(8);
    const unsigned terms = is_whole ? KN_TYPE(KILNN_S16) : KN_FLOATS;
    const unsigned sums = is_whole ? KN_TYPE(KILNN_S32) : KN_FLOATS;
    input(&args.src, terms, kn_shape_of(&forward.src));
    input(&args.dst_grad, terms, kn_shape_of(&forward.dst));
    output(&args.weights_grad, sums, kn_shape_of(&forward.weights));
    optional_output(&args.bias_grad, sums, KILNN_LIST(forward.dst.shape[1]));
    kilnn_tensor fastest;
    if (one_in(2) && accepted(kilnn_conv_backward_weights_layout(&args, &fastest)))
        args.weights_grad = fastest;
    try_operation(&conv_backward_weights_calls, &args);
    accepted(kilnn_conv_backward_weights_layout(&args, &fastest));
}
