// Attributes: their life, their modes and their post-ops.
#include "attr.h"

void *duplicate(const void *data, size_t bytes) {
    void *copy = bytes ? malloc(bytes) : NULL;
    return copy ? memcpy(copy, data, bytes) : NULL;
}

// Replaces a borrowed array with a copy, and says whether there was memory for it.
#define OWN(array, count) \
    (((array) = duplicate(array, (size_t)(count) * sizeof *(array))) != NULL || (count) == 0)

dnnl_status_t copy_attr(struct dnnl_primitive_attr *attr, const_dnnl_primitive_attr_t from) {
    if (!from) {
        *attr = (struct dnnl_primitive_attr){.rnn_data_scale = 1};
        return dnnl_get_default_fpmath_mode(&attr->fpmath_mode);
    }
    *attr = *from;
    int owned = OWN(attr->post_ops.ops, attr->post_ops.count);
    owned += OWN(attr->codings, attr->coding_count);
    owned += OWN(attr->rnn_weights.values, attr->rnn_weights.count);
    owned += OWN(attr->rnn_projection.values, attr->rnn_projection.count);
    return owned == 4 ? dnnl_success : NO_MEMORY();
}

void release_attr(struct dnnl_primitive_attr *attr) {
    free(attr->post_ops.ops);
    free(attr->codings);
    free(attr->rnn_weights.values);
    free(attr->rnn_projection.values);
}

static dnnl_status_t new_attr(dnnl_primitive_attr_t *attr, const_dnnl_primitive_attr_t from) {
    REQUIRE(attr);
    dnnl_primitive_attr_t made = malloc(sizeof *made);
    if (!made)
        return NO_MEMORY();
    const dnnl_status_t status = copy_attr(made, from);
    if (status == dnnl_success)
        *attr = made;
    else
        dnnl_primitive_attr_destroy(made);
    return status;
}

dnnl_status_t dnnl_primitive_attr_create(dnnl_primitive_attr_t *attr) {
    return new_attr(attr, NULL);
}

dnnl_status_t dnnl_primitive_attr_clone(dnnl_primitive_attr_t *attr,
                                        const_dnnl_primitive_attr_t existing_attr) {
    REQUIRE(existing_attr);
    return new_attr(attr, existing_attr);
}

dnnl_status_t dnnl_primitive_attr_destroy(dnnl_primitive_attr_t attr) {
    if (attr)
        release_attr(attr);
    free(attr);
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_post_ops(const_dnnl_primitive_attr_t attr,
                                               const_dnnl_post_ops_t *post_ops) {
    REQUIRE(attr && post_ops);
    *post_ops = &attr->post_ops;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_post_ops(dnnl_primitive_attr_t attr,
                                               const_dnnl_post_ops_t post_ops) {
    REQUIRE(attr && post_ops);
    struct dnnl_post_ops copy = *post_ops;
    if (!OWN(copy.ops, copy.count))
        return NO_MEMORY();
    free(attr->post_ops.ops);
    attr->post_ops = copy;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_fpmath_mode_v2(const_dnnl_primitive_attr_t attr,
                                                     dnnl_fpmath_mode_t *mode, int *apply_to_int) {
    REQUIRE(attr);
    GIVE(mode, attr->fpmath_mode);
    GIVE(apply_to_int, attr->fpmath_applies_to_int);
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_fpmath_mode(const_dnnl_primitive_attr_t attr,
                                                  dnnl_fpmath_mode_t *mode) {
    REQUIRE(mode);
    return dnnl_primitive_attr_get_fpmath_mode_v2(attr, mode, NULL);
}

dnnl_status_t dnnl_primitive_attr_set_fpmath_mode_v2(dnnl_primitive_attr_t attr,
                                                     dnnl_fpmath_mode_t mode, int apply_to_int) {
    REQUIRE(attr && (unsigned)mode <= dnnl_fpmath_mode_tf32);
    attr->fpmath_mode = mode;
    attr->fpmath_applies_to_int = apply_to_int;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_fpmath_mode(dnnl_primitive_attr_t attr,
                                                  dnnl_fpmath_mode_t mode) {
    return dnnl_primitive_attr_set_fpmath_mode_v2(attr, mode, 0);
}

dnnl_status_t dnnl_primitive_attr_get_deterministic(const_dnnl_primitive_attr_t attr, int *value) {
    REQUIRE(attr && value);
    *value = attr->is_deterministic;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_deterministic(dnnl_primitive_attr_t attr, int value) {
    REQUIRE(attr);
    attr->is_deterministic = value;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_accumulation_mode(const_dnnl_primitive_attr_t attr,
                                                        dnnl_accumulation_mode_t *mode) {
    REQUIRE(attr && mode);
    *mode = attr->accumulation_mode;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_accumulation_mode(dnnl_primitive_attr_t attr,
                                                        dnnl_accumulation_mode_t mode) {
    REQUIRE(attr && (unsigned)mode <= dnnl_accumulation_mode_f16);
    attr->accumulation_mode = mode;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_scratchpad_mode(const_dnnl_primitive_attr_t attr,
                                                      dnnl_scratchpad_mode_t *mode) {
    REQUIRE(attr && mode);
    *mode = attr->scratchpad_mode;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_scratchpad_mode(dnnl_primitive_attr_t attr,
                                                      dnnl_scratchpad_mode_t mode) {
    REQUIRE(attr && (unsigned)mode <= dnnl_scratchpad_mode_user);
    attr->scratchpad_mode = mode;
    return dnnl_success;
}

// Stochastic rounding and dropout can be set and read, but no primitive accepts them.

static unsigned rounding_bit(int arg) {
    return (arg == DNNL_ARG_DST) | (arg == DNNL_ARG_DIFF_SRC) << 1 |
           (arg == DNNL_ARG_DIFF_WEIGHTS) << 2;
}

dnnl_status_t dnnl_primitive_attr_set_rounding(dnnl_primitive_attr_t attr, int arg,
                                               dnnl_rounding_mode_t mode) {
    REQUIRE(attr && (unsigned)mode <= dnnl_rounding_mode_stochastic);
    REQUIRE(rounding_bit(arg) || mode == dnnl_rounding_mode_environment);
    attr->stochastic_outputs &= ~rounding_bit(arg);
    if (mode == dnnl_rounding_mode_stochastic)
        attr->stochastic_outputs |= rounding_bit(arg);
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_rounding(dnnl_primitive_attr_t attr, int arg,
                                               dnnl_rounding_mode_t *mode) {
    REQUIRE(attr);
    GIVE(mode, attr->stochastic_outputs & rounding_bit(arg) ? dnnl_rounding_mode_stochastic
                                                            : dnnl_rounding_mode_environment);
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_dropout_v2(dnnl_primitive_attr_t attr, const desc *mask_desc,
                                                 dnnl_data_type_t seed_dt, int use_offset,
                                                 int use_host_scalars) {
    REQUIRE(attr && mask_desc);
    attr->dropout = (dropout){true, use_offset, use_host_scalars, seed_dt, *mask_desc};
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_dropout(dnnl_primitive_attr_t attr, const desc *mask_desc) {
    return dnnl_primitive_attr_set_dropout_v2(attr, mask_desc, dnnl_s32, 0, 0);
}

dnnl_status_t dnnl_primitive_attr_get_dropout_v2(const_dnnl_primitive_attr_t attr,
                                                 const desc **mask_desc, dnnl_data_type_t *seed_dt,
                                                 int *use_offset, int *use_host_scalars) {
    REQUIRE(attr);
    GIVE(mask_desc, &attr->dropout.mask);
    GIVE(seed_dt, attr->dropout.seed_type);
    GIVE(use_offset, attr->dropout.uses_offset);
    GIVE(use_host_scalars, attr->dropout.uses_host_scalars);
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_dropout(const_dnnl_primitive_attr_t attr,
                                              const desc **mask_desc) {
    return dnnl_primitive_attr_get_dropout_v2(attr, mask_desc, NULL, NULL, NULL);
}
