#include "peer/builder.h"
#include "window.h"

static bool is_max(const struct job *job) {
    return problem_named(job->problem, "maxpool");
}

static dnnl_alg_kind_t algorithm(const struct job *job) {
    return is_max(job) ? dnnl_pooling_max : dnnl_pooling_avg_exclude_padding;
}

// oneDNN has no adaptive pooling, but windows that divide the input evenly slide.
static bool find_window(const struct job *job, struct window *window) {
    *window = peer_window(job->problem);
    kilnn_list output = problem_list(job->problem, "out");
    for (int i = 0; i < output.count; i++) {
        if (window->input.values[i] % output.values[i])
            return fail("oneDNN has no adaptive pooling");
        window->kernel.values[i] = window->input.values[i] / output.values[i];
        window->stride.values[i] = window->kernel.values[i];
    }
    return true;
}

// Pooling does not choose its source's layout.
static dnnl_status_t describe_forward(struct peer *peer, const struct job *job,
                                      const struct window *window, const char *src, const char *dst,
                                      dnnl_primitive_desc_t *descriptor) {
    bool infers =
        problem_has(job->problem, "dir", "fwd") && problem_has(job->problem, "indices", "none");
    return DNNL(pooling_forward_primitive_desc_create)(
        descriptor, peer_engine, infers ? dnnl_forward_inference : dnnl_forward_training,
        algorithm(job), peer_plain(peer, src), peer_best(peer, dst), window->stride.values,
        window->kernel.values, window->dilation.values, window->padding.values,
        window->padding.values, peer_attributes(peer));
}

#define FORWARD_ARGUMENTS \
    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"}, {DNNL_ARG_WORKSPACE, "workspace"})

bool pool_peer(struct peer *peer, const struct job *job) {
    struct window window;
    if (!find_window(job, &window))
        return false;
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = describe_forward(peer, job, &window, "src", "dst", &descriptor);
    return peer_add(peer, PEER_TIMED, status, descriptor, FORWARD_ARGUMENTS);
}

bool pool_backward_peer(struct peer *peer, const struct job *job) {
    struct window window;
    if (!find_window(job, &window))
        return false;
    dnnl_primitive_desc_t forward = NULL, descriptor = NULL;
    dnnl_status_t status = describe_forward(peer, job, &window, "src_grad", "dst_grad", &forward);
    if (!peer_add(peer, is_max(job) ? PEER_BEFORE : PEER_HINT, status, forward, FORWARD_ARGUMENTS))
        return false;
    status = DNNL(pooling_backward_primitive_desc_create)(
        &descriptor, peer_engine, algorithm(job), peer_best(peer, "src_grad"),
        peer_plain(peer, "dst_grad"), window.stride.values, window.kernel.values,
        window.dilation.values, window.padding.values, window.padding.values, forward,
        peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_DIFF_DST, "dst_grad"}, {DNNL_ARG_DIFF_SRC, "src_grad"},
                                   {DNNL_ARG_WORKSPACE, "workspace"}));
}
