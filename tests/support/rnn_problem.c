#include "support/rnn_problem.h"

#include "support/testing.h"

static const kilnn_tensor none;

static kilnn_tensor maybe(bool is_possible, kilnn_list shape) {
    return is_possible && !one_in(3) ? random_f32(shape, ANY_INPUT, false) : none;
}

kilnn_tensor random_rnn_matrix(int64_t rows, int64_t columns) {
    kilnn_tensor matrix = new_tensor(KILNN_F32, KILNN_LIST(rows, columns), ANY_OUTPUT);
    const double most = 1.5 / sqrt((double)columns + 1);
    fill_uniform(&matrix, -most, most);
    return matrix;
}

kilnn_rnn_network random_rnn_network(int most_layers) {
    kilnn_rnn_network network = {0};
    network.cell = (kilnn_rnn_cell)random_int(one_in(2) ? KILNN_LSTM : 1, KILNN_GRU_RESET_FIRST);
    network.gate_order = (kilnn_gate_order)random_int(0, KILNN_GATES_ONNX);
    network.direction = (kilnn_rnn_direction)random_int(0, KILNN_RNN_BOTH_SUM);
    network.separate_stacks = one_in(2);
    network.relu_slope = one_in(2) ? 0 : 0.25F;
    network.layers = (int32_t)random_int(1, most_layers);
    return network;
}

static void add_lengths(rnn_problem *p, rnn_sizes s) {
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

rnn_problem random_rnn(kilnn_rnn_network network, rnn_sizes s) {
    const bool is_lstm = network.cell == KILNN_LSTM, is_gru = network.cell > KILNN_LSTM;
    const bool projects = is_lstm && one_in(2);
    const int directions = network.direction >= KILNN_RNN_BOTH_CONCAT ? 2 : 1;
    const int64_t rows = (is_lstm ? 4 : is_gru ? 3 : 1) * s.units;
    const int64_t outputs = projects ? random_int(1, s.units + 3) : s.units;
    const int64_t width = network.direction == KILNN_RNN_BOTH_CONCAT ? 2 * outputs : outputs;
    rnn_problem p = {.network = network, .tracks = network.layers * directions, .error = 1e-5};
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
        w[0] = random_rnn_matrix(rows, track < directions ? s.inputs : below);
        w[1] = random_rnn_matrix(rows, outputs);
        w[2] = maybe(true, KILNN_LIST(rows));
        w[3] = maybe(true, KILNN_LIST(network.cell == KILNN_GRU && one_in(2) ? s.units : rows));
        w[4] = maybe(is_lstm, KILNN_LIST(3 * s.units));
        w[5] = projects ? random_rnn_matrix(outputs, s.units) : none;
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

void give_rnn_narrow_floats(rnn_problem *p) {
    const kilnn_type all = one_in(2) ? KILNN_BF16 : KILNN_NO_TYPE;
    p->is_narrow = true;
    for (int i = 0; i < REF_RNN_INPUTS; i++) {
        kilnn_type type = all ? all : random_float_type();
        // Rounding could carry a sum across ReLU's step, and so change whole gradients.
        if (is_matrix(i) && type == KILNN_BF16 && p->network.cell == KILNN_RNN_RELU)
            type = KILNN_F16;
        change_type(&p->inputs[i], type);
        if (is_matrix(i) && p->inputs[i].type == KILNN_BF16 && isa_has("bf16"))
            p->error = 0x1p-6;
    }
    for (int i = 0; i < REF_RNN_OUTPUTS; i++)
        change_type(&p->output_grads[i], all ? all : random_float_type());
}

void quantize_rnn_matrix(kilnn_tensor *matrix) {
    const double most = 1.5 / sqrt((double)matrix->shape[1] + 1);
    const kilnn_list by_row = KILNN_LIST(matrix->shape[0], 1);
    kilnn_tensor bytes = new_tensor(KILNN_S8, shape_of(matrix), ANY_OUTPUT);
    const kilnn_list scales = one_in(2) ? by_row : KILNN_EMPTY_LIST;
    bytes.scale = kept(new_tensor(random_float_type(), scales, ANY_INPUT));
    fill_uniform(bytes.scale, most / 160, most / 100);
    replace(matrix, bytes);
}

// A state of bytes has src's coding, but does not say so.
static kilnn_tensor with_coding(const rnn_problem *p, kilnn_tensor tensor) {
    if (tensor.type == KILNN_S8 || tensor.type == KILNN_U8) {
        tensor.scale = p->inputs[REF_RNN_SRC].scale;
        tensor.zero_point = p->inputs[REF_RNN_SRC].zero_point;
    }
    return tensor;
}

void give_rnn_bytes(rnn_problem *p) {
    const kilnn_type type = one_in(2) ? KILNN_U8 : KILNN_S8;
    const double middle = type == KILNN_U8 ? 128 : 0;
    p->is_narrow = true;
    p->grid = (ref_rnn_grid){(float)(random_real(0.7, 2) / 127), middle, middle - 128};
    const bool has_fraction = one_in(2);
    p->grid.zero_point += (double)random_int(-20, 20);
    if (has_fraction)
        p->grid.zero_point += (double)random_int(1, 7) / 16;
    for (int i = REF_RNN_ATTENTION; i < REF_RNN_INPUTS; i++) {
        if (is_matrix(i) && p->inputs[i].rank)
            quantize_rnn_matrix(&p->inputs[i]);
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

static ref_array values_if_given(const kilnn_tensor *tensor) {
    return tensor->rank ? values_of(tensor) : (ref_array){0};
}

ref_rnn_problem rnn_reference_of(const rnn_problem *p) {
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

kilnn_rnn_weights *rnn_weights_from(const kilnn_tensor *all) {
    kilnn_rnn_weights *weights = zeroed_memory(REF_MAX_TRACKS * sizeof *weights);
    for (int track = 0; track < REF_MAX_TRACKS; track++) {
        const kilnn_tensor *w = &all[REF_RNN_WEIGHTS + track * REF_RNN_FIELDS];
        weights[track] = (kilnn_rnn_weights){w[0], w[1], w[2], w[3], w[4], w[5]};
    }
    return weights;
}

kilnn_rnn_args rnn_args_of(const rnn_problem *p, bool packs) {
    kilnn_rnn_weights *weights = rnn_weights_from(p->inputs), packed;
    for (kilnn_rnn_weights *w = weights; packs && w < weights + p->tracks; w++) {
        assert_ok(kilnn_rnn_packed_layout(p->network.cell, w, &packed));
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
