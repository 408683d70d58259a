#include "ops/norm.h"
#include "peer/builder.h"

static bool is_layer(const struct problem *problem) {
    return problem_named(problem, "layernorm") || problem_named(problem, "rmsnorm");
}

static int64_t groups_of(const struct problem *problem) {
    return problem_named(problem, "groupnorm") ? problem_number(problem, "g")
                                               : problem_list(problem, "dims").values[1];
}

static unsigned flags_of(const struct problem *problem) {
    return dnnl_use_scale | dnnl_use_shift |
           (problem_named(problem, "rmsnorm") ? dnnl_rms_norm : 0) |
           (problem_has(problem, "stats", "given") ? dnnl_use_global_stats : 0);
}

static dnnl_status_t describe_forward(struct peer *peer, const struct problem *problem,
                                      dnnl_prop_kind_t pass, dnnl_primitive_desc_t *made) {
    const_dnnl_memory_desc_t data = peer_plain(peer, "src");
    const unsigned flags = flags_of(problem);
    if (problem_named(problem, "batchnorm") && problem_has(problem, "act", "relu"))
        return DNNL(batch_normalization_forward_primitive_desc_create)(
            made, peer_engine, pass, data, data, NORM_EPSILON, flags | dnnl_fuse_norm_relu,
            peer_attributes(peer));
    dnnl_primitive_attr_t attributes = peer_activation_attributes(peer);
    if (problem_named(problem, "batchnorm"))
        return DNNL(batch_normalization_forward_primitive_desc_create)(
            made, peer_engine, pass, data, data, NORM_EPSILON, flags, attributes);
    if (is_layer(problem))
        return DNNL(layer_normalization_forward_primitive_desc_create)(
            made, peer_engine, pass, data, data, NULL, NORM_EPSILON, flags, attributes);
    return DNNL(group_normalization_forward_primitive_desc_create)(
        made, peer_engine, pass, data, data, groups_of(problem), NORM_EPSILON, flags, attributes);
}

static dnnl_status_t describe_backward(struct peer *peer, const struct problem *problem,
                                       dnnl_primitive_desc_t forward, dnnl_primitive_desc_t *made) {
    const_dnnl_memory_desc_t data = peer_plain(peer, "src");
    const unsigned flags = flags_of(problem);
    dnnl_primitive_attr_t attributes = peer_attributes(peer);
    if (problem_named(problem, "batchnorm"))
        return DNNL(batch_normalization_backward_primitive_desc_create)(
            made, peer_engine, dnnl_backward, data, data, data, NORM_EPSILON, flags, forward,
            attributes);
    if (is_layer(problem))
        return DNNL(layer_normalization_backward_primitive_desc_create)(
            made, peer_engine, dnnl_backward, data, data, data, NULL, NORM_EPSILON, flags, forward,
            attributes);
    return DNNL(group_normalization_backward_primitive_desc_create)(
        made, peer_engine, dnnl_backward, data, data, data, groups_of(problem), NORM_EPSILON, flags,
        forward, attributes);
}

bool norm_peer(struct peer *peer, const struct job *job) {
    const struct operand *variance = job_operand(job, "variance");
    const bool is_forward = problem_has(job->problem, "dir", "fwd");
    const bool trains = !is_forward || (variance && variance->role == ROLE_OUTPUT);
    dnnl_primitive_desc_t forward = NULL, backward = NULL;
    dnnl_status_t status = describe_forward(
        peer, job->problem, trains ? dnnl_forward_training : dnnl_forward_inference, &forward);
    if (is_forward)
        return peer_add(peer, PEER_TIMED, status, forward,
                        PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"},
                                       {DNNL_ARG_SCALE, "scale"}, {DNNL_ARG_SHIFT, "shift"},
                                       {DNNL_ARG_MEAN, "mean"}, {DNNL_ARG_VARIANCE, "variance"},
                                       {DNNL_ARG_WORKSPACE, "workspace"}));
    if (!peer_add(peer, PEER_HINT, status, forward, NULL))
        return false;
    status = describe_backward(peer, job->problem, forward, &backward);
    return peer_add(peer, PEER_TIMED, status, backward,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DIFF_DST, "dst_grad"},
                                   {DNNL_ARG_SCALE, "scale"}, {DNNL_ARG_MEAN, "mean"},
                                   {DNNL_ARG_VARIANCE, "variance"}, {DNNL_ARG_DIFF_SRC, "src_grad"},
                                   {DNNL_ARG_DIFF_SCALE, "scale_grad"},
                                   {DNNL_ARG_DIFF_SHIFT, "shift_grad"}));
}
