#include "peer/builder.h"

bool prelu_peer(struct peer *peer, const struct job *job) {
    const bool is_forward = problem_has(job->problem, "dir", "fwd");
    const_dnnl_memory_desc_t data = peer_plain(peer, "src");
    const_dnnl_memory_desc_t weights =
        peer_describe(peer, &job_operand(job, "weights")->tensor, true);
    dnnl_primitive_desc_t forward = NULL, backward = NULL;
    dnnl_status_t status = DNNL(prelu_forward_primitive_desc_create)(
        &forward, peer_engine, is_forward ? dnnl_forward_inference : dnnl_forward_training, data,
        weights, data, peer_attributes(peer));
    if (is_forward)
        return peer_add(peer, PEER_TIMED, status, forward,
                        PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_WEIGHTS, "weights"},
                                       {DNNL_ARG_DST, "dst"}));
    if (!peer_add(peer, PEER_HINT, status, forward, NULL))
        return false;
    status = DNNL(prelu_backward_primitive_desc_create)(
        &backward, peer_engine, data, weights, data, weights, data, forward, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, backward,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_WEIGHTS, "weights"},
                                   {DNNL_ARG_DIFF_DST, "dst_grad"}, {DNNL_ARG_DIFF_SRC, "src_grad"},
                                   {DNNL_ARG_DIFF_WEIGHTS, "weights_grad"}));
}
