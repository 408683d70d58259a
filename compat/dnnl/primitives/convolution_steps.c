// Convolutions and deconvolutions as kilnn's plans.
#include "primitives/convolution.h"

// One convolution, with kilnn's view of its weights.
typedef struct layer {
    conv_ids ids;
    geometry geometry;
    arrangement weights;
    int64_t groups;
    bool transposed;
    kilnn_conv_algorithm algorithm;
} layer;

// The fields that all three of kilnn's argument structs have.
#define GEOMETRY(l)                                                                        \
    .stride = (l).geometry.stride, .padding = (l).geometry.padding,                        \
    .dilation = (l).geometry.dilation, .groups = (l).groups, .transposed = (l).transposed, \
    .output_padding = (l).transposed ? (l).geometry.unused : KILNN_EMPTY_LIST,             \
    .algorithm = (l).algorithm

conv_ids conv_ids_of(const problem *pd) {
    if (pd->propagation == dnnl_backward_data)
        return (conv_ids){DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DIFF_DST};
    if (pd->propagation == dnnl_backward_weights)
        return (conv_ids){DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS,
                          DNNL_ARG_DIFF_DST};
    return (conv_ids){DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS,
                      pd->takes & TAKES_DEPTHWISE ? FUSED(DNNL_ARG_SRC) : DNNL_ARG_DST};
}

int depthwise_position(const problem *pd) {
    int i = 0;
    while (i < pd->attr.post_ops.count && pd->attr.post_ops.ops[i].kind != dnnl_convolution)
        i++;
    return i;
}

// oneDNN's weights are ([groups,] out, in, kernel...) for a deconvolution too.
static layer main_layer(const problem *pd) {
    const conv_ids ids = conv_ids_of(pd);
    const desc *src = desc_of(pd, ids.src), *dst = desc_of(pd, ids.dst),
               *weights = desc_of(pd, ids.weights);
    const bool transposed = pd->kind == dnnl_deconvolution, grouped = weights->ndims > src->ndims;
    const bool is_direct =
        pd->algorithm == dnnl_convolution_direct || pd->algorithm == dnnl_deconvolution_direct;
    return (layer){ids,
                   geometry_of(pd, transposed ? dst : src, transposed ? src : dst),
                   {.moved = (int8_t)(transposed && grouped),
                    .passed = (int8_t)transposed,
                    .joined = (int8_t)grouped},
                   grouped ? weights->dims[0] : 1,
                   transposed,
                   is_direct ? KILNN_CONV_DIRECT : KILNN_CONV_AUTO};
}

static layer depthwise_layer(const problem *pd) {
    const depthwise_op *op = &pd->attr.post_ops.ops[depthwise_position(pd)].depthwise;
    const desc *src = desc_of(pd, FUSED(DNNL_ARG_SRC)), *dst = desc_of(pd, DNNL_ARG_DST);
    layer l = {{FUSED(DNNL_ARG_SRC), FUSED(DNNL_ARG_WEIGHTS), FUSED(DNNL_ARG_BIAS), DNNL_ARG_DST},
               {.stride = KILNN_LIST(op->stride, op->stride),
                .padding = KILNN_LIST(op->padding, op->padding, 0, 0),
                .unused = KILNN_LIST(0, 0)},
               {.joined = 1},
               src->dims[1],
               false,
               KILNN_CONV_DIRECT};
    for (int axis = 0; axis < 2; axis++) {
        const int64_t needed =
            (dst->dims[axis + 2] - 1) * op->stride + op->kernel - op->padding - src->dims[axis + 2];
        l.geometry.padding.values[2 + axis] = needed > 0 ? needed : 0;
    }
    return l;
}

// A tensor without data, for kilnn to choose a form by.
static kilnn_tensor sketch(const problem *pd, int id) {
    const desc *md = desc_of(pd, id), plain = plain_like(md, md->type);
    return tensor_of(&plain, NULL);
}

static void order_like_gradient(desc *md, const kilnn_tensor *gradient, arrangement how) {
    if (how.passed && how.joined)
        return;
    md->kind = dnnl_blocked;
    for (int axis = 0; axis < gradient->rank; axis++)
        md->strides[how.joined + (how.passed && axis < 2 ? 1 - axis : axis)] =
            gradient->strides[axis];
    if (how.joined)
        md->strides[0] = md->strides[1] * md->dims[1];
}

static void resolve_weights(const problem *pd, const layer *l, desc *md) {
    if (!is_any(md))
        return;
    const desc plain = arrangeable(md, md->type, l->weights);
    const kilnn_tensor src = sketch(pd, l->ids.src), dst = sketch(pd, l->ids.dst);
    const kilnn_tensor weights = arranged(&(builder){0}, tensor_of(&plain, NULL), l->weights);
    kilnn_tensor best;
    if (pd->propagation == dnnl_backward_weights) {
        const kilnn_conv_backward_weights_args args = {src, dst, weights, GEOMETRY(*l)};
        if (kilnn_conv_backward_weights_layout(&args, &best) == KILNN_OK)
            order_like_gradient(md, &best, l->weights);
    } else if (pd->propagation == dnnl_backward_data) {
        const kilnn_conv_backward_src_args args = {dst, weights, src, GEOMETRY(*l)};
        if (kilnn_conv_backward_src_packed_layout(&args, &best) == KILNN_OK)
            describe_packed(md, &best, l->weights);
    } else if (kilnn_conv_packed_layout(&(kilnn_conv_args){src, weights, GEOMETRY(*l)}, &best) ==
               KILNN_OK) {
        describe_packed(md, &best, l->weights);
    }
    if (is_any(md))
        *md = plain;
}

void resolve_conv_weights(const problem *pd, desc *weights) {
    const layer l = main_layer(pd);
    resolve_weights(pd, &l, weights);
}

void resolve_depthwise_weights(const problem *pd, desc *weights) {
    const layer l = depthwise_layer(pd);
    resolve_weights(pd, &l, weights);
}

// Where the image is written, or is summed whole, windows of zeros are added to reach its end.
static kilnn_tensor with_further_windows(builder *b, kilnn_tensor grid, geometry *g) {
    kilnn_pad_args args = {.after = {.count = grid.rank}};
    kilnn_tensor larger = grid;
    for (int axis = 0; axis < g->unused.count; axis++) {
        args.after.values[axis + 2] = g->unused.values[axis] / g->stride.values[axis];
        larger.shape[axis + 2] += args.after.values[axis + 2];
        g->unused.values[axis] %= g->stride.values[axis];
    }
    if (memcmp(larger.shape, grid.shape, sizeof grid.shape) == 0)
        return grid;
    if (grid.zero_point)
        fail(b, KILNN_UNSUPPORTED, "zeros cannot pad a tensor that has a zero point");
    args.src = grid;
    args.src.scale = NULL;
    args.dst = larger = temporary_like(b, &larger, grid.type, AS_GIVEN);
    STEP(pad, LINK(src), LINK(dst));
    larger.scale = grid.scale;
    return larger;
}

// The input that the weights multiply, fitted to the other side's size.
static kilnn_tensor fitted_input(builder *b, int id, bool is_image, geometry *g) {
    const kilnn_tensor tensor = input_as(b, id, AS_GIVEN, FACTOR);
    return is_image ? without_unused_end(b, tensor, g, false) : with_further_windows(b, tensor, g);
}

static void forward(builder *b, layer l, int first_post_op, int end_post_op) {
    const kilnn_tensor src = fitted_input(b, l.ids.src, !l.transposed, &l.geometry);
    kilnn_conv_args args = {.src = src, GEOMETRY(l)};
    args.weights = input_as(b, l.ids.weights, l.weights, FACTOR | MAY_BE_PACKED);
    args.bias = input(b, l.ids.bias);
    args.dst = result_between(b, l.ids.dst, &args.post, first_post_op, end_post_op);
    STEP(conv, LINK(src), LINK(weights), LINK(bias), LINK(dst), LINK_TAIL);
    finish_outputs(b);
}

static void backward_data(builder *b, layer l) {
    const kilnn_tensor dst_grad = fitted_input(b, l.ids.dst, l.transposed, &l.geometry);
    kilnn_conv_backward_src_args args = {.dst_grad = dst_grad, GEOMETRY(l)};
    args.weights = input_as(b, l.ids.weights, l.weights, FACTOR | MAY_BE_PACKED);
    args.src_grad = output(b, l.ids.src);
    STEP(conv_backward_src, LINK(dst_grad), LINK(weights), LINK(src_grad));
}

static void backward_weights(builder *b, layer l) {
    const kilnn_tensor src = fitted_input(b, l.ids.src, !l.transposed, &l.geometry);
    kilnn_conv_backward_weights_args args = {.src = src, GEOMETRY(l)};
    args.dst_grad = input(b, l.ids.dst);
    args.weights_grad = output_as(b, l.ids.weights, l.weights, 0);
    args.bias_grad = output(b, l.ids.bias);
    STEP(conv_backward_weights, LINK(src), LINK(dst_grad), LINK(weights_grad), LINK(bias_grad));
}

void translate_convolution(builder *b) {
    const problem *pd = b->pd;
    const int fused = depthwise_position(pd);
    if (pd->propagation == dnnl_backward_data)
        backward_data(b, main_layer(pd));
    else if (pd->propagation == dnnl_backward_weights)
        backward_weights(b, main_layer(pd));
    else
        forward(b, main_layer(pd), 0, fused);
    if (pd->takes & TAKES_DEPTHWISE)
        forward(b, depthwise_layer(pd), fused + 1, pd->attr.post_ops.count);
}
