// What is plausible for each kind of operation, and how often each kind comes up.
#include "draw.h"

#include "elements.h"

static const char layouts[] = "|layout=nchw|layout=nhwc";
static const char directions[] = "||dir=bwd_d";
static const char activations[] = "||act=relu|act=relu|act=relu|act=gelu";

static void put_type(struct draw *draw) {
    if (chance(draw, 30))
        put_one_of(draw, "type=bf16|type=bf16|type=bf16|type=int8|type=int8|type=int8|type=f16");
}

// For an operation with weights.
static void put_use(struct draw *draw, const char *uses) {
    put_one_of(draw, uses);
    put_type(draw);
    if (line_has(draw, "dir="))
        return;
    put_one_of(draw, activations);
    put_one_of(draw, "||||weights=plain");
    if (line_has(draw, "int8"))
        put_one_of(draw, "|quant=scales|dst=u8|dst=s8|dst=u8 quant=zero_points");
}

static void put_groups(struct draw *draw, bool depthwise) {
    const int64_t groups = depthwise          ? draw_channels(draw)
                           : chance(draw, 12) ? 2 << between(draw, 1, 5) >> 1
                                              : 1;
    const bool dense = groups == 1 && !depthwise;
    const int64_t in = depthwise ? 1 : dense ? draw_channels(draw) : round_size(draw, 2, 64);
    int64_t out = depthwise && chance(draw, 10) ? 2 : in;
    if (!depthwise && chance(draw, 65))
        out = dense ? draw_channels(draw) : round_size(draw, 2, 64);
    put_number(draw, "ic", groups * in);
    put_number(draw, "oc", groups * out);
    put_number(draw, "g", groups);
}

static int64_t draw_taps(struct draw *draw, int axes, bool depthwise) {
    if (!depthwise && chance(draw, 25))
        return 1;
    if (chance(draw, axes == 1 ? 35 : axes == 2 ? 65 : 85))
        return 3;
    const int64_t taps = between(draw, 4, axes == 1 ? 32 : axes == 2 ? 9 : 5);
    return chance(draw, 85) ? taps | 1 : taps;
}

static void draw_conv(struct draw *draw) {
    const kilnn_list extent = draw_extent(draw);
    const bool depthwise = chance(draw, 18);
    const int64_t taps = draw_taps(draw, extent.count, depthwise);
    const int64_t stride = chance(draw, 75) ? 1 : chance(draw, 90) ? 2 : between(draw, 3, 5);
    const int64_t dilation = stride == 1 && taps > 1 && chance(draw, 12) ? between(draw, 2, 8) : 1;
    kilnn_list kernel = extent, padding = extent;
    for (int axis = 0; axis < extent.count; axis++)
        kernel.values[axis] = taps;
    if (extent.count > 1 && chance(draw, 8))
        kernel.values[chance(draw, 50)] = 1;
    const bool padded = chance(draw, 85);
    for (int axis = 0; axis < extent.count; axis++)
        padding.values[axis] = padded ? (kernel.values[axis] - 1) / 2 * dilation : 0;
    put_number(draw, "n", draw_batch(draw));
    put_groups(draw, depthwise);
    put_list(draw, "in", extent);
    put_list(draw, "k", kernel);
    put_number(draw, "s", stride);
    put_list(draw, "p", padding);
    put_number(draw, "d", dilation);
    put_one_of(draw, layouts);
    put_use(draw, "||||dir=bwd_d|dir=bwd_w");
}

static void draw_deconv(struct draw *draw) {
    const kilnn_list extent = draw_extent(draw);
    const int64_t stride = extent.count == 1 ? between(draw, 2, 10) : chance(draw, 90) ? 2 : 4;
    const int64_t taps = chance(draw, 50) ? 2 * stride : stride + chance(draw, 40);
    put_number(draw, "n", draw_batch(draw));
    put_groups(draw, chance(draw, 8));
    put_list(draw, "in", extent);
    put_number(draw, "k", taps);
    put_number(draw, "s", stride);
    put_number(draw, "p", (taps - stride + 1) / 2);
    put_one_of(draw, layouts);
    put_use(draw, "||||dir=bwd_d|dir=bwd_w");
}

static void draw_matmul(struct draw *draw) {
    const bool batched = chance(draw, 30);
    put_number(draw, "b", batched ? round_size(draw, 2, 256) : 1);
    put_number(draw, "m", round_size(draw, 1, batched ? 512 : 4096));
    put_number(draw, "k", round_size(draw, 8, batched ? 512 : 5120));
    put_number(draw, "n", round_size(draw, chance(draw, 20) ? 1 : 16, batched ? 512 : 5120));
    put_use(draw, "");
    if (!batched && !line_has(draw, "int8") && chance(draw, 10))
        put_one_of(draw, "wtype=s8|wtype=s4 group=32|wtype=u4 group=128");
}

static void draw_linear(struct draw *draw) {
    put_number(draw, "n", round_size(draw, 1, 1024));
    put_number(draw, "in", round_size(draw, 8, 8192));
    put_number(draw, "oc", round_size(draw, 2, 5120));
    put_use(draw, "||dir=bwd_d|dir=bwd_w");
}

static void draw_rnn(struct draw *draw) {
    put_number(draw, "t", round_size(draw, 1, 200));
    put_number(draw, "n", draw_batch(draw));
    put_number(draw, "ic", round_size(draw, 8, 1024));
    put_number(draw, "oc", round_size(draw, 16, 1024));
    put_one_of(draw, "||dir=bwd");
    put_type(draw);
}

static void draw_attention(struct draw *draw) {
    const int64_t keys = round_size(draw, 16, 2048);
    put_number(draw, "n", draw_batch(draw));
    put_number(draw, "q", chance(draw, 60) ? keys : round_size(draw, 1, keys));
    put_number(draw, "k", keys);
    put_one_of(draw, "heads=1|heads=4|heads=6|heads=8|heads=12|heads=16|heads=32 share=4");
    put_one_of(draw, "d=32|d=40|d=64|d=64|d=64|d=80|d=128");
    put_one_of(draw, "||mask=keys|mask=full|mask=causal");
    put_one_of(draw, "|layout=nhwc");
    put_type(draw);
}

static kilnn_list put_images(struct draw *draw) {
    const kilnn_list extent = draw_extent(draw);
    put_number(draw, "n", draw_batch(draw));
    put_number(draw, "ic", draw_channels(draw));
    put_list(draw, "in", extent);
    put_one_of(draw, layouts);
    put_one_of(draw, directions);
    put_type(draw);
    return extent;
}

static void draw_pool(struct draw *draw) {
    const kilnn_list extent = put_images(draw);
    if (chance(draw, 15))
        put_list(draw, "k", extent);
    else
        put_one_of(draw, "k=2 s=2|k=2 s=2|k=3 s=2 p=1|k=3 s=2|k=3 p=1|k=5 p=2|k=4 s=4|k=5 s=3");
}

static void draw_resample(struct draw *draw) {
    kilnn_list extent = put_images(draw);
    const int64_t percent = chance(draw, 60) ? 200 : between(draw, 40, 400);
    for (int axis = 0; axis < extent.count; axis++)
        extent.values[axis] = extent.values[axis] * percent / 100;
    put_list(draw, "out", extent);
    put_one_of(draw, "mode=nearest|mode=linear");
}

// Batch, channels and extent.
static kilnn_list put_maps(struct draw *draw) {
    const kilnn_list extent = draw_extent(draw);
    kilnn_list dims = {.count = 2 + extent.count};
    dims.values[0] = draw_batch(draw);
    dims.values[1] = draw_channels(draw);
    for (int axis = 0; axis < extent.count; axis++)
        dims.values[2 + axis] = extent.values[axis];
    put_list(draw, "dims", dims);
    put_one_of(draw, "layout=nchw|layout=nhwc");
    put_type(draw);
    return dims;
}

static void draw_on_maps(struct draw *draw) {
    put_maps(draw);
}

static void draw_either_way(struct draw *draw) {
    put_maps(draw);
    put_one_of(draw, directions);
}

static void draw_on_rows(struct draw *draw) {
    const int64_t rows = round_size(draw, 1, 16384);
    put_list(draw, "dims", KILNN_LIST(rows, round_size(draw, 8, 32768)));
    put_one_of(draw, directions);
    put_type(draw);
}

static void draw_unary(struct draw *draw) {
    draw_either_way(draw);
    put_one_of(draw, "f=relu|f=relu|f=clamp|f=gelu|f=gelu_tanh|f=sigmoid|f=tanh|f=swish|"
                     "f=hard_swish|f=elu|f=softplus|f=mish|f=exp|f=log|f=sqrt|f=pow");
}

// The second operand is whole, or has a value for each channel, map or position.
static void draw_broadcast(struct draw *draw) {
    kilnn_list dims = put_maps(draw);
    const bool is_prelu = line_has(draw, "prelu");
    const bool per_channel = is_prelu || chance(draw, 40);
    for (int axis = 2; axis < dims.count && per_channel; axis++)
        dims.values[axis] = 1;
    if (is_prelu || chance(draw, 25))
        dims.values[per_channel ? 0 : 1] = 1;
    put_list(draw, "with", dims);
    put_one_of(draw, is_prelu ? directions : "f=add|f=add|f=add act=relu|f=mul|f=div|f=max|f=less");
}

static void draw_reduce(struct draw *draw) {
    static const char *const axes[] = {"|axes=1|axes=2|axes=0x2", "|axes=1|axes=2x3|axes=0x2x3",
                                       "|axes=1|axes=2x3x4|axes=0x2x3x4"};
    put_one_of(draw, axes[put_maps(draw).count - 3]);
    put_one_of(draw, "kind=sum|kind=mean|kind=max|kind=norm");
}

static void draw_concat(struct draw *draw) {
    put_maps(draw);
    kilnn_list others = {.count = (int)between(draw, 1, 4)};
    for (int i = 0; i < others.count; i++)
        others.values[i] = draw_channels(draw);
    put_list(draw, "with", others);
}

static const struct kind {
    uint32_t per_mille;
    const char *openings;
    void (*draw)(struct draw *draw);
} kinds[] = {
    {370, "conv", draw_conv},
    {50, "deconv", draw_deconv},
    {100, "matmul", draw_matmul},
    {40, "linear", draw_linear},
    {30, "rnn|lstm|lstm|lstm|gru|lbr_gru", draw_rnn},
    {30, "attention", draw_attention},
    {60, "maxpool|avgpool", draw_pool},
    {30, "resample", draw_resample},
    {60,
     "batchnorm|batchnorm act=relu|batchnorm stats=given|instancenorm|groupnorm g=8|"
     "groupnorm g=32|lrn|softmax axis=1",
     draw_either_way},
    {60, "layernorm|layernorm|rmsnorm|softmax|softmax|logsoftmax", draw_on_rows},
    {35, "unary", draw_unary},
    {40, "binary|binary|binary|prelu", draw_broadcast},
    {20, "reduce", draw_reduce},
    {20, "concat", draw_concat},
    {10, "shuffle g=2|shuffle g=4", draw_either_way},
    {30, "reorder|reorder|reorder|reorder to=bf16|reorder to=s8|sum|sum terms=4|select",
     draw_on_maps},
    {15, "pad|pad p=3 mode=reflect|gather n=24|fill|seqmask axis=2", draw_on_maps},
};

void draw_problem(struct draw *draw) {
    const struct kind *kind = kinds;
    for (uint32_t left = next_random(&draw->state) % 1000; left >= kind->per_mille; kind++)
        left -= kind->per_mille;
    draw->line[0] = '\0';
    put_one_of(draw, kind->openings);
    kind->draw(draw);
}
