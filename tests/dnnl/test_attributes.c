// Attributes, read back from both libraries.
#include "dnnl/support/problem.h"

// All that can be read back from attributes.
typedef struct settings {
    dnnl_dim_t depthwise[3], scale_count;
    dnnl_data_type_t types[4];
    dnnl_alg_kind_t algorithms[2];
    dnnl_primitive_kind_t kinds[6];
    dnnl_fpmath_mode_t math;
    dnnl_accumulation_mode_t accumulation;
    dnnl_scratchpad_mode_t scratchpad;
    dnnl_rounding_mode_t rounding;
    float numbers[6];
    int integers[6];
    dnnl_status_t refusals[3];
} settings;

static void read_post_ops(const side *s, const_dnnl_post_ops_t list, settings *r) {
    const_dnnl_memory_desc_t second;
    for (int i = 0; i < COUNT_OF(r->kinds); i++)
        r->kinds[i] = CALL(s, post_ops_get_kind)(list, i);
    assert_success(
        CALL(s, post_ops_get_params_sum)(list, 0, &r->numbers[0], &r->integers[0], &r->types[0]));
    assert_success(CALL(s, post_ops_get_params_eltwise)(list, 1, &r->algorithms[0], &r->numbers[1],
                                                        &r->numbers[2]));
    assert_success(CALL(s, post_ops_get_params_dw)(list, 2, &r->types[1], &r->types[2],
                                                   &r->types[3], &r->depthwise[0], &r->depthwise[1],
                                                   &r->depthwise[2]));
    assert_success(CALL(s, post_ops_get_params_binary)(list, 3, &r->algorithms[1], &second));
    assert_int_equal(CALL(s, memory_desc_get_size)(second), 7 * sizeof(float));
    assert_success(CALL(s, post_ops_get_params_prelu)(list, 4, &r->integers[1]));
    r->refusals[0] = CALL(s, post_ops_get_params_eltwise)(list, 3, NULL, NULL, NULL);
}

static void fill_attr(const side *s, dnnl_primitive_attr_t attr, settings *r) {
    dnnl_post_ops_t list;
    dnnl_memory_desc_t md =
        make_desc(s, &(operand){.type = dnnl_f32, .shape = KILNN_LIST(7), .tag = dnnl_a}, false);
    assert_success(CALL(s, post_ops_create)(&list));
    assert_success(CALL(s, post_ops_append_sum)(list, 0.5f, 3, dnnl_s8));
    assert_success(CALL(s, post_ops_append_eltwise)(list, dnnl_eltwise_clip, 1, 2));
    assert_success(CALL(s, post_ops_append_dw)(list, dnnl_s8, dnnl_f32, dnnl_u8, 5, 2, 1));
    assert_success(CALL(s, post_ops_append_binary)(list, dnnl_binary_max, md));
    assert_success(CALL(s, post_ops_append_prelu)(list, 6));
    r->refusals[1] = CALL(s, post_ops_append_eltwise)(list, dnnl_eltwise_clip, 2, 1);
    r->refusals[2] = CALL(s, post_ops_append_binary)(list, dnnl_eltwise_relu, md);
    assert_success(CALL(s, primitive_attr_set_post_ops)(attr, list));
    assert_success(CALL(s, primitive_attr_set_fpmath_mode_v2)(attr, dnnl_fpmath_mode_bf16, 1));
    assert_success(
        CALL(s, primitive_attr_set_accumulation_mode)(attr, dnnl_accumulation_mode_relaxed));
    assert_success(CALL(s, primitive_attr_set_scratchpad_mode)(attr, dnnl_scratchpad_mode_user));
    assert_success(CALL(s, primitive_attr_set_deterministic)(attr, 1));
    assert_success(
        CALL(s, primitive_attr_set_rounding)(attr, DNNL_ARG_DST, dnnl_rounding_mode_stochastic));
    assert_success(CALL(s, primitive_attr_set_rnn_data_qparams)(attr, 63, 64));
    assert_success(CALL(s, primitive_attr_set_rnn_weights_qparams)(attr, 2, 24, (float[]){3, 4}));
    assert_success(CALL(s, post_ops_destroy)(list));
    assert_success(CALL(s, memory_desc_destroy)(md));
}

static void read_back_a_clone(const side *s, settings *r) {
    dnnl_primitive_attr_t first, attr;
    const_dnnl_post_ops_t list;
    const float *scales;
    assert_success(CALL(s, primitive_attr_create)(&first));
    fill_attr(s, first, r);
    assert_success(CALL(s, primitive_attr_clone)(&attr, first));
    assert_success(CALL(s, primitive_attr_destroy)(first));
    assert_success(CALL(s, primitive_attr_get_post_ops)(attr, &list));
    read_post_ops(s, list, r);
    r->integers[2] = CALL(s, post_ops_len)(list);
    assert_success(CALL(s, primitive_attr_get_fpmath_mode_v2)(attr, &r->math, &r->integers[3]));
    assert_success(CALL(s, primitive_attr_get_accumulation_mode)(attr, &r->accumulation));
    assert_success(CALL(s, primitive_attr_get_scratchpad_mode)(attr, &r->scratchpad));
    assert_success(CALL(s, primitive_attr_get_deterministic)(attr, &r->integers[4]));
    assert_success(CALL(s, primitive_attr_get_rounding)(attr, DNNL_ARG_DST, &r->rounding));
    assert_success(
        CALL(s, primitive_attr_get_rnn_data_qparams)(attr, &r->numbers[3], &r->numbers[4]));
    assert_success(CALL(s, primitive_attr_get_rnn_weights_qparams)(attr, &r->scale_count,
                                                                   &r->integers[5], &scales));
    r->numbers[5] = scales[1];
    assert_success(CALL(s, primitive_attr_destroy)(attr));
}

static void attributes_read_back_alike(void) {
    settings *both = zeroed_memory(2 * sizeof *both);
    read_back_a_clone(&real, &both[0]);
    read_back_a_clone(&ours, &both[1]);
    assert_memory_equal(&both[0], &both[1], sizeof *both);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(attributes_read_back_alike)};
    return RUN_ON_BOTH(tests);
}
