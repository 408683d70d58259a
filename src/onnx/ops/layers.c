// Convolution, matrix products and pooling.
#include "kilnn/names.h"
#include "onnx/operators.h"

#include <string.h>

enum {
    NOT_SET,
    VALID,
    SAME_UPPER,
    SAME_LOWER
};

static int auto_pad(const kn_call *c) {
    return kn_choice(c, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
}

static kilnn_list padding(const kn_call *c, int spatial_axes) {
    const int mode = auto_pad(c);
    if (mode >= SAME_UPPER)
        return KILNN_LIST(mode == SAME_UPPER ? KILNN_SAME_UPPER : KILNN_SAME_LOWER);
    const kilnn_list pads = mode == VALID ? KILNN_EMPTY_LIST : kn_list(c, kn_ints(c, "pads"));
    if (pads.count && pads.count != 2 * spatial_axes)
        KN_REJECT(c, "pads has %d %s, but the kernel has %d axes, which need two each", pads.count,
                  kn_plural(pads.count, "value", "values"), spatial_axes);
    return pads;
}

kilnn_conv_args kn_conv_settings(const kn_call *c, kilnn_value weights) {
    const kilnn_tensor *w = kn_shape(c, weights);
    const kilnn_list kernel = kn_list(c, kn_ints(c, "kernel_shape"));
    if (kernel.count && (kernel.count != w->rank - 2 ||
                         memcmp(kernel.values, w->shape + 2, (size_t)kernel.count * 8) != 0))
        KN_REJECT(c, "kernel_shape is %s, but the weights have shape %s",
                  kn_values_text(kernel.count, kernel.values).text, kn_shape_text(w).text);
    return (kilnn_conv_args){.stride = kn_list(c, kn_ints(c, "strides")),
                             .padding = padding(c, w->rank - 2),
                             .dilation = kn_list(c, kn_ints(c, "dilations")),
                             .groups = kn_int(c, "group", 1)};
}

// Sets the padding that gives a transposed convolution these sizes.
static void fit_output(const kn_call *c, kilnn_list sizes, kilnn_conv_args *args) {
    kilnn_conv_args unpadded = *args;
    unpadded.src = *kn_shape(c, c->in[0]);
    unpadded.weights = *kn_shape(c, c->in[1]);
    unpadded.padding.count = 0;
    kilnn_list full;
    if (!kn_passes(c->graph, kilnn_conv_shape(&unpadded, &full)))
        return;
    const int axes = full.count - 2;
    if (sizes.count != axes && sizes.count != full.count) {
        KN_REJECT(c, "output_shape has %d values, but the kernel has %d axes", sizes.count, axes);
        return;
    }
    args->padding.count = 2 * axes;
    args->output_padding.count = axes;
    for (int i = 0; i < axes; i++) {
        const int64_t extra = full.values[2 + i] -
                              kn_clamp(sizes.values[sizes.count - axes + i], 0, KILNN_MAX_ELEMENTS);
        const int64_t cut = kn_max(extra, 0);
        args->output_padding.values[i] += cut - extra;
        args->padding.values[i] = auto_pad(c) == SAME_UPPER ? cut / 2 : cut - cut / 2;
        args->padding.values[axes + i] = cut - args->padding.values[i];
    }
}

// The variant is 1 for ConvTranspose.
kilnn_value kn_lower_conv(const kn_call *c) {
    kilnn_conv_args args = kn_conv_settings(c, c->in[1]);
    args.transposed = c->variant;
    args.output_padding = kn_list(c, kn_ints(c, "output_padding"));
    const kilnn_list sizes = kn_list(c, kn_ints(c, "output_shape"));
    if (args.transposed && sizes.count)
        fit_output(c, sizes, &args);
    return kilnn_graph_conv(c->graph, c->in[0], c->in[1], c->in[2], &args);
}

kilnn_value kn_lower_matmul(const kn_call *c) {
    return kilnn_graph_matmul(c->graph, c->in[0], c->in[1], KILNN_NO_VALUE);
}

static kilnn_value first_factor(const kn_call *c) {
    const int rank = kn_int(c, "transA", 0) ? kn_shape(c, c->in[0])->rank : 0;
    kilnn_list swap = {.count = rank};
    for (int i = 0; i < rank; i++)
        swap.values[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return rank < 2 ? c->in[0] : kilnn_graph_permute(c->graph, c->in[0], swap);
}

kilnn_value kn_lower_gemm(const kn_call *c) {
    const float alpha = kn_float(c, "alpha", 1), beta = kn_float(c, "beta", 1);
    const bool swaps = kn_int(c, "transB", 0);
    // The permutation also checks that B is a matrix.
    const kilnn_value a = first_factor(c),
                      b = kilnn_graph_permute(c->graph, c->in[1], KILNN_LIST(swaps, !swaps));
    const kilnn_value addend = beta == 0 ? KILNN_NO_VALUE : kn_times(c, c->in[2], beta);
    if (alpha == 1)
        return kilnn_graph_matmul(c->graph, a, b, addend);
    const kilnn_value product = kn_times(c, kilnn_graph_matmul(c->graph, a, b, 0), alpha);
    return addend ? kn_combine(c, KILNN_ADD, product, addend) : product;
}

// ONNX counts a maximum's place over the whole tensor, and the core within its channel.
static kilnn_value places_in_tensor(const kn_call *c, kilnn_value indices) {
    if (kn_int(c, "storage_order", 0))
        return KN_REFUSE(c, "storage_order 1 is unsupported");
    const kilnn_tensor *x = kn_shape(c, c->in[0]);
    kilnn_list shape = kn_shape_of(x);
    for (int i = 2; i < x->rank; i++)
        shape.values[i] = 1;
    const kilnn_scalar plane = {.integer = kn_volume(x->rank - 2, x->shape + 2)};
    const kilnn_value starts =
        kilnn_graph_arange(c->graph, KILNN_S64, kn_volume(2, x->shape), (kilnn_scalar){0}, plane);
    return kn_combine(c, KILNN_ADD, indices, kilnn_graph_reshape(c->graph, starts, shape));
}

// The variant is the kind, or 0 for a p-norm.
static kilnn_value pool(const kn_call *c, kilnn_pool_args *args) {
    if (!c->variant) {
        const float p = (float)kn_int(c, "p", 2);
        args->kind = KILNN_POOL_AVERAGE;
        args->divisor = 1;
        const kilnn_value powers =
            kilnn_graph_unary(c->graph, KILNN_SCALED_POWER, kn_apply(c, KILNN_ABS, c->in[0]), 1, p);
        return kilnn_graph_unary(c->graph, KILNN_SCALED_POWER,
                                 kilnn_graph_pool(c->graph, powers, args, NULL), 1, 1 / p);
    }
    args->kind =
        kn_int(c, "count_include_pad", 0) ? KILNN_POOL_AVERAGE_PADDED : (kilnn_pool_kind)c->variant;
    kilnn_value indices = KILNN_NO_VALUE;
    const kilnn_value result =
        kilnn_graph_pool(c->graph, c->in[0], args, kn_wants(c, 1) ? &indices : NULL);
    if (indices)
        c->out[1] = places_in_tensor(c, indices);
    return result;
}

kilnn_value kn_lower_pool(const kn_call *c) {
    kilnn_pool_args args = {.kernel = kn_list(c, kn_ints(c, "kernel_shape")),
                            .stride = kn_list(c, kn_ints(c, "strides")),
                            .dilation = kn_list(c, kn_ints(c, "dilations")),
                            .round_up = kn_int(c, "ceil_mode", 0) && auto_pad(c) < SAME_UPPER};
    args.padding = padding(c, args.kernel.count);
    // ONNX's reference and ONNX Runtime divide such a last window differently.
    for (int i = 0; i < args.dilation.count; i++)
        if (args.dilation.values[i] > 1 && args.round_up && kn_int(c, "count_include_pad", 0))
            return KN_REFUSE(c,
                             "dilations with both ceil_mode and count_include_pad are unsupported");
    if (!args.stride.count)
        for (; args.stride.count < args.kernel.count; args.stride.count++)
            args.stride.values[args.stride.count] = 1;
    return pool(c, &args);
}

kilnn_value kn_lower_global_pool(const kn_call *c) {
    return pool(c, &(kilnn_pool_args){.global = true});
}
