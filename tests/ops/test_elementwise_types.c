// The elementwise operations and concat on narrow types, with scales and zero points.
#include "reference/arrange.h"
#include "reference/elementwise.h"
#include "reference/functions.h"
#include "support/testing.h"

#define DEFINE_CHECK(name)                                                                \
    static kilnn_status call_##name(const void *args) {                                   \
        return kilnn_##name(args);                                                        \
    }                                                                                     \
    static void check_##name(const kilnn_##name##_args *args, const kilnn_tensor *output, \
                             const ref_array *expected) {                                 \
        kilnn_plan *plan = NULL;                                                          \
        assert_ok(kilnn_##name##_plan(args, &plan));                                      \
        run_every_way(plan, call_##name, args, output, 1);                                \
        assert_close(output, expected);                                                   \
    }
DEFINE_CHECK(unary)
DEFINE_CHECK(unary_backward)
DEFINE_CHECK(binary)
DEFINE_CHECK(select)
DEFINE_CHECK(sum)
DEFINE_CHECK(prelu)
DEFINE_CHECK(prelu_backward)
DEFINE_CHECK(concat)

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
        shape.values[random_int(0, shape.count - 1)] *=
            random_int(1, i && one_in(5) ? 20000 / ref_count(shape) + 1 : 12);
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

static ref_array stretched(const kilnn_tensor *tensor, kilnn_list shape) {
    ref_array all = ref_zeros(shape), own = values_of(tensor);
    for (int64_t i = 0; i < all.count; i++)
        all.values[i] = own.values[ref_broadcast_index(own.shape, shape, i)];
    set_errors(&all, ROUNDING);
    return all;
}

static void unary_problem(void) {
    const kilnn_list shape = start_problem(false);
    const ref_function f = {
        (kilnn_unary_function)random_int(KILNN_RELU, one_in(2) ? KILNN_LINEAR : KILNN_EXP), 0.25,
        0.75};
    kilnn_unary_args args = {f.code, 0.25F, 0.75F, random_input(shape, false), {0}};
    args.dst = random_output(shape, &args.src, false);
    ref_array expected = stretched(&args.src, shape);
    for (int64_t i = 0; i < expected.count; i++) {
        expected.values[i] = ref_unary_value(f, expected.values[i]);
        expected.errors[i] += ref_unary_bound(f, expected.values[i]);
    }
    check_unary(&args, &args.dst, &expected);
}

static void unary_backward_problem(void) {
    const kilnn_list shape = start_problem(true);
    const ref_function f = {one_in(2) ? KILNN_RELU
                                      : (kilnn_unary_function)random_int(KILNN_RELU, KILNN_SELU),
                            one_in(2) ? 0 : 0.25, 2};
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
    check_unary_backward(&args, &args.src_grad, &expected);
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
    ref_array expected = stretched(&args.a, shape), b = stretched(&args.b, shape);
    ref_binary(&expected, args.function, &b);
    set_errors(&expected, ROUNDING);
    expect_tail(&expected, &args.post, &args.dst);
    check_binary(&args, &args.dst, &expected);
}

static void select_problem(void) {
    const kilnn_list shape = start_problem(false);
    kilnn_select_args args = {.condition =
                                  new_tensor(KILNN_BOOL, random_broadcastable(shape), ANY_INPUT)};
    fill_bits(&args.condition);
    args.a = random_input(random_broadcastable(shape), false);
    args.b = random_input(shape, false);
    args.dst = random_output(shape, &args.b, false);
    const ref_array condition = stretched(&args.condition, shape), a = stretched(&args.a, shape);
    ref_array expected = stretched(&args.b, shape);
    for (int64_t i = 0; i < a.count; i++)
        if (condition.values[i] != 0)
            expected.values[i] = a.values[i];
    check_select(&args, &args.dst, &expected);
}

static void sum_problem(void) {
    const kilnn_list shape = start_problem(false);
    kilnn_tensor terms[9];
    float scales[COUNT_OF(terms)];
    kilnn_sum_args args = {
        terms, (int32_t)random_int(1, one_in(4) ? COUNT_OF(terms) : 3), scales, {0}};
    for (int t = 0; t < args.src_count; t++) {
        terms[t] = random_input(t && one_in(2) ? random_broadcastable(shape) : shape, false);
        scales[t] = (float)random_real(-1, 1);
    }
    args.dst = random_output(shape, &terms[random_int(0, args.src_count - 1)], false);
    ref_array expected = ref_zeros(shape);
    for (int t = 0; t < args.src_count; t++) {
        const ref_array term = stretched(&terms[t], shape);
        for (int64_t i = 0; i < term.count; i++)
            expected.values[i] += scales[t] * term.values[i];
    }
    set_errors(&expected, ROUNDING * args.src_count);
    check_sum(&args, &args.dst, &expected);
}

static void prelu_problem(void) {
    const kilnn_list shape = start_problem(false);
    kilnn_prelu_args args = {.src = random_input(shape, false)};
    args.weights = random_input(random_broadcastable(shape), false);
    args.dst = random_output(shape, &args.src, false);
    ref_array expected = values_of(&args.src), weights = values_of(&args.weights);
    ref_binary(&expected, KILNN_PRELU, &weights);
    set_errors(&expected, ROUNDING);
    check_prelu(&args, &args.dst, &expected);
}

static void prelu_backward_problem(void) {
    const kilnn_list shape = start_problem(true);
    kilnn_prelu_backward_args args = {.src = random_input(shape, true)};
    args.weights = random_input(random_broadcastable(shape), true);
    args.dst_grad = random_input(shape, true);
    args.src_grad = random_output(shape, NULL, true);
    args.weights_grad = random_output(shape_of(&args.weights), NULL, true);
    const ref_array x = values_of(&args.src), slopes = values_of(&args.weights);
    ref_array src_grad = stretched(&args.dst_grad, shape), weights_grad = ref_zeros(slopes.shape);
    for (int64_t i = 0; i < x.count; i++) {
        const int64_t j = ref_broadcast_index(slopes.shape, shape, i);
        const double term = fmin(x.values[i], 0) * src_grad.values[i];
        weights_grad.values[j] += term;
        weights_grad.errors[j] += REF_SUM_ERROR * fabs(term);
        src_grad.values[i] *= x.values[i] > 0 ? 1 : slopes.values[j];
    }
    check_prelu_backward(&args, &args.weights_grad, &weights_grad);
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
    check_concat(&args, &args.dst, &expected);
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

enum {
    UNARY,
    GRADIENT,
    BINARY,
    ADD_AND_RELU,
    PRELU,
    SELECT,
    SUM,
    OPERATIONS
};

static kilnn_status apply(int operation, int function, kilnn_tensor a, kilnn_tensor b,
                          kilnn_tensor dst) {
    const kilnn_unary_function unary = (kilnn_unary_function)function;
    const float alpha = unary == KILNN_RELU ? 0 : 0.3F;
    if (operation == UNARY)
        return kilnn_unary(&(kilnn_unary_args){unary, alpha, 1.7F, a, dst});
    if (operation == BINARY)
        return kilnn_binary(&(kilnn_binary_args){(kilnn_binary_function)function, a, b, dst, {0}});
    if (operation == ADD_AND_RELU)
        return kilnn_binary(
            &(kilnn_binary_args){KILNN_ADD, a, b, dst, KILNN_POST(kilnn_post_relu())});
    if (operation == PRELU)
        return kilnn_prelu(&(kilnn_prelu_args){a, b, dst});
    if (operation == SELECT)
        return kilnn_select(
            &(kilnn_select_args){kilnn_dense(b.data, KILNN_U8, shape_of(&b)), a, b, dst});
    if (operation == SUM || !is_float_type(b.type) || a.scale || b.scale || dst.scale)
        return kilnn_sum(
            &(kilnn_sum_args){(kilnn_tensor[]){a, b, a}, 3, (float[]){0.3F, -2, 1}, dst});
    return kilnn_unary_backward(&(kilnn_unary_backward_args){
        .function = unary, .alpha = alpha, .beta = 1.7F, .src = a, .dst_grad = b, .src_grad = dst});
}

// The commonest come first in both lists.
static int random_function(int operation) {
    if (operation == BINARY)
        return (int)(one_in(3) ? random_int(KILNN_LESS, KILNN_GREATER_EQUAL)
                               : random_int(KILNN_ADD, KILNN_MAXIMUM));
    if (one_in(10))
        return one_in(2) ? KILNN_SQRT : KILNN_HARD_SWISH;
    return (int)random_int(KILNN_RELU, one_in(3)   ? KILNN_CLAMP
                                       : one_in(2) ? KILNN_HARD_SWISH
                                                   : KILNN_IS_INFINITE);
}

// The kernels for one narrow type, against those for f32, on every kind of value.
static void one_type_problem(void) {
    const kilnn_type types[] = {KILNN_BF16, KILNN_BF16, KILNN_F16, KILNN_S8, KILNN_U8},
                     type = types[random_int(0, 4)];
    const kilnn_list shape = KILNN_LIST(random_int(1, one_in(4) ? 10000 : 700));
    kilnn_tensor a = new_coded(type, shape, DENSE, 2), b = new_coded(type, shape, DENSE, 2),
                 dst = new_coded(type, shape, DENSE, 2);
    if (one_in(2))
        a.scale = b.scale = dst.scale = one_in(2) ? NULL : a.scale;
    if (!a.scale && one_in(2))
        a.zero_point = b.zero_point = dst.zero_point = NULL;
    if (one_in(3))
        dst = a;
    kilnn_tensor expected = dst, wide = new_tensor(KILNN_F32, shape, DENSE);
    expected.data = new_tensor(type, shape, DENSE).data;
    fill_bits(&a);
    fill_bits(&b);
    const int operation = one_in(3) ? BINARY : (int)random_int(0, OPERATIONS - 1);
    const int function = random_function(operation);
    for (int64_t i = 0; operation == SELECT && i < shape.values[0]; i += random_int(1, 3))
        ((uint8_t *)b.data)[i] = 0;
    note("operation %d, function %d, in %s", operation, function, kilnn_type_name(type));
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){a, wide}));
    assert_ok(apply(operation, function, wide, b, expected));
    assert_ok(apply(operation, function, a, b, dst));
    cursor e = first_of(&expected);
    for (cursor c = first_of(&dst); c.index < c.count; advance(&c), advance(&e))
        if (load(&c) != load(&e) && !(isnan(load(&c)) && isnan(load(&e))))
            fail_test("element %lld is %a, not %a", (long long)c.index, load(&c), load(&e));
}

static void one_narrow_type_gives_what_f32_does(void) {
    for_each_seed(1200, one_type_problem);
}

static void a_bf16_sum_of_4096_ones_is_4096(void) {
    kilnn_tensor *terms = zeroed_memory(4096 * sizeof *terms);
    for (int i = 0; i < 4096; i++)
        terms[i] = i ? terms[0] : *one_value(KILNN_BF16, 1);
    const kilnn_sum_args args = {terms, 4096, NULL,
                                 new_tensor(KILNN_BF16, KILNN_EMPTY_LIST, DENSE)};
    assert_ok(kilnn_sum(&args));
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
        TEST(one_narrow_type_gives_what_f32_does),
        TEST(a_bf16_sum_of_4096_ones_is_4096),
        TEST(bytes_saturate_and_compare),
        TEST(a_predicate_of_wide_integers_is_exact_in_any_dst),
        TEST(operations_that_keep_bits_refuse_scales),
    };
    return RUN_KERNEL_TESTS(tests);
}
