// Attributes that say what integers stand for: scales, zero points, and those of RNNs.
#include "attr.h"

static dnnl_status_t describe_coding(coding *entry, int id, int mask, int group_count,
                                     const dnnl_dim_t *groups, dnnl_data_type_t type) {
    REQUIRE(id > 0 && mask >= 0 && type_bits(type) > 0);
    REQUIRE(group_count == 0 || (group_count == 2 && groups && groups[0] > 0 && groups[1] > 0));
    *entry = (coding){.id = id, .mask = mask, .groups = {1, 1}, .type = type};
    if (group_count)
        memcpy(entry->groups, groups, sizeof entry->groups);
    return dnnl_success;
}

static dnnl_status_t set_coding(dnnl_primitive_attr_t attr, const coding *entry) {
    REQUIRE(attr);
    int i = 0;
    while (i < attr->coding_count && attr->codings[i].id != entry->id)
        i++;
    if (i == attr->coding_count) {
        coding *codings = realloc(attr->codings, (size_t)(i + 1) * sizeof *codings);
        if (!codings)
            return NO_MEMORY();
        attr->codings = codings;
        attr->coding_count++;
    }
    attr->codings[i] = *entry;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_scales_v3(dnnl_primitive_attr_t attr, int arg, int mask,
                                                int ndims, const dnnl_dims_t group_dims,
                                                dnnl_data_type_t data_type, int is_on_host,
                                                dnnl_quantization_mode_t qmode) {
    coding entry;
    REQUIRE(!is_on_host || (mask == 0 && ndims == 0));
    TRY(describe_coding(&entry, DNNL_ARG_ATTR_SCALES | arg, mask, ndims, group_dims, data_type));
    entry.is_dynamic = qmode > dnnl_quantization_mode_static_sazp;
    return set_coding(attr, &entry);
}

dnnl_status_t dnnl_primitive_attr_set_scales_v2(dnnl_primitive_attr_t attr, int arg, int mask,
                                                int ndims, const dnnl_dims_t group_dims,
                                                dnnl_data_type_t data_type, int is_on_host) {
    return dnnl_primitive_attr_set_scales_v3(attr, arg, mask, ndims, group_dims, data_type,
                                             is_on_host, dnnl_quantization_mode_static_sazp);
}

dnnl_status_t dnnl_primitive_attr_set_scales(dnnl_primitive_attr_t attr, int arg, int mask,
                                             int group_ndims, const dnnl_dims_t group_dims,
                                             dnnl_data_type_t data_type) {
    return dnnl_primitive_attr_set_scales_v2(attr, arg, mask, group_ndims, group_dims, data_type,
                                             0);
}

dnnl_status_t dnnl_primitive_attr_set_scales_mask(dnnl_primitive_attr_t attr, int arg, int mask) {
    return dnnl_primitive_attr_set_scales(attr, arg, mask, 0, NULL, dnnl_f32);
}

dnnl_status_t dnnl_primitive_attr_set_zero_points_v2(dnnl_primitive_attr_t attr, int arg, int mask,
                                                     int ndims, const dnnl_dims_t group_dims,
                                                     dnnl_data_type_t data_type, int is_on_host) {
    coding entry;
    REQUIRE(!is_on_host || (mask == 0 && ndims == 0));
    TRY(describe_coding(&entry, DNNL_ARG_ATTR_ZERO_POINTS | arg, mask, ndims, group_dims,
                        data_type));
    return set_coding(attr, &entry);
}

dnnl_status_t dnnl_primitive_attr_set_zero_points(dnnl_primitive_attr_t attr, int arg, int mask,
                                                  int group_ndims, const dnnl_dims_t group_dims,
                                                  dnnl_data_type_t data_type) {
    return dnnl_primitive_attr_set_zero_points_v2(attr, arg, mask, group_ndims, group_dims,
                                                  data_type, 0);
}

dnnl_status_t dnnl_primitive_attr_set_zero_points_mask(dnnl_primitive_attr_t attr, int arg,
                                                       int mask) {
    return dnnl_primitive_attr_set_zero_points(attr, arg, mask, 0, NULL, dnnl_s32);
}

// The sums of src that the caller would supply are a shortcut, and kilnn finds its own.
dnnl_status_t dnnl_primitive_attr_set_precomputed_reductions(dnnl_primitive_attr_t attr, int arg,
                                                             int mask, int group_ndims,
                                                             const dnnl_dims_t group_dims,
                                                             dnnl_data_type_t data_type) {
    coding unused;
    REQUIRE(attr);
    return describe_coding(&unused, arg, mask, group_ndims, group_dims, data_type);
}

dnnl_status_t dnnl_primitive_attr_set_rnn_data_qparams(dnnl_primitive_attr_t attr,
                                                       const float scale, const float shift) {
    REQUIRE(attr);
    attr->has_rnn_data_scale = true;
    attr->rnn_data_scale = scale;
    attr->rnn_data_shift = shift;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_rnn_data_qparams(const_dnnl_primitive_attr_t attr,
                                                       float *scale, float *shift) {
    REQUIRE(attr);
    GIVE(scale, attr->rnn_data_scale);
    GIVE(shift, attr->rnn_data_shift);
    return dnnl_success;
}

static dnnl_status_t set_rnn_scales(rnn_scales *scales, dnnl_dim_t count, int mask,
                                    const float *values) {
    REQUIRE(count > 0 && count <= INT32_MAX && mask >= 0 && values);
    float *copy = duplicate(values, (size_t)count * sizeof *values);
    if (!copy)
        return NO_MEMORY();
    free(scales->values);
    *scales = (rnn_scales){count, mask, copy};
    return dnnl_success;
}

static dnnl_status_t get_rnn_scales(const rnn_scales *scales, dnnl_dim_t *count, int *mask,
                                    const float **values) {
    static const float one = 1;
    GIVE(count, scales->count ? scales->count : 1);
    GIVE(mask, scales->mask);
    GIVE(values, scales->count ? scales->values : &one);
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_rnn_weights_qparams(dnnl_primitive_attr_t attr,
                                                          dnnl_dim_t count, int mask,
                                                          const float *scales) {
    REQUIRE(attr);
    return set_rnn_scales(&attr->rnn_weights, count, mask, scales);
}

dnnl_status_t dnnl_primitive_attr_get_rnn_weights_qparams(const_dnnl_primitive_attr_t attr,
                                                          dnnl_dim_t *count, int *mask,
                                                          const float **scales) {
    REQUIRE(attr);
    return get_rnn_scales(&attr->rnn_weights, count, mask, scales);
}

dnnl_status_t dnnl_primitive_attr_set_rnn_weights_projection_qparams(dnnl_primitive_attr_t attr,
                                                                     dnnl_dim_t count, int mask,
                                                                     const float *scales) {
    REQUIRE(attr);
    return set_rnn_scales(&attr->rnn_projection, count, mask, scales);
}

dnnl_status_t dnnl_primitive_attr_get_rnn_weights_projection_qparams(
    const_dnnl_primitive_attr_t attr, dnnl_dim_t *count, int *mask, const float **scales) {
    REQUIRE(attr);
    return get_rnn_scales(&attr->rnn_projection, count, mask, scales);
}
