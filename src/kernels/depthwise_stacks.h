// The kernels of depthwise_words.h for any window, in a kernel file that has first defined
// NARROW_TYPE and padding_word as for depthwise_columns.h, and:
//
//   DEPTH
//   flip_of(coding)               what turns src's words into the instruction's
//   element_bits(weights)         from a vector of f32, in the low bits of each lane
//   load_stack(src, step)         words whose elements are `step` bytes apart
//   add_words(sums, a, b)
#ifndef KN_KERNELS_DEPTHWISE_STACKS_H
#define KN_KERNELS_DEPTHWISE_STACKS_H

enum {
    ELEMENT_BYTES = 4 / DEPTH,
    STACK_ROWS = VEC_REGISTERS > 16 ? 8 : 5,
    STACK_VECTORS = 2
};

static void prepare(const kn_word_filter *given) {
    const kn_word_filter f = *given;
    const vec zero_points =
        (vec)((ivec){0} + (padding_word(&f.src_coding) ^ flip_of(&f.src_coding)));
    uint32_t *to = f.words;
    for (int64_t channel = 0; channel < f.channels; channel += VEC_LANES, to += VEC_LANES) {
        const int lanes = (int)kn_min(f.channels - channel, VEC_LANES);
        vec surplus = vec_zero();
        for (int64_t outer = 0; outer < f.outer; outer++) {
            for (int64_t first = 0; first < f.joined; first += DEPTH) {
                const float *from = (const float *)f.weights +
                                    (outer * f.joined + first) * f.inner * f.tap_step + channel;
                for (int64_t inner = 0; inner < f.inner;
                     inner++, from += f.tap_step, to += VEC_LANES) {
                    uvec word = {0};
                    FOR_UP_TO (j, f.joined - first, DEPTH) {
                        const vec tap = vec_load_words(from + j * f.inner * f.tap_step, lanes);
                        word |= element_bits(f.stored == KILNN_S32 ? vec_from_ints((ivec)tap) : tap)
                                << 8 * ELEMENT_BYTES * j;
                    }
                    vec_store_words(to, (vec)word, VEC_LANES);
                    if (NARROW_TYPE == KILNN_U8)
                        surplus = add_words(surplus, zero_points, (vec)word);
                }
            }
        }
        vec_store_words(to, (vec)(-(uvec)surplus), VEC_LANES);
    }
}

static void stack(uint32_t *words, const void *src, int64_t count, int64_t step,
                  const kn_coding *coding) {
    const int32_t flip = flip_of(coding);
    for (int64_t i = 0; i < count; i += VEC_LANES)
        vec_store_words(
            words + i,
            (vec)((ivec)load_stack((const char *)src + i * ELEMENT_BYTES, step * ELEMENT_BYTES) ^
                  flip),
            VEC_LANES);
}

// A panel's lanes past its group's are zeros, so a rotation puts the group in its place.
static void deal_filter(const kn_dealing *d) {
    const vec zero_points =
        (vec)((ivec){0} + (padding_word(&d->src_coding) ^ flip_of(&d->src_coding)));
    const int64_t together = VEC_LANES / d->group_lanes;
    uint32_t *to = d->filter;
    for (int64_t first = 0; first < d->groups; first += together, to += VEC_LANES) {
        vec surplus = vec_zero();
        for (int64_t tap = 0; tap < d->taps; tap++) {
            for (int64_t w = 0; w < d->words; w++, to += VEC_LANES) {
                const uint32_t *from =
                    d->weights + first * d->group_step + tap * d->tap_step + w * VEC_LANES;
                uvec word = {0};
                for (int64_t i = 0; i < kn_min(together, d->groups - first); i++)
                    word |= (uvec)vec_permute(vec_load_words(from + i * d->group_step, VEC_LANES),
                                              vec_lane_numbers() - (int32_t)(i * d->group_lanes));
                vec_store_words(to, (vec)word, VEC_LANES);
                if (NARROW_TYPE == KILNN_U8)
                    surplus = add_words(surplus, zero_points, (vec)word);
            }
        }
        vec_store_words(to, (vec)(-(uvec)surplus), VEC_LANES);
    }
}

static void deal(const kn_dealing *given) {
    deal_filter(given);
    const kn_dealing d = *given;
    const int32_t flip = flip_of(&d.src_coding),
                  count = (int32_t)(VEC_LANES / d.group_lanes * d.words);
    const ivec places =
        (vec_lane_numbers() >> __builtin_ctzll((uint64_t)d.group_lanes)) * (int32_t)d.words;
    const uint32_t *from = d.src;
    uint32_t *to = d.dealt;
    for (int64_t pixel = 0; pixel < d.pixels; pixel++, from += STACK_VECTORS * count) {
        vec groups[STACK_VECTORS];
        FOR_EACH (v, STACK_VECTORS)
            groups[v] = (vec)((ivec)vec_load_words(from + v * count, count) ^ flip);
        for (int32_t w = 0; w < d.words; w++, to += STACK_VECTORS * VEC_LANES)
            FOR_EACH (v, STACK_VECTORS)
                vec_store_words(to + v * VEC_LANES, vec_permute(groups[v], places + w), VEC_LANES);
    }
}

DEFINE_CODED_END(NARROW_TYPE, NARROW_TYPE == KILNN_U8)

KN_INLINE void add_segments(const kn_product *p, const kn_segment *s, const kn_segment *end,
                            bool are_whole, const float *const *a, const uint32_t *b,
                            tile_shape shape, tile_sums sums) {
    const int64_t a_step = p->a_step, apart = p->b_step * VEC_LANES;
    for (; s < end; s++) {
        const uint32_t *weights = b + s->b * VEC_LANES;
        for (int64_t left = s->count, at = s->a; left > 0;
             left--, at += a_step, weights += VEC_LANES) {
            KN_OPAQUE(at);
            FOR_VECTORS (v, shape) {
                const vec weight = vec_load_words(weights + v * apart, VEC_LANES);
                FOR_ROWS (r, shape) {
                    const uvec words = (uvec)vec_load(a[r] + at + v * VEC_LANES);
                    sums[r][v] =
                        add_words(sums[r][v], (vec)(are_whole ? words : words & 0xffff), weight);
                }
            }
        }
    }
}

KN_INLINE void multiply_stacks(const kn_product *p, int64_t whole, int64_t row, int64_t column,
                               int rows, int vectors) {
    const tile_shape shape = {rows, vectors, false, vec_first(0)};
    const uint32_t *b = (const uint32_t *)p->b_data + column * p->b_step;
    const float *a[MAX_TILE_ROWS];
    find_rows(p->a + column, p->a_rows, row, shape, a);
    tile_sums sums;
    FOR_VECTORS (v, shape)
        FOR_ROWS (r, shape)
            sums[r][v] = vec_load_words(b + ((v + 1) * p->b_step - 1) * VEC_LANES, VEC_LANES);
    add_segments(p, p->segments, p->segments + (DEPTH == 2 ? whole : p->segment_count), true, a, b,
                 shape, sums);
    if (DEPTH == 2)
        add_segments(p, p->segments + whole, p->segments + p->segment_count, false, a, b, shape,
                     sums);
    end_tile(p, row, column, shape, sums);
}

KN_INLINE void multiply_rows(const kn_product *p, int64_t whole, int64_t row, int rows) {
    int64_t column = 0;
    for (; column + VEC_LANES < p->columns; column += STACK_VECTORS * VEC_LANES)
        multiply_stacks(p, whole, row, column, rows, STACK_VECTORS);
    if (column < p->columns)
        multiply_stacks(p, whole, row, column, rows, 1);
}

static void multiply(const kn_product *p, int64_t whole) {
    int64_t row = 0;
    for (; row + STACK_ROWS <= p->rows; row += STACK_ROWS)
        multiply_rows(p, whole, row, STACK_ROWS);
    for (; row < p->rows; row++)
        multiply_rows(p, whole, row, 1);
}

#endif
