#include "kernels/expand.h"

#include "simd/types.h"

enum {
    VECTORS = 4,
    PANEL_COLUMNS = VECTORS * VEC_LANES,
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
    CENTRED_NIBBLES // their one zero point is part of the table
} kind;

// Constants where a body is inlined. With no rows, the weights are stored and not multiplied.
typedef struct form {
    kind kind;
    int rows, vectors;
} form;

// A pass down some columns of a block.
typedef struct pass {
    const char *data;
    int64_t row_bytes, ahead_bytes;
    int lanes;
    vec table, scales[VECTORS], zero_points[VECTORS];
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
        if (f.kind >= S8)
            weights =
                (f.kind == CENTRED_NIBBLES ? weights : weights - p->zero_points[v]) * p->scales[v];
        if (f.rows == 0)
            vec_store(p->dst + term * PANEL_COLUMNS + v * VEC_LANES, weights);
        FOR_UP_TO (r, f.rows, MOST_ROWS)
            p->sums[r][v] = vec_fma(a[r], weights, p->sums[r][v]);
    }
}

KN_INLINE void prefetch_ahead(const pass *p, const char *row, form f) {
    KN_UNROLL
    for (int64_t at = 0; at < f.vectors * VEC_LANES * bytes_of(f.kind); at += KN_CACHE_LINE)
        vec_prefetch_l2((uintptr_t)row + (uintptr_t)(p->ahead_bytes + at));
}

KN_INLINE void use_rows(pass *p, int64_t term, int64_t end, form f) {
    KN_NO_UNROLL
    for (; term < end; term++) {
        const char *row = p->data + term * p->row_bytes;
        vec numbers[VECTORS];
        FOR_UP_TO (v, f.vectors, VECTORS)
            numbers[v] = vec_load_as(type_of(f.kind), row + v * VEC_LANES * bytes_of(f.kind),
                                     f.vectors == 1 ? p->lanes : VEC_LANES);
        prefetch_ahead(p, row, f);
        use_term(p, term, numbers, f);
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
        if (f.rows == 1 && VEC_LANES > 4 && word_end == term + KN_NIBBLES_IN_WORD) {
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

KN_INLINE void start_group(pass *p, const kn_narrow_block *b, int64_t group, int64_t column,
                           form f) {
    const int64_t scales = group * b->scales_step + column,
                  zero_points = group * b->zero_points_step + column;
    FOR_UP_TO (v, f.vectors, VECTORS) {
        p->scales[v] = b->scales ? vec_load(b->scales + scales + v * VEC_LANES) : vec_splat(1);
        p->zero_points[v] = b->zero_points ? vec_load(b->zero_points + zero_points + v * VEC_LANES)
                                           : vec_splat(b->zero_point);
        // Without a table, s4 is read as u4 with its top bit flipped, which adds 8.
        if (f.kind == NIBBLES && !HAS_TABLE)
            p->zero_points[v] += (float)p->flip;
    }
}

KN_INLINE void prefetch_list(const struct kn_next_list *next, uintptr_t group, uintptr_t column) {
    const uintptr_t first = next->address + group * next->row_bytes + column * next->column_bytes;
    KN_NO_UNROLL
    for (uintptr_t at = 0; at < PANEL_COLUMNS * next->column_bytes; at += KN_CACHE_LINE)
        vec_prefetch_l2(first + at);
}

KN_INLINE void go_down(pass *p, const kn_narrow_block *b, int64_t column, form f) {
    const int64_t terms = b->terms;
    p->row_bytes = b->row_bytes;
    p->ahead_bytes = b->ahead_bytes;
    p->flip = b->type == KILNN_S4 ? 8 : 0;
    p->table = vec_from_ints((vec_lane_numbers() ^ (int32_t)p->flip) - (int32_t)p->flip) -
               (f.kind == CENTRED_NIBBLES ? b->zero_point : 0);
    int64_t end = f.kind >= S8 ? b->first_group_terms : terms;
    for (int64_t term = 0, group = 0; term < terms; term = end, end += b->group_terms, group++) {
        end = kn_min(end, terms);
        if (f.kind >= S8)
            start_group(p, b, group, column, f);
        FOR_EACH (i, 2)
            if (f.kind >= S8 && f.rows > 0)
                prefetch_list(&b->next[i], (uintptr_t)group, (uintptr_t)column);
        if (f.kind >= NIBBLES)
            use_words(p, term, end, f);
        else
            use_rows(p, term, end, f);
    }
}

KN_INLINE void expand_as(float *dst, const kn_narrow_block *b, kind k) {
    pass p;
    p.data = b->data;
    p.dst = dst;
    if (b->columns == PANEL_COLUMNS) {
        go_down(&p, b, 0, (form){k, 0, VECTORS});
        return;
    }
    KN_NO_UNROLL
    for (int64_t column = 0; column < b->columns; column += VEC_LANES) {
        p.data = (const char *)b->data + column * bytes_of(k);
        p.dst = dst + column;
        p.lanes = (int)kn_min(b->columns - column, VEC_LANES);
        go_down(&p, b, column, (form){k, 0, 1});
    }
}

// A tile may be taller than the rows that are left, and then repeats the last.
KN_INLINE void multiply_tile(const kn_product *product, const kn_narrow_block *b, int64_t row,
                             int64_t column, form f) {
    const float *partial = product->partial;
    int64_t sums_at[MOST_ROWS];
    pass p;
    p.data = (const char *)b->data + (int64_t)((uint64_t)column / PANEL_COLUMNS) * b->panel_bytes;
    FOR_UP_TO (r, f.rows, MOST_ROWS) {
        const int64_t own = kn_min(row + r, product->rows - 1);
        p.a[r] = product->a + own * product->a_rows.step;
        sums_at[r] = own * product->partial_step + column;
        FOR_EACH (v, VECTORS)
            p.sums[r][v] = partial ? vec_load(partial + sums_at[r] + v * VEC_LANES) : vec_zero();
    }
    go_down(&p, b, column, f);
    FOR_UP_TO (r, f.rows, MOST_ROWS)
        FOR_EACH (v, VECTORS)
            vec_store(product->c + sums_at[r] + v * VEC_LANES, p.sums[r][v]);
}

// The portable set's code is kept small.
KN_INLINE void multiply_as(const kn_product *p, const kn_narrow_block *b, kind k) {
    for (int64_t column = 0; column < b->columns; column += PANEL_COLUMNS) {
        int64_t row = 0;
        for (; MOST_ROWS > 2 && row + 2 < p->rows; row += MOST_ROWS)
            multiply_tile(p, b, row, column, (form){k, MOST_ROWS, VECTORS});
        for (; VEC_LANES * VEC_REGISTERS > 64 && row + 1 < p->rows; row += 2)
            multiply_tile(p, b, row, column, (form){k, 2, VECTORS});
        for (; row < p->rows; row++)
            multiply_tile(p, b, row, column, (form){k, 1, VECTORS});
    }
}

static kind kind_of(const kn_narrow_block *b) {
    if (kn_is_in(b->type, KN_NIBBLES))
        return HAS_TABLE && !b->zero_points ? CENTRED_NIBBLES : NIBBLES;
    if (b->type == KILNN_S8)
        return b->scales || b->zero_points || b->zero_point != 0 ? S8 : BARE_S8;
    return b->type == KILNN_U8 ? U8 : b->type == KILNN_F16 ? F16 : BF16;
}

#define FOR_KINDS(X) X(BF16) X(F16) X(BARE_S8) X(S8) X(U8) X(NIBBLES) X(CENTRED_NIBBLES)
#define DEFINE_KIND(k)                                                        \
    static void expand_##k(float *dst, const kn_narrow_block *b) {            \
        if ((k) != CENTRED_NIBBLES || HAS_TABLE)                              \
            expand_as(dst, b, k);                                             \
    }                                                                         \
    static void multiply_##k(const kn_product *p, const kn_narrow_block *b) { \
        if ((k) != CENTRED_NIBBLES || HAS_TABLE)                              \
            multiply_as(p, b, k);                                             \
    }
#define NAME_KIND(k) {expand_##k, multiply_##k},

FOR_KINDS(DEFINE_KIND)
static const struct {
    void (*expand)(float *, const kn_narrow_block *);
    void (*multiply)(const kn_product *, const kn_narrow_block *);
} by_kind[] = {FOR_KINDS(NAME_KIND)};

static void expand(float *dst, const kn_narrow_block *block) {
    by_kind[kind_of(block)].expand(dst, block);
}

static void multiply(const kn_product *product, const kn_narrow_block *block) {
    by_kind[kind_of(block)].multiply(product, block);
}

KN_KERNELS(kn_expand) = {PANEL_COLUMNS, VEC_LANES *VEC_REGISTERS > 64 ? 2 * MOST_ROWS : 1, expand,
                         multiply};
