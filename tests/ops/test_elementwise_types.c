// The elementwise operations and concat on narrow types, with scales and zero points.
#include "reference/arrange.h"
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
DEFINE_RUN(concat)

// Of the few f32 steps between values within about 1.
#define ROUNDING 1e-6

// What half the problems give all their tensors, as networks do.
static kilnn_type usual_type;
static bool is_dense;

static kilnn_list start_problem(bool only_floats) {
    usual_type = one_in(2)     ? KILNN_NO_TYPE
                 : only_floats ? random_float_type()
                               : random_float_or_byte_type();
    is_dense = one_in(2);
    kilnn_list shape = random_list((int)random_int(1, 4), 1, 5);
    for (int i = 0; i < 2; i++)
        stretch_an_axis(&shape, random_int(1, i && one_in(5) ? 20000 / ref_count(shape) + 1 : 12));
    return shape;
}

static kilnn_tensor random_tensor(kilnn_list shape, layout order, bool only_floats) {
    kilnn_type type =
        only_floats ? random_float_type() : (kilnn_type)random_int(KILNN_F32, KILNN_S32);
    type = usual_type ? usual_type : type;
    kilnn_tensor tensor = new_coded(type, shape, is_dense ? DENSE : order, 1);
    if (type == KILNN_S16 || type == KILNN_S32 || (!only_floats && !tensor.scale && one_in(8)))
        tensor.scale = one_value(KILNN_F32, random_real(1e-3, 1e-2));
    note_tensor("tensor", &tensor);
    return tensor;
}

static kilnn_tensor random_input(kilnn_list shape, bool only_floats) {
    const kilnn_tensor tensor = random_tensor(shape, ANY_INPUT, only_floats);
    fill_uniform(&tensor, -1, 1);
    return tensor;
}

// Now and then an input of the same width lies in its place.
static kilnn_tensor random_output(kilnn_list shape, kilnn_tensor *input, bool only_floats) {
    const kilnn_tensor tensor = random_tensor(shape, ANY_OUTPUT, only_floats);
    if (input && kilnn_type_bits(input->type) == kilnn_type_bits(tensor.type) && one_in(4)) {
        note(" in place");
        const kilnn_tensor own = *input;
        *input = tensor;
        input->type = own.type;
        input->scale = own.scale;
        input->zero_point = own.zero_point;
        fill_uniform(input, -1, 1);
    }
    return tensor;
}

static void unary_problem(void) {
    const kilnn_list shape = start_problem(false);
    const ref_function f = {
        (kilnn_unary_function)random_int(KILNN_RELU, one_in(2) ? KILNN_AFFINE : KILNN_EXP), 0.25,
        0.75};
    kilnn_unary_args args = {f.code, 0.25F, 0.75F, random_input(shape, false), {0}};
    args.dst = random_output(shape, &args.src, false);
    ref_array expected = broadcast_values(&args.src, shape);
    for (int64_t i = 0; i < expected.count; i++) {
        expected.values[i] = ref_unary_value(f, expected.values[i]);
        expected.errors[i] = ROUNDING + ref_unary_bound(f, expected.values[i]);
    }
    run_unary(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void unary_backward_problem(void) {
    const kilnn_list shape = start_problem(true);
    const kilnn_unary_function code =
        one_in(2) ? KILNN_RELU : (kilnn_unary_function)random_int(KILNN_RELU, KILNN_SELU);
    const bool lacks_alpha = one_in(2) && code != KILNN_SWISH && code != KILNN_ELU;
    const ref_function f = {code, lacks_alpha ? 0 : 0.25, 2};
    kilnn_unary_backward_args args = {.function = f.code, .alpha = (float)f.alpha, .beta = 2};
    args.src = random_input(shape, true);
    args.dst_grad = random_input(shape, true);
    args.src_grad = random_output(shape, &args.dst_grad, true);
    ref_array x = values_of(&args.src), expected = values_of(&args.dst_grad);
    for (int64_t i = 0; i < x.count; i++) {
        const double slope = ref_unary_slope(f, x.values[i]);
        expected.errors[i] = ref_slope_bound(slope) * fabs(expected.values[i]);
        expected.values[i] *= slope;
    }
    run_unary_backward(&args, &args.src_grad, 1);
    assert_close(&args.src_grad, &expected);
}

static void binary_problem(void) {
    const kilnn_list shape = start_problem(false);
    kilnn_binary_args args = {.function =
                                  (kilnn_binary_function)random_int(KILNN_ADD, KILNN_SUBTRACT)};
    const bool swaps = one_in(3), has_tail = one_in(3);
    *(swaps ? &args.b : &args.a) = random_input(shape, false);
    *(swaps ? &args.a : &args.b) =
        random_input(one_in(2) ? shape : random_broadcastable(shape), false);
    args.dst = random_output(shape, has_tail ? NULL : &args.a, false);
    if (has_tail)
        args.post = one_in(3) ? KILNN_POST(kilnn_post_relu()) : random_tail(&args.dst);
    ref_array expected = broadcast_values(&args.a, shape), b = broadcast_values(&args.b, shape);
    ref_binary(&expected, args.function, &b);
    set_errors(&expected, ROUNDING);
    expect_tail(&expected, &args.post, &args.dst);
    run_binary(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void select_problem(void) {
    const kilnn_list shape = start_problem(false);
    kilnn_select_args args = {.condition =
                                  new_tensor(KILNN_BOOL, random_broadcastable(shape), ANY_INPUT)};
    fill_bits(&args.condition);
    args.a = random_input(random_broadcastable(shape), false);
    args.b = random_input(shape, false);
    args.dst = random_output(shape, &args.b, false);
    const ref_array condition = broadcast_values(&args.condition, shape),
                    a = broadcast_values(&args.a, shape);
    ref_array expected = broadcast_values(&args.b, shape);
    for (int64_t i = 0; i < a.count; i++)
        if (condition.values[i] != 0)
            expected.values[i] = a.values[i];
    set_errors(&expected, ROUNDING);
    run_select(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void sum_problem(void) {
    const kilnn_list shape = start_problem(false);
    kilnn_tensor terms[9];
    float scales[COUNT_OF(terms)];
    kilnn_weighted_sum_args args = {
        terms, (int32_t)random_int(1, one_in(4) ? COUNT_OF(terms) : 3), scales, {0}};
    for (int t = 0; t < args.src_count; t++) {
        terms[t] = random_input(t && one_in(2) ? random_broadcastable(shape) : shape, false);
        scales[t] = (float)random_real(-1, 1);
    }
    args.dst = random_output(shape, &terms[random_int(0, args.src_count - 1)], false);
    ref_array expected = ref_zeros(shape);
    for (int t = 0; t < args.src_count; t++) {
        const ref_array term = broadcast_values(&terms[t], shape);
        for (int64_t i = 0; i < term.count; i++)
            expected.values[i] += scales[t] * term.values[i];
    }
    set_errors(&expected, ROUNDING * args.src_count);
    run_weighted_sum(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void prelu_problem(void) {
    const kilnn_list shape = start_problem(false);
    kilnn_prelu_args args = {.src = random_input(shape, false)};
    args.weights = random_input(random_broadcastable(shape), false);
    args.dst = random_output(shape, &args.src, false);
    ref_array expected = values_of(&args.src), weights = values_of(&args.weights);
    ref_binary(&expected, KILNN_PRELU, &weights);
    set_errors(&expected, ROUNDING);
    run_prelu(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void prelu_backward_problem(void) {
    const kilnn_list shape = start_problem(true);
    kilnn_prelu_backward_args args = {.src = random_input(shape, true)};
    args.weights = random_input(random_broadcastable(shape), true);
    args.dst_grad = random_input(shape, true);
    args.src_grad = random_output(shape, NULL, true);
    args.weights_grad = random_output(shape_of(&args.weights), NULL, true);
    const ref_array x = values_of(&args.src), slopes = values_of(&args.weights);
    ref_array src_grad = broadcast_values(&args.dst_grad, shape),
              weights_grad = ref_zeros(slopes.shape);
    set_errors(&src_grad, ROUNDING);
    for (int64_t i = 0; i < x.count; i++) {
        const int64_t j = ref_broadcast_index(slopes.shape, shape, i);
        const double term = fmin(x.values[i], 0) * src_grad.values[i];
        weights_grad.values[j] += term;
        weights_grad.errors[j] += REF_SUM_ERROR * fabs(term);
        src_grad.values[i] *= x.values[i] > 0 ? 1 : slopes.values[j];
    }
    run_prelu_backward(&args, &args.weights_grad, 1);
    assert_close(&args.weights_grad, &weights_grad);
    assert_close(&args.src_grad, &src_grad);
}

static void concat_problem(void) {
    kilnn_list shape = start_problem(false);
    kilnn_tensor src[3];
    ref_array values[COUNT_OF(src)];
    kilnn_concat_args args = {src, COUNT_OF(src), {0}, (int32_t)random_int(0, shape.count - 1)};
    for (int i = 0; i < COUNT_OF(src); i++) {
        src[i] = random_input(shape, false);
        shape.values[args.axis] = random_int(0, shape.values[args.axis]);
    }
    assert_ok(kilnn_concat_shape(&args, &shape));
    args.dst = random_output(shape, NULL, false);
    if (src->type == args.dst.type && one_in(2)) {
        note(" in place");
        const kilnn_tensor own = *src;
        assert_ok(kilnn_slice(&args.dst, args.axis, 0, own.shape[args.axis], 1, src));
        src->scale = own.scale;
        src->zero_point = own.zero_point;
        fill_uniform(src, -1, 1);
    }
    for (int i = 0; i < COUNT_OF(src); i++)
        values[i] = values_of(&src[i]);
    ref_array expected = ref_concat(values, COUNT_OF(src), args.axis);
    set_errors(&expected, ROUNDING);
    run_concat(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

#define DEFINE_RANDOM_TEST(name, count)              \
    static void name##_matches_the_reference(void) { \
        for_each_seed(count, name##_problem);        \
    }
DEFINE_RANDOM_TEST(unary, 150)
DEFINE_RANDOM_TEST(unary_backward, 80)
DEFINE_RANDOM_TEST(binary, 300)
DEFINE_RANDOM_TEST(select, 80)
DEFINE_RANDOM_TEST(sum, 120)
DEFINE_RANDOM_TEST(prelu, 80)
DEFINE_RANDOM_TEST(prelu_backward, 120)
DEFINE_RANDOM_TEST(concat, 100)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(unary_matches_the_reference),
        TEST(unary_backward_matches_the_reference),
        TEST(binary_matches_the_reference),
        TEST(select_matches_the_reference),
        TEST(sum_matches_the_reference),
        TEST(prelu_matches_the_reference),
        TEST(prelu_backward_matches_the_reference),
        TEST(concat_matches_the_reference),
    };
    return RUN_KERNEL_TESTS(tests);
}
