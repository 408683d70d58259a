// Recurrent networks on extreme and special values, and with bad arguments.
#include "support/rnn_problem.h"
#include "support/testing.h"

// Products that would saturate in pairs of 16 bits. Without scales, a ReLU's h is sum + bias.
static void extreme_bytes_sum_exactly(void) {
    const int64_t inputs = 499, units = 80;
    for (int i = 0; i < 4; i++) {
        const double number = i & 1 ? 255 : -128, weight = i & 2 ? 127 : -128;
        const kilnn_rnn_weights weights = {
            .src = new_tensor(KILNN_S8, KILNN_LIST(units, inputs), DENSE),
            .state = new_tensor(KILNN_S8, KILNN_LIST(units, units), DENSE),
            .src_bias = new_tensor(KILNN_F32, KILNN_LIST(units), DENSE)};
        const kilnn_rnn_args args = {
            .network = {.cell = KILNN_RNN_RELU, .layers = 1, .weights = &weights},
            .src = new_tensor(i & 1 ? KILNN_U8 : KILNN_S8, KILNN_LIST(1, 3, inputs), DENSE),
            .dst = new_tensor(KILNN_F32, KILNN_LIST(1, 3, units), DENSE)};
        fill(&args.src, number);
        fill(&weights.src, weight);
        fill(&weights.state, weight);
        fill(&weights.src_bias, 77 - number * weight * (double)inputs);
        assert_ok(kilnn_rnn(&args));
        for (cursor c = first_of(&args.dst); c.index < c.count; advance(&c))
            assert_true(load(&c) == 77);
    }
}

static void a_nan_stays_in_its_sequence_and_lasts(void) {
    for (int cell = KILNN_RNN_TANH; cell <= KILNN_GRU_RESET_FIRST; cell++) {
        const rnn_problem p =
            random_rnn((kilnn_rnn_network){.cell = cell, .layers = 2}, (rnn_sizes){3, 2, 4, 5});
        kilnn_rnn_args args = rnn_args_of(&p, false);
        args.lengths = args.attention = (kilnn_tensor){0};
        args.src = random_f32(KILNN_LIST(3, 2, 4), DENSE, false);
        *f32_at(&args.src, KILNN_LIST(1, 1, 2)) = NAN;
        args.dst = new_tensor(KILNN_F32, p.output_shapes[0], DENSE);
        assert_ok(kilnn_rnn(&args));
        for (cursor c = first_of(&args.dst); c.index < c.count; advance(&c))
            assert_int_equal(isnan(load(&c)) != 0, c.at[0] >= 1 && c.at[1] == 1);
    }
}

// The first of two sequences has no steps. It has a NaN for its state, or else a weight is
// infinite.
static void check_sequence_without_steps(kilnn_rnn_cell cell, kilnn_rnn_direction direction,
                                         bool has_infinite_weights) {
    const int64_t rows = cell == KILNN_GRU ? 15 : 5;
    const kilnn_list states = KILNN_LIST(1, 2, 5);
    const kilnn_rnn_weights weights = {.src = random_rnn_matrix(rows, 4),
                                       .state = random_rnn_matrix(rows, 5)};
    const kilnn_rnn_weights grads = {.state = random_rnn_matrix(rows, 5)};
    kilnn_rnn_args args = {
        .network = {.cell = cell, .direction = direction, .layers = 1, .weights = &weights},
        .src = random_f32(KILNN_LIST(3, 2, 4), DENSE, false),
        .lengths = kilnn_dense((const int32_t[]){0, 3}, KILNN_S32, KILNN_LIST(2)),
        .initial_state = random_f32(states, DENSE, false)};
    if (has_infinite_weights)
        *f32_at(&weights.src, KILNN_LIST(0, 0)) = *f32_at(&weights.state, KILNN_LIST(0, 0)) =
            INFINITY;
    else
        *f32_at(&args.initial_state, KILNN_LIST(0, 0, 2)) = NAN;
    kilnn_list shape;
    assert_ok(kilnn_rnn_workspace_shape(&args, &shape));
    args.workspace = new_tensor(KILNN_F32, shape, DENSE);
    assert_ok(kilnn_rnn(&args));
    const kilnn_rnn_backward_args backward = {
        .network = args.network,
        .src = args.src,
        .lengths = args.lengths,
        .workspace = args.workspace,
        .final_state_grad = random_f32(states, DENSE, false),
        .src_grad = new_tensor(KILNN_F32, shape_of(&args.src), ANY_OUTPUT),
        .initial_state_grad = new_tensor(KILNN_F32, states, DENSE),
        .weights_grad = &grads};
    assert_ok(kilnn_rnn_backward(&backward));
    assert_memory_equal(backward.initial_state_grad.data, backward.final_state_grad.data,
                        5 * sizeof(float));
    for (cursor c = first_of(&backward.src_grad); c.index < c.count; advance(&c))
        assert_true(c.at[1] == 1 || load(&c) == 0);
    for (cursor c = first_of(&grads.state); c.index < c.count; advance(&c))
        assert_true(has_infinite_weights || isfinite(load(&c)));
}

static void steps_past_a_length_reach_no_gradient(void) {
    for (int i = 0; i < 8; i++)
        check_sequence_without_steps(i & 1 ? KILNN_GRU : KILNN_RNN_TANH,
                                     i & 2 ? KILNN_RNN_REVERSE : KILNN_RNN_FORWARD, i & 4);
}

static void bad_arguments_are_named(void) {
    kilnn_rnn_weights weights[] = {
        {.src = random_rnn_matrix(15, 4), .state = random_rnn_matrix(15, 5)},
        {.src = random_rnn_matrix(15, 4), .state = random_rnn_matrix(15, 5)}};
    const kilnn_rnn_args good = {.network = {.cell = KILNN_GRU, .layers = 1, .weights = weights},
                                 .src = random_f32(KILNN_LIST(3, 2, 4), DENSE, false),
                                 .dst = new_tensor(KILNN_F32, KILNN_LIST(3, 2, 5), DENSE)};
    const snapshot before = take_snapshot(&good.dst);
    kilnn_rnn_args args = good;
    args.network.layers = 2;
    assert_invalid(kilnn_rnn(&args), "rnn", "weights[1].src", "(15,4)", "(15,5)");
    args.network.layers = 0;
    assert_invalid(kilnn_rnn(&args), "layers is 0");
    args = good;
    args.network.cell = KILNN_LSTM;
    assert_invalid(kilnn_rnn(&args), "weights[0].state", "multiple of 4");
    args = good;
    args.initial_cell = random_f32(KILNN_LIST(1, 2, 5), DENSE, false);
    assert_invalid(kilnn_rnn(&args), "initial_cell", "LSTM");
    args = good;
    args.lengths = kilnn_dense((const int32_t[]){3, 4}, KILNN_S32, KILNN_LIST(2));
    assert_invalid(kilnn_rnn(&args), "lengths[1] is 4", "0 to 3");
    args = good;
    args.workspace = new_tensor(KILNN_F32, KILNN_LIST(7), DENSE);
    assert_invalid(kilnn_rnn(&args), "workspace", "(7)");
    kilnn_rnn_backward_args backward = {.network = good.network, .src = good.src};
    assert_invalid(kilnn_rnn_backward(&backward), "rnn_backward", "workspace");
    assert_ok(
        kilnn_linear_packed_layout(&(kilnn_linear_args){.weights = weights->src}, &weights->src));
    assert_invalid(kilnn_rnn(&good), "weights[0].src", "packed");
    assert_matches(&before, "a refused call");
}

static void unsupported_types_are_named(void) {
    kilnn_rnn_weights weights = {.src = random_rnn_matrix(15, 4),
                                 .state = random_rnn_matrix(15, 5)};
    kilnn_rnn_args args = {.network = {.cell = KILNN_GRU, .layers = 1, .weights = &weights},
                           .src = random_coded(KILNN_U8, KILNN_LIST(3, 2, 4), DENSE),
                           .dst = new_tensor(KILNN_S8, KILNN_LIST(3, 2, 5), DENSE)};
    assert_unsupported(kilnn_rnn(&args), "weights[0].src", "f32", "s8 if src");
    quantize_rnn_matrix(&weights.src);
    quantize_rnn_matrix(&weights.state);
    assert_unsupported(kilnn_rnn(&args), "dst", "s8", "bf16", "u8");
    args.dst = new_coded(KILNN_U8, KILNN_LIST(3, 2, 5), DENSE, 1);
    assert_unsupported(kilnn_rnn(&args), "dst.scale");
    args.dst = (kilnn_tensor){0};
    args.workspace = new_tensor(KILNN_F32, KILNN_LIST(7), DENSE);
    assert_unsupported(kilnn_rnn(&args), "bytes", "workspace");
    weights.src.scale = kept(random_f32(KILNN_LIST(4), DENSE, false));
    assert_unsupported(kilnn_rnn(&args), "weights[0].src.scale", "rows");
    weights.state.zero_point = one_value(KILNN_S32, 1);
    assert_unsupported(kilnn_rnn(&args), "weights[0].state.zero_point");
    args.src.type = KILNN_F16;
    assert_unsupported(kilnn_rnn(&args), "src", "f16", "scale");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(extreme_bytes_sum_exactly),
        TEST(a_nan_stays_in_its_sequence_and_lasts),
        TEST(steps_past_a_length_reach_no_gradient),
        TEST(bad_arguments_are_named),
        TEST(unsupported_types_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
