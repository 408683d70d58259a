// The loops of map_narrow.h. For kernel files only.
//
// A block is a vector of narrow elements, which is spread over several of f32 in an order that does
// not matter to a map.
#ifndef KN_KERNELS_MAP_NARROW_LOOPS_H
#define KN_KERNELS_MAP_NARROW_LOOPS_H

#include "kernels/map_narrow.h"
#include "kernels/pairs.h"
#include "kernels/quads.h"

enum {
    BLOCK = sizeof(vec),
    MOST_PARTS = 4,
    PIECE = 32, // vectors
    // Bytes that share their scale need no floats for some formulas: their parts are then s16.
    FORM_STEPS = KN_FORM_COUNT,
    ALL_FORMS
};

// Offset i of row r is at data + r * row_step + (i & moves), in bytes.
typedef struct input {
    const char *data;
    int64_t row_step, moves;
    byte_coding coding;
    uint32_t flip,
        zeros; // for steps: what makes bytes unsigned, and then their zero point in each half
    float factor;
} input;

// Rows have at least a block.
typedef struct job {
    int64_t rows, bytes;
    char *dst;
    int64_t dst_row;
    byte_coding coding;
    uint32_t zeros, lows, highs; // for steps, in each half
    int inputs;
    kn_map_kernel *kernel;
    kilnn_unary_function function;
    input src[KN_MAX_NARROW_INPUTS];
} job;

typedef vec formula(vec x, vec y, vec alpha, vec beta);

// Constant in each use. Without a formula it is a sum.
typedef struct recipe {
    formula *f;
    int inputs;
    bool rounds; // unless results are bf16 already
    int form;
} recipe;

KN_INLINE int parts_of(int form) {
    return form == KN_FORM_BYTES ? 4 : 2;
}

KN_INLINE void load_block(vec *parts, const input *in, const char *from, int form) {
    if (form == KN_FORM_BF16) {
        load_pairs(parts, from);
        return;
    }
    if (form == KN_FORM_BYTES) {
        load_quad(parts, from, &in->coding);
        return;
    }
    const uvec words = (uvec)vec_load_words(from, VEC_LANES);
    FOR_UP_TO (k, parts_of(form), MOST_PARTS) {
        if (form == KN_FORM_F16)
            parts[k] = vec_load_f16(from + k * BLOCK / 2, VEC_LANES);
        else
            parts[k] = (vec)((vec_s16)((words ^ in->flip) >> 8 * k & 0x00ff00ff) -
                             (vec_s16)((uvec){0} + in->zeros));
    }
}

KN_INLINE uvec step_bits(vec steps, const job *j) {
    const uvec none = {0}, moved = (uvec)((vec_s16)steps + (vec_s16)(none + j->zeros));
    return vec_min_s16(vec_max_s16(moved, none + j->lows), none + j->highs);
}

KN_INLINE void store_block(char *to, const vec *parts, const job *j, recipe r) {
    if (r.form == KN_FORM_F16) {
        vec_store_f16(to, parts[0], VEC_LANES);
        vec_store_f16(to + BLOCK / 2, parts[1], VEC_LANES);
    } else if (r.form == KN_FORM_BF16) {
        store_pairs(to, parts, r.rounds);
    } else if (r.form == FORM_STEPS) {
        const uvec odd = (uvec)((vec_u16)step_bits(parts[1], j) << 8);
        vec_store_words(to, (vec)((step_bits(parts[0], j) & 0x00ff00ff) | odd), VEC_LANES);
    } else {
        store_quad(to, parts, &j->coding);
    }
}

KN_INLINE void add_term(vec *sums, const input *in, const char *row, int64_t at, int form) {
    vec term[MOST_PARTS];
    load_block(term, in, row + (at & in->moves), form);
    FOR_UP_TO (k, parts_of(form), MOST_PARTS)
        sums[k] = vec_fma(term[k], vec_splat(in->factor), sums[k]);
}

KN_INLINE void compute_block(vec *x, const job *j, const char *const *rows, int64_t at, recipe r) {
    vec y[MOST_PARTS];
    load_block(x, &j->src[0], rows[0] + (at & j->src[0].moves), r.form);
    if (r.f) {
        if (r.inputs > 1)
            load_block(y, &j->src[1], rows[1] + (at & j->src[1].moves), r.form);
        FOR_UP_TO (k, parts_of(r.form), MOST_PARTS)
            x[k] = r.f(x[k], (r.inputs > 1 ? y : x)[k], vec_splat(j->src[0].factor),
                       vec_splat(j->src[1].factor));
        return;
    }
    FOR_UP_TO (k, parts_of(r.form), MOST_PARTS)
        x[k] *= j->src[0].factor;
    if (r.form == KN_FORM_BYTES) {
        KN_NO_UNROLL
        for (int i = 1; i < j->inputs; i++)
            add_term(x, &j->src[i], rows[i], at, r.form);
        return;
    }
    FOR_UP_TO (i, j->inputs - 1, KN_MAX_NARROW_INPUTS - 1)
        add_term(x, &j->src[i + 1], rows[i + 1], at, r.form);
}

// Where an input's row is. One that repeats an element gets a block of those.
KN_INLINE const char *open_row(const input *in, int64_t row, uvec *repeated, int form) {
    const char *from = in->data + row * in->row_step;
    if (in->moves)
        return from;
    *repeated = (uvec){0} + (form >= KN_FORM_BYTES ? *(const uint8_t *)from * 0x01010101U
                                                   : *(const uint16_t *)from * 0x10001U);
    return (const char *)repeated;
}

// A row's last block overlaps the one before. So that dst may be an input, it is computed first,
// and set aside until the end.
KN_INLINE void map_blocks(const job *given, recipe r) {
    const job j = *given;
    const int64_t last = j.bytes - BLOCK;
    for (int64_t row = 0; row < j.rows; row++) {
        uvec repeated[KN_MAX_NARROW_INPUTS], aside;
        const char *rows[KN_MAX_NARROW_INPUTS] = {0};
        FOR_UP_TO (i, r.f ? r.inputs : j.inputs, KN_MAX_NARROW_INPUTS)
            rows[i] = open_row(&j.src[i], row, &repeated[i], r.form);
        char *dst = j.dst + row * j.dst_row, *to = (char *)&aside;
        for (int64_t at = last, next = 0; next < j.bytes;
             at = next, to = dst + next, next += BLOCK) {
            vec parts[MOST_PARTS];
            KN_OPAQUE(at);
            compute_block(parts, &j, rows, at, r);
            store_block(to, parts, &j, r);
        }
        memcpy(dst + last, &aside, BLOCK);
    }
}

// Any other function: a few blocks at a time pass through its kernel for f32. They are so few that
// the loads, the arithmetic and the stores still overlap.
KN_INLINE void call_kernel(const job *given, int form) {
    const job j = *given;
    const int parts = parts_of(form);
    const int64_t most = PIECE / parts * BLOCK, last = j.bytes - BLOCK;
    vec values[2][PIECE + MOST_PARTS];
    const kn_lines a = {(float *)values[0], 0, 1}, b = {(float *)values[1], 0, 1};
    kn_map piece = {1, 0, a, a, b, j.src[0].factor, j.src[1].factor};
    for (int64_t row = 0; row < j.rows; row++) {
        // A row's last two blocks may overlap, and so go together.
        for (int64_t first = 0, end; first < j.bytes; first = end) {
            end = first + most > last ? j.bytes : first + most;
            KN_NO_UNROLL
            for (int i = 0; i < j.inputs; i++) {
                uvec repeated;
                const input in = given->src[i];
                const char *from = open_row(&in, row, &repeated, form);
                vec *to = values[i];
                for (int64_t at = first; at < end; at += BLOCK, to += parts)
                    load_block(to, &in, from + (kn_min(at, last) & in.moves), form);
                piece.count = (to - values[i]) * VEC_LANES;
            }
            j.kernel(j.function, &piece);
            const vec *results = values[0];
            for (int64_t at = first; at < end; at += BLOCK, results += parts)
                store_block(j.dst + row * j.dst_row + kn_min(at, last), results, &j,
                            (recipe){.rounds = true, .form = form});
        }
    }
}

#endif
