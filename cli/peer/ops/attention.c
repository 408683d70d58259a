// Attention as matmul with the scale and the mask as post-ops, softmax in place, and matmul.
#include "peer/builder.h"

#include <math.h>
#include <string.h>

// Runs of `share` heads have the same keys. They become more rows of one matrix, or an axis.
static kilnn_tensor grouped(kilnn_tensor t, int64_t share, bool folds) {
    const int64_t *size = t.shape, batch_stride = t.strides[0];
    if (folds && share == 1)
        return t;
    kilnn_reshape(&t,
                  folds ? KILNN_LIST(size[0], size[1] / share, share * size[2], size[3])
                        : KILNN_LIST(size[0], size[1] / share, share, size[2], size[3]),
                  &t);
    // oneDNN relies on this stride even for a batch of 1.
    t.strides[0] = batch_stride;
    return t;
}

static void hide_later_keys(const kilnn_tensor *mask) {
    float *values = mask->data;
    for (int64_t query = 0; query < mask->shape[2]; query++)
        for (int64_t key = 0; key < mask->shape[3]; key++)
            *values++ = key <= query ? 0 : -INFINITY;
}

// Returns the matrices of scores.
static kilnn_tensor set_views(struct peer *peer, const struct job *job) {
    const int64_t share = problem_number(job->problem, "share");
    const kilnn_tensor mask = job_tensor(job, "mask");
    const bool folds = share == 1 || problem_number(job->problem, "q") == 1 ||
                       (mask.shape[2] <= 1 && !problem_has(job->problem, "layout", "nhwc"));
    kilnn_tensor query = grouped(job_tensor(job, "query"), share, folds);
    kilnn_tensor key = grouped(job_tensor(job, "key"), 1, folds);
    kilnn_permute(&key, folds ? KILNN_LIST(0, 1, 3, 2) : KILNN_LIST(0, 1, 2, 4, 3), &key);
    peer_set_view(peer, "query", query);
    peer_set_view(peer, "key", key);
    peer_set_view(peer, "value", grouped(job_tensor(job, "value"), 1, folds));
    peer_set_view(peer, "dst", grouped(job_tensor(job, "dst"), share, folds));
    if (mask.data)
        peer_set_view(peer, "mask", grouped(mask, 1, folds));
    if (mask.data && problem_has(job->problem, "mask", "causal"))
        hide_later_keys(&mask);
    kilnn_list shape = {.count = query.rank};
    memcpy(shape.values, query.shape, sizeof shape.values);
    shape.values[shape.count - 1] = problem_number(job->problem, "k");
    return kilnn_dense(NULL, query.type, shape);
}

static dnnl_status_t describe_scores(struct peer *peer, const struct job *job,
                                     const_dnnl_memory_desc_t scores, bool adds_mask,
                                     dnnl_primitive_desc_t *descriptor) {
    dnnl_primitive_attr_t attributes = peer_attributes(peer);
    dnnl_post_ops_t post = NULL;
    float scale = 1 / sqrtf((float)problem_number(job->problem, "d"));
    DNNL(post_ops_create)(&post);
    DNNL(post_ops_append_eltwise)(post, dnnl_eltwise_linear, scale, 0);
    if (adds_mask)
        DNNL(post_ops_append_binary)(post, dnnl_binary_add, peer_plain(peer, "mask"));
    DNNL(primitive_attr_set_post_ops)(attributes, post);
    DNNL(post_ops_destroy)(post);
    return DNNL(matmul_primitive_desc_create)(descriptor, peer_engine, peer_plain(peer, "query"),
                                              peer_plain(peer, "key"), NULL, scores, attributes);
}

// Some broadcasts in a post-op make oneDNN take its reference loops, hundreds of times slower.
static bool fuses_mask(struct peer *peer, const struct job *job, const_dnnl_memory_desc_t scores) {
    dnnl_primitive_desc_t descriptor = NULL;
    if (!job_operand(job, "mask") ||
        describe_scores(peer, job, scores, true, &descriptor) != dnnl_success)
        return false;
    const char *name = "ref";
    DNNL(primitive_desc_query)(descriptor, dnnl_query_impl_info_str, 0, (void *)&name);
    bool is_fast = strncmp(name, "ref", 3) != 0;
    DNNL(primitive_desc_destroy)(descriptor);
    return is_fast;
}

static bool add_scores(struct peer *peer, const struct job *job, const_dnnl_memory_desc_t scores) {
    const bool fused = fuses_mask(peer, job, scores);
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = describe_scores(peer, job, scores, fused, &descriptor);
    if (!peer_add(peer, PEER_TIMED, status, descriptor,
                  PEER_ARGUMENTS(
                      {DNNL_ARG_SRC, "query"}, {DNNL_ARG_WEIGHTS, "key"}, {DNNL_ARG_DST, "scores"},
                      {DNNL_ARG_ATTR_MULTIPLE_POST_OP(1) | DNNL_ARG_SRC_1, fused ? "mask" : NULL})))
        return false;
    if (fused || !job_operand(job, "mask"))
        return true;
    status =
        DNNL(binary_primitive_desc_create)(&descriptor, peer_engine, dnnl_binary_add, scores,
                                           peer_plain(peer, "mask"), scores, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC_0, "scores"}, {DNNL_ARG_SRC_1, "mask"},
                                   {DNNL_ARG_DST, "scores"}));
}

bool attention_peer(struct peer *peer, const struct job *job) {
    const kilnn_tensor shape = set_views(peer, job);
    const_dnnl_memory_desc_t scores = peer_describe(peer, &shape, false);
    if (!add_scores(peer, job, scores))
        return false;
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = DNNL(softmax_forward_primitive_desc_create)(
        &descriptor, peer_engine, dnnl_forward_inference, dnnl_softmax_accurate, scores, scores,
        shape.rank - 1, peer_attributes(peer));
    if (!peer_add(peer, PEER_TIMED, status, descriptor,
                  PEER_ARGUMENTS({DNNL_ARG_SRC, "scores"}, {DNNL_ARG_DST, "scores"})))
        return false;
    status = DNNL(matmul_primitive_desc_create)(&descriptor, peer_engine, scores,
                                                peer_plain(peer, "value"), NULL,
                                                peer_plain(peer, "dst"), peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "scores"}, {DNNL_ARG_WEIGHTS, "value"},
                                   {DNNL_ARG_DST, "dst"}));
}
