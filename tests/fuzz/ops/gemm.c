// The products in the manner of BLAS, against plain loops.
#include "ops/problems.h"

#include <math.h>

typedef struct matrix {
    kilnn_tensor tensor; // after any transposition
    int64_t leading;
    char letter;
} matrix;

static matrix draw_matrix(kilnn_type type, int64_t rows, int64_t columns, bool may_transpose) {
    const int choice = may_transpose ? below(6) : 0;
    const bool is_transposed = choice >= 2;
    matrix m = {.letter = "NnTtCc"[choice]};
    if (flawed())
        m.letter = (char)below(256);
    m.leading = plus(kn_max(is_transposed ? rows : columns, 1), integer(0, 3));
    m.tensor = kilnn_strided(NULL, type, KILNN_LIST(rows, columns),
                             is_transposed ? KILNN_LIST(1, m.leading) : KILNN_LIST(m.leading, 1));
    return m;
}

typedef struct product {
    matrix a, b, c;
    kilnn_tensor offsets;
    int64_t m, n, k;
    float alpha, beta;
    int8_t a_offset, b_offset;
    char offset_kind;
} product;

static kilnn_status multiply(const product *p) {
    const matrix *a = &p->a, *b = &p->b, *c = &p->c;
    if (a->tensor.type == KILNN_F32)
        return kilnn_sgemm(a->letter, b->letter, p->m, p->n, p->k, p->alpha, a->tensor.data,
                           a->leading, b->tensor.data, b->leading, p->beta, c->tensor.data,
                           c->leading);
    if (a->tensor.type == KILNN_U8)
        return kilnn_gemm_u8s8s32(a->letter, b->letter, p->offset_kind, p->m, p->n, p->k, p->alpha,
                                  a->tensor.data, a->leading, (uint8_t)p->a_offset, b->tensor.data,
                                  b->leading, p->b_offset, p->beta, c->tensor.data, c->leading,
                                  p->offsets.data);
    return kilnn_gemm_s8s8s32(a->letter, b->letter, p->offset_kind, p->m, p->n, p->k, p->alpha,
                              a->tensor.data, a->leading, p->a_offset, b->tensor.data, b->leading,
                              p->b_offset, p->beta, c->tensor.data, c->leading, p->offsets.data);
}

static void check_one_sum(const product *p, elements before, elements after) {
    const int64_t at = below(256) * 257 % before.count, row = at / p->n, column = at % p->n;
    const elements a = read_elements(&p->a.tensor), b = read_elements(&p->b.tensor);
    double sum = 0;
    for (int64_t i = 0; i < p->k; i++)
        sum += (value_of(a, row * p->k + i) - p->a_offset) *
               (value_of(b, i * p->n + column) - p->b_offset);
    sum = p->alpha * sum + p->beta * value_of(before, at);
    if (p->offsets.data)
        sum += value_of(read_elements(&p->offsets), p->offset_kind == 'C'   ? row
                                                    : p->offset_kind == 'R' ? column
                                                                            : 0);
    REQUIRE(fabs(sum - value_of(after, at)) <= (a.type == KILNN_F32 ? 1e-2 : 1) + 1e-5 * fabs(sum),
            "gemm gives %g for %g", value_of(after, at), sum);
}

static product draw_product(void) {
    product p = {0};
    scale_budget(64);
    const kilnn_type type = one_in(2) ? KILNN_F32 : one_in(2) ? KILNN_U8 : KILNN_S8;
    kilnn_list sizes = draw_shape(3);
    if (flawed())
        sizes.values[below(3)] = -1;
    p.m = sizes.values[0], p.n = sizes.values[1], p.k = sizes.values[2];
    p.a = draw_matrix(type, p.m, p.k, true);
    p.b = draw_matrix(type == KILNN_F32 ? type : KILNN_S8, p.k, p.n, true);
    p.c = draw_matrix(type == KILNN_F32 ? type : KILNN_S32, p.m, p.n, false);
    p.alpha = real(one_in(8) ? 0 : 1);
    p.beta = real(0);
    if (type != KILNN_F32) {
        p.a_offset = (int8_t)integer(0, 9);
        p.b_offset = (int8_t)integer(-4, 4);
        p.offset_kind = "FCRx"[flawed() ? 3 : below(3)];
        const int64_t count = p.offset_kind == 'C' ? p.m : p.offset_kind == 'R' ? p.n : 1;
        p.offsets = kilnn_dense(NULL, one_in(2) ? KILNN_S32 : KILNN_NO_TYPE, KILNN_LIST(count));
    }
    return p;
}

void try_gemm(void) {
    product p = draw_product();
    const operand any = {0};

    if (!give_memory(&p.a.tensor, &any) || !give_memory(&p.b.tensor, &any) ||
        (p.offsets.type && !give_memory(&p.offsets, &any)) || !give_memory(&p.c.tensor, &any)) {
        // A sound problem would be given its scratch space before c is found to be null.
        const kilnn_tensor *all[] = {&p.a.tensor, &p.b.tensor, &p.c.tensor};
        for (int i = 0; i < KN_COUNT_OF(all); i++)
            if (!accepted(kilnn_tensor_bytes(all[i], &(size_t){0})))
                REQUIRE(!accepted(multiply(&p)) || p.m == 0 || p.n == 0, "gemm takes a null c");
        return;
    }
    const elements before = read_elements(&p.c.tensor);
    if (!accepted(multiply(&p)))
        require_same_bits("c before and after a refusal", before, read_elements(&p.c.tensor));
    else if (before.count > 0 && !has_flaws() && !problem.has_wild_values)
        check_one_sum(&p, before, read_elements(&p.c.tensor));
}
