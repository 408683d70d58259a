#include "matmul.h"

static bool as_matmul(struct peer *peer, const struct job *job) {
    kilnn_tensor weights = peer_view(peer, "weights"), bias = peer_view(peer, "bias");
    kilnn_permute(&weights, KILNN_LIST(1, 0), &weights);
    kilnn_reshape(&bias, KILNN_LIST(1, -1), &bias);
    // oneDNN cannot pack 4-bit weights from a transposed matrix.
    if (job_operand(job, "weights")->free_layout && !peer_swap_order(peer, &weights))
        return false;
    peer_set_view(peer, "weights", weights);
    peer_set_view(peer, "bias", bias);
    return add_matmul(peer, job, true);
}

bool linear_peer(struct peer *peer, const struct job *job) {
    // Inner product takes neither zero points nor integer weights beside floats.
    const bool needs_matmul = !problem_has(job->problem, "wtype", "") ||
                              problem_has(job->problem, "quant", "zero_points");
    if (needs_matmul && job_tensor(job, "weights").rank == 2)
        return as_matmul(peer, job);
    const bool is_data = problem_has(job->problem, "dir", "bwd_d");
    const bool is_forward = problem_has(job->problem, "dir", "fwd");
    const_dnnl_memory_desc_t src = peer_best(peer, is_data ? "src_grad" : "src");
    const_dnnl_memory_desc_t weights =
        peer_best(peer, is_forward || is_data ? "weights" : "weights_grad");
    const_dnnl_memory_desc_t bias =
        is_data ? NULL : peer_plain(peer, is_forward ? "bias" : "bias_grad");
    const_dnnl_memory_desc_t dst = peer_plain(peer, is_forward ? "dst" : "dst_grad");
    const struct peer_argument *arguments = PEER_ARGUMENTS(
        {DNNL_ARG_SRC, "src"}, {DNNL_ARG_WEIGHTS, "weights"}, {DNNL_ARG_BIAS, "bias"},
        {DNNL_ARG_DST, "dst"}, {DNNL_ARG_DIFF_DST, "dst_grad"}, {DNNL_ARG_DIFF_SRC, "src_grad"},
        {DNNL_ARG_DIFF_WEIGHTS, "weights_grad"}, {DNNL_ARG_DIFF_BIAS, "bias_grad"});

    dnnl_primitive_desc_t forward = NULL, backward = NULL;
    dnnl_status_t status = DNNL(inner_product_forward_primitive_desc_create)(
        &forward, peer_engine, is_forward ? dnnl_forward_inference : dnnl_forward_training, src,
        weights, bias, dst,
        is_forward ? peer_product_attributes(peer, 1, 0) : peer_attributes(peer));
    if (!peer_add(peer, is_forward ? PEER_TIMED : PEER_HINT, status, forward, arguments))
        return false;
    if (is_forward)
        return true;
    status =
        is_data
            ? DNNL(inner_product_backward_data_primitive_desc_create)(
                  &backward, peer_engine, src, weights, dst, forward, peer_attributes(peer))
            : DNNL(inner_product_backward_weights_primitive_desc_create)(
                  &backward, peer_engine, src, weights, bias, dst, forward, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, backward, arguments);
}
