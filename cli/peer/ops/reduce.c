#include "peer/builder.h"

bool reduce_peer(struct peer *peer, const struct job *job) {
    static const dnnl_alg_kind_t kinds[] = {[KILNN_REDUCE_SUM] = dnnl_reduction_sum,
                                            [KILNN_REDUCE_MEAN] = dnnl_reduction_mean,
                                            [KILNN_REDUCE_MAX] = dnnl_reduction_max,
                                            [KILNN_REDUCE_NORM] = dnnl_reduction_norm_lp_sum};
    const kilnn_reduce_args *args = job->args;
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = DNNL(reduction_primitive_desc_create)(
        &descriptor, peer_engine, kinds[args->kind], peer_plain(peer, "src"),
        peer_plain(peer, "dst"), args->p, 0, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"}));
}
