// The gradients of convolution on outliers, awkward and large shapes, and bad arguments.
#include "support/conv_gradients.h"
#include "support/testing.h"

// At a border, some taps do not hold the value. They must be as accurate as without it.
static void outlier_problem(void) {
    static const float outliers[] = {NAN, INFINITY, -INFINITY, 1e7F, -1e30F};
    conv_problem p = {.batch = 1,
                      .in = 32,
                      .out = 32,
                      .size = random_list(2, 14, 18),
                      .kernel = one_in(2) ? KILNN_LIST(3, 3) : random_list(2, 1, 5),
                      .src = one_in(2) ? DENSE : CHANNELS_LAST};
    const bool in_src = one_in(2);
    const float outlier = outliers[random_int(in_src ? 0 : 3, 4)];
    if (!in_src || one_in(2))
        p.padding = KILNN_LIST(1, 1);
    kilnn_conv_args forward = make_conv_for_gradients(&p);
    const kilnn_tensor *image = in_src ? &forward.src : &forward.dst;
    kilnn_list at = KILNN_LIST(0, random_int(0, 31), random_int(0, image->shape[2] - 1),
                               random_int(0, image->shape[3] - 1));
    const int axis = (int)random_int(2, 3);
    at.values[axis] = one_in(2) ? 0 : image->shape[axis] - 1;
    ref_array plain = expect_conv_gradients(&forward).weights;
    *f32_at(image, at) = outlier;
    ref_array expected = expect_conv_gradients(&forward).weights;
    const double error = WINOGRAD_ERROR * largest_magnitude(&plain);
    for (int64_t i = 0; i < expected.count; i++) {
        const bool holds_it = expected.values[i] != plain.values[i];
        expected.errors[i] = error + (holds_it ? WINOGRAD_ERROR * fabsf(outlier) : 0);
    }

    kilnn_conv_backward_weights_args args = weights_gradient_args(&forward, DENSE);
    run_weights_gradient(&args);
    assert_close(&args.weights_grad, &expected);
}

static void outliers_stay_in_their_sums(void) {
    for_each_seed(30, outlier_problem);
    assert_reached("winograd");
}

static void known_hard_cases(void) {
    const conv_problem cases[] = {
        // Depthwise with a stride; src positions that no window reaches; windows wholly in padding.
        {.batch = 2,
         24,
         24,
         24,
         KILNN_LIST(14, 14),
         KILNN_LIST(3, 3),
         KILNN_LIST(2, 2),
         KILNN_LIST(1, 1)},
        {.batch = 1,
         3,
         5,
         1,
         KILNN_LIST(32, 32),
         KILNN_LIST(5, 5),
         KILNN_LIST(3, 3),
         KILNN_LIST(1, 1)},
        {.batch = 1,
         3,
         20,
         1,
         KILNN_LIST(2, 2),
         KILNN_LIST(3, 3),
         KILNN_LIST(1000000, 1000000),
         KILNN_LIST(2000000, 2000000),
         KILNN_LIST(1000000, 1000000)},
        // Empty along each kind of axis.
        {.batch = 0, 3, 4, 1, KILNN_LIST(224, 224), KILNN_LIST(3, 3)},
        {.batch = 2, 0, 4, 1, KILNN_LIST(5), KILNN_LIST(3)},
        {.batch = 2, 3, 0, 1, KILNN_LIST(5), KILNN_LIST(3)},
        {.batch = 2, 3, 4, 1, KILNN_LIST(0, 5), KILNN_LIST(1, 3)}};
    for (int i = 0; i < 4 * COUNT_OF(cases); i++) {
        conv_problem p = cases[i / 4];
        p.bias = p.integers = true;
        p.src = p.dst = i % 2 ? DENSE : CHANNELS_LAST;
        p.packed = i / 2 % 2;
        check_conv_gradients(&p);
        end_problem();
    }
}

static void long_sums_stay_accurate(void) {
    for (int64_t groups = 1; groups <= 16; groups *= 4) {
        conv_problem p = {.batch = 4,
                          .in = 16,
                          .out = 16,
                          .groups = groups,
                          .bias = true,
                          .size = KILNN_LIST(12000),
                          .kernel = KILNN_LIST(1),
                          .src = CHANNELS_LAST};
        kilnn_conv_args forward = make_conv_for_gradients(&p);
        fill_uniform(&forward.src, 1, 2);
        fill_uniform(&forward.dst, 1, 2);
        check_weights_gradient(&p, &forward, expect_conv_gradients(&forward));
        for (int i = 0; i < 4; i++)
            check_narrow_weights_gradient(&p, forward);
        end_problem();
    }
}

// Pixels far enough apart to be copied, with more rows than are copied at once; and images
// large enough to be prefetched, or fetched box by box.
static void large_problems(void) {
    const conv_problem cases[] = {
        {.batch = 1, 1030, 520, 1, KILNN_LIST(3), KILNN_LIST(1)},
        {.batch = 1, 512, 1030, 1, KILNN_LIST(2), KILNN_LIST(2)},
        {.batch = 1, 72, 72, 72, KILNN_LIST(180, 180), KILNN_LIST(2, 3), KILNN_LIST(2, 2)},
        {.batch = 2, 64, 1, 1, KILNN_LIST(130, 130), KILNN_LIST(1, 1)}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        conv_problem p = cases[i];
        p.bias = p.integers = true;
        p.packed = i == 0;
        p.src = CHANNELS_LAST;
        kilnn_conv_args forward = make_conv_for_gradients(&p);
        kilnn_conv_backward_weights_args args = weights_gradient_args(&forward, DENSE);
        if (p.packed) {
            args.weights_grad.strides[0] = 1;
            args.weights_grad.strides[1] = p.out;
        }
        ref_conv_gradients expected = expect_conv_gradients(&forward);
        run_weights_gradient(&args);
        assert_close(&args.weights_grad, &expected.weights);
        assert_close(&args.bias_grad, &expected.bias);
        check_narrow_weights_gradient(&p, forward);
        end_problem();
    }
}

static void few_depthwise_channels_need_little_scratch(void) {
    const kilnn_conv_backward_weights_args args = {
        .src = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(1, 4, 200, 200)),
        .dst_grad = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(1, 4, 1, 1)),
        .weights_grad = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(4, 1, 200, 200)),
        .groups = 4};
    kilnn_plan *plan;
    assert_ok(kilnn_conv_backward_weights_plan(&args, &plan));
    assert_in_range(kilnn_plan_scratch_bytes(plan, 1), 0, 3 * sizeof(float[4][200][200]));
    kilnn_plan_destroy(plan);
}

static void bad_arguments_are_named(void) {
    conv_problem p = {
        .batch = 1, .in = 4, .out = 6, .size = KILNN_LIST(8), .kernel = KILNN_LIST(3)};
    const kilnn_conv_args forward = make_conv_for_gradients(&p);
    kilnn_conv_backward_src_args src = src_gradient_args(&forward, DENSE);
    kilnn_conv_backward_weights_args weights = weights_gradient_args(&forward, DENSE),
                                     bad = weights;
    const snapshot saved[] = {take_snapshot(&src.src_grad), take_snapshot(&weights.weights_grad)};
    src.weights = packed_conv_weights(&forward);
    assert_invalid(kilnn_conv_backward_src(&src), "conv_backward_src", "other direction");
    bad.weights_grad = src.weights;
    assert_invalid(kilnn_conv_backward_weights(&bad), "weights_grad", "packed");
    src.weights = forward.weights;
    src.stride = KILNN_LIST(2);
    assert_invalid(kilnn_conv_backward_src(&src), "dst_grad", "(1,6,6)", "(1,6,3)");
    src.stride = KILNN_LIST(1);
    src.dst_grad.data = NULL;
    assert_invalid(kilnn_conv_backward_src(&src), "dst_grad", "null");
    bad = weights;
    bad.groups = 2;
    assert_invalid(kilnn_conv_backward_weights(&bad), "conv_backward_weights", "weights_grad", "8");
    bad = weights;
    bad.bias_grad.shape[0] = 5;
    assert_invalid(kilnn_conv_backward_weights(&bad), "bias_grad", "(5)", "(6)");
    bad = weights;
    bad.bias_grad.data = bad.src.data;
    assert_invalid(kilnn_conv_backward_weights(&bad), "bias_grad", "overlaps");
    bad = weights;
    bad.src.type = KILNN_U8;
    assert_unsupported(kilnn_conv_backward_weights(&bad), "src", "u8", "bf16", "s16");
    bad.src.type = KILNN_S16;
    assert_unsupported(kilnn_conv_backward_weights(&bad), "weights_grad", "f32", "s32");
    assert_invalid(kilnn_conv_backward_src(NULL), "null");
    assert_invalid(kilnn_conv_backward_weights(NULL), "null");
    for (int i = 0; i < COUNT_OF(saved); i++)
        assert_matches(&saved[i], "a refused call");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(outliers_stay_in_their_sums),
        TEST(known_hard_cases),
        TEST(long_sums_stay_accurate),
        TEST(large_problems),
        TEST(few_depthwise_channels_need_little_scratch),
        TEST(bad_arguments_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
