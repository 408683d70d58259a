// Pooling and resampling of narrow types, with vectors along the channels.
#include "kernels/tap_narrow_steps.h"

enum {
    SLOTS = 4,
    PATCHES = 64 // that are listed at a time
};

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
    int64_t bytes; // of an element
    meaning meaning;
} stretch;

// Tap t of a row, in each slot. Places count from a window's first tap.
KN_INLINE void take_tap(body k, const kn_tap_block *b, const stretch *s, const patch *p, int words,
                        const kn_tap_row *row, int64_t t, const char *tap, partial *results) {
    const kn_tap_axis *width = &b->axes[KN_TAP_WIDTH];
    const vec row_weight = k.method == KN_WEIGHTED ? vec_held(vec_splat(row->weight)) : vec_zero();
    const int32_t place = k.method == KN_LOCATED
                              ? (int32_t)((int64_t)row->place - b->rows->place + t * width->step)
                              : 0;
    FOR_EACH (i, SLOTS) {
        const uvec value = load(k, tap + p->from[i], words);
        if (k.method <= KN_LOCATED)
            take_largest(k, &s->meaning, value, place, results[i].parts);
        else
            take_term(k, &s->meaning, value,
                      row_weight * p->taps[i]->weights[t * width->weight_step], results[i].parts);
    }
}

KN_INLINE void take_taps(body k, const kn_tap_block *b, const stretch *s, const patch *p, int words,
                         partial *results) {
    const int64_t count = p->taps[0]->count;
    const int64_t stride =
        b->axes[KN_TAP_WIDTH].step * b->src_strides.axes[KN_TAP_WIDTH] * s->bytes;
    for (int64_t r = 0; r < s->line.rows; r++) {
        int64_t at = b->rows[r].offset * s->bytes;
        KN_NO_UNROLL
        for (int64_t t = 0; t < count; t++, at += stride) {
            const char *tap = s->src + at;
            KN_OPAQUE(tap);
            take_tap(k, b, s, p, words, &b->rows[r], t, tap, results);
        }
    }
}

KN_INLINE void store_places(body k, const kn_tap_block *b, int64_t at, uvec places, int32_t first,
                            int words) {
    if (k.type == KILNN_S32) {
        store_indices(b, at, (ivec)places + first, words);
        return;
    }
    FOR_EACH (half, 2) {
        const int lanes = (int)kn_min(2 * words - half * VEC_LANES, VEC_LANES);
        if (lanes > 0)
            store_indices(
                b, at + half * VEC_LANES,
                vec_load_bits((const uint16_t *)&places + half * VEC_LANES, 2, VEC_LANES) + first,
                lanes);
    }
}

KN_INLINE void do_patch(body k, const kn_tap_block *b, const stretch *s, const patch *p,
                        int words) {
    const meaning *m = &s->meaning;
    partial results[SLOTS];
    uvec places[SLOTS];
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
        places[i] = parts[1];
    }
    if (k.method != KN_LOCATED || !b->indices)
        return;
    KN_NO_UNROLL
    for (int i = 0; i < SLOTS; i++)
        store_places(k, b, s->line.index_offset + p->index_at[i], places[i],
                     terms ? (int32_t)p->taps[i]->first + b->rows->place : -1, words);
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
DEFINE_BODY(place_halves, KN_LOCATED, KILNN_BF16)
DEFINE_BODY(average_bytes, KN_AVERAGE, KILNN_U8)
DEFINE_BODY(average_bf16, KN_AVERAGE, KILNN_BF16)
DEFINE_BODY(average_f16, KN_AVERAGE, KILNN_F16)
DEFINE_BODY(weighted_bf16, KN_WEIGHTED, KILNN_BF16)
#endif

#define FOR_BYTES(name) [KILNN_S8] = (name), [KILNN_U8] = (name)

static void (*const bodies[KN_WEIGHTED + 1][KILNN_S64 + 1])(const kn_tap_block *,
                                                            const stretch *) = {
    [KN_LARGEST] = {FOR_BYTES(largest_bytes), [KILNN_BF16] = largest_halves,
                    [KILNN_F16] = largest_halves, [KILNN_S32] = place_s32},
    [KN_LOCATED][KILNN_S32] = place_s32,
#if VEC_LANES > 4
    [KN_LOCATED][KILNN_BF16] = place_halves,
    [KN_LOCATED][KILNN_F16] = place_halves,
    [KN_AVERAGE] =
        {FOR_BYTES(average_bytes), [KILNN_BF16] = average_bf16, [KILNN_F16] = average_f16},
    [KN_WEIGHTED][KILNN_BF16] = weighted_bf16,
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
    const bool is_widened = method > KN_LOCATED && widens((body){method, type});
    const bool copies = method == KN_LARGEST && b->kind != KN_TAP_MAX && type != KILNN_S32;
    patch patches[PATCHES];
    stretch s = {
        .patches = patches, .bytes = bytes, .meaning = meaning_of(codings, method <= KN_LOCATED)};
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
            // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): plans pick only bodies that exist
            bodies[method][copies ? KILNN_U8 : type](b, &s);
        }
    }
}

KN_KERNELS(kn_tap_narrow) = {takes, run};
