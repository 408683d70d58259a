// What the portable and NEON sets share: all that the compiler's own vectors express as well as
// intrinsics would. See vec.h for what each name means.
#ifndef KN_SIMD_FOUR_LANES_H
#define KN_SIMD_FOUR_LANES_H

#define VEC_LANES 4
#define VEC_PARTS_ARE_FREE 0

typedef float vec __attribute__((vector_size(16)));
typedef int32_t ivec __attribute__((vector_size(16)));
typedef int vec_part;
typedef ivec vec_mask;

KN_INLINE vec_part vec_first(int count) {
    return count;
}

// Words of narrow elements may lie anywhere.
typedef float unaligned_float __attribute__((aligned(1), may_alias));

PART_FUNCTION vec vec_load_part(const float *address, vec_part part) {
    const unaligned_float *from = address;
    return (vec){part > 0 ? from[0] : 0, part > 1 ? from[1] : 0, part > 2 ? from[2] : 0,
                 part > 3 ? from[3] : 0};
}

PART_FUNCTION void vec_store_part(float *address, vec value, vec_part part) {
    unaligned_float *to = address;
    KN_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        if (i < part)
            to[i] = value[i];
}

KN_INLINE vec vec_splat(float value) {
    return (vec){value, value, value, value};
}
KN_INLINE vec_mask vec_lt(vec a, vec b) {
    return a < b;
}
KN_INLINE vec_mask vec_le(vec a, vec b) {
    return a <= b;
}
KN_INLINE vec_mask vec_eq(vec a, vec b) {
    return a == b;
}
KN_INLINE vec_mask vec_not_lt(vec a, vec b) {
    return ~(a < b);
}
KN_INLINE vec_mask vec_both(vec_mask a, vec_mask b) {
    return a & b;
}
KN_INLINE vec vec_select(vec_mask mask, vec if_set, vec if_clear) {
    return (vec)((mask & (ivec)if_set) | (~mask & (ivec)if_clear));
}
KN_INLINE float vec_sum(vec value) {
    return (value[0] + value[2]) + (value[1] + value[3]);
}

KN_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    vec a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    vec low_ab = {a[0], b[0], a[1], b[1]}, high_ab = {a[2], b[2], a[3], b[3]};
    vec low_cd = {c[0], d[0], c[1], d[1]}, high_cd = {c[2], d[2], c[3], d[3]};
    rows[0] = (vec){low_ab[0], low_ab[1], low_cd[0], low_cd[1]};
    rows[1] = (vec){low_ab[2], low_ab[3], low_cd[2], low_cd[3]};
    rows[2] = (vec){high_ab[0], high_ab[1], high_cd[0], high_cd[1]};
    rows[3] = (vec){high_ab[2], high_ab[3], high_cd[2], high_cd[3]};
}

#endif
