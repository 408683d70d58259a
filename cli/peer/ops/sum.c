#include "ops/sum.h"
#include "peer/builder.h"

bool sum_peer(struct peer *peer, const struct job *job) {
    const int count = (int)problem_number(job->problem, "terms");
    const_dnnl_memory_desc_t terms[MAX_TERMS];
    struct peer_argument arguments[MAX_TERMS + 2] = {{DNNL_ARG_DST, "dst"}};
    for (int i = 0; i < count; i++) {
        terms[i] = peer_plain(peer, term_names[i]);
        arguments[i + 1] = (struct peer_argument){DNNL_ARG_MULTIPLE_SRC + i, term_names[i]};
    }
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status =
        DNNL(sum_primitive_desc_create)(&descriptor, peer_engine, peer_plain(peer, "dst"), count,
                                        term_scales, terms, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor, arguments);
}
