// Pooling and resampling of narrow types, with vectors along the channels. Most types are loaded as
// whole words, whose elements are parted in place, and so need no shuffles.
#include "kernels/coded.h"
#include "kernels/tap_steps.h"
#include "simd/narrow.h"

enum {
    SLOTS = 4
};

typedef enum method {
    LARGEST,
    PLACE,
    AVERAGE,
    WEIGHTED
} method;

// What a body is compiled for. u8 stands for both bytes, and for LARGEST bf16 for both halves.
typedef struct body {
    method method;
    kilnn_type type;
} body;

// What a block's elements stand for.
typedef struct meaning {
    kn_tap_codings codings;
    uvec flip;                // makes integers unsigned, and for maxima puts them in order
    uvec minus_infinity;      // in each half
    float zero_point, lowest; // of flipped bytes; of dst's type
} meaning;

// A slot is one vector of one output. They all have equally many taps, and some may be the same.
typedef struct patch {
    const tap_line *line;
    const kn_taps *taps[SLOTS];
    const char *from[SLOTS];
    char *to[SLOTS];
    int64_t index_at[SLOTS];
    int words;
} patch;

// For LARGEST of halves: the highest and the lowest as signed integers, and the highest unsigned.
// For PLACE: the value and its place. For sums: one for each element of a word, but for an AVERAGE
// of bytes two to each, in 16 bits.
typedef struct partial {
    uvec parts[4];
} partial;

// Whether a lane takes a 16-bit element, and not a word.
KN_INLINE bool widens(body k) {
    return k.type == KILNN_F16 || (k.method == PLACE && k.type == KILNN_BF16);
}

KN_INLINE uvec load(body k, const char *from, int words) {
    if (widens(k))
        return (uvec)vec_load_as(k.type, from, 2 * words);
    if (VEC_LANES > 4 || words == VEC_LANES)
        return (uvec)vec_load_words(from, words);
    uvec some = {0}; // the words may not be aligned
    memcpy(&some, from, 4 * (size_t)words);
    return some;
}

KN_INLINE void store(body k, char *to, uvec value, int words) {
    if (k.type == KILNN_F16)
        vec_store_f16(to, (vec)value, 2 * words);
    else if (widens(k))
        vec_store_bits(to, (ivec)(value >> 16), 2, 2 * words);
    else if (VEC_LANES > 4 || words == VEC_LANES)
        vec_store_words(to, (vec)value, words);
    else
        memcpy(to, &value, 4 * (size_t)words);
}

KN_INLINE partial start(body k, const kn_tap_block *b, const meaning *m) {
    const uvec none = {0}, zero = (uvec)vec_splat(b->zero);
    if (k.method == LARGEST && k.type == KILNN_BF16)
        return (partial){{none + 0x80008000, m->minus_infinity}};
    if (k.method == PLACE)
        return (partial){{k.type == KILNN_S32 ? none : (uvec)vec_splat(-INFINITY), ~none}};
    return k.method == WEIGHTED ? (partial){{zero, zero, zero, zero}} : (partial){{none}};
}

KN_INLINE void take_largest(body k, const meaning *m, uvec value, int32_t place, uvec *parts) {
    const uvec places = (uvec)((ivec){0} + place);
    if (k.type == KILNN_U8) {
        parts[0] = vec_max_u8(parts[0], value ^ m->flip);
    } else if (k.type == KILNN_S32) {
        const uvec keeps = (uvec)(parts[0] > (value ^ m->flip));
        parts[0] = vec_select_bits(keeps, parts[0], value ^ m->flip);
        parts[1] = vec_select_bits(keeps, parts[1], places);
    } else if (k.method == LARGEST) {
        parts[0] = vec_max_s16(parts[0], value);
        parts[1] = vec_min_s16(parts[1], value);
        parts[2] = vec_max_u16(parts[2], value);
    } else {
        const tap_result best = take_larger(
            KN_TAP_ARGMAX, (tap_result){(vec)parts[0], (ivec)parts[1]}, (vec)value, (ivec)places);
        parts[0] = (uvec)best.value;
        parts[1] = (uvec)best.place;
    }
}

KN_INLINE vec element_of(body k, const meaning *m, uvec word, int i) {
    if (k.type == KILNN_U8)
        return vec_from_ints((ivec)((word ^ m->flip) >> 8 * i & 255)) - m->zero_point;
    return (vec)(k.type == KILNN_F16 ? word : i ? word & 0xffff0000 : word << 16);
}

KN_INLINE int elements_per_lane(body k) {
    return k.type == KILNN_U8 ? 4 : k.type == KILNN_BF16 ? 2 : 1;
}

KN_INLINE void take_term(body k, const meaning *m, uvec word, float weight, uvec *parts) {
    if (k.method == AVERAGE && k.type == KILNN_U8) {
        parts[0] += (word ^ m->flip) & 0x00ff00ff;
        parts[1] += (uvec)((vec_u16)(word ^ m->flip) >> 8);
        return;
    }
    FOR_UP_TO (i, elements_per_lane(k), 4) {
        const vec term = element_of(k, m, word, i), sum = (vec)parts[i];
        parts[i] = (uvec)(k.method == AVERAGE ? sum + term : vec_fma(term, vec_splat(weight), sum));
    }
}

// A NaN with a sign is highest unsigned, and among negative numbers the order is reversed.
KN_INLINE uvec largest_half(const meaning *m, const uvec *parts) {
    const uvec number = vec_select_bits((uvec)((vec_s16)parts[0] >> 15), parts[1], parts[0]);
    return vec_select_bits((uvec)((vec_u16)parts[2] > (vec_u16)m->minus_infinity), parts[2],
                           number);
}

KN_INLINE uvec finish_sums(body k, const meaning *m, const uvec *parts, int64_t terms,
                           float divisor) {
    uvec word = {0};
    FOR_UP_TO (i, elements_per_lane(k), 4) {
        vec sum = (vec)parts[i];
        if (k.method == AVERAGE && k.type == KILNN_U8)
            sum = vec_from_ints((ivec)(parts[i % 2] >> 16 * (i / 2) & 0xffff)) -
                  m->zero_point * (float)terms;
        if (k.method == AVERAGE)
            sum /= divisor;
        if (k.type == KILNN_U8) {
            sum = vec_round(sum * m->codings.src.scale * m->codings.dst.inverse) +
                  m->codings.dst.zero_point;
            sum = vec_clamp(sum, vec_splat(m->lowest), vec_splat(m->lowest + 255));
            word |= ((uvec)vec_to_ints(sum) & 255) << 8 * i;
        } else if (k.type == KILNN_BF16) {
            word |= i ? vec_round_to_bf16(sum) & 0xffff0000 : vec_round_to_bf16(sum) >> 16;
        } else {
            word = (uvec)sum;
        }
    }
    return word;
}

// Taps are taken last first, as take_larger needs them.
KN_INLINE void take_taps(body k, const kn_tap_block *b, const meaning *m, const patch *p, int words,
                         partial *results) {
    const kn_tap_axis *width = &b->axes[KN_TAP_WIDTH];
    const int64_t bytes = kn_type_bytes(k.type), count = p->taps[0]->count;
    const int64_t stride = width->step * b->src_strides.axes[KN_TAP_WIDTH] * bytes;
    for (const kn_tap_row *row = b->rows + p->line->rows; row-- > b->rows;) {
        int64_t at = row->offset * bytes + count * stride;
        KN_NO_UNROLL
        for (int64_t t = count - 1; t >= 0; t--) {
            at -= stride;
            KN_OPAQUE(at);
            FOR_EACH (i, SLOTS) {
                const uvec value = load(k, p->from[i] + at, words);
                if (k.method <= PLACE)
                    take_largest(k, m, value,
                                 k.method == PLACE ? (int32_t)(row->place + t * width->step) : 0,
                                 results[i].parts);
                else
                    take_term(k, m, value,
                              row->weight * p->taps[i]->weights[t * width->weight_step],
                              results[i].parts);
            }
        }
    }
}

KN_INLINE void do_patch(body k, const kn_tap_block *b, const meaning *m, const patch *p,
                        int words) {
    partial results[SLOTS];
    FOR_EACH (i, SLOTS)
        results[i] = start(k, b, m);
    take_taps(k, b, m, p, words, results);
    const int64_t terms = p->line->rows * p->taps[0]->count;
    FOR_EACH (i, SLOTS) {
        const uvec *parts = results[i].parts;
        uvec value = parts[0];
        if (k.method > PLACE)
            value = finish_sums(k, m, parts, terms, p->line->divisor * p->taps[i]->divisor);
        else if (!kn_is_in(k.type, KN_FLOATS))
            value ^= m->flip;
        else if (k.method == LARGEST)
            value = largest_half(m, parts);
        store(k, p->to[i], value, words);
        if (k.method == PLACE && b->indices)
            store_indices(b, p->index_at[i],
                          (ivec)parts[1] + (terms ? (int32_t)p->taps[i]->first : 0),
                          words << widens(k));
    }
}

// The slots are `pixels` neighbours from x on, or else several vectors of one pixel.
KN_INLINE void do_pixels(body k, const kn_tap_block *b, const meaning *m, const tap_line *line,
                         const char *src, char *dst, int64_t x, int pixels) {
    const int64_t bytes = kn_type_bytes(k.type), words = b->channels * bytes / 4;
    const int whole = VEC_LANES >> widens(k);
    const kn_taps *taps = b->axes[KN_TAP_WIDTH].taps + b->start[KN_TAP_WIDTH];
    patch p = {.line = line};
    for (int64_t word = 0; word < words;) {
        const int vectors = pixels > 1 ? 1 : (int)kn_clamp((words - word) / whole, 1, SLOTS);
        FOR_EACH (i, SLOTS) {
            const int64_t pixel = x + kn_min(i, pixels - 1),
                          offset = 4 * (word + kn_min(i, vectors - 1) * whole);
            p.taps[i] = taps + pixel;
            p.from[i] =
                src + taps[pixel].first * b->src_strides.axes[KN_TAP_WIDTH] * bytes + offset;
            p.to[i] = dst + pixel * b->dst_strides.axes[KN_TAP_WIDTH] * bytes + offset;
            p.index_at[i] =
                line->index_offset + pixel * b->index_strides.axes[KN_TAP_WIDTH] + offset / bytes;
        }
        // Only the commonest bodies get a copy for whole vectors.
        if (!VEC_PARTS_ARE_FREE && VEC_LANES > 4 && k.method != PLACE && words - word >= whole)
            do_patch(k, b, m, &p, whole);
        else
            do_patch(k, b, m, &p, (int)kn_min(words - word, whole));
        word += vectors * whole;
    }
}

KN_INLINE int pixels_alike(const kn_taps *taps, int64_t left) {
    if (left >= SLOTS && ((taps[1].count == taps->count) & (taps[2].count == taps->count) &
                          (taps[3].count == taps->count)))
        return SLOTS;
    int pixels = 1;
    while (pixels < left && taps[pixels].count == taps->count)
        pixels++;
    return pixels;
}

static meaning meaning_of(const kn_tap_codings *codings, bool orders) {
    const kilnn_type type = codings->src.type;
    const uint32_t signs = type == KILNN_S8 ? 0x80808080 : type == KILNN_S32 ? 0x80000000 : 0;
    return (meaning){*codings, (uvec){0} + (orders && codings->src.scale < 0 ? ~signs : signs),
                     (uvec){0} + (type == KILNN_F16 ? 0xfc00fc00 : 0xff80ff80),
                     codings->src.zero_point - kn_lowest_of(type), kn_lowest_of(type)};
}

KN_INLINE void do_block(body k, const kn_tap_block *block, const kn_tap_codings *codings) {
    const kn_tap_block copy = *block, *b = &copy; // which stores cannot change
    const meaning m = meaning_of(codings, k.method <= PLACE);
    const kn_tap_kind kind = k.method == LARGEST ? KN_TAP_MAX
                             : k.method == PLACE ? KN_TAP_ARGMAX
                                                 : KN_TAP_SUM;
    const kn_taps *taps = b->axes[KN_TAP_WIDTH].taps + b->start[KN_TAP_WIDTH];
    const int64_t bytes = kn_type_bytes(k.type), width = b->size[KN_TAP_WIDTH];
    const bool is_wide = b->channels * bytes >= (SLOTS * (int64_t)sizeof(vec)) >> widens(k);
    int64_t plane = 0;
    FOR_LINES (b, plane, 1, z, y) {
        const tap_line line = list_rows(kind, b, plane, z, y);
        const char *src = b->src_bytes + plane * b->src_strides.plane * bytes;
        char *dst = b->dst_bytes +
                    (plane * b->dst_strides.plane + line_offset(&b->dst_strides, z, y)) * bytes;
        for (int64_t x = 0; x < width;) {
            const int pixels = is_wide ? 1 : pixels_alike(taps + x, width - x);
            do_pixels(k, b, &m, &line, src, dst, x, pixels);
            x += pixels;
        }
    }
}

#define DEFINE_BODY(name, method, type)                                         \
    static __attribute__((noinline)) void name(const kn_tap_block *b,           \
                                               const kn_tap_codings *codings) { \
        do_block((body){method, type}, b, codings);                             \
    }

DEFINE_BODY(largest_bytes, LARGEST, KILNN_U8)
DEFINE_BODY(largest_halves, LARGEST, KILNN_BF16)
DEFINE_BODY(place_s32, PLACE, KILNN_S32)

#if VEC_LANES > 4
DEFINE_BODY(place_bf16, PLACE, KILNN_BF16)
DEFINE_BODY(average_bytes, AVERAGE, KILNN_U8)
DEFINE_BODY(average_bf16, AVERAGE, KILNN_BF16)
DEFINE_BODY(weighted_bytes, WEIGHTED, KILNN_U8)
DEFINE_BODY(weighted_bf16, WEIGHTED, KILNN_BF16)
DEFINE_BODY(average_f16, AVERAGE, KILNN_F16)
DEFINE_BODY(weighted_f16, WEIGHTED, KILNN_F16)
#endif

#define FOR_BYTES(name) [KILNN_S8] = (name), [KILNN_U8] = (name)

// With four lanes the arithmetic outweighs a conversion, and the other bodies would gain little.
KN_KERNELS(kn_tap_narrow) = {
    .largest = {FOR_BYTES(largest_bytes), [KILNN_BF16] = largest_halves,
                [KILNN_F16] = largest_halves, [KILNN_S32] = place_s32},
    .place[KILNN_S32] = place_s32,
#if VEC_LANES > 4
    .place[KILNN_BF16] = place_bf16,
    .average = {FOR_BYTES(average_bytes), [KILNN_BF16] = average_bf16, [KILNN_F16] = average_f16},
    .weighted =
        {FOR_BYTES(weighted_bytes), [KILNN_BF16] = weighted_bf16, [KILNN_F16] = weighted_f16},
#endif
};
