// The vector layer. Kernels include this header, and the build picks the instruction set's own.
//
// `vec` holds VEC_LANES floats and `ivec` as many int32_t. Both take C's arithmetic operators, and
// a cast between them keeps the bits. Each instruction set defines:
//
//   VEC_LANES, VEC_REGISTERS
//   VEC_PARTS_ARE_FREE       whether a partial load costs no more than a whole one
//   vec_part, vec_first(n)   the first n lanes, 0 <= n <= VEC_LANES
//   vec_load_part            other lanes are 0, and their memory is never touched
//   vec_store_part
//   vec_splat
//   vec_fma(a, b, c)         a * b + c, rounded once except in the portable set
//   vec_min, vec_max(a, b)   NaN if b is; a must not be NaN
//   vec_max_nan(a, b)        NaN if either is
//   vec_sqrt, vec_round      rounding is to the nearest even integer
//   vec_ldexp(x, n)          x * 2^n, only where VEC_HAS_LDEXP is defined
//   vec_mask, vec_lt, vec_le, vec_eq, vec_select(mask, if_set, if_clear)
//   vec_not_lt, vec_both     the first is set where either is NaN; the second joins two masks
//   vec_permute(v, lanes)    lane i is v[lanes[i] mod VEC_LANES]
//   vec_sum                  of the lanes, in a fixed order
//   vec_transpose(rows)      of VEC_LANES vectors, in place
#ifndef KN_SIMD_VEC_H
#define KN_SIMD_VEC_H

#include "base/common.h"

#include <string.h>

// Kernel bodies take their tile sizes as constant arguments, and rely on these two to turn arrays
// of vectors into registers. At -O0 no branch is pruned, and forced inlining would take gigabytes.
#ifdef __OPTIMIZE__
#define KN_INLINE static inline __attribute__((always_inline))
#else
#define KN_INLINE static inline
#endif
#ifdef __clang__
#define KN_UNROLL _Pragma("clang loop unroll(full)")
#else
#define KN_UNROLL _Pragma("GCC unroll 64")
#endif

// An unrolled loop.
#define FOR_EACH(i, count) \
    KN_UNROLL              \
    for (int i = 0; i < (count); i++)

// An unrolled loop with a count that is constant only once its body is inlined. The fixed bound
// lets clang unroll it before that, which is in time to keep arrays out of memory.
#define FOR_UP_TO(i, count, most)    \
    KN_UNROLL                        \
    for (int i = 0; i < (most); i++) \
        if (i < (count))

// Hides a variable's value from the optimiser. Otherwise it works out every address of an unrolled
// body before the loop, and keeps them all on the stack.
#define KN_OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

// For a loop with a known bound, of which the compiler would otherwise make that many copies.
#define KN_NO_UNROLL _Pragma("GCC unroll 1")

#include KN_SIMD_HEADER

// For arithmetic that wraps.
typedef uint32_t uvec __attribute__((vector_size(sizeof(vec))));

// Memory need only be aligned for a float.
typedef float unaligned_vec __attribute__((vector_size(sizeof(vec)), aligned(4), may_alias));

KN_INLINE vec vec_load(const float *from) {
    return *(const unaligned_vec *)from;
}

KN_INLINE void vec_store(float *to, vec value) {
    *(unaligned_vec *)to = value;
}

// Holds a loaded value in a register. Otherwise gcc loads it again in each instruction that uses
// it.
KN_INLINE vec vec_held(vec value) {
#if defined(__x86_64__) && !defined(__clang__)
    __asm__("" : "+v"(value));
#endif
    return value;
}

// For bodies in which `partial` is a constant.
KN_INLINE vec vec_load_if(bool partial, const float *from, vec_part part) {
    return partial ? vec_load_part(from, part) : vec_load(from);
}

KN_INLINE void vec_store_if(bool partial, float *to, vec value, vec_part part) {
    if (partial)
        vec_store_part(to, value, part);
    else
        vec_store(to, value);
}

KN_INLINE vec vec_zero(void) {
    return vec_splat(0);
}

KN_INLINE vec vec_abs(vec value) {
    return (vec)((ivec)value & INT32_MAX);
}

// NaN stays NaN.
KN_INLINE vec vec_clamp(vec value, vec low, vec high) {
    return vec_min(high, vec_max(low, value));
}

KN_INLINE vec vec_from_ints(ivec value) {
    return __builtin_convertvector(value, vec);
}

// 0, 1, 2, ...
KN_INLINE ivec vec_lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ivec result;
    memcpy(&result, numbers, sizeof result);
    return result;
}

#define VEC_NEARBY_STEP (VEC_LANES >= 8 ? 4 : 2)

// Out of line, since it would otherwise be most of every loop that loads with a step.
static __attribute__((noinline, unused)) vec vec_gather(const float *from, int64_t step,
                                                        int count) {
    float lanes[VEC_LANES] = {0};
    for (int i = 0; i < count; i++)
        lanes[i] = from[i * step];
    return vec_load(lanes);
}

// Picks every step-th element out of the `step` vectors that hold them.
KN_INLINE vec vec_load_nearby(const float *from, int step, int count) {
#ifdef __SANITIZE_THREAD__ // Other threads may write the elements between, which are dropped.
    return vec_gather(from, step, count);
#endif
    ivec places = vec_lane_numbers() * step;
    vec result = vec_zero();
    int span = (count - 1) * step + 1;
    KN_UNROLL
    for (int i = 0; i < VEC_NEARBY_STEP; i++) {
        int first = i * VEC_LANES;
        if (i < step && first < span) {
            vec piece = vec_load_if(span - first < VEC_LANES, from + first,
                                    vec_first((int)kn_min(span - first, VEC_LANES)));
            result = vec_select(vec_le(vec_splat((float)first), vec_from_ints(places)),
                                vec_permute(piece, places), result);
        }
    }
    return result;
}

// The first `count` lanes, count >= 1, from or to elements `step` apart. The other lanes of a load
// hold zeros or copies. Small steps are the fast ones.
KN_INLINE vec vec_load_strided(const float *from, int64_t step, int count) {
    if (step == 1)
        return vec_load_if(count != VEC_LANES, from, vec_first(count));
    if (step == 0)
        return vec_splat(*from);
    if (step == 2)
        return vec_load_nearby(from, 2, count);
    if (step == 3 && VEC_NEARBY_STEP >= 3)
        return vec_load_nearby(from, 3, count);
    if (step == 4 && VEC_NEARBY_STEP >= 4)
        return vec_load_nearby(from, 4, count);
    return vec_gather(from, step, count);
}

KN_INLINE void vec_store_strided(float *to, int64_t step, vec value, int count) {
    if (step == 1) {
        vec_store_if(count != VEC_LANES, to, value, vec_first(count));
        return;
    }
    float lanes[VEC_LANES];
    vec_store(lanes, value);
    for (int i = 0; i < count; i++)
        to[i * step] = lanes[i];
}

// Prefetches take an integer, since they may run past the end of an array.
KN_INLINE void vec_prefetch_l1(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 3); // NOLINT(performance-no-int-to-ptr)
}

KN_INLINE void vec_prefetch_l2(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

#endif
