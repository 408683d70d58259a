// Each step of the fused tail, after operations that pass their input on unchanged.
#include "reference/functions.h"
#include "support/conv_problem.h"
#include "support/matmul_problem.h"
#include "support/pool_problem.h"
#include "support/testing.h"

// Through each operation, with the values along a row and along the channels.
static void check_tail(kilnn_post post, const kilnn_tensor *values) {
    int64_t count = values->shape[0];
    kilnn_pool_args pool = {.kind = KILNN_POOL_MAX, .kernel = KILNN_LIST(1), .post = post};
    for (int i = 0; i < 2; i++) {
        pool.src = kilnn_dense(values->data, KILNN_F32,
                               i ? KILNN_LIST(1, 1, count) : KILNN_LIST(1, count, 1));
        pool.dst = new_pool_dst(&pool, DENSE);
        check_pool(&pool);
        kilnn_conv_args conv = {.src = pool.src,
                                .groups = pool.src.shape[1],
                                .post = post,
                                .dst = new_pool_dst(&pool, DENSE)};
        conv.weights = new_tensor(KILNN_F32, KILNN_LIST(conv.groups, 1, 1), DENSE);
        fill(&conv.weights, 1);
        check_conv_args(&conv, conv.weights, true);
    }
    kilnn_matmul_args matmul = {.src = f32_of(KILNN_LIST(1, 1), (float[]){1}),
                                .weights =
                                    kilnn_dense(values->data, KILNN_F32, KILNN_LIST(1, count)),
                                .dst = new_tensor(KILNN_F32, KILNN_LIST(1, count), DENSE),
                                .post = post};
    check_matmul_args(&matmul, matmul.weights, true);
}

static kilnn_post usual_step(kilnn_unary_function function) {
    float alpha = function == KILNN_CLAMP ? -1 : 0.25F;
    return KILNN_POST(kilnn_post_unary(function, alpha, 0.5F));
}

static void functions_are_accurate_over_their_range(void) {
    const double ranges[] = {1e-3, 1, 6, 20, 500};
    for (int f = 0; f < COUNT_OF(ref_gentle_unary); f++)
        for (int i = 0; i < COUNT_OF(ranges); i++) {
            kilnn_tensor values = new_tensor(KILNN_F32, KILNN_LIST(2003), DENSE);
            fill_uniform(&values, -ranges[i], ranges[i]);
            check_tail(usual_step(ref_gentle_unary[f]), &values);
            end_problem();
        }
}

static void functions_take_special_values(void) {
    const float special[] = {NAN,     INFINITY, 1e30F,  -1e30F, 0,     -0.0F,  1e-30F,
                             -1e-30F, 88.8F,    -88.8F, -104,   1e10F, -1e10F, -INFINITY};
    for (int f = 0; f < COUNT_OF(ref_gentle_unary); f++) {
        const kilnn_unary_function function = ref_gentle_unary[f];
        // These are x times a gate, and their formulas make -inf * 0 of the last value.
        bool gated = function == KILNN_GELU || function == KILNN_GELU_TANH ||
                     function == KILNN_SWISH || function == KILNN_HARD_SWISH;
        kilnn_tensor values = f32_of(KILNN_LIST(COUNT_OF(special) - gated), special);
        check_tail(usual_step(function), &values);
        end_problem();
    }
}

static kilnn_tensor apply(kilnn_post post, int64_t count, const float *values) {
    kilnn_matmul_args args = {.src = f32_of(KILNN_LIST(1), (float[]){1}),
                              .weights = f32_of(KILNN_LIST(1, count), values),
                              .dst = new_tensor(KILNN_F32, KILNN_LIST(count), DENSE),
                              .post = post};
    fill(&args.dst, 100);
    assert_ok(kilnn_matmul(&args));
    return args.dst;
}

static void relu_and_gelu_at_the_extremes(void) {
    kilnn_tensor y = apply(KILNN_POST(kilnn_post_relu()), 3, (float[]){NAN, INFINITY, -INFINITY});
    assert_values(&y, NAN, INFINITY, 0);
    y = apply(KILNN_POST(kilnn_post_gelu()), 3, (float[]){NAN, INFINITY, -1e30F});
    assert_values(&y, NAN, INFINITY, 0);
    y = apply(KILNN_POST(kilnn_post_clamp(-INFINITY, 0)), 3, (float[]){NAN, 5, -INFINITY});
    assert_values(&y, NAN, 0, -INFINITY);
}

static void short_forms_apply_in_order(void) {
    const float x[] = {-4, 1, 8};
    kilnn_tensor other = f32_of(KILNN_LIST(3), (float[]){1, 2, 3});
    kilnn_tensor y = apply(KILNN_POST(kilnn_post_leaky_relu(0.5F), kilnn_post_add(&other)), 3, x);
    assert_values(&y, -1, 3, 11);
    y = apply(KILNN_POST(kilnn_post_multiply(&other), kilnn_post_clamp(0, 6)), 3, x);
    assert_values(&y, 0, 2, 6);
    y = apply(KILNN_POST(kilnn_post_accumulate(0.5F), kilnn_post_scale(2)), 3, x);
    assert_values(&y, 92, 102, 116);
    y = apply(KILNN_POST(kilnn_post_scale(0), kilnn_post_accumulate(1), kilnn_post_accumulate(1)),
              3, x);
    assert_values(&y, 200, 200, 200);
    assert_int_equal(kilnn_post_gelu().function, KILNN_GELU);
}

static void the_longest_tail(void) {
    kilnn_tensor values = random_f32(KILNN_LIST(37), DENSE, true);
    kilnn_tensor one = f32_of(KILNN_EMPTY_LIST, (float[]){1});
    kilnn_post post = {.count = KILNN_MAX_POST_STEPS};
    for (int i = 0; i < post.count; i++)
        post.steps[i] = kilnn_post_add(&one);
    check_tail(post, &values);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(functions_are_accurate_over_their_range),
        TEST(functions_take_special_values),
        TEST(relu_and_gelu_at_the_extremes),
        TEST(short_forms_apply_in_order),
        TEST(the_longest_tail),
    };
    return RUN_KERNEL_TESTS(tests);
}
