#include "peer/builder.h"

bool matmul_peer(struct peer *peer, const struct job *job) {
    (void)job;
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = DNNL(matmul_primitive_desc_create)(
        &descriptor, peer_engine, peer_plain(peer, "src"), peer_best(peer, "weights"), NULL,
        peer_plain(peer, "dst"), peer_activation_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_WEIGHTS, "weights"},
                                   {DNNL_ARG_DST, "dst"}));
}
