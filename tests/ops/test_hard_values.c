// Strides and values that are easy to get wrong, in the operations that most often meet them.
#include "support/conv_problem.h"
#include "support/norm_problem.h"
#include "support/testing.h"

static kilnn_tensor applied(kilnn_unary_function function, kilnn_tensor src) {
    const kilnn_unary_args args = {function, .src = src,
                                   .dst = new_tensor(KILNN_F32, shape_of(&src), DENSE)};
    assert_ok(kilnn_unary(&args));
    return args.dst;
}

static void a_nan_passes_relu(void) {
    const kilnn_tensor y = applied(KILNN_RELU, f32_of(KILNN_LIST(3), (float[]){1, NAN, -1}));
    assert_values(&y, 1, NAN, 0);
}

static void gelu_has_its_limits_at_the_extremes(void) {
    const kilnn_tensor x = f32_of(KILNN_LIST(2), (float[]){INFINITY, -1e30F});
    const kilnn_tensor exact = applied(KILNN_GELU, x), rough = applied(KILNN_GELU_TANH, x);
    assert_values(&exact, INFINITY, 0);
    assert_values(&rough, INFINITY, 0);
}

static void arbitrary_negative_and_zero_strides_are_as_a_dense_copy(void) {
    kilnn_conv_args args = make_conv(&(conv_problem){
        .batch = 2, .in = 3, .out = 4, .size = KILNN_LIST(1, 9), .kernel = KILNN_LIST(1, 3)});
    args.src = kilnn_strided(f32_at(&args.src, KILNN_LIST(0, 0, 0, 8)), KILNN_F32,
                             shape_of(&args.src), KILNN_LIST(0, 9, 123456789, -1));
    check_conv_args(&args, args.weights, false);
    const kilnn_tensor copy = applied(KILNN_NEGATE, applied(KILNN_NEGATE, args.src));
    assert_same_bits(&copy, &args.src);
}

static void norms_keep_their_digits_under_a_large_mean(void) {
    for (kilnn_norm_kind kind = KILNN_NORM_BATCH; kind <= KILNN_NORM_RMS; kind++) {
        norm_problem p = random_norm(kind, KILNN_LIST(4, 6, 64), ALL_F32);
        fill_uniform(&p.args.src, 1e4 - 1, 1e4 + 1);
        update_reference(&p);
        p.args.dst = new_tensor(KILNN_F32, shape_of(&p.args.src), DENSE);
        assert_ok(kilnn_norm(&p.args));
        ref_array expected = ref_norm_forward(&p.reference);
        set_errors(&expected, 3e-5 * largest_magnitude(&expected));
        assert_close(&p.args.dst, &expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_nan_passes_relu), TEST(gelu_has_its_limits_at_the_extremes),
        TEST(arbitrary_negative_and_zero_strides_are_as_a_dense_copy),
        TEST(norms_keep_their_digits_under_a_large_mean)};
    return RUN_KERNEL_TESTS(tests);
}
