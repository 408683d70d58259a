// A pass down a block of narrow weights, which expands them term by term. For expand.c only.
#ifndef KN_KERNELS_EXPAND_PASS_H
#define KN_KERNELS_EXPAND_PASS_H

#include "kernels/expand.h"
#include "simd/level.h"
#include "simd/types.h"

enum {
    VECTORS = 4,
    PANEL_COLUMNS = VECTORS * VEC_LANES,
    SLICE_TERMS = 8,
    MOST_ROWS = VEC_REGISTERS / 8,
    HAS_TABLE = VEC_LANES == 16 // one vector holds the values of all 4-bit elements
};

typedef enum kind {
    BF16,
    F16,
    BARE_S8, // without scales or zero points
    S8,
    U8,
    NIBBLES,
    // With a table, one multiply-add can apply both the scale and the zero point, and still round
    // as the two steps would: if the table holds the one zero point, or their product is exact.
    FUSED_NIBBLES
} kind;

// Constants where a body is inlined. With no rows, the weights are stored and not multiplied.
typedef struct form {
    kind kind;
    int rows, vectors;
} form;

typedef struct pass {
    const char *data;
    int64_t row_bytes, ahead_bytes;
    int lanes;
    vec table, in_table, scales[VECTORS], zero_points[VECTORS];
    uint32_t flip;
    const float *a[MOST_ROWS];
    vec sums[MOST_ROWS][VECTORS];
    float *dst;
} pass;

KN_INLINE kilnn_type type_of(kind k) {
    return k == BF16 ? KILNN_BF16 : k == F16 ? KILNN_F16 : k == U8 ? KILNN_U8 : KILNN_S8;
}

// What a column takes in a row.
KN_INLINE int64_t bytes_of(kind k) {
    return k >= NIBBLES ? 4 : kn_type_bytes(type_of(k));
}

KN_INLINE void use_term(pass *p, int64_t term, const vec *numbers, form f) {
    vec a[MOST_ROWS];
    FOR_UP_TO (r, f.rows, MOST_ROWS)
        a[r] = vec_splat(p->a[r][term]);
    FOR_UP_TO (v, f.vectors, VECTORS) {
        vec weights = numbers[v];
        if (f.kind == FUSED_NIBBLES)
            weights = vec_fma(weights, p->scales[v], p->zero_points[v]);
        else if (f.kind >= S8)
            weights = (weights - p->zero_points[v]) * p->scales[v];
        if (f.rows == 0)
            vec_store(p->dst + term * PANEL_COLUMNS + v * VEC_LANES, weights);
        FOR_UP_TO (r, f.rows, MOST_ROWS)
            p->sums[r][v] = vec_fma(a[r], weights, p->sums[r][v]);
    }
}

KN_INLINE void prefetch_ahead(const pass *p, const char *row, form f) {
    int64_t ahead = p->ahead_bytes;
    if (f.rows == 0)
        return;
    // Or the compiler makes a copy of each loop for either case.
    KN_OPAQUE(ahead);
    if (!ahead)
        return;
    KN_UNROLL
    for (int64_t at = 0; at < f.vectors * VEC_LANES * bytes_of(f.kind); at += KN_CACHE_LINE)
        vec_prefetch_l2((uintptr_t)row + (uintptr_t)(ahead + at));
}

// bf16 is cheapest to widen in pairs, which gives a vector of even columns and one of odd columns.
KN_INLINE bool splits_columns(form f) {
    return f.kind == BF16 && f.rows > 0;
}

KN_INLINE vec load_numbers(const pass *p, const char *row, int v, form f) {
    if (!splits_columns(f))
        return vec_load_as(type_of(f.kind), row + v * VEC_LANES * bytes_of(f.kind),
                           f.vectors == 1 ? p->lanes : VEC_LANES);
    const uvec pairs =
        (uvec)vec_held(vec_load_words(row + (size_t)(v / 2) * sizeof(vec), VEC_LANES));
    return (vec)(v % 2 ? pairs & 0xffff0000 : pairs << 16);
}

KN_INLINE void use_row(pass *p, int64_t term, form f) {
    const char *row = p->data + term * p->row_bytes;
    vec numbers[VECTORS];
    FOR_UP_TO (v, f.vectors, VECTORS)
        numbers[v] = load_numbers(p, row, v, f);
    use_term(p, term, numbers, f);
}

KN_INLINE void use_rows(pass *p, int64_t term, int64_t end, form f) {
    // Each row of a slice then has loads of its own, whose addresses the hardware can predict.
    if (f.kind <= F16 && f.rows == 1 && !VEC_IS_PORTABLE && end == SLICE_TERMS) {
        FOR_EACH (i, SLICE_TERMS)
            use_row(p, i, f);
        return;
    }
    KN_NO_UNROLL
    for (; term < end; term++) {
        prefetch_ahead(p, p->data + term * p->row_bytes, f);
        use_row(p, term, f);
    }
}

// Uses the lowest element of each word, and shifts it out.
KN_INLINE void use_nibble(pass *p, int64_t term, uvec *words, form f) {
    vec numbers[VECTORS];
    FOR_UP_TO (v, f.vectors, VECTORS) {
        numbers[v] = HAS_TABLE ? vec_permute(p->table, (ivec)words[v])
                               : vec_from_ints((ivec)(words[v] & 15));
        words[v] >>= 4;
    }
    use_term(p, term, numbers, f);
}

KN_INLINE void use_words(pass *p, int64_t term, int64_t end, form f) {
    while (term < end) {
        const char *row = p->data + (int64_t)((uint64_t)term / KN_NIBBLES_IN_WORD) * p->row_bytes;
        const uint32_t skipped = (uint32_t)term % KN_NIBBLES_IN_WORD;
        const int64_t word_end = kn_min(term - skipped + KN_NIBBLES_IN_WORD, end);
        uvec words[VECTORS];
        FOR_UP_TO (v, f.vectors, VECTORS)
            words[v] = (uvec)vec_load_words(row + v * sizeof(vec), VEC_LANES) ^
                       (HAS_TABLE ? 0 : p->flip * 0x11111111);
        prefetch_ahead(p, row, f);
        if (f.rows == 1 && !VEC_IS_PORTABLE && word_end == term + KN_NIBBLES_IN_WORD) {
            FOR_EACH (i, KN_NIBBLES_IN_WORD)
                use_nibble(p, term + i, words, f);
            term = word_end;
            continue;
        }
        if (skipped) {
            FOR_UP_TO (v, f.vectors, VECTORS)
                words[v] >>= 4 * skipped;
        }
        KN_NO_UNROLL
        for (; term < word_end; term++)
            use_nibble(p, term, words, f);
    }
}

KN_INLINE const float *values_at(const kn_group_list *list, int64_t group, int64_t column) {
    return list->values + group * list->group_step + column * list->column_step;
}

KN_INLINE void start_group(pass *p, const kn_narrow_block *b, int64_t group, int64_t column,
                           form f) {
    const float *scales = values_at(&b->scales, group, column),
                *zero_points = values_at(&b->zero_points, group, column);
    FOR_UP_TO (v, f.vectors, VECTORS) {
        p->scales[v] = vec_load(scales + v * VEC_LANES);
        p->zero_points[v] = vec_load(zero_points + v * VEC_LANES);
        if (f.kind == FUSED_NIBBLES)
            p->zero_points[v] = (p->in_table - p->zero_points[v]) * p->scales[v];
        // Without a table, s4 is read as u4 with its top bit flipped, which adds 8.
        if (f.kind == NIBBLES && !HAS_TABLE)
            p->zero_points[v] += (float)p->flip;
    }
}

KN_INLINE void prefetch_list(const kn_group_list *list, uintptr_t group, uintptr_t column) {
    const uintptr_t size = list->next.column_bytes,
                    first = list->next.address + group * list->next.row_bytes + column * size;
    KN_NO_UNROLL
    for (uintptr_t at = 0; at < PANEL_COLUMNS * size; at += KN_CACHE_LINE)
        vec_prefetch_l2(first + at);
}

KN_INLINE void go_down(pass *p, const kn_narrow_block *b, int64_t column, form f) {
    const int64_t terms = b->terms;
    p->row_bytes = b->row_bytes;
    p->ahead_bytes = b->ahead_bytes;
    p->flip = b->type == KILNN_S4 ? 8 : 0;
    const bool is_centred = f.kind == FUSED_NIBBLES && !b->zero_points.column_step;
    p->in_table = vec_splat(is_centred ? *b->zero_points.values : 0);
    p->table =
        vec_from_ints((vec_lane_numbers() ^ (int32_t)p->flip) - (int32_t)p->flip) - p->in_table;
    int64_t end = f.kind >= S8 ? b->first_group_terms : terms;
    for (int64_t term = 0, group = 0; term < terms; term = end, end += b->group_terms, group++) {
        end = kn_min(end, terms);
        if (f.kind >= S8)
            start_group(p, b, group, column, f);
        if (f.kind >= S8 && f.rows > 0) {
            prefetch_list(&b->scales, (uintptr_t)group, (uintptr_t)column);
            prefetch_list(&b->zero_points, (uintptr_t)group, (uintptr_t)column);
        }
        if (f.kind >= NIBBLES)
            use_words(p, term, end, f);
        else
            use_rows(p, term, end, f);
    }
}

#endif
