// The parts of attention that take bf16 as it lies.
#include "kernels/attention.h"
#include "simd/types.h"

#ifdef VEC_HAS_BF16
enum {
    KEYS_AHEAD = 32,
    CHAINS = 4,
    ROWS = 4,
    VECTORS = 4
};

// A square of words is transposed in registers, so that no sum has to cross lanes.
KN_INLINE void score_square(const kn_row_scoring *s, float scale, int64_t key, int keys,
                            int64_t at) {
    const int words = (int)kn_min(s->depth - at, VEC_LANES);
    const char *row = (const char *)s->key + key * s->key_pitch + 4 * at;
    uintptr_t value = (uintptr_t)s->value + (uintptr_t)(key * s->value_pitch + 4 * at);
    vec square[VEC_LANES];
    FOR_EACH (i, VEC_LANES) {
        square[i] = vec_load_words(row, words);
        vec_prefetch_l2((uintptr_t)row + (uintptr_t)(KEYS_AHEAD * s->key_pitch));
        vec_prefetch_l2(value);
        row += i + 1 < keys ? s->key_pitch : 0;
        value += (uintptr_t)s->value_pitch;
        KN_OPAQUE(value);
    }
    vec_transpose(square);
    for (int64_t r = 0; r < s->queries; r++) {
        const float *query = s->query + r * s->query_pitch + at;
        float *scores = s->scores + r * s->score_pitch + key;
        vec sums[CHAINS] = {0};
        FOR_EACH (i, VEC_LANES)
            sums[i % CHAINS] =
                vec_add_bf16_pairs(sums[i % CHAINS], square[i], vec_splat_word(query + i));
        vec_store(scores, vec_fma((sums[0] + sums[1]) + (sums[2] + sums[3]), vec_splat(scale),
                                  vec_load(scores)));
    }
}

// For one query, a single transposition after the products is less work.
static void score_one_query(const kn_row_scoring *s, float scale, int64_t key) {
    vec sums[VEC_LANES] = {0};
    for (int64_t at = 0; at < s->depth; at += VEC_LANES) {
        const int words = (int)kn_min(s->depth - at, VEC_LANES);
        const vec query = vec_load(s->query + at);
        const char *row = (const char *)s->key + key * s->key_pitch + 4 * at;
        uintptr_t value = (uintptr_t)s->value + (uintptr_t)(key * s->value_pitch + 4 * at);
        FOR_EACH (i, VEC_LANES) {
            sums[i] = vec_add_bf16_pairs(sums[i], vec_load_words(row, words), query);
            vec_prefetch_l2(value);
            row += s->key_pitch;
            value += (uintptr_t)s->value_pitch;
            KN_OPAQUE(row);
            KN_OPAQUE(value);
        }
    }
    vec_transpose(sums);
    FOR_EACH (i, VEC_LANES - 1)
        sums[i] = sums[2 * i % VEC_LANES] + sums[(2 * i + 1) % VEC_LANES];
    vec_store(s->scores + key,
              vec_fma(sums[VEC_LANES - 2], vec_splat(scale), vec_load(s->scores + key)));
}

static void score_rows(const kn_row_scoring *scoring, float scale) {
    const kn_row_scoring s = *scoring;
    for (int64_t key = 0; key < s.keys; key += VEC_LANES) {
        if (s.queries == 1 && key + VEC_LANES <= s.keys) {
            score_one_query(&s, scale, key);
            continue;
        }
        for (int64_t at = 0; at < s.depth; at += VEC_LANES) {
            if (key + VEC_LANES <= s.keys)
                score_square(&s, scale, key, VEC_LANES, at);
            else
                score_square(&s, scale, key, (int)(s.keys - key), at);
        }
    }
}

static void finish_scores(float *scores, int64_t rows, int64_t pitch, float scale,
                          const kn_finish *mask) {
    const float *addend = mask->addend, *biases = mask->bias;
    for (int64_t row = 0; row < rows; row++) {
        const vec bias = vec_splat(biases ? biases[row] : 0);
        for (int64_t at = row * pitch; at < (row + 1) * pitch; at += VEC_LANES)
            vec_store(scores + at, vec_fma(vec_load(scores + at), vec_splat(scale),
                                           addend ? vec_load(addend + at) : bias));
    }
}

// Rows and vectors past the end repeat the last one, and are not stored.
KN_INLINE void add_tile(const kn_product *p, int64_t row, int rows, int64_t column) {
    const float *a[ROWS];
    int64_t at[VECTORS];
    int lanes[VECTORS];
    vec sums[ROWS][VECTORS] = {0};
    FOR_UP_TO (r, rows, ROWS)
        a[r] = p->a + kn_min(row + r, p->rows - 1) * p->a_rows.step;
    FOR_EACH (v, VECTORS) {
        at[v] = kn_min(column + v * VEC_LANES, p->columns - 1);
        lanes[v] = (int)kn_min(p->columns - at[v], VEC_LANES);
    }
    for (int64_t t = 0; t < p->segments->count; t++) {
        const uint16_t *b = (const uint16_t *)p->b_data + t * p->b_step;
        FOR_EACH (v, VECTORS) {
            const vec terms = vec_load_as(KILNN_BF16, b + at[v], lanes[v]);
            FOR_UP_TO (r, rows, ROWS)
                sums[r][v] = vec_fma(terms, vec_splat(a[r][t]), sums[r][v]);
        }
    }
    FOR_UP_TO (r, rows, ROWS) {
        FOR_EACH (v, VECTORS) {
            if (row + r >= p->rows || column + v * VEC_LANES >= p->columns)
                continue;
            float *c = p->c + (row + r) * p->c_rows.step + at[v];
            vec_store(c, vec_load(c) + sums[r][v]);
        }
    }
}

static void add_products(const kn_product *p) {
    for (int64_t column = 0; column < p->columns; column += VECTORS * VEC_LANES) {
        for (int64_t row = 0; row < p->rows; row += ROWS) {
            if (row + 1 == p->rows)
                add_tile(p, row, 1, column);
            else
                add_tile(p, row, ROWS, column);
        }
    }
}

KN_KERNELS(kn_attention_bf16) = {score_rows, finish_scores, add_products};
#endif
