// Creating recurrent networks.
#include "primitives/rnn.h"

// The descriptors of the forward pass, or those of their gradients. Null leaves one out.
typedef struct tensors {
    const desc *src_layer, *src_iter, *weights_layer, *weights_iter, *bias, *dst_layer, *dst_iter;
    const desc *src_iter_c, *dst_iter_c, *peephole, *projection, *attention;
} tensors;

typedef struct request {
    dnnl_alg_kind_t cell;
    dnnl_prop_kind_t propagation;
    dnnl_rnn_direction_t direction;
    unsigned flags;
    tensors values, gradients;
    const problem *hint;
    dnnl_alg_kind_t activation;
    float alpha;
} request;

// An argument that `shape` must fit.
static void add_shaped(problem *pd, int id, argument_role role, const desc *given, bool is_required,
                       kilnn_list shape) {
    const desc *md = (is_required ? add_argument : add_optional)(pd, id, role, given);
    CHECK(pd,
          !is_given(md) ||
              (md->ndims == shape.count && memcmp(md->dims, shape.values, sizeof md->dims) == 0),
          "%s does not fit the shapes of the source and the weights", argument_name(id));
}

static int64_t gate_count(dnnl_alg_kind_t cell) {
    return cell == dnnl_vanilla_rnn ? 1 : cell == dnnl_vanilla_lstm ? 4 : 3;
}

// With `shift`, these are the gradients, and inputs and outputs change places.
static void add_tensors(problem *pd, const request *r, const tensors *t, int shift) {
    const int64_t *src = r->values.src_layer->dims, *weights = r->values.weights_layer->dims;
    const int64_t steps = src[0], batch = src[1], inputs = src[2], layers = weights[0],
                  units = weights[4];
    const int64_t ways = pd->direction >= dnnl_bidirectional_concat ? 2 : 1,
                  gates = gate_count(pd->cell);
    const int64_t outputs = is_given(r->values.projection) ? r->values.projection->dims[3] : units;
    const int64_t biases = gates + (pd->cell == dnnl_lbr_gru || pd->cell == dnnl_lbr_augru);
    const int64_t width = pd->direction == dnnl_bidirectional_concat ? 2 * outputs : outputs;
    const kilnn_list state = KILNN_LIST(layers, ways, batch, outputs),
                     cell = KILNN_LIST(layers, ways, batch, units);
    const argument_role in = shift ? OUTPUT : INPUT, out = is_forward(pd) ? OUTPUT : INPUT;
    const bool attends = pd->cell == dnnl_vanilla_augru || pd->cell == dnnl_lbr_augru;
    add_shaped(pd, DNNL_ARG_SRC_LAYER + shift, in, t->src_layer, true,
               KILNN_LIST(steps, batch, inputs));
    add_shaped(pd, DNNL_ARG_SRC_ITER + shift, in, t->src_iter, false, state);
    add_shaped(pd, DNNL_ARG_SRC_ITER_C + shift, in, t->src_iter_c, false, cell);
    add_shaped(pd, DNNL_ARG_AUGRU_ATTENTION + shift, in, t->attention, attends,
               KILNN_LIST(steps, batch, 1));
    add_shaped(pd, DNNL_ARG_WEIGHTS_LAYER + shift, in, t->weights_layer, true,
               KILNN_LIST(layers, ways, inputs, gates, units));
    add_shaped(pd, DNNL_ARG_WEIGHTS_ITER + shift, in, t->weights_iter, true,
               KILNN_LIST(layers, ways, outputs, gates, units));
    add_shaped(pd, DNNL_ARG_WEIGHTS_PEEPHOLE + shift, in, t->peephole, false,
               KILNN_LIST(layers, ways, 3, units));
    add_shaped(pd, DNNL_ARG_WEIGHTS_PROJECTION + shift, in, t->projection, false,
               KILNN_LIST(layers, ways, units, outputs));
    add_shaped(pd, DNNL_ARG_BIAS + shift, in, t->bias, false,
               KILNN_LIST(layers, ways, biases, units));
    add_shaped(pd, DNNL_ARG_DST_LAYER + shift, out, t->dst_layer, true,
               KILNN_LIST(steps, batch, width));
    add_shaped(pd, DNNL_ARG_DST_ITER + shift, out, t->dst_iter, false, state);
    add_shaped(pd, DNNL_ARG_DST_ITER_C + shift, out, t->dst_iter_c, false, cell);
}

static void describe_network(problem *pd, const request *r) {
    const desc *weights = r->values.weights_layer;
    if (!EXPECT(pd, is_given(r->values.src_layer) && is_given(weights),
                "src_layer or weights_layer has no descriptor") ||
        !EXPECT(pd, weights->dims[0] > 0 && weights->dims[0] <= KILNN_MAX_RNN_LAYERS,
                "there must be from 1 to %d layers", KILNN_MAX_RNN_LAYERS) ||
        !EXPECT_OR(dnnl_unimplemented, pd,
                   !has_runtime_values(weights) && !has_runtime_values(r->values.src_layer) &&
                       !(r->values.projection && has_runtime_values(r->values.projection)),
                   "it takes no run-time values"))
        return;
    add_tensors(pd, r, &r->values, 0);
    if (!is_forward(pd))
        add_tensors(pd, r, &r->gradients, GRADIENT);
    if (pd->status != dnnl_success)
        return;
    if (is_forward(pd))
        pack_rnn_weights(pd);
    for (int i = 0; i < pd->count; i++)
        resolve_row_major(&pd->arguments[i].md);
    if (pd->propagation == dnnl_forward_inference)
        return;
    const desc workspace = rnn_workspace(pd);
    if (EXPECT_OR(dnnl_unimplemented, pd, is_given(&workspace), "this network cannot be trained"))
        add_workspace(pd, &workspace, r->hint);
}

static dnnl_status_t create(dnnl_primitive_desc_t *result, dnnl_engine_t engine, request r,
                            bool is_backward, const_dnnl_primitive_attr_t attr) {
    problem *pd;
    REQUIRE(is_backward ? r.propagation == dnnl_backward : is_forward_kind(r.propagation));
    REQUIRE(r.direction >= dnnl_unidirectional_left2right && r.direction <= dnnl_bidirectional_sum);
    REQUIRE(r.cell != dnnl_vanilla_rnn || r.activation == dnnl_eltwise_relu ||
            r.activation == dnnl_eltwise_tanh || r.activation == dnnl_eltwise_logistic);
    TRY(start_problem(&pd, dnnl_rnn, r.propagation, engine, attr, 25));
    pd->cell = r.cell;
    pd->direction = r.direction;
    pd->flags = r.flags;
    pd->activation = r.activation;
    pd->alpha = r.alpha;

    pd->queries |= QUERY_BIT(cell_kind) | QUERY_BIT(direction) | QUERY_BIT(alpha_f32) |
                   QUERY_BIT(activation_kind);

    pd->translate = translate_rnn;
    describe_network(pd, &r);
    return finish_problem(pd, result);
}

// The twelve functions' parameters, and the tensors that they fill, in three forms. The prefix is
// empty or diff_.
#define PLAIN_PARAMETERS(p)                                                  \
    const desc *p##src_layer_desc, const desc *p##src_iter_desc,             \
        const desc *p##weights_layer_desc, const desc *p##weights_iter_desc, \
        const desc *p##bias_desc, const desc *p##dst_layer_desc, const desc *p##dst_iter_desc
#define PLAIN_TENSORS(p)                                                          \
    .src_layer = p##src_layer_desc, .src_iter = p##src_iter_desc,                 \
    .weights_layer = p##weights_layer_desc, .weights_iter = p##weights_iter_desc, \
    .bias = p##bias_desc, .dst_layer = p##dst_layer_desc, .dst_iter = p##dst_iter_desc
#define AUGRU_PARAMETERS(p)                                                                     \
    const desc *p##src_layer_desc, const desc *p##src_iter_desc, const desc *p##attention_desc, \
        const desc *p##weights_layer_desc, const desc *p##weights_iter_desc,                    \
        const desc *p##bias_desc, const desc *p##dst_layer_desc, const desc *p##dst_iter_desc
#define AUGRU_TENSORS(p) PLAIN_TENSORS(p), .attention = p##attention_desc
#define LSTM_PARAMETERS(p)                                                                       \
    const desc *p##src_layer_desc, const desc *p##src_iter_desc, const desc *p##src_iter_c_desc, \
        const desc *p##weights_layer_desc, const desc *p##weights_iter_desc,                     \
        const desc *p##weights_peephole_desc, const desc *p##weights_projection_desc,            \
        const desc *p##bias_desc, const desc *p##dst_layer_desc, const desc *p##dst_iter_desc,   \
        const desc *p##dst_iter_c_desc
#define LSTM_TENSORS(p)                                                                   \
    PLAIN_TENSORS(p), .src_iter_c = p##src_iter_c_desc, .dst_iter_c = p##dst_iter_c_desc, \
                      .peephole = p##weights_peephole_desc,                               \
                      .projection = p##weights_projection_desc

#define DEFINE_CREATION(name, cell, FORM)                                                        \
    dnnl_status_t dnnl_##name##_forward_primitive_desc_create(                                   \
        dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind, \
        dnnl_rnn_direction_t direction, FORM##_PARAMETERS(), unsigned flags,                     \
        const_dnnl_primitive_attr_t attr) {                                                      \
        const request r = {cell, prop_kind, direction, flags, .values = {FORM##_TENSORS()}};     \
        return create(primitive_desc, engine, r, false, attr);                                   \
    }                                                                                            \
    dnnl_status_t dnnl_##name##_backward_primitive_desc_create(                                  \
        dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind, \
        dnnl_rnn_direction_t direction, FORM##_PARAMETERS(), FORM##_PARAMETERS(diff_),           \
        unsigned flags, const problem *hint_fwd_pd, const_dnnl_primitive_attr_t attr) {          \
        const request r = {cell,                                                                 \
                           prop_kind,                                                            \
                           direction,                                                            \
                           flags,                                                                \
                           {FORM##_TENSORS()},                                                   \
                           {FORM##_TENSORS(diff_)},                                              \
                           .hint = hint_fwd_pd};                                                 \
        return create(primitive_desc, engine, r, true, attr);                                    \
    }

DEFINE_CREATION(lstm, dnnl_vanilla_lstm, LSTM)
DEFINE_CREATION(gru, dnnl_vanilla_gru, PLAIN)
DEFINE_CREATION(lbr_gru, dnnl_lbr_gru, PLAIN)
DEFINE_CREATION(augru, dnnl_vanilla_augru, AUGRU)
DEFINE_CREATION(lbr_augru, dnnl_lbr_augru, AUGRU)

dnnl_status_t dnnl_vanilla_rnn_forward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    const dnnl_alg_kind_t activation, const dnnl_rnn_direction_t direction, PLAIN_PARAMETERS(),
    unsigned flags, float alpha, float beta, const_dnnl_primitive_attr_t attr) {
    const request r = {dnnl_vanilla_rnn, prop_kind, direction, flags, {PLAIN_TENSORS()}, {0}, NULL,
                       activation,       alpha};
    (void)beta;
    return create(primitive_desc, engine, r, false, attr);
}

dnnl_status_t dnnl_vanilla_rnn_backward_primitive_desc_create(
    dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind,
    const dnnl_alg_kind_t activation, const dnnl_rnn_direction_t direction, PLAIN_PARAMETERS(),
    PLAIN_PARAMETERS(diff_), unsigned flags, float alpha, float beta, const problem *hint_fwd_pd,
    const_dnnl_primitive_attr_t attr) {
    const request r = {dnnl_vanilla_rnn,       prop_kind,   direction,  flags, {PLAIN_TENSORS()},
                       {PLAIN_TENSORS(diff_)}, hint_fwd_pd, activation, alpha};
    (void)beta;
    return create(primitive_desc, engine, r, true, attr);
}
