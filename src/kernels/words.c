#include "kernels/words.h"

#include "kernels/byte_sums.h"

KN_INLINE uvec load_word(const char *from, const kn_wording *w, int terms, int lanes, int bytes) {
    const char *rows[4] = {0};
    FOR_UP_TO (j, terms, 4)
        rows[j] = from + j * w->row_step * bytes;
    uvec word = (uvec)(bytes == 1 ? vec_stack_bytes(rows, terms, lanes)
                                  : vec_load_bits(from, bytes, lanes));
    if (bytes == 2 && terms > 1)
        word |= (uvec)vec_load_bits(rows[1], bytes, lanes) << 16;
    if (bytes == 1 && w->type == KILNN_U8)
        word ^= (uvec)(vec_lane_numbers() < lanes) & 0x80808080 >> (32 - 8 * terms);
    return word;
}

// The same for the last columns of a row that has more than a vector, without a partial load.
KN_INLINE uvec load_last_word(const char *from, const kn_wording *w, int terms, int lanes,
                              int bytes) {
    const int shared = VEC_LANES - lanes;
    const uvec word = load_word(from - shared * bytes, w, terms, VEC_LANES, bytes);
    return (uvec)vec_permute((vec)word, vec_lane_numbers() + shared) &
           (uvec)(vec_lane_numbers() < lanes);
}

KN_INLINE void add_to_sums(const kn_wording *w, int64_t column, uvec word, int bytes) {
    if (bytes == 1 && w->sums)
        vec_store_words(
            w->sums + column,
            (vec)(vec_byte_sums(word) + (uvec)vec_load_words(w->sums + column, VEC_LANES)),
            VEC_LANES);
}

KN_INLINE void store_word(char *to, const kn_wording *w, int64_t column, uvec word, int bytes,
                          int depth) {
    if (bytes * depth == 4)
        vec_store_words(to, (vec)word, VEC_LANES);
    else
        vec_store_bits(to, (ivec)word, 2, VEC_LANES);
    add_to_sums(w, column, word, bytes);
}

// Words of two bytes, for two vectors of columns.
KN_INLINE void join_byte_pairs(char *to, const char *from, const kn_wording *w, int64_t column) {
    const uvec low = (uvec)vec_load_byte_pairs(from),
               high = (uvec)vec_load_byte_pairs(from + w->row_step);
    const uvec words = (low & 0x00ff00ff) | (high << 8 & 0xff00ff00);
    vec_store_words(to, (vec)(words ^ (w->type == KILNN_U8 ? 0x80808080 : 0)), VEC_LANES);
    FOR_UP_TO (i, w->sums ? 2 : 0, 2)
        add_to_sums(w, column + i * VEC_LANES,
                    (uvec)vec_load_bits(to + i * 2 * VEC_LANES, 2, VEC_LANES), 1);
}

KN_INLINE void join_rows(const kn_wording *given, int bytes, int depth) {
    const kn_wording w = *given;
    const int64_t padded = kn_round_up(w.columns, VEC_LANES), size = VEC_LANES * depth * bytes;
    if (bytes == 1 && w.sums)
        memset(w.sums, 0, (size_t)padded * sizeof *w.sums);
    char *to = w.words;
    for (int64_t term = 0; term < w.terms; term += depth) {
        const char *from = (const char *)w.rows + term * w.row_step * bytes;
        const int terms = (int)kn_min(w.terms - term, depth);
        int64_t c = 0;
        for (; bytes * depth == 2 && terms == depth && c + 2 * VEC_LANES <= w.columns;
             c += 2 * VEC_LANES, to += 2 * size)
            join_byte_pairs(to, from + c, &w, c);
        for (; terms == depth && c + VEC_LANES <= w.columns; c += VEC_LANES, to += size)
            store_word(to, &w, c, load_word(from + c * bytes, &w, depth, VEC_LANES, bytes), bytes,
                       depth);
        if (terms == depth && c < w.columns && (VEC_PARTS_ARE_FREE || c > 0)) {
            const int lanes = (int)(w.columns - c);
            const uvec word = VEC_PARTS_ARE_FREE
                                  ? load_word(from + c * bytes, &w, depth, lanes, bytes)
                                  : load_last_word(from + c * bytes, &w, depth, lanes, bytes);
            store_word(to, &w, c, word, bytes, depth);
            to += size;
            continue;
        }
        for (; c < w.columns; c += VEC_LANES, to += size) {
            const int lanes = (int)kn_min(w.columns - c, VEC_LANES);
            store_word(to, &w, c, load_word(from + c * bytes, &w, terms, lanes, bytes), bytes,
                       depth);
        }
    }
}

static void join(const kn_wording *w) {
    if (kn_type_bytes(w->type) == 2)
        join_rows(w, 2, 2);
    else if (w->depth == 2)
        join_rows(w, 1, 2);
    else
        join_rows(w, 1, 4);
}

static void part(const kn_wording *w) {
    const int bytes = (int)kn_type_bytes(w->type), word_bytes = bytes * w->depth;
    const int64_t padded = kn_round_up(w->columns, VEC_LANES);
    const uint32_t flip = w->type == KILNN_U8 ? 0x80 : 0;
    for (int64_t term = 0; term < w->terms; term++) {
        const char *from = (const char *)w->words + term / w->depth * padded * word_bytes;
        char *to = (char *)w->rows + term * w->row_step * bytes;
        for (int64_t c = 0; c < w->columns; c += VEC_LANES) {
            const uvec words = word_bytes == 4 ? (uvec)vec_load_words(from + c * 4, VEC_LANES)
                                               : (uvec)vec_load_bits(from + c * 2, 2, VEC_LANES);
            vec_store_bits(to + c * bytes,
                           (ivec)(words >> (uint32_t)(term % w->depth * 8 * bytes) ^ flip), bytes,
                           (int)kn_min(w->columns - c, VEC_LANES));
        }
    }
}

KN_KERNELS(kn_words) = {join, part};
