// The drop-in's objects when memory runs out. The other programs here cover its primitives.
#include "dnnl/support/failures.h"

enum {
    MANY_SOURCES = 70 // more than a call keeps on the stack
};

static const dnnl_dims_t sizes = {4, 6}, halves = {2, 3}, steps = {1, 4};

static void descriptors_memories_and_streams(void) {
    FOR_EACH_FAILURE (f) {
        dnnl_memory_desc_t md[10];
        dnnl_memory_t owner, scalar;
        dnnl_stream_t stream;
        uint8_t blob[1024];
        size_t bytes;
        OURS_RETRIED(OURS(memory_desc_create_with_tag)(md, 2, sizes, dnnl_f32, dnnl_ab));
        OURS_RETRIED(OURS(memory_desc_create_with_strides)(md + 1, 2, sizes, dnnl_f32, steps));
        OURS_RETRIED(OURS(memory_desc_create_submemory)(md + 2, md[0], halves, halves));
        OURS_RETRIED(OURS(memory_desc_reshape)(md + 3, md[0], 1, (dnnl_dims_t){24}));
        OURS_RETRIED(OURS(memory_desc_permute_axes)(md + 4, md[0], (int[]){1, 0}));
        OURS_RETRIED(OURS(memory_desc_clone)(md + 5, md[0]));
        assert_success(OURS(memory_desc_get_blob)(NULL, &bytes, md[5]));
        assert_in_range(bytes, 1, sizeof blob);
        assert_success(OURS(memory_desc_get_blob)(blob, &bytes, md[5]));
        OURS_RETRIED(OURS(memory_desc_create_with_blob)(md + 6, blob));
        assert_true(OURS(memory_desc_equal)(md[0], md[6]));
        OURS_RETRIED(OURS(memory_desc_create_host_scalar)(md + 7, dnnl_f32));
        OURS_RETRIED(OURS(memory_desc_create_with_tag)(md + 8, 0, NULL, dnnl_f32, dnnl_a));
        OURS_RETRIED(OURS(memory_desc_create_with_strides)(md + 9, 0, NULL, dnnl_f32, NULL));
        OURS_RETRIED(OURS(memory_create)(&owner, md[0], ours.engine, DNNL_MEMORY_ALLOCATE));
        OURS_RETRIED(OURS(memory_create_host_scalar)(&scalar, md[7], &(float){2}));
        OURS_RETRIED(OURS(stream_create)(&stream, ours.engine, dnnl_stream_default_flags));
        assert_success(OURS(stream_destroy)(stream));
        assert_success(OURS(memory_destroy)(owner));
        assert_success(OURS(memory_destroy)(scalar));
        for (int i = 0; i < COUNT_OF(md); i++)
            assert_success(OURS(memory_desc_destroy)(md[i]));
    }
}

// A failed call must have changed nothing, so each takes effect once.
static void attributes_and_post_ops(void) {
    const float scales[] = {2, 3, 4}, *read;
    FOR_EACH_FAILURE (f) {
        dnnl_post_ops_t ops, same_ops;
        dnnl_primitive_attr_t attr, same;
        OURS_RETRIED(OURS(post_ops_create)(&ops));
        OURS_RETRIED(OURS(post_ops_append_sum)(ops, 1, 0, dnnl_f32));
        OURS_RETRIED(OURS(post_ops_append_eltwise)(ops, dnnl_eltwise_relu, 0, 0));
        OURS_RETRIED(OURS(post_ops_clone)(&same_ops, ops));
        OURS_RETRIED(OURS(primitive_attr_create)(&attr));
        for (int count = 2; count <= 3; count++) {
            OURS_RETRIED(OURS(primitive_attr_set_post_ops)(attr, same_ops));
            OURS_RETRIED(OURS(primitive_attr_set_rnn_weights_qparams)(attr, count, 1, scales));
        }
        OURS_RETRIED(OURS(primitive_attr_set_rnn_weights_projection_qparams)(attr, 1, 0, scales));
        OURS_RETRIED(OURS(primitive_attr_set_scales_mask)(attr, DNNL_ARG_SRC, 0));
        OURS_RETRIED(OURS(primitive_attr_set_zero_points_mask)(attr, DNNL_ARG_SRC, 0));
        OURS_RETRIED(OURS(primitive_attr_clone)(&same, attr));
        assert_success(OURS(primitive_attr_destroy)(attr));

        const_dnnl_post_ops_t kept;
        dnnl_dim_t count;
        assert_success(OURS(primitive_attr_get_post_ops)(same, &kept));
        assert_int_equal(OURS(post_ops_len)(kept), 2);
        assert_int_equal(OURS(post_ops_get_kind)(kept, 1), dnnl_eltwise);
        assert_success(OURS(primitive_attr_get_rnn_weights_qparams)(same, &count, NULL, &read));
        assert_int_equal(count, 3);
        assert_memory_equal(read, scales, sizeof scales);
        assert_success(OURS(primitive_attr_destroy)(same));
        assert_success(OURS(post_ops_destroy)(ops));
        assert_success(OURS(post_ops_destroy)(same_ops));
    }
}

static dnnl_status_t create_concat(run *r, const problem *p) {
    const_dnnl_memory_desc_t sources[MANY_SOURCES];
    for (int i = 0; i < p->count - 1; i++)
        sources[i] = r->descs[i];
    return CREATE(concat, MD(DST), p->count - 1, 0, sources);
}

static void a_concat_of_many_sources(void) {
    problem *p = new_problem(create_concat);
    run *r = zeroed_memory(sizeof *r);
    for (int i = 0; i < MANY_SOURCES; i++)
        add(p, DNNL_ARG_MULTIPLE_SRC + i, READ, dnnl_f32, KILNN_LIST(1), dnnl_a);
    add(p, DNNL_ARG_DST, WRITTEN, dnnl_f32, KILNN_LIST(MANY_SOURCES), dnnl_a);
    assert_success(start_run(r, &ours, p, NULL));
    for (int i = 0; i < MANY_SOURCES; i++)
        assert_true(r->results[MANY_SOURCES].values[i] == p->operands[i].stored.values[0]);
    end_run(r);
}

static void blas_products(void) {
    const float a[] = {1, 2}, b[] = {3, 4};
    const int8_t bytes[] = {5, 6};
    FOR_EACH_FAILURE (f) {
        float c = 1;
        int32_t sum = 1;
        OURS_RETRIED(OURS(sgemm)('N', 'N', 1, 1, 2, 2, a, 2, b, 1, 3, &c, 1));
        OURS_RETRIED(OURS(gemm_s8s8s32)('N', 'N', 'F', 1, 1, 2, 1, bytes, 2, 1, bytes, 1, 0, 1,
                                        &sum, 1, &(int32_t){100}));
        OURS_RETRIED(OURS(gemm_u8s8s32)('N', 'N', 'F', 1, 1, 2, 2, (uint8_t[]){1, 1}, 2, 0, bytes,
                                        1, 0, 1, &sum, 1, &(int32_t){0}));
        assert_true(c == 25);
        assert_int_equal(sum, 1 + 50 + 100 + 22);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(descriptors_memories_and_streams),
                                       TEST(attributes_and_post_ops),
                                       TEST(a_concat_of_many_sources), TEST(blas_products)};
    return RUN_ON_BOTH(tests);
}
