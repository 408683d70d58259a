#include "kernels/expand_pass.h"

KN_INLINE void expand_as(float *dst, const kn_narrow_block *b, kind k) {
    pass p;
    p.data = b->data;
    p.dst = dst;
    if (!VEC_IS_PORTABLE && b->columns == PANEL_COLUMNS) {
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

KN_INLINE void multiply_as(const kn_product *p, const kn_narrow_block *b, kind k) {
    const bool has_pairs =
        !VEC_IS_PORTABLE && (MOST_ROWS == 2 || (k != S8 && k != U8 && k != NIBBLES));
    for (int64_t column = 0; column < b->columns; column += PANEL_COLUMNS) {
        int64_t row = 0;
        for (; MOST_ROWS > 2 && row + 1 + has_pairs < p->rows; row += MOST_ROWS)
            multiply_tile(p, b, row, column, (form){k, MOST_ROWS, VECTORS});
        for (; has_pairs && row + 1 < p->rows; row += 2)
            multiply_tile(p, b, row, column, (form){k, 2, VECTORS});
        for (; row < p->rows; row++)
            multiply_tile(p, b, row, column, (form){k, 1, VECTORS});
    }
}

static kind kind_of(const kn_narrow_block *b) {
    if (kn_is_in(b->type, KN_NIBBLES))
        return HAS_TABLE && (!b->zero_points.column_step || b->has_exact_products) ? FUSED_NIBBLES
                                                                                   : NIBBLES;
    if (b->type == KILNN_S8)
        return VEC_REGISTERS < 32 || b->scales.column_step || b->zero_points.column_step ||
                       *b->zero_points.values != 0
                   ? S8
                   : BARE_S8;
    return b->type == KILNN_U8 ? U8 : b->type == KILNN_F16 ? F16 : BF16;
}

KN_INLINE bool is_used(kind k) {
    return k == FUSED_NIBBLES ? HAS_TABLE : k != BARE_S8 || VEC_REGISTERS >= 32;
}

#define FOR_KINDS(X) X(BF16) X(F16) X(BARE_S8) X(S8) X(U8) X(NIBBLES) X(FUSED_NIBBLES)
#define DEFINE_KIND(k)                                                        \
    static void expand_##k(float *dst, const kn_narrow_block *b) {            \
        if (is_used(k))                                                       \
            expand_as(dst, b, k);                                             \
    }                                                                         \
    static void multiply_##k(const kn_product *p, const kn_narrow_block *b) { \
        if (is_used(k))                                                       \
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

// Plain rows are read a few at a time from end to end, which the hardware's prefetchers follow.
static void multiply_in_slices(kn_product p, kn_narrow_block slice, kind k) {
    for (int64_t left = slice.terms; left > 0; left -= SLICE_TERMS) {
        slice.terms = kn_min(left, SLICE_TERMS);
        by_kind[k].multiply(&p, &slice);
        if (left <= SLICE_TERMS)
            return;
        p.a += SLICE_TERMS;
        p.partial = p.c;
        slice.data = (const char *)slice.data + SLICE_TERMS * slice.row_bytes;
        for (slice.first_group_terms -= SLICE_TERMS; k >= S8 && slice.first_group_terms <= 0;
             slice.first_group_terms += slice.group_terms) {
            slice.scales.values += slice.scales.group_step;
            slice.zero_points.values += slice.zero_points.group_step;
        }
    }
}

// A row of sums to the order of splits_columns, or back.
static __attribute__((noinline)) void shuffle_sums(float *sums, int64_t count, bool splits) {
    const ivec lanes = vec_lane_numbers(), low = splits ? 2 * lanes : lanes / 2;
    const ivec high = low + (splits ? 1 : VEC_LANES / 2);
    const vec_mask takes_first =
        vec_eq(vec_from_ints(lanes & (splits ? VEC_LANES / 2 : 1)), vec_zero());
    for (int64_t i = 0; i < count; i += 2 * VEC_LANES) {
        const vec a = vec_load(sums + i), b = vec_load(sums + i + VEC_LANES);
        vec_store(sums + i, vec_select(takes_first, vec_permute(a, low), vec_permute(b, low)));
        vec_store(sums + i + VEC_LANES,
                  vec_select(takes_first, vec_permute(a, high), vec_permute(b, high)));
    }
}

static void multiply(const kn_product *p, const kn_narrow_block *block) {
    const kind k = kind_of(block);
    for (int64_t row = 0; k == BF16 && p->partial && row < p->rows; row++)
        shuffle_sums(p->c + row * p->partial_step, block->columns, true);
    if (block->columns > PANEL_COLUMNS && block->panel_bytes < block->row_bytes)
        multiply_in_slices(*p, *block, k);
    else
        by_kind[k].multiply(p, block);
    for (int64_t row = 0; k == BF16 && row < p->rows; row++)
        shuffle_sums(p->c + row * p->partial_step, block->columns, false);
}

KN_KERNELS(kn_expand) = {PANEL_COLUMNS, VEC_IS_PORTABLE ? 1 : 2 * MOST_ROWS, expand, multiply};
