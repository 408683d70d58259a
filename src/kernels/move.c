#include "kernels/move.h"

#include "kernels/move_lanes.h"
#include "kernels/move_transposed.h"
#include "kernels/runs.h"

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

// Whole lines are written without being read first, by the string instructions of the CPUs that
// have AVX-512. Some of those are very slow where dst is just past src within a page.
static bool move_as_strings(char *dst, const char *src, const kn_row_copy *c, int bytes) {
#if VEC_LANES == 16
    if (c->count * bytes < 8192 || c->dst_step != 1 || (c->src_step & ~1))
        return false;
    for (int64_t r = 0; r < c->rows; r++) {
        char *to = dst + r * c->dst_row * bytes;
        const char *from = src + r * c->src_row * bytes;
        int64_t size = c->count * bytes;
        if (!c->src_step) {
            const uint64_t word = ((vec_of_pairs)WITH_SIZE(bytes, repeat_element, from))[0];
            memcpy(to + size - sizeof word, &word, sizeof word);
            size /= (int64_t)sizeof word;
            __asm__ volatile("rep stosq" : "+D"(to), "+c"(size) : "a"(word) : "memory");
        } else if (((uintptr_t)to - (uintptr_t)from - 1) % 4096 < KN_CACHE_LINE - 1) {
            move_run(to, from, 1, size, VEC_BYTES);
        } else {
            __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
        }
    }
    return true;
#else
    (void)dst, (void)src, (void)c, (void)bytes;
    return false;
#endif
}

static void copy_rows(void *dst, const void *src, const kn_row_copy *copy, int element_bytes) {
    const int64_t step = copy->dst_step == 1 ? copy->src_step : INT64_MAX;
    const int64_t run = copy->count * element_bytes;
    const bool nearby_words = element_bytes == 4 && step <= VEC_NEARBY_STEP;
    const bool is_spaced = !VEC_IS_PORTABLE && step > 1 && step <= VEC_NEARBY_STEP &&
                           copy->count >= 4 && (VEC_PARTS_ARE_FREE || copy->count >= VEC_LANES);
    if (run == 0 || move_as_strings(dst, src, copy, element_bytes))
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

// The last vectors overlap their neighbours.
KN_INLINE void interleave_planes(char *dst, const char *src, kn_interleaving v, int rows,
                                 int bytes) {
    const bool may_be_short = VEC_PARTS_ARE_FREE || bytes == 4;
    for (int64_t p = 0; p < v.planes; p++) {
        char *to = dst + p * v.dst_plane * bytes;
        const char *from = src + p * v.src_plane * bytes;
        if (may_be_short && v.count < VEC_LANES) {
            interleave_vectors(to, from, rows, v.src_row, (int)v.count, bytes);
            continue;
        }
        for (int64_t next = 0; next < v.count; next += VEC_LANES) {
            const int64_t i = kn_min(next, v.count - VEC_LANES);
            interleave_vectors(to + i * rows * bytes, from + i * bytes, rows, v.src_row, VEC_LANES,
                               bytes);
        }
    }
}

KN_INLINE void interleave_rows(char *dst, const char *src, const kn_interleaving *v, int rows,
                               int bytes) {
    if (bytes == 4 || VEC_IS_PORTABLE)
        interleave_planes(dst, src, *v, rows, 4);
    else if (bytes == 2)
        interleave_planes(dst, src, *v, rows, 2);
    else
        interleave_planes(dst, src, *v, rows, 1);
}

// Along whichever is longer: the rows, or the stack of planes.
static void interleave_elements(char *dst, const char *src, const kn_interleaving *v, int bytes) {
    if (v->planes < v->count) {
        for (int64_t p = 0; p < v->planes; p++)
            copy_rows(dst + p * v->dst_plane * bytes, src + p * v->src_plane * bytes,
                      &(kn_row_copy){v->rows, v->count, 1, v->rows, v->src_row, 1}, bytes);
        return;
    }
    const int64_t together = 128; // planes, which stay in cache
    for (int64_t p = 0; p < v->planes; p += together)
        for (int r = 0; r < v->rows; r++)
            copy_rows(dst + (p * v->dst_plane + r) * bytes,
                      src + (p * v->src_plane + r * v->src_row) * bytes,
                      &(kn_row_copy){v->count, kn_min(v->planes - p, together), v->rows,
                                     v->dst_plane, 1, v->src_plane},
                      bytes);
}

static void interleave(void *dst, const void *src, const kn_interleaving *v, int bytes) {
    if (bytes != 4 &&
        (VEC_IS_PORTABLE || bytes == 8 || (v->count < VEC_LANES && !VEC_PARTS_ARE_FREE)))
        interleave_elements(dst, src, v, bytes);
    else if (v->rows == 2)
        interleave_rows(dst, src, v, 2, bytes);
    else if (v->rows == 3)
        interleave_rows(dst, src, v, 3, bytes);
    else
        interleave_rows(dst, src, v, 4, bytes);
}

KN_KERNELS(kn_move) = {copy_rows, transpose, interleave, copy_listed};
