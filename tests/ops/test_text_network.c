// A masked text network, call by call in 2-D and 1-D, and as a graph: mask, two convolutions
// with ReLU, reshape, swap the last two axes, mask again, and take the maximum over the steps.
#include "reference/conv.h"
#include "support/graphs.h"
#include "support/testing.h"

enum {
    BATCH = 2,
    FEATURES = 10,
    STEPS = 20,
    HIDDEN = 16,
    OUTPUTS = 32
};

static const double far_below = -1e7;

typedef struct layer {
    kilnn_tensor weights, bias;
    int64_t padding;
} layer;

typedef struct network {
    kilnn_tensor input;
    int64_t lengths[BATCH];
    layer layers[2];
} network;

static layer random_layer(int64_t out, int64_t in, int64_t kernel, int64_t padding) {
    return (layer){random_f32(KILNN_LIST(out, in, 1, kernel), DENSE, true),
                   random_f32(KILNN_LIST(out), DENSE, true), padding};
}

static ref_array expected_layer(const layer *l, const ref_array *src) {
    ref_array weights = values_of(&l->weights), bias = values_of(&l->bias);
    ref_array dst =
        ref_conv(&(kilnn_conv_args){.padding = KILNN_LIST(0, l->padding)}, src, &weights, &bias);
    for (int64_t i = 0; i < dst.count; i++)
        dst.values[i] = fmax(dst.values[i], 0);
    return dst;
}

// The data are small integers, so the errors stay 0.
static ref_array expected_result(const network *net) {
    ref_array x = values_of(&net->input), result = ref_zeros(KILNN_LIST(BATCH, OUTPUTS));
    for (int64_t i = 0; i < x.count; i++)
        if (i % STEPS >= net->lengths[i / STEPS / FEATURES])
            x.values[i] = 0;
    for (int i = 0; i < COUNT_OF(net->layers); i++)
        x = expected_layer(&net->layers[i], &x);
    const int64_t steps = x.shape.values[3];
    for (int64_t i = 0; i < result.count; i++) {
        result.values[i] = far_below;
        for (int64_t step = 0; step <= net->lengths[i / OUTPUTS]; step++)
            result.values[i] = fmax(result.values[i], x.values[i * steps + step]);
    }
    return result;
}

static kilnn_tensor without_height(kilnn_tensor tensor) {
    assert_ok(kilnn_reshape(&tensor, KILNN_LIST(tensor.shape[0], tensor.shape[1], -1), &tensor));
    return tensor;
}

static kilnn_tensor run_layer(const layer *l, kilnn_tensor src, layout order) {
    kilnn_conv_args args = {.src = src,
                            .weights = src.rank == 3 ? without_height(l->weights) : l->weights,
                            .bias = l->bias,
                            .padding =
                                src.rank == 3 ? KILNN_LIST(l->padding) : KILNN_LIST(0, l->padding),
                            .post = KILNN_POST(kilnn_post_relu())};
    kilnn_list shape;
    assert_ok(kilnn_conv_shape(&args, &shape));
    args.dst = new_tensor(KILNN_F32, shape, order);
    assert_ok(kilnn_conv(&args));
    return args.dst;
}

static kilnn_tensor run_network(const network *net, bool is_1d, layout order) {
    const int64_t longer[BATCH] = {net->lengths[0] + 1, net->lengths[1] + 1};
    kilnn_tensor input = is_1d ? without_height(net->input) : net->input;
    kilnn_tensor x = new_tensor(KILNN_F32, shape_of(&input), order);
    kilnn_sequence_mask_args first = {.src = input,
                                      .lengths =
                                          kilnn_dense(net->lengths, KILNN_S64, KILNN_LIST(BATCH)),
                                      .dst = x,
                                      .axis = -1};
    assert_ok(kilnn_sequence_mask(&first));
    for (int i = 0; i < COUNT_OF(net->layers); i++)
        x = run_layer(&net->layers[i], x, order);
    x = without_height(x);
    assert_ok(kilnn_permute(&x, KILNN_LIST(0, 2, 1), &x));
    kilnn_sequence_mask_args second = {.src = x,
                                       .lengths = kilnn_dense(longer, KILNN_S64, KILNN_LIST(BATCH)),
                                       .dst = x,
                                       .axis = 1,
                                       .value.real = far_below};
    assert_ok(kilnn_sequence_mask(&second));
    kilnn_reduce_args maximum = {.kind = KILNN_REDUCE_MAX,
                                 .src = x,
                                 .dst = new_tensor(KILNN_F32, KILNN_LIST(BATCH, OUTPUTS), DENSE),
                                 .axes = KILNN_LIST(1)};
    assert_ok(kilnn_reduce(&maximum));
    return maximum.dst;
}

static kilnn_model *network_as_model(const network *net, bool is_1d) {
    kilnn_graph *g = new_graph();
    kilnn_value x = any_input(g, "x", KILNN_F32, is_1d ? 3 : 4);
    const kilnn_value lengths = any_input(g, "lengths", KILNN_S64, 1);
    x = kilnn_graph_sequence_mask(g, x, lengths, &(kilnn_sequence_mask_args){.axis = -1});
    for (const layer *l = net->layers; l < net->layers + COUNT_OF(net->layers); l++) {
        const kilnn_tensor weights = is_1d ? without_height(l->weights) : l->weights;
        const kilnn_list padding = is_1d ? KILNN_LIST(l->padding) : KILNN_LIST(0, l->padding);
        x = kilnn_graph_conv(g, x, kilnn_graph_constant(g, &weights),
                             kilnn_graph_constant(g, &l->bias),
                             &(kilnn_conv_args){.padding = padding});
        x = kilnn_graph_unary(g, KILNN_RELU, x, 0, 0);
    }
    x = kilnn_graph_reshape(g, x, KILNN_LIST(KILNN_SAME_SIZE, KILNN_SAME_SIZE, -1));
    x = kilnn_graph_permute(g, x, KILNN_LIST(0, 2, 1));
    const kilnn_value one = kilnn_graph_scalar(g, KILNN_S64, (kilnn_scalar){.integer = 1});
    x = kilnn_graph_sequence_mask(g, x, kilnn_graph_binary(g, KILNN_ADD, lengths, one),
                                  &(kilnn_sequence_mask_args){.axis = 1, .value.real = far_below});
    const kilnn_reduce_args maximum = {.kind = KILNN_REDUCE_MAX, .axes = KILNN_LIST(1)};
    return compile_with(g, kilnn_graph_reduce(g, x, &maximum));
}

static void steps_past_a_length_do_not_reach_the_result(void) {
    network net = {random_f32(KILNN_LIST(BATCH, FEATURES, 1, STEPS), DENSE, true),
                   {STEPS, 0},
                   {random_layer(HIDDEN, FEATURES, 2, 1), random_layer(OUTPUTS, HIDDEN, 4, 2)}};
    *f32_at(&net.input, KILNN_LIST(1, 0, 0, 0)) = NAN;
    ref_array expected = expected_result(&net);
    assert_true(largest_magnitude(&expected) > 100);
    for (int form = 0; form < 4; form++) {
        kilnn_tensor result = run_network(&net, form % 2, form < 2 ? DENSE : CHANNELS_LAST);
        assert_close(&result, &expected);
    }
    const kilnn_tensor lengths = kilnn_dense(net.lengths, KILNN_S64, KILNN_LIST(BATCH));
    for (int is_1d = 0; is_1d < 2; is_1d++) {
        runner r = new_runner(network_as_model(&net, is_1d));
        assert_close(RUN(&r, is_1d ? without_height(net.input) : net.input, lengths), &expected);
        end_runner(&r);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(steps_past_a_length_do_not_reach_the_result)};
    return RUN_KERNEL_TESTS(tests);
}
