// Functions and paddings by name.
#include "support/testing.h"

static void names_give_functions_and_their_defaults(void) {
    kilnn_post_step step;
    assert_ok(kilnn_post_named("relu6", NULL, 0, &step));
    assert_true(step.kind == KILNN_POST_UNARY && step.function == KILNN_CLAMP);
    assert_true(step.alpha == 0 && step.beta == 6);
    assert_ok(kilnn_post_named("hardtanh", (float[]){-3}, 1, &step));
    assert_true(step.alpha == -3 && step.beta == 1);
    assert_ok(kilnn_post_named("clamp", (float[]){2, 5}, 2, &step));
    assert_true(step.alpha == 2 && step.beta == 5);
    assert_ok(kilnn_post_named("xor", NULL, 0, &step));
    assert_true(step.kind == KILNN_POST_BINARY && step.function == KILNN_XOR && !step.operand);
}

static void pow_takes_its_exponent(void) {
    kilnn_post_step step;
    assert_ok(kilnn_post_named("pow", (float[]){3}, 1, &step));
    assert_true(step.function == KILNN_SCALED_POWER && step.alpha == 1 && step.beta == 3);
    assert_invalid(kilnn_post_named("pow", (float[]){1, 3}, 2, &step), "2 parameters", "takes 1");
}

static void zero_parameters_are_refused_in_a_struct_but_taken_when_passed(void) {
    static const struct {
        kilnn_unary_function function;
        float of_minus_two, of_three;
    } cases[] = {{KILNN_SWISH, -1, 1.5F}, {KILNN_ELU, 0, 3},        {KILNN_HARD_SIGMOID, 0, 0},
                 {KILNN_SELU, 0, 0},      {KILNN_HARD_SWISH, 0, 0}, {KILNN_SCALED_POWER, 0, 0}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        float x[] = {-2, 3};
        const kilnn_tensor both = kilnn_dense(x, KILNN_F32, KILNN_LIST(2));
        assert_invalid(kilnn_unary(&(kilnn_unary_args){cases[i].function, 0, 0, both, both}),
                       "parameters at 0", "usually");
        const kilnn_post_step step = kilnn_post_unary(cases[i].function, 0, 0);
        assert_ok(kilnn_unary(&(kilnn_unary_args){(kilnn_unary_function)step.function, step.alpha,
                                                  step.beta, both, both}));
        assert_true(x[0] == cases[i].of_minus_two && x[1] == cases[i].of_three);
    }
}

static void wrong_names_and_parameters_are_refused(void) {
    kilnn_post_step step;
    kilnn_list padding;
    assert_invalid(kilnn_post_named("ReLU", NULL, 0, &step), "\"ReLU\"", "\"relu\"");
    assert_invalid(kilnn_post_named("", NULL, 0, &step), "\"\"");
    assert_invalid(kilnn_post_named("gelu", (float[]){1}, 1, &step), "1 parameter", "takes 0");
    assert_invalid(kilnn_post_named("elu", NULL, 1, &step), "parameters");
    assert_invalid(kilnn_padding_named("full", &padding), "\"full\"", "\"same\"");
}

static kilnn_list padding_named(const char *name) {
    kilnn_list padding;
    assert_ok(kilnn_padding_named(name, &padding));
    return padding;
}

static kilnn_tensor row(int64_t length) {
    return new_tensor(KILNN_F32, KILNN_LIST(1, 1, length), DENSE);
}

static void same_padding_puts_the_odd_element_at_either_end(void) {
    kilnn_conv_args conv = {.src = f32_of(KILNN_LIST(1, 1, 3), (float[]){1, 2, 3}),
                            .weights = f32_of(KILNN_LIST(1, 1, 2), (float[]){10, 1}),
                            .dst = row(3),
                            .padding = padding_named("same")};
    assert_ok(kilnn_conv(&conv));
    assert_values(&conv.dst, 12, 23, 30);
    conv.padding = padding_named("SAME_LOWER");
    assert_ok(kilnn_conv(&conv));
    assert_values(&conv.dst, 1, 12, 23);
    conv.padding = padding_named("valid");
    conv.dst = row(2);
    assert_ok(kilnn_conv(&conv));
    assert_values(&conv.dst, 12, 23);
}

static void same_padding_rounds_a_strided_output_up(void) {
    kilnn_pool_args pool = {.kind = KILNN_POOL_AVERAGE,
                            .src = f32_of(KILNN_LIST(1, 1, 5), (float[]){2, 4, 6, 8, 10}),
                            .dst = row(3),
                            .kernel = KILNN_LIST(2),
                            .padding = KILNN_LIST(KILNN_SAME_UPPER)};
    assert_ok(kilnn_pool(&pool));
    assert_values(&pool.dst, 3, 7, 10);
    pool.padding = KILNN_LIST(KILNN_SAME_LOWER);
    assert_ok(kilnn_pool(&pool));
    assert_values(&pool.dst, 2, 5, 9);
}

static void same_padding_multiplies_a_transposed_size_by_the_stride(void) {
    kilnn_conv_args conv = {.src = f32_of(KILNN_LIST(1, 1, 2), (float[]){1, 10}),
                            .weights = f32_of(KILNN_LIST(1, 1, 3), (float[]){1, 2, 3}),
                            .dst = row(4),
                            .stride = KILNN_LIST(2),
                            .padding = KILNN_LIST(KILNN_SAME_UPPER),
                            .transposed = true};
    assert_ok(kilnn_conv(&conv));
    assert_values(&conv.dst, 1, 2, 13, 20);
    conv.padding = KILNN_LIST(KILNN_SAME_LOWER);
    assert_ok(kilnn_conv(&conv));
    assert_values(&conv.dst, 2, 13, 20, 30);
    conv.stride = KILNN_LIST(4);
    conv.dst = row(8);
    assert_ok(kilnn_conv(&conv));
    assert_values(&conv.dst, 1, 2, 3, 0, 10, 20, 30, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(names_give_functions_and_their_defaults),
        TEST(pow_takes_its_exponent),
        TEST(zero_parameters_are_refused_in_a_struct_but_taken_when_passed),
        TEST(wrong_names_and_parameters_are_refused),
        TEST(same_padding_puts_the_odd_element_at_either_end),
        TEST(same_padding_rounds_a_strided_output_up),
        TEST(same_padding_multiplies_a_transposed_size_by_the_stride),
    };
    return RUN_TESTS(tests);
}
