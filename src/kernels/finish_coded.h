// The end of a tile whose output need not be f32. For kernel files only.
#ifndef KN_KERNELS_FINISH_CODED_H
#define KN_KERNELS_FINISH_CODED_H

#include "kernels/coded.h"
#include "kernels/finish.h"

// What vec_add_pairs costs beside a multiply-add. Sets of four lanes have no instruction for it.
#define VEC_PAIR_CYCLES (VEC_LANES > 4 ? 1.2 : 4)

// A tile of whole vectors, of whose last only `lanes` are stored. The rest are constants.
typedef struct coded_tile {
    tile_shape shape;
    int lanes;
    // What the kernel stores besides f32. KILNN_U8 stands for both bytes, and for taking scales.
    kilnn_type narrow_type;
    bool has_integer_sums;
} coded_tile;

KN_INLINE int lanes_of(coded_tile t, int v) {
    return v == t.shape.vectors - 1 ? t.lanes : VEC_LANES;
}

KN_INLINE void apply_by_column(const float *values, bool multiplies, coded_tile t, tile_sums sums) {
    FOR_VECTORS (v, t.shape) {
        const vec value = vec_held(vec_load_words(values + v * VEC_LANES, lanes_of(t, v)));
        FOR_ROWS (r, t.shape)
            sums[r][v] = multiplies ? sums[r][v] * value : sums[r][v] + value;
    }
}

KN_INLINE void add_addend(const kn_product *p, int64_t row, int64_t column, coded_tile t,
                          kilnn_type type, tile_sums sums) {
    const int64_t bytes = kn_type_bytes(type);
    // s8 is read as u8 with its top bit flipped, which adds 128.
    const int32_t flip = p->finish.addend_coding.type == KILNN_S8 ? 0x80 : 0;
    const vec zero_point = vec_splat(p->finish.addend_coding.zero_point + (float)flip),
              scale = vec_splat(p->finish.addend_coding.scale);
    char *rows[MAX_TILE_ROWS];
    find_row_bytes((const char *)p->finish.addend_data + column * bytes, bytes, p->c_rows, row,
                   t.shape, rows);
    FOR_ROWS (r, t.shape) {
        FOR_VECTORS (v, t.shape) {
            const char *from = rows[r] + v * VEC_LANES * bytes;
            if (type == KILNN_U8)
                sums[r][v] +=
                    (vec_from_ints(vec_load_bits(from, 1, lanes_of(t, v)) ^ flip) - zero_point) *
                    scale;
            else
                sums[r][v] += vec_load_as(type, from, lanes_of(t, v));
        }
    }
}

KN_INLINE void store_vector(const kn_coding *coding, kilnn_type type, void *to, vec value,
                            int lanes) {
    if (type == KILNN_U8) {
        const vec lowest = vec_splat(coding->type == KILNN_S8 ? -128.0F : 0.0F);
        const vec stored = vec_round(value * coding->inverse) + coding->zero_point;
        vec_store_bits(to, vec_to_ints(vec_clamp(stored, lowest, lowest + 255)), 1, lanes);
        return;
    }
#ifdef KN_STORES_BF16_DIRECTLY
    if (type == KILNN_BF16) {
        vec_store_bf16_flushed(to, value, lanes);
        return;
    }
#endif
    vec_store_as(type, to, value, lanes);
}

KN_INLINE void store_coded(const kn_product *p, int64_t row, int64_t column, coded_tile t,
                           kilnn_type type, tile_sums sums) {
    const int64_t bytes = kn_type_bytes(type);
    const kn_coding coding = p->finish.coding;
    char *rows[MAX_TILE_ROWS];
    find_row_bytes((char *)p->c_data + column * bytes, bytes, p->c_rows, row, t.shape, rows);
    FOR_ROWS (r, t.shape)
        FOR_VECTORS (v, t.shape)
            store_vector(&coding, type, rows[r] + v * VEC_LANES * bytes, sums[r][v],
                         lanes_of(t, v));
}

// Otherwise clang converts the sums ahead of the branch, and spills them to keep both forms.
KN_INLINE vec not_before(vec value) {
#if defined(__x86_64__) && defined(__clang__)
    __asm__ volatile("" : "+v"(value));
#endif
    return value;
}

KN_INLINE void finish_coded_tile(const kn_product *p, int64_t row, int64_t column, coded_tile t,
                                 tile_sums sums) {
    const kn_finish *finish = &p->finish;
    const bool is_narrow = finish->coding.type != KILNN_F32 && finish->coding.type != KILNN_NO_TYPE;
    if (finish->coding.type != KILNN_NO_TYPE) {
        FOR_ROWS (r, t.shape)
            FOR_VECTORS (v, t.shape)
                sums[r][v] =
                    t.has_integer_sums ? vec_from_ints((ivec)not_before(sums[r][v])) : sums[r][v];
        if (t.narrow_type == KILNN_U8 && finish->scales)
            apply_by_column(finish->scales + column, true, t, sums);
        if (t.narrow_type == KILNN_BF16 && finish->bias && finish->is_per_row) {
            FOR_ROWS (r, t.shape)
                FOR_VECTORS (v, t.shape)
                    sums[r][v] += vec_splat(finish->bias[row + r]);
        } else if (finish->bias) {
            apply_by_column(finish->bias + column, false, t, sums);
        }
        if (finish->addend && is_narrow)
            add_addend(p, row, column, t, t.narrow_type, sums);
        else if (finish->addend)
            add_addend(p, row, column, t, KILNN_F32, sums);
        clamp_tile(finish, t.shape, sums);
    }
    if (is_narrow)
        store_coded(p, row, column, t, t.narrow_type, sums);
    else
        store_coded(p, row, column, t, KILNN_F32, sums);
}

// The same one vector at a time, for tiles that are not worth code of their own.
KN_INLINE void finish_vectors(const kn_product *p, int64_t row, int64_t column, int rows,
                              int vectors, const vec *sums, coded_tile like) {
    like.shape = (tile_shape){1, 1, false, vec_first(0)};
    for (int r = 0; r < rows; r++) {
        for (int v = 0; v < vectors; v++) {
            const int64_t at = column + v * VEC_LANES;
            tile_sums one;
            one[0][0] = sums[r * vectors + v];
            like.lanes = (int)kn_min(p->columns - at, VEC_LANES);
            finish_coded_tile(p, row + r, at, like, one);
        }
    }
}

// Defines end_tile, for a kernel whose sums fill whole vectors whatever the columns.
#define DEFINE_CODED_END(narrow_type, has_integer_sums)                                         \
    static __attribute__((noinline)) void end_slowly(const kn_product *p, int64_t row,          \
                                                     int64_t column, int rows, int vectors,     \
                                                     const vec *sums) {                         \
        finish_vectors(p, row, column, rows, vectors, sums,                                     \
                       (coded_tile){{0}, 0, narrow_type, has_integer_sums});                    \
    }                                                                                           \
    KN_INLINE void end_tile(const kn_product *p, int64_t row, int64_t column, tile_shape shape, \
                            tile_sums sums) {                                                   \
        end_coded_tile(p, row, column, (coded_tile){shape, 0, narrow_type, has_integer_sums},   \
                       sums, end_slowly);                                                       \
    }

KN_INLINE void
end_coded_tile(const kn_product *p, int64_t row, int64_t column, coded_tile t, tile_sums sums,
               void (*slowly)(const kn_product *, int64_t, int64_t, int, int, const vec *)) {
    t.lanes = (int)kn_min(p->columns - column - (t.shape.vectors - 1) * VEC_LANES, VEC_LANES);
    if (!VEC_IS_PORTABLE && (VEC_PARTS_ARE_FREE || t.lanes == VEC_LANES)) {
        t.lanes = VEC_PARTS_ARE_FREE ? t.lanes : VEC_LANES;
        finish_coded_tile(p, row, column, t, sums);
        return;
    }
    vec kept[MAX_TILE_ROWS * MAX_TILE_VECTORS];
    FOR_ROWS (r, t.shape)
        FOR_VECTORS (v, t.shape)
            kept[r * t.shape.vectors + v] = sums[r][v];
    slowly(p, row, column, t.shape.rows, t.shape.vectors, kept);
}

#endif
