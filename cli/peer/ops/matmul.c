#include "matmul.h"

static void view_as_matrix(struct peer *peer, const struct operand *parameter, bool transposed) {
    if (!parameter)
        return;
    kilnn_tensor view = parameter->tensor;
    kilnn_reshape(&view, KILNN_LIST(-1, view.shape[view.rank - 1]), &view);
    if (transposed)
        kilnn_permute(&view, KILNN_LIST(1, 0), &view);
    peer_set_view(peer, parameter->name, view);
}

bool add_matmul(struct peer *peer, const struct job *job, bool transposed) {
    const struct operand *weights = job_operand(job, "weights");
    const int64_t group = problem_number(job->problem, "group");
    const int mask = (group > 0 ? 3 : 2) << (weights->tensor.rank - 2);
    if (group > 0) {
        view_as_matrix(peer, weights->scale, transposed);
        view_as_matrix(peer, weights->zero_point, transposed);
    }
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = DNNL(matmul_primitive_desc_create)(
        &descriptor, peer_engine, peer_plain(peer, "src"), peer_best(peer, "weights"),
        job_operand(job, "bias") ? peer_plain(peer, "bias") : NULL, peer_plain(peer, "dst"),
        peer_product_attributes(peer, mask, group));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_WEIGHTS, "weights"},
                                   {DNNL_ARG_BIAS, "bias"}, {DNNL_ARG_DST, "dst"}));
}

bool matmul_peer(struct peer *peer, const struct job *job) {
    return add_matmul(peer, job, false);
}
