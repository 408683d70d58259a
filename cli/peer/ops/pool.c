#include "peer/builder.h"
#include "window.h"

bool pool_peer(struct peer *peer, const struct job *job) {
    struct window window = peer_window(job->problem);
    dnnl_alg_kind_t kind = problem_named(job->problem, "maxpool")
                               ? dnnl_pooling_max
                               : dnnl_pooling_avg_exclude_padding;
    dnnl_primitive_desc_t descriptor = NULL;
    // Pooling does not choose its source's layout.
    dnnl_status_t status = DNNL(pooling_forward_primitive_desc_create)(
        &descriptor, peer_engine, dnnl_forward_inference, kind, peer_plain(peer, "src"),
        peer_best(peer, "dst"), window.stride.values, window.kernel.values, window.dilation.values,
        window.padding.values, window.padding.values, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"}));
}
