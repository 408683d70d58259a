// Convolution on narrow types: special values, reused packed weights, odd sizes, and the gradient.
#include "reference/conv.h"
#include "reference/conv_backward.h"
#include "support/factors.h"
#include "support/narrow_conv.h"
#include "support/testing.h"

DEFINE_RUN(conv)
DEFINE_RUN(conv_backward_src)

static kilnn_conv_args narrow_floats(conv_problem p) {
    p.tail = p.bias = false;
    kilnn_conv_args args = make_conv(&p);
    const bool is_bf16 = !one_in(4);
    args.src = random_coded(is_bf16 ? KILNN_BF16 : random_float_type(), shape_of(&args.src), p.src);
    args.weights = random_coded(is_bf16 ? KILNN_BF16 : random_float_type(), shape_of(&args.weights),
                                p.weights);
    args.dst = new_tensor(random_float_type(), shape_of(&args.dst), p.dst);
    return args;
}

static kilnn_conv_args any_types(conv_problem p) {
    if (one_in(2))
        return narrow_floats(p);
    kilnn_conv_args args = byte_conv(&p);
    if (one_in(4)) {
        args.src = whole_range(KILNN_S16, shape_of(&args.src), p.src);
        args.weights = whole_range(KILNN_S16, shape_of(&args.weights), p.weights);
    }
    args.dst = new_tensor(KILNN_S32, shape_of(&args.dst), p.dst);
    return args;
}

static void check_with(const kilnn_conv_args *args, kilnn_tensor weights) {
    if (args->dst.type != KILNN_S32) {
        check_conv_args(args, weights, false);
        return;
    }
    ref_array expected = expect_conv(args);
    wrap_to_s32(&expected);
    kilnn_conv_args given = *args;
    given.weights = weights;
    note_conv(&given);
    run_conv(&given, &given.dst, 1);
    assert_close(&given.dst, &expected);
}

static void check(const kilnn_conv_args *args) {
    check_with(args, one_in(2) ? packed_conv_weights(args) : args->weights);
}

static conv_problem often_depthwise(void) {
    conv_problem p = random_narrow_conv();
    if (one_in(4))
        p.in = p.out = p.groups = random_int(8, 40);
    return p;
}

static void special_value_problem(void) {
    const kilnn_conv_args args = narrow_floats(often_depthwise());
    const double special = one_in(3) ? NAN : INFINITY;
    const int64_t rarity = 1 + first_of(&args.src).count / 3;
    for (cursor c = first_of(&args.src); c.index < c.count; advance(&c))
        if (one_in((int)rarity))
            store(&c, special);
    check(&args);
}

static void nan_and_infinity_stay_in_their_windows(void) {
    for_each_seed(300, special_value_problem);
}

static kilnn_tensor like(const kilnn_tensor *model, kilnn_list shape, layout order) {
    kilnn_tensor tensor = is_float_type(model->type) ? random_coded(model->type, shape, order)
                                                     : whole_range(model->type, shape, order);
    tensor.zero_point = model->zero_point;
    return tensor;
}

static void reuse_problem(void) {
    const kilnn_conv_args first = any_types(often_depthwise());
    kilnn_conv_args hint = first, args = first;
    kilnn_list shape = shape_of(&first.src);
    hint.dst = (kilnn_tensor){0};
    for (int axis = 2; axis < shape.count; axis++)
        shape.values[axis] += one_in(2) ? 0 : one_in(10) ? -shape.values[axis] : random_int(1, 60);
    shape.values[0] = random_int(0, 9);
    hint.src = (one_in(2) ? kilnn_dense : kilnn_channels_last)(NULL, first.src.type, shape);
    if (!is_float_type(first.src.type) && first.src.type != KILNN_S16 && one_in(2))
        hint.src.type = first.src.type == KILNN_U8 ? KILNN_S8 : KILNN_U8;
    const kilnn_tensor packed = packed_conv_weights(&hint);
    if (!args.transposed && one_in(2)) {
        args.padding = random_list(2 * (shape.count - 2), 3, 4);
        args.dst = new_tensor(args.dst.type,
                              ref_conv_shape(&args, shape_of(&args.src), shape_of(&args.weights)),
                              ANY_OUTPUT);
    }
    check_with(&args, packed);
}

static void packed_weights_serve_other_sizes(void) {
    for_each_seed(200, reuse_problem);
}

static void misuse_problem(void) {
    kilnn_conv_args args = any_types(often_depthwise());
    kilnn_tensor packed = packed_conv_weights(&args);
    const int axes = args.src.rank - 2;
    args.padding = args.transposed ? KILNN_EMPTY_LIST : random_list(axes, 4, 4);
    args.stride = random_list(axes, 1, 3);
    args.dilation = random_list(axes, 1, 1 + one_in(2));
    if (is_float_type(args.src.type) && one_in(2))
        args.src = random_coded(random_float_type(), shape_of(&args.src), ANY_INPUT);
    if (args.weights.type == KILNN_S8 && one_in(2))
        packed.zero_point = args.weights.zero_point = one_in(3) ? NULL : one_value(KILNN_S8, -77);
    args.dst =
        new_tensor(args.dst.type,
                   ref_conv_shape(&args, shape_of(&args.src), shape_of(&args.weights)), ANY_OUTPUT);
    kilnn_conv_args given = args;
    given.weights = packed;
    if (kilnn_conv(&given) == KILNN_OK)
        check_with(&args, packed);
    else
        assert_invalid(kilnn_conv(&given), "weights are packed for");
}

static void packed_weights_in_another_call_are_right_or_refused(void) {
    for_each_seed(100, misuse_problem);
}

static void batch_problem(void) {
    conv_problem p = often_depthwise();
    p.batch = random_int(2, 9);
    p.tail = false;
    kilnn_conv_args args = narrow_floats(p);
    if (one_in(3)) {
        args = byte_conv(&p);
        args.weights.scale = random_scales(conv_channel_shape(&args), 0.01);
    }
    args.dst = new_tensor(KILNN_F32, shape_of(&args.dst), p.dst);
    args.bias = random_bias(KILNN_LIST(p.out));
    args.weights = packed_conv_weights(&args);
    note_conv(&args);
    assert_ok(kilnn_conv(&args));
    const int64_t image = random_int(0, p.batch - 1);
    assert_ok(kilnn_slice(&args.src, 0, image, image + 1, 1, &args.src));
    // The same dst again, since another layout may have another method.
    assert_ok(kilnn_slice(&args.dst, 0, image, image + 1, 1, &args.dst));
    const kilnn_tensor among_others = new_tensor(KILNN_F32, shape_of(&args.dst), DENSE);
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){args.dst, among_others}));
    fill_uniform(&args.dst, -1, 1);
    assert_ok(kilnn_conv(&args));
    assert_same_bits(&args.dst, &among_others);
}

static void an_image_gives_the_same_bits_alone(void) {
    for_each_seed(200, batch_problem);
}

static void empty_problem(void) {
    conv_problem p = random_narrow_conv();
    *(one_in(2) ? &p.in : one_in(3) ? &p.out : one_in(2) ? &p.batch : &p.size.values[0]) = 0;
    kilnn_conv_args args = any_types(p);
    if (args.dst.type != KILNN_S32 || args.src.type == KILNN_S16 || one_in(2)) {
        args.dst = new_coded(random_float_or_byte_type(), shape_of(&args.dst), ANY_OUTPUT, 2);
        args.weights.scale = one_in(2) ? NULL : random_scales(conv_channel_shape(&args), 0.01);
        args.bias = random_bias(KILNN_LIST(p.out));
    }
    check(&args);
}

static void empty_tensors(void) {
    for_each_seed(200, empty_problem);
}

static void far_reaching_problem(void) {
    conv_problem p = often_depthwise();
    p.output_padding = p.stride = p.dilation = p.padding = KILNN_EMPTY_LIST;
    const int axes = p.size.count;
    const int64_t far = one_in(2) ? random_int(50, 3000) : random_int(1 << 20, 1 << 28);
    p.stride = p.dilation = random_list(axes, 1, 1);
    p.padding = random_list(2 * axes, 0, 0);
    for (int axis = 0; axis < axes; axis++) {
        const int64_t taps = p.kernel.values[axis], kind = random_int(0, 2);
        p.size.values[axis] += taps;
        if (kind == 0) {
            p.dilation.values[axis] = far;
            p.padding.values[axis] = (taps - 1) / 2 * far;
            p.padding.values[axes + axis] = taps / 2 * far;
        } else if (kind == 1 && !p.transposed) {
            p.stride.values[axis] = far;
            p.padding.values[axis] = one_in(2) ? far : 0;
        }
    }
    const kilnn_conv_args args = any_types(p);
    note_conv(&args);
    kilnn_plan *plan;
    assert_ok(kilnn_conv_plan(&args, &plan));
    const size_t scratch = kilnn_plan_scratch_bytes(plan, 1);
    kilnn_plan_destroy(plan);
    assert_in_range(scratch, 0, 16 << 20);
    check(&args);
}

static void huge_strides_and_dilations_need_little_scratch(void) {
    for_each_seed(150, far_reaching_problem);
}

// One image is small enough to be staged, but a tile of several is not.
static void a_batch_of_tall_images_is_staged_within_the_scratch(void) {
    const kilnn_tensor row = random_coded(KILNN_BF16, KILNN_LIST(65), DENSE);
    kilnn_conv_args args = {.weights = random_coded(KILNN_BF16, KILNN_LIST(1, 1, 3, 4), DENSE),
                            .stride = KILNN_LIST(8920, 1),
                            .padding = KILNN_LIST(0, 2),
                            .dst = new_tensor(KILNN_F32, KILNN_LIST(12, 1, 2, 66), DENSE)};
    assert_ok(kilnn_broadcast(&row, KILNN_LIST(12, 1, 8923, 65), &args.src));
    kilnn_plan *plan;
    assert_ok(kilnn_conv_plan(&args, &plan));
    run_with_scratch(plan, 1, NULL);
    assert_in_range(kilnn_plan_scratch_bytes(plan, 1), 0, 16 << 20);
    kilnn_plan_destroy(plan);
    args.src.shape[2] = 4;
    args.stride = KILNN_EMPTY_LIST;
    const ref_array expected = expect_conv(&args);
    assert_close(&args.dst, &expected);
}

// A depthwise layer is judged on a square image, which here would have over 2^64 pixels.
static void a_very_wide_image_can_be_planned(void) {
    const int64_t width = (int64_t)17 << 28;
    const kilnn_conv_args args = {
        .src = kilnn_dense(NULL, KILNN_BF16, KILNN_LIST(1, 30, 3, width + 8)),
        .weights = kilnn_dense(NULL, KILNN_BF16, KILNN_LIST(30, 1, 3, 9)),
        .dst = kilnn_channels_last(NULL, KILNN_F32, KILNN_LIST(1, 30, 1, width)),
        .groups = 30};
    kilnn_plan *plan;
    assert_ok(kilnn_conv_plan(&args, &plan));
    const size_t scratch = kilnn_plan_scratch_bytes(plan, 1);
    kilnn_plan_destroy(plan);
    assert_in_range(scratch, 0, 16 << 20);
}

static void gradient_problem(void) {
    const conv_problem p = often_depthwise();
    kilnn_conv_args forward = any_types(p);
    const bool is_exact =
        forward.dst.type == KILNN_S32 && (forward.src.type == KILNN_S16 || !p.tail);
    forward.weights.zero_point = NULL;
    kilnn_conv_backward_src_args args = {
        .dst_grad = like(&forward.src, shape_of(&forward.dst), p.src),
        .weights = forward.weights,
        .src_grad = new_coded(is_exact ? KILNN_S32 : random_float_or_byte_type(),
                              shape_of(&forward.src), p.dst, 2),
        .stride = p.stride,
        .padding = p.padding,
        .dilation = p.dilation,
        .groups = p.groups,
        .transposed = p.transposed,
        .output_padding = p.output_padding,
        .algorithm = KILNN_CONV_DIRECT};
    kilnn_conv_args opposite = forward;
    opposite.transposed = !p.transposed;
    if (args.weights.type == KILNN_S8 && one_in(2))
        args.weights.zero_point = kept(whole_range(KILNN_S8, conv_channel_shape(&opposite), DENSE));
    if (!is_exact && !is_float_type(args.weights.type))
        args.weights.scale = random_scales(conv_channel_shape(&opposite), 1e-5);
    if (!is_exact && p.tail)
        args.post = random_tail(&args.src_grad);
    note_conv(&forward);
    const ref_array src = values_of(&forward.src), weights = values_of(&args.weights),
                    dst_grad = values_of(&args.dst_grad);
    ref_array expected = ref_conv_backward(&forward, &src, &weights, &dst_grad).src;
    if (is_exact)
        wrap_to_s32(&expected);
    expect_tail(&expected, &args.post, &args.src_grad);
    if (p.packed) {
        kilnn_tensor packed;
        assert_ok(kilnn_conv_backward_src_packed_layout(&args, &packed));
        args.weights = pack_weights(&args.weights, packed);
    }
    run_conv_backward_src(&args, &args.src_grad, 1);
    assert_close(&args.src_grad, &expected);
}

static void the_gradient_of_src_takes_every_type(void) {
    for_each_seed(200, gradient_problem);
    assert_reached("direct_int8");
    assert_reached("direct_int16");
}

// bf16 products mostly add up exactly, in any order, unless their sizes differ this much.
static void rounded_bf16_problem(void) {
    const bool is_depthwise = !one_in(3);
    const int64_t channels = random_int(17, 48), reach = one_in(3) ? 5 : 3;
    kilnn_conv_args args =
        make_conv(&(conv_problem){.batch = 1,
                                  .in = channels,
                                  .out = channels,
                                  .groups = is_depthwise ? channels : 1,
                                  .size = KILNN_LIST(random_int(60, 130), is_depthwise ? 60 : 9),
                                  .kernel = KILNN_LIST(reach, reach),
                                  .dst = CHANNELS_LAST});
    args.src = new_tensor(KILNN_BF16, shape_of(&args.src), CHANNELS_LAST);
    args.weights = new_tensor(KILNN_BF16, shape_of(&args.weights), DENSE);
    fill_uniform(&args.weights, -1, 1);
    for (cursor c = first_of(&args.src); c.index < c.count; advance(&c)) {
        const int exponent = (int)random_int(-12, 12);
        store(&c, ldexp(random_real(-1, 1), exponent));
    }
    run_conv(&args, &args.dst, 1);
}

static void rounded_sums_of_bf16_do_not_depend_on_the_threads(void) {
    for_each_seed(12, rounded_bf16_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(nan_and_infinity_stay_in_their_windows),
                                       TEST(packed_weights_serve_other_sizes),
                                       TEST(packed_weights_in_another_call_are_right_or_refused),
                                       TEST(an_image_gives_the_same_bits_alone),
                                       TEST(rounded_sums_of_bf16_do_not_depend_on_the_threads),
                                       TEST(empty_tensors),
                                       TEST(huge_strides_and_dilations_need_little_scratch),
                                       TEST(a_batch_of_tall_images_is_staged_within_the_scratch),
                                       TEST(a_very_wide_image_can_be_planned),
                                       TEST(the_gradient_of_src_takes_every_type)};
    return RUN_KERNEL_TESTS(tests);
}
