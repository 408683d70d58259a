// Checking a normalisation's arguments, and starting its plan.
#include "ops/norm/engine.h"

#include <inttypes.h>
#include <math.h>

static const char *const names[KN_NORM_SLOTS] = {
    "src",        "dst",        "dst_grad",          "src_grad",        "addend_grad",
    "mean",       "variance",   "inverse_deviation", "scale",           "shift",
    "scale_grad", "shift_grad", "running_mean",      "running_variance"};

static const char *name_of(const kn_norm_problem *p, int slot) {
    return slot == KN_NORM_DST && p->is_backward ? "relu_dst" : names[slot];
}

static bool has(const kn_norm_problem *p, int slot) {
    return p->tensors[slot] && kn_is_given(p->tensors[slot]);
}

static unsigned types_of(const kn_norm_problem *p, int slot) {
    return slot <= KN_NORM_DST && !p->is_backward ? KN_FLOATS | KN_BYTES | KN_SCALED : KN_FLOATS;
}

static kilnn_status check_layer(kn_norm_problem *p, const kilnn_tensor *src) {
    int inner = p->inner_axes ? p->inner_axes : 1;
    if (inner < 1 || inner > src->rank)
        return KN_INVALID(p->operation, "inner_axes is %d, but src %s has %d %s", inner,
                          kn_shape_text(src).text, src->rank, kn_plural(src->rank, "axis", "axes"));
    p->statistics_shape = p->shape;
    p->statistics_shape.count -= inner;
    p->scale_shape.count = inner;
    for (int i = 0; i < inner; i++)
        p->scale_shape.values[i] = src->shape[src->rank - inner + i];
    return KILNN_OK;
}

static kilnn_status check_channels(kn_norm_problem *p, const kilnn_tensor *src) {
    if (p->inner_axes)
        return KN_INVALID(p->operation, "inner_axes is %d, but only layer and RMS norm take it",
                          p->inner_axes);
    if (src->rank < 2)
        return KN_INVALID(p->operation, "src has shape %s, but must be (batch, channels, ...)",
                          kn_shape_text(src).text);
    const int64_t channels = src->shape[1];
    const bool is_grouped = p->kind == KILNN_NORM_GROUP;
    if (is_grouped && (p->groups < 1 || channels % p->groups))
        return KN_INVALID(p->operation,
                          "groups is %" PRId64 ", but must be a divisor of the %" PRId64
                          " channels of src",
                          p->groups, channels);
    p->scale_shape = KILNN_LIST(channels);
    p->statistics_shape = p->kind == KILNN_NORM_BATCH
                              ? KILNN_LIST(channels)
                              : KILNN_LIST(src->shape[0], is_grouped ? p->groups : channels);
    return KILNN_OK;
}

kilnn_status kn_norm_check_src(kn_norm_problem *p) {
    const kilnn_tensor *src = p->tensors[KN_NORM_SRC];
    if (p->kind < KILNN_NORM_BATCH || p->kind > KILNN_NORM_RMS)
        return KN_INVALID(p->operation, "kind is %d, which is not a kilnn_norm_kind", (int)p->kind);
    if (!(p->epsilon >= 0) || isinf(p->epsilon))
        return KN_INVALID(p->operation, "epsilon is %g, but must be finite and not negative",
                          p->epsilon);
    if (p->groups && p->kind != KILNN_NORM_GROUP)
        return KN_INVALID(p->operation, "groups is %" PRId64 ", but only group norm takes it",
                          p->groups);
    KN_TRY(kn_check_tensor(p->operation, "src", src, types_of(p, KN_NORM_SRC)));
    p->shape = kn_shape_of(src);
    return p->kind >= KILNN_NORM_LAYER ? check_layer(p, src) : check_channels(p, src);
}

static bool reads_statistics(const kn_norm_problem *p) {
    return p->is_backward || p->uses_given_statistics;
}

static bool is_required(const kn_norm_problem *p, int slot) {
    if (slot == KN_NORM_MEAN)
        return reads_statistics(p) && p->kind != KILNN_NORM_RMS;
    return slot == (p->is_backward ? KN_NORM_DST_GRAD : KN_NORM_DST);
}

kilnn_status kn_norm_check_operands(const kn_norm_problem *p) {
    if (p->kind == KILNN_NORM_RMS && has(p, KN_NORM_MEAN))
        return KN_INVALID(p->operation, "mean is given, but RMS norm has none");
    for (int slot = KN_NORM_DST; slot < KN_NORM_SLOTS; slot++) {
        const kilnn_list *shape = slot < KN_NORM_LARGE_SLOTS ? &p->shape
                                  : slot < KN_NORM_SCALE     ? &p->statistics_shape
                                                             : &p->scale_shape;
        if (has(p, slot) || is_required(p, slot))
            KN_TRY(kn_check_shaped(p->operation, name_of(p, slot), p->tensors[slot],
                                   types_of(p, slot), shape));
    }
    if (reads_statistics(p) && has(p, KN_NORM_VARIANCE) == has(p, KN_NORM_INVERSE_DEVIATION))
        return KN_INVALID(p->operation,
                          "variance and inverse_deviation are both %s, but exactly one is needed",
                          has(p, KN_NORM_VARIANCE) ? "given" : "left out");
    return KILNN_OK;
}

static kn_use use_of(const kn_norm_problem *p, int slot) {
    switch (slot) {
    case KN_NORM_SRC:
    case KN_NORM_DST_GRAD:
        return KN_INPUT_IN_PLACE;
    case KN_NORM_DST:
        return p->is_backward ? KN_INPUT_IN_PLACE : KN_OUTPUT;
    case KN_NORM_MEAN:
    case KN_NORM_VARIANCE:
    case KN_NORM_INVERSE_DEVIATION:
        return reads_statistics(p) ? KN_INPUT : KN_OUTPUT;
    case KN_NORM_SCALE:
    case KN_NORM_SHIFT:
        return KN_INPUT;
    default:
        return KN_OUTPUT;
    }
}

static bool is_row_major(const kilnn_tensor *tensor) {
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0 && stride; stride *= tensor->shape[axis--])
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride)
            return false;
    return true;
}

kilnn_status kn_norm_new(const kn_norm_problem *p, int more_operands, kn_norm_plan **result) {
    static const kilnn_tensor left_out;
    kilnn_plan *base;
    KN_TRY(kn_plan_new(p->operation, sizeof(kn_norm_plan), KN_NORM_SLOTS + more_operands, &base));
    kn_norm_plan *plan = *result = (kn_norm_plan *)base;
    plan->kind = p->kind;
    plan->epsilon = p->epsilon;
    plan->uses_given_statistics = p->uses_given_statistics;
    plan->reads_statistics = reads_statistics(p);
    plan->scales_positions = p->kind >= KILNN_NORM_LAYER;
    for (int slot = 0; slot < KN_NORM_SLOTS; slot++) {
        const kilnn_tensor *tensor = has(p, slot) ? p->tensors[slot] : &left_out;
        kn_plan_add(base, name_of(p, slot), tensor, use_of(p, slot));
        kn_norm_access *access = &plan->access[slot];
        access->is_direct = slot < KN_NORM_LARGE_SLOTS || !has(p, slot) ||
                            !kn_element_count(tensor) ||
                            (kn_is_plain_f32(tensor) && is_row_major(tensor));
        if (!access->is_direct)
            access->copy_offset =
                kn_reserve(&base->shared_bytes, kn_element_count(tensor), sizeof(float));
    }
    return KILNN_OK;
}
