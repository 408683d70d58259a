#include "peer/builder.h"

bool select_peer(struct peer *peer, const struct job *job) {
    const kilnn_tensor condition = job_tensor(job, "condition");
    dnnl_memory_desc_t bytes = NULL;
    DNNL(memory_desc_create_with_strides)
    (&bytes, condition.rank, condition.shape, dnnl_s8, condition.strides);
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = DNNL(binary_primitive_desc_create_v2)(
        &descriptor, peer_engine, dnnl_binary_select, peer_plain(peer, "a"), peer_plain(peer, "b"),
        bytes, peer_plain(peer, "dst"), peer_attributes(peer));
    DNNL(memory_desc_destroy)(bytes);
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC_0, "a"}, {DNNL_ARG_SRC_1, "b"},
                                   {DNNL_ARG_SRC_2, "condition"}, {DNNL_ARG_DST, "dst"}));
}
