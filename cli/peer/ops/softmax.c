#include "peer/builder.h"

bool softmax_peer(struct peer *peer, const struct job *job) {
    const bool is_backward = problem_has(job->problem, "dir", "bwd_d");
    const kilnn_list given = problem_list(job->problem, "axis");
    const int axis = given.count ? (int)given.values[0] : job_tensor(job, "dst").rank - 1;
    const dnnl_alg_kind_t kind =
        problem_named(job->problem, "logsoftmax") ? dnnl_softmax_log : dnnl_softmax_accurate;
    dnnl_primitive_desc_t forward = NULL, backward = NULL;
    dnnl_status_t status = DNNL(softmax_forward_primitive_desc_create)(
        &forward, peer_engine, is_backward ? dnnl_forward_training : dnnl_forward_inference, kind,
        peer_plain(peer, is_backward ? "dst" : "src"), peer_plain(peer, "dst"), axis,
        peer_attributes(peer));
    if (!is_backward)
        return peer_add(peer, PEER_TIMED, status, forward,
                        PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"}));
    if (!peer_add(peer, PEER_BEFORE, status, forward,
                  PEER_ARGUMENTS({DNNL_ARG_SRC, "dst"}, {DNNL_ARG_DST, "dst"})))
        return false;
    status = DNNL(softmax_backward_primitive_desc_create)(
        &backward, peer_engine, kind, peer_plain(peer, "src_grad"), peer_plain(peer, "dst_grad"),
        peer_plain(peer, "dst"), axis, forward, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, backward,
                    PEER_ARGUMENTS({DNNL_ARG_DST, "dst"}, {DNNL_ARG_DIFF_DST, "dst_grad"},
                                   {DNNL_ARG_DIFF_SRC, "src_grad"}));
}
