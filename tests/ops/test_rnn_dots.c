// Recurrent networks and their gradients against the reference, and it against differences.
#include "support/rnn_problem.h"
#include "support/testing.h"

DEFINE_RUN(rnn)
DEFINE_RUN(rnn_backward)

static kilnn_type output_type(const rnn_problem *p, bool may_be_bytes) {
    if (may_be_bytes && p->grid.scale != 0 && one_in(2))
        return p->inputs[REF_RNN_SRC].type;
    return p->is_narrow ? random_float_type() : KILNN_F32;
}

static void assert_near(const rnn_problem *p, const kilnn_tensor *actual, ref_array expected) {
    double error = p->error * fmax(1, largest_magnitude(&expected));
    expected.shape = shape_of(actual);
    if (!is_float_type(actual->type)) {
        const ref_array values = expected;
        expected = ref_zeros(values.shape);
        for (int64_t i = 0; i < values.count; i++)
            expected.values[i] = values.values[i] / p->grid.scale + p->grid.zero_point;
        error /= p->grid.scale;
    }
    set_errors(&expected, error);
    assert_close(actual, &expected);
}

// Returns the workspace.
static kilnn_tensor check_forward(const rnn_problem *p, const ref_rnn_results *expected,
                                  bool trains) {
    kilnn_rnn_args args = rnn_args_of(p, one_in(3));
    kilnn_list shape;
    assert_ok(kilnn_rnn_shape(&args, &shape));
    assert_list_equal(shape, expected->outputs[0].shape);
    kilnn_list state, cell;
    assert_ok(kilnn_rnn_state_shape(&args, &state));
    assert_ok(kilnn_rnn_cell_shape(&args, &cell));
    assert_list_equal(state, p->output_shapes[1]);
    if (p->network.cell == KILNN_LSTM)
        assert_list_equal(cell, p->output_shapes[2]);
    if (p->network.direction == KILNN_RNN_BOTH_CONCAT && one_in(2))
        shape = KILNN_LIST(shape.values[0], shape.values[1], 2, shape.values[2] / 2);
    kilnn_tensor *fields[] = {&args.dst, &args.final_state, &args.final_cell}, outputs[3];
    const int64_t wanted = one_in(2) ? 7 : random_int(1, 3);
    int count = 0;
    for (int i = 0; i < (p->network.cell == KILNN_LSTM ? 3 : 2); i++)
        if (wanted >> i & 1)
            outputs[count++] = *fields[i] =
                new_tensor(output_type(p, i < 2), i ? p->output_shapes[i] : shape, ANY_OUTPUT);
    if (args.final_state.rank && args.initial_state.type == args.final_state.type && one_in(3)) {
        assert_ok(kilnn_reorder(&(kilnn_reorder_args){args.initial_state, args.final_state}));
        args.initial_state = args.final_state;
    }
    assert_ok(kilnn_rnn_workspace_shape(&args, &shape));
    args.workspace = trains ? new_tensor(KILNN_F32, shape, DENSE) : (kilnn_tensor){0};
    run_rnn(&args, outputs, count);
    for (int i = 0; i < REF_RNN_OUTPUTS; i++)
        if (fields[i]->rank)
            assert_near(p, fields[i], expected->outputs[i]);
    return args.workspace;
}

static void check_backward(const rnn_problem *p, ref_rnn_results *expected,
                           kilnn_tensor workspace) {
    const bool accumulates = one_in(3);
    kilnn_tensor grads[REF_RNN_INPUTS] = {0}, outputs[REF_RNN_INPUTS];
    int count = 0;
    for (int i = 0; i < REF_RNN_INPUTS; i++) {
        if (p->inputs[i].rank == 0 || (i != REF_RNN_WEIGHTS && one_in(5)))
            continue;
        outputs[count++] = grads[i] =
            new_tensor(output_type(p, false), shape_of(&p->inputs[i]), ANY_OUTPUT);
        if (accumulates && i >= REF_RNN_WEIGHTS) {
            fill(&grads[i], 0.5);
            for (int64_t at = 0; at < expected->input_grads[i].count; at++)
                expected->input_grads[i].values[at] += 0.5;
        }
    }
    const kilnn_rnn_args forward = rnn_args_of(p, one_in(4));
    kilnn_rnn_backward_args args = {.network = forward.network,
                                    .src = forward.src,
                                    .lengths = forward.lengths,
                                    .attention = forward.attention,
                                    .workspace = workspace,
                                    .dst_grad = p->output_grads[0],
                                    .final_state_grad = p->output_grads[1],
                                    .final_cell_grad = p->output_grads[2],
                                    .src_grad = grads[REF_RNN_SRC],
                                    .attention_grad = grads[REF_RNN_ATTENTION],
                                    .initial_state_grad = grads[REF_RNN_STATE],
                                    .initial_cell_grad = grads[REF_RNN_CELL],
                                    .weights_grad = rnn_weights_from(grads),
                                    .accumulates = accumulates};
    run_rnn_backward(&args, outputs, count);
    for (int i = 0; i < REF_RNN_INPUTS; i++)
        if (grads[i].rank)
            assert_near(p, &grads[i], expected->input_grads[i]);
}

// A value that is near a tie may be rounded either way, and the steps after it then differ a
// little.
static void check_bytes(rnn_problem p) {
    give_rnn_bytes(&p);
    const ref_rnn_problem reference = rnn_reference_of(&p);
    const ref_rnn_results expected = ref_rnn(&reference);
    if (expected.margin < 1e-4)
        p.error = 4 * p.grid.scale;
    check_forward(&p, &expected, false);
}

static void check_floats(const rnn_problem *p) {
    const ref_rnn_problem reference = rnn_reference_of(p);
    ref_rnn_results expected = ref_rnn(&reference);
    check_forward(p, &expected, false);
    check_backward(p, &expected, check_forward(p, &expected, true));
}

static void check_problem(int most_layers, rnn_sizes s) {
    rnn_problem p = random_rnn(random_rnn_network(most_layers), s);
    const int64_t types = random_int(0, 2);
    if (types == 1)
        give_rnn_narrow_floats(&p);
    if (types == 2)
        check_bytes(p);
    else
        check_floats(&p);
}

static void small_problem(void) {
    check_problem(3, (rnn_sizes){random_int(!one_in(8), 4), random_int(!one_in(8), 4),
                                 random_int(!one_in(8), 20), random_int(1, 20)});
}

static void random_small_problems(void) {
    for_each_seed(330, small_problem);
}

static void stacked_lstm_problem(void) {
    rnn_problem p =
        random_rnn((kilnn_rnn_network){KILNN_LSTM, .layers = 2}, (rnn_sizes){4, 3, 5, 7});
    for (int layer = 0; layer < 2; layer++)
        for (int bias = 2; bias <= 3; bias++)
            p.inputs[REF_RNN_WEIGHTS + layer * REF_RNN_FIELDS + bias] =
                random_f32(KILNN_LIST(4 * 7), DENSE, false);
    check_floats(&p);
}

static void a_stacked_lstm_has_both_biases_and_other_hidden_and_input_sizes(void) {
    for_each_seed(4, stacked_lstm_problem);
}

// Several panels of units, which threads share, and sums that are taken in chunks.
static void wide_problem(void) {
    check_problem(1, (rnn_sizes){random_int(1, 3), one_in(2) ? 1 : random_int(2, 5),
                                 random_int(1, 80), random_int(60, 170)});
}

static void random_wide_problems(void) {
    for_each_seed(30, wide_problem);
}

// More rows than are taken at once, and more steps than have their gates made at once.
static void tall_problem(void) {
    const int64_t batch = random_int(20, 220);
    check_problem(1, (rnn_sizes){2300 / batch, batch, random_int(1, 4), random_int(1, 4)});
}

static void random_tall_problems(void) {
    for_each_seed(21, tall_problem);
}

// More terms than are taken at once, in every type.
static void deep_problem(void) {
    check_problem(1, (rnn_sizes){2, random_int(1, 3), random_int(2050, 2300),
                                 one_in(2) ? 16 : random_int(1, 20)});
}

static void random_deep_problems(void) {
    for_each_seed(12, deep_problem);
}

static double loss_of(const ref_rnn_problem *p) {
    const ref_rnn_results results = ref_rnn(p);
    double loss = 0;
    for (int i = 0; i < REF_RNN_OUTPUTS; i++)
        for (int64_t at = 0; at < p->output_grads[i].count; at++)
            loss += p->output_grads[i].values[at] * results.outputs[i].values[at];
    return loss;
}

static void differences_problem(void) {
    const rnn_problem p = random_rnn(random_rnn_network(2), (rnn_sizes){3, 2, 3, 2});
    const ref_rnn_problem reference = rnn_reference_of(&p);
    const ref_rnn_results results = ref_rnn(&reference);
    const double loss = loss_of(&reference), step = 1e-7;
    for (int i = 0; i < REF_RNN_INPUTS; i++) {
        if (reference.inputs[i].count == 0)
            continue;
        const int64_t at = random_int(0, reference.inputs[i].count - 1);
        // Downwards, since ReLU's slope at 0 is the one below it.
        reference.inputs[i].values[at] -= step;
        const double slope = (loss - loss_of(&reference)) / step;
        reference.inputs[i].values[at] += step;
        assert_true(fabs(slope - results.input_grads[i].values[at]) < 1e-5);
    }
}

static void the_reference_matches_finite_differences(void) {
    for_each_seed(30, differences_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_small_problems),
        TEST(a_stacked_lstm_has_both_biases_and_other_hidden_and_input_sizes),
        TEST(random_wide_problems),
        TEST(random_tall_problems),
        TEST(random_deep_problems),
        TEST(the_reference_matches_finite_differences),
    };
    return RUN_KERNEL_TESTS(tests);
}
