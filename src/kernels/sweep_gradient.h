// Softmax's gradient along whole rows, in any float type. For kernel files only.
#ifndef KN_KERNELS_SWEEP_GRADIENT_H
#define KN_KERNELS_SWEEP_GRADIENT_H

#include "kernels/pairs.h"
#include "kernels/sweep_loops.h"
#include "kernels/vecmath.h"

enum {
    PAIR = 2 * VEC_LANES
};

typedef struct gradient_row {
    const char *x, *y;
    char *out;
    int64_t count;
} gradient_row;

KN_INLINE vec gradient_of(vec x, vec y, vec total, bool logarithm) {
    return logarithm ? vec_fma(vec_exp(x), -total, y) : x * (y - total);
}

KN_INLINE float row_total(gradient_row row, bool logarithm, kilnn_type type) {
    const int64_t whole = row.count & -PAIR, bytes = kn_type_bytes(type);
    vec total = vec_zero();
    for (int64_t i = 0; i < whole;) {
        vec recent[2] = {vec_zero(), vec_zero()}, x[2], y[2];
        for (const int64_t end = kn_min(i + RUN * PAIR, whole); i < end; i += PAIR) {
            load_two(x, row.x + i * bytes, type);
            load_two(y, row.y + i * bytes, type);
            FOR_EACH (k, 2)
                recent[k] += logarithm ? y[k] : x[k] * y[k];
        }
        total += recent[0] + recent[1];
    }
    KN_NO_UNROLL
    for (int64_t i = whole; i < row.count; i += VEC_LANES) {
        const int lanes = (int)kn_min(row.count - i, VEC_LANES);
        const vec y = vec_load_as(type, row.y + i * bytes, lanes);
        total += logarithm ? y : vec_load_as(type, row.x + i * bytes, lanes) * y;
    }
    return vec_sum(total);
}

KN_INLINE void write_row(gradient_row row, vec total, bool logarithm, kilnn_type type) {
    const int64_t whole = row.count & -PAIR, bytes = kn_type_bytes(type);
    for (int64_t i = 0; i < whole; i += PAIR) {
        vec x[2], y[2];
        load_two(x, row.x + i * bytes, type);
        load_two(y, row.y + i * bytes, type);
        FOR_EACH (k, 2)
            x[k] = gradient_of(x[k], y[k], total, logarithm);
        store_two(row.out + i * bytes, x, type);
    }
    KN_NO_UNROLL
    for (int64_t i = whole; i < row.count; i += VEC_LANES) {
        const int lanes = (int)kn_min(row.count - i, VEC_LANES);
        const vec x = vec_load_as(type, row.x + i * bytes, lanes),
                  y = vec_load_as(type, row.y + i * bytes, lanes);
        vec_store_as(type, row.out + i * bytes, gradient_of(x, y, total, logarithm), lanes);
    }
}

// Row by row, so that one row's stores overlap the next one's loads.
KN_INLINE void gradient_rows(const kn_sweep_panel *panel, bool logarithm, kilnn_type type) {
    const kn_sweep_panel p = *panel;
    for (int64_t line = 0; line < p.lines; line++) {
        const gradient_row row = {kn_element_at(p.x.data, type, line * p.x.pitch),
                                  kn_element_at(p.y.data, type, line * p.y.pitch),
                                  kn_element_at(p.out.data, type, line * p.out.pitch), p.count};
        write_row(row, vec_splat(row_total(row, logarithm, type)), logarithm, type);
    }
}

KN_INLINE void gradient_rows_in(const kn_sweep_panel *panel, bool logarithm, kilnn_type type) {
    if (logarithm && !VEC_IS_PORTABLE)
        gradient_rows(panel, true, type);
    else
        gradient_rows(panel, logarithm, type);
}

static void row_gradients(const kn_sweep_panel *panel, bool logarithm) {
    if (panel->type == KILNN_BF16)
        gradient_rows_in(panel, logarithm, KILNN_BF16);
    else if (panel->type == KILNN_F16)
        gradient_rows_in(panel, logarithm, KILNN_F16);
    else
        gradient_rows_in(panel, logarithm, KILNN_F32);
}

#endif
