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
    bool is_narrow;
    ref_rnn_grid grid; // if src is bytes
    double error;      // as a share of the largest result, or of 1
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
    problem p = {.network = network, .tracks = network.layers * directions, .error = 1e-5};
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

static bool is_matrix(int input) {
    const int field = (input - REF_RNN_WEIGHTS) % REF_RNN_FIELDS;
    return input >= REF_RNN_WEIGHTS && (field <= 1 || field == 5);
}

// Gives `to` the nearest values that it can hold, and puts it in the place of `tensor`.
static void replace(kilnn_tensor *tensor, kilnn_tensor to) {
    cursor next = first_of(&to);
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c), advance(&next))
        store(&next, encoded(&next, load(&c)));
    *tensor = to;
}

static void change_type(kilnn_tensor *tensor, kilnn_type type) {
    if (tensor->rank)
        replace(tensor, new_tensor(type, shape_of(tensor), one_in(2) ? DENSE : ANY_OUTPUT));
}

static bool has_bf16_products(void) {
    kilnn_info info;
    assert_ok(kilnn_get_info(&info));
    return strstr(info.isa, "bf16") != NULL;
}

static void use_narrow_floats(problem *p) {
    const kilnn_type all = one_in(2) ? KILNN_BF16 : KILNN_NO_TYPE;
    p->is_narrow = true;
    for (int i = 0; i < REF_RNN_INPUTS; i++) {
        kilnn_type type = all ? all : random_float_type();
        // Rounding could carry a sum across ReLU's step, and so change whole gradients.
        if (is_matrix(i) && type == KILNN_BF16 && p->network.cell == KILNN_RNN_RELU)
            type = KILNN_F16;
        change_type(&p->inputs[i], type);
        if (is_matrix(i) && p->inputs[i].type == KILNN_BF16 && has_bf16_products())
            p->error = 0x1p-6;
    }
    for (int i = 0; i < REF_RNN_OUTPUTS; i++)
        change_type(&p->output_grads[i], all ? all : random_float_type());
}

static void quantize_matrix(kilnn_tensor *matrix) {
    const double most = 1.5 / sqrt((double)matrix->shape[1] + 1);
    const kilnn_list by_row = KILNN_LIST(matrix->shape[0], 1);
    kilnn_tensor bytes = new_tensor(KILNN_S8, shape_of(matrix), ANY_OUTPUT);
    bytes.scale =
        kept(new_tensor(random_float_type(), one_in(2) ? by_row : KILNN_EMPTY_LIST, ANY_INPUT));
    fill_uniform(bytes.scale, most / 160, most / 100);
    replace(matrix, bytes);
}

// A state of bytes has src's coding, but does not say so.
static kilnn_tensor with_coding(const problem *p, kilnn_tensor tensor) {
    if (tensor.type == KILNN_S8 || tensor.type == KILNN_U8) {
        tensor.scale = p->inputs[REF_RNN_SRC].scale;
        tensor.zero_point = p->inputs[REF_RNN_SRC].zero_point;
    }
    return tensor;
}

static void use_bytes(problem *p) {
    const kilnn_type type = one_in(2) ? KILNN_U8 : KILNN_S8;
    const double middle = type == KILNN_U8 ? 128 : 0;
    p->is_narrow = true;
    p->grid = (ref_rnn_grid){(float)(random_real(0.7, 2) / 127), middle, middle - 128};
    const bool has_fraction = one_in(2);
    p->grid.zero_point +=
        (double)random_int(-20, 20) + (has_fraction ? (double)random_int(1, 7) / 16 : 0);
    for (int i = REF_RNN_ATTENTION; i < REF_RNN_INPUTS; i++) {
        if (is_matrix(i) && p->inputs[i].rank)
            quantize_matrix(&p->inputs[i]);
        else
            change_type(&p->inputs[i], random_float_type());
    }
    kilnn_tensor *src = &p->inputs[REF_RNN_SRC], *state = &p->inputs[REF_RNN_STATE];
    *src = new_tensor(type, shape_of(src), one_in(2) ? DENSE : ANY_INPUT);
    fill_bits(src);
    src->scale = one_value(KILNN_F32, p->grid.scale);
    src->zero_point = one_value(has_fraction ? KILNN_F32 : KILNN_S32, p->grid.zero_point);
    if (state->rank && one_in(2)) {
        *state = new_tensor(type, shape_of(state), ANY_INPUT);
        fill_bits(state);
    }
    note_tensor("src", src);
}

static kilnn_type output_type(const problem *p, bool may_be_bytes) {
    if (may_be_bytes && p->grid.scale != 0 && one_in(2))
        return p->inputs[REF_RNN_SRC].type;
    return p->is_narrow ? random_float_type() : KILNN_F32;
}

static ref_array values_if_given(const kilnn_tensor *tensor) {
    return tensor->rank ? values_of(tensor) : (ref_array){0};
}

static ref_rnn_problem reference_of(const problem *p) {
    ref_rnn_problem reference = {
        .network = p->network, .lengths = values_if_given(&p->lengths), .grid = p->grid};
    for (int i = 0; i < REF_RNN_INPUTS; i++) {
        const kilnn_tensor input = i == REF_RNN_STATE ? with_coding(p, p->inputs[i]) : p->inputs[i];
        reference.inputs[i] = values_if_given(&input);
    }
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

static void assert_near(const problem *p, const kilnn_tensor *actual, ref_array expected) {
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
                new_tensor(output_type(p, i < 2), i ? p->output_shapes[i] : shape, ANY_OUTPUT);
    if (args.final_state.rank && args.initial_state.type == args.final_state.type && one_in(3)) {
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
            assert_near(p, fields[i], expected->outputs[i]);
    return args.workspace;
}

static void check_backward(const problem *p, ref_rnn_results *expected, kilnn_tensor workspace) {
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
            assert_near(p, &grads[i], expected->input_grads[i]);
}

// A value that is near a tie may be rounded either way, and the steps after it then differ a
// little.
static void check_bytes(problem p) {
    use_bytes(&p);
    const ref_rnn_problem reference = reference_of(&p);
    const ref_rnn_results expected = ref_rnn(&reference);
    if (expected.margin < 1e-4)
        p.error = 4 * p.grid.scale;
    check_forward(&p, &expected, false);
}

static void check_floats(const problem *p) {
    const ref_rnn_problem reference = reference_of(p);
    ref_rnn_results expected = ref_rnn(&reference);
    check_forward(p, &expected, false);
    check_backward(p, &expected, check_forward(p, &expected, true));
}

static void check_problem(kilnn_rnn_network network, sizes s) {
    problem p = random_problem(network, s);
    const int64_t types = random_int(0, 2);
    if (types == 1)
        use_narrow_floats(&p);
    if (types == 2)
        check_bytes(p);
    else
        check_floats(&p);
}

static void small_problem(void) {
    check_problem(random_network(3), (sizes){random_int(!one_in(8), 4), random_int(!one_in(8), 4),
                                             random_int(!one_in(8), 20), random_int(1, 20)});
}

static void random_small_problems(void) {
    for_each_seed(330, small_problem);
}

// Several panels of units, which threads share, and sums that are taken in chunks.
static void wide_problem(void) {
    check_problem(random_network(1), (sizes){random_int(1, 3), one_in(2) ? 1 : random_int(2, 5),
                                             random_int(1, 80), random_int(60, 170)});
}

static void random_wide_problems(void) {
    for_each_seed(30, wide_problem);
}

// More rows than are taken at once, and more steps than have their gates made at once.
static void tall_problem(void) {
    const int64_t batch = random_int(20, 220);
    check_problem(random_network(1),
                  (sizes){2300 / batch, batch, random_int(1, 4), random_int(1, 4)});
}

static void random_tall_problems(void) {
    for_each_seed(21, tall_problem);
}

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

// More terms than are taken at once, in every type.
static void deep_problem(void) {
    check_problem(random_network(1), (sizes){2, random_int(1, 3), random_int(2050, 2300),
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

static void unsupported_types_are_named(void) {
    kilnn_rnn_weights weights = {.src = random_matrix(15, 4), .state = random_matrix(15, 5)};
    kilnn_rnn_args args = {.network = {.cell = KILNN_GRU, .layers = 1, .weights = &weights},
                           .src = random_coded(KILNN_U8, KILNN_LIST(3, 2, 4), DENSE),
                           .dst = new_tensor(KILNN_S8, KILNN_LIST(3, 2, 5), DENSE)};
    assert_unsupported(kilnn_rnn(&args), "weights[0].src", "f32", "s8 if src");
    quantize_matrix(&weights.src);
    quantize_matrix(&weights.state);
    assert_unsupported(kilnn_rnn(&args), "dst", "s8", "bf16", "u8");
    args.dst = new_coded(KILNN_U8, KILNN_LIST(3, 2, 5), DENSE, 1);
    assert_unsupported(kilnn_rnn(&args), "dst.scale");
    args.dst = none;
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
        TEST(random_small_problems),
        TEST(random_wide_problems),
        TEST(random_tall_problems),
        TEST(random_deep_problems),
        TEST(extreme_bytes_sum_exactly),
        TEST(the_reference_matches_finite_differences),
        TEST(a_nan_stays_in_its_sequence_and_lasts),
        TEST(steps_past_a_length_reach_no_gradient),
        TEST(bad_arguments_are_named),
        TEST(unsupported_types_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
