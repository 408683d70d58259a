#include "peer/builder.h"
#include "window.h"

// oneDNN's weights are ([groups,] out channels, in channels, kernel...), when transposed too.
static bool view_weights(struct peer *peer, const struct job *job, bool transposed) {
    kilnn_tensor view = job_tensor(job, "weights");
    int64_t groups = problem_number(job->problem, "g");
    int first = groups > 1; // the first axis of channels
    kilnn_list shape = {view.rank + first, {groups}};
    kilnn_list axes = {shape.count, {0, 1, 2, 3, 4, 5}};
    for (int i = 0; i < view.rank; i++)
        shape.values[first + i] = view.shape[i];
    shape.values[first] /= groups;
    if (transposed) {
        axes.values[first] = first + 1;
        axes.values[first + 1] = first;
    }
    if (!succeeded(kilnn_reshape(&view, shape, &view)) ||
        !succeeded(kilnn_permute(&view, axes, &view)))
        return false;
    peer_set_view(peer, "weights", view);
    return true;
}

bool conv_peer(struct peer *peer, const struct job *job) {
    bool transposed = problem_named(job->problem, "deconv");
    if (!view_weights(peer, job, transposed))
        return false;
    struct window window = peer_window(job->problem);
    dnnl_alg_kind_t algorithm = problem_has(job->problem, "alg", "direct") ? dnnl_convolution_direct
                                                                           : dnnl_convolution_auto;
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = (transposed ? DNNL(deconvolution_forward_primitive_desc_create)
                                       : DNNL(convolution_forward_primitive_desc_create))(
        &descriptor, peer_engine, dnnl_forward_inference,
        transposed ? dnnl_deconvolution_direct : algorithm, peer_best(peer, "src"),
        peer_best(peer, "weights"), peer_plain(peer, "bias"), peer_best(peer, "dst"),
        window.stride.values, window.dilation.values, window.padding.values, window.padding.values,
        peer_activation_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_WEIGHTS, "weights"},
                                   {DNNL_ARG_BIAS, "bias"}, {DNNL_ARG_DST, "dst"}));
}
