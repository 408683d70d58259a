// Calls each of the graph's builders.
#include "ops/network.h"

static kilnn_value add_rnn(kilnn_graph *graph, const recipe *n, const kilnn_value *in,
                           kilnn_value *final_state) {
    kilnn_graph_rnn_args args = {
        .network = n->network, .src = in[0], .lengths = in[4], .initial_state = in[5]};
    for (int i = 0; i < 1 + (n->network.direction >= KILNN_RNN_BOTH_CONCAT); i++) {
        args.weights[i].src = in[1];
        args.weights[i].state = in[2];
        args.weights[i].src_bias = in[3];
    }
    return kilnn_graph_rnn(graph, &args, final_state, NULL);
}

static kilnn_value add_arranging(kilnn_graph *g, const recipe *n, const kilnn_value *in) {
    switch (n->kind) {
    case PERMUTE:
        return kilnn_graph_permute(g, in[0], n->list);
    case RESHAPE:
        return kilnn_graph_reshape(g, in[0], n->list);
    case BROADCAST:
        return kilnn_graph_broadcast(g, in[0], n->list);
    case SLICE:
        return kilnn_graph_slice(g, in[0], n->axis, n->start, n->stop, n->step);
    case CONCAT:
        return kilnn_graph_concat(g, in, n->input_count, n->axis);
    case PAD:
        return kilnn_graph_pad(g, in[0], &n->pad);
    case SHUFFLE:
        return kilnn_graph_shuffle(
            g, in[0], &(kilnn_shuffle_args){.axis = {1, {n->axis}}, .groups = n->step});
    case SEQUENCE_MASK:
        return kilnn_graph_sequence_mask(g, in[0], in[1],
                                         &(kilnn_sequence_mask_args){.axis = n->axis});
    case GATHER:
        return kilnn_graph_gather(g, in[0], in[1], n->axis);
    case GATHER_ELEMENTS:
        return kilnn_graph_gather_elements(g, in[0], in[1], n->axis);
    case GATHER_ND:
        return kilnn_graph_gather_nd(g, in[0], in[1], 0);
    default:
        return kilnn_graph_triangle(g, in[0], &(kilnn_triangle_args){.diagonal = n->start});
    }
}

static kilnn_value add_computing(kilnn_graph *g, const recipe *n, const kilnn_value *in,
                                 kilnn_value *second) {
    switch (n->kind) {
    case CONV:
        return kilnn_graph_conv(g, in[0], in[1], in[2], &n->conv);
    case MATMUL:
        return kilnn_graph_matmul(g, in[0], in[1], in[2]);
    case ATTENTION:
        return kilnn_graph_attention(g, in[0], in[1], in[2], in[3], &n->attention);
    case UNARY:
        return kilnn_graph_unary(g, n->unary.function, in[0], n->unary.alpha, n->unary.beta);
    case BINARY:
        return kilnn_graph_binary(g, n->function, in[0], in[1]);
    case POOL:
        return kilnn_graph_pool(g, in[0], &n->pool, second);
    case RESAMPLE:
        return kilnn_graph_resample(g, in[0], &n->resample);
    case NORM:
        return kilnn_graph_norm(g, in[0], in[1], in[2], in[3], in[4], &n->norm);
    case LRN:
        return kilnn_graph_lrn(g, in[0], &n->lrn);
    case SOFTMAX:
        return kilnn_graph_softmax(g, in[0], &n->softmax);
    case REDUCE:
        return kilnn_graph_reduce(g, in[0], &n->reduce);
    case CUMSUM:
        return kilnn_graph_cumsum(g, in[0], &(kilnn_cumsum_args){.axis = n->axis});
    case SCALED:
        return kilnn_graph_scaled(g, in[0], in[1], in[2]);
    case CONVERT:
        return kilnn_graph_convert(g, in[0], n->type, in[1], in[2]);
    case SELECT:
        return kilnn_graph_select(g, in[2], in[0], in[1]);
    case SCATTER_ELEMENTS:
        return kilnn_graph_scatter_elements(
            g, in[0], in[1], in[2],
            &(kilnn_scatter_elements_args){.axis = n->axis, .combine = n->function});
    case SCATTER_ND:
        return kilnn_graph_scatter_nd(g, in[0], in[1], in[2],
                                      &(kilnn_scatter_nd_args){.combine = n->function});
    case TOP_K:
        return kilnn_graph_top_k(g, in[0],
                                 &(kilnn_top_k_args){.k = n->stop, .axis = {1, {n->axis}}}, second);
    case ARANGE:
        return kilnn_graph_arange(g, n->type, n->stop, (kilnn_scalar){.integer = n->start},
                                  (kilnn_scalar){.integer = n->step});
    case ROI_ALIGN:
        return kilnn_graph_roi_align(g, in[0], in[1], in[2], &n->roi);
    case RNN:
        return add_rnn(g, n, in, second);
    case NONZERO:
        return kilnn_graph_nonzero(g, in[0]);
    default:
        return kilnn_graph_non_max_suppression(g, in[1], in[0], &n->suppression);
    }
}

kilnn_value add_node(kilnn_graph *graph, const recipe *n, const kilnn_value *inputs) {
    if (n->kind < CONV)
        return add_arranging(graph, n, inputs);
    kilnn_value second = KILNN_NO_VALUE;
    const kilnn_value first = add_computing(graph, n, inputs, n->gives_second ? &second : NULL);
    return second ? second : first;
}

static void expand(const recipe *n, kilnn_graph *graph, const kilnn_value *inputs,
                   kilnn_value *outputs, const kilnn_tensor *needed) {
    kilnn_value all[MOST_NODE_INPUTS] = {0};
    for (int i = 0; i < n->input_count; i++)
        all[i] = inputs[i];
    if (needed)
        outputs[0] = add_node(graph, n, all);
    else
        kilnn_graph_postpone(graph);
}

static void expand_with_shape(const void *n, kilnn_graph *graph, const kilnn_value *inputs,
                              kilnn_value *outputs) {
    expand(n, graph, inputs, outputs, kilnn_graph_describe(graph, inputs[0]));
}

static void expand_with_data(const void *n, kilnn_graph *graph, const kilnn_value *inputs,
                             kilnn_value *outputs) {
    expand(n, graph, inputs, outputs, kilnn_graph_read(graph, inputs[0]));
}

static kilnn_value body_input(kilnn_graph *body, const char *name, kilnn_type type) {
    return kilnn_graph_input(
        body, &(kilnn_signature){.name = name, .type = type, .rank = KILNN_ANY_SIZE});
}

// A loop's body carries its first input round unchanged. `given` gets the outer graph's values.
static kilnn_body make_body(const recipe *n, const kilnn_value *inputs, const kilnn_type *types,
                            bool is_loop, kilnn_value *given) {
    kilnn_body body = {.inputs = given};
    REQUIRE(accepted(kilnn_graph_create(&body.graph)), "no graph");
    if (is_loop) {
        body_input(body.graph, "trip", KILNN_S64);
        kilnn_graph_output(body.graph, "next", body_input(body.graph, "goes_on", KILNN_BOOL));
    }
    kilnn_value inner[MOST_NODE_INPUTS] = {0};
    for (int i = 0; i < n->input_count; i++) {
        if (!inputs[i])
            continue;
        inner[i] = body_input(body.graph, (char[]){(char)('a' + i), 0}, types[i]);
        given[body.input_count++] = inputs[i];
    }
    if (is_loop)
        kilnn_graph_output(body.graph, "carried", inner[0]);
    kilnn_graph_output(body.graph, "result", add_node(body.graph, n, inner));
    return body;
}

// A number that is known at once, or only when the network runs.
static kilnn_value draw_steering(kilnn_graph *graph, kilnn_value data, int64_t value) {
    const kilnn_value known =
        kilnn_graph_scalar(graph, KILNN_S64, (kilnn_scalar){.integer = value});
    if (one_in(2))
        return known;
    const kilnn_value none = kilnn_graph_slice(graph, kilnn_graph_nonzero(graph, data), 1, 0, 0, 1);
    const kilnn_reduce_args sum = {.kind = KILNN_REDUCE_SUM};
    return kilnn_graph_binary(graph, KILNN_ADD, known, kilnn_graph_reduce(graph, none, &sum));
}

kilnn_value add_node_indirectly(kilnn_graph *graph, const recipe *n, const kilnn_value *inputs,
                                const kilnn_type *types) {
    kilnn_value outputs[2] = {0}, given[MOST_NODE_INPUTS];
    const int way = below(4);
    if (way < 2) {
        kilnn_graph_expand(graph, way ? expand_with_data : expand_with_shape, n, inputs,
                           n->input_count, outputs, 1);
        return outputs[0];
    }
    const kilnn_value steering = draw_steering(graph, inputs[0], below(2) + (way == 3));
    const kilnn_body body = make_body(n, inputs, types, way == 3, given);
    if (way == 2) {
        const kilnn_body other = make_body(n, inputs, types, false, given);
        kilnn_graph_if(graph, kilnn_graph_unary(graph, KILNN_NOT, steering, 0, 0), &body, &other,
                       outputs, 1);
        return outputs[0];
    }
    kilnn_graph_loop(graph, steering, KILNN_NO_VALUE, &body, 1, outputs, 2);
    const kilnn_value last = kilnn_graph_scalar(graph, KILNN_S64, (kilnn_scalar){.integer = -1});
    return kilnn_graph_gather(graph, outputs[1], last, 0);
}
