#include "reference/rnn.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SRC_WEIGHTS,
    STATE_WEIGHTS,
    SRC_BIAS,
    STATE_BIAS,
    PEEPHOLE,
    PROJECTION
};

// A number, and its place in the record. Constants have the place 0.
typedef struct number {
    double value;
    int32_t id;
} number;

// d result / d operand
typedef struct edge {
    int32_t result, operand;
    double slope;
} edge;

static struct {
    edge *edges;
    size_t count, room;
    int32_t numbers;
    double margin;
} record;

static number fresh(double value) {
    return (number){value, ++record.numbers};
}

static number depends(number result, number operand, double slope) {
    if (record.count == record.room) {
        record.room = 2 * record.room + 1024;
        edge *grown = realloc(record.edges, record.room * sizeof(edge));
        if (!grown)
            abort();
        record.edges = grown;
    }
    record.edges[record.count++] = (edge){result.id, operand.id, slope};
    return result;
}

static number add(number a, number b) {
    return depends(depends(fresh(a.value + b.value), a, 1), b, 1);
}

static number times(number a, number b) {
    return depends(depends(fresh(a.value * b.value), a, b.value), b, a.value);
}

static number one_minus(number a) {
    return depends(fresh(1 - a.value), a, -1);
}

static number sigmoid(number a) {
    double y = 1 / (1 + exp(-a.value));
    return depends(fresh(y), a, y * (1 - y));
}

static number squash(number a) {
    return depends(fresh(tanh(a.value)), a, 1 - pow(tanh(a.value), 2));
}

typedef struct network {
    const ref_rnn_problem *problem;
    int32_t first_ids[REF_RNN_INPUTS];
    int64_t steps, batch, units, outputs;
    int track;
} network;

// Zero if the array is left out.
static number input(const network *net, int array, int64_t index) {
    const ref_array *values = &net->problem->inputs[array];
    if (values->shape.count == 0)
        return (number){0, 0};
    return (number){values->values[index], net->first_ids[array] + (int32_t)index};
}

static void round_to_grid(const network *net, number *x, int64_t count) {
    const ref_rnn_grid *grid = &net->problem->grid;
    for (int64_t i = 0; i < count && grid->scale != 0; i++) {
        const double q = fmin(fmax(x[i].value / grid->scale + grid->zero_point, grid->lowest),
                              grid->lowest + 255);
        record.margin = fmin(record.margin, 0.5 - fabs(q - nearbyint(q)));
        x[i].value = (nearbyint(q) - grid->zero_point) * grid->scale;
    }
}

static int weights_of(const network *net, int field) {
    return REF_RNN_WEIGHTS + net->track * REF_RNN_FIELDS + field;
}

static number dot(const network *net, int field, int64_t row, const number *x) {
    const int array = weights_of(net, field);
    const int64_t count = net->problem->inputs[array].shape.values[1];
    number sum = fresh(0);
    for (int64_t i = 0; i < count; i++) {
        number weight = input(net, array, row * count + i);
        sum.value += weight.value * x[i].value;
        depends(depends(sum, weight, x[i].value), x[i], weight.value);
    }
    return sum;
}

static int64_t row_of(const network *net, char gate, int64_t unit) {
    static const char *const lstm[] = {"ifgo", "ifgo", "iofg"}, *const gru[] = {"rzn", "zrn",
                                                                                "zrn"};
    const kilnn_rnn_network *given = &net->problem->network;
    const char *order = given->cell == KILNN_LSTM ? lstm[given->gate_order]
                        : gate == 'h'             ? "h"
                                                  : gru[given->gate_order];
    return (strchr(order, gate) - order) * net->units + unit;
}

static number from_src(const network *net, char gate, int64_t unit, const number *x) {
    const int64_t row = row_of(net, gate, unit);
    return add(dot(net, SRC_WEIGHTS, row, x), input(net, weights_of(net, SRC_BIAS), row));
}

static number from_state(const network *net, char gate, int64_t unit, const number *h) {
    const int64_t row = row_of(net, gate, unit);
    const int bias = weights_of(net, STATE_BIAS);
    number product = dot(net, STATE_WEIGHTS, row, h);
    if (net->problem->network.cell == KILNN_GRU && net->problem->inputs[bias].count == net->units)
        return gate == 'n' ? add(product, input(net, bias, unit)) : product;
    return add(product, input(net, bias, row));
}

static number both(const network *net, char gate, int64_t unit, const number *x, const number *h) {
    return add(from_src(net, gate, unit, x), from_state(net, gate, unit, h));
}

static number *numbers(int64_t count) {
    return (number *)ref_zeros(KILNN_LIST(2 * count + 1)).values;
}

static number peeping_gate(const network *net, char gate, int64_t unit, const number *x,
                           const number *h, number c) {
    const char *order = net->problem->network.gate_order == KILNN_GATES_ONNX ? "iof" : "ifo";
    number weight =
        input(net, weights_of(net, PEEPHOLE), (strchr(order, gate) - order) * net->units + unit);
    return sigmoid(add(both(net, gate, unit, x, h), times(weight, c)));
}

static void lstm_step(const network *net, const number *x, number *h, number *c, number *next) {
    for (int64_t u = 0; u < net->units; u++) {
        number i = peeping_gate(net, 'i', u, x, h, c[u]), f = peeping_gate(net, 'f', u, x, h, c[u]);
        c[u] = add(times(f, c[u]), times(i, squash(both(net, 'g', u, x, h))));
        next[u] = times(peeping_gate(net, 'o', u, x, h, c[u]), squash(c[u]));
    }
    round_to_grid(net, next, net->units);
    const bool projects = net->problem->inputs[weights_of(net, PROJECTION)].shape.count;
    for (int64_t u = 0; u < net->outputs; u++)
        h[u] = projects ? dot(net, PROJECTION, u, next) : next[u];
}

static void gru_step(const network *net, const number *x, number attention, number *h, number *r,
                     number *next) {
    const bool resets_first = net->problem->network.cell == KILNN_GRU_RESET_FIRST;
    for (int64_t u = 0; u < net->units; u++)
        r[u] = times(sigmoid(both(net, 'r', u, x, h)), resets_first ? h[u] : (number){1, 0});
    round_to_grid(net, r, resets_first ? net->units : 0);
    for (int64_t u = 0; u < net->units; u++) {
        number z = times(one_minus(attention), sigmoid(both(net, 'z', u, x, h)));
        number past =
            resets_first ? from_state(net, 'n', u, r) : times(r[u], from_state(net, 'n', u, h));
        number n = squash(add(from_src(net, 'n', u, x), past));
        next[u] = add(times(one_minus(z), n), times(z, h[u]));
    }
    memcpy(h, next, (size_t)net->units * sizeof *h);
}

static void simple_step(const network *net, const number *x, number *h, number *next) {
    const kilnn_rnn_network *given = &net->problem->network;
    for (int64_t u = 0; u < net->units; u++) {
        number sum = both(net, 'h', u, x, h);
        if (given->cell == KILNN_RNN_RELU)
            next[u] = times(sum, (number){sum.value > 0 ? 1 : given->relu_slope, 0});
        else
            next[u] = given->cell == KILNN_RNN_TANH ? squash(sum) : sigmoid(sum);
    }
    memcpy(h, next, (size_t)net->units * sizeof *h);
}

// Rows by step and sequence.
typedef struct series {
    number *data;
    int64_t width;
} series;

// Adds one sequence's outputs to dst, and leaves its final states in h and c.
static void run_sequence(const network *net, int64_t sequence, bool is_reversed, series src,
                         series dst, number *h, number *c) {
    const ref_rnn_problem *p = net->problem;
    const int64_t length =
        p->lengths.shape.count ? (int64_t)p->lengths.values[sequence] : net->steps;
    number *next = numbers(net->units), *resets = numbers(net->units);
    round_to_grid(net, h, net->outputs);
    for (int64_t turn = 0; turn < length; turn++) {
        const int64_t row = (is_reversed ? length - 1 - turn : turn) * net->batch + sequence;
        const number *x = src.data + row * src.width;
        if (p->network.cell == KILNN_LSTM)
            lstm_step(net, x, h, c, next);
        else if (p->network.cell > KILNN_LSTM)
            gru_step(net, x, input(net, REF_RNN_ATTENTION, row), h, resets, next);
        else
            simple_step(net, x, h, next);
        round_to_grid(net, h, net->outputs);
        for (int64_t u = 0; u < net->outputs; u++)
            dst.data[row * dst.width + u] = add(dst.data[row * dst.width + u], h[u]);
    }
}

static number *all_of(const network *net, int array, int64_t count) {
    number *all = numbers(count);
    for (int64_t i = 0; i < count; i++)
        all[i] = input(net, array, i);
    return all;
}

static series run_layers(network *net, int directions, number *states, number *cells) {
    const kilnn_rnn_network *given = &net->problem->network;
    const ref_array *src = &net->problem->inputs[REF_RNN_SRC];
    series below = {all_of(net, REF_RNN_SRC, src->count), src->shape.values[2]};
    for (int layer = 0; layer < given->layers; layer++) {
        const bool sums = given->direction == KILNN_RNN_BOTH_SUM &&
                          (!given->separate_stacks || layer == given->layers - 1);
        const int64_t width = (sums ? 1 : directions) * net->outputs;
        const series above = {numbers(net->steps * net->batch * width + width), width};
        for (int side = 0; side < directions; side++) {
            series from = below, to = above;
            from.data += layer && given->separate_stacks ? side * net->outputs : 0;
            to.data += sums ? 0 : side * net->outputs;
            net->track = layer * directions + side;
            for (int64_t i = 0, at = net->track * net->batch; i < net->batch; i++, at++)
                run_sequence(net, i, side || given->direction == KILNN_RNN_REVERSE, from, to,
                             states + at * net->outputs, cells + at * net->units);
        }
        if (layer < given->layers - 1)
            round_to_grid(net, above.data, net->steps * net->batch * width);
        below = above;
    }
    return below;
}

static void differentiate(const network *net, number *const *outputs, ref_rnn_results *results) {
    const ref_rnn_problem *p = net->problem;
    double *grads = ref_zeros(KILNN_LIST(record.numbers + 1)).values;
    for (int i = 0; i < REF_RNN_OUTPUTS; i++)
        for (int64_t at = 0; at < p->output_grads[i].count; at++)
            grads[outputs[i][at].id] += p->output_grads[i].values[at];
    for (size_t i = record.count; i-- > 0;)
        grads[record.edges[i].operand] += grads[record.edges[i].result] * record.edges[i].slope;
    for (int i = 0; i < REF_RNN_INPUTS; i++)
        if (p->inputs[i].shape.count) {
            results->input_grads[i] = ref_zeros(p->inputs[i].shape);
            for (int64_t at = 0; at < p->inputs[i].count; at++)
                results->input_grads[i].values[at] = grads[net->first_ids[i] + at];
        }
}

ref_rnn_results ref_rnn(const ref_rnn_problem *problem) {
    const kilnn_rnn_network *given = &problem->network;
    const int64_t *src = problem->inputs[REF_RNN_SRC].shape.values;
    const int64_t *state = problem->inputs[REF_RNN_WEIGHTS + STATE_WEIGHTS].shape.values;
    const int gates = given->cell == KILNN_LSTM ? 4 : given->cell > KILNN_LSTM ? 3 : 1;
    const int directions = given->direction >= KILNN_RNN_BOTH_CONCAT ? 2 : 1;
    const int64_t tracks = (int64_t)given->layers * directions;
    network net = {problem, {0}, src[0], src[1], state[0] / gates, state[1], 0};
    record.count = 0;
    record.numbers = 0;
    record.margin = 0.5;
    for (int i = 0; i < REF_RNN_INPUTS; i++) {
        net.first_ids[i] = record.numbers + 1;
        record.numbers += (int32_t)problem->inputs[i].count;
    }
    number *outputs[] = {NULL, all_of(&net, REF_RNN_STATE, tracks * net.batch * net.outputs),
                         all_of(&net, REF_RNN_CELL, tracks * net.batch * net.units)};
    const series dst = run_layers(&net, directions, outputs[1], outputs[2]);
    outputs[0] = dst.data;
    ref_rnn_results results = {.outputs = {ref_zeros(KILNN_LIST(net.steps, net.batch, dst.width)),
                                           ref_zeros(KILNN_LIST(tracks, net.batch, net.outputs)),
                                           ref_zeros(KILNN_LIST(tracks, net.batch, net.units))}};
    for (int i = 0; i < REF_RNN_OUTPUTS; i++)
        for (int64_t at = 0; at < results.outputs[i].count; at++)
            results.outputs[i].values[at] = outputs[i][at].value;
    results.margin = record.margin;
    differentiate(&net, outputs, &results);
    return results;
}
