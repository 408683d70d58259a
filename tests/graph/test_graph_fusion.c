// Networks become fewer layers, with the same results.
#include "support/networks.h"
#include "support/testing.h"

#include <math.h>

static kilnn_value residual_block(kilnn_graph *g, kilnn_value x) {
    const kilnn_pad_args pad = {.before = KILNN_LIST(0, 0, 1, 2), .after = KILNN_LIST(0, 0, 1, 0)};
    const kilnn_norm_args norm = {.kind = KILNN_NORM_BATCH, .epsilon = 0.1F};
    kilnn_value y = kilnn_graph_conv(g, kilnn_graph_pad(g, x, &pad), WEIGHTS(6, 6, 3, 3), 0, NULL);
    y = kilnn_graph_norm(g, y, WEIGHTS(6), WEIGHTS(6), WEIGHTS(6), APPLY(KILNN_ABS, WEIGHTS(6)),
                         &norm);
    return APPLY(KILNN_RELU, ADD(x, TIMES(y, WEIGHTS(6, 1, 1))));
}

static void padding_and_batch_norm_go_into_a_convolution(void) {
    check(residual_block, KILNN_LIST(2, 6, 7, 9), "conv+add+relu");
}

static kilnn_value gelu_layer(kilnn_graph *g, kilnn_value x) {
    const kilnn_value y = ADD(WEIGHTS(5), kilnn_graph_matmul(g, x, WEIGHTS(7, 5), 0));
    return TIMES(TIMES(y, ADD(APPLY(KILNN_ERF, OVER(y, NUMBER(sqrt(2)))), NUMBER(1))), NUMBER(0.5));
}

static kilnn_value tanh_gelu(kilnn_graph *g, kilnn_value x) {
    const kilnn_value cube = kilnn_graph_binary(g, KILNN_POWER, x, NUMBER(3));
    const kilnn_value inner = TIMES(NUMBER(sqrt(2 / M_PI)), ADD(x, TIMES(cube, NUMBER(0.044715))));
    return TIMES(TIMES(x, NUMBER(0.5)), ADD(NUMBER(1), APPLY(KILNN_TANH, inner)));
}

static kilnn_value not_quite_gelu(kilnn_graph *g, kilnn_value x) {
    return TIMES(TIMES(x, ADD(APPLY(KILNN_ERF, OVER(x, NUMBER(1.42))), NUMBER(1))), NUMBER(0.5));
}

static kilnn_value swish(kilnn_graph *g, kilnn_value x) {
    return TIMES(APPLY(KILNN_SIGMOID, TIMES(x, NUMBER(1.702))), x);
}

static void activations_that_are_spelled_out_are_recognised(void) {
    check(gelu_layer, KILNN_LIST(3, 4, 7), "matmul+gelu");
    check(tanh_gelu, KILNN_LIST(40), "gelu_tanh");
    check(swish, KILNN_LIST(40), "swish");
    check(not_quite_gelu, KILNN_LIST(40), "divide+erf+add+multiply+multiply");
}

static kilnn_value layer_norm(kilnn_graph *g, kilnn_value x) {
    const kilnn_reduce_args mean = {
        .kind = KILNN_REDUCE_MEAN, .axes = KILNN_LIST(-1), .keep_axes = true};
    const kilnn_value d = kilnn_graph_binary(g, KILNN_SUBTRACT, x, kilnn_graph_reduce(g, x, &mean));
    const kilnn_value variance = kilnn_graph_reduce(g, TIMES(d, d), &mean);
    return ADD(TIMES(OVER(d, APPLY(KILNN_SQRT, ADD(variance, NUMBER(0.01)))), WEIGHTS(9)),
               WEIGHTS(9));
}

static kilnn_value attention(kilnn_graph *g, kilnn_value x) {
    const kilnn_value heads = kilnn_graph_reshape(g, x, KILNN_LIST(2, 5, 3, 4));
    const kilnn_value query = kilnn_graph_permute(g, heads, KILNN_LIST(0, 2, 1, 3));
    const kilnn_value keys = kilnn_graph_permute(g, heads, KILNN_LIST(0, 2, 3, 1));
    kilnn_value y = kilnn_graph_matmul(g, TIMES(query, NUMBER(3)), keys, 0);
    const kilnn_value biases = kilnn_graph_permute(g, WEIGHTS(1, 1, 5, 2), KILNN_LIST(3, 0, 1, 2));
    y = kilnn_graph_softmax(g, ADD(OVER(y, NUMBER(2)), biases), NULL);
    y = kilnn_graph_permute(g, kilnn_graph_matmul(g, y, query, 0), KILNN_LIST(0, 2, 1, 3));
    return kilnn_graph_reshape(g, y, KILNN_LIST(2, 5, 12));
}

static kilnn_value log_softmax(kilnn_graph *g, kilnn_value x) {
    kilnn_reduce_args along = {.kind = KILNN_REDUCE_MAX, .axes = KILNN_LIST(1), .keep_axes = true};
    const kilnn_value d =
        kilnn_graph_binary(g, KILNN_SUBTRACT, x, kilnn_graph_reduce(g, x, &along));
    along.kind = KILNN_REDUCE_SUM;
    const kilnn_value sum = kilnn_graph_reduce(g, APPLY(KILNN_EXP, d), &along);
    return kilnn_graph_binary(g, KILNN_SUBTRACT, d, APPLY(KILNN_LOG, sum));
}

static void layer_norm_softmax_and_attention_become_one_layer_each(void) {
    check(log_softmax, KILNN_LIST(3, 4, 9), "softmax");
    check(layer_norm, KILNN_LIST(3, 4, 9), "norm");
    check(attention, KILNN_LIST(2, 5, 12), "attention");
}

static kilnn_value scaled_after_transposing(kilnn_graph *g, kilnn_value x) {
    kilnn_value y = kilnn_graph_permute(g, x, KILNN_LIST(0, 2, 3, 1));
    y = kilnn_graph_permute(g, kilnn_graph_matmul(g, y, WEIGHTS(4, 4), 0), KILNN_LIST(0, 3, 1, 2));
    return ADD(TIMES(y, WEIGHTS(4, 1, 1)), x);
}

static void tails_reach_through_views(void) {
    check(scaled_after_transposing, KILNN_LIST(2, 4, 3, 5), "matmul+add");
}

static kilnn_value wide_pointwise(kilnn_graph *g, kilnn_value x) {
    const kilnn_value sizes = APPLY(KILNN_EXP, TIMES(WEIGHTS(300, 1, 1, 1), NUMBER(5)));
    const kilnn_conv_args strided = {.stride = KILNN_LIST(2, 1)};
    const kilnn_value y =
        kilnn_graph_conv(g, x, TIMES(WEIGHTS(300, 200, 1, 1), sizes), WEIGHTS(300), &strided);
    return OVER(y, kilnn_graph_reshape(g, sizes, KILNN_LIST(300, 1, 1)));
}

static void channels_of_any_size_keep_their_digits_in_a_wide_product(void) {
    check(wide_pointwise, KILNN_LIST(1, 200, 11, 13), NULL);
}

static kilnn_value through_bytes(kilnn_graph *g, kilnn_value x, kilnn_type type, kilnn_value scale,
                                 int64_t zero) {
    const kilnn_value zero_point = kilnn_graph_scalar(g, type, (kilnn_scalar){.integer = zero});
    const kilnn_value bytes = kilnn_graph_convert(g, x, type, scale, zero_point);
    return kilnn_graph_convert(g, kilnn_graph_scaled(g, bytes, scale, zero_point), KILNN_F32, 0, 0);
}

// Scales that are powers of 2 leave no tie to round differently.
static kilnn_value quantised_layer(kilnn_graph *g, kilnn_value x) {
    const kilnn_value weights = through_bytes(g, WEIGHTS(5, 4, 3, 3), KILNN_S8, NUMBER(0x1p-6), 0);
    x = through_bytes(g, x, KILNN_U8, NUMBER(0x1p-6), 100);
    x = APPLY(KILNN_RELU, kilnn_graph_conv(g, x, weights, 0, NULL));
    return through_bytes(g, x, KILNN_U8, NUMBER(0x1p-5), 0);
}

static void quantisation_goes_into_the_product(void) {
    check_within(quantised_layer, KILNN_LIST(1, 4, 8, 8), "reorder conv+relu+quantise reorder", 0);
}

static kilnn_value quantised_neck(kilnn_graph *g, kilnn_value x) {
    const kilnn_pool_args halve = {.kind = KILNN_POOL_MAX, .kernel = KILNN_LIST(2, 2)};
    const kilnn_resample_args enlarge = {.kind = KILNN_RESAMPLE_NEAREST, .size = KILNN_LIST(8, 8)};
    kilnn_value parts[] = {through_bytes(g, x, KILNN_U8, NUMBER(0x1p-6), 100), 0};
    x = through_bytes(g, kilnn_graph_pool(g, parts[0], &halve, NULL), KILNN_U8, NUMBER(0x1p-6), 90);
    x = through_bytes(g, APPLY(KILNN_ABS, x), KILNN_S8, NUMBER(0x1p-6), -20);
    parts[1] = through_bytes(g, kilnn_graph_resample(g, x, &enlarge), KILNN_U8, NUMBER(0x1p-7), 0);
    return through_bytes(g, kilnn_graph_concat(g, parts, 2, 1), KILNN_U8, NUMBER(0x1p-7), 128);
}

static void values_stay_bytes_between_products(void) {
    check_within(quantised_neck, KILNN_LIST(1, 4, 8, 8),
                 "reorder pool+quantise abs resample+quantise concat reorder", 0);
}

static kilnn_value group_norm(kilnn_graph *g, kilnn_value x) {
    const kilnn_norm_args instance = {.kind = KILNN_NORM_INSTANCE, .epsilon = 0.1F};
    x = kilnn_graph_conv(g, x, WEIGHTS(6, 2, 1, 1), 0, NULL);
    x = kilnn_graph_reshape(g, x, KILNN_LIST(2, 3, -1));
    x = kilnn_graph_norm(g, x, WEIGHTS(3), WEIGHTS(3), 0, 0, &instance);
    x = TIMES(kilnn_graph_reshape(g, x, KILNN_LIST(2, 6, 4, 5)), WEIGHTS(6, 1, 1));
    return APPLY(KILNN_RELU, ADD(WEIGHTS(1, 6, 1, 1), x));
}

static kilnn_value normed_product(kilnn_graph *g, kilnn_value x) {
    const kilnn_norm_args batch = {.kind = KILNN_NORM_BATCH, .epsilon = 0.1F};
    x = kilnn_graph_reshape(g, kilnn_graph_matmul(g, x, WEIGHTS(7, 5), WEIGHTS(5)),
                            KILNN_LIST(-1, 5));
    return kilnn_graph_norm(g, x, WEIGHTS(5), WEIGHTS(5), WEIGHTS(5), APPLY(KILNN_ABS, WEIGHTS(5)),
                            &batch);
}

static void norms_by_channel_take_no_extra_pass(void) {
    check(group_norm, KILNN_LIST(2, 2, 4, 5), "conv norm+relu");
    check(normed_product, KILNN_LIST(3, 4, 7), "matmul");
}

static kilnn_value transition(kilnn_graph *g, kilnn_value x) {
    const kilnn_pool_args halve = {
        .kind = KILNN_POOL_AVERAGE_PADDED, .kernel = KILNN_LIST(2, 2), .round_up = true};
    return kilnn_graph_pool(g, kilnn_graph_conv(g, x, WEIGHTS(4, 6, 1, 1), WEIGHTS(4), NULL),
                            &halve, NULL);
}

static kilnn_value padded_transition(kilnn_graph *g, kilnn_value x) {
    const kilnn_pool_args halve = {
        .kind = KILNN_POOL_AVERAGE_PADDED, .kernel = KILNN_LIST(2, 2), .padding = KILNN_LIST(1, 1)};
    return kilnn_graph_pool(g, kilnn_graph_conv(g, x, WEIGHTS(4, 6, 1, 1), WEIGHTS(4), NULL),
                            &halve, NULL);
}

static kilnn_value pyramid(kilnn_graph *g, kilnn_value x) {
    const kilnn_resample_args enlarge = {.kind = KILNN_RESAMPLE_LINEAR, .size = KILNN_LIST(5, 7)};
    const kilnn_value small = kilnn_graph_slice(g, x, 2, 0, 2, 1);
    const kilnn_value parts[] = {x, kilnn_graph_resample(g, small, &enlarge), APPLY(KILNN_ABS, x)};
    return kilnn_graph_conv(g, kilnn_graph_concat(g, parts, 3, 1), WEIGHTS(4, 18, 1, 1), WEIGHTS(4),
                            NULL);
}

static void channels_are_mixed_on_the_smaller_image(void) {
    check(transition, KILNN_LIST(2, 6, 5, 7), "pool conv");
    check(padded_transition, KILNN_LIST(2, 6, 5, 7), "conv pool");
    check_with_fixed_shape(pyramid, KILNN_LIST(2, 6, 5, 7), "abs conv resample concat conv+add");
}

static kilnn_value flattened_product(kilnn_graph *g, kilnn_value x) {
    x = kilnn_graph_matmul(g, kilnn_graph_reshape(g, x, KILNN_LIST(-1, 256)), WEIGHTS(256, 200),
                           WEIGHTS(200));
    return APPLY(KILNN_RELU,
                 TIMES(kilnn_graph_reshape(g, x, KILNN_LIST(2, -1, 200)), WEIGHTS(200)));
}

static void a_flattened_product_takes_a_factor_and_a_tail(void) {
    check(flattened_product, KILNN_LIST(2, 70, 256), "matmul+relu");
    check_with_fixed_shape(flattened_product, KILNN_LIST(1, 140, 256), "matmul+relu");
}

static kilnn_value one_token(kilnn_graph *g, kilnn_value x) {
    const kilnn_norm_args layer = {.kind = KILNN_NORM_LAYER, .epsilon = 0.1F};
    x = ADD(x, attention(g, x));
    const kilnn_value y = kilnn_graph_norm(g, x, WEIGHTS(12), 0, 0, 0, &layer);
    x = ADD(x, kilnn_graph_matmul(g, APPLY(KILNN_TANH, y), WEIGHTS(12, 12), WEIGHTS(5, 12)));
    return kilnn_graph_slice(g, x, -2, -3, 4, 1);
}

static void only_the_slice_that_is_read_is_computed(void) {
    check(one_token, KILNN_LIST(2, 5, 12), "attention add norm+tanh matmul+add");
    kilnn_graph *g = new_graph();
    runner r = new_runner(compile_with(g, one_token(g, any_input(g, "x", KILNN_F32, 3))));
    RUN(&r, random_f32(KILNN_LIST(2, 5, 12), ANY_INPUT, false));
    int count;
    const kilnn_layer *layers = kilnn_session_profile(r.session, &count);
    for (int i = 1; i < count; i++)
        assert_int_equal(layers[i].shape.values[layers[i].shape.count - 2], 2);
    end_runner(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(padding_and_batch_norm_go_into_a_convolution),
        TEST(activations_that_are_spelled_out_are_recognised),
        TEST(layer_norm_softmax_and_attention_become_one_layer_each),
        TEST(tails_reach_through_views),
        TEST(channels_of_any_size_keep_their_digits_in_a_wide_product),
        TEST(quantisation_goes_into_the_product),
        TEST(channels_are_mixed_on_the_smaller_image),
        TEST(a_flattened_product_takes_a_factor_and_a_tail),
        TEST(only_the_slice_that_is_read_is_computed),
        TEST(values_stay_bytes_between_products),
        TEST(norms_by_channel_take_no_extra_pass),
    };
    return RUN_TESTS(tests);
}
