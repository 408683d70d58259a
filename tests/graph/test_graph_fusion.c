// Each network is built twice. On a constant, the graph computes it call by call as it is built. On
// an input, it is fused and placed in the arena. The two must agree.
#include "support/graphs.h"
#include "support/testing.h"

#include <math.h>
#include <string.h>

typedef kilnn_value network(kilnn_graph *g, kilnn_value x);

#define ADD(a, b) kilnn_graph_binary(g, KILNN_ADD, a, b)
#define TIMES(a, b) kilnn_graph_binary(g, KILNN_MULTIPLY, a, b)
#define OVER(a, b) kilnn_graph_binary(g, KILNN_DIVIDE, a, b)
#define APPLY(function, x) kilnn_graph_unary(g, function, x, 0, 0)
#define NUMBER(value) f32_scalar(g, value)
#define WEIGHTS(...) random_constant(g, KILNN_LIST(__VA_ARGS__))

// Some rewrites need the shapes when the model is compiled.
static bool has_fixed_shape;

// Null `layers` allows any.
static void check_within(network *build, kilnn_list shape, const char *layers, double error) {
    const kilnn_tensor input = random_f32(shape, ANY_INPUT, false);
    const uint64_t seed = random_bits();
    kilnn_graph *eager = new_graph(), *g = new_graph();
    random_seed(seed);
    runner plain =
        new_runner(compile_with(eager, build(eager, kilnn_graph_constant(eager, &input))));
    ref_array expected = values_of(run_on(&plain, NULL, 0));
    assert_layers(&plain, "");
    set_errors(&expected, error * largest_magnitude(&expected));
    random_seed(seed);
    kilnn_signature fixed = {"x", KILNN_F32, shape.count, {0}, {0}};
    memcpy(fixed.shape, shape.values, (size_t)shape.count * sizeof *fixed.shape);
    const kilnn_value x =
        has_fixed_shape ? kilnn_graph_input(g, &fixed) : any_input(g, "x", KILNN_F32, shape.count);
    runner fused = new_runner(compile_with(g, build(g, x)));
    for (int run = 0; run < 2; run++)
        assert_close(RUN(&fused, input), &expected);
    if (layers)
        assert_layers(&fused, layers);
    end_runner(&plain);
    end_runner(&fused);
}

static void check(network *build, kilnn_list shape, const char *layers) {
    check_within(build, shape, layers, 2e-5);
}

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

static kilnn_value grown(kilnn_graph *g, kilnn_value x, int64_t channels) {
    return kilnn_graph_conv(g, x, WEIGHTS(16, channels, 1, 1), 0, NULL);
}

static kilnn_value dense_block(kilnn_graph *g, kilnn_value x) {
    kilnn_value features[4] = {grown(g, x, 3)};
    for (int i = 1; i < 4; i++)
        features[i] = grown(g, kilnn_graph_concat(g, features, i, 1), INT64_C(16) * i);
    return kilnn_graph_concat(g, features, 4, 1);
}

static kilnn_value halves_and_nested_concats(kilnn_graph *g, kilnn_value x) {
    x = grown(g, x, 3);
    kilnn_value parts[] = {kilnn_graph_slice(g, x, 1, 0, 8, 1),
                           kilnn_graph_slice(g, x, 1, 8, 16, 1), 0};
    parts[2] = grown(g, parts[1], 8);
    parts[0] = kilnn_graph_concat(g, parts, 3, 1);
    x = kilnn_graph_permute(g, parts[0], KILNN_LIST(0, 2, 3, 1));
    x = kilnn_graph_matmul(g, x, WEIGHTS(32, 5), 0);
    parts[1] = kilnn_graph_permute(g, x, KILNN_LIST(0, 3, 1, 2));
    return kilnn_graph_concat(g, parts, 2, 1);
}

static void concats_copy_nothing(void) {
    check(dense_block, KILNN_LIST(2, 3, 4, 5), "conv conv conv conv");
    check(halves_and_nested_concats, KILNN_LIST(2, 3, 4, 5), "conv conv matmul");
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
    has_fixed_shape = true;
    check(pyramid, KILNN_LIST(2, 6, 5, 7), "abs conv resample concat conv+add");
    has_fixed_shape = false;
}

static kilnn_value flattened_product(kilnn_graph *g, kilnn_value x) {
    x = kilnn_graph_matmul(g, kilnn_graph_reshape(g, x, KILNN_LIST(-1, 256)), WEIGHTS(256, 200),
                           WEIGHTS(200));
    return APPLY(KILNN_RELU,
                 TIMES(kilnn_graph_reshape(g, x, KILNN_LIST(2, -1, 200)), WEIGHTS(200)));
}

static void a_flattened_product_takes_a_factor_and_a_tail(void) {
    check(flattened_product, KILNN_LIST(2, 70, 256), "matmul+relu");
    has_fixed_shape = true;
    check(flattened_product, KILNN_LIST(1, 140, 256), "matmul+relu");
    has_fixed_shape = false;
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

// MobileViT's way from an image to patches.
static kilnn_value unfolded(kilnn_graph *g, kilnn_value x) {
    x = kilnn_graph_reshape(g, APPLY(KILNN_ABS, x), KILNN_LIST(15, 2, 4, 2));
    x = kilnn_graph_permute(g, x, KILNN_LIST(0, 2, 1, 3));
    x = kilnn_graph_reshape(g, x, KILNN_LIST(1, 5, 12, 4));
    x = kilnn_graph_reshape(g, kilnn_graph_permute(g, x, KILNN_LIST(0, 3, 2, 1)),
                            KILNN_LIST(48, 5));
    return kilnn_graph_softmax(g, x, NULL);
}

static void reshapes_in_a_row_copy_once(void) {
    check(unfolded, KILNN_LIST(1, 5, 6, 8), "abs reshape softmax");
}

static kilnn_list random_factors(void) {
    kilnn_list shape = KILNN_LIST(1, 1, 1, 1);
    static const int64_t primes[] = {2, 2, 2, 2, 3, 3};
    for (int i = 0; i < COUNT_OF(primes); i++)
        shape.values[random_int(0, 3)] *= primes[i];
    return shape;
}

static kilnn_value random_views(kilnn_graph *g, kilnn_value x) {
    for (int i = 0; i < 5; i++) {
        const int64_t turn = random_int(0, 3);
        x = kilnn_graph_reshape(g, one_in(4) ? APPLY(KILNN_TANH, x) : x, random_factors());
        x = kilnn_graph_permute(g, x,
                                KILNN_LIST(turn, (turn + 2) % 4, (turn + 1) % 4, (turn + 3) % 4));
    }
    return kilnn_graph_slice(g, x, (int)random_int(-4, 3), -1, INT64_MAX, 1);
}

// Values are joined, cut and read again in any way. Each is (2, a multiple of 16, 3, 3).
static kilnn_value random_concats(kilnn_graph *g, kilnn_value x) {
    kilnn_value values[14] = {x}, parts[4];
    int64_t channels[14] = {16};
    for (int i = 1; i < COUNT_OF(values); i++) {
        const int count = (int)random_int(1, 4),
                  last = one_in(2) ? i - 1 : (int)random_int(0, i - 1);
        const int64_t choice = i == COUNT_OF(values) - 1 ? 0 : random_int(0, 7);
        const kilnn_value a = values[last];
        channels[i] = choice < 3 ? 0 : choice < 6 ? channels[last] : 16;
        for (int j = 0; j < count && choice < 3; j++) {
            const int64_t at =
                one_in(4) || last + j + 1 < count ? random_int(0, i - 1) : last + j + 1 - count;
            parts[j] = values[at];
            channels[i] += channels[at];
        }
        values[i] = choice < 3    ? kilnn_graph_concat(g, parts, count, 1)
                    : choice == 3 ? ADD(a, APPLY(KILNN_TANH, a))
                    : choice == 4 ? kilnn_graph_permute(g, a, KILNN_LIST(0, 1, 3, 2))
                    : choice == 5 ? kilnn_graph_slice(g, a, 2, INT64_MAX, INT64_MIN, -1)
                    : choice == 6 ? kilnn_graph_slice(g, a, 1, channels[last] - 16, INT64_MAX, 1)
                                  : APPLY(KILNN_TANH, grown(g, a, channels[last]));
    }
    return APPLY(KILNN_TANH, values[COUNT_OF(values) - 1]);
}

// Every value is (2, 4, 4, 4), and is made from earlier ones.
static kilnn_value random_step(kilnn_graph *g, kilnn_value a, kilnn_value b) {
    const kilnn_conv_args padded = {.padding = KILNN_LIST(1, 1)};
    const kilnn_value pair[] = {a, b};
    const int axis = (int)random_int(1, 3);
    switch (random_int(0, 8)) {
    case 0:
        return APPLY(KILNN_TANH, kilnn_graph_conv(g, a, WEIGHTS(4, 4, 3, 3), 0, &padded));
    case 1:
        return kilnn_graph_binary(g, one_in(2) ? KILNN_ADD : KILNN_SUBTRACT, a, b);
    case 2:
        return kilnn_graph_permute(g, a,
                                   one_in(2) ? KILNN_LIST(0, 2, 3, 1) : KILNN_LIST(0, 1, 3, 2));
    case 3:
        return kilnn_graph_slice(g, kilnn_graph_concat(g, pair, 2, axis), axis, 2, 6, 1);
    case 4:
        return kilnn_graph_slice(g, a, axis, INT64_MAX, INT64_MIN, -1);
    case 5:
        return kilnn_graph_softmax(g, a, &(kilnn_softmax_args){.axis = KILNN_LIST(axis)});
    case 6:
        a = APPLY(KILNN_ABS, kilnn_graph_reshape(g, a, KILNN_LIST(8, 16)));
        return kilnn_graph_reshape(g, a, KILNN_LIST(2, 4, 4, 4));
    case 7:
        return TIMES(kilnn_graph_matmul(g, a, WEIGHTS(4, 4), 0), WEIGHTS(4, 1, 1));
    default:
        return APPLY(KILNN_SIGMOID, a);
    }
}

static kilnn_value random_network(kilnn_graph *g, kilnn_value x) {
    kilnn_value values[16] = {x};
    for (int i = 1; i < COUNT_OF(values); i++) {
        const kilnn_value a = values[one_in(3) ? random_int(0, i - 1) : i - 1];
        values[i] = random_step(g, a, values[random_int(0, i - 1)]);
    }
    x = ADD(values[COUNT_OF(values) - 1], APPLY(KILNN_EXP, APPLY(KILNN_TANH, x)));
    return one_in(2) ? x : kilnn_graph_slice(g, x, (int)random_int(0, 3), 1, 3, 1);
}

static void random_problem(void) {
    if (one_in(2))
        check_within(random_network, KILNN_LIST(2, 4, 4, 4), NULL, 1e-4);
    else if (one_in(3))
        check_within(random_views, KILNN_LIST(4, 6, 6), NULL, 1e-4);
    else
        check_within(random_concats, KILNN_LIST(2, 16, 3, 3), NULL, 1e-4);
}

static void random_networks_share_the_arena_safely(void) {
    for_each_seed(1000, random_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(padding_and_batch_norm_go_into_a_convolution),
        TEST(activations_that_are_spelled_out_are_recognised),
        TEST(layer_norm_softmax_and_attention_become_one_layer_each),
        TEST(tails_reach_through_views),
        TEST(channels_of_any_size_keep_their_digits_in_a_wide_product),
        TEST(quantisation_goes_into_the_product),
        TEST(concats_copy_nothing),
        TEST(channels_are_mixed_on_the_smaller_image),
        TEST(a_flattened_product_takes_a_factor_and_a_tail),
        TEST(only_the_slice_that_is_read_is_computed),
        TEST(reshapes_in_a_row_copy_once),
        TEST(values_stay_bytes_between_products),
        TEST(norms_by_channel_take_no_extra_pass),
        TEST(random_networks_share_the_arena_safely),
    };
    return RUN_TESTS(tests);
}
