#include "kernels/move.h"

#include "kernels/runs.h"
#include "simd/bytes16.h"
#include "simd/level.h"
#include "simd/types.h"

// Calls `body` with the element's size as a constant last argument.
#define WITH_SIZE(bytes, body, ...)        \
    ((bytes) == 4   ? body(__VA_ARGS__, 4) \
     : (bytes) == 1 ? body(__VA_ARGS__, 1) \
     : (bytes) == 2 ? body(__VA_ARGS__, 2) \
                    : body(__VA_ARGS__, 8))

KN_INLINE void copy_runs(char *dst, const char *src, kn_row_copy c, int bytes, int piece) {
    for (int64_t r = 0; r < c.rows; r++)
        move_run(dst + r * c.dst_row * bytes, src + r * c.src_row * bytes, 1, c.count * bytes,
                 piece);
}

KN_INLINE void fill_runs(char *dst, const char *src, kn_row_copy c, int bytes, int piece) {
    for (int64_t r = 0; r < c.rows; r++) {
        vec pattern = WITH_SIZE(bytes, repeat_element, src + r * c.src_row * bytes);
        move_run(dst + r * c.dst_row * bytes, (const char *)&pattern, 0, c.count * bytes, piece);
    }
}

KN_INLINE void reverse_runs(char *dst, const char *src, kn_row_copy c, int bytes) {
    for (int64_t r = 0; r < c.rows; r++)
        reverse_run(dst + r * c.dst_row * bytes, src + (r * c.src_row + 1) * bytes, c.count * bytes,
                    bytes);
}

KN_INLINE void copy_elements(char *dst, const char *src, kn_row_copy c, int bytes) {
    for (int64_t r = 0; r < c.rows; r++) {
        char *to = dst + r * c.dst_row * bytes;
        const char *from = src + r * c.src_row * bytes;
        for (int64_t i = 0; i < c.count; i++)
            memcpy(to + i * c.dst_step * bytes, from + i * c.src_step * bytes, (size_t)bytes);
    }
}

KN_INLINE void copy_vectors(float *dst, const float *src, kn_row_copy c, int step) {
    const int rest = (int)(c.count % VEC_LANES);
    const int64_t whole = c.count - rest;
    for (int64_t r = 0; r < c.rows; r++) {
        float *to = dst + r * c.dst_row;
        const float *from = src + r * c.src_row;
        for (int64_t i = 0; i < whole; i += VEC_LANES)
            vec_store(to + i, vec_load_strided(from + i * step, step, VEC_LANES));
        if (rest)
            vec_store_part(to + whole, vec_load_strided(from + whole * step, step, rest),
                           vec_first(rest));
    }
}

// Elements of 1 or 2 bytes are given a lane each, and then shuffled as those of 4 are.
KN_INLINE vec load_lanes(const char *from, int bytes, int count) {
    return bytes == 4 ? vec_load_words(from, count) : (vec)vec_load_bits(from, bytes, count);
}

KN_INLINE void store_lanes(char *to, vec value, int bytes, int count) {
    if (bytes == 4)
        vec_store_words(to, value, count);
    else
        vec_store_bits(to, (ivec)value, bytes, count);
}

// Every step-th element. The last piece is moved back to end with them, so that it is whole too.
KN_INLINE vec load_spaced_lanes(const char *from, int bytes, int step, int count) {
    const ivec places = vec_lane_numbers() * step;
    const int span = (count - 1) * step + 1, each = span < VEC_LANES ? span : VEC_LANES;
    vec result = vec_permute(load_lanes(from, bytes, each), places);
    FOR_UP_TO (i, step - 1, VEC_NEARBY_STEP - 1) {
        const int wanted = (i + 1) * VEC_LANES, first = wanted < span - each ? wanted : span - each;
        const vec piece = load_lanes(from + first * bytes, bytes, each);
        result = vec_select(vec_le(vec_splat((float)wanted), vec_from_ints(places)),
                            vec_permute(piece, places - first), result);
    }
    return result;
}

// A row's last vector overlaps the one before.
KN_INLINE void copy_spaced_lanes(char *dst, const char *src, kn_row_copy c, int bytes, int step,
                                 int count) {
    for (int64_t r = 0; r < c.rows; r++) {
        char *to = dst + r * c.dst_row * bytes;
        const char *from = src + r * c.src_row * bytes;
        for (int64_t next = 0; next < c.count; next += VEC_LANES) {
            const int64_t i = kn_min(next, c.count - count);
            store_lanes(to + i * bytes,
                        load_spaced_lanes(from + i * step * bytes, bytes, step, count), bytes,
                        count);
        }
    }
}

KN_INLINE void copy_spaced(char *dst, const char *src, kn_row_copy c, int bytes) {
    if (VEC_PARTS_ARE_FREE && c.count < VEC_LANES)
        copy_spaced_lanes(dst, src, c, bytes, (int)c.src_step, (int)c.count);
    else if (c.src_step == 2 || VEC_NEARBY_STEP == 2)
        copy_spaced_lanes(dst, src, c, bytes, 2, VEC_LANES);
    else if (c.src_step == 3)
        copy_spaced_lanes(dst, src, c, bytes, 3, VEC_LANES);
    else
        copy_spaced_lanes(dst, src, c, bytes, 4, VEC_LANES);
}

static void copy_rows(void *dst, const void *src, const kn_row_copy *copy, int element_bytes) {
    const int64_t step = copy->dst_step == 1 ? copy->src_step : INT64_MAX;
    const int64_t run = copy->count * element_bytes;
    const bool nearby_words = element_bytes == 4 && step <= VEC_NEARBY_STEP;
    const bool is_spaced = !VEC_IS_PORTABLE && step > 1 && step <= VEC_NEARBY_STEP &&
                           copy->count >= 4 && (VEC_PARTS_ARE_FREE || copy->count >= VEC_LANES);
    if (run == 0)
        return;
    if (step == 1)
        WITH_PIECE(run, copy_runs, dst, src, *copy, element_bytes);
    else if (step == 0)
        WITH_PIECE(run, fill_runs, dst, src, *copy, element_bytes);
    else if (step == -1 && run >= VEC_BYTES)
        WITH_SIZE(element_bytes, reverse_runs, dst, src, *copy);
    else if (nearby_words && step == 2)
        copy_vectors(dst, src, *copy, 2);
    else if (nearby_words && step == 3)
        copy_vectors(dst, src, *copy, 3);
    else if (nearby_words && step == 4)
        copy_vectors(dst, src, *copy, 4);
    else if (is_spaced && element_bytes == 2)
        copy_spaced(dst, src, *copy, 2);
    else if (is_spaced && element_bytes == 1)
        copy_spaced(dst, src, *copy, 1);
    else
        WITH_SIZE(element_bytes, copy_elements, dst, src, *copy);
}

KN_INLINE void copy_listed_runs(char *dst, const char *src, kn_listed_rows l, int bytes,
                                int piece) {
    for (int64_t p = 0; p < l.planes; p++) {
        char *to = dst + p * l.dst_plane * bytes;
        const char *from = src + p * l.src_plane * bytes;
        for (int64_t r = 0; r < l.rows; r++)
            move_run(to + l.dst_rows[r] * bytes, from + l.src_rows[r] * bytes, 1, l.count * bytes,
                     piece);
    }
}

KN_INLINE void copy_listed_elements(char *dst, const char *src, kn_listed_rows l, int bytes) {
    l.count = 1;
    copy_listed_runs(dst, src, l, bytes, bytes);
}

static void copy_listed(void *dst, const void *src, const kn_listed_rows *list, int element_bytes) {
    if (list->count == 1)
        WITH_SIZE(element_bytes, copy_listed_elements, dst, src, *list);
    else
        WITH_PIECE(list->count * element_bytes, copy_listed_runs, dst, src, *list, element_bytes);
}

KN_INLINE void transpose_elements(char *dst, const char *src, kn_transposition t, int bytes) {
    for (int64_t y = 0; y < t.ys; y++) {
        char *to = dst + t.dst_rows[y] * bytes;
        const char *from = src + y * t.src_step * bytes;
        for (int64_t x = 0; x < t.xs; x++)
            memcpy(to + x * bytes, from + t.src_rows[x] * bytes, (size_t)bytes);
    }
}

KN_INLINE void transpose_tile(float *dst, const int64_t *dst_rows, const float *src,
                              const int64_t *src_rows, int xs, int ys, int step) {
    vec rows[VEC_LANES];
    KN_UNROLL
    for (int x = 0; x < VEC_LANES; x++)
        rows[x] = x < xs ? vec_load_strided(src + src_rows[x], step, ys) : vec_zero();
    vec_transpose(rows);
    KN_UNROLL
    for (int y = 0; y < VEC_LANES; y++)
        if (y < ys)
            vec_store_strided(dst + dst_rows[y], 1, rows[y], xs);
}

KN_INLINE void transpose_vectors(float *dst, const float *src, kn_transposition t, int step) {
    // A block that fits the first cache follows src's rows, whose starts may share a cache set.
    const bool follows_src = t.xs <= 64 && t.ys <= 64;
    for (int64_t i = 0; i < (follows_src ? t.xs : t.ys); i += VEC_LANES) {
        for (int64_t j = 0; j < (follows_src ? t.ys : t.xs); j += VEC_LANES) {
            const int64_t x = follows_src ? i : j, y = follows_src ? j : i;
            const int xs = (int)kn_min(t.xs - x, VEC_LANES), ys = (int)kn_min(t.ys - y, VEC_LANES);
            if (xs == VEC_LANES && ys == VEC_LANES)
                transpose_tile(dst + x, t.dst_rows + y, src + y * step, t.src_rows + x, VEC_LANES,
                               VEC_LANES, step);
            else
                transpose_tile(dst + x, t.dst_rows + y, src + y * step, t.src_rows + x, xs, ys,
                               step);
        }
    }
}

// Each round zips the first half of the rows with the second, which moves one bit of the row
// number into the column number.
KN_INLINE void transpose_square(char *dst, const int64_t *dst_rows, const char *src,
                                const int64_t *src_rows, int bytes) {
    const int side = (int)sizeof(bytes16) / bytes;
    bytes16 rows[sizeof(bytes16)], zipped[sizeof(bytes16)];
    KN_UNROLL
    for (int x = 0; x < side; x++)
        memcpy(&rows[x], src + src_rows[x] * bytes, sizeof(bytes16));
    const int rounds = __builtin_ctz((unsigned)side);
    KN_UNROLL
    for (int round = 0; round < rounds; round++) {
        KN_UNROLL
        for (int i = 0; i < side / 2; i++) {
            zipped[2 * i] = bytes16_zip_low(rows[i], rows[i + side / 2], bytes);
            zipped[2 * i + 1] = bytes16_zip_high(rows[i], rows[i + side / 2], bytes);
        }
        KN_UNROLL
        for (int i = 0; i < side; i++)
            rows[i] = zipped[i];
    }
    KN_UNROLL
    for (int y = 0; y < side; y++)
        memcpy(dst + dst_rows[y] * bytes, &rows[y], sizeof(bytes16));
}

// The last squares overlap their neighbours.
KN_INLINE void transpose_squares(char *dst, const char *src, kn_transposition t, int bytes) {
    const int side = (int)sizeof(bytes16) / bytes;
    if (bytes == 4 || t.src_step != 1 || t.xs < side || t.ys < side) {
        transpose_elements(dst, src, t, bytes);
        return;
    }
    for (int64_t next_y = 0; next_y < t.ys; next_y += side) {
        for (int64_t next_x = 0; next_x < t.xs; next_x += side) {
            int64_t x = kn_min(next_x, t.xs - side), y = kn_min(next_y, t.ys - side);
            transpose_square(dst + x * bytes, t.dst_rows + y, src + y * bytes, t.src_rows + x,
                             bytes);
        }
    }
}

// Where parts are dear, the last tiles overlap their neighbours instead.
KN_INLINE int lanes_from(int64_t first, int64_t size) {
    return VEC_PARTS_ARE_FREE ? (int)kn_min(size - first, VEC_LANES) : VEC_LANES;
}

// For 1 or 2 bytes, and a step of 1 or 2.
KN_INLINE void transpose_lanes(char *dst, const char *src, kn_transposition t, int bytes) {
    vec rows[VEC_LANES];
    FOR_EACH (i, VEC_LANES)
        rows[i] = vec_zero();
    for (int64_t next_y = 0; next_y < t.ys; next_y += VEC_LANES) {
        const int ys = lanes_from(next_y, t.ys);
        for (int64_t next_x = 0; next_x < t.xs; next_x += VEC_LANES) {
            const int xs = lanes_from(next_x, t.xs);
            const int64_t x = kn_min(next_x, t.xs - xs), y = kn_min(next_y, t.ys - ys);
            KN_NO_UNROLL
            for (int i = 0; i < xs; i++) {
                const char *from = src + (t.src_rows[x + i] + y * t.src_step) * bytes;
                rows[i] = t.src_step == 1 ? load_lanes(from, bytes, ys)
                                          : load_spaced_lanes(from, bytes, 2, ys);
            }
            vec_transpose(rows);
            KN_NO_UNROLL
            for (int i = 0; i < ys; i++)
                store_lanes(dst + (t.dst_rows[y + i] + x) * bytes, rows[i], bytes, xs);
        }
    }
}

static bool suits_lanes(const kn_transposition *t, int bytes) {
    const int64_t shorter = kn_min(t->xs, t->ys);
    if (shorter < (VEC_PARTS_ARE_FREE ? 5 : VEC_LANES) || bytes > 2 || VEC_IS_PORTABLE)
        return false;
    return t->src_step == 2 || (t->src_step == 1 && shorter * bytes < (int64_t)sizeof(bytes16));
}

static void transpose(void *dst, const void *src, const kn_transposition *block,
                      int element_bytes) {
    if (element_bytes == 4 && block->src_step == 1)
        transpose_vectors(dst, src, *block, 1);
    else if (element_bytes == 4 && block->src_step == 2)
        transpose_vectors(dst, src, *block, 2);
    else if (!suits_lanes(block, element_bytes))
        WITH_SIZE(element_bytes, transpose_squares, dst, src, *block);
    else if (element_bytes == 2)
        transpose_lanes(dst, src, *block, 2);
    else
        transpose_lanes(dst, src, *block, 1);
}

// Turns `count` elements of each row into as many vectors as there are rows.
KN_INLINE void interleave_vectors(char *dst, const char *src, int rows, int64_t src_row, int count,
                                  int bytes) {
    vec in[KN_MAX_INTERLEAVED];
    KN_UNROLL
    for (int r = 0; r < rows; r++)
        in[r] = load_lanes(src + r * src_row * bytes, bytes, count);
    KN_UNROLL
    for (int piece = 0; piece < rows; piece++) {
        ivec places = vec_lane_numbers() + piece * VEC_LANES;
        vec out = vec_permute(in[0], places / rows);
        KN_UNROLL
        for (int r = 1; r < rows; r++)
            out = vec_select(vec_eq(vec_from_ints(places % rows), vec_splat((float)r)),
                             vec_permute(in[r], places / rows), out);
        int lanes = (int)kn_min(count * rows - piece * VEC_LANES, VEC_LANES);
        if (lanes > 0)
            store_lanes(dst + piece * VEC_LANES * bytes, out, bytes, lanes);
    }
}

KN_INLINE void interleave_whole(char *dst, const char *src, int rows, int64_t src_row,
                                int64_t count, int bytes) {
    for (int64_t next = 0; next < count; next += VEC_LANES) {
        const int64_t i = kn_min(next, count - VEC_LANES);
        interleave_vectors(dst + i * rows * bytes, src + i * bytes, rows, src_row, VEC_LANES,
                           bytes);
    }
}

KN_INLINE void interleave_rows(char *dst, const char *src, int rows, int64_t src_row, int64_t count,
                               int bytes) {
    if (count < VEC_LANES && bytes == 4)
        interleave_vectors(dst, src, rows, src_row, (int)count, 4);
    else if (bytes == 4)
        interleave_whole(dst, src, rows, src_row, count, 4);
    else if (bytes == 2)
        interleave_whole(dst, src, rows, src_row, count, 2);
    else
        interleave_whole(dst, src, rows, src_row, count, 1);
}

static void interleave(void *dst, const void *src, int rows, int64_t src_row, int64_t count,
                       int bytes) {
    if (bytes != 4 && (VEC_IS_PORTABLE || bytes == 8 || count < VEC_LANES))
        copy_rows(dst, src, &(kn_row_copy){rows, count, 1, rows, src_row, 1}, bytes);
    else if (rows == 2)
        interleave_rows(dst, src, 2, src_row, count, bytes);
    else if (rows == 3)
        interleave_rows(dst, src, 3, src_row, count, bytes);
    else
        interleave_rows(dst, src, 4, src_row, count, bytes);
}

KN_KERNELS(kn_move) = {copy_rows, transpose, interleave, copy_listed};
