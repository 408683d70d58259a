// Inner products, matrix products and the gemm functions, beside oneDNN.
#include "dnnl/support/products.h"
#include "reference/linear.h"
#include "reference/matmul.h"

static dnnl_status_t create_inner_product(run *r, const problem *p) {
    if (p->propagation == dnnl_backward_data)
        return CREATE(inner_product_backward_data, MD(DIFF_SRC), MD(WEIGHTS), MD(DIFF_DST), NULL);
    if (p->propagation == dnnl_backward_weights)
        return CREATE(inner_product_backward_weights, MD(SRC), MD(DIFF_WEIGHTS), MD(DIFF_BIAS),
                      MD(DIFF_DST), NULL);
    return CREATE(inner_product_forward, p->propagation, MD(SRC), MD(WEIGHTS), MD(BIAS), MD(DST));
}

static void inner_product(void) {
    problem *p = new_problem(create_inner_product);
    const int64_t out = random_int(1, 40);
    product_shapes shapes = {.src = random_image(PICK(2, 2, 3, 4, 5)), .bias = KILNN_LIST(out)};
    shapes.weights = shapes.src;
    shapes.weights.values[0] = out;
    shapes.dst = KILNN_LIST(shapes.src.values[0], out);
    add_product(p, shapes, true);
    if (find(p, DNNL_ARG_DST)) {
        add_product_codings(p, 1);
        add_post_ops(p, ALL_POST_OPS, shapes.dst);
    }
    const ref_array src = factor(p, DNNL_ARG_SRC), weights = factor(p, DNNL_ARG_WEIGHTS),
                    bias = meaning(p, DNNL_ARG_BIAS);
    if (find(p, DNNL_ARG_DST)) {
        expect_result(p, ref_linear(&src, &weights, bias.count ? &bias : NULL));
    } else {
        const ref_linear_grads grads =
            ref_linear_backward(&src, &weights, &find(p, DNNL_ARG_DIFF_DST)->stored);
        expect(p, DNNL_ARG_DIFF_SRC, grads.src);
        expect(p, DNNL_ARG_DIFF_WEIGHTS, grads.weights);
        expect(p, DNNL_ARG_DIFF_BIAS, grads.bias);
    }
    check(p);
}

static dnnl_status_t create_matmul(run *r, const problem *p) {
    (void)p;
    return CREATE(matmul, MD(SRC), MD(WEIGHTS), MD(BIAS), MD(DST));
}

static product_shapes matmul_shapes(int64_t m, int64_t k, int64_t n) {
    product_shapes s = {0};
    for (int batches = PICK(0, 0, 1, 1, 2); batches > 0; batches--) {
        const int64_t size = random_int(1, 3), broadcast = PICK(0, 0, 1, 2);
        s.src = ref_append(s.src, broadcast == 1 ? 1 : size);
        s.weights = ref_append(s.weights, broadcast == 2 ? 1 : size);
        s.bias = ref_append(s.bias, one_in(6) ? size : 1);
        s.dst = ref_append(s.dst, size);
    }
    s.src = ref_append(ref_append(s.src, m), k);
    s.weights = ref_append(ref_append(s.weights, k), n);
    s.bias = ref_append(s.bias, one_in(6) ? m : 1);
    s.bias = ref_append(s.bias, one_in(6) ? 1 : n);
    s.dst = ref_append(ref_append(s.dst, m), n);
    return s;
}

static problem *new_matmul(product_shapes shapes) {
    problem *p = new_problem(create_matmul);
    p->usual_tag = one_in(5) ? 0 : row_major(shapes.dst.count);
    add_product(p, shapes, false);
    return p;
}

static void check_matmul(problem *p) {
    const ref_array src = meaning(p, DNNL_ARG_SRC), weights = meaning(p, DNNL_ARG_WEIGHTS),
                    bias = meaning(p, DNNL_ARG_BIAS);
    expect_result(p, ref_matmul(&src, &weights, bias.shape.count ? &bias : NULL));
    check(p);
}

static void matmul(void) {
    const int64_t m = one_in(60) ? 0 : random_int(1, 20), k = random_int(1, 40);
    const product_shapes shapes = matmul_shapes(m, k, random_int(1, 70));
    problem *p = new_matmul(shapes);
    maybe_sub_memory(p, DNNL_ARG_SRC);
    add_product_codings(p, 1 << (shapes.dst.count - 1));
    add_post_ops(p, ALL_POST_OPS, shapes.dst);
    check_matmul(p);
}

static void matmul_of_runtime_sizes(void) {
    const int64_t m = random_int(2, 20), k = random_int(2, 40);
    const product_shapes shapes = matmul_shapes(m, k, random_int(2, 40));
    problem *p = new_matmul(shapes);
    const int rank = shapes.dst.count;
    const unsigned rows = 1U << (rank - 2), columns = rows << 1,
                   hidden = (unsigned)random_int(1, 7);
    const bool hides_m = hidden & 1, hides_k = hidden & 2, hides_n = hidden & 4;
    for (int i = 0; i < p->count; i++)
        p->operands[i].tag = row_major(rank);
    find(p, DNNL_ARG_SRC)->runtime_axes = hides_m * rows | hides_k * columns;
    find(p, DNNL_ARG_WEIGHTS)->runtime_axes = hides_k * rows | hides_n * columns;
    find(p, DNNL_ARG_DST)->runtime_axes = hides_m * rows | hides_n * columns;
    if (find(p, DNNL_ARG_BIAS))
        find(p, DNNL_ARG_BIAS)->runtime_axes =
            (hides_m && shapes.bias.values[rank - 2] > 1) * rows |
            (hides_n && shapes.bias.values[rank - 1] > 1) * columns;
    if (!(hidden & 6) && one_in(2))
        find(p, DNNL_ARG_WEIGHTS)->tag = dnnl_format_tag_any;
    add_product_codings(p, (int)columns);
    add_post_ops(p, SUMS | ELTWISE, shapes.dst);
    check_matmul(p);
}

// Integer weights with scales and zero points in groups along k, under floats or bytes.
static void matmul_of_compressed_weights(void) {
    const int64_t group = 32, k = group * random_int(1, 3), n = 2 * random_int(1, 24);
    const product_shapes shapes = matmul_shapes(random_int(1, 12), k, n);
    const int rank = shapes.dst.count, both = 3 << (rank - 2);
    problem *p = new_problem(create_matmul);
    const dnnl_data_type_t type = one_in(4) ? dnnl_s8 : random_float();
    const dnnl_data_type_t weights = PICK(dnnl_s8, dnnl_u8, dnnl_s4, dnnl_u4);
    add(p, DNNL_ARG_SRC, READ, type, shapes.src, row_major(rank));
    add(p, DNNL_ARG_WEIGHTS, READ, weights, shapes.weights,
        rank == 2 ? (dnnl_format_tag_t)PICK(dnnl_ab, dnnl_ba, dnnl_format_tag_any)
                  : row_major(rank));
    add(p, DNNL_ARG_DST, WRITTEN, type == dnnl_s8 ? dnnl_f32 : mostly(type, dnnl_f32), shapes.dst,
        row_major(rank));
    p->math_applies_to_int = type != dnnl_s8;
    p->math_mode = type == dnnl_bf16  ? dnnl_fpmath_mode_bf16
                   : type == dnnl_f16 ? dnnl_fpmath_mode_f16
                                      : dnnl_fpmath_mode_strict;
    const dnnl_dim_t groups[] = {group, 1}, src_groups[] = {1, group};
    const bool is_grouped = !one_in(3);
    add_coding(p, DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, shapes.weights,
               is_grouped ? both : 1 << (rank - 1), random_float(), is_grouped ? groups : NULL);
    if (one_in(2))
        add_coding(p, DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_WEIGHTS, shapes.weights,
                   is_grouped ? both : 0, is_grouped ? mostly(weights, dnnl_s32) : dnnl_s32,
                   is_grouped ? groups : NULL);
    if (type == dnnl_s8 && is_grouped && one_in(2))
        add_coding(p, DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, shapes.src, both, dnnl_f32, src_groups);
    add_post_ops(p, ELTWISE | BINARY, shapes.dst);
    check_matmul(p);
}

static void *random_numbers(kilnn_type type, int64_t count, int64_t low, int64_t high) {
    const kilnn_tensor tensor =
        kilnn_dense(zeroed_memory((size_t)count * 4 + 64), type, KILNN_LIST(count));
    fill_integers(&tensor, low, high);
    return tensor.data;
}

// The numbers are small and whole, so the two sides must give the same ones.
static void gemm(void) {
    const int64_t m = random_int(1, 20), n = random_int(1, 40), k = random_int(1, 40),
                  lead = 40 + random_int(0, 3);
    const char ta = (char)PICK('N', 'n', 'T', 't'), tb = (char)PICK('N', 'T'),
               kind = (char)PICK('F', 'C', 'R', 'r');
    const float alpha = (float)PICK(1, 1, 2), beta = (float)PICK(0, 1, -1);
    const kilnn_type type = PICK(KILNN_F32, KILNN_U8, KILNN_S8);
    const int8_t a_offset = (int8_t)random_int(0, 3), b_offset = (int8_t)random_int(-3, 3);
    const int64_t count = lead * lead;
    const void *a = random_numbers(type, count, type == KILNN_U8 ? 0 : -9, 9);
    const void *b = random_numbers(type == KILNN_F32 ? type : KILNN_S8, count, -9, 9);
    const int32_t *offsets = random_numbers(KILNN_S32, lead, -9, 9);
    const kilnn_type c_type = type == KILNN_F32 ? type : KILNN_S32;
    void *c[2] = {random_numbers(c_type, count, -9, 9), zeroed_memory((size_t)count * 4)};
    memcpy(c[1], c[0], (size_t)count * 4);
    note(" %s %c%c%c m=%d n=%d k=%d", kilnn_type_name(type), ta, tb, kind, (int)m, (int)n, (int)k);
    for (int i = 0; i < 2; i++) {
        const side *s = i ? &ours : &real;
        if (type == KILNN_F32)
            assert_success(
                CALL(s, sgemm)(ta, tb, m, n, k, alpha, a, lead, b, lead, beta, c[i], lead));
        else if (type == KILNN_U8)
            assert_success(CALL(s, gemm_u8s8s32)(ta, tb, kind, m, n, k, alpha, a, lead,
                                                 (uint8_t)a_offset, b, lead, b_offset, beta, c[i],
                                                 lead, offsets));
        else
            assert_success(CALL(s, gemm_s8s8s32)(ta, tb, kind, m, n, k, alpha, a, lead, a_offset, b,
                                                 lead, b_offset, beta, c[i], lead, offsets));
    }
    const kilnn_tensor theirs = kilnn_dense(c[0], c_type, KILNN_LIST(count)),
                       mine = kilnn_dense(c[1], c_type, KILNN_LIST(count));
    const ref_array expected = values_of(&theirs);
    assert_close(&mine, &expected);
}

static void gemm_agrees(void) {
    for_each_seed(200, gemm);
}

DEFINE_TEST(inner_product, 900)
DEFINE_TEST(matmul, 1200)
DEFINE_TEST(matmul_of_runtime_sizes, 240)
DEFINE_TEST(matmul_of_compressed_weights, 400)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(inner_product_agrees), TEST(matmul_agrees), TEST(matmul_of_runtime_sizes_agrees),
        TEST(matmul_of_compressed_weights_agrees), TEST(gemm_agrees)};
    return RUN_ON_BOTH(tests);
}
