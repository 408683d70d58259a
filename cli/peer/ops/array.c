#include "peer/builder.h"

bool concat_peer(struct peer *peer, const struct job *job) {
    const int count = job->operand_count - 1;
    const_dnnl_memory_desc_t sources[MAX_OPERANDS];
    struct peer_argument arguments[MAX_OPERANDS + 1] = {{DNNL_ARG_DST, "dst"}};
    for (int i = 0; i < count; i++) {
        sources[i] = peer_plain(peer, job->operands[i].name);
        arguments[i + 1] = (struct peer_argument){DNNL_ARG_MULTIPLE_SRC + i, job->operands[i].name};
    }
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = DNNL(concat_primitive_desc_create)(
        &descriptor, peer_engine, peer_plain(peer, "dst"), count,
        (int)problem_number(job->problem, "axis"), sources, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor, arguments);
}

static int64_t group_size(const struct job *job) {
    return job->operands->tensor.shape[problem_number(job->problem, "axis")] /
           problem_number(job->problem, "g");
}

static bool add_shuffle(struct peer *peer, const struct job *job, enum peer_phase phase,
                        dnnl_primitive_desc_t *descriptor) {
    dnnl_status_t status = DNNL(shuffle_forward_primitive_desc_create)(
        descriptor, peer_engine, dnnl_forward_training, peer_plain(peer, "src"),
        peer_plain(peer, "dst"), (int)problem_number(job->problem, "axis"), group_size(job),
        peer_attributes(peer));
    return peer_add(peer, phase, status, *descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"}));
}

bool shuffle_peer(struct peer *peer, const struct job *job) {
    dnnl_primitive_desc_t descriptor = NULL;
    return add_shuffle(peer, job, PEER_TIMED, &descriptor);
}

bool shuffle_backward_peer(struct peer *peer, const struct job *job) {
    dnnl_primitive_desc_t hint = NULL, descriptor = NULL;
    if (!add_shuffle(peer, job, PEER_HINT, &hint))
        return false;
    dnnl_status_t status = DNNL(shuffle_backward_primitive_desc_create)(
        &descriptor, peer_engine, peer_plain(peer, "dst"), peer_plain(peer, "src"),
        (int)problem_number(job->problem, "axis"), group_size(job), hint, peer_attributes(peer));
    return peer_add(peer, PEER_TIMED, status, descriptor,
                    PEER_ARGUMENTS({DNNL_ARG_DIFF_DST, "src"}, {DNNL_ARG_DIFF_SRC, "dst"}));
}

#define WITHOUT_PEER(name)                                       \
    bool name##_peer(struct peer *peer, const struct job *job) { \
        (void)peer;                                              \
        (void)job;                                               \
        return fail("oneDNN has no such primitive");             \
    }

WITHOUT_PEER(pad)
WITHOUT_PEER(gather)
WITHOUT_PEER(fill)
WITHOUT_PEER(sequence_mask)
