#include "kernels/map_loop.h"
#include "kernels/sweep_loops.h"
#include "kernels/vecmath_softmax.h"

#include <float.h>
#include <math.h>

enum {
    STRIP = CHAINS * VEC_LANES,
    LONG_ROW = 8 * STRIP, // shorter rows are taken side by side, one to a chain
    ROW_BLOCK = 4 * KN_SWEEP_GRANULE
};

// The test for NaN is of the term, which keeps it off the total's chain of dependencies.
KN_INLINE vec larger(vec total, vec term) {
    return vec_max_nan(term, total);
}

KN_INLINE vec multiply(vec a, vec b) {
    return a * b;
}

KN_INLINE vec place_if_found(operands in) {
    vec place = in.place * in.p;
    vec if_unequal = vec_select(vec_eq(in.x, in.x), vec_splat(-INFINITY), place);
    return vec_select(vec_eq(in.x, in.u), place, if_unequal);
}

KN_INLINE vec exp_below_peak(operands in) {
    return vec_select(vec_lt(in.x, in.u), vec_gained_exp(in.x - in.u), vec_zero());
}

#define DEFINE_JOIN(fold)                                                       \
    static void join_##fold(const vec *partials, int64_t rows, float *totals) { \
        join_lanes(fold, partials, rows, totals);                               \
    }

DEFINE_JOIN(vec_add)
DEFINE_JOIN(multiply)
DEFINE_JOIN(vec_min_nan)
DEFINE_JOIN(larger)

typedef struct folder {
    void (*one)(const walk *w), (*several)(const walk *w); // chains; the second is optional
    void (*join)(const vec *partials, int64_t rows, float *totals);
} folder;

// The name, whether several chains are worth their size, the join, the term, and the recipe.
#define FOLDS(X)                                                                                  \
    X(SUM, true, vec_add, in.x, vec_add, .any_type = true)                                        \
    X(PRODUCT, true, multiply, in.x, multiply, .identity = 1, .any_type = true)                   \
    X(MIN, true, vec_min_nan, in.x, vec_min_nan, .identity = INFINITY, .any_type = true)          \
    X(MAX, true, larger, in.x, larger, .identity = -INFINITY, .any_type = true)                   \
    X(ABS_SUM, true, vec_add, vec_abs(in.x), vec_add, .any_type = true)                           \
    X(SQUARE_SUM, true, vec_add, (in.x * in.x), vec_add, .any_type = true)                        \
    X(POWER_SUM, false, vec_add, vec_pow_of_size(vec_abs(in.x), in.p), vec_add, .any_type = true) \
    X(ABS_MAX, true, larger, vec_abs(in.x), larger, .any_type = true)                             \
    X(PLACE, true, larger, place_if_found(in), vec_max, .identity = -INFINITY, .any_type = true)  \
    X(PEAK_KEPT, true, larger, in.x, vec_max, .identity = -FLT_MAX, .any_type = true,             \
      .writes = true)                                                                             \
    X(DOT, true, vec_add, (in.x * in.y), vec_add, .reads_y = true)                                \
    X(PEAK, true, larger, in.x, vec_max, .identity = -FLT_MAX)                                    \
    X(EXP_SUM, true, vec_add, vec_gained_exp(in.x - in.u), vec_add, .prefetches = true)           \
    X(EXP_REST, false, vec_add, exp_below_peak(in), vec_add)                                      \
    X(EXP_SUM_KEPT, true, vec_add, vec_gained_exp(in.x - in.u), vec_add, .writes = true,          \
      .prefetches = true)

#define DEFINE_FOLD(name, is_wide, join, expression, ...)                         \
    KN_INLINE vec term_##name(operands in) {                                      \
        return expression;                                                        \
    }                                                                             \
    static void one_##name(const walk *w) {                                       \
        take_walk((recipe){.term = term_##name, .fold = __VA_ARGS__}, 1, w);      \
    }                                                                             \
    static void several_##name(const walk *w) {                                   \
        take_walk((recipe){.term = term_##name, .fold = __VA_ARGS__}, CHAINS, w); \
    }
#define FOLD_ENTRY(name, is_wide, join, ...) \
    [KN_SWEEP_##                             \
        name] = {one_##name, (is_wide) && !VEC_IS_PORTABLE ? several_##name : NULL, join_##join},

FOLDS(DEFINE_FOLD)

// A place in a panel, or a move through it.
typedef struct spot {
    int64_t line, place;
} spot;

typedef struct route {
    spot start, next, apart, step;
} route;

KN_INLINE track track_of(route r, int64_t line, int64_t place) {
    return (track){
        r.start.line * line + r.start.place * place, r.next.line * line + r.next.place * place,
        r.apart.line * line + r.apart.place * place, r.step.line * line + r.step.place * place};
}

KN_INLINE track track_in(const kn_sweep_panel *p, route r, kn_sheet sheet, int64_t bytes) {
    return p->along_rows ? track_of(r, sheet.pitch * bytes, bytes)
                         : track_of(r, bytes, sheet.pitch * bytes);
}

KN_INLINE void follow(void (*loop)(const walk *), const kn_sweep_panel *p, target to, route r,
                      int64_t groups, int64_t steps) {
    loop(&(walk){p, to, groups, steps, p->along_rows ? AHEAD_BYTES : 0,
                 track_in(p, r, p->x, p->type ? kn_type_bytes(p->type) : 4),
                 track_in(p, r, p->y, 4), track_in(p, r, p->out, 4), track_of(r, 1, 0),
                 track_of(r, 0, 1)});
}

// These leave a vector of partial totals for each row. This one adds to them what lies past
// `start`.
static void fold_row_ends(const folder *f, const kn_sweep_panel *p, spot start, int64_t rows,
                          vec *partials) {
    const int64_t steps = kn_ceil_div(p->count - start.place, VEC_LANES);
    const int64_t abreast = f->several ? rows & -CHAINS : 0;
    target to = {(float *)partials, false, start.place > 0};
    if (abreast)
        follow(f->several, p, to, (route){start, {CHAINS, 0}, {1, 0}, {0, VEC_LANES}},
               abreast / CHAINS, steps);
    start.line += abreast;
    to.totals += abreast * VEC_LANES;
    if (abreast < rows)
        follow(f->one, p, to, (route){start, {1, 0}, {0, 0}, {0, VEC_LANES}}, rows - abreast,
               steps);
}

static void fold_rows_in_strips(const folder *f, const kn_sweep_panel *p, int64_t first,
                                int64_t rows, vec *partials) {
    const int64_t whole = f->several ? p->count & -STRIP : 0;
    if (whole)
        follow(f->several, p, (target){(float *)partials, true, false},
               (route){{first, 0}, {1, 0}, {0, VEC_LANES}, {0, STRIP}}, rows, whole / STRIP);
    if (whole < p->count || !whole)
        fold_row_ends(f, p, (spot){first, whole}, rows, partials);
}

static void fold_rows(const folder *f, const kn_sweep_panel *p) {
    for (int64_t first = 0; first < p->lines; first += ROW_BLOCK) {
        vec partials[ROW_BLOCK];
        const int64_t rows = kn_min(p->lines - first, ROW_BLOCK);
        const int64_t abreast = p->count < LONG_ROW && f->several ? rows & -CHAINS : 0;
        if (abreast)
            fold_row_ends(f, p, (spot){first, 0}, abreast, partials);
        if (abreast < rows)
            fold_rows_in_strips(f, p, first + abreast, rows - abreast, partials + abreast);
        f->join(partials, rows, p->totals + first);
    }
}

// Columns that do not fill a strip get their chains from adjacent places, if they have many.
static void fold_columns(const folder *f, const kn_sweep_panel *p) {
    const int64_t whole = f->several ? p->lines & -STRIP : 0;
    const int64_t rest = kn_ceil_div(p->lines - whole, VEC_LANES);
    const int64_t chained = f->several && p->count >= RUN ? p->count & -CHAINS : 0;
    target to = {p->totals, false, false};
    if (whole)
        follow(f->several, p, to, (route){{0, 0}, {STRIP, 0}, {VEC_LANES, 0}, {0, 1}},
               whole / STRIP, p->count);
    to = (target){p->totals + whole, true, false};
    if (rest && chained)
        follow(f->several, p, to, (route){{whole, 0}, {VEC_LANES, 0}, {0, 1}, {0, CHAINS}}, rest,
               chained / CHAINS);
    to.adds = chained > 0;
    if (rest && (chained < p->count || !chained))
        follow(f->one, p, to, (route){{whole, chained}, {VEC_LANES, 0}, {0, 0}, {0, 1}}, rest,
               p->count - chained);
}

// Of x, u, and v or y.
DEFINE_MAP(scale, 2, true, (x * y))
DEFINE_MAP(rescale, 3, true, (x * y * z))
DEFINE_MAP(shift, 3, true, x - z - y)
DEFINE_MAP(gradient, 3, true, vec_softmax_gradient(x, z, y, false))
DEFINE_MAP(log_gradient, 3, false, vec_softmax_gradient(x, z, y, true))

static void write_out(kn_sweep which, const kn_sweep_panel *p) {
    static map_loop *const loops[] = {scale, rescale, shift, gradient, log_gradient};
    const bool along = p->along_rows;
    const kn_lines third = which >= KN_SWEEP_GRADIENT ? (kn_lines){p->y.data, p->y.pitch, 1}
                                                      : (kn_lines){(float *)p->v, along, !along};
    const kn_map map = {along ? p->lines : p->count,
                        along ? p->count : p->lines,
                        {p->out.data, p->out.pitch, 1},
                        {p->x.data, p->x.pitch, 1},
                        {(float *)p->u, along, !along},
                        0,
                        0};
    loops[which - KN_SWEEP_SCALE](&map, &third);
}

static void sweep(kn_sweep which, const kn_sweep_panel *panel) {
    static const folder folders[] = {FOLDS(FOLD_ENTRY)};
    if (which >= KN_SWEEP_SCALE) {
        write_out(which, panel);
        return;
    }
    kn_sweep_panel p = *panel;
    p.y = p.y.data ? p.y : p.x;
    p.out = p.out.data ? p.out : p.x;
    p.u = p.u ? p.u : p.totals;
    p.type = p.type == KILNN_F32 ? KILNN_NO_TYPE : p.type;
    (p.along_rows ? fold_rows : fold_columns)(&folders[which], &p);
}

// A line's largest element adds KN_EXP_GAIN to its total, unless it is -inf.
static void normalizers(float *totals, int64_t lines, bool logarithm, float if_masked) {
    for (int64_t i = 0; i < lines; i += VEC_LANES) {
        vec total = vec_load(totals + i);
        vec result = logarithm ? vec_natural_log(total * (1 / KN_EXP_GAIN)) : 1 / total;
        vec_store(totals + i,
                  vec_select(vec_lt(total, vec_splat(1)), vec_splat(if_masked), result));
    }
}

KN_KERNELS(kn_sweep_kernels) = {sweep, normalizers};
