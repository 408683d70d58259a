// Primitive attributes and post-ops.
#ifndef DROP_IN_ATTR_H
#define DROP_IN_ATTR_H

#include "desc.h"

typedef struct depthwise_op {
    dnnl_data_type_t weights_type, bias_type, dst_type;
    dnnl_dim_t kernel, stride, padding;
} depthwise_op;

typedef struct post_op {
    dnnl_primitive_kind_t kind;
    dnnl_alg_kind_t algorithm;
    float alpha, beta; // a sum's scale is alpha
    int32_t zero_point;
    dnnl_data_type_t type;
    int mask;
    depthwise_op depthwise;
    desc operand, condition;
} post_op;

struct dnnl_post_ops {
    int count;
    post_op *ops;
};

// The scales or the zero points of one argument.
typedef struct coding {
    int id; // under which they are passed, such as DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC
    int mask;
    dnnl_dim_t groups[2]; // along the last two axes
    dnnl_data_type_t type;
    bool is_dynamic;
} coding;

static inline int owner_of(const coding *entry) {
    return entry->id & ~(DNNL_ARG_ATTR_SCALES | DNNL_ARG_ATTR_ZERO_POINTS);
}

typedef struct rnn_scales {
    dnnl_dim_t count; // 0 if they were never set
    int mask;
    float *values;
} rnn_scales;

typedef struct dropout {
    bool is_set, uses_offset, uses_host_scalars;
    dnnl_data_type_t seed_type;
    desc mask;
} dropout;

struct dnnl_primitive_attr {
    dnnl_scratchpad_mode_t scratchpad_mode;
    // These four permit less than kilnn always gives, so they are only kept.
    dnnl_fpmath_mode_t fpmath_mode;
    dnnl_accumulation_mode_t accumulation_mode;
    bool fpmath_applies_to_int, is_deterministic;
    struct dnnl_post_ops post_ops;
    int coding_count;
    coding *codings;
    bool has_rnn_data_scale;
    float rnn_data_scale, rnn_data_shift;
    rnn_scales rnn_weights, rnn_projection;
    unsigned stochastic_outputs; // a bit for each argument that may be rounded so
    dropout dropout;
};

// Fills `attr` with a copy of `from`, or with the defaults if that is null. Even if that fails, it
// is to be released.
dnnl_status_t copy_attr(struct dnnl_primitive_attr *attr, const_dnnl_primitive_attr_t from);
void release_attr(struct dnnl_primitive_attr *attr);

// Null if there is no memory, or if `bytes` is 0.
void *duplicate(const void *data, size_t bytes);

// 0 for what is not an elementwise algorithm, or has parameters that it does not take.
kilnn_unary_function unary_function(dnnl_alg_kind_t algorithm, float alpha, float beta);
// 0 for dnnl_binary_select, and for what is not a binary algorithm.
kilnn_binary_function binary_function(dnnl_alg_kind_t algorithm);

#endif
