#include "peer/builder.h"

bool reorder_peer(struct peer *peer, const struct job *job) {
    (void)job;
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = DNNL(reorder_primitive_desc_create)(&descriptor, peer_plain(peer, "src"),
                                                               peer_engine, peer_plain(peer, "dst"),
                                                               peer_engine, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_FROM, "src"}, {DNNL_ARG_TO, "dst"}));
}
