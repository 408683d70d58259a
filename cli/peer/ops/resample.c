#include "peer/builder.h"

static dnnl_alg_kind_t algorithm(const struct job *job) {
    return problem_has(job->problem, "mode", "linear") ? dnnl_resampling_linear
                                                       : dnnl_resampling_nearest;
}

// Resampling does not choose its source's layout.
static dnnl_status_t describe_forward(struct peer *peer, const struct job *job,
                                      dnnl_prop_kind_t pass, const char *src, const char *dst,
                                      dnnl_primitive_desc_t *descriptor) {
    return DNNL(resampling_forward_primitive_desc_create)(
        descriptor, peer_engine, pass, algorithm(job), NULL, peer_plain(peer, src),
        peer_best(peer, dst), peer_attributes(peer));
}

bool resample_peer(struct peer *peer, const struct job *job) {
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status =
        describe_forward(peer, job, dnnl_forward_inference, "src", "dst", &descriptor);
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"}));
}

bool resample_backward_peer(struct peer *peer, const struct job *job) {
    dnnl_primitive_desc_t forward = NULL, descriptor = NULL;
    dnnl_status_t status =
        describe_forward(peer, job, dnnl_forward_training, "src_grad", "dst_grad", &forward);
    if (!peer_add(peer, PEER_HINT, status, forward, NULL))
        return false;
    status = DNNL(resampling_backward_primitive_desc_create)(
        &descriptor, peer_engine, algorithm(job), NULL, peer_best(peer, "src_grad"),
        peer_plain(peer, "dst_grad"), forward, peer_attributes(peer));
    return peer_add(
        peer, PEER_TIMED, status, descriptor,
        PEER_ARGUMENTS({DNNL_ARG_DIFF_DST, "dst_grad"}, {DNNL_ARG_DIFF_SRC, "src_grad"}));
}
