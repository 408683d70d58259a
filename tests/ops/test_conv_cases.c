// Convolutions worked out by hand, and shapes that are easy to get wrong.
#include "support/conv_problem.h"
#include "support/testing.h"

static void check_in_each_layout(conv_problem p) {
    p.bias = p.integers = true;
    for (int i = 0; i < 4; i++) {
        p.src = p.dst = i % 2 ? DENSE : CHANNELS_LAST;
        p.packed = i / 2;
        check_conv(&p);
        end_problem();
    }
}

static void the_kernel_is_not_flipped(void) {
    kilnn_conv_args args = {.src = f32_of(KILNN_LIST(1, 1, 4), (float[]){1, 2, 3, 4}),
                            .weights = f32_of(KILNN_LIST(1, 1, 2), (float[]){10, 1}),
                            .dst = new_tensor(KILNN_F32, KILNN_LIST(1, 1, 4), DENSE),
                            .padding = KILNN_LIST(1, 0)};
    check_conv_args(&args, args.weights, true);
    assert_values(&args.dst, 1, 12, 23, 34);
}

static void transposed_spreads_each_input(void) {
    kilnn_conv_args args = {.src = f32_of(KILNN_LIST(1, 1, 2), (float[]){1, 10}),
                            .weights = f32_of(KILNN_LIST(1, 1, 3), (float[]){1, 2, 3}),
                            .dst = new_tensor(KILNN_F32, KILNN_LIST(1, 1, 6), DENSE),
                            .stride = KILNN_LIST(2),
                            .transposed = true,
                            .output_padding = KILNN_LIST(1)};
    check_conv_args(&args, args.weights, true);
    assert_values(&args.dst, 1, 2, 13, 20, 30, 0);
}

static void padding_has_all_beginnings_then_all_ends(void) {
    conv_problem p = {.batch = 1,
                      .in = 3,
                      .out = 16,
                      .size = KILNN_LIST(20, 18),
                      .kernel = KILNN_LIST(7, 7),
                      .stride = KILNN_LIST(2, 2),
                      .padding = KILNN_LIST(2, 2, 3, 3)};
    kilnn_conv_args args = make_conv(&p);
    assert_list_equal(shape_of(&args.dst), KILNN_LIST(1, 16, 10, 9));
    check_in_each_layout(p);
}

static void pointwise_in_two_small_groups(void) {
    check_in_each_layout((conv_problem){.batch = 2,
                                        .in = 4,
                                        .out = 16,
                                        .groups = 2,
                                        .size = KILNN_LIST(9, 9),
                                        .kernel = KILNN_LIST(1, 1)});
}

static void transposed_with_stride_padding_and_dilation(void) {
    check_in_each_layout((conv_problem){.batch = 2,
                                        .in = 5,
                                        .out = 17,
                                        .size = KILNN_LIST(6, 7),
                                        .kernel = KILNN_LIST(3, 3),
                                        .stride = KILNN_LIST(2, 2),
                                        .padding = KILNN_LIST(2, 2),
                                        .dilation = KILNN_LIST(2, 2),
                                        .transposed = true});
}

static void transposed_with_a_long_kernel(void) {
    check_in_each_layout((conv_problem){.batch = 1,
                                        .in = 34,
                                        .out = 1,
                                        .size = KILNN_LIST(9),
                                        .kernel = KILNN_LIST(1024),
                                        .stride = KILNN_LIST(256),
                                        .transposed = true});
}

// The source gradient of a 32x32 image under kernel 5, stride 3 and padding 1.
static void transposed_outputs_that_no_window_reaches_are_zero(void) {
    kilnn_conv_args args = make_conv(&(conv_problem){.batch = 1,
                                                     .in = 4,
                                                     .out = 3,
                                                     .size = KILNN_LIST(10, 10),
                                                     .kernel = KILNN_LIST(5, 5),
                                                     .stride = KILNN_LIST(3, 3),
                                                     .padding = KILNN_LIST(1, 1),
                                                     .output_padding = KILNN_LIST(2, 2),
                                                     .transposed = true});
    check_conv_args(&args, args.weights, false);
    assert_list_equal(shape_of(&args.dst), KILNN_LIST(1, 3, 32, 32));
    assert_true(*f32_at(&args.dst, KILNN_LIST(0, 2, 31, 7)) == 0);
}

static void padding_and_stride_larger_than_the_image(void) {
    check_in_each_layout((conv_problem){.batch = 1,
                                        .in = 3,
                                        .out = 20,
                                        .size = KILNN_LIST(2, 3),
                                        .kernel = KILNN_LIST(2, 2),
                                        .padding = KILNN_LIST(9, 20)});
    check_in_each_layout((conv_problem){.batch = 2,
                                        .in = 3,
                                        .out = 20,
                                        .size = KILNN_LIST(5, 40),
                                        .kernel = KILNN_LIST(2, 1),
                                        .stride = KILNN_LIST(INT32_MAX, INT32_MAX),
                                        .dilation = KILNN_LIST(1, INT32_MAX)});
}

static void empty_tensors_give_empty_results(void) {
    conv_problem p = {.in = 3, .out = 8, .size = KILNN_LIST(224, 224), .kernel = KILNN_LIST(3, 3)};
    for (int transposed = 0; transposed < 2; transposed++) {
        p.transposed = transposed;
        conv_problem no_rows = p, no_out_channels = p;
        no_rows.batch = no_out_channels.batch = 1;
        no_rows.size = KILNN_LIST(0, 5);
        no_out_channels.out = 0;
        check_in_each_layout(p);
        check_in_each_layout(no_rows);
        check_in_each_layout(no_out_channels);
    }
}

static void no_in_channels_give_the_bias(void) {
    for (int transposed = 0; transposed < 2; transposed++)
        check_in_each_layout((conv_problem){.batch = 2,
                                            .out = 19,
                                            .size = KILNN_LIST(4, 5),
                                            .kernel = KILNN_LIST(3, 3),
                                            .transposed = transposed,
                                            .tail = true});
}

// Nothing is multiplied by a zero that only pads a vector or stands for another group.
static void nan_problem(void) {
    int64_t groups = one_in(2) ? 1 : random_int(2, 20), most = groups > 4 ? 2 : 20;
    conv_problem p = {
        .batch = 2, .groups = groups, .transposed = one_in(3), .padding = KILNN_LIST(1, 1)};
    p.in = groups * random_int(1, most);
    p.out = groups * random_int(1, one_in(2) ? 2 : most);
    p.size = KILNN_LIST(5, random_int(4, 40));
    p.kernel = random_list(2, 1, 3);
    p.stride = random_list(2, 1, 2);
    p.src = p.dst = one_in(2) ? DENSE : CHANNELS_LAST;
    kilnn_conv_args args = make_conv(&p);
    kilnn_list at = ref_coordinates(shape_of(&args.src), random_int(0, INT32_MAX));
    *f32_at(&args.src, at) = one_in(2) ? NAN : INFINITY;
    check_conv_args(&args, args.weights, false);
}

static void nan_and_infinity_reach_only_their_windows(void) {
    for_each_seed(60, nan_problem);
}

static kilnn_tensor convolve_with_relu(kilnn_tensor src, int64_t out, int64_t taps) {
    kilnn_conv_args args = {
        .src = src, .padding = KILNN_LIST(taps / 2), .post = KILNN_POST(kilnn_post_relu())};
    kilnn_list weights = KILNN_LIST(out, src.shape[1], taps), shape;
    if (src.rank == 4) {
        weights = KILNN_LIST(out, src.shape[1], 1, taps);
        args.padding = KILNN_LIST(0, taps / 2);
    }
    args.weights = random_f32(weights, DENSE, true);
    args.bias = random_f32(KILNN_LIST(out), DENSE, true);
    assert_ok(kilnn_conv_shape(&args, &shape));
    args.dst = new_tensor(KILNN_F32, shape, CHANNELS_LAST);
    check_conv_args(&args, args.weights, true);
    return args.dst;
}

static void mask_steps(const kilnn_tensor *x, int axis, int64_t extra, double value) {
    const int64_t lengths[] = {20, 0};
    for (int64_t text = 0; text < 2; text++) {
        kilnn_tensor rest;
        assert_ok(kilnn_slice(x, 0, text, text + 1, 1, &rest));
        assert_ok(kilnn_slice(&rest, axis, lengths[text] + extra, INT64_MAX, 1, &rest));
        fill(&rest, value);
    }
}

static kilnn_tensor run_text_network(kilnn_list shape) {
    random_seed(1);
    kilnn_tensor x = random_f32(shape, DENSE, true);
    mask_steps(&x, -1, 0, 0);
    random_seed(2);
    x = convolve_with_relu(x, 16, 2);
    random_seed(3);
    x = convolve_with_relu(x, 32, 4);
    assert_ok(kilnn_reshape(&x, KILNN_LIST(2, 32, -1), &x));
    assert_ok(kilnn_permute(&x, KILNN_LIST(0, 2, 1), &x));
    mask_steps(&x, 1, 1, -1e7);

    kilnn_pool_args pool = {.kind = KILNN_POOL_MAX,
                            .kernel = KILNN_LIST(22),
                            .dst = new_tensor(KILNN_F32, KILNN_LIST(2, 32, 1), DENSE)};
    assert_ok(kilnn_permute(&x, KILNN_LIST(0, 2, 1), &pool.src));
    assert_ok(kilnn_pool(&pool));
    ref_array expected = ref_zeros(shape_of(&pool.dst));
    for (cursor c = first_of(&x); c.index < c.count; advance(&c)) {
        double *largest = &expected.values[c.at[0] * 32 + c.at[2]];
        *largest = c.at[1] ? fmax(*largest, load(&c)) : load(&c);
    }
    assert_close(&pool.dst, &expected);
    return pool.dst;
}

static void masked_text_network_is_the_same_in_one_and_two_dimensions(void) {
    kilnn_tensor rows = run_text_network(KILNN_LIST(2, 10, 1, 20));
    kilnn_tensor lines = run_text_network(KILNN_LIST(2, 10, 20));
    ref_array expected = values_of(&rows);
    assert_close(&lines, &expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_kernel_is_not_flipped),
        TEST(transposed_spreads_each_input),
        TEST(padding_has_all_beginnings_then_all_ends),
        TEST(pointwise_in_two_small_groups),
        TEST(transposed_with_stride_padding_and_dilation),
        TEST(transposed_with_a_long_kernel),
        TEST(transposed_outputs_that_no_window_reaches_are_zero),
        TEST(padding_and_stride_larger_than_the_image),
        TEST(empty_tensors_give_empty_results),
        TEST(no_in_channels_give_the_bias),
        TEST(nan_and_infinity_reach_only_their_windows),
        TEST(masked_text_network_is_the_same_in_one_and_two_dimensions),
    };
    return RUN_KERNEL_TESTS(tests);
}
