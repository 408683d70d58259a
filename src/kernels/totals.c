// The vector layer has no 64-bit lanes, so these are loops that compilers vectorise.
#include "kernels/totals.h"

#include <math.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_CONVERTER(name, to_type, from_type)                                   \
    static void name(void *to, int64_t to_step, const void *from, int64_t from_step, \
                     int64_t count) {                                                \
        to_type *restrict out = to;                                                  \
        const from_type *restrict in = from;                                         \
        if (to_step == 1 && from_step == 1)                                          \
            for (int64_t i = 0; i < count; i++)                                      \
                out[i] = (to_type)in[i];                                             \
        else                                                                         \
            for (int64_t i = 0; i < count; i++)                                      \
                out[i * to_step] = (to_type)in[i * from_step];                       \
    }

// Defines `name`, an expression in a and b, and merge_`name`.
#define DEFINE_MERGE(name, type, expression)                                   \
    static inline type name(type a, type b) {                                  \
        return expression;                                                     \
    }                                                                          \
    static void merge_##name(void *totals, const void *later, int64_t lines) { \
        type *restrict a = totals;                                             \
        const type *restrict b = later;                                        \
        for (int64_t i = 0; i < lines; i++)                                    \
            a[i] = name(a[i], b[i]);                                           \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define DEFINE_INTEGER_FOLD(name, identity, expression)                       \
    DEFINE_MERGE(name, int64_t, expression)                                   \
    static void fold_##name(const kn_integer_panel *panel, int64_t *totals) { \
        const kn_integer_panel p = *panel;                                    \
        for (int64_t line = 0; line < p.lines; line++) {                      \
            int64_t total = identity;                                         \
            for (int64_t i = 0; p.along_rows && i < p.count; i++)             \
                total = name(total, p.data[line * p.pitch + i]);              \
            totals[line] = total;                                             \
        }                                                                     \
        for (int64_t i = 0; !p.along_rows && i < p.count; i++)                \
            merge_##name(totals, p.data + i * p.pitch, p.lines);              \
    }

DEFINE_CONVERTER(f32_to_f32, float, float)
DEFINE_CONVERTER(s32_to_f32, float, int32_t)
DEFINE_CONVERTER(s64_to_f32, float, int64_t)
DEFINE_CONVERTER(bool_to_f32, float, uint8_t)
DEFINE_CONVERTER(s32_to_s64, int64_t, int32_t)
DEFINE_CONVERTER(s64_to_s64, int64_t, int64_t)
DEFINE_CONVERTER(bool_to_s64, int64_t, uint8_t)
DEFINE_CONVERTER(s64_to_s32, uint32_t, int64_t)
DEFINE_CONVERTER(s64_to_bool, uint8_t, int64_t)
DEFINE_CONVERTER(f32_to_real, double, float)
DEFINE_CONVERTER(real_to_f32, float, double)

DEFINE_MERGE(real_sum, double, a + b)
DEFINE_MERGE(real_product, double, (a * b))
DEFINE_MERGE(real_min, double, a < b || isnan(a) ? a : b)
DEFINE_MERGE(real_max, double, a > b || isnan(a) ? a : b)

// A NaN beats every number, and ties with another NaN.
static void merge_real_places(kn_totals totals, kn_totals later, int64_t lines, bool is_max,
                              bool last) {
    double *restrict a = totals.values;
    const double *restrict b = later.values;
    for (int64_t i = 0; i < lines; i++) {
        double holder = last ? b[i] : a[i], rival = last ? a[i] : b[i];
        bool is_beaten = !isnan(holder) && !(is_max ? rival <= holder : rival >= holder);
        int64_t place = totals.places[i], later_place = later.places[i];
        totals.places[i] = is_beaten != last ? later_place : place;
        a[i] = is_beaten ? rival : holder;
    }
}

DEFINE_INTEGER_FOLD(integer_sum, 0, (int64_t)((uint64_t)a + (uint64_t)b))
DEFINE_INTEGER_FOLD(integer_product, 1, (int64_t)((uint64_t)a *(uint64_t)b))
DEFINE_INTEGER_FOLD(integer_min, INT64_MAX, kn_min(a, b))
DEFINE_INTEGER_FOLD(integer_max, INT64_MIN, kn_max(a, b))

// Inverting the bits reverses the order.
static void merge_integer_places(kn_totals totals, kn_totals later, int64_t lines, bool is_max,
                                 bool last) {
    int64_t *restrict a = totals.values, *restrict places = totals.places;
    const int64_t *restrict b = later.values, flip = is_max - 1, ties = -(int64_t)last;
    for (int64_t i = 0; i < lines; i++) {
        const int64_t wins =
            -(int64_t)((b[i] ^ flip) > (a[i] ^ flip)) | (-(int64_t)(a[i] == b[i]) & ties);
        places[i] ^= (places[i] ^ later.places[i]) & wins;
        a[i] ^= (a[i] ^ b[i]) & wins;
    }
}

static int64_t find_in_row(const int64_t *row, int64_t count, int64_t value, bool last) {
    const int64_t step = last ? 1 : -1;
    int64_t best = INT64_MIN;
    for (int64_t i = 0, rank = 0; i < count; i++, rank += step)
        best = kn_max(best, rank - (int64_t)(row[i] != value) * count);
    return kn_abs(best);
}

static void find_integers(const kn_integer_panel *panel, kn_totals totals, int64_t first,
                          bool last) {
    const kn_integer_panel p = *panel;
    const int64_t *restrict values = totals.values;
    int64_t *restrict places = totals.places;
    for (int64_t line = 0; p.along_rows && line < p.lines; line++)
        places[line] = first + find_in_row(p.data + line * p.pitch, p.count, values[line], last);
    for (int64_t step = 0; !p.along_rows && step < p.count; step++) {
        const int64_t i = last ? step : p.count - 1 - step;
        for (int64_t line = 0; line < p.lines; line++)
            places[line] = p.data[i * p.pitch + line] == values[line] ? first + i : places[line];
    }
}

static void offset_places(int64_t *places, const float *found, int64_t lines, int64_t first) {
    for (int64_t i = 0; i < lines; i++)
        places[i] = first + (int32_t)fabsf(found[i]);
}

static void finish(double *values, int64_t lines, double scale, double addend, double least,
                   double root) {
    for (int64_t i = 0; i < lines; i++) {
        double value = values[i] * scale + addend;
        values[i] = value < least ? least : value;
    }
    for (int64_t i = 0; root == 2 && i < lines; i++)
        values[i] = sqrt(values[i]);
    for (int64_t i = 0; root != 1 && root != 2 && i < lines; i++)
        values[i] = pow(values[i], 1 / root);
}

KN_KERNELS(kn_totals_kernels) = {
    .reals = {{merge_real_sum, merge_real_product, merge_real_min, merge_real_max},
              merge_real_places},
    .integers = {{merge_integer_sum, merge_integer_product, merge_integer_min, merge_integer_max},
                 merge_integer_places},
    .fold_integers = {fold_integer_sum, fold_integer_product, fold_integer_min, fold_integer_max},
    .find_integers = find_integers,
    .offset_places = offset_places,
    .finish = finish,
    .to_f32 = {[KILNN_F32] = f32_to_f32,
               [KILNN_S32] = s32_to_f32,
               [KILNN_S64] = s64_to_f32,
               [KILNN_BOOL] = bool_to_f32},
    .to_s64 = {[KILNN_S32] = s32_to_s64, [KILNN_S64] = s64_to_s64, [KILNN_BOOL] = bool_to_s64},
    .from_s64 = {[KILNN_S32] = s64_to_s32, [KILNN_S64] = s64_to_s64, [KILNN_BOOL] = s64_to_bool},
    .f32_to_real = f32_to_real,
    .real_to_f32 = real_to_f32,
};
