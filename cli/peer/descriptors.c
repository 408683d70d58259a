// A peer's lifetime, and its memory descriptors and attributes.
#include "operation.h"
#include "ops/table.h"
#include "state.h"
#include "types.h"

#include <stdlib.h>

#define DECLARE(name, direction, stem) bool stem##_peer(struct peer *, const struct job *);
OPERATIONS(DECLARE)

#define ROW(name, direction, stem) stem##_peer,
static bool (*const builders[])(struct peer *, const struct job *) = {OPERATIONS(ROW)};

// oneDNN takes scales and zero points as arguments of their own, and as flat lists.
static kilnn_tensor view_without_parameters(const struct operand *operand) {
    kilnn_tensor view = operand->tensor;
    view.scale = view.zero_point = NULL;
    if (operand->role == ROLE_PARAMETER)
        kilnn_reshape(&view, KILNN_LIST(-1), &view);
    return view;
}

struct peer *peer_create(struct job *job) {
    struct peer *peer = job_allocate(job, sizeof *peer);
    if (!peer)
        return NULL;
    peer->job = job;
    peer->execute = DNNL(primitive_execute);
    peer->wait = DNNL(stream_wait);
    for (int i = 0; i < job->operand_count; i++)
        peer->views[i] = view_without_parameters(&job->operands[i]);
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

bool peer_swap_order(struct peer *peer, kilnn_tensor *matrix) {
    const bool is_row_major = matrix->strides[1] == 1;
    kilnn_reorder_args copy = {*matrix, *matrix};
    copy.dst.strides[0] = is_row_major ? 1 : matrix->shape[1];
    copy.dst.strides[1] = is_row_major ? matrix->shape[0] : 1;
    if (!job_allocate_tensor(peer->job, &copy.dst) || !succeeded(kilnn_reorder(&copy)))
        return false;
    *matrix = copy.dst;
    return true;
}

const char *peer_kernel(const struct peer *peer) {
    return peer->kernel;
}

dnnl_data_type_t peer_type(kilnn_type type) {
    static const dnnl_data_type_t types[] = {
        [KILNN_F32] = dnnl_f32, [KILNN_F16] = dnnl_f16, [KILNN_BF16] = dnnl_bf16,
        [KILNN_S8] = dnnl_s8,   [KILNN_U8] = dnnl_u8,   [KILNN_S32] = dnnl_s32,
        [KILNN_S4] = dnnl_s4,   [KILNN_U4] = dnnl_u4};
    return types[type];
}

const_dnnl_memory_desc_t peer_describe(struct peer *peer, const kilnn_tensor *tensor, bool any) {
    const dnnl_data_type_t type = peer_type(tensor->type);
    dnnl_memory_desc_t layout = NULL;
    dnnl_status_t status =
        any ? DNNL(memory_desc_create_with_tag)(&layout, tensor->rank, tensor->shape, type,
                                                dnnl_format_tag_any)
            : DNNL(memory_desc_create_with_strides)(&layout, tensor->rank, tensor->shape, type,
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

kilnn_tensor peer_view(struct peer *peer, const char *name) {
    return *view_of(peer, name);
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

static void set_parameters(dnnl_primitive_attr_t attributes, int argument,
                           const struct operand *operand, int mask, int64_t group) {
    const dnnl_dims_t groups = {group, 1};
    const int count = group > 0 ? 2 : 0;
    __typeof__(&dnnl_primitive_attr_set_scales) set = DNNL(primitive_attr_set_scales);
    if (operand->scale)
        set(attributes, argument, mask, count, groups, dnnl_f32);
    set = DNNL(primitive_attr_set_zero_points);
    if (operand->zero_point)
        set(attributes, argument, mask, count, groups, peer_type(operand->zero_point->type));
}

dnnl_primitive_attr_t peer_product_attributes(struct peer *peer, int mask, int64_t group) {
    const struct operand *src = job_operand(peer->job, "src");
    const struct operand *weights = job_operand(peer->job, "weights");
    dnnl_primitive_attr_t attributes = peer_activation_attributes(peer);
    set_parameters(attributes, DNNL_ARG_SRC, src, 0, 0);
    set_parameters(attributes, DNNL_ARG_WEIGHTS, weights, mask, group);
    set_parameters(attributes, DNNL_ARG_DST, job_operand(peer->job, "dst"), 0, 0);
    // This is how oneDNN is asked to expand integer weights.
    const dnnl_fpmath_mode_t mode = src->type == KILNN_BF16  ? dnnl_fpmath_mode_bf16
                                    : src->type == KILNN_F16 ? dnnl_fpmath_mode_f16
                                                             : dnnl_fpmath_mode_strict;
    if (is_integer(weights->type) && !is_integer(src->type))
        DNNL(primitive_attr_set_fpmath_mode_v2)(attributes, mode, true);
    return attributes;
}
