#include "peer/builder.h"

bool binary_peer(struct peer *peer, const struct job *job) {
    static const struct {
        const char *word;
        dnnl_alg_kind_t code;
    } functions[] = {{"add", dnnl_binary_add},
                     {"mul", dnnl_binary_mul},
                     {"div", dnnl_binary_div},
                     {"max", dnnl_binary_max},
                     {"less", dnnl_binary_lt}};
    int i = 0;
    while (!problem_has(job->problem, "f", functions[i].word))
        i++;
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = DNNL(binary_primitive_desc_create)(
        &descriptor, peer_engine, functions[i].code, peer_plain(peer, "a"), peer_plain(peer, "b"),
        peer_plain(peer, "dst"), peer_activation_attributes(peer));
    return peer_add(
        peer, PEER_TIMED, status, descriptor,
        PEER_ARGUMENTS({DNNL_ARG_SRC_0, "a"}, {DNNL_ARG_SRC_1, "b"}, {DNNL_ARG_DST, "dst"}));
}
