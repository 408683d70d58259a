#include "reference/lrn.h"
#include "support/codings.h"
#include "support/testing.h"

static const kilnn_lrn_window usual = {.size = 5, .alpha = 1, .beta = 0.75F, .k = 1};

DEFINE_RUN(lrn)
DEFINE_RUN(lrn_backward)

static kilnn_lrn_window random_window(int64_t largest) {
    kilnn_lrn_window w = {.size = random_int(1, largest),
                          .alpha = (float)random_real(0, 4),
                          .beta = one_in(2) ? 0.75F : (float)random_real(-1, 2),
                          .k = (float)random_real(0.1, 3),
                          .within_channel = one_in(2),
                          .extra = (kilnn_lrn_extra)random_int(0, 2)};
    note("size %d, beta %g, within %d, extra %d", (int)w.size, w.beta, w.within_channel, w.extra);
    return w;
}

static kilnn_type type_if(bool is_typed) {
    return is_typed ? random_float_type() : KILNN_F32;
}

static void check_both_directions(kilnn_lrn_window window, kilnn_list shape) {
    const bool mixed = one_in(2), is_typed = one_in(2);
    const layout order = one_in(2) ? DENSE : CHANNELS_LAST;
    kilnn_lrn_args args = {.src = random_coded(type_if(is_typed), shape, mixed ? ANY_INPUT : order),
                           .dst = new_tensor(type_if(is_typed), shape, mixed ? ANY_OUTPUT : order),
                           .window = window};
    if (one_in(2)) {
        args.factor = new_tensor(KILNN_F32, shape, mixed ? ANY_OUTPUT : order);
        args.ratio = new_tensor(KILNN_F32, shape, mixed ? ANY_OUTPUT : order);
    }
    kilnn_lrn_backward_args back = {
        args.src,    random_coded(type_if(is_typed), shape, mixed ? ANY_INPUT : order),
        args.dst,    window,
        args.factor, args.ratio};
    note_tensor("src", &args.src);
    note_tensor("dst", &args.dst);
    ref_array src = values_of(&args.src), dst_grad = values_of(&back.dst_grad);
    run_lrn(&args, &args.dst, 1);
    ref_array expected = ref_lrn(&window, &src);
    assert_close(&args.dst, &expected);
    run_lrn_backward(&back, &back.src_grad, 1);
    expected = ref_lrn_backward(&window, &src, &dst_grad);
    assert_close(&back.src_grad, &expected);
}

static void small_problem(void) {
    kilnn_list shape = random_shape_of_rank(2, 5, 20, 4);
    resize_an_axis(&shape, 1, 40);
    check_both_directions(random_window(one_in(10) ? 100 : 7), shape);
}

static void tiled_problem(void) {
    kilnn_list shape = KILNN_LIST(random_int(1, 2), random_int(2, 9), random_int(2, 40), 20);
    const int64_t axis = random_int(1, 3);
    shape.values[axis] = random_int(60, 150);
    check_both_directions(random_window(5), shape);
}

// Tiles then cut the window's own axis, or have several windows' axes to sum in their frames.
static void long_or_deep_problem(void) {
    const kilnn_list shape = one_in(2)   ? KILNN_LIST(1, random_int(9000, 20000))
                             : one_in(2) ? KILNN_LIST(1, 40, 3, random_int(300, 500))
                                         : KILNN_LIST(1, 2, 20, 21, 22);
    check_both_directions(random_window(4), shape);
}

static void random_problems(void) {
    for_each_seed(10, long_or_deep_problem);
    for_each_seed(400, small_problem);
    for_each_seed(16, tiled_problem);
}

static void difference_problem(void) {
    kilnn_lrn_window window = random_window(4);
    kilnn_list shape = random_list((int)random_int(2, 4), 2, 4);
    kilnn_tensor x = random_f32(shape, DENSE, false), g = random_f32(shape, DENSE, false);
    ref_array src = values_of(&x), weights = values_of(&g);
    ref_array grad = ref_lrn_backward(&window, &src, &weights);
    int64_t at = random_int(0, src.count - 1);
    src.values[at] += 1e-6;
    ref_array above = ref_lrn(&window, &src);
    src.values[at] -= 2e-6;
    ref_array below = ref_lrn(&window, &src);
    double slope = 0;
    for (int64_t i = 0; i < src.count; i++)
        slope += (above.values[i] - below.values[i]) / 2e-6 * weights.values[i];
    assert_true(fabs(slope - grad.values[at]) < 1e-6);
}

static void reference_gradient_matches_differences(void) {
    for_each_seed(60, difference_problem);
}

static void saved_values_may_be_narrow(void) {
    const kilnn_list shape = KILNN_LIST(2, 19, 7);
    const kilnn_lrn_args args = {
        random_coded(KILNN_BF16, shape, DENSE), new_tensor(KILNN_F32, shape, DENSE), usual,
        new_tensor(KILNN_BF16, shape, DENSE), new_tensor(KILNN_F16, shape, CHANNELS_LAST)};
    const kilnn_lrn_backward_args back = {
        args.src, random_coded(KILNN_F16, shape, DENSE), args.dst, usual, args.factor, args.ratio};
    assert_ok(kilnn_lrn(&args));
    assert_ok(kilnn_lrn_backward(&back));
    ref_array src = values_of(&args.src), dst_grad = values_of(&back.dst_grad);
    ref_array expected = ref_lrn_backward(&usual, &src, &dst_grad);
    set_errors(&expected, 0x1p-8); // a factor is below 1, and has 8 bits
    assert_close(&back.src_grad, &expected);
}

static void even_windows_lean_as_asked(void) {
    kilnn_lrn_args args = {.src = f32_of(KILNN_LIST(1, 3), (const float[]){1, 2, 3}),
                           .dst = new_tensor(KILNN_F32, KILNN_LIST(1, 3), DENSE),
                           .window = {.size = 2, .alpha = 2, .beta = -1}};
    static const double results[3][3] = {{5, 26, 27}, {1, 10, 39}, {1, 8, 27}};
    for (int extra = 0; extra < 3; extra++) {
        args.window.extra = (kilnn_lrn_extra)extra;
        assert_ok(kilnn_lrn(&args));
        ref_array expected = ref_zeros(KILNN_LIST(1, 3));
        memcpy(expected.values, results[extra], sizeof results[extra]);
        set_errors(&expected, 1e-4);
        assert_close(&args.dst, &expected);
    }
}

static void extreme_values_stay_in_their_windows(void) {
    kilnn_lrn_args args = {.src = random_f32(KILNN_LIST(1, 200, 2), DENSE, false),
                           .dst = new_tensor(KILNN_F32, KILNN_LIST(1, 200, 2), DENSE),
                           .window = usual};
    for (int i = 0; i < 150; i++)
        *f32_at(&args.src, KILNN_LIST(0, i, 0)) = powf(1.33F, (float)i);
    *f32_at(&args.src, KILNN_LIST(0, 20, 1)) = NAN;
    *f32_at(&args.src, KILNN_LIST(0, 40, 1)) = INFINITY;
    assert_ok(kilnn_lrn(&args));
    ref_array src = values_of(&args.src), expected = ref_lrn(&usual, &src);
    assert_close(&args.dst, &expected);
}

static void huge_window_costs_no_more_than_the_tensor(void) {
    kilnn_lrn_window window = usual;
    window.size = INT64_MAX;
    window.alpha = 1e19F;
    check_both_directions(window, KILNN_LIST(2, 9, 3));
}

static void bad_arguments_are_named(void) {
    const kilnn_lrn_args good = {.src = random_f32(KILNN_LIST(2, 3), DENSE, false),
                                 .dst = new_tensor(KILNN_F32, KILNN_LIST(2, 3), DENSE),
                                 .window = usual};
    snapshot before = take_snapshot(&good.dst);
    kilnn_lrn_args args = good;
    args.window.size = 0;
    assert_invalid(kilnn_lrn(&args), "lrn", "size is 0");
    args = good;
    args.window.beta = NAN;
    assert_invalid(kilnn_lrn(&args), "beta", "finite");
    args = good;
    args.window.extra = (kilnn_lrn_extra)3;
    assert_invalid(kilnn_lrn(&args), "extra is 3");
    args = good;
    args.src.rank = 1;
    assert_invalid(kilnn_lrn(&args), "src", "(2)", "channels");
    args.src = good.dst;
    assert_invalid(kilnn_lrn(&args), "dst overlaps src");
    args = good;
    args.factor = new_tensor(KILNN_F32, KILNN_LIST(2, 3), DENSE);
    assert_invalid(kilnn_lrn(&args), "only factor", "ratio");
    args.ratio = new_tensor(KILNN_F32, KILNN_LIST(2, 4), DENSE);
    assert_invalid(kilnn_lrn(&args), "ratio", "(2,4)");
    args.ratio = args.factor;
    assert_invalid(kilnn_lrn(&args), "overlaps");
    kilnn_lrn_backward_args back = {.src = good.src, .src_grad = good.dst, .window = usual};
    assert_invalid(kilnn_lrn_backward(&back), "lrn_backward", "dst_grad");
    assert_matches(&before, "a refused call");
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(random_problems),
                                       TEST(reference_gradient_matches_differences),
                                       TEST(saved_values_may_be_narrow),
                                       TEST(even_windows_lean_as_asked),
                                       TEST(extreme_values_stay_in_their_windows),
                                       TEST(huge_window_costs_no_more_than_the_tensor),
                                       TEST(bad_arguments_are_named)};
    return RUN_KERNEL_TESTS(tests);
}
