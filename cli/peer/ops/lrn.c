#include "ops/norm.h"
#include "peer/builder.h"

bool lrn_peer(struct peer *peer, const struct job *job) {
    const kilnn_lrn_window w = lrn_window(job->problem);
    const bool is_forward = problem_has(job->problem, "dir", "fwd");
    dnnl_alg_kind_t kind = w.within_channel ? dnnl_lrn_within_channel : dnnl_lrn_across_channels;
    const_dnnl_memory_desc_t data = peer_plain(peer, "src");
    dnnl_primitive_desc_t forward = NULL, backward = NULL;
    dnnl_status_t status = DNNL(lrn_forward_primitive_desc_create)(
        &forward, peer_engine, is_forward ? dnnl_forward_inference : dnnl_forward_training, kind,
        data, data, w.size, w.alpha, w.beta, w.k, peer_attributes(peer));
    bool added = peer_add(peer, is_forward ? PEER_TIMED : PEER_BEFORE, status, forward,
                          PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"},
                                         {DNNL_ARG_WORKSPACE, "workspace"}));
    if (!added || is_forward)
        return added;
    status = DNNL(lrn_backward_primitive_desc_create)(&backward, peer_engine, kind, data, data,
                                                      data, w.size, w.alpha, w.beta, w.k, forward,
                                                      peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, backward,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DIFF_DST, "dst_grad"},
                                   {DNNL_ARG_DIFF_SRC, "src_grad"},
                                   {DNNL_ARG_WORKSPACE, "workspace"}));
}
