// Networks that come close to what a rewrite looks for, and keep their results.
#include "support/networks.h"
#include "support/testing.h"

static kilnn_value scaled_bias(kilnn_graph *g, kilnn_value x) {
    const kilnn_value bias = kilnn_graph_scaled(g, WEIGHTS(5), NUMBER(3), 0);
    return kilnn_graph_matmul(g, x, WEIGHTS(7, 5), bias);
}

static kilnn_value scaled_biases(kilnn_graph *g, kilnn_value x) {
    const kilnn_value sum = ADD(scaled_bias(g, x), WEIGHTS(5));
    return ADD(sum, TIMES(scaled_bias(g, x), WEIGHTS(5)));
}

static void a_bias_keeps_its_scale(void) {
    check(scaled_biases, KILNN_LIST(3, 7), NULL);
}

static kilnn_value widened_norm(kilnn_graph *g, kilnn_value x) {
    const kilnn_norm_args instance = {.kind = KILNN_NORM_INSTANCE, .epsilon = 0.1F};
    x = kilnn_graph_convert(g, x, KILNN_F16, 0, 0);
    return ADD(WEIGHTS(3, 1), kilnn_graph_norm(g, x, 0, 0, 0, 0, &instance));
}

static kilnn_value widened_conv(kilnn_graph *g, kilnn_value x) {
    x = kilnn_graph_convert(g, x, KILNN_F16, 0, 0);
    return TIMES(WEIGHTS(4, 1), kilnn_graph_conv(g, x, WEIGHTS(4, 3, 2), 0, NULL));
}

static void a_constant_that_comes_first_gives_its_type(void) {
    check_within(widened_conv, KILNN_LIST(2, 3, 7), NULL, 2e-3);
    check_within(widened_norm, KILNN_LIST(2, 3, 7), "reorder norm add", 1e-3);
}

static kilnn_value row_of_given_norm(kilnn_graph *g, kilnn_value x) {
    const kilnn_norm_args rms = {.kind = KILNN_NORM_RMS, .epsilon = 0.1F};
    x = kilnn_graph_norm(g, x, 0, 0, 0, APPLY(KILNN_ABS, WEIGHTS(3, 3)), &rms);
    return kilnn_graph_slice(g, x, 1, 1, 2, 1);
}

static void a_norm_with_given_statistics_is_computed_whole(void) {
    check(row_of_given_norm, KILNN_LIST(3, 3, 4), "norm");
}

static kilnn_value product_without_terms(kilnn_graph *g, kilnn_value x) {
    x = kilnn_graph_reshape(g, kilnn_graph_slice(g, x, 2, 0, 0, 1), KILNN_LIST(5, 0));
    return kilnn_graph_matmul(g, x, WEIGHTS(0, 4), WEIGHTS(4));
}

static void an_empty_source_may_have_any_number_of_rows(void) {
    check(product_without_terms, KILNN_LIST(2, 3, 4), "matmul");
}

// With few channels, the packed form of bytes depends on the stride.
static kilnn_value two_strides(kilnn_graph *g, kilnn_value x) {
    const kilnn_value weights =
        kilnn_graph_convert(g, WEIGHTS(32, 3, 11, 11), KILNN_S8, NUMBER(0x1p-6), 0);
    x = kilnn_graph_convert(g, x, KILNN_U8, NUMBER(0x1p-6), 0);
    kilnn_value parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] =
            kilnn_graph_conv(g, x, weights, 0, &(kilnn_conv_args){.stride = KILNN_LIST(1, 11 + i)});
    return kilnn_graph_convert(g, kilnn_graph_concat(g, parts, 2, 3), KILNN_F32, 0, 0);
}

static void weights_may_be_shared_by_different_strides(void) {
    check(two_strides, KILNN_LIST(1, 3, 12, 40), NULL);
}

static kilnn_value mixed(kilnn_graph *g, kilnn_value x, int64_t stride) {
    return kilnn_graph_conv(g, x, WEIGHTS(4, 6, 1, 1), WEIGHTS(4),
                            &(kilnn_conv_args){.stride = KILNN_LIST(1, stride)});
}

static kilnn_value pools(kilnn_graph *g, kilnn_value x) {
    kilnn_pool_args pool = {.kind = KILNN_POOL_AVERAGE, .kernel = KILNN_LIST(2, 2)};
    kilnn_value parts[3] = {kilnn_graph_pool(g, mixed(g, x, 2), &pool, NULL)};
    pool.divisor = 3;
    parts[1] = kilnn_graph_pool(g, mixed(g, x, 1), &pool, NULL);
    pool = (kilnn_pool_args){.kind = KILNN_POOL_MAX, .kernel = pool.kernel};
    parts[2] = kilnn_graph_pool(g, mixed(g, x, 1), &pool, NULL);
    return kilnn_graph_concat(g, parts, 3, 3);
}

static void strides_divisors_and_maxima_do_not_commute(void) {
    check(pools, KILNN_LIST(2, 6, 4, 8), NULL);
}

static kilnn_value causal_token(kilnn_graph *g, kilnn_value x) {
    const kilnn_attention_args causal = {.causal = KILNN_CAUSAL_TOP_LEFT};
    return kilnn_graph_slice(g, kilnn_graph_attention(g, x, x, x, 0, &causal), 1, 2, 3, 1);
}

static kilnn_value row_of_wide_norm(kilnn_graph *g, kilnn_value x) {
    const kilnn_norm_args layer = {.kind = KILNN_NORM_LAYER, .inner_axes = 2, .epsilon = 0.1F};
    x = ADD(x, WEIGHTS(5, 4)); // the input's rows may be all alike
    return kilnn_graph_slice(g, kilnn_graph_norm(g, x, 0, 0, 0, 0, &layer), 1, 2, 3, 1);
}

static void rows_that_depend_on_others_are_computed_whole(void) {
    check(causal_token, KILNN_LIST(2, 5, 4), "attention");
    check(row_of_wide_norm, KILNN_LIST(2, 5, 4), "add norm");
}

static kilnn_value factor_by_position(kilnn_graph *g, kilnn_value x) {
    const kilnn_norm_args instance = {.kind = KILNN_NORM_INSTANCE, .epsilon = 0.1F};
    return TIMES(kilnn_graph_norm(g, x, 0, 0, 0, 0, &instance), WEIGHTS(1, 4));
}

static void a_factor_by_position_is_not_one_by_channel(void) {
    check(factor_by_position, KILNN_LIST(2, 4, 4), "norm+multiply");
}

static kilnn_value pads(kilnn_graph *g, kilnn_value x) {
    const kilnn_list ones = KILNN_LIST(0, 0, 1);
    const kilnn_pad_args ways[] = {{.before = ones, .value.real = 2},
                                   {.before = ones, .mode = KILNN_PAD_REFLECT},
                                   {.before = KILNN_LIST(0, 0, -1)},
                                   {.before = KILNN_LIST(0, 1, 0)}};
    kilnn_value parts[COUNT_OF(ways)];
    for (int i = 0; i < COUNT_OF(ways); i++)
        parts[i] = kilnn_graph_conv(g, kilnn_graph_pad(g, x, &ways[i]),
                                    WEIGHTS(4, 3 + ways[i].before.values[1], 2), 0, NULL);
    return kilnn_graph_concat(g, parts, COUNT_OF(parts), 2);
}

static void only_zeros_around_the_image_are_a_convolutions_padding(void) {
    check(pads, KILNN_LIST(2, 3, 7), NULL);
}

static kilnn_value other_softmaxes(kilnn_graph *g, kilnn_value x) {
    const kilnn_softmax_args ways[] = {{.log = true}, {.axis = KILNN_LIST(1)}};
    kilnn_value parts[COUNT_OF(ways)];
    x = ADD(x, WEIGHTS(5, 4));
    for (int i = 0; i < COUNT_OF(ways); i++) {
        const kilnn_value keys = kilnn_graph_permute(g, x, KILNN_LIST(0, 2, 1));
        const kilnn_value scores = kilnn_graph_matmul(g, x, keys, 0);
        parts[i] = kilnn_graph_matmul(g, kilnn_graph_softmax(g, scores, &ways[i]), x, 0);
    }
    return kilnn_graph_concat(g, parts, COUNT_OF(parts), 2);
}

static void only_a_plain_softmax_over_keys_is_attention(void) {
    check(other_softmaxes, KILNN_LIST(2, 5, 4), NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_bias_keeps_its_scale),
        TEST(a_constant_that_comes_first_gives_its_type),
        TEST(a_norm_with_given_statistics_is_computed_whole),
        TEST(an_empty_source_may_have_any_number_of_rows),
        TEST(weights_may_be_shared_by_different_strides),
        TEST(strides_divisors_and_maxima_do_not_commute),
        TEST(rows_that_depend_on_others_are_computed_whole),
        TEST(a_factor_by_position_is_not_one_by_channel),
        TEST(only_zeros_around_the_image_are_a_convolutions_padding),
        TEST(only_a_plain_softmax_over_keys_is_attention),
    };
    return RUN_TESTS(tests);
}
