// A lane holds one pair of elements.
#include "kernels/half_bytes.h"

#include "simd/types.h"

typedef uint8_t vec_bytes __attribute__((vector_size(sizeof(vec))));

// How many elements at the start are not part of whole bytes.
static int64_t lone_elements(const kn_nibble_run *run) {
    return run->step == 1 ? run->first & 1 : run->count;
}

static void widen_each(uint8_t *bytes, const kn_nibble_run *run, int64_t begin, int64_t end) {
    const int sign = run->is_signed ? 8 : 0;
    KN_NO_UNROLL
    for (int64_t i = begin; i < end; i++) {
        const int64_t at = run->first + i * run->step;
        bytes[i] = (uint8_t)(((run->data[at >> 1] >> (at & 1) * 4 & 15) ^ sign) - sign);
    }
}

KN_INLINE void widen_pairs(uint8_t *to, const uint8_t *from, uint8_t sign, int count) {
    const ivec both = vec_load_bits(from, 1, count);
    const vec_bytes apart = (vec_bytes)((both | both << 4) & 0x0f0f);
    vec_store_bits(to, (ivec)((apart ^ sign) - sign), 2, count);
}

static void widen(uint8_t *bytes, const kn_nibble_run *run) {
    const int64_t lone = lone_elements(run), pairs = (run->count - lone) / 2;
    const uint8_t *from = run->data + ((run->first + lone) >> 1), sign = run->is_signed ? 8 : 0;
    int64_t i = 0;
    for (; i + VEC_LANES <= pairs; i += VEC_LANES)
        widen_pairs(bytes + lone + 2 * i, from + i, sign, VEC_LANES);
    if (i < pairs)
        widen_pairs(bytes + lone + 2 * i, from + i, sign, (int)(pairs - i));
    widen_each(bytes, run, 0, lone);
    widen_each(bytes, run, lone + 2 * pairs, run->count);
}

static void narrow_each(const kn_nibble_run *run, const uint8_t *bytes, int64_t begin,
                        int64_t end) {
    KN_NO_UNROLL
    for (int64_t i = begin; i < end; i++) {
        const int64_t at = run->first + i * run->step, shift = (at & 1) * 4;
        const int64_t value =
            run->is_signed ? kn_clamp((int8_t)bytes[i], -8, 7) : kn_min(bytes[i], 15);
        run->data[at >> 1] =
            (uint8_t)((run->data[at >> 1] & 0xf0 >> shift) | (value & 15) << shift);
    }
}

KN_INLINE void narrow_pairs(uint8_t *to, const uint8_t *from, bool is_signed, int count) {
    const vec_bytes given = (vec_bytes)vec_load_bits(from, 2, count);
    const uint8_t sign = is_signed ? 8 : 0, highest = 15 - sign,
                  last_positive = is_signed ? 127 : 255;
    const vec_bytes fits = (vec_bytes)(given + sign < 16);
    const vec_bytes limit = highest - (vec_bytes)(given > last_positive);
    const ivec apart = (ivec)((given & fits) | (limit & ~fits)) & 0x0f0f;
    vec_store_bits(to, apart | apart >> 4, 1, count);
}

static void narrow(const kn_nibble_run *run, const uint8_t *bytes) {
    const int64_t lone = lone_elements(run), pairs = (run->count - lone) / 2;
    const bool is_signed = run->is_signed;
    uint8_t *to = run->data + ((run->first + lone) >> 1);
    int64_t i = 0;
    for (; i + VEC_LANES <= pairs; i += VEC_LANES)
        narrow_pairs(to + i, bytes + lone + 2 * i, is_signed, VEC_LANES);
    if (i < pairs)
        narrow_pairs(to + i, bytes + lone + 2 * i, is_signed, (int)(pairs - i));
    narrow_each(run, bytes, 0, lone);
    narrow_each(run, bytes, lone + 2 * pairs, run->count);
}

KN_KERNELS(kn_half_bytes) = {widen, narrow};
