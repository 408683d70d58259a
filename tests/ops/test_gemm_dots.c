// The BLAS-like products against the reference.
#include "reference/matmul.h"
#include "support/factors.h"
#include "support/testing.h"

static kilnn_tensor padded_matrix(kilnn_type type, int64_t rows, int64_t columns, bool transposed,
                                  int64_t *pitch) {
    *pitch = (transposed ? rows : columns) + random_int(0, 3);
    kilnn_tensor whole = new_tensor(type, KILNN_LIST(transposed ? columns : rows, *pitch), DENSE);
    if (type == KILNN_F32)
        fill_integers(&whole, -3, 3);
    else
        fill_bits(&whole);
    return kilnn_strided(whole.data, type, KILNN_LIST(rows, columns),
                         transposed ? KILNN_LIST(1, *pitch) : KILNN_LIST(*pitch, 1));
}

static void sgemm_problem(void) {
    const int64_t m = random_int(0, 40), n = random_int(0, 80), k = random_int(0, 40);
    const float alpha = (float)random_int(-1, 2), beta = (float)random_int(-1, 2);
    const bool a_is_transposed = one_in(2), b_is_transposed = one_in(2);
    int64_t lda, ldb, ldc;
    kilnn_tensor a = padded_matrix(KILNN_F32, m, k, a_is_transposed, &lda);
    kilnn_tensor b = padded_matrix(KILNN_F32, k, n, b_is_transposed, &ldb);
    kilnn_tensor c = padded_matrix(KILNN_F32, m, n, false, &ldc);
    ref_array left = values_of(&a), right = values_of(&b), old = values_of(&c);
    ref_array expected = ref_matmul(&left, &right, NULL);
    for (int64_t i = 0; i < expected.count; i++)
        expected.values[i] = alpha * expected.values[i] + beta * old.values[i];
    set_errors(&expected, 0);
    if (alpha == 0)
        fill(&a, NAN);
    if (beta == 0)
        fill(&c, NAN);
    assert_ok(kilnn_sgemm(a_is_transposed ? 'T' : 'n', b_is_transposed ? 't' : 'N', m, n, k, alpha,
                          a.data, lda, b.data, ldb, beta, c.data, ldc));
    assert_close(&c, &expected);
}

static void random_sgemm_problems(void) {
    for_each_seed(200, sgemm_problem);
}

static void integer_gemm_problem(void) {
    const int64_t m = random_int(0, 20), n = random_int(0, 80), k = random_int(0, 150);
    const bool is_exact = !one_in(3), a_is_transposed = one_in(2), b_is_transposed = one_in(2);
    const float alpha = is_exact ? (float)!one_in(8) : (float)random_real(-2, 2),
                beta = is_exact ? (float)one_in(2) : (float)random_real(-2, 2);
    const char kind = "FCRfcr"[random_int(0, 5)], ta = "NT"[a_is_transposed],
               tb = "NT"[b_is_transposed];
    int64_t lda, ldb, ldc;
    kilnn_tensor a = padded_matrix(one_in(2) ? KILNN_U8 : KILNN_S8, m, k, a_is_transposed, &lda);
    kilnn_tensor b = padded_matrix(KILNN_S8, k, n, b_is_transposed, &ldb);
    const kilnn_tensor c = padded_matrix(KILNN_S32, m, n, false, &ldc);
    const kilnn_tensor offsets = new_tensor(
        KILNN_S32, KILNN_LIST(strchr("Cc", kind) ? m : 1, strchr("Rr", kind) ? n : 1), DENSE);
    fill_integers(&offsets, 0, one_in(3) ? 0 : 1000);
    const int64_t ao = random_int(0, 255) - (a.type == KILNN_S8 ? 128 : 0),
                  bo = one_in(2) ? 0 : random_int(-128, 127);
    a.zero_point = one_value(a.type, (double)ao);
    b.zero_point = one_value(b.type, (double)bo);
    ref_array left = values_of(&a), right = values_of(&b), added = values_of(&offsets);
    ref_array expected = ref_matmul(&left, &right, NULL), old = values_of(&c);
    for (int64_t i = 0; i < expected.count; i++) {
        const double product = alpha * expected.values[i], rest = beta * old.values[i];
        expected.values[i] =
            product + rest + added.values[ref_broadcast_index(added.shape, expected.shape, i)];
        expected.errors[i] = 3e-7 * (fabs(product) + fabs(rest) + 1000);
    }
    if (is_exact)
        wrap_to_s32(&expected);
    assert_ok(a.type == KILNN_U8
                  ? kilnn_gemm_u8s8s32(ta, tb, kind, m, n, k, alpha, a.data, lda, (uint8_t)ao,
                                       b.data, ldb, (int8_t)bo, beta, c.data, ldc, offsets.data)
                  : kilnn_gemm_s8s8s32(ta, tb, kind, m, n, k, alpha, a.data, lda, (int8_t)ao,
                                       b.data, ldb, (int8_t)bo, beta, c.data, ldc, offsets.data));
    assert_close(&c, &expected);
}

static void random_integer_gemm_problems(void) {
    for_each_seed(200, integer_gemm_problem);
}

static void bad_arguments_are_named(void) {
    const kilnn_tensor src = random_f32(KILNN_LIST(2, 3, 4), DENSE, false);
    const kilnn_tensor dst = new_tensor(KILNN_F32, KILNN_LIST(2, 5), DENSE);
    const snapshot before = take_snapshot(&dst);
    assert_invalid(kilnn_gemm_u8s8s32('N', 'N', 'X', 2, 2, 3, 1, src.data, 3, 0, src.data, 2, 0, 0,
                                      dst.data, 2, NULL),
                   "gemm_u8s8s32", "offset_kind");
    float *a = src.data, *c = dst.data;
    assert_invalid(kilnn_sgemm('N', 'X', 2, 2, 3, 1, a, 3, a, 2, 0, c, 2), "transpose_b");
    assert_invalid(kilnn_sgemm('N', 'N', 2, 2, 3, 1, a, 2, a, 2, 0, c, 2), "lda is 2", "3");
    assert_invalid(kilnn_sgemm('N', 'N', 2, 2, 3, 1, c, 3, a, 2, 0, c, 2), "c overlaps a");
    assert_matches(&before, "a refused call");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_sgemm_problems),
        TEST(random_integer_gemm_problems),
        TEST(bad_arguments_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
