#include "ops/problems.h"

SHAPED_OPERATION(rnn);
OPERATION(rnn_backward);

enum {
    MOST_WEIGHTS = 6
};

typedef struct network {
    kilnn_rnn_args args;
    kilnn_rnn_weights weights[MOST_WEIGHTS];
    int count;
    int64_t steps, batch, inputs, units, outputs;
    bool is_lstm, is_gru, projects;
    kilnn_list dst, state, cell, workspace;
} network;

static void draw_matrix(const network *n, kilnn_tensor *matrix, int64_t rows, int64_t columns) {
    const bool has_bytes = kn_is_in(n->args.src.type, KN_BYTES);
    input(matrix, has_bytes ? KN_TYPE(KILNN_S8) : KN_FLOATS, KILNN_LIST(rows, columns));
    if (has_bytes)
        draw_scale(matrix, 1, false);
}

static void draw_weights(network *n, kilnn_rnn_weights *w, int64_t inputs) {
    const int64_t rows = times(n->units, n->is_lstm ? 4 : n->is_gru ? 3 : 1);
    draw_matrix(n, &w->src, rows, inputs);
    draw_matrix(n, &w->state, rows, n->outputs);
    optional_input(&w->src_bias, KN_FLOATS, KILNN_LIST(rows));
    optional_input(&w->state_bias, KN_FLOATS,
                   KILNN_LIST(n->args.network.cell == KILNN_GRU && one_in(2) ? n->units : rows));
    if (n->is_lstm || flawed())
        optional_input(&w->peephole, KN_FLOATS, KILNN_LIST(times(n->units, 3)));
    if (n->projects != flawed())
        draw_matrix(n, &w->projection, n->outputs, n->units);
    kilnn_rnn_weights packed;
    if (!one_in(2) || !accepted(kilnn_rnn_packed_layout(n->args.network.cell, w, &packed)))
        return;
    use_packed(&w->src, &packed.src);
    use_packed(&w->state, &packed.state);
    if (w->projection.type)
        use_packed(&w->projection, &packed.projection);
}

static void draw_layers(network *n) {
    kilnn_rnn_network *settings = &n->args.network;
    const int directions = settings->direction >= KILNN_RNN_BOTH_CONCAT ? 2 : 1;
    const bool joins = settings->direction == KILNN_RNN_BOTH_CONCAT && !settings->separate_stacks;
    settings->layers = 1 + below(MOST_WEIGHTS / 2);
    settings->weights = flawed() ? NULL : n->weights;
    n->count = settings->layers * directions;
    for (int i = 0; i < n->count; i++)
        draw_weights(n, &n->weights[i], i < directions ? n->inputs : times(n->outputs, 1 + joins));
    if (flawed())
        settings->layers = one_in(2) ? KILNN_MAX_RNN_LAYERS + 1 : -below(2);
}

static void ask_shapes(network *n) {
    n->dst = result_shape(&rnn_calls, &n->args);
    if (n->args.network.direction == KILNN_RNN_BOTH_CONCAT && one_in(2))
        n->dst = KILNN_LIST(n->steps, n->batch, 2, n->outputs);
    accepted(kilnn_rnn_state_shape(&n->args, &n->state));
    accepted(kilnn_rnn_cell_shape(&n->args, &n->cell));
    accepted(kilnn_rnn_workspace_shape(&n->args, &n->workspace));
}

static void draw_network(network *n, bool may_have_bytes) {
    kilnn_rnn_network *settings = &n->args.network;
    settings->cell = integer32(KILNN_RNN_TANH, KILNN_GRU_RESET_FIRST);
    settings->gate_order = integer32(KILNN_GATES_PYTORCH, KILNN_GATES_ONNX);
    settings->direction = integer32(KILNN_RNN_FORWARD, KILNN_RNN_BOTH_SUM);
    settings->separate_stacks = one_in(2);
    settings->relu_slope = settings->cell == KILNN_RNN_RELU ? real(0) : 0;
    n->is_lstm = settings->cell == KILNN_LSTM;
    n->is_gru = settings->cell >= KILNN_GRU;
    n->projects = n->is_lstm && one_in(3);
    const kilnn_list sizes = draw_shape(4);
    n->steps = sizes.values[0], n->batch = sizes.values[1];
    n->inputs = sizes.values[2], n->units = sizes.values[3];
    n->outputs = n->projects ? draw_size() : n->units;
    input(&n->args.src, may_have_bytes && one_in(4) ? KN_BYTES | KN_SCALED : KN_FLOATS,
          part(sizes, 0, 3));
    draw_layers(n);
    if (one_in(3))
        index_input(&n->args.lengths, KILNN_LIST(n->batch), 0, n->steps);
    if (n->is_gru || flawed())
        optional_input(&n->args.attention, KN_FLOATS, part(sizes, 0, 2));
    ask_shapes(n);
    problem.work = 16 * volume(n->dst) * ((double)n->inputs + (double)n->units + 16) * n->count;
    // Rounding errors grow with each step.
    const bool is_short = n->steps <= 2 && n->count == 1 && n->args.src.type == KILNN_F32;
    allow(is_short && n->weights[0].state.type == KILNN_F32 ? CLOSE_VALUES : ANY_RESULTS);
}

void try_rnn(void) {
    network n = {0};
    draw_network(&n, true);
    kilnn_rnn_args *args = &n.args;
    const unsigned types = KN_FLOATS | KN_TYPE(args->src.type);
    optional_input(&args->initial_state, types, n.state);
    if (!one_in(8))
        output(&args->dst, types, n.dst);
    optional_output(&args->final_state, types, n.state);
    maybe_in_place(&args->final_state, &args->initial_state);
    if (n.is_lstm || flawed()) {
        optional_input(&args->initial_cell, KN_FLOATS, n.cell);
        optional_output(&args->final_cell, KN_FLOATS, n.cell);
        maybe_in_place(&args->final_cell, &args->initial_cell);
    }
    if (one_in(3))
        output(&args->workspace, KN_F32, n.workspace)->role = UPDATED;
    try_operation(&rnn_calls, args);
    ask_shapes(&n);
    accepted(kilnn_rnn_packed_layout(args->network.cell, n.weights, n.weights));
}

static void draw_gradient(kilnn_tensor *gradient, const kilnn_tensor *of, bool accumulates) {
    if (of->type && !one_in(4))
        output(gradient, KN_FLOATS, kn_shape_of(of))->role = accumulates ? UPDATED : WRITTEN;
}

static void draw_weights_grad(kilnn_rnn_weights *grad, const kilnn_rnn_weights *w, bool adds) {
    draw_gradient(&grad->src, &w->src, adds);
    draw_gradient(&grad->state, &w->state, adds);
    draw_gradient(&grad->src_bias, &w->src_bias, adds);
    draw_gradient(&grad->state_bias, &w->state_bias, adds);
    draw_gradient(&grad->peephole, &w->peephole, adds);
    draw_gradient(&grad->projection, &w->projection, adds);
}

static void move_operand(kilnn_tensor *to, const kilnn_tensor *from) {
    *to = *from;
    if (from->type)
        operand_of(from)->tensor = to;
}

void try_rnn_backward(void) {
    network n = {0};
    draw_network(&n, false);
    kilnn_rnn_backward_args args = {.network = n.args.network};
    move_operand(&args.src, &n.args.src);
    move_operand(&args.lengths, &n.args.lengths);
    move_operand(&args.attention, &n.args.attention);
    input(&args.workspace, KN_F32, n.workspace);
    optional_input(&args.dst_grad, KN_FLOATS, n.dst);
    optional_input(&args.final_state_grad, KN_FLOATS, n.state);
    draw_gradient(&args.src_grad, &args.src, false);
    draw_gradient(&args.attention_grad, &args.attention, false);
    optional_output(&args.initial_state_grad, KN_FLOATS, n.state);
    if (n.is_lstm || flawed()) {
        optional_input(&args.final_cell_grad, KN_FLOATS, n.cell);
        optional_output(&args.initial_cell_grad, KN_FLOATS, n.cell);
    }
    kilnn_rnn_weights gradients[MOST_WEIGHTS] = {0};
    args.accumulates = one_in(2);
    args.weights_grad = one_in(4) ? NULL : gradients;
    for (int i = 0; i < n.count && args.weights_grad; i++)
        draw_weights_grad(&gradients[i], &n.weights[i], args.accumulates);
    try_operation(&rnn_backward_calls, &args);
}
