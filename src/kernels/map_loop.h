// The loop round every formula of the map kernels. For kernel files only.
#ifndef KN_KERNELS_MAP_LOOP_H
#define KN_KERNELS_MAP_LOOP_H

#include "kernels/map.h"
#include "simd/level.h"

// dst has a step of 1, and each input a step of 1 or 0. `c` is the third input, if there is one.
typedef void map_loop(const kn_map *map, const kn_lines *c);
typedef vec map_formula(vec x, vec y, vec z, vec alpha, vec beta);

KN_INLINE vec map_load(const kn_lines *lines, int64_t row, int64_t i, bool partial, vec_part part) {
    const float *from = lines->data + row * lines->row_step;
    return lines->step ? vec_load_if(partial, from + i, part) : vec_splat(*from);
}

// An input's row. One that repeats a value is read from a vector of those, so that a loop needs no
// variant for it.
KN_INLINE const float *map_open(kn_lines *lines, vec *repeated) {
    const float *from = lines->data;
    lines->data += lines->row_step;
    if (__builtin_expect(lines->step, 1))
        return from;
    *repeated = vec_splat(*from);
    return (const float *)repeated;
}

// Where a row has got to. If `holds_b`, which is a constant, b is the same all along it.
typedef struct map_cursor {
    const float *from[3];
    bool holds_b;
    vec b;
} map_cursor;

KN_INLINE void map_vector(map_formula *f, int inputs, const kn_map *m, const kn_lines *c,
                          map_cursor *at, int64_t i, bool partial, vec_part part) {
    const int64_t steps[] = {m->a.step, m->b.step, c->step};
    vec in[3] = {vec_zero(), vec_zero(), vec_zero()};
    FOR_UP_TO (k, inputs, 3) {
        in[k] = k == 1 && at->holds_b ? at->b : vec_held(vec_load_if(partial, at->from[k], part));
        at->from[k] += partial ? 0 : steps[k] * VEC_LANES;
    }
    vec_store_if(partial, m->dst.data + i,
                 f(in[0], in[1], in[2], vec_splat(m->alpha), vec_splat(m->beta)), part);
}

// A row's end passes through the same copy of the formula as its whole vectors, unless that is so
// light that the tests would show.
KN_INLINE void map_rows(map_formula *f, int inputs, bool is_light, bool holds_b, const kn_map *map,
                        const kn_lines *third) {
    // Copies, since a vector's store may alias anything.
    kn_map m = *map;
    kn_lines c = inputs > 2 ? *third : m.a;
    const int64_t whole = m.count & -VEC_LANES;
    const vec_part rest = vec_first((int)(m.count - whole));
    if (is_light) // b is then held if it repeats
        m.b.step = 1;
    for (; m.count && m.rows > 0; m.rows--, m.dst.data += m.dst.row_step) {
        vec repeated[3];
        map_cursor at = {.holds_b = holds_b, .b = vec_splat(holds_b ? *m.b.data : 0)};
        at.from[0] = map_open(&m.a, &repeated[0]);
        at.from[1] = inputs > 1 ? map_open(&m.b, &repeated[1]) : NULL;
        at.from[2] = inputs > 2 ? map_open(&c, &repeated[2]) : NULL;
        for (int64_t i = 0; i < (is_light ? whole : m.count); i += VEC_LANES)
            map_vector(f, inputs, &m, &c, &at, i, !is_light && __builtin_expect(i == whole, 0),
                       rest);
        if (is_light && whole < m.count)
            map_vector(f, inputs, &m, &c, &at, whole, true, rest);
    }
}

// The portable set calls its heavy formulas from one loop.
static __attribute__((noinline, unused)) void map_by_calls(const kn_map *map, const kn_lines *third,
                                                           map_formula *f, int inputs) {
    map_rows(f, inputs, false, false, map, third);
}

KN_INLINE void map_formula_rows(map_formula *f, int inputs, bool is_light, const kn_map *map,
                                const kn_lines *third) {
    if (VEC_IS_PORTABLE && !is_light)
        map_by_calls(map, third, f, inputs);
    else if (VEC_IS_PORTABLE || !is_light)
        map_rows(f, inputs, false, false, map, third);
    else if (inputs > 1 && !map->b.step)
        map_rows(f, inputs, true, true, map, third);
    else
        map_rows(f, inputs, true, false, map, third);
}

// Defines the map_loop `name` over an expression in alpha, beta and the first `inputs` of x, y, z.
#define DEFINE_MAP(name, inputs, is_light, expression)                       \
    KN_INLINE vec name##_formula(vec x, vec y, vec z, vec alpha, vec beta) { \
        (void)x, (void)y, (void)z, (void)alpha, (void)beta;                  \
        return expression;                                                   \
    }                                                                        \
    static void name(const kn_map *map, const kn_lines *c) {                 \
        map_formula_rows(name##_formula, inputs, is_light, map, c);          \
    }

#endif
