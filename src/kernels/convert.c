#include "kernels/convert.h"

#include "kernels/coded.h"
#include "kernels/prefetch.h"
#include "simd/pack.h"

enum {
    QUAD = 4 * VEC_LANES,
    PIECE = 512 // elements that pass through a buffer at a time
};

KN_INLINE void convert_vector(char *to, const char *from, const kn_conversion *c, int64_t at,
                              int count) {
    const vec stored = vec_load_as(c->from.type, from + at * kn_type_bytes(c->from.type), count);
    const vec value =
        vec_encode(&c->to, !kn_is_in(c->to.type, KN_FLOATS), vec_decode(&c->from, stored));
    vec_store_as(c->to.type, to + at * kn_type_bytes(c->to.type), value, count);
}

KN_INLINE void encode_quad(char *to, const char *from, const kn_conversion *c) {
    vec values[4];
    FOR_EACH (k, 4)
        values[k] =
            vec_encode(&c->to, c->to.is_scaled,
                       vec_load_as(c->from.type, from + k * VEC_LANES * kn_type_bytes(c->from.type),
                                   VEC_LANES));
    vec_store_packed(c->to.type, to, values, !c->to.is_scaled);
}

// The other side has a float type without a scale.
KN_INLINE void convert_rows(const kn_conversion *given, kilnn_type other, bool encodes,
                            bool is_scaled, kilnn_type type) {
    kn_conversion c = *given;
    c.to.type = encodes ? type : other;
    c.to.is_scaled = encodes && is_scaled;
    c.from.type = encodes ? other : type;
    c.from.is_scaled = !encodes && is_scaled;
    const int64_t rest = c.count % VEC_LANES, whole = c.count - rest;
    const uintptr_t ahead = ahead_of_tile(c.rows, c.count, encodes ? c.dst_rows : c.src_rows, type);
    for (int64_t r = 0; r < c.rows; r++) {
        char *to = kn_element_at(c.dst, c.to.type, kn_row(c.dst_rows, r));
        const char *from = kn_element_at(c.src, c.from.type, kn_row(c.src_rows, r));
        int64_t i = 0;
        for (; VEC_PACKS_BYTES && encodes && kn_is_in(type, KN_BYTES) && i + QUAD <= whole;
             i += QUAD) {
            fetch_ahead(to + i, ahead);
            encode_quad(to + i, from + i * kn_type_bytes(other), &c);
        }
        for (; i < whole; i += VEC_LANES) {
            fetch_ahead((encodes ? to : from) + i * kn_type_bytes(type), ahead);
            convert_vector(to, from, &c, i, VEC_LANES);
        }
        if (rest)
            convert_vector(to, from, &c, whole, (int)rest);
    }
}

static void decode(const kn_conversion *c) {
    if (c->from.is_scaled)
        WITH_TYPE(c->from.type, convert_rows, c, KILNN_F32, false, true);
    else
        WITH_TYPE(c->from.type, convert_rows, c, KILNN_F32, false, false);
}

static void encode(const kn_conversion *c) {
    if (c->to.is_scaled)
        WITH_TYPE(c->to.type, convert_rows, c, KILNN_F32, true, true);
    else if (c->to.type == KILNN_BF16 && kn_convert_bf16())
        kn_convert_bf16()->convert(c);
    else
        WITH_TYPE(c->to.type, convert_rows, c, KILNN_F32, true, false);
}

#define EACH(to, value)                 \
    for (int64_t i = 0; i < count; i++) \
    ((to *)dst)[i] = (to)(value)

static void widen_to_s64(int64_t *restrict dst, const void *restrict src, kilnn_type type,
                         int64_t count) {
    if (type == KILNN_S64)
        EACH(int64_t, ((const int64_t *)src)[i]);
    else if (type == KILNN_S32)
        EACH(int64_t, ((const int32_t *)src)[i]);
    else if (type == KILNN_S16)
        EACH(int64_t, ((const int16_t *)src)[i]);
    else if (type == KILNN_S8)
        EACH(int64_t, ((const int8_t *)src)[i]); // NOLINT(bugprone-signed-char-misuse,cert-str34-c)
    else if (type == KILNN_U8)
        EACH(int64_t, ((const uint8_t *)src)[i]);
    else
        EACH(int64_t, ((const uint8_t *)src)[i] != 0);
}

static void narrow_from_s64(void *restrict dst, kilnn_type type, const int64_t *restrict src,
                            int64_t count) {
    if (type == KILNN_S64)
        EACH(int64_t, src[i]);
    else if (type == KILNN_S32)
        EACH(int32_t, kn_clamp(src[i], INT32_MIN, INT32_MAX));
    else if (type == KILNN_S16)
        EACH(int16_t, kn_clamp(src[i], INT16_MIN, INT16_MAX));
    else if (type == KILNN_S8)
        EACH(int8_t, kn_clamp(src[i], INT8_MIN, INT8_MAX));
    else if (type == KILNN_U8)
        EACH(uint8_t, kn_clamp(src[i], 0, UINT8_MAX));
    else
        EACH(uint8_t, src[i] != 0);
}

static void convert_integers(void *dst, const void *src, const kn_conversion *c, int64_t count) {
    int64_t values[PIECE];
    const int64_t shift = (int64_t)c->to.zero_point - (int64_t)c->from.zero_point;
    widen_to_s64(values, src, c->from.type, count);
    for (int64_t i = 0; shift && i < count; i++)
        if (__builtin_add_overflow(values[i], shift, &values[i]))
            values[i] = shift > 0 ? INT64_MAX : INT64_MIN;
    narrow_from_s64(dst, c->to.type, values, count);
}

static bool has_vectors(kilnn_type type) {
    return type != KILNN_S64 && type != KILNN_BOOL;
}

static void load_piece(float *restrict dst, const void *restrict src, kn_coding from,
                       int64_t count) {
    kn_conversion c = {.rows = 1, .count = count, .dst = dst, .src = src, .from = from};
    if (!has_vectors(from.type)) {
        if (from.type == KILNN_S64)
            EACH(float, ((const int64_t *)src)[i]);
        else
            EACH(float, ((const uint8_t *)src)[i] != 0);
        c.src = dst;
        c.from.type = KILNN_F32;
    }
    decode(&c);
}

static int64_t saturated(float whole) {
    return whole >= 0x1p63F   ? INT64_MAX
           : whole > -0x1p63F ? (int64_t)whole
           : whole < 0        ? INT64_MIN
                              : 0;
}

// `src` is padded to whole vectors, and may be changed.
static void store_piece(void *restrict dst, float *restrict src, kn_coding to, int64_t count) {
    if (has_vectors(to.type)) {
        encode(&(kn_conversion){.rows = 1, .count = count, .dst = dst, .src = src, .to = to});
        return;
    }
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        const vec value = vec_load_words(src + i, (int)kn_min(count - i, VEC_LANES));
        vec_store(src + i, vec_encode(&to, to.type == KILNN_S64, value));
    }
    if (to.type == KILNN_S64)
        EACH(int64_t, saturated(src[i]));
    else
        EACH(uint8_t, src[i] != 0);
}

static bool keeps_integers(const kn_coding *coding) {
    return !kn_is_in(coding->type, KN_FLOATS) && coding->scale == 1 &&
           __builtin_fabsf(coding->zero_point) <= 0x1p31F &&
           coding->zero_point == (float)(int64_t)coding->zero_point;
}

static void convert_in_pieces(const kn_conversion *c) {
    const bool is_exact = keeps_integers(&c->from) && keeps_integers(&c->to) &&
                          (kn_type_bytes(c->from.type) >= 4 || kn_type_bytes(c->to.type) >= 8);
    for (int64_t r = 0; r < c->rows; r++) {
        for (int64_t i = 0; i < c->count; i += PIECE) {
            const int64_t count = kn_min(PIECE, c->count - i);
            void *dst = kn_element_at(c->dst, c->to.type, kn_row(c->dst_rows, r) + i);
            const void *src = kn_element_at(c->src, c->from.type, kn_row(c->src_rows, r) + i);
            _Alignas(KN_CACHE_LINE) float values[PIECE];
            if (is_exact) {
                convert_integers(dst, src, c, count);
                continue;
            }
            load_piece(values, src, c->from, count);
            store_piece(dst, values, c->to, count);
        }
    }
}

// The results need no rounding. Two bytes share a lane, and then so do their bf16.
static void bytes_to_bf16(const kn_conversion *c, uint8_t flip, int shift) {
    const int64_t count = c->count;
    for (int64_t r = 0; r < c->rows; r++) {
        uint16_t *dst = (uint16_t *)c->dst + kn_row(c->dst_rows, r);
        const uint8_t *src = (const uint8_t *)c->src + kn_row(c->src_rows, r);
        int64_t i = 0;
        for (; i + 2 * VEC_LANES <= count; i += 2 * VEC_LANES) {
            const ivec two = vec_load_bits(src + i, 2, VEC_LANES) ^ flip * 0x101;
            const uvec even = (uvec)vec_from_ints((two & 0xff) + shift),
                       odd = (uvec)vec_from_ints((two >> 8) + shift);
            vec_store_words(dst + i, (vec)(even >> 16 | odd), VEC_LANES);
        }
        for (; i < count; i += VEC_LANES) {
            const int lanes = (int)kn_min(count - i, VEC_LANES);
            const vec values = vec_from_ints((vec_load_bits(src + i, 1, lanes) ^ flip) + shift);
            vec_store_bits(dst + i, (ivec)values >> 16, 2, lanes);
        }
    }
}

// Bytes plus a whole number. With `flip` they are unsigned, and then take `shift`.
KN_INLINE void shift_bytes(const kn_conversion *c, uint8_t flip, int shift, kilnn_type to) {
    const int64_t count = c->count;
    const int least = c->to.type == KILNN_S8 ? -128 : 0;
    const uint8_t low = (uint8_t)kn_clamp(least - shift, 0, 255),
                  high = (uint8_t)kn_clamp(least + 255 - shift, 0, 255);
    for (int64_t r = 0; r < c->rows; r++) {
        void *dst = kn_element_at(c->dst, to, kn_row(c->dst_rows, r));
        const uint8_t *src = (const uint8_t *)c->src + kn_row(c->src_rows, r);
        for (int64_t i = 0; i < count; i++) {
            const uint8_t x = src[i] ^ flip, floored = x < low ? low : x;
            if (to == KILNN_S16)
                ((int16_t *)dst)[i] = (int16_t)(x + shift);
            else
                ((uint8_t *)dst)[i] = (uint8_t)((floored > high ? high : floored) + shift);
        }
    }
}

// To bytes, or to a type that holds all their values.
static bool try_shift(const kn_conversion *c) {
    const kilnn_type from = c->from.type, to = c->to.type;
    if (!kn_is_in(from, KN_BYTES) || !keeps_integers(&c->from) ||
        (to == KILNN_BF16 ? c->to.is_scaled : !keeps_integers(&c->to)))
        return false;
    const uint8_t flip = from == KILNN_S8 ? 128 : 0;
    const float shift = c->to.zero_point - c->from.zero_point - (float)flip;
    if (to == KILNN_S16 && __builtin_fabsf(shift) <= 512)
        shift_bytes(c, flip, (int)shift, KILNN_S16);
    else if (to == KILNN_BF16 && shift >= -256 && shift <= 1)
        bytes_to_bf16(c, flip, (int)shift);
    else if (kn_is_in(to, KN_BYTES) && __builtin_fabsf(shift + (to == KILNN_S8 ? 128.0F : 0)) < 256)
        shift_bytes(c, flip, (int)shift, KILNN_U8);
    else
        return false;
    return true;
}

// From bf16 to bytes in one pass.
static bool try_bf16(const kn_conversion *c) {
    if (VEC_IS_PORTABLE || c->from.type != KILNN_BF16 || c->from.is_scaled ||
        !kn_is_in(c->to.type, KN_BYTES))
        return false;
    if (c->to.type == KILNN_S8 && !c->to.is_scaled)
        convert_rows(c, KILNN_BF16, true, false, KILNN_S8);
    else if (c->to.type == KILNN_S8)
        convert_rows(c, KILNN_BF16, true, true, KILNN_S8);
    else
        convert_rows(c, KILNN_BF16, true, true, KILNN_U8);
    return true;
}

static bool is_plain_f32(const kn_coding *coding) {
    return coding->type == KILNN_F32 && !coding->is_scaled;
}

static void convert(const kn_conversion *given) {
    kn_conversion c = *given;
    if (!c.dst_rows.offsets && !c.src_rows.offsets && c.dst_rows.step == c.count &&
        c.src_rows.step == c.count) {
        c.count *= c.rows;
        c.rows = 1;
    }
    if (is_plain_f32(&c.to) && has_vectors(c.from.type))
        decode(&c);
    else if (is_plain_f32(&c.from) && has_vectors(c.to.type))
        encode(&c);
    else if (!try_shift(&c) && !try_bf16(&c))
        convert_in_pieces(&c);
}

KN_KERNELS(kn_convert) = {convert};
