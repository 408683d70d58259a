#include "reference/rnn.h"
#include "support/testing.h"

typedef struct sizes {
    int64_t steps, batch, inputs, units;
} sizes;

// Tensors in the reference's order. Those of rank 0 are left out.
typedef struct problem {
    kilnn_rnn_network network;
    int tracks;
    kilnn_tensor lengths, inputs[REF_RNN_INPUTS], output_grads[REF_RNN_OUTPUTS];
    kilnn_list output_shapes[REF_RNN_OUTPUTS];
} problem;

static const kilnn_tensor none;

static kilnn_status call_forward(const void *args) {
    return kilnn_rnn(args);
}

static kilnn_status call_backward(const void *args) {
    return kilnn_rnn_backward(args);
}

static kilnn_tensor maybe(bool is_possible, kilnn_list shape) {
    return is_possible && !one_in(3) ? random_f32(shape, ANY_INPUT, false) : none;
}

static kilnn_tensor random_matrix(int64_t rows, int64_t columns) {
    kilnn_tensor matrix = new_tensor(KILNN_F32, KILNN_LIST(rows, columns), ANY_OUTPUT);
    const double most = 1.5 / sqrt((double)columns + 1);
    fill_uniform(&matrix, -most, most);
    return matrix;
}

static kilnn_rnn_network random_network(int most_layers) {
    kilnn_rnn_network network = {0};
    network.cell = (kilnn_rnn_cell)random_int(one_in(2) ? KILNN_LSTM : 1, KILNN_GRU_RESET_FIRST);
    network.gate_order = (kilnn_gate_order)random_int(0, KILNN_GATES_ONNX);
    network.direction = (kilnn_rnn_direction)random_int(0, KILNN_RNN_BOTH_SUM);
    network.separate_stacks = one_in(2);
    network.relu_slope = one_in(2) ? 0 : 0.25F;
    network.layers = (int32_t)random_int(1, most_layers);
    return network;
}

static void add_lengths(problem *p, sizes s) {
    p->lengths = new_tensor(one_in(2) ? KILNN_S32 : KILNN_S64, KILNN_LIST(s.batch), ANY_INPUT);
    fill_integers(&p->lengths, 0, s.steps);
    ref_array lengths = values_of(&p->lengths);
    for (int i = REF_RNN_SRC; i <= REF_RNN_ATTENTION; i++) {
        if (p->inputs[i].rank == 0)
            continue;
        p->inputs[i] = random_f32(shape_of(&p->inputs[i]), ANY_OUTPUT, false);
        for (cursor c = first_of(&p->inputs[i]); c.index < c.count; advance(&c))
            if ((double)c.at[0] >= lengths.values[c.at[1]])
                store(&c, NAN);
    }
}

static problem random_problem(kilnn_rnn_network network, sizes s) {
    const bool is_lstm = network.cell == KILNN_LSTM, is_gru = network.cell > KILNN_LSTM;
    const bool projects = is_lstm && one_in(2);
    const int directions = network.direction >= KILNN_RNN_BOTH_CONCAT ? 2 : 1;
    const int64_t rows = (is_lstm ? 4 : is_gru ? 3 : 1) * s.units;
    const int64_t outputs = projects ? random_int(1, s.units + 3) : s.units;
    const int64_t width = network.direction == KILNN_RNN_BOTH_CONCAT ? 2 * outputs : outputs;
    problem p = {.network = network, .tracks = network.layers * directions};
    p.output_shapes[0] = KILNN_LIST(s.steps, s.batch, width);
    p.output_shapes[1] = KILNN_LIST(p.tracks, s.batch, outputs);
    p.output_shapes[2] = KILNN_LIST(p.tracks, s.batch, s.units);
    p.inputs[REF_RNN_SRC] = random_f32(KILNN_LIST(s.steps, s.batch, s.inputs), ANY_INPUT, false);
    p.inputs[REF_RNN_ATTENTION] = maybe(is_gru, KILNN_LIST(s.steps, s.batch));
    p.inputs[REF_RNN_STATE] = maybe(true, p.output_shapes[1]);
    p.inputs[REF_RNN_CELL] = maybe(is_lstm, p.output_shapes[2]);
    for (int track = 0; track < p.tracks; track++) {
        kilnn_tensor *w = &p.inputs[REF_RNN_WEIGHTS + track * REF_RNN_FIELDS];
        const int64_t below = network.separate_stacks ? outputs : width;
        w[0] = random_matrix(rows, track < directions ? s.inputs : below);
        w[1] = random_matrix(rows, outputs);
        w[2] = maybe(true, KILNN_LIST(rows));
        w[3] = maybe(true, KILNN_LIST(network.cell == KILNN_GRU && one_in(2) ? s.units : rows));
        w[4] = maybe(is_lstm, KILNN_LIST(3 * s.units));
        w[5] = projects ? random_matrix(outputs, s.units) : none;
    }
    for (int i = 0; i < REF_RNN_OUTPUTS; i++)
        p.output_grads[i] = maybe(i < 2 || is_lstm, p.output_shapes[i]);
    if (one_in(2))
        add_lengths(&p, s);
    note("cell %d, order %d, direction %d, separate %d, layers %d", network.cell,
         network.gate_order, network.direction, network.separate_stacks, network.layers);
    note_tensor("lengths", &p.lengths);
    for (int i = 0; i < REF_RNN_WEIGHTS + REF_RNN_FIELDS; i++)
        note_tensor("input", &p.inputs[i]);
    return p;
}

static ref_array values_if_given(const kilnn_tensor *tensor) {
    return tensor->rank ? values_of(tensor) : (ref_array){0};
}

static ref_rnn_problem reference_of(const problem *p) {
    ref_rnn_problem reference = {.network = p->network, .lengths = values_if_given(&p->lengths)};
    for (int i = 0; i < REF_RNN_INPUTS; i++)
        reference.inputs[i] = values_if_given(&p->inputs[i]);
    for (int i = 0; i < REF_RNN_OUTPUTS; i++)
        reference.output_grads[i] = values_if_given(&p->output_grads[i]);
    return reference;
}

static kilnn_rnn_weights *weights_from(const kilnn_tensor *all) {
    kilnn_rnn_weights *weights = zeroed_memory(REF_MAX_TRACKS * sizeof *weights);
    for (int track = 0; track < REF_MAX_TRACKS; track++) {
        const kilnn_tensor *w = &all[REF_RNN_WEIGHTS + track * REF_RNN_FIELDS];
        weights[track] = (kilnn_rnn_weights){w[0], w[1], w[2], w[3], w[4], w[5]};
    }
    return weights;
}

static kilnn_rnn_args args_of(const problem *p, bool packs) {
    kilnn_rnn_weights *weights = weights_from(p->inputs), packed;
    for (kilnn_rnn_weights *w = weights; packs && w < weights + p->tracks; w++) {
        assert_ok(kilnn_rnn_packed(p->network.cell, w, &packed));
        w->src = pack_weights(&w->src, packed.src);
        w->state = pack_weights(&w->state, packed.state);
        if (w->projection.rank)
            w->projection = pack_weights(&w->projection, packed.projection);
    }
    kilnn_rnn_args args = {.network = p->network,
                           .src = p->inputs[REF_RNN_SRC],
                           .lengths = p->lengths,
                           .attention = p->inputs[REF_RNN_ATTENTION],
                           .initial_state = p->inputs[REF_RNN_STATE],
                           .initial_cell = p->inputs[REF_RNN_CELL]};
    args.network.weights = weights;
    return args;
}

static void assert_near(const kilnn_tensor *actual, ref_array expected) {
    expected.shape = shape_of(actual);
    set_errors(&expected, 1e-5 * fmax(1, largest_magnitude(&expected)));
    assert_close(actual, &expected);
}

// Returns the workspace.
static kilnn_tensor check_forward(const problem *p, const ref_rnn_results *expected, bool trains) {
    kilnn_rnn_args args = args_of(p, one_in(3));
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
                new_tensor(KILNN_F32, i ? p->output_shapes[i] : shape, ANY_OUTPUT);
    if (args.final_state.rank && args.initial_state.rank && one_in(3)) {
        assert_ok(kilnn_reorder(&(kilnn_reorder_args){args.initial_state, args.final_state}));
        args.initial_state = args.final_state;
    }
    assert_ok(kilnn_rnn_workspace_shape(&args, &shape));
    args.workspace = trains ? new_tensor(KILNN_F32, shape, DENSE) : none;
    kilnn_plan *plan;
    assert_ok(kilnn_rnn_plan(&args, &plan));
    run_every_way(plan, call_forward, &args, outputs, count);
    for (int i = 0; i < REF_RNN_OUTPUTS; i++)
        if (fields[i]->rank)
            assert_near(fields[i], expected->outputs[i]);
    return args.workspace;
}

static void check_backward(const problem *p, ref_rnn_results *expected, kilnn_tensor workspace) {
    const bool accumulates = one_in(3);
    kilnn_tensor grads[REF_RNN_INPUTS] = {0}, outputs[REF_RNN_INPUTS];
    int count = 0;
    for (int i = 0; i < REF_RNN_INPUTS; i++) {
        if (p->inputs[i].rank == 0 || (i != REF_RNN_WEIGHTS && one_in(5)))
            continue;
        outputs[count++] = grads[i] = new_tensor(KILNN_F32, shape_of(&p->inputs[i]), ANY_OUTPUT);
        if (accumulates && i >= REF_RNN_WEIGHTS) {
            fill(&grads[i], 0.5);
            for (int64_t at = 0; at < expected->input_grads[i].count; at++)
                expected->input_grads[i].values[at] += 0.5;
        }
    }
    const kilnn_rnn_args forward = args_of(p, one_in(4));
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
                                    .weights_grad = weights_from(grads),
                                    .accumulates = accumulates};
    kilnn_plan *plan;
    assert_ok(kilnn_rnn_backward_plan(&args, &plan));
    run_every_way(plan, call_backward, &args, outputs, count);
    for (int i = 0; i < REF_RNN_INPUTS; i++)
        if (grads[i].rank)
            assert_near(&grads[i], expected->input_grads[i]);
}

static void check_problem(kilnn_rnn_network network, sizes s) {
    const problem p = random_problem(network, s);
    const ref_rnn_problem reference = reference_of(&p);
    ref_rnn_results expected = ref_rnn(&reference);
    check_forward(&p, &expected, false);
    check_backward(&p, &expected, check_forward(&p, &expected, true));
}

static void small_problem(void) {
    check_problem(random_network(3), (sizes){random_int(!one_in(8), 4), random_int(!one_in(8), 4),
                                             random_int(!one_in(8), 20), random_int(1, 20)});
}

static void random_small_problems(void) {
    for_each_seed(150, small_problem);
}

// Several panels of units, which threads share, and sums that are taken in chunks.
static void wide_problem(void) {
    check_problem(random_network(1), (sizes){random_int(1, 3), one_in(2) ? 1 : random_int(2, 5),
                                             random_int(1, 80), random_int(60, 170)});
}

static void random_wide_problems(void) {
    for_each_seed(14, wide_problem);
}

// More rows than are taken at once, and more steps than have their gates made at once.
static void tall_problem(void) {
    const int64_t batch = random_int(20, 220);
    check_problem(random_network(1),
                  (sizes){2300 / batch, batch, random_int(1, 4), random_int(1, 4)});
}

static void random_tall_problems(void) {
    for_each_seed(10, tall_problem);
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
    const problem p = random_problem(random_network(2), (sizes){3, 2, 3, 2});
    const ref_rnn_problem reference = reference_of(&p);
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

static void a_nan_stays_in_its_sequence_and_lasts(void) {
    for (int cell = KILNN_RNN_TANH; cell <= KILNN_GRU_RESET_FIRST; cell++) {
        const problem p =
            random_problem((kilnn_rnn_network){.cell = cell, .layers = 2}, (sizes){3, 2, 4, 5});
        kilnn_rnn_args args = args_of(&p, false);
        args.lengths = args.attention = none;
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
    const kilnn_rnn_weights weights = {.src = random_matrix(rows, 4),
                                       .state = random_matrix(rows, 5)};
    const kilnn_rnn_weights grads = {.state = random_matrix(rows, 5)};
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
    kilnn_rnn_weights weights[] = {{.src = random_matrix(15, 4), .state = random_matrix(15, 5)},
                                   {.src = random_matrix(15, 4), .state = random_matrix(15, 5)}};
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
    assert_ok(kilnn_linear_packed(&(kilnn_linear_args){.weights = weights->src}, &weights->src));
    assert_invalid(kilnn_rnn(&good), "weights[0].src", "packed");
    assert_matches(&before, "a refused call");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_small_problems),
        TEST(random_wide_problems),
        TEST(random_tall_problems),
        TEST(the_reference_matches_finite_differences),
        TEST(a_nan_stays_in_its_sequence_and_lasts),
        TEST(steps_past_a_length_reach_no_gradient),
        TEST(bad_arguments_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
