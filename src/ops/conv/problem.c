#include "ops/conv/problem.h"

#include "ops/shared/packed.h"

#include <inttypes.h>

static kilnn_status check_channels(const kn_conv_problem *p, kn_geometry *g) {
    const char *name = p->operation;
    const kilnn_tensor *weights = p->weights;
    if (p->groups < 0 || p->groups > KN_MAX_GROUPS)
        return KN_INVALID(name, "groups is %" PRId64 ", but must be from 1 to 2^40", p->groups);
    g->groups = p->groups ? p->groups : 1;
    if (weights->shape[0] % g->groups != 0)
        return KN_INVALID(name,
                          "groups is %" PRId64 ", which does not divide the %" PRId64 " %s "
                          "channels of %s %s",
                          g->groups, weights->shape[0], p->transposed ? "in" : "out",
                          p->weights_name, kn_shape_text(weights).text);
    int64_t per_group = weights->shape[0] / g->groups;
    g->in_channels = p->transposed ? per_group : weights->shape[1];
    g->out_channels = p->transposed ? weights->shape[1] : per_group;
    int64_t channels = kn_saturating_mul(g->in_channels, g->groups);
    if (p->src->shape[1] != channels)
        return KN_INVALID(name,
                          "%s %s has %" PRId64 " channels, but %s %s with groups = %" PRId64
                          " take %" PRId64,
                          p->src_name, kn_shape_text(p->src).text, p->src->shape[1],
                          p->weights_name, kn_shape_text(weights).text, g->groups, channels);
    return KILNN_OK;
}

kilnn_status kn_check_conv(const kn_conv_problem *p, unsigned src_types, kn_geometry *g,
                           kilnn_list *dst_shape) {
    const char *name = p->operation;
    const unsigned any = KN_ANY_TYPE | KN_NIBBLES | KN_SCALED_BY_AXIS;
    KN_TRY(kn_check_tensor(name, p->src_name, p->src, src_types));
    KN_TRY(kn_check_image(name, "src", p->src));
    KN_TRY(kn_check_tensor_or_packed(name, p->weights_name, p->weights, any));
    if (p->weights->rank != p->src->rank)
        return KN_INVALID(
            name, "%s has shape %s, but must have rank %d, as %s %s does%s", p->weights_name,
            kn_shape_text(p->weights).text, p->src->rank, p->src_name, kn_shape_text(p->src).text,
            p->weights->rank == p->src->rank + 1 ? "; is the batch axis missing?" : "");
    if (!p->transposed && p->output_padding->count != 0)
        return KN_INVALID(name,
                          "output_padding is given, but is only for a transposed convolution");
    if (p->algorithm != KILNN_CONV_AUTO && p->algorithm != KILNN_CONV_DIRECT)
        return KN_INVALID(name, "algorithm is %d, which is not a kilnn_conv_algorithm",
                          (int)p->algorithm);
    kn_window_lists lists = {.kernel = p->weights->shape + 2,
                             .stride = p->stride,
                             .padding = p->padding,
                             .dilation = p->dilation,
                             .output_padding = p->output_padding,
                             .transposed = p->transposed};
    KN_TRY(kn_geometry_init(g, name, p->src, &lists));
    KN_TRY(check_channels(p, g));
    return kn_geometry_output(g, name, dst_shape);
}

static void swap(int64_t *a, int64_t *b) {
    int64_t kept = *a;
    *a = *b;
    *b = kept;
}

void kn_reverse_conv(kn_geometry *g) {
    g->transposed = !g->transposed;
    swap(&g->in_channels, &g->out_channels);
    for (int a = 0; a < KN_PLACE_AXES; a++)
        swap(&g->axes[a].input, &g->axes[a].output);
    for (int a = 0; a < KN_IMAGE_AXES; a++)
        swap(&g->src_strides[a], &g->dst_strides[a]);
}
