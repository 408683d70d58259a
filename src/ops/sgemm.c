// BLAS's sgemm and its integer kin, as matrix products with a tail.
#include "kilnn/linear.h"
#include "ops/shared/script.h"

#include <inttypes.h>
#include <string.h>

enum {
    A,
    B,
    C,
    OPERANDS
};

// A matrix as the caller gives it.
typedef struct matrix {
    const void *data;
    kilnn_type type;
    char transpose;
    int64_t pitch;
    const void *zero_point; // optional; of the same type
} matrix;

typedef struct gemm {
    const char *operation;
    int64_t m, n, k;
    float alpha, beta;
    matrix matrices[OPERANDS];
    const kilnn_tensor *offsets; // optional
} gemm;

static kilnn_status describe(const gemm *g, int operand, const char *name, kilnn_tensor *tensor) {
    const matrix *given = &g->matrices[operand];
    if (!given->transpose || !strchr("NnTtCc", given->transpose))
        return KN_INVALID(g->operation, "transpose_%s has the code %d, but must be 'N', 'T' or 'C'",
                          name, given->transpose);
    const bool is_plain = given->transpose == 'N' || given->transpose == 'n';
    const int64_t rows = operand == B ? g->k : g->m, columns = operand == A ? g->k : g->n,
                  length = is_plain ? columns : rows, pitch = given->pitch;
    if (pitch < length)
        return KN_INVALID(g->operation,
                          "ld%s is %" PRId64 ", but a row of %s has %" PRId64 " elements", name,
                          pitch, name, length);
    *tensor = kilnn_strided(given->data, given->type, KILNN_LIST(rows, columns),
                            is_plain ? KILNN_LIST(pitch, 1) : KILNN_LIST(1, pitch));
    return kn_check_tensor(g->operation, name, tensor, KN_TYPE(given->type));
}

static kilnn_status run_gemm(const gemm *g) {
    static const char *const names[] = {"a", "b", "c"};
    kilnn_tensor tensors[OPERANDS], zero_points[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        KN_TRY(describe(g, i, names[i], &tensors[i]));
        zero_points[i] =
            (kilnn_tensor){.data = (void *)g->matrices[i].zero_point, .type = tensors[i].type};
        tensors[i].zero_point = zero_points[i].data ? &zero_points[i] : NULL;
    }
    kilnn_post post = {0};
    if (g->alpha == 0)
        tensors[A].shape[1] = tensors[B].shape[0] = 0;
    else if (g->alpha != 1 && g->k > 0)
        post.steps[post.count++] = kilnn_post_scale(g->alpha);
    post.steps[post.count++] = kilnn_post_accumulate(g->beta);
    if (g->offsets)
        post.steps[post.count++] = kilnn_post_add(g->offsets);

    kn_script *script;
    KN_TRY(kn_script_new(g->operation, OPERANDS + 1, &script));
    kilnn_plan *plan = &script->base;
    for (int i = 0; i < OPERANDS; i++)
        kn_plan_add(plan, names[i], &tensors[i], i == C ? KN_OUTPUT : KN_INPUT);
    if (g->offsets)
        kn_plan_add(plan, "c_offsets", g->offsets, KN_INPUT);
    kn_script_matmul(script, kn_operand_view(plan, C), kn_operand_view(plan, A),
                     kn_operand_view(plan, B), (kn_view){0}, &post, OPERANDS);
    KN_TRY(kn_script_finish(script, &plan));
    return kn_run_once(plan);
}

kilnn_status kilnn_sgemm(char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k,
                         float alpha, const float *a, int64_t lda, const float *b, int64_t ldb,
                         float beta, float *c, int64_t ldc) {
    const matrix left = {a, KILNN_F32, transpose_a, lda, NULL},
                 right = {b, KILNN_F32, transpose_b, ldb, NULL},
                 result = {c, KILNN_F32, 'N', ldc, NULL};
    return run_gemm(&(gemm){"sgemm", m, n, k, alpha, beta, {left, right, result}, NULL});
}

static kilnn_status run_integer_gemm(gemm g, char offset_kind, const int32_t *c_offsets) {
    if (!offset_kind || !strchr("FfCcRr", offset_kind))
        return KN_INVALID(g.operation, "offset_kind has the code %d, but must be 'F', 'C' or 'R'",
                          offset_kind);
    const kilnn_tensor offsets = kilnn_dense(
        c_offsets, KILNN_S32,
        KILNN_LIST(strchr("Cc", offset_kind) ? g.m : 1, strchr("Rr", offset_kind) ? g.n : 1));
    // Without a tail, the kernels write to c themselves.
    const bool adds_nothing = !c_offsets || (strchr("Ff", offset_kind) && *c_offsets == 0);
    g.offsets = adds_nothing ? NULL : &offsets;
    return run_gemm(&g);
}

kilnn_status kilnn_gemm_u8s8s32(char transpose_a, char transpose_b, char offset_kind, int64_t m,
                                int64_t n, int64_t k, float alpha, const uint8_t *a, int64_t lda,
                                uint8_t a_offset, const int8_t *b, int64_t ldb, int8_t b_offset,
                                float beta, int32_t *c, int64_t ldc, const int32_t *c_offsets) {
    const matrix left = {a, KILNN_U8, transpose_a, lda, &a_offset},
                 right = {b, KILNN_S8, transpose_b, ldb, b_offset ? &b_offset : NULL},
                 result = {c, KILNN_S32, 'N', ldc, NULL};
    return run_integer_gemm(
        (gemm){"gemm_u8s8s32", m, n, k, alpha, beta, {left, right, result}, NULL}, offset_kind,
        c_offsets);
}

kilnn_status kilnn_gemm_s8s8s32(char transpose_a, char transpose_b, char offset_kind, int64_t m,
                                int64_t n, int64_t k, float alpha, const int8_t *a, int64_t lda,
                                int8_t a_offset, const int8_t *b, int64_t ldb, int8_t b_offset,
                                float beta, int32_t *c, int64_t ldc, const int32_t *c_offsets) {
    const matrix left = {a, KILNN_S8, transpose_a, lda, &a_offset},
                 right = {b, KILNN_S8, transpose_b, ldb, b_offset ? &b_offset : NULL},
                 result = {c, KILNN_S32, 'N', ldc, NULL};
    return run_integer_gemm(
        (gemm){"gemm_s8s8s32", m, n, k, alpha, beta, {left, right, result}, NULL}, offset_kind,
        c_offsets);
}
