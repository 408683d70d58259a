// A peer's lifetime, and its memory descriptors and attributes.
#include "operation.h"
#include "ops/table.h"
#include "state.h"

#include <stdlib.h>

#define DECLARE(name, direction, stem) bool stem##_peer(struct peer *, const struct job *);
OPERATIONS(DECLARE)

#define ROW(name, direction, stem) stem##_peer,
static bool (*const builders[])(struct peer *, const struct job *) = {OPERATIONS(ROW)};

struct peer *peer_create(struct job *job) {
    struct peer *peer = job_allocate(job, sizeof *peer);
    if (!peer)
        return NULL;
    peer->job = job;
    peer->execute = DNNL(primitive_execute);
    peer->wait = DNNL(stream_wait);
    for (int i = 0; i < job->operand_count; i++)
        peer->views[i] = job->operands[i].tensor;
    if (builders[job->problem->operation - operations](peer, job))
        return peer;
    peer_destroy(peer);
    return NULL;
}

static void destroy(struct object object) {
    switch (object.kind) {
    case LAYOUT:
        DNNL(memory_desc_destroy)(object.handle);
        break;
    case ATTRIBUTES:
        DNNL(primitive_attr_destroy)(object.handle);
        break;
    case DESCRIPTOR:
        DNNL(primitive_desc_destroy)(object.handle);
        break;
    case PRIMITIVE:
        DNNL(primitive_destroy)(object.handle);
        break;
    case MEMORY:
        DNNL(memory_destroy)(object.handle);
        break;
    }
}

void peer_destroy(struct peer *peer) {
    while (peer && peer->object_count > 0)
        destroy(peer->objects[--peer->object_count]);
}

void *peer_own(struct peer *peer, enum object_kind kind, void *handle) {
    if (peer->object_count == MAX_OBJECTS)
        abort();
    if (handle)
        peer->objects[peer->object_count++] = (struct object){kind, handle};
    return handle;
}

const char *peer_kernel(const struct peer *peer) {
    return peer->kernel;
}

const_dnnl_memory_desc_t peer_describe(struct peer *peer, const kilnn_tensor *tensor, bool any) {
    dnnl_memory_desc_t layout = NULL;
    dnnl_status_t status =
        any ? DNNL(memory_desc_create_with_tag)(&layout, tensor->rank, tensor->shape, dnnl_f32,
                                                dnnl_format_tag_any)
            : DNNL(memory_desc_create_with_strides)(&layout, tensor->rank, tensor->shape, dnnl_f32,
                                                    tensor->strides);
    return status == dnnl_success ? peer_own(peer, LAYOUT, layout) : NULL;
}

static kilnn_tensor *view_of(struct peer *peer, const char *name) {
    return &peer->views[job_operand(peer->job, name) - peer->job->operands];
}

const_dnnl_memory_desc_t peer_plain(struct peer *peer, const char *name) {
    return peer_describe(peer, view_of(peer, name), false);
}

const_dnnl_memory_desc_t peer_best(struct peer *peer, const char *name) {
    return peer_describe(peer, view_of(peer, name), job_operand(peer->job, name)->free_layout);
}

void peer_set_view(struct peer *peer, const char *name, kilnn_tensor view) {
    *view_of(peer, name) = view;
}

dnnl_primitive_attr_t peer_attributes(struct peer *peer) {
    dnnl_primitive_attr_t attributes = NULL;
    DNNL(primitive_attr_create)(&attributes);
    DNNL(primitive_attr_set_scratchpad_mode)(attributes, dnnl_scratchpad_mode_user);
    return peer_own(peer, ATTRIBUTES, attributes);
}

dnnl_primitive_attr_t peer_activation_attributes(struct peer *peer) {
    const struct problem *problem = peer->job->problem;
    dnnl_primitive_attr_t attributes = peer_attributes(peer);
    if (problem_has(problem, "act", "none"))
        return attributes;
    dnnl_alg_kind_t function =
        problem_has(problem, "act", "relu") ? dnnl_eltwise_relu : dnnl_eltwise_gelu_erf;
    dnnl_post_ops_t post = NULL;
    DNNL(post_ops_create)(&post);
    DNNL(post_ops_append_eltwise)(post, function, 0, 0);
    DNNL(primitive_attr_set_post_ops)(attributes, post);
    DNNL(post_ops_destroy)(post);
    return attributes;
}
