// Convolution and deconvolution, beside oneDNN.
#include "dnnl/support/products.h"
#include "dnnl/support/windows.h"
#include "reference/conv.h"
#include "reference/conv_backward.h"
#include "support/failures.h"

#define FUSED(id) (DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_##id)
#define WINOGRAD_ERROR 2e-5
#define LISTS p->strides, p->dilations, p->before, padding_after(p)

#define CREATE_IN_ANY_DIRECTION(name)                                                              \
    if (p->propagation == dnnl_backward_data)                                                      \
        return CREATE(name##_backward_data, p->algorithm, MD(DIFF_SRC), MD(WEIGHTS), MD(DIFF_DST), \
                      LISTS, NULL);                                                                \
    if (p->propagation == dnnl_backward_weights)                                                   \
        return CREATE(name##_backward_weights, p->algorithm, MD(SRC), MD(DIFF_WEIGHTS),            \
                      MD(DIFF_BIAS), MD(DIFF_DST), LISTS, NULL);                                   \
    return CREATE(name##_forward, p->propagation, p->algorithm, MD(SRC), MD(WEIGHTS), MD(BIAS),    \
                  MD(DST), LISTS)

static dnnl_status_t create_convolution(run *r, const problem *p) {
    CREATE_IN_ANY_DIRECTION(convolution);
}

static dnnl_status_t create_deconvolution(run *r, const problem *p) {
    CREATE_IN_ANY_DIRECTION(deconvolution);
}

// Swaps the two channel axes of each group, of which there are `a` and `b`.
static ref_array swap_channels(ref_array weights, int64_t groups, int64_t a, int64_t b) {
    weights = reshaped(weights, KILNN_LIST(groups, a, b, weights.count / (groups * a * b)));
    return permuted(&weights, KILNN_LIST(0, 2, 1, 3));
}

static void expect_convolution(problem *p, const kilnn_conv_args *args, const windows *w,
                               int64_t out, int64_t in) {
    const ref_array src = factor(p, DNNL_ARG_SRC), bias = meaning(p, DNNL_ARG_BIAS);
    ref_array weights = factor(p, DNNL_ARG_WEIGHTS);
    if (args->transposed)
        weights = swap_channels(weights, args->groups, out, in);
    const kilnn_list channels =
        args->transposed ? KILNN_LIST(args->groups * in, out) : KILNN_LIST(args->groups * out, in);
    weights = reshaped(weights, ref_join(channels, w->kernel));
    if (find(p, DNNL_ARG_DST)) {
        expect_result(p, ref_conv(args, &src, &weights, bias.count ? &bias : NULL));
        return;
    }
    const ref_conv_gradients grads =
        ref_conv_backward(args, &src, &weights, &find(p, DNNL_ARG_DIFF_DST)->stored);
    expect(p, DNNL_ARG_DIFF_SRC, grads.src);
    expect(p, DNNL_ARG_DIFF_BIAS, grads.bias);
    expect(p, DNNL_ARG_DIFF_WEIGHTS,
           args->transposed ? swap_channels(grads.weights, args->groups, in, out) : grads.weights);
}

static void check_layer(problem *p, bool transposed) {
    kilnn_list image = random_image(PICK(3, 4, 4, 4, 5));
    const windows w = random_windows(p, image, false);
    const int64_t groups = PICK(1, 1, 1, 2, 3, 16);
    const int64_t in = groups == 16 ? 1 : groups > 1 ? random_int(1, 8) : image.values[1];
    const int64_t out = groups == 16 ? PICK(1, 1, 2) : PICK(1, 3, 8, 16, 20);
    const bool is_grouped = groups > 1 || one_in(8);
    product_shapes shapes = {
        transposed ? w.grid : image,
        ref_join(is_grouped ? KILNN_LIST(groups, out, in) : KILNN_LIST(out, in), w.kernel),
        KILNN_LIST(groups * out), transposed ? image : w.grid};
    shapes.src.values[1] = groups * in;
    shapes.dst.values[1] = groups * out;
    add_product(p, shapes, true);
    if (find(p, DNNL_ARG_DST)) {
        add_product_codings(p, is_grouped ? 3 : 1);
        add_post_ops(p, ALL_POST_OPS, shapes.dst);
    }
    p->slack = p->algorithm == dnnl_convolution_auto ? WINOGRAD_ERROR : 0;
    const kilnn_conv_args args = {.stride = w.stride,
                                  .padding = w.padding,
                                  .dilation = w.dilation,
                                  .groups = groups,
                                  .transposed = transposed,
                                  .output_padding = transposed ? w.unused : KILNN_EMPTY_LIST};
    expect_convolution(p, &args, &w, out, in);
    check(p);
}

static void convolution(void) {
    problem *p = new_problem(create_convolution);
    p->algorithm = PICK(dnnl_convolution_direct, dnnl_convolution_auto);
    check_layer(p, false);
}

static void deconvolution(void) {
    problem *p = new_problem(create_deconvolution);
    p->algorithm = dnnl_deconvolution_direct;
    check_layer(p, true);
}

// The descriptor for dst is that of the tensor between the two layers, which the problem lacks.
static dnnl_status_t create_fused(run *r, const problem *p) {
    operand middle = *find(p, DNNL_ARG_SRC);
    middle.shape.values[1] = find(p, DNNL_ARG_WEIGHTS)->shape.values[0];
    const bool was_armed = heap_under_test && atomic_exchange(&heap_under_test->is_armed, false);
    dnnl_memory_desc_t md = make_desc(r->side, &middle, false);
    if (was_armed)
        heap_under_test->is_armed = true;
    const dnnl_status_t status = CREATE(convolution_forward, p->propagation, p->algorithm, MD(SRC),
                                        MD(WEIGHTS), MD(BIAS), md, LISTS);
    assert_success(CALL(r->side, memory_desc_destroy)(md));
    return status;
}

// What the depthwise layer reads. The sums are exact, so their rounding is certain.
static ref_array expect_middle(const problem *p, int post_ops) {
    const ref_array src = meaning(p, DNNL_ARG_SRC), weights = meaning(p, DNNL_ARG_WEIGHTS),
                    bias = meaning(p, DNNL_ARG_BIAS);
    ref_array middle = ref_conv(&(kilnn_conv_args){0}, &src, &weights, &bias);
    apply_post_ops(p, &middle, 0, post_ops);
    middle = encode(p, DNNL_ARG_DST, &middle);
    for (int64_t i = 0; i < middle.count; i++)
        middle.values[i] = nearest_in(kilnn_type_of(find(p, DNNL_ARG_SRC)->type), middle.values[i]);
    return decode(p, DNNL_ARG_DST, &middle);
}

static void expect_depthwise(problem *p, int position) {
    const post_op *op = &p->post_ops[position];
    operand *dst = find(p, DNNL_ARG_DST);
    const int64_t channels = dst->shape.values[1];
    const ref_array middle = expect_middle(p, position), bias = meaning(p, FUSED(BIAS));
    const ref_array weights =
        reshaped(meaning(p, FUSED(WEIGHTS)), KILNN_LIST(channels, 1, op->kernel, op->kernel));
    const int64_t after = op->kernel - 1 - op->padding;
    const kilnn_conv_args args = {.stride = KILNN_LIST(op->stride, op->stride),
                                  .groups = channels,
                                  .padding = KILNN_LIST(op->padding, op->padding, after, after)};
    ref_array result = ref_conv(&args, &middle, &weights, bias.count ? &bias : NULL);
    apply_post_ops(p, &result, position + 1, p->post_op_count);
    dst->expected = encode(p, FUSED(DST), &result);
}

static void fused_depthwise(void) {
    problem *p = new_problem(create_fused);
    const dnnl_data_type_t type = PICK(dnnl_f32, dnnl_f32, dnnl_bf16, dnnl_u8);
    const dnnl_data_type_t weights_type = type == dnnl_u8 ? dnnl_s8 : type;
    const int64_t channels = PICK(5, 16, 32), kernel = PICK(3, 3, 5), stride = PICK(1, 2);
    kilnn_list shape = random_image(4);
    shape.values[0] = random_int(1, 2);
    p->algorithm = dnnl_convolution_direct;
    random_windows(p, shape, true);
    add(p, DNNL_ARG_SRC, READ, type, shape, PICK(dnnl_format_tag_any, dnnl_nhwc));
    add(p, DNNL_ARG_WEIGHTS, READ, weights_type, KILNN_LIST(channels, shape.values[1], 1, 1),
        dnnl_format_tag_any);
    add(p, DNNL_ARG_BIAS, READ, dnnl_f32, KILNN_LIST(channels), dnnl_a);
    add(p, FUSED(WEIGHTS), READ, weights_type, KILNN_LIST(channels, 1, 1, kernel, kernel),
        dnnl_format_tag_any);
    const bool has_bias = !one_in(4);
    if (has_bias)
        add(p, FUSED(BIAS), READ, dnnl_f32, KILNN_LIST(channels), dnnl_a);
    shape = KILNN_LIST(shape.values[0], channels, (shape.values[2] - 1) / stride + 1,
                       (shape.values[3] - 1) / stride + 1);
    const operand *dst =
        add(p, DNNL_ARG_DST, WRITTEN, mostly(type, dnnl_f32), shape, dnnl_format_tag_any);
    if (type == dnnl_u8) {
        add_coding(p, DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST, shape, 0, dnnl_f32, NULL)
            ->stored.values[0] = 8;
        maybe_scale(p, DNNL_ARG_WEIGHTS, 1);
        maybe_scale(p, FUSED(WEIGHTS), PICK(0, 3));
        add_coding(p, DNNL_ARG_ATTR_SCALES | FUSED(DST), shape, 0, dnnl_f32, NULL)
            ->stored.values[0] = 64;
    }
    if (one_in(2))
        p->post_ops[p->post_op_count++] = (post_op){dnnl_eltwise, .algorithm = dnnl_eltwise_relu};
    const int position = p->post_op_count++;
    p->post_ops[position] =
        (post_op){dnnl_convolution, .types = {weights_type, has_bias ? dnnl_f32 : 0, dst->type},
                  .kernel = kernel, .stride = stride, .padding = kernel / 2};
    add_post_ops(p, ELTWISE | BINARY, shape);
    expect_depthwise(p, position);
    check(p);
}

DEFINE_TEST(convolution, 1800)
DEFINE_TEST(deconvolution, 1000)
DEFINE_TEST(fused_depthwise, 200)

int main(void) {
    const struct CMUnitTest tests[] = {TEST(convolution_agrees), TEST(deconvolution_agrees),
                                       TEST(fused_depthwise_agrees)};
    return RUN_ON_BOTH(tests);
}
