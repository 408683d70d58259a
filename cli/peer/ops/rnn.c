#include "peer/builder.h"

// The tensors of the forward pass, or their gradients.
struct layouts {
    const_dnnl_memory_desc_t src, src_weights, state_weights, bias, dst, state;
};

// oneDNN's weights are (layers, directions, inputs, gates, units), and its bias lacks the inputs.
static const_dnnl_memory_desc_t by_gate(struct peer *peer, const struct job *job,
                                        const char *name) {
    kilnn_tensor plain = peer_view(peer, name);
    // oneDNN packs s8 weights rightly only if the inputs' axis comes first in memory.
    if (plain.type == KILNN_S8 && !peer_swap_order(peer, &plain))
        return NULL;
    const int64_t units = problem_number(job->problem, "oc"), gates = plain.shape[0] / units;
    const int64_t inputs = plain.shape[1], all = plain.shape[0] * inputs;
    peer_set_view(peer, name,
                  plain.rank == 1
                      ? kilnn_dense(plain.data, plain.type, KILNN_LIST(1, 1, gates, units))
                      : kilnn_strided(plain.data, plain.type,
                                      KILNN_LIST(1, 1, inputs, gates, units),
                                      KILNN_LIST(all, all, plain.strides[1],
                                                 units * plain.strides[0], plain.strides[0])));
    return peer_best(peer, name);
}

static const_dnnl_primitive_attr_t attributes_for(struct peer *peer, const struct job *job) {
    const struct operand *src = job_operand(job, "src");
    dnnl_primitive_attr_t attributes = peer_attributes(peer);
    if (src->scale) {
        const float inverse = 1 / job_operand(job, "src_weights")->scale->centre;
        DNNL(primitive_attr_set_rnn_data_qparams)
        (attributes, 1 / src->scale->centre, src->zero_point->centre);
        DNNL(primitive_attr_set_rnn_weights_qparams)(attributes, 1, 0, &inverse);
    }
    return attributes;
}

static dnnl_status_t create_forward(struct peer *peer, const struct job *job, dnnl_prop_kind_t kind,
                                    struct layouts x, dnnl_primitive_desc_t *made) {
    const dnnl_rnn_direction_t way = dnnl_unidirectional_left2right;
    const struct problem *problem = job->problem;
    const_dnnl_primitive_attr_t attributes = attributes_for(peer, job);
    if (problem_named(problem, "rnn"))
        return DNNL(vanilla_rnn_forward_primitive_desc_create)(
            made, peer_engine, kind, dnnl_eltwise_tanh, way, x.src, x.state, x.src_weights,
            x.state_weights, x.bias, x.dst, x.state, 0, 0, 0, attributes);
    if (problem_named(problem, "lstm"))
        return DNNL(lstm_forward_primitive_desc_create)(
            made, peer_engine, kind, way, x.src, x.state, x.state, x.src_weights, x.state_weights,
            NULL, NULL, x.bias, x.dst, x.state, x.state, 0, attributes);
    return (problem_named(problem, "gru") ? DNNL(gru_forward_primitive_desc_create)
                                          : DNNL(lbr_gru_forward_primitive_desc_create))(
        made, peer_engine, kind, way, x.src, x.state, x.src_weights, x.state_weights, x.bias, x.dst,
        x.state, 0, attributes);
}

static dnnl_status_t create_backward(struct peer *peer, const struct problem *problem,
                                     struct layouts x, struct layouts d,
                                     const_dnnl_primitive_desc_t hint,
                                     dnnl_primitive_desc_t *made) {
    const dnnl_rnn_direction_t way = dnnl_unidirectional_left2right;
    const unsigned flags = dnnl_rnn_flags_diff_weights_overwrite;
    const_dnnl_primitive_attr_t attributes = peer_attributes(peer);
    if (problem_named(problem, "rnn"))
        return DNNL(vanilla_rnn_backward_primitive_desc_create)(
            made, peer_engine, dnnl_backward, dnnl_eltwise_tanh, way, x.src, x.state, x.src_weights,
            x.state_weights, x.bias, x.dst, x.state, d.src, d.state, d.src_weights, d.state_weights,
            d.bias, d.dst, d.state, flags, 0, 0, hint, attributes);
    if (problem_named(problem, "lstm"))
        return DNNL(lstm_backward_primitive_desc_create)(
            made, peer_engine, dnnl_backward, way, x.src, x.state, x.state, x.src_weights,
            x.state_weights, NULL, NULL, x.bias, x.dst, x.state, x.state, d.src, d.state, d.state,
            d.src_weights, d.state_weights, NULL, NULL, d.bias, d.dst, d.state, d.state, flags,
            hint, attributes);
    return (problem_named(problem, "gru") ? DNNL(gru_backward_primitive_desc_create)
                                          : DNNL(lbr_gru_backward_primitive_desc_create))(
        made, peer_engine, dnnl_backward, way, x.src, x.state, x.src_weights, x.state_weights,
        x.bias, x.dst, x.state, d.src, d.state, d.src_weights, d.state_weights, d.bias, d.dst,
        d.state, flags, hint, attributes);
}

bool rnn_peer(struct peer *peer, const struct job *job) {
    const bool is_forward = problem_has(job->problem, "dir", "fwd");
    if (!is_forward && problem_named(job->problem, "gru") && is_all_f32(job) &&
        problem_number(job->problem, "ic") > problem_number(job->problem, "oc"))
        return fail("oneDNN 3.13 crashes in a GRU's gradient with more inputs than units");
    // Without states, which here are zeros, oneDNN's gradient of the state's weights is wrong.
    kilnn_tensor state = kilnn_dense(
        NULL, job_tensor(job, "src").type,
        KILNN_LIST(1, 1, problem_number(job->problem, "n"), problem_number(job->problem, "oc")));
    const struct layouts values = {peer_plain(peer, "src"),
                                   by_gate(peer, job, "src_weights"),
                                   by_gate(peer, job, "state_weights"),
                                   by_gate(peer, job, "bias"),
                                   peer_plain(peer, "dst"),
                                   is_forward ? NULL : peer_describe(peer, &state, false)};
    const struct peer_argument *arguments = PEER_ARGUMENTS(
        {DNNL_ARG_SRC_LAYER, "src"}, {DNNL_ARG_WEIGHTS_LAYER, "src_weights"},
        {DNNL_ARG_WEIGHTS_ITER, "state_weights"}, {DNNL_ARG_BIAS, "bias"},
        {DNNL_ARG_DST_LAYER, "dst"}, {DNNL_ARG_WORKSPACE, "workspace"},
        {DNNL_ARG_DIFF_DST_LAYER, "dst_grad"}, {DNNL_ARG_DIFF_SRC_LAYER, "src_grad"},
        {DNNL_ARG_DIFF_WEIGHTS_LAYER, "src_weights_grad"},
        {DNNL_ARG_DIFF_WEIGHTS_ITER, "state_weights_grad"}, {DNNL_ARG_DIFF_BIAS, "bias_grad"},
        {DNNL_ARG_SRC_ITER, "h0"}, {DNNL_ARG_SRC_ITER_C, "c0"}, {DNNL_ARG_DST_ITER, "h"},
        {DNNL_ARG_DST_ITER_C, "c"}, {DNNL_ARG_DIFF_SRC_ITER, "h0_grad"},
        {DNNL_ARG_DIFF_SRC_ITER_C, "c0_grad"}, {DNNL_ARG_DIFF_DST_ITER, "h_grad"},
        {DNNL_ARG_DIFF_DST_ITER_C, "c_grad"});
    dnnl_primitive_desc_t forward = NULL, backward = NULL;
    dnnl_status_t status = create_forward(
        peer, job, is_forward ? dnnl_forward_inference : dnnl_forward_training, values, &forward);
    if (!peer_add(peer, is_forward ? PEER_TIMED : PEER_BEFORE, status, forward, arguments))
        return false;
    if (is_forward)
        return true;
    state.type = KILNN_F32;
    const struct layouts grads = {peer_plain(peer, "src_grad"),
                                  by_gate(peer, job, "src_weights_grad"),
                                  by_gate(peer, job, "state_weights_grad"),
                                  by_gate(peer, job, "bias_grad"),
                                  peer_plain(peer, "dst_grad"),
                                  peer_describe(peer, &state, false)};
    status = create_backward(peer, job->problem, values, grads, forward, &backward);
    return peer_add(peer, PEER_TIMED, status, backward, arguments);
}
