#include "peer/builder.h"
#include "window.h"

// oneDNN's weights are ([groups,] out channels, in channels, kernel...), when transposed too.
static bool view_weights(struct peer *peer, const struct job *job, const char *name) {
    kilnn_tensor view = peer_view(peer, name);
    int64_t groups = problem_number(job->problem, "g");
    int first = groups > 1; // the first axis of channels
    kilnn_list shape = {view.rank + first, {groups}};
    kilnn_list axes = {shape.count, {0, 1, 2, 3, 4, 5}};
    for (int i = 0; i < view.rank; i++)
        shape.values[first + i] = view.shape[i];
    shape.values[first] /= groups;
    if (problem_named(job->problem, "deconv")) {
        axes.values[first] = first + 1;
        axes.values[first + 1] = first;
    }
    if (!succeeded(kilnn_reshape(&view, shape, &view)) ||
        !succeeded(kilnn_permute(&view, axes, &view)))
        return false;
    peer_set_view(peer, name, view);
    return true;
}

static dnnl_alg_kind_t algorithm_of(const struct problem *problem) {
    if (problem_named(problem, "deconv"))
        return dnnl_deconvolution_direct;
    return problem_has(problem, "alg", "direct") ? dnnl_convolution_direct : dnnl_convolution_auto;
}

// The timed pass of dir=fwd, or else the hint for a backward one. `bias` may be null.
static dnnl_status_t describe_forward(struct peer *peer, const struct problem *problem,
                                      dnnl_primitive_desc_t *descriptor, const char *src,
                                      const char *weights, const char *bias, const char *dst) {
    bool is_timed = problem_has(problem, "dir", "fwd");
    const int channel_axes = problem_number(problem, "g") > 1 ? 3 : 1;
    struct window window = peer_window(problem);
    return (problem_named(problem, "deconv") ? DNNL(deconvolution_forward_primitive_desc_create)
                                             : DNNL(convolution_forward_primitive_desc_create))(
        descriptor, peer_engine, is_timed ? dnnl_forward_inference : dnnl_forward_training,
        algorithm_of(problem), peer_best(peer, src), peer_best(peer, weights),
        bias ? peer_plain(peer, bias) : NULL, peer_best(peer, dst), window.stride.values,
        window.dilation.values, window.padding.values, window.padding.values,
        is_timed ? peer_product_attributes(peer, channel_axes, 0) : peer_attributes(peer));
}

bool conv_peer(struct peer *peer, const struct job *job) {
    if (!view_weights(peer, job, "weights"))
        return false;
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status =
        describe_forward(peer, job->problem, &descriptor, "src", "weights", "bias", "dst");
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_WEIGHTS, "weights"},
                                   {DNNL_ARG_BIAS, "bias"}, {DNNL_ARG_DST, "dst"}));
}

bool conv_backward_src_peer(struct peer *peer, const struct job *job) {
    if (!view_weights(peer, job, "weights"))
        return false;
    dnnl_primitive_desc_t hint = NULL, descriptor = NULL;
    dnnl_status_t status =
        describe_forward(peer, job->problem, &hint, "src_grad", "weights", NULL, "dst_grad");
    if (!peer_add(peer, PEER_HINT, status, hint, NULL))
        return false;
    struct window window = peer_window(job->problem);
    status = (problem_named(job->problem, "deconv")
                  ? DNNL(deconvolution_backward_data_primitive_desc_create)
                  : DNNL(convolution_backward_data_primitive_desc_create))(
        &descriptor, peer_engine, algorithm_of(job->problem), peer_best(peer, "src_grad"),
        peer_best(peer, "weights"), peer_best(peer, "dst_grad"), window.stride.values,
        window.dilation.values, window.padding.values, window.padding.values, hint,
        peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_DIFF_DST, "dst_grad"}, {DNNL_ARG_WEIGHTS, "weights"},
                                   {DNNL_ARG_DIFF_SRC, "src_grad"}));
}

static bool crashes_weight_gradient(const struct problem *problem) {
    const kilnn_list kernel = problem_list(problem, "k"), stride = problem_list(problem, "s");
    bool is_pointwise = true, has_stride = false;
    for (int i = 0; i < kernel.count; i++)
        is_pointwise &= kernel.values[i] == 1;
    for (int i = 0; i < stride.count; i++)
        has_stride |= stride.values[i] > 1;
    return is_pointwise && has_stride && problem_number(problem, "ic") < 16 &&
           !problem_has(problem, "layout", "nchw");
}

bool conv_backward_weights_peer(struct peer *peer, const struct job *job) {
    if (crashes_weight_gradient(job->problem))
        return fail(
            "oneDNN 3.13 can crash in the weight gradient of a narrow 1x1 layer with a stride");
    if (!view_weights(peer, job, "weights_grad"))
        return false;
    dnnl_primitive_desc_t hint = NULL, descriptor = NULL;
    dnnl_status_t status =
        describe_forward(peer, job->problem, &hint, "src", "weights_grad", "bias_grad", "dst_grad");
    if (!peer_add(peer, PEER_HINT, status, hint, NULL))
        return false;
    struct window window = peer_window(job->problem);
    status = (problem_named(job->problem, "deconv")
                  ? DNNL(deconvolution_backward_weights_primitive_desc_create)
                  : DNNL(convolution_backward_weights_primitive_desc_create))(
        &descriptor, peer_engine, algorithm_of(job->problem), peer_best(peer, "src"),
        peer_best(peer, "weights_grad"), peer_plain(peer, "bias_grad"), peer_best(peer, "dst_grad"),
        window.stride.values, window.dilation.values, window.padding.values, window.padding.values,
        hint, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DIFF_DST, "dst_grad"},
                                   {DNNL_ARG_DIFF_WEIGHTS, "weights_grad"},
                                   {DNNL_ARG_DIFF_BIAS, "bias_grad"}));
}
