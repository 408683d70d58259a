#include "reference/reduce.h"

#include <math.h>

static bool is_reduced(const kilnn_reduce_args *args, int rank, int axis) {
    for (int i = 0; i < args->axes.count; i++)
        if ((args->axes.values[i] + rank) % rank == axis)
            return true;
    return args->axes.count == 0 && !args->exact_axes;
}

static bool is_min(kilnn_reduce_kind kind) {
    return kind == KILNN_REDUCE_MIN || kind == KILNN_REDUCE_ARGMIN;
}

static bool is_extreme(kilnn_reduce_kind kind) {
    return is_min(kind) || kind == KILNN_REDUCE_MAX || kind == KILNN_REDUCE_ARGMAX;
}

static bool replaces(const kilnn_reduce_args *args, double x, double best) {
    if (x == best || (isnan(x) && isnan(best)))
        return args->last_place;
    return isnan(x) || (is_min(args->kind) ? x < best : x > best);
}

static double extreme_of(const kilnn_reduce_args *args, const double *x, int64_t count) {
    if (count == 0)
        return is_min(args->kind) ? INFINITY : -INFINITY;
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        best = replaces(args, x[i], x[best]) ? i : best;
    return args->kind == KILNN_REDUCE_MIN || args->kind == KILNN_REDUCE_MAX ? x[best]
                                                                            : (double)best;
}

static double norm_of(const kilnn_reduce_args *args, const double *x, int64_t count) {
    const kilnn_reduce_kind kind = args->kind;
    double s = 0;
    for (int64_t i = 0; i < count; i++) {
        if (isnan(x[i]))
            return NAN;
        s = isinf(args->p) ? fmax(s, fabs(x[i])) : s + pow(fabs(x[i]), args->p);
    }
    bool adds = kind == KILNN_REDUCE_NORM || kind == KILNN_REDUCE_POWER_SUM;
    bool has_root = kind == KILNN_REDUCE_NORM || kind == KILNN_REDUCE_NORM_FLOORED;
    s = adds ? s + args->epsilon : fmax(s, args->epsilon);
    return has_root && !isinf(args->p) ? pow(s, 1.0 / args->p) : s;
}

static double reduce_terms(const kilnn_reduce_args *args, const double *x, int64_t count,
                           double *error) {
    if (is_extreme(args->kind))
        return extreme_of(args, x, count);
    if (args->kind >= KILNN_REDUCE_NORM) {
        double norm = norm_of(args, x, count);
        *error = 4 * REF_SUM_ERROR * norm;
        return norm;
    }
    double sum = 0, magnitude = 0, product = 1;
    for (int64_t i = 0; i < count; i++) {
        sum += x[i];
        magnitude += fabs(x[i]);
        product *= x[i];
    }
    if (args->kind == KILNN_REDUCE_PRODUCT) {
        *error = 1.2e-7 * (double)count * fabs(product);
        return product;
    }
    double divisor = args->kind == KILNN_REDUCE_MEAN ? (double)count : 1;
    *error = REF_SUM_ERROR * magnitude / divisor;
    return sum / divisor;
}

ref_array ref_reduce(const kilnn_reduce_args *args, const ref_array *src) {
    const int rank = src->shape.count;
    kilnn_list shape = {0};
    int64_t terms = 1;
    for (int axis = 0; axis < rank; axis++) {
        bool reduced = is_reduced(args, rank, axis);
        terms *= reduced ? src->shape.values[axis] : 1;
        if (!reduced || args->keep_axes)
            shape = ref_append(shape, reduced ? 1 : src->shape.values[axis]);
    }
    ref_array dst = ref_zeros(shape), grouped = ref_zeros(KILNN_LIST(src->count + 1));
    for (int64_t i = 0; i < src->count; i++) {
        kilnn_list at = ref_coordinates(src->shape, i);
        int64_t output = 0, term = 0;
        for (int axis = 0; axis < rank; axis++) {
            int64_t *index = is_reduced(args, rank, axis) ? &term : &output;
            *index = *index * src->shape.values[axis] + at.values[axis];
        }
        grouped.values[output * terms + term] = src->values[i];
    }
    for (int64_t i = 0; i < dst.count; i++)
        dst.values[i] = reduce_terms(args, grouped.values + i * terms, terms, &dst.errors[i]);
    return dst;
}
