#include "ops/unary.h"
#include "peer/builder.h"

#define ROW(word, ours, theirs, alpha, beta, formula) {#word, dnnl_eltwise_##theirs, alpha, beta},
static const struct function {
    const char *word;
    dnnl_alg_kind_t code;
    float alpha, beta;
} functions[] = {UNARY_FUNCTIONS(ROW)};

bool unary_peer(struct peer *peer, const struct job *job) {
    const struct function *f = functions;
    while (!names_function(job->problem, f->word))
        f++;
    const bool is_forward = problem_has(job->problem, "dir", "fwd");
    const_dnnl_memory_desc_t layout = peer_plain(peer, "src");
    dnnl_primitive_desc_t forward = NULL, backward = NULL;
    dnnl_status_t status = DNNL(eltwise_forward_primitive_desc_create)(
        &forward, peer_engine, is_forward ? dnnl_forward_inference : dnnl_forward_training, f->code,
        layout, layout, f->alpha, f->beta, peer_attributes(peer));
    if (is_forward)
        return peer_add(peer, PEER_TIMED, status, forward,
                        PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"}));
    if (!peer_add(peer, PEER_HINT, status, forward, NULL))
        return false;
    status = DNNL(eltwise_backward_primitive_desc_create)(&backward, peer_engine, f->code, layout,
                                                          layout, layout, f->alpha, f->beta,
                                                          forward, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, backward,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DIFF_DST, "dst_grad"},
                                   {DNNL_ARG_DIFF_SRC, "src_grad"}));
}

bool gelu_peer(struct peer *peer, const struct job *job) {
    return unary_peer(peer, job);
}
