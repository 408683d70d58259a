// Pooling and resampling of narrow types, with vectors along the channels. Most types are loaded as
// whole words, whose elements are parted in place, and so need no shuffles.
#include "kernels/coded.h"
#include "kernels/tap_steps.h"
#include "simd/narrow.h"

enum {
    SLOTS = 4,
    PATCHES = 64 // that are listed at a time
};

// What a body is compiled for. u8 stands for both bytes, and for KN_LARGEST bf16 for both halves.
typedef struct body {
    kn_narrow_method method;
    kilnn_type type;
} body;

// What a block's elements stand for.
typedef struct meaning {
    kn_tap_codings codings;
    uvec flip;                // makes integers unsigned, and for maxima puts them in order
    uvec minus_infinity;      // in each half
    float zero_point, lowest; // of flipped bytes; of dst's type
} meaning;

// A slot is one vector of one output. A patch's have equally many taps, and may overlap.
typedef struct patch {
    const kn_taps *taps[SLOTS];
    int64_t from[SLOTS], to[SLOTS]; // in bytes, from the start of a line
    int64_t index_at[SLOTS];
    int words;
} patch;

// Some patches of a line.
typedef struct stretch {
    tap_line line;
    const patch *patches, *end;
    const char *src;
    char *dst;
    meaning meaning;
} stretch;

// For KN_LARGEST of halves: the highest and the lowest as signed integers, and the highest
// unsigned. For KN_LOCATED: the value and its place. For sums: one for each element of a word, but
// for an KN_AVERAGE of bytes two to each, in 16 bits.
typedef struct partial {
    uvec parts[4];
} partial;

// Whether a lane takes a 16-bit element, and not a word.
KN_INLINE bool widens(body k) {
    return k.type == KILNN_F16 || (k.method == KN_LOCATED && k.type == KILNN_BF16);
}

KN_INLINE uvec load(body k, const char *from, int words) {
    if (widens(k))
        return (uvec)vec_load_as(k.type, from, 2 * words);
    return (uvec)vec_load_words(from, words);
}

KN_INLINE void store(body k, char *to, uvec value, int words) {
    if (k.type == KILNN_F16)
        vec_store_f16(to, (vec)value, 2 * words);
    else if (widens(k))
        vec_store_bits(to, (ivec)(value >> 16), 2, 2 * words);
    else
        vec_store_words(to, (vec)value, words);
}

KN_INLINE partial start(body k, const kn_tap_block *b, const meaning *m) {
    const uvec none = {0}, zero = (uvec)vec_splat(b->zero);
    if (k.method == KN_LARGEST && k.type == KILNN_BF16)
        return (partial){{none + 0x80008000, m->minus_infinity}};
    if (k.method == KN_LOCATED)
        return (partial){{k.type == KILNN_S32 ? none : (uvec)vec_splat(-INFINITY), ~none}};
    return k.method == KN_WEIGHTED ? (partial){{zero, zero, zero, zero}} : (partial){{none}};
}

KN_INLINE void take_largest(body k, const meaning *m, uvec value, int32_t place, uvec *parts) {
    const uvec places = (uvec)((ivec){0} + place);
    if (k.type == KILNN_U8) {
        parts[0] = vec_max_u8(parts[0], value ^ m->flip);
    } else if (k.type == KILNN_S32) {
        const uvec keeps = (uvec)(parts[0] > (value ^ m->flip));
        parts[0] = vec_select_bits(keeps, parts[0], value ^ m->flip);
        parts[1] = vec_select_bits(keeps, parts[1], places);
    } else if (k.method == KN_LARGEST) {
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

KN_INLINE void take_term(body k, const meaning *m, uvec word, vec weight, uvec *parts) {
    if (k.method == KN_AVERAGE && k.type == KILNN_U8) {
        parts[0] += (word ^ m->flip) & 0x00ff00ff;
        parts[1] += (uvec)((vec_u16)(word ^ m->flip) >> 8);
        return;
    }
    FOR_UP_TO (i, elements_per_lane(k), 4) {
        const vec term = element_of(k, m, word, i), sum = (vec)parts[i];
        parts[i] = (uvec)(k.method == KN_AVERAGE ? sum + term : vec_fma(term, weight, sum));
    }
}

// A NaN with a sign is highest unsigned, and among negative numbers the order is reversed.
KN_INLINE uvec largest_half(const meaning *m, const uvec *parts) {
    const uvec number = vec_select_bits((uvec)((vec_s16)parts[0] >> 15), parts[1], parts[0]);
    return vec_select_bits((uvec)((vec_u16)parts[2] > (vec_u16)m->minus_infinity), parts[2],
                           number);
}

// Rounds to even, for sums of bf16. A NaN among those has no bits set in its low half.
KN_INLINE uvec rounded_pairs(uvec even, uvec odd) {
    const vec_u16 high = (vec_u16)(even >> 16 | (odd & 0xffff0000)),
                  low = (vec_u16)((even & 0xffff) | odd << 16);
    return (uvec)(high - (vec_u16)((low | (high & 1)) > 0x8000));
}

KN_INLINE uvec finish_sums(body k, const meaning *m, const uvec *parts, int64_t terms,
                           float divisor) {
    uvec word = {0}, sums[4];
    FOR_UP_TO (i, elements_per_lane(k), 4) {
        vec sum = (vec)parts[i];
        if (k.method == KN_AVERAGE && k.type == KILNN_U8)
            sum = vec_from_ints((ivec)(parts[i % 2] >> 16 * (i / 2) & 0xffff)) -
                  m->zero_point * (float)terms;
        if (k.method == KN_AVERAGE)
            sum /= divisor;
        if (k.type == KILNN_U8) {
            sum = vec_round(sum * m->codings.src.scale * m->codings.dst.inverse) +
                  m->codings.dst.zero_point;
            sum = vec_clamp(sum, vec_splat(m->lowest), vec_splat(m->lowest + 255));
            word |= ((uvec)vec_to_ints(sum) & 255) << 8 * i;
        }
        sums[i] = (uvec)sum;
    }
    return k.type == KILNN_U8     ? word
           : k.type == KILNN_BF16 ? rounded_pairs(sums[0], sums[1])
                                  : sums[0];
}

// Taps are taken last first, as take_larger needs them.
KN_INLINE void take_taps(body k, const kn_tap_block *b, const stretch *s, const patch *p, int words,
                         partial *results) {
    const meaning *m = &s->meaning;
    const kn_tap_axis *width = &b->axes[KN_TAP_WIDTH];
    const int64_t bytes = kn_type_bytes(k.type), count = p->taps[0]->count;
    const int64_t stride = width->step * b->src_strides.axes[KN_TAP_WIDTH] * bytes;
    for (int64_t r = s->line.rows - 1; r >= 0; r--) {
        const kn_tap_row *row = &b->rows[r];
        const char *at = s->src + row->offset * bytes;
        int64_t along = count * stride;
        KN_NO_UNROLL
        for (int64_t t = count - 1; t >= 0; t--) {
            along -= stride;
            const char *tap = at + along;
            KN_OPAQUE(tap);
            FOR_EACH (i, SLOTS) {
                const uvec value = load(k, tap + p->from[i], words);
                if (k.method <= KN_LOCATED)
                    take_largest(k, m, value,
                                 k.method == KN_LOCATED ? (int32_t)(row->place + t * width->step)
                                                        : 0,
                                 results[i].parts);
                else
                    take_term(
                        k, m, value,
                        (k.method == KN_WEIGHTED ? vec_held(vec_splat(row->weight)) : vec_zero()) *
                            p->taps[i]->weights[t * width->weight_step],
                        results[i].parts);
            }
        }
    }
}

KN_INLINE void do_patch(body k, const kn_tap_block *b, const stretch *s, const patch *p,
                        int words) {
    const meaning *m = &s->meaning;
    partial results[SLOTS];
    FOR_EACH (i, SLOTS)
        results[i] = start(k, b, m);
    take_taps(k, b, s, p, words, results);
    const int64_t terms = s->line.rows * p->taps[0]->count;
    FOR_EACH (i, SLOTS) {
        const uvec *parts = results[i].parts;
        uvec value = parts[0];
        if (k.method > KN_LOCATED)
            value = finish_sums(k, m, parts, terms, s->line.divisor * p->taps[i]->divisor);
        else if (!kn_is_in(k.type, KN_FLOATS))
            value ^= m->flip;
        else if (k.method == KN_LARGEST)
            value = largest_half(m, parts);
        store(k, s->dst + p->to[i], value, words);
        if (k.method == KN_LOCATED && b->indices)
            store_indices(b, s->line.index_offset + p->index_at[i],
                          (ivec)parts[1] + (terms ? (int32_t)p->taps[i]->first : 0),
                          words << widens(k));
    }
}

KN_INLINE void do_stretch(body k, const kn_tap_block *block, const stretch *given) {
    const kn_tap_block b = *block; // stores cannot change these
    const stretch s = *given;
    const bool is_whole = !VEC_PARTS_ARE_FREE && k.type != KILNN_S32;
    for (const patch *p = s.patches; p < s.end; p++)
        do_patch(k, &b, &s, p, is_whole ? VEC_LANES >> widens(k) : p->words);
}

#define DEFINE_BODY(name, method, type)                         \
    static void name(const kn_tap_block *b, const stretch *s) { \
        do_stretch((body){method, type}, b, s);                 \
    }

DEFINE_BODY(largest_bytes, KN_LARGEST, KILNN_U8)
DEFINE_BODY(largest_halves, KN_LARGEST, KILNN_BF16)
DEFINE_BODY(place_s32, KN_LOCATED, KILNN_S32)

// With four lanes the arithmetic outweighs a conversion, and these would gain little.
#if VEC_LANES > 4
DEFINE_BODY(place_bf16, KN_LOCATED, KILNN_BF16)
DEFINE_BODY(average_bytes, KN_AVERAGE, KILNN_U8)
DEFINE_BODY(average_bf16, KN_AVERAGE, KILNN_BF16)
DEFINE_BODY(average_f16, KN_AVERAGE, KILNN_F16)
DEFINE_BODY(weighted_bytes, KN_WEIGHTED, KILNN_U8)
DEFINE_BODY(weighted_bf16, KN_WEIGHTED, KILNN_BF16)
DEFINE_BODY(weighted_f16, KN_WEIGHTED, KILNN_F16)
#endif

#define FOR_BYTES(name) [KILNN_S8] = (name), [KILNN_U8] = (name)

static void (*const bodies[KN_WEIGHTED + 1][KILNN_S64 + 1])(const kn_tap_block *,
                                                            const stretch *) = {
    [KN_LARGEST] = {FOR_BYTES(largest_bytes), [KILNN_BF16] = largest_halves,
                    [KILNN_F16] = largest_halves, [KILNN_S32] = place_s32},
    [KN_LOCATED][KILNN_S32] = place_s32,
#if VEC_LANES > 4
    [KN_LOCATED][KILNN_BF16] = place_bf16,
    [KN_AVERAGE] =
        {FOR_BYTES(average_bytes), [KILNN_BF16] = average_bf16, [KILNN_F16] = average_f16},
    [KN_WEIGHTED] =
        {FOR_BYTES(weighted_bytes), [KILNN_BF16] = weighted_bf16, [KILNN_F16] = weighted_f16},
#endif
};

static bool takes(kn_narrow_method method, kilnn_type type, int64_t channels) {
    const int64_t bytes = channels * kn_type_bytes(type);
    return bodies[method][type] &&
           (type == KILNN_S32 ||
            (bytes % 4 == 0 && bytes >= (VEC_PARTS_ARE_FREE ? 16 : (int64_t)sizeof(vec))));
}

// The next slot of a line, which go in the order of memory.
typedef struct lister {
    int64_t bytes, words, whole; // of an element, of a pixel and of a slot
    int64_t x, word;
} lister;

static void list_patch(const kn_tap_block *b, lister *l, patch *p) {
    const kn_taps *taps = b->axes[KN_TAP_WIDTH].taps + b->start[KN_TAP_WIDTH];
    const int64_t count = taps[l->x].count;
    int64_t x = 0, offset = 0;
    p->words = (int)l->whole;
    KN_NO_UNROLL
    for (int i = 0; i < SLOTS; i++) {
        if (l->x < b->size[KN_TAP_WIDTH] && taps[l->x].count == count) {
            x = l->x;
            offset = 4 * kn_min(l->word, l->words - l->whole);
            l->word += l->whole;
            if (l->word >= l->words)
                *l = (lister){l->bytes, l->words, l->whole, x + 1, 0};
        }
        p->taps[i] = taps + x;
        p->from[i] = taps[x].first * b->src_strides.axes[KN_TAP_WIDTH] * l->bytes + offset;
        p->to[i] = x * b->dst_strides.axes[KN_TAP_WIDTH] * l->bytes + offset;
        p->index_at[i] = x * b->index_strides.axes[KN_TAP_WIDTH] + (offset >> l->bytes / 2);
    }
}

static meaning meaning_of(const kn_tap_codings *codings, bool orders) {
    const kilnn_type type = codings->src.type;
    const uint32_t signs = type == KILNN_S8 ? 0x80808080 : type == KILNN_S32 ? 0x80000000 : 0;
    return (meaning){*codings, (uvec){0} + (orders && codings->src.scale < 0 ? ~signs : signs),
                     (uvec){0} + (type == KILNN_F16 ? 0xfc00fc00 : 0xff80ff80),
                     codings->src.zero_point - kn_lowest_of(type), kn_lowest_of(type)};
}

static void run(kn_narrow_method method, const kn_tap_block *b, const kn_tap_codings *codings) {
    const kilnn_type type = codings->src.type;
    const int64_t bytes = kn_type_bytes(type), words = b->channels * bytes / 4;
    const bool is_widened = method != KN_LARGEST && widens((body){method, type});
    patch patches[PATCHES];
    stretch s = {.patches = patches, .meaning = meaning_of(codings, method <= KN_LOCATED)};
    for (lister l = {bytes, words, kn_min(VEC_LANES >> is_widened, words), 0, 0};
         l.x < b->size[KN_TAP_WIDTH];) {
        int count = 0;
        while (count < PATCHES && l.x < b->size[KN_TAP_WIDTH])
            list_patch(b, &l, &patches[count++]);
        s.end = patches + count;
        int64_t plane = 0;
        FOR_LINES (b, plane, 1, z, y) {
            s.line = list_rows(b->kind, b, plane, z, y);
            s.src = b->src_bytes + plane * b->src_strides.plane * bytes;
            s.dst = b->dst_bytes +
                    (plane * b->dst_strides.plane + line_offset(&b->dst_strides, z, y)) * bytes;
            bodies[method][type](b, &s);
        }
    }
}

KN_KERNELS(kn_tap_narrow) = {takes, run};
