// RNN, GRU and LSTM. The variant is the cell.
#include "base/system.h"
#include "onnx/operators.h"

// The inputs.
enum {
    SOURCE,
    WEIGHTS,
    STATE_WEIGHTS,
    BIASES,
    LENGTHS,
    STATE,
    CELL,
    PEEPHOLES
};

// Whether every direction has these functions.
static bool has_functions(const Kn__Attribute *given, const char *const *names, size_t count) {
    for (size_t i = 0; given && i < given->n_strings; i++)
        if (!kn_same_but_for_case(given->strings[i], names[i % count]))
            return false;
    return true;
}

static kilnn_rnn_cell cell_of(const kn_call *c) {
    static const char *const gated[] = {"Sigmoid", "Tanh", "Tanh"};
    static const char *const plain[] = {"Tanh", "Relu", "Sigmoid"}; // as in kilnn_rnn_cell
    const Kn__Attribute *given = kn_attribute(c, "activations");
    if (kn_attribute(c, "clip") || kn_int(c, "input_forget", 0))
        KN_REFUSE(c, "clip and input_forget are unsupported");
    if (c->variant == KILNN_LSTM && has_functions(given, gated, 3))
        return KILNN_LSTM;
    if (c->variant == KILNN_GRU && has_functions(given, gated, 2))
        return kn_int(c, "linear_before_reset", 0) ? KILNN_GRU : KILNN_GRU_RESET_FIRST;
    for (int i = 0; c->variant == KILNN_RNN_TANH && i < KN_COUNT_OF(plain); i++)
        if (has_functions(given, &plain[i], 1))
            return (kilnn_rnn_cell)(KILNN_RNN_TANH + i);
    KN_REFUSE(c, "these activations are unsupported");
    return KILNN_RNN_TANH;
}

// Between ONNX's layout and the one with the batch second.
static kilnn_value turned(const kn_call *c, kilnn_value x) {
    return x && kn_int(c, "layout", 0) ? kilnn_graph_permute(c->graph, x, KILNN_LIST(1, 0, 2)) : x;
}

static kilnn_value of_direction(const kn_call *c, int input, int direction) {
    return c->in[input] ? kn_pick(c, c->in[input], 0, direction) : KILNN_NO_VALUE;
}

kilnn_value kn_lower_rnn(const kn_call *c) {
    kilnn_graph_rnn_args args = {.network = {.cell = cell_of(c),
                                             .gate_order = KILNN_GATES_ONNX,
                                             .direction = (kilnn_rnn_direction)kn_choice(
                                                 c, "direction", "forward reverse bidirectional")},
                                 .src = turned(c, c->in[SOURCE]),
                                 .lengths = c->in[LENGTHS],
                                 .initial_state = turned(c, c->in[STATE]),
                                 .initial_cell = turned(c, c->in[CELL])};
    const int directions = args.network.direction == KILNN_RNN_BOTH_CONCAT ? 2 : 1;
    const int64_t rows = kn_shape(c, c->in[WEIGHTS])->shape[1];
    for (int d = 0; d < directions; d++) {
        const kilnn_value biases = of_direction(c, BIASES, d);
        args.weights[d].src = of_direction(c, WEIGHTS, d);
        args.weights[d].state = of_direction(c, STATE_WEIGHTS, d);
        args.weights[d].peephole = of_direction(c, PEEPHOLES, d);
        if (biases) {
            args.weights[d].src_bias = kilnn_graph_slice(c->graph, biases, 0, 0, rows, 1);
            args.weights[d].state_bias = kilnn_graph_slice(c->graph, biases, 0, rows, INT64_MAX, 1);
        }
    }
    kilnn_value y = kilnn_graph_rnn(c->graph, &args, kn_wants(c, 1) ? &c->out[1] : NULL,
                                    kn_wants(c, 2) && c->variant == KILNN_LSTM ? &c->out[2] : NULL);
    for (int i = 1; i < 3; i++)
        c->out[i] = turned(c, c->out[i]);
    const int64_t *s = kn_shape(c, y)->shape;
    y = kilnn_graph_reshape(c->graph, y, KILNN_LIST(s[0], s[1], directions, s[2] / directions));
    return kilnn_graph_permute(
        c->graph, y, kn_int(c, "layout", 0) ? KILNN_LIST(1, 0, 2, 3) : KILNN_LIST(0, 2, 1, 3));
}
