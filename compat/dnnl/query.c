// Queries of primitive descriptors.
#include "program/program.h"

#define ANSWER(type, value) (*(type *)result = (value), dnnl_success)
#define FIRST_GRADIENT (DNNL_ARG_DIFF_SRC - DNNL_ARG_SRC)

static bool is_norm(const problem *pd) {
    return pd->kind == dnnl_batch_normalization || pd->kind == dnnl_layer_normalization ||
           pd->kind == dnnl_group_normalization;
}

// The first three sources or destinations. A norm's are its statistics, if they go that way.
static const desc *data_desc(const problem *pd, int first_id, int index) {
    if (index < 0 || index > 2)
        return &zero_desc;
    if (is_norm(pd) && index > 0) {
        const argument *statistic = find_argument(pd, DNNL_ARG_VARIANCE);
        const argument_role wanted = first_id == DNNL_ARG_SRC ? INPUT : OUTPUT;
        const bool is_listed = first_id < FIRST_GRADIENT && statistic && statistic->role == wanted;
        return is_listed ? &statistic->md : &zero_desc;
    }
    return desc_of(pd, first_id + index);
}

// The weights that there are, and then the bias, without gaps. `shift` leads to their gradients.
static const desc *weights_desc(const problem *pd, int shift, int index) {
    if (is_norm(pd)) {
        const int count = is_forward(pd) || shift ? 2 : 1;
        return index >= 0 && index < count
                   ? desc_of(pd, shift ? DNNL_ARG_DIFF_SCALE : DNNL_ARG_SCALE)
                   : &zero_desc;
    }
    static const int ids[] = {DNNL_ARG_WEIGHTS_0, DNNL_ARG_WEIGHTS_1, DNNL_ARG_WEIGHTS_2,
                              DNNL_ARG_WEIGHTS_3, DNNL_ARG_BIAS};
    for (int i = 0; i < COUNT_OF(ids); i++)
        if (find_argument(pd, ids[i] + shift) && index-- == 0)
            return desc_of(pd, ids[i] + shift);
    return &zero_desc;
}

static const desc *argument_desc(const problem *pd, int id) {
    if (id == DNNL_ARG_SCRATCHPAD)
        return &pd->scratchpad;
    const argument *arg = find_argument(pd, id);
    const bool is_reported = arg && (!arg->is_flat || id == DNNL_ARG_WORKSPACE);
    return is_reported ? &arg->md : &zero_desc;
}

const desc *dnnl_primitive_desc_query_md(const problem *primitive_desc, dnnl_query_t what,
                                         int index) {
    const problem *pd = primitive_desc;
    if (!pd)
        return NULL;
    switch (what) {
    case dnnl_query_src_md:
        if (pd->kind == dnnl_sum || pd->kind == dnnl_concat)
            return index >= 0 && index < pd->own_count - 1 ? &pd->arguments[index].md : &zero_desc;
        return data_desc(pd, DNNL_ARG_SRC, index);
    case dnnl_query_diff_src_md:
        return data_desc(pd, DNNL_ARG_DIFF_SRC, index);
    case dnnl_query_dst_md:
        return data_desc(pd, DNNL_ARG_DST, index);
    case dnnl_query_diff_dst_md:
        return data_desc(pd, DNNL_ARG_DIFF_DST, index);
    case dnnl_query_weights_md:
        return weights_desc(pd, 0, index);
    case dnnl_query_diff_weights_md:
        return weights_desc(pd, FIRST_GRADIENT, index);
    case dnnl_query_workspace_md:
        return index == 0 ? desc_of(pd, DNNL_ARG_WORKSPACE) : &zero_desc;
    case dnnl_query_scratchpad_md:
        return index == 0 ? &pd->scratchpad : &zero_desc;
    case dnnl_query_exec_arg_md:
        return argument_desc(pd, index);
    default:
        return NULL;
    }
}

static int count_in_role(const problem *pd, argument_role role) {
    int count = 0;
    for (int i = 0; i < pd->tensor_count; i++)
        count += pd->arguments[i].role == role;
    return count;
}

static dnnl_status_t query_parameter(const problem *pd, dnnl_query_t what, void *result) {
    const struct {
        const void *value;
        size_t bytes; // 0 for an array, whose address is the answer
    } parameters[] = {
#define VALUE(name, field) [dnnl_query_##name] = {&pd->field, sizeof pd->field}
#define ARRAY(name, field) [dnnl_query_##name] = {pd->field, 0}
        VALUE(prop_kind, propagation),
        VALUE(alg_kind, algorithm),
        VALUE(epsilon_f32, epsilon),
        VALUE(flags, flags),
        VALUE(alpha_f32, alpha),
        VALUE(beta_f32, beta),
        VALUE(axis_s32, axis),
        VALUE(local_size_s64, size),
        VALUE(group_size_s64, size),
        VALUE(k_f32, k),
        VALUE(p_f32, p),
        VALUE(cell_kind, cell),
        VALUE(direction, direction),
        VALUE(activation_kind, activation),
        ARRAY(strides, windows.strides),
        ARRAY(dilations, windows.dilations),
        ARRAY(padding_l, windows.before),
        ARRAY(padding_r, windows.after),
        ARRAY(kernel, windows.kernel),
        ARRAY(factors, factors)};
    if ((unsigned)what >= COUNT_OF(parameters) || !(pd->queries >> what & 1))
        return dnnl_unimplemented;
    if (!parameters[what].bytes)
        return ANSWER(const void *, parameters[what].value);
    memcpy(result, parameters[what].value, parameters[what].bytes);
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_desc_query(const problem *primitive_desc, dnnl_query_t what, int index,
                                        void *result) {
    const problem *pd = primitive_desc;
    REQUIRE(pd && result);
    const desc *md = dnnl_primitive_desc_query_md(pd, what, index);
    if (md)
        return ANSWER(const desc *, md);
    switch (what) {
    case dnnl_query_reorder_src_engine:
    case dnnl_query_reorder_dst_engine:

        return pd->kind == dnnl_reorder ? ANSWER(dnnl_engine_t, pd->engine) : dnnl_unimplemented;
    case dnnl_query_engine:
        return ANSWER(dnnl_engine_t, pd->engine);
    case dnnl_query_primitive_kind:
        return ANSWER(dnnl_primitive_kind_t, pd->kind);
    case dnnl_query_num_of_inputs_s32:
        return ANSWER(int, count_in_role(pd, INPUT));
    case dnnl_query_num_of_outputs_s32:
        return ANSWER(int, count_in_role(pd, OUTPUT));
    case dnnl_query_memory_consumption_s64:
        return ANSWER(int64_t, is_given(&pd->scratchpad) ? 0 : (int64_t)pd->scratch_bytes);
    case dnnl_query_impl_info_str:
        return ANSWER(const char *, kernel_of(pd->program));
    case dnnl_query_alg_kind:
        if (pd->algorithm != dnnl_convolution_auto)
            return query_parameter(pd, what, result);
        return ANSWER(dnnl_alg_kind_t, strstr(kernel_of(pd->program), "winograd")
                                           ? dnnl_convolution_winograd
                                           : dnnl_convolution_direct);
    case dnnl_query_cache_blob_id_size_s64:
        return ANSWER(int64_t, 0);
    case dnnl_query_cache_blob_id:
        return ANSWER(const uint8_t *, NULL);
    default:
        return query_parameter(pd, what, result);
    }
}

int dnnl_primitive_desc_query_s32(const problem *primitive_desc, dnnl_query_t what, int index) {
    int value = 0;
    if (what == dnnl_query_num_of_inputs_s32 || what == dnnl_query_num_of_outputs_s32 ||
        what == dnnl_query_axis_s32)
        dnnl_primitive_desc_query(primitive_desc, what, index, &value);
    return value;
}
