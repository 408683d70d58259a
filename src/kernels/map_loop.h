// The loop round every formula of the map kernels. For kernel files only.
#ifndef KN_KERNELS_MAP_LOOP_H
#define KN_KERNELS_MAP_LOOP_H

#include "kernels/map.h"
#include "simd/vec.h"

// dst has a step of 1, and each input a step of 1 or 0. `c` is the third input, if there is one.
typedef void map_loop(const kn_map *map, const kn_lines *c);
typedef vec map_formula(vec x, vec y, vec z, vec alpha, vec beta);

KN_INLINE vec map_load(const kn_lines *lines, int64_t row, int64_t i, bool partial, vec_part part) {
    const float *from = lines->data + row * lines->row_step;
    return lines->step ? vec_load_if(partial, from + i, part) : vec_splat(*from);
}

KN_INLINE void map_vector(map_formula *f, int inputs, const kn_map *m, const kn_lines *c,
                          int64_t row, int64_t i, bool partial, vec_part part) {
    vec x = map_load(&m->a, row, i, partial, part);
    vec y = inputs > 1 ? map_load(&m->b, row, i, partial, part) : x;
    vec z = inputs > 2 ? map_load(c, row, i, partial, part) : x;
    vec result = f(x, y, z, vec_splat(m->alpha), vec_splat(m->beta));
    vec_store_if(partial, m->dst.data + row * m->dst.row_step + i, result, part);
}

KN_INLINE void map_rows(map_formula *f, int inputs, const kn_map *map, const kn_lines *third) {
    // Copies, since a vector's store may alias anything.
    const kn_map m = *map;
    const kn_lines c = inputs > 2 ? *third : m.a;
    const int64_t whole = m.count & -VEC_LANES;
    const vec_part rest = vec_first((int)(m.count - whole));
    for (int64_t row = 0; row < m.rows; row++) {
        for (int64_t i = 0; i < whole; i += VEC_LANES)
            map_vector(f, inputs, &m, &c, row, i, false, rest);
        if (whole < m.count)
            map_vector(f, inputs, &m, &c, row, whole, true, rest);
    }
}

// Defines the map_loop `name` over an expression in alpha, beta and the first `inputs` of x, y, z.
#define DEFINE_MAP(name, inputs, expression)                                 \
    KN_INLINE vec name##_formula(vec x, vec y, vec z, vec alpha, vec beta) { \
        (void)x, (void)y, (void)z, (void)alpha, (void)beta;                  \
        return expression;                                                   \
    }                                                                        \
    static void name(const kn_map *map, const kn_lines *c) {                 \
        map_rows(name##_formula, inputs, map, c);                            \
    }

#endif
