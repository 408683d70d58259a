// The elementwise operations on cases worked out by hand, and with bad arguments.
#include "support/testing.h"

static void a_bf16_sum_of_4096_ones_is_4096(void) {
    kilnn_tensor *terms = zeroed_memory(4096 * sizeof *terms);
    for (int i = 0; i < 4096; i++)
        terms[i] = i ? terms[0] : *one_value(KILNN_BF16, 1);
    const kilnn_weighted_sum_args args = {terms, 4096, NULL,
                                          new_tensor(KILNN_BF16, KILNN_EMPTY_LIST, DENSE)};
    assert_ok(kilnn_weighted_sum(&args));
    assert_values(&args.dst, 4096);
}

static void bytes_saturate_and_compare(void) {
    const int8_t a[] = {100, -100, 3}, b[] = {100, -100, -4};
    kilnn_binary_args args = {KILNN_ADD,
                              kilnn_dense(a, KILNN_S8, KILNN_LIST(3)),
                              kilnn_dense(b, KILNN_S8, KILNN_LIST(3)),
                              new_tensor(KILNN_S8, KILNN_LIST(3), DENSE),
                              {0}};
    assert_ok(kilnn_binary(&args));
    assert_values(&args.dst, 127, -128, -1);
    args.dst.type = KILNN_BOOL;
    assert_unsupported(kilnn_binary(&args), "dst", "bool", "bf16");
    args.function = KILNN_GREATER;
    assert_ok(kilnn_binary(&args));
    assert_values(&args.dst, 0, 0, 1);
}

static void a_predicate_of_wide_integers_is_exact_in_any_dst(void) {
    const int32_t a[] = {16777217, 5}, b[] = {16777216, 5};
    kilnn_binary_args args = {KILNN_EQUAL,
                              kilnn_dense(a, KILNN_S32, KILNN_LIST(2)),
                              kilnn_dense(b, KILNN_S32, KILNN_LIST(2)),
                              {0},
                              {0}};
    for (int type = KILNN_F32; type <= KILNN_BOOL; type++) {
        args.dst = new_tensor((kilnn_type)type, KILNN_LIST(2), ANY_OUTPUT);
        assert_ok(kilnn_binary(&args));
        assert_values(&args.dst, 0, 1);
    }
}

static void operations_that_keep_bits_refuse_scales(void) {
    const kilnn_list shape = KILNN_LIST(2, 2);
    const kilnn_tensor scaled = random_coded(KILNN_U8, shape, DENSE),
                       plain = new_tensor(KILNN_U8, shape, DENSE);
    const kilnn_tensor indices = new_tensor(KILNN_S32, KILNN_LIST(2), DENSE);
    assert_unsupported(kilnn_fill(&(kilnn_fill_args){.dst = scaled}), "dst.scale");
    for (int i = 0; i < 2; i++) {
        const kilnn_tensor src = i ? plain : scaled, dst = i ? scaled : plain;
        const char *name = i ? "dst.scale" : "src.scale";
        assert_unsupported(kilnn_pad(&(kilnn_pad_args){.src = src, .dst = dst}), name);
        assert_unsupported(kilnn_gather(&(kilnn_gather_args){src, indices, dst, 0}), name);
        assert_unsupported(kilnn_shuffle(&(kilnn_shuffle_args){src, dst, {0}, 1}), name);
        assert_unsupported(
            kilnn_sequence_mask(&(kilnn_sequence_mask_args){src, indices, dst, 1, 0, {0, 0}}),
            name);
    }
}

static void a_long_sum_for_a_slope_stays_accurate(void) {
    const float values[] = {-0.1F, 1};
    const kilnn_list shape = KILNN_LIST(30000000), still = KILNN_LIST(0);
    kilnn_prelu_backward_args args = {.src = kilnn_strided(values, KILNN_F32, shape, still),
                                      .weights = f32_of(KILNN_LIST(1), values),
                                      .dst_grad =
                                          kilnn_strided(values + 1, KILNN_F32, shape, still),
                                      .weights_grad = new_tensor(KILNN_F32, KILNN_LIST(1), DENSE)};
    assert_ok(kilnn_prelu_backward(&args));
    assert_true(fabs(*(float *)args.weights_grad.data / -3e6 - 1) < 1e-6);
}

static void a_clamp_passes_the_gradient_at_the_bounds_named(void) {
    const kilnn_list shape = KILNN_LIST(5);
    kilnn_unary_backward_args args = {.function = KILNN_CLAMP,
                                      .beta = 6,
                                      .src = f32_of(shape, (float[]){-1e-45F, 0, 3, 6, 7}),
                                      .dst_grad = f32_of(shape, (float[]){INFINITY, 2, 3, 4, NAN}),
                                      .src_grad = new_tensor(KILNN_F32, shape, DENSE)};
    assert_ok(kilnn_unary_backward(&args));
    assert_values(&args.src_grad, 0, 0, 3, 0, 0);
    args.passes_at_beta = true;
    assert_ok(kilnn_unary_backward(&args));
    assert_values(&args.src_grad, 0, 0, 3, 4, 0);
    args.passes_at_alpha = true;
    assert_ok(kilnn_unary_backward(&args));
    assert_values(&args.src_grad, 0, 2, 3, 4, 0);
    args.src = f32_of(shape, (float[]){-INFINITY, -1, 0, 1, INFINITY});
    args.alpha = -INFINITY;
    args.beta = INFINITY;
    assert_ok(kilnn_unary_backward(&args));
    assert_values(&args.src_grad, INFINITY, 2, 3, 4, NAN);
}

static void narrow_integers_wrap(void) {
    const int32_t a[] = {INT32_MAX, INT32_MIN}, b[] = {2, -1};
    kilnn_binary_args args = {.function = KILNN_MULTIPLY,
                              .a = kilnn_dense(a, KILNN_S32, KILNN_LIST(2)),
                              .b = kilnn_dense(b, KILNN_S32, KILNN_LIST(2)),
                              .dst = new_tensor(KILNN_S32, KILNN_LIST(2), DENSE)};
    assert_ok(kilnn_binary(&args));
    assert_values(&args.dst, -2, INT32_MIN);
}

static void bad_arguments_are_named(void) {
    const kilnn_tensor x = random_f32(KILNN_LIST(2, 3), DENSE, false),
                       odd = random_f32(KILNN_LIST(4), DENSE, false);
    const kilnn_tensor y = new_tensor(KILNN_F32, KILNN_LIST(2, 3), DENSE),
                       whole = new_tensor(KILNN_S32, KILNN_LIST(2, 3), DENSE);
    const kilnn_tensor shifted = kilnn_dense((float *)y.data + 1, KILNN_F32, KILNN_LIST(3)),
                       terms[] = {x, odd};
    assert_invalid(kilnn_unary(NULL), "unary", "null");
    assert_invalid(kilnn_unary(&(kilnn_unary_args){.src = x, .dst = y}), "function 0");
    assert_invalid(kilnn_unary(&(kilnn_unary_args){KILNN_CLAMP, 2, 1, x, y}), "[2, 1]");
    assert_invalid(kilnn_unary(&(kilnn_unary_args){KILNN_SOFTPLUS, 0, 0, x, y}), "alpha");
    assert_invalid(kilnn_unary(&(kilnn_unary_args){KILNN_EXP, 0, 0, odd, y}), "dst", "(4)");
    assert_unsupported(kilnn_unary(&(kilnn_unary_args){KILNN_EXP, 0, 0, whole, whole}), "s32",
                       "f32");
    const kilnn_tensor wide = new_tensor(KILNN_S64, KILNN_LIST(2, 3), DENSE);
    assert_unsupported(kilnn_unary(&(kilnn_unary_args){KILNN_ABS, 0, 0, x, wide}), "s64", "f32");
    assert_invalid(kilnn_unary_backward(&(kilnn_unary_backward_args){
                       .function = KILNN_GELU, .dst = x, .dst_grad = x, .src_grad = y}),
                   "give src");
    assert_invalid(kilnn_unary_backward(&(kilnn_unary_backward_args){
                       .function = KILNN_EXP, .dst_grad = x, .src_grad = y}),
                   "missing");
    assert_invalid(kilnn_binary(&(kilnn_binary_args){KILNN_ADD, x, odd, y, {0}}), "b has shape (4)",
                   "(2,3)");
    assert_invalid(kilnn_binary(&(kilnn_binary_args){KILNN_ADD, x, shifted, y, {0}}), "overlaps b");
    const kilnn_binary_args fused = {KILNN_ADD, whole, whole, whole, KILNN_POST(kilnn_post_relu())};
    assert_unsupported(kilnn_binary(&fused), "post", "s32");
    assert_unsupported(kilnn_select(&(kilnn_select_args){x, x, x, y}), "condition", "bool");
    assert_invalid(kilnn_weighted_sum(&(kilnn_weighted_sum_args){terms, 0, NULL, y}), "count is 0");
    assert_invalid(kilnn_weighted_sum(&(kilnn_weighted_sum_args){terms, 2, NULL, y}), "src[1]",
                   "(4)");
    assert_invalid(kilnn_prelu(&(kilnn_prelu_args){x, odd, y}), "weights", "(4)");
    assert_invalid(kilnn_prelu_backward(&(kilnn_prelu_backward_args){x, x, x, y, odd}),
                   "weights_grad");
    assert_true(is_poison(y.data, span_of(&y).bytes));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_bf16_sum_of_4096_ones_is_4096),
        TEST(bytes_saturate_and_compare),
        TEST(a_predicate_of_wide_integers_is_exact_in_any_dst),
        TEST(operations_that_keep_bits_refuse_scales),
        TEST(a_long_sum_for_a_slope_stays_accurate),
        TEST(a_clamp_passes_the_gradient_at_the_bounds_named),
        TEST(narrow_integers_wrap),
        TEST(bad_arguments_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
