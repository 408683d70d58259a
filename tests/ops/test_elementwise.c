// The elementwise operations in every layout and type. test_functions.c has their accuracy.
#include "reference/elementwise.h"
#include "reference/functions.h"
#include "support/testing.h"

DEFINE_RUN(unary)
DEFINE_RUN(unary_backward)
DEFINE_RUN(binary)
DEFINE_RUN(select)
DEFINE_RUN(weighted_sum)
DEFINE_RUN(prelu)
DEFINE_RUN(prelu_backward)

// Usually small; sometimes many tiles, with long and short axes anywhere.
static kilnn_list random_shape(void) {
    kilnn_list shape = random_shape_of_rank(0, 5, 15, 4);
    const int64_t most = one_in(5) ? 40000 : 1500;
    for (int i = 0; i < 3 && shape.count; i++) {
        const int64_t room = most / (ref_count(shape) + 1) + 1;
        stretch_an_axis(&shape, random_int(1, i < 2 && room > 40 ? 40 : room));
    }
    note_list("shape", shape);
    return shape;
}

static kilnn_type random_type(void) {
    const kilnn_type types[] = {KILNN_F32, KILNN_S32, KILNN_S64, KILNN_BOOL};
    return types[random_int(0, 3)];
}

static kilnn_tensor random_input(kilnn_type type, kilnn_list shape) {
    kilnn_tensor tensor = new_tensor(type, shape, one_in(3) ? DENSE : ANY_INPUT);
    fill_integers(&tensor, type == KILNN_BOOL ? 0 : -4, type == KILNN_BOOL ? 1 : 4);
    note_tensor("input", &tensor);
    return tensor;
}

// Now and then the output is one of the inputs.
static kilnn_tensor random_output(kilnn_type type, kilnn_list shape, kilnn_tensor *input) {
    kilnn_tensor tensor = new_tensor(type, shape, one_in(3) ? DENSE : ANY_OUTPUT);
    note_tensor("output", &tensor);
    if (input && input->type == type && one_in(4)) {
        note(" in place");
        fill_integers(&tensor, type == KILNN_BOOL ? 0 : -4, 1);
        *input = tensor;
    }
    return tensor;
}

static double as_type(kilnn_type type, double value) {
    return type == KILNN_BOOL ? value != 0 : (double)(float)value;
}

static void unary_problem(void) {
    const kilnn_list shape = random_shape();
    const kilnn_type type = one_in(2) ? KILNN_F32 : random_type();
    const int first = type == KILNN_F32 ? KILNN_RELU : KILNN_SQUARE;
    const ref_function f = {(kilnn_unary_function)random_int(first, KILNN_IS_INFINITE), 0.25, 2};
    kilnn_unary_args args = {f.code, 0.25F, 2, random_input(type, shape), {0}};
    const kilnn_type float_result = f.code >= KILNN_NOT && one_in(2) ? KILNN_BOOL : KILNN_F32;
    args.dst = random_output(type == KILNN_F32 ? float_result : random_type(), shape, &args.src);
    ref_array expected = values_of(&args.src);
    for (int64_t i = 0; i < expected.count; i++) {
        expected.values[i] = as_type(args.dst.type, ref_unary_value(f, expected.values[i]));
        expected.errors[i] = 2 * ref_unary_bound(f, expected.values[i]);
    }
    run_unary(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void unary_backward_problem(void) {
    const kilnn_list shape = random_shape();
    const ref_function f = {(kilnn_unary_function)random_int(KILNN_RELU, KILNN_EXP), 0.25, 2};
    kilnn_unary_backward_args args = {.function = f.code, .alpha = 0.25F, .beta = 2};
    args.src = random_input(KILNN_F32, shape);
    args.dst_grad = random_input(KILNN_F32, shape);
    args.src_grad = random_output(KILNN_F32, shape, one_in(2) ? &args.src : &args.dst_grad);
    ref_array x = values_of(&args.src), expected = values_of(&args.dst_grad);
    for (int64_t i = 0; i < x.count; i++) {
        const double slope = ref_unary_slope(f, x.values[i]);
        expected.errors[i] = ref_slope_bound(slope) * fabs(expected.values[i]);
        expected.values[i] *= slope;
    }
    run_unary_backward(&args, &args.src_grad, 1);
    assert_close(&args.src_grad, &expected);
}

static void expect_binary(ref_array *a, const ref_array *b, const kilnn_binary_args *args) {
    const bool is_integer =
        args->a.type != KILNN_F32 && args->b.type != KILNN_F32 && args->dst.type != KILNN_F32;
    for (int64_t i = 0; i < a->count; i++) {
        const double x = a->values[i], y = b->values[i];
        a->values[i] =
            as_type(args->dst.type,
                    is_integer ? (double)ref_binary_integer(args->function, (int64_t)x, (int64_t)y)
                               : ref_binary_value(args->function, x, y));
        a->errors[i] = is_integer ? 0 : 2 * ref_binary_bound(args->function, a->values[i]);
    }
}

static void binary_problem(void) {
    const kilnn_list most = random_shape();
    const bool has_tail = one_in(3), is_mixed = !has_tail && one_in(2);
    kilnn_binary_args args = {.function = (kilnn_binary_function)random_int(
                                  KILNN_ADD, has_tail ? KILNN_SUBTRACT : KILNN_XOR)};
    const kilnn_list a_shape = one_in(2) ? most : random_broadcastable(most);
    args.a = random_input(is_mixed ? random_type() : KILNN_F32, a_shape);
    const kilnn_list b_shape = one_in(3) ? most : random_broadcastable(most);
    args.b = random_input(is_mixed ? random_type() : KILNN_F32, b_shape);
    kilnn_list shape;
    assert_ok(kilnn_binary_shape(&args, &shape));
    assert_list_equal(shape, ref_broadcast_shape(shape_of(&args.a), shape_of(&args.b)));
    kilnn_type type = args.function >= KILNN_EQUAL && one_in(2) ? KILNN_BOOL : KILNN_F32;
    type = args.a.type != KILNN_F32 && args.b.type != KILNN_F32 ? random_type() : type;
    args.dst = random_output(type, shape, one_in(2) ? &args.a : &args.b);
    if (has_tail)
        args.post = random_tail(&args.dst);
    ref_array expected = broadcast_values(&args.a, shape), b = broadcast_values(&args.b, shape);
    expect_binary(&expected, &b, &args);
    for (int64_t i = 0; has_tail && i < expected.count; i++)
        expected.errors[i] += 1e-6;
    expect_tail(&expected, &args.post, &args.dst);
    run_binary(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void select_problem(void) {
    const kilnn_list most = random_shape();
    const kilnn_type type = random_type();
    kilnn_select_args args = {0};
    const kilnn_list condition_shape = random_broadcastable(most);
    args.condition = random_input(one_in(2) ? KILNN_BOOL : KILNN_S8, condition_shape);
    args.a = random_input(type, random_broadcastable(most));
    args.b = random_input(type, random_broadcastable(most));
    kilnn_list shape;
    assert_ok(kilnn_select_shape(&args, &shape));
    args.dst = random_output(type, shape, &args.b);
    const ref_array condition = broadcast_values(&args.condition, shape),
                    a = broadcast_values(&args.a, shape);
    ref_array expected = broadcast_values(&args.b, shape);
    for (int64_t i = 0; i < a.count; i++)
        if (condition.values[i] != 0)
            expected.values[i] = a.values[i];
    run_select(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void sum_problem(void) {
    const kilnn_list shape = random_shape();
    kilnn_tensor terms[12];
    float scales[COUNT_OF(terms)];
    kilnn_weighted_sum_args args = {.src_count =
                                        (int32_t)random_int(1, one_in(4) ? COUNT_OF(terms) : 3),
                                    .src = terms,
                                    .scales = one_in(3) ? NULL : scales};
    for (int t = 0; t < args.src_count; t++) {
        terms[t] =
            random_input(KILNN_F32, t == args.src_count / 2 ? shape : random_broadcastable(shape));
        scales[t] = args.scales ? (float)random_int(-8, 8) / 4 : 1;
    }
    args.dst = random_output(KILNN_F32, shape, &terms[random_int(0, args.src_count - 1)]);
    ref_array expected = ref_zeros(shape);
    for (int t = 0; t < args.src_count; t++) {
        const ref_array term = broadcast_values(&terms[t], shape);
        for (int64_t i = 0; i < term.count; i++)
            expected.values[i] += scales[t] * term.values[i];
    }
    run_weighted_sum(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void prelu_problem(void) {
    const kilnn_list shape = random_shape();
    kilnn_prelu_args args = {.src = random_input(KILNN_F32, shape)};
    args.weights = random_input(KILNN_F32, random_broadcastable(shape));
    args.dst = random_output(KILNN_F32, shape, &args.src);
    ref_array expected = values_of(&args.src), weights = values_of(&args.weights);
    ref_binary(&expected, KILNN_PRELU, &weights);
    run_prelu(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

// PReLU is linear in its slope, and in src on the left of 0, so these differences are exact.
static void expect_prelu_gradients(const kilnn_prelu_backward_args *args, ref_array *src_grad,
                                   ref_array *weights_grad) {
    const ref_array src = values_of(&args->src), weights = values_of(&args->weights);
    *src_grad = values_of(&args->dst_grad);
    *weights_grad = ref_zeros(weights.shape);
    for (int64_t i = 0; i < src.count; i++) {
        const int64_t j = ref_broadcast_index(weights.shape, src.shape, i);
        const double x = src.values[i], w = weights.values[j],
                     y = ref_binary_value(KILNN_PRELU, x, w);
        weights_grad->values[j] +=
            src_grad->values[i] * (ref_binary_value(KILNN_PRELU, x, w + 1) - y);
        src_grad->values[i] *= 2 * (y - ref_binary_value(KILNN_PRELU, x - 0.5, w));
    }
}

static void prelu_backward_problem(void) {
    const kilnn_list shape = random_shape();
    kilnn_prelu_backward_args args = {.src = random_input(KILNN_F32, shape)};
    args.weights = random_input(KILNN_F32, random_broadcastable(shape));
    args.dst_grad = random_input(KILNN_F32, shape);
    kilnn_tensor outputs[2];
    int count = 0;
    if (!one_in(4))
        outputs[count++] = args.src_grad =
            random_output(KILNN_F32, shape, one_in(2) ? &args.src : &args.dst_grad);
    if (!count || !one_in(4))
        outputs[count++] = args.weights_grad =
            random_output(KILNN_F32, shape_of(&args.weights), NULL);
    ref_array src_grad, weights_grad;
    expect_prelu_gradients(&args, &src_grad, &weights_grad);
    run_prelu_backward(&args, outputs, count);
    if (args.src_grad.type)
        assert_close(&args.src_grad, &src_grad);
    if (args.weights_grad.type)
        assert_close(&args.weights_grad, &weights_grad);
}

#define DEFINE_RANDOM_TEST(name, count)              \
    static void name##_matches_the_reference(void) { \
        for_each_seed(count, name##_problem);        \
        assert_reached("direct");                    \
        assert_reached("staged");                    \
        assert_reached("transposed");                \
    }
DEFINE_RANDOM_TEST(unary, 120)
DEFINE_RANDOM_TEST(unary_backward, 80)
DEFINE_RANDOM_TEST(binary, 300)
DEFINE_RANDOM_TEST(sum, 80)
DEFINE_RANDOM_TEST(prelu, 80)
DEFINE_RANDOM_TEST(prelu_backward, 250)

static void select_matches_the_reference(void) {
    for_each_seed(120, select_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(unary_matches_the_reference),
        TEST(unary_backward_matches_the_reference),
        TEST(binary_matches_the_reference),
        TEST(select_matches_the_reference),
        TEST(sum_matches_the_reference),
        TEST(prelu_matches_the_reference),
        TEST(prelu_backward_matches_the_reference),
    };
    return RUN_KERNEL_TESTS(tests);
}
