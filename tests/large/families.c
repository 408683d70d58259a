#include "large/families.h"

static kilnn_tensor tensor(const member *m, kilnn_list shape) {
    return (m->is_channels_last ? kilnn_channels_last : kilnn_dense)(NULL, m->type, shape);
}

// The sizes start with batch, channels, height and width.
static kilnn_tensor image(const member *m) {
    return tensor(m, KILNN_LIST(m->sizes[0], m->sizes[1], m->sizes[2], m->sizes[3]));
}

static kilnn_tensor weights(const member *m, kilnn_list shape) {
    return kilnn_dense(NULL, m->type == KILNN_U8 ? KILNN_S8 : m->type, shape);
}

// Gives `args.dst` its shape, and plans.
#define PLAN_WITH_DST(name, m, args, plan)                                 \
    do {                                                                   \
        kilnn_list shape;                                                  \
        const kilnn_status status = kilnn_##name##_shape(&(args), &shape); \
        if (status != KILNN_OK)                                            \
            return status;                                                 \
        (args).dst = tensor(m, shape);                                     \
        return kilnn_##name##_plan(&(args), plan);                         \
    } while (0)

// Then come the output channels, or 0 for a depthwise layer, and the kernel's width.
static kilnn_conv_args layer(const member *m) {
    const int64_t in = m->sizes[1], out = m->sizes[4], width = m->sizes[5];
    const int64_t height = m->sizes[2] > 1 && width > 1 ? 3 : 1;
    return (kilnn_conv_args){
        .src = image(m),
        .weights = weights(m, KILNN_LIST(out ? out : in, out ? in : 1, height, width)),
        .padding = KILNN_LIST(height / 2, (width - 1) / 2, height / 2, width / 2),
        .groups = out ? 1 : in};
}

static kilnn_status plan_packed(const member *m, kilnn_conv_args args, kilnn_plan **plan) {
    kilnn_tensor packed;
    const kilnn_status packing = kilnn_conv_packed_layout(&args, &packed);
    if (packing != KILNN_OK)
        return packing;
    args.weights = packed;
    PLAN_WITH_DST(conv, m, args, plan);
}

static kilnn_status conv(const member *m, kilnn_plan **plan) {
    return plan_packed(m, layer(m), plan);
}

static kilnn_status transposed_conv(const member *m, kilnn_plan **plan) {
    kilnn_conv_args args = layer(m);
    args.weights = weights(m, KILNN_LIST(m->sizes[1], m->sizes[4], 4, m->sizes[5]));
    args.stride = KILNN_LIST(2, 2);
    args.transposed = true;
    return plan_packed(m, args, plan);
}

static kilnn_status weights_gradient(const member *m, kilnn_plan **plan) {
    const kilnn_conv_args forward = layer(m);
    const kilnn_conv_backward_weights_args args = {
        .src = forward.src,
        .dst_grad =
            tensor(m, KILNN_LIST(m->sizes[0], forward.weights.shape[0], m->sizes[2], m->sizes[3])),
        .weights_grad = forward.weights,
        .padding = forward.padding,
        .groups = forward.groups};
    return kilnn_conv_backward_weights_plan(&args, plan);
}

static kilnn_status matmul(const member *m, kilnn_plan **plan) {
    const int64_t *n = m->sizes;
    kilnn_matmul_args args = {.src = tensor(m, KILNN_LIST(n[0], n[1], n[2])),
                              .weights = weights(m, KILNN_LIST(n[0], n[2], n[3]))};
    PLAN_WITH_DST(matmul, m, args, plan);
}

static kilnn_status attention(const member *m, kilnn_plan **plan) {
    const int64_t *n = m->sizes;
    const kilnn_tensor keys = tensor(m, KILNN_LIST(n[0], n[1], n[3], n[4]));
    kilnn_attention_args args = {
        .query = tensor(m, KILNN_LIST(n[0], n[1], n[2], n[4])), .key = keys, .value = keys};
    PLAN_WITH_DST(attention, m, args, plan);
}

static kilnn_status lstm(const member *m, kilnn_plan **plan) {
    const int64_t *n = m->sizes;
    const kilnn_rnn_weights layer = {.src = weights(m, KILNN_LIST(4 * n[3], n[2])),
                                     .state = weights(m, KILNN_LIST(4 * n[3], n[3]))};
    const kilnn_rnn_args args = {.network = {.cell = KILNN_LSTM, .layers = 1, .weights = &layer},
                                 .src = tensor(m, KILNN_LIST(n[0], n[1], n[2])),
                                 .dst = tensor(m, KILNN_LIST(n[0], n[1], n[3]))};
    return kilnn_rnn_plan(&args, plan);
}

static kilnn_pool_args windows(const member *m) {
    return (kilnn_pool_args){.kind = KILNN_POOL_AVERAGE,
                             .src = image(m),
                             .kernel = KILNN_LIST(1 + (m->sizes[2] > 1), m->sizes[4]),
                             .stride = KILNN_LIST(2, 2),
                             .padding = KILNN_LIST(0, m->sizes[4] / 2)};
}

static kilnn_status pool(const member *m, kilnn_plan **plan) {
    kilnn_pool_args args = windows(m);
    PLAN_WITH_DST(pool, m, args, plan);
}

static kilnn_status pool_gradient(const member *m, kilnn_plan **plan) {
    const kilnn_pool_args forward = windows(m);
    kilnn_list shape;
    const kilnn_status status = kilnn_pool_shape(&forward, &shape);
    if (status != KILNN_OK)
        return status;
    const kilnn_pool_backward_args args = {.kind = forward.kind,
                                           .dst_grad = tensor(m, shape),
                                           .src_grad = forward.src,
                                           .kernel = forward.kernel,
                                           .stride = forward.stride,
                                           .padding = forward.padding};
    return kilnn_pool_backward_plan(&args, plan);
}

static kilnn_status global_pool(const member *m, kilnn_plan **plan) {
    kilnn_pool_args args = {.kind = KILNN_POOL_AVERAGE, .src = image(m), .global = true};
    PLAN_WITH_DST(pool, m, args, plan);
}

static kilnn_status resample(const member *m, kilnn_plan **plan) {
    kilnn_resample_args args = {
        .kind = KILNN_RESAMPLE_LINEAR, .src = image(m), .grid.scales = {2, 2}};
    PLAN_WITH_DST(resample, m, args, plan);
}

static kilnn_status batch_norm(const member *m, kilnn_plan **plan) {
    kilnn_norm_args args = {.kind = KILNN_NORM_BATCH, .src = image(m)};
    PLAN_WITH_DST(norm, m, args, plan);
}

static kilnn_status layer_norm(const member *m, kilnn_plan **plan) {
    kilnn_norm_args args = {.kind = KILNN_NORM_LAYER, .src = image(m)};
    PLAN_WITH_DST(norm, m, args, plan);
}

static kilnn_status lrn(const member *m, kilnn_plan **plan) {
    kilnn_lrn_args args = {.src = image(m),
                           .window = {.size = 5, .alpha = 1e-4F, .beta = 0.75F, .k = 1}};
    PLAN_WITH_DST(lrn, m, args, plan);
}

static kilnn_status softmax(const member *m, kilnn_plan **plan) {
    kilnn_softmax_args args = {.src = image(m), .axis = KILNN_LIST(1)};
    PLAN_WITH_DST(softmax, m, args, plan);
}

static kilnn_status reduce(const member *m, kilnn_plan **plan) {
    kilnn_reduce_args args = {.kind = KILNN_REDUCE_MEAN, .src = image(m), .axes = KILNN_LIST(0, 3)};
    PLAN_WITH_DST(reduce, m, args, plan);
}

static kilnn_status binary(const member *m, kilnn_plan **plan) {
    kilnn_binary_args args = {
        .function = KILNN_ADD, .a = image(m), .b = tensor(m, KILNN_LIST(m->sizes[1], 1, 1))};
    PLAN_WITH_DST(binary, m, args, plan);
}

static kilnn_status reorder(const member *m, kilnn_plan **plan) {
    member other = *m;
    other.type = KILNN_F32;
    other.is_channels_last = !m->is_channels_last;
    return kilnn_reorder_plan(&(kilnn_reorder_args){image(m), image(&other)}, plan);
}

static kilnn_status concat(const member *m, kilnn_plan **plan) {
    const kilnn_tensor parts[] = {image(m), image(m)};
    kilnn_concat_args args = {.src = parts, .src_count = 2, .axis = 1};
    PLAN_WITH_DST(concat, m, args, plan);
}

static kilnn_status pad(const member *m, kilnn_plan **plan) {
    kilnn_pad_args args = {
        .src = image(m), .before = KILNN_LIST(0, 0, 3, 3), .mode = KILNN_PAD_REFLECT};
    PLAN_WITH_DST(pad, m, args, plan);
}

static kilnn_status cumsum(const member *m, kilnn_plan **plan) {
    const kilnn_cumsum_args args = {.src = image(m), .dst = image(m), .axis = 3};
    return kilnn_cumsum_plan(&args, plan);
}

static kilnn_status top_k(const member *m, kilnn_plan **plan) {
    kilnn_top_k_args args = {.src = image(m), .k = 5};
    PLAN_WITH_DST(top_k, m, args, plan);
}

const family families[] = {
    {"conv 3x3", conv, "nChwoK", {8, 64, 56, 56, 64, 3}, true, false},
    {"conv 1x1", conv, "nChwo", {8, 256, 14, 14, 64, 1}, true, false},
    {"conv stem", conv, "nChwok", {8, 3, 224, 224, 32, 3}, true, false},
    {"conv to few channels", conv, "nChwok", {1, 32, 128, 128, 3, 3}, true, false},
    {"conv 1-D", conv, "nChwok", {1, 64, 1, 16000, 64, 7}, true, false},
    {"depthwise", conv, "nchw-k", {8, 96, 56, 56, 0, 3}, true, false},
    {"transposed", transposed_conv, "nChwok", {1, 64, 32, 32, 32, 4}, true, false},
    {"transposed to few channels", transposed_conv, "nChwoK", {1, 64, 32, 32, 3, 4}, true, false},
    {"weights' gradient", weights_gradient, "nChwOK", {8, 64, 56, 56, 64, 3}, false, false},
    {"stem's gradient", weights_gradient, "nChwOK", {8, 3, 224, 224, 32, 3}, false, false},
    {"depthwise gradient", weights_gradient, "nChw-K", {8, 96, 56, 56, 0, 3}, false, false},
    {"matmul", matmul, "bmkn", {2, 128, 768, 768}, true, false},
    {"matmul of one row", matmul, "bmkn", {1, 1, 768, 768}, true, false},
    {"attention", attention, "bhlsD", {1, 12, 512, 512, 64}, false, false},
    {"lstm", lstm, "TNI-", {100, 16, 256, 256}, false, false},
    {"pool", pool, "nchwk", {8, 64, 112, 112, 3}, true, false},
    {"pool 1-D", pool, "nchwk", {1, 1, 1, 16000, 3}, true, false},
    {"pool's gradient", pool_gradient, "nchwk", {8, 64, 112, 112, 3}, false, false},
    {"global pool", global_pool, "ncHW", {8, 512, 7, 7}, true, false},
    {"resample", resample, "nchw", {1, 64, 56, 56}, true, true},
    {"batch norm", batch_norm, "nchw", {8, 64, 56, 56}, false, false},
    {"layer norm", layer_norm, "nchw", {1, 8, 128, 768}, false, false},
    {"lrn", lrn, "nchw", {8, 96, 55, 55}, false, false},
    {"softmax", softmax, "nChw", {8, 1000, 4, 4}, false, false},
    {"reduce", reduce, "nchw", {8, 64, 56, 56}, true, false},
    {"binary", binary, "nchw", {8, 64, 56, 56}, true, false},
    {"reorder", reorder, "nchw", {8, 64, 56, 56}, true, false},
    {"concat", concat, "nchw", {8, 64, 56, 56}, true, false},
    {"pad", pad, "nchw", {8, 64, 56, 56}, true, false},
    {"cumsum", cumsum, "nchw", {8, 64, 56, 56}, false, false},
    {"top_k", top_k, "nchw", {1, 1, 8, 32000}, false, false},
    {0}};
