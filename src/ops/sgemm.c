// BLAS's sgemm, as a matrix product with a tail.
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

static kilnn_status describe(const char *name, const float *data, char transpose, int64_t rows,
                             int64_t columns, int64_t pitch, kilnn_tensor *matrix) {
    if (!transpose || !strchr("NnTtCc", transpose))
        return KN_INVALID("sgemm", "transpose_%s has the code %d, but must be 'N', 'T' or 'C'",
                          name, transpose);
    const bool is_plain = transpose == 'N' || transpose == 'n';
    const int64_t length = is_plain ? columns : rows;
    if (pitch < length)
        return KN_INVALID("sgemm", "ld%s is %" PRId64 ", but a row of %s has %" PRId64 " elements",
                          name, pitch, name, length);
    *matrix = kilnn_strided(data, KILNN_F32, KILNN_LIST(rows, columns),
                            is_plain ? KILNN_LIST(pitch, 1) : KILNN_LIST(1, pitch));
    return kn_check_tensor("sgemm", name, matrix, KN_F32);
}

kilnn_status kilnn_sgemm(char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k,
                         float alpha, const float *a, int64_t lda, const float *b, int64_t ldb,
                         float beta, float *c, int64_t ldc) {
    kilnn_tensor matrices[OPERANDS];
    KN_TRY(describe("a", a, transpose_a, m, k, lda, &matrices[A]));
    KN_TRY(describe("b", b, transpose_b, k, n, ldb, &matrices[B]));
    KN_TRY(describe("c", c, 'N', m, n, ldc, &matrices[C]));
    kilnn_post post = {0};
    if (alpha == 0)
        matrices[A].shape[1] = matrices[B].shape[0] = 0;
    else if (alpha != 1 && k > 0)
        post.steps[post.count++] = kilnn_post_scale(alpha);
    post.steps[post.count++] = kilnn_post_accumulate(beta);

    kn_script *script;
    KN_TRY(kn_script_new("sgemm", OPERANDS, &script));
    kilnn_plan *plan = &script->base;
    kn_plan_add(plan, "a", &matrices[A], KN_INPUT);
    kn_plan_add(plan, "b", &matrices[B], KN_INPUT);
    kn_plan_add(plan, "c", &matrices[C], KN_OUTPUT);
    kn_script_matmul(script, kn_operand_view(plan, C), kn_operand_view(plan, A),
                     kn_operand_view(plan, B), (kn_view){0}, &post, OPERANDS);
    KN_TRY(kn_script_finish(script, &plan));
    return kn_run_once(plan);
}
