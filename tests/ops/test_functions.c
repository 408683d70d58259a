// Every elementwise function against its stated bound, over the whole range of floats.
#include "reference/elementwise.h"
#include "support/testing.h"

#include <float.h>

#define NEAR_AXIS 0x1.f37c8ap95F // within 2e-9 of a multiple of pi / 2

static const float special[] = {
    0,           -0.0F,         1,           -1,       2,           -2,         3,
    -3,          0.5F,          -0.5F,       1.5F,     -2.5F,       0.1F,       NAN,
    INFINITY,    -INFINITY,     FLT_MAX,     -FLT_MAX, FLT_MIN,     -FLT_MIN,   0x1p-149F,
    -0x1p-149F,  1e30F,         -1e30F,      88.7F,    88.8F,       -87.4F,     -103.9F,
    0x1p20F,     8388607.5F,    -8388609.0F, 0x1p24F,  0.99999994F, 1.0000001F, 0.49999997F,
    (float)M_PI, (float)M_PI_2, 252.89821F,  89.4F,    -89.5F,      NEAR_AXIS};

enum {
    SPECIAL = COUNT_OF(special),
    SWEEP = 1 << 15
};

// Parameters beyond each function's usual ones.
static const ref_function variants[] = {{KILNN_RELU, 0, 0},
                                        {KILNN_RELU, -3, 0},
                                        {KILNN_SWISH, 1, 0},
                                        {KILNN_SWISH, -2, 0},
                                        {KILNN_SOFTPLUS, 1, 0},
                                        {KILNN_SOFTPLUS, -1, 0},
                                        {KILNN_ELU, 1.7F, 0},
                                        {KILNN_SELU, 1.6732632F, 1.050701F},
                                        {KILNN_HARD_SWISH, 1.0F / 6, 0.5},
                                        {KILNN_SCALED_POWER, 1, 0},
                                        {KILNN_SCALED_POWER, 1, 1},
                                        {KILNN_SCALED_POWER, 1, 2},
                                        {KILNN_SCALED_POWER, 1, 3},
                                        {KILNN_SCALED_POWER, 1, -1},
                                        {KILNN_SCALED_POWER, 1, -0.5},
                                        {KILNN_SCALED_POWER, 1, 7},
                                        {KILNN_SCALED_POWER, 1, -2.75}};

enum {
    FUNCTIONS = KILNN_IS_INFINITE + COUNT_OF(variants)
};

static ref_function function_number(int i) {
    if (i >= KILNN_IS_INFINITE)
        return variants[i - KILNN_IS_INFINITE];
    return (ref_function){(kilnn_unary_function)(i + 1), i + 1 == KILNN_SCALED_POWER ? 1 : 0.25,
                          0.5};
}

static float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// The special values; an even sample of all bit patterns; and more where the functions bend.
static kilnn_tensor sweep(void) {
    kilnn_tensor tensor = new_tensor(KILNN_F32, KILNN_LIST(SPECIAL + 2 * SWEEP), DENSE);
    float *values = memcpy(tensor.data, special, sizeof special);
    const double ranges[] = {1, 3, 8, 110};
    for (uint32_t i = 0; i < SWEEP; i++) {
        values[SPECIAL + i] = from_bits(i << 17 | (uint32_t)random_int(0, (1 << 17) - 1));
        values[SPECIAL + SWEEP + i] = (float)random_real(-ranges[i % 4], ranges[i % 4]);
    }
    return tensor;
}

// The error as a share of the bound.
static double excess(float actual, double expected, double bound) {
    if (actual == (float)expected || (isnan(actual) && isnan(expected)))
        return 0;
    const double share =
        fabs((isinf(actual) ? copysign(0x1p128, actual) : actual) - expected) / bound;
    return isnan(share) ? INFINITY : share;
}

typedef double unary_truth(ref_function f, double x);

// Notes the worst result, if that is out of bounds.
static bool is_within_bounds(ref_function f, const kilnn_tensor *src, const kilnn_tensor *results,
                             unary_truth *truth) {
    const float *x = src->data, *y = results->data;
    double worst = 0;
    int64_t at = 0;
    for (int64_t i = 0; i < src->shape[0]; i++) {
        const double expected = truth(f, x[i]);
        const double share = excess(y[i], expected,
                                    truth == ref_unary_value ? ref_unary_bound(f, expected)
                                                             : ref_slope_bound(expected));
        at = share > worst ? i : at;
        worst = fmax(worst, share);
    }
    if (worst > 1)
        note("\n  function %d (%g, %g) at %.9g: %.9g for %.9g is %.3g times the bound", f.code,
             f.alpha, f.beta, x[at], y[at], truth(f, x[at]), worst);
    return worst <= 1;
}

static void sweep_unary(void) {
    kilnn_unary_args args = {.src = sweep()};
    args.dst = new_tensor(KILNN_F32, shape_of(&args.src), DENSE);
    int wrong = 0;
    for (int i = 0; i < FUNCTIONS; i++) {
        const ref_function f = function_number(i);
        args = (kilnn_unary_args){f.code, (float)f.alpha, (float)f.beta, args.src, args.dst};
        assert_ok(kilnn_unary(&args));
        wrong += !is_within_bounds(f, &args.src, &args.dst, ref_unary_value);
    }
    if (wrong)
        fail_test("%d functions are out of bounds", wrong);
}

static void unary_functions_keep_their_bounds(void) {
    for_each_seed(2, sweep_unary);
}

static kilnn_unary_backward_args backward_of_ones(ref_function f, kilnn_list shape) {
    static const float one = 1;
    return (kilnn_unary_backward_args){.function = f.code,
                                       .alpha = (float)f.alpha,
                                       .beta = (float)f.beta,
                                       .dst_grad =
                                           kilnn_strided(&one, KILNN_F32, shape, KILNN_LIST(0)),
                                       .src_grad = new_tensor(KILNN_F32, shape, DENSE)};
}

static void sweep_slopes(void) {
    const kilnn_tensor src = sweep();
    int wrong = 0;
    for (int i = 0; i < FUNCTIONS; i++) {
        kilnn_unary_backward_args args = backward_of_ones(function_number(i), shape_of(&src));
        args.src = src;
        assert_ok(kilnn_unary_backward(&args));
        wrong += !is_within_bounds(function_number(i), &src, &args.src_grad, ref_unary_slope);
    }
    if (wrong)
        fail_test("%d derivatives are out of bounds", wrong);
}

static void derivatives_keep_their_bounds(void) {
    for_each_seed(1, sweep_slopes);
}

static void derivatives_follow_from_dst(void) {
    const kilnn_unary_function codes[] = {KILNN_RELU,    KILNN_ELU,   KILNN_CLAMP,
                                          KILNN_SIGMOID, KILNN_TANH,  KILNN_EXP,
                                          KILNN_SQRT,    KILNN_RSQRT, KILNN_RECIPROCAL};
    const kilnn_list shape = KILNN_LIST(5000);
    const kilnn_tensor src = new_tensor(KILNN_F32, shape, DENSE);
    fill_uniform(&src, -6, 6);
    for (int i = 0; i < COUNT_OF(codes); i++) {
        const ref_function f = {codes[i], 0.25, 2};
        kilnn_unary_backward_args args = backward_of_ones(f, shape);
        args.dst = new_tensor(KILNN_F32, shape, DENSE);
        assert_ok(kilnn_unary(&(kilnn_unary_args){f.code, args.alpha, args.beta, src, args.dst}));
        assert_ok(kilnn_unary_backward(&args));
        if (!is_within_bounds(f, &src, &args.src_grad, ref_unary_slope))
            fail_test("the derivative is out of bounds");
    }
}

static void reference_slopes_match_finite_differences(void) {
    const double points[] = {-4.3, -1.7, -0.6, 0.1, 0.4, 1.3, 3.7}, step = 1e-6;
    for (int i = 0; i < FUNCTIONS; i++)
        for (int j = 0; j < COUNT_OF(points); j++) {
            const ref_function f = function_number(i);
            const double x = points[j], slope = ref_unary_slope(f, x);
            const double rise = ref_unary_value(f, x + step) - ref_unary_value(f, x - step);
            if (!isnan(rise) && !(fabs(rise / (2 * step) - slope) <= 1e-6 * (1 + fabs(slope))))
                fail_test("function %d at %g has slope %g, not %g", f.code, x, rise / (2 * step),
                          slope);
        }
}

// All pairs of special values, and then random pairs of several kinds.
static void fill_pairs(float *a, float *b, int count) {
    for (int i = 0; i < count; i++) {
        if (i < SPECIAL * SPECIAL) {
            a[i] = special[i / SPECIAL];
            b[i] = special[i % SPECIAL];
        } else if (i < count / 4) {
            a[i] = from_bits((uint32_t)random_bits());
            b[i] = from_bits((uint32_t)random_bits());
        } else if (i < count / 2) { // powers near both ends of the range
            a[i] = (float)random_real(0.5, 2);
            b[i] = (float)(random_real(-150, 130) / log2f(a[i]));
        } else { // quotients near whole numbers
            b[i] = (float)(one_in(2) ? random_real(-9, 9) : (double)random_int(-9, 9));
            a[i] = one_in(2) ? b[i] * (float)random_int(-999, 999) : (float)random_real(-30, 30);
        }
    }
}

static void sweep_binary(void) {
    const kilnn_list shape = KILNN_LIST(SWEEP);
    kilnn_binary_args args = {.a = new_tensor(KILNN_F32, shape, DENSE),
                              .b = new_tensor(KILNN_F32, shape, DENSE),
                              .dst = new_tensor(KILNN_F32, shape, DENSE)};
    float *a = args.a.data, *b = args.b.data, *y = args.dst.data;
    fill_pairs(a, b, SWEEP);
    for (args.function = KILNN_ADD; args.function <= KILNN_XOR; args.function++) {
        assert_ok(kilnn_binary(&args));
        for (int i = 0; i < SWEEP; i++) {
            const double expected = ref_binary_value(args.function, a[i], b[i]);
            if (excess(y[i], expected, ref_binary_bound(args.function, expected)) > 1)
                fail_test("function %d of %.9g and %.9g is %.9g, not %.9g", args.function, a[i],
                          b[i], expected, y[i]);
        }
    }
}

static void binary_functions_keep_their_bounds(void) {
    for_each_seed(2, sweep_binary);
}

static const int64_t integers[] = {
    0, 1, -1, 2, -2, 3, 7, -7, 63, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MAX - 1, INT64_MIN};

static void integer_functions_wrap_and_survive_zero_divisors(void) {
    const int count = COUNT_OF(integers);
    kilnn_binary_args args = {.a = kilnn_dense(integers, KILNN_S64, KILNN_LIST(count, 1)),
                              .b = kilnn_dense(integers, KILNN_S64, KILNN_LIST(count)),
                              .dst = new_tensor(KILNN_S64, KILNN_LIST(count, count), DENSE)};
    const int64_t *y = args.dst.data;
    for (args.function = KILNN_ADD; args.function <= KILNN_XOR; args.function++) {
        assert_ok(kilnn_binary(&args));
        for (int i = 0; i < count * count; i++)
            assert_int_equal(
                y[i], ref_binary_integer(args.function, integers[i / count], integers[i % count]));
    }
    for (int code = KILNN_RELU; code <= KILNN_IS_INFINITE;
         code = code == KILNN_CLAMP ? KILNN_SQUARE : code + 1) {
        const ref_function f = {(kilnn_unary_function)code, code == KILNN_CLAMP ? -INFINITY : 0, 5};
        assert_ok(kilnn_unary(&(kilnn_unary_args){f.code, (float)f.alpha, (float)f.beta, args.b,
                                                  kilnn_dense(y, KILNN_S64, KILNN_LIST(count))}));
        for (int i = 0; i < count; i++)
            assert_int_equal(y[i], ref_unary_integer(f, integers[i]));
    }
}

static void one_exponent_keeps_the_bound_of_a_power(void) {
    const float exponents[] = {0, 1, 2, 3, -1, 0.5F, -0.5F, 2.5F, NAN, INFINITY};
    const kilnn_tensor a = sweep(), dst = new_tensor(KILNN_F32, shape_of(&a), DENSE);
    for (int i = 0; i < COUNT_OF(exponents); i++) {
        const kilnn_tensor b = f32_of(KILNN_LIST(1), &exponents[i]);
        assert_ok(kilnn_binary(
            &(kilnn_binary_args){.function = KILNN_POWER, .a = a, .b = b, .dst = dst}));
        if (!is_within_bounds((ref_function){KILNN_SCALED_POWER, 1, exponents[i]}, &a, &dst,
                              ref_unary_value))
            fail_test("the power is out of bounds");
    }
}

static void functions_of_bools_agree_with_those_of_integers(void) {
    const kilnn_list shape = KILNN_LIST(131, 70);
    const kilnn_tensor a = new_tensor(KILNN_BOOL, shape, ANY_INPUT),
                       b = new_tensor(KILNN_BOOL, shape, DENSE),
                       dst = new_tensor(KILNN_BOOL, shape, ANY_OUTPUT);
    fill_integers(&a, 0, 1);
    fill_integers(&b, 0, 1);
    const ref_array x = values_of(&a), y = values_of(&b), expected = ref_zeros(shape);
    for (kilnn_binary_function function = KILNN_ADD; function <= KILNN_XOR; function++) {
        assert_ok(
            kilnn_binary(&(kilnn_binary_args){.function = function, .a = a, .b = b, .dst = dst}));
        for (int64_t i = 0; i < x.count; i++)
            expected.values[i] =
                ref_binary_integer(function, (int64_t)x.values[i], (int64_t)y.values[i]) != 0;
        assert_close(&dst, &expected);
    }
    assert_ok(kilnn_unary(&(kilnn_unary_args){.function = KILNN_NOT, .src = b, .dst = b}));
    for (int64_t i = 0; i < y.count; i++)
        expected.values[i] = y.values[i] == 0;
    assert_close(&b, &expected);
}

// A product with 1 hands the values to the tail unchanged.
static void assert_tail_gives(kilnn_post_step step, const kilnn_tensor *values,
                              const kilnn_tensor *expected) {
    kilnn_matmul_args args = {.src = f32_of(KILNN_LIST(1, 1), (float[]){1}),
                              .weights = *values,
                              .dst = new_tensor(KILNN_F32, shape_of(values), ANY_OUTPUT),
                              .post = KILNN_POST(step)};
    assert_ok(kilnn_matmul(&args));
    const ref_array wanted = values_of(expected);
    assert_close(&args.dst, &wanted);
}

static void every_function_works_in_a_tail(void) {
    const kilnn_list shape = KILNN_LIST(1, 300);
    const kilnn_tensor a = random_f32(shape, DENSE, false),
                       dst = new_tensor(KILNN_F32, shape, DENSE);
    for (int i = 0; i < FUNCTIONS; i++) {
        const ref_function f = function_number(i);
        const kilnn_unary_args args = {f.code, (float)f.alpha, (float)f.beta, a, dst};
        assert_ok(kilnn_unary(&args));
        assert_tail_gives(kilnn_post_unary(f.code, args.alpha, args.beta), &a, &dst);
    }
    for (kilnn_binary_function function = KILNN_ADD; function <= KILNN_XOR; function++) {
        const kilnn_tensor b = random_f32(shape, ANY_INPUT, true);
        assert_ok(
            kilnn_binary(&(kilnn_binary_args){.function = function, .a = a, .b = b, .dst = dst}));
        assert_tail_gives(kilnn_post_binary(function, &b), &a, &dst);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(unary_functions_keep_their_bounds),
        TEST(derivatives_keep_their_bounds),
        TEST(derivatives_follow_from_dst),
        TEST(reference_slopes_match_finite_differences),
        TEST(binary_functions_keep_their_bounds),
        TEST(integer_functions_wrap_and_survive_zero_divisors),
        TEST(one_exponent_keeps_the_bound_of_a_power),
        TEST(functions_of_bools_agree_with_those_of_integers),
        TEST(every_function_works_in_a_tail),
    };
    return RUN_KERNEL_TESTS(tests);
}
