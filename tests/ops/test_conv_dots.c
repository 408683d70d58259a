// Convolution on narrow types, against the reference. Integer results must be exact.
#include "support/narrow_conv.h"
#include "support/testing.h"

DEFINE_RUN(conv)

static double wrapped(double sum) {
    return (int32_t)(uint32_t)(int64_t)sum;
}

static void check_exact(kilnn_conv_args args, const conv_problem *p) {
    args.dst = new_tensor(KILNN_S32, shape_of(&args.dst), p->dst);
    if (p->bias)
        args.bias = whole_range(KILNN_S32, KILNN_LIST(p->out), ANY_INPUT);
    ref_array expected = expect_conv(&args);
    if (p->tail) {
        fill_whole_range(&args.dst);
        args.post = KILNN_POST(kilnn_post_accumulate(1), kilnn_post_relu());
    }
    const ref_array before = values_of(&args.dst);
    for (int64_t i = 0; i < expected.count; i++)
        expected.values[i] = p->tail ? fmax(wrapped(expected.values[i] + before.values[i]), 0)
                                     : wrapped(expected.values[i]);
    set_errors(&expected, 0);
    if (p->packed)
        args.weights = packed_conv_weights(&args);
    note_conv(&args);
    run_conv(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void exact_byte_problem(void) {
    const conv_problem p = random_narrow_conv();
    check_exact(byte_conv(&p), &p);
}

static void sums_of_bytes_are_exact(void) {
    for_each_seed(300, exact_byte_problem);
    assert_reached("direct_int8");
    assert_reached("depthwise");
    if (isa_has("_"))
        assert_reached("grouped_int8");
}

static void long_sums_of_bytes_are_exact(void) {
    const conv_problem shapes[] = {{.batch = 1,
                                    .in = 1102,
                                    .out = 70,
                                    .groups = 1,
                                    .size = KILNN_LIST(3, 4),
                                    .kernel = KILNN_LIST(3, 3),
                                    .padding = KILNN_LIST(1, 1)},
                                   {.batch = 1,
                                    .in = 19,
                                    .out = 19,
                                    .groups = 19,
                                    .size = KILNN_LIST(30, 33),
                                    .kernel = KILNN_LIST(29, 29),
                                    .padding = KILNN_LIST(2, 1)}};
    for (int i = 0; i < 12; i++, end_problem()) {
        conv_problem p = shapes[i % 2];
        randomize_conv_options(&p);
        check_exact(byte_conv(&p), &p);
    }
}

static void s16_problem(void) {
    conv_problem p = random_narrow_conv();
    const bool has_tail = p.tail;
    p.tail = false;
    kilnn_conv_args args = make_conv(&p);
    args.src = whole_range(KILNN_S16, shape_of(&args.src), p.src);
    args.weights = whole_range(KILNN_S16, shape_of(&args.weights), p.weights);
    p.tail = has_tail;
    check_exact(args, &p);
}

static void sums_of_s16_wrap(void) {
    for_each_seed(80, s16_problem);
    assert_reached("direct_int16");
    assert_reached("depthwise");
}

static void check_with_any_result(kilnn_conv_args args, const conv_problem *p, kilnn_type type) {
    if (p->bias)
        args.bias = random_coded(random_float_or_byte_type(), KILNN_LIST(p->out), ANY_INPUT);
    args.dst = new_coded(type, shape_of(&args.dst), p->dst, 2);
    if (p->tail && one_in(2)) {
        args.post = random_tail(&args.dst);
    } else if (p->tail) {
        const layout order = one_in(4) ? DENSE : CHANNELS_LAST;
        args.dst = new_coded(type, shape_of(&args.dst), order, 2);
        const kilnn_type other = type == KILNN_U8 && one_in(2) ? KILNN_S8 : type;
        args.post =
            KILNN_POST(kilnn_post_add(kept(random_coded(other, shape_of(&args.dst), order))),
                       kilnn_post_clamp(0, 1.5F));
    } else if (!is_float_type(type) && one_in(3)) {
        kilnn_list shape = random_list(args.dst.rank - 1, 1, 1);
        shape.values[0] = p->out;
        if (one_in(2))
            args.dst.scale = random_scales(shape, 0.02);
        if (one_in(2))
            args.dst.zero_point = random_zero_points(type, shape);
    }
    check_conv_args(&args, p->packed ? packed_conv_weights(&args) : args.weights, false);
}

static void scaled_problem(void) {
    const conv_problem p = random_narrow_conv();
    kilnn_conv_args args = byte_conv(&p);
    args.src.scale = random_scales(KILNN_EMPTY_LIST, 0.01);
    if (!one_in(5))
        args.weights.scale = random_scales(conv_channel_shape(&args), 0.001);
    check_with_any_result(args, &p, random_float_or_byte_type());
}

static void bytes_with_scales_and_tails(void) {
    for_each_seed(300, scaled_problem);
    assert_reached("direct_int8");
}

static void check_floats(conv_problem p) {
    const bool has_tail = p.tail, is_bf16 = one_in(2);
    p.tail = false;
    kilnn_conv_args args = make_conv(&p);
    p.tail = has_tail;
    args.src = random_coded(is_bf16 ? KILNN_BF16 : random_float_type(), shape_of(&args.src), p.src);
    args.weights = random_coded(is_bf16 ? KILNN_BF16 : random_float_type(), shape_of(&args.weights),
                                p.weights);
    if (one_in(8))
        args.weights.scale = random_scales(conv_channel_shape(&args), 1);
    check_with_any_result(args, &p,
                          is_bf16 && !one_in(3) ? KILNN_BF16 : random_float_or_byte_type());
}

static void float_problem(void) {
    check_floats(random_narrow_conv());
}

static void channels_first_problem(void) {
    conv_problem p = {.batch = random_int(1, 2),
                      .groups = random_int(1, 2),
                      .size = random_list(2, 5, 25),
                      .kernel = KILNN_LIST(1, 1),
                      .transposed = one_in(4),
                      .bias = one_in(2)};
    p.in = p.groups * random_int(1, 40);
    p.out = p.groups * random_int(1, 80);
    kilnn_conv_args args = make_conv(&p);
    args.src = random_coded(KILNN_BF16, shape_of(&args.src), DENSE);
    args.weights = random_coded(KILNN_BF16, shape_of(&args.weights), ANY_INPUT);
    args.dst = random_coded(one_in(3) ? KILNN_F32 : KILNN_BF16, shape_of(&args.dst), DENSE);
    if (one_in(2))
        args.post = KILNN_POST(kilnn_post_accumulate(1), kilnn_post_relu());
    check_conv_args(&args, one_in(2) ? packed_conv_weights(&args) : args.weights, false);
}

static void pointwise_bf16_on_planes(void) {
    for_each_seed(40, channels_first_problem);
    if (isa_has("bf16"))
        assert_reached("pointwise_bf16");
}

static void any_mix_of_floats(void) {
    for_each_seed(300, float_problem);
    assert_reached("planar");
    assert_reached("scatter");
}

static void narrow_group_problem(void) {
    conv_problem p = {.batch = random_int(1, 2),
                      .groups = one_in(2) ? 16 * random_int(1, 5) : random_int(8, 70),
                      .size = random_list(2, 7, 20),
                      .kernel = one_in(2) ? random_list(2, 2, 7) : KILNN_LIST(3, 3),
                      .stride = one_in(2) ? KILNN_LIST(1, 1) : KILNN_LIST(2, 2),
                      .padding = random_list(4, one_in(2), 1)};
    p.in = p.out = p.groups;
    if (one_in(2)) {
        p.groups = one_in(2) ? 1 : random_int(2, 9);
        p.in = p.groups == 1 ? random_int(14, 34) : p.groups * 4 * random_int(1, 3);
        p.out = p.groups * random_int(1, p.groups == 1 ? 2 : 8);
    } else if (one_in(4)) {
        p.size = KILNN_LIST(3, random_int(20, 50));
        p.kernel = KILNN_LIST(1, random_int(8, 18));
    }
    p.transposed = one_in(5);
    randomize_conv_options(&p);
    p.src = p.dst = CHANNELS_LAST;
    if (one_in(2)) {
        check_floats(p);
        return;
    }
    kilnn_conv_args args = byte_conv(&p);
    args.src.scale = random_scales(KILNN_EMPTY_LIST, 0.01);
    args.weights.scale = random_scales(conv_channel_shape(&args), 0.003);
    check_with_any_result(args, &p, one_in(2) ? KILNN_F32 : one_in(2) ? KILNN_U8 : KILNN_S8);
}

static void narrow_groups_in_place(void) {
    for_each_seed(160, narrow_group_problem);
    assert_reached("depthwise");
    if (isa_has("bf16")) {
        assert_reached("grouped_bf16");
        assert_reached("rowwise_bf16");
        assert_reached("rowwise_int8");
    }
}

static kilnn_conv_args constant_conv(kilnn_type src, double x, kilnn_type weights, double w,
                                     kilnn_type dst, int64_t channels) {
    kilnn_conv_args args = {.src = new_tensor(src, KILNN_LIST(1, channels, 1), DENSE),
                            .weights = new_tensor(weights, KILNN_LIST(1, channels, 1), DENSE),
                            .dst = new_tensor(dst, KILNN_LIST(1, 1, 1), DENSE)};
    fill(&args.src, x);
    fill(&args.weights, w);
    return args;
}

static void extreme_bytes_do_not_saturate(void) {
    for (int w = -128; w <= 127; w += 255) {
        const kilnn_conv_args args = constant_conv(KILNN_U8, 255, KILNN_S8, w, KILNN_S32, 4099);
        assert_ok(kilnn_conv(&args));
        assert_values(&args.dst, 255.0 * w * 4099);
    }
}

static void a_bf16_sum_of_4096_ones_is_4096(void) {
    const kilnn_conv_args args = constant_conv(KILNN_BF16, 1, KILNN_BF16, 1, KILNN_BF16, 4096);
    assert_ok(kilnn_conv(&args));
    assert_values(&args.dst, 4096);
}

static void padding_counts_as_real_zero(void) {
    kilnn_conv_args args = constant_conv(KILNN_U8, 103, KILNN_S8, 2, KILNN_S32, 300);
    args.src.zero_point = one_value(KILNN_S32, 100);
    args.padding = KILNN_LIST(2, 1);
    args.dst = new_tensor(KILNN_S32, KILNN_LIST(1, 1, 4), DENSE);
    assert_ok(kilnn_conv(&args));
    assert_values(&args.dst, 0, 0, 1800, 0);
}

static void results_round_to_even_and_saturate(void) {
    const double cases[][3] = {
        {5, 1, 3}, {7, 1, 5}, {255, 127, 127}, {255, -128, -128}, {5, -1, -1}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        kilnn_conv_args args =
            constant_conv(KILNN_U8, cases[i][0], KILNN_S8, cases[i][1], KILNN_S8, 512);
        args.dst.scale = one_value(KILNN_F32, 1024);
        args.dst.zero_point = one_value(KILNN_S8, 1);
        assert_ok(kilnn_conv(&args));
        const cursor stored = first_of(&args.dst);
        assert_int_equal(load(&stored), cases[i][2]);
    }
}

static void scales_are_bound_by_name(void) {
    kilnn_conv_args args = constant_conv(KILNN_U8, 10, KILNN_S8, 2, KILNN_F32, 300);
    const kilnn_tensor scale = kilnn_dense(NULL, KILNN_F32, KILNN_EMPTY_LIST),
                       point = kilnn_dense(NULL, KILNN_S32, KILNN_EMPTY_LIST);
    args.weights.scale = &scale;
    args.src.zero_point = &point;
    kilnn_plan *plan;
    assert_ok(kilnn_conv_plan(&args, &plan));
    assert_invalid(kilnn_plan_run(plan, NULL), "zero_point", "null");
    int32_t zero = 4;
    const kilnn_binding bindings[] = {{"weights.scale", &(float){0.5F}}, {"src.zero_point", &zero}};
    const kilnn_plan_run_args run = {.bindings = bindings, .binding_count = 2};
    assert_ok(kilnn_plan_run(plan, &run));
    assert_values(&args.dst, 1800);
    zero = 256;
    assert_invalid(kilnn_plan_run(plan, &run), "src.zero_point", "256", "u8");
    assert_values(&args.dst, 1800);
    kilnn_plan_destroy(plan);
}

static void unsupported_combinations_list_the_supported_ones(void) {
    kilnn_conv_args args = constant_conv(KILNN_U8, 1, KILNN_F32, 1, KILNN_F32, 4);
    assert_unsupported(kilnn_conv(&args), "u8", "f32, bf16 and f16", "s8 and u8", "s16 and s16");
    args = constant_conv(KILNN_S32, 1, KILNN_S32, 1, KILNN_F32, 4);
    assert_unsupported(kilnn_conv(&args), "src", "s32", "s16");
    args = constant_conv(KILNN_U8, 1, KILNN_S8, 1, KILNN_BOOL, 4);
    assert_unsupported(kilnn_conv(&args), "dst", "bool", "s32");
    args = constant_conv(KILNN_U8, 1, KILNN_S8, 1, KILNN_F32, 4);
    args.weights.scale = random_scales(KILNN_LIST(4, 1), 1);
    assert_unsupported(kilnn_conv(&args), "weights.scale", "(4,1)", "output channel");
    args.weights.scale = random_scales(KILNN_LIST(3, 1), 1);
    assert_invalid(kilnn_conv(&args), "weights.scale", "(3,1)", "divide");
}

static void packing_problem(void) {
    const conv_problem p = random_narrow_conv();
    kilnn_conv_args args = byte_conv(&p);
    if (one_in(2)) {
        const kilnn_type type = one_in(3) ? KILNN_S16 : one_in(2) ? KILNN_BF16 : KILNN_F16;
        args.src = new_tensor(type, shape_of(&args.src), p.src);
        args.weights = new_tensor(type, shape_of(&args.weights), p.weights);
        fill_uniform(&args.weights, -30000, 30000);
    }
    kilnn_tensor unpacked = new_tensor(args.weights.type, shape_of(&args.weights), ANY_OUTPUT);
    unpacked.zero_point = args.weights.zero_point;
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){packed_conv_weights(&args), unpacked}));
    assert_same_bits(&unpacked, &args.weights);
}

static void narrow_weights_unpack_exactly(void) {
    for_each_seed(150, packing_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(sums_of_bytes_are_exact),
                                       TEST(long_sums_of_bytes_are_exact),
                                       TEST(sums_of_s16_wrap),
                                       TEST(bytes_with_scales_and_tails),
                                       TEST(any_mix_of_floats),
                                       TEST(pointwise_bf16_on_planes),
                                       TEST(narrow_groups_in_place),
                                       TEST(extreme_bytes_do_not_saturate),
                                       TEST(a_bf16_sum_of_4096_ones_is_4096),
                                       TEST(padding_counts_as_real_zero),
                                       TEST(results_round_to_even_and_saturate),
                                       TEST(scales_are_bound_by_name),
                                       TEST(unsupported_combinations_list_the_supported_ones),
                                       TEST(narrow_weights_unpack_exactly)};
    return RUN_KERNEL_TESTS(tests);
}
