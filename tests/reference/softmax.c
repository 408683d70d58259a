#include "reference/softmax.h"

#include <math.h>

// Elements first, first + step, ... before end.
typedef struct line {
    int64_t first, step, end;
} line;

// False after the last line.
static bool find_line(const ref_array *array, const kilnn_list *axes, int64_t index, line *found) {
    const kilnn_list shape = array->shape;
    const int axis = ((axes->count ? (int)axes->values[0] : -1) + shape.count) % shape.count;
    const int64_t length = shape.values[axis];
    if (index * length >= array->count)
        return false;
    const int64_t step = ref_count(ref_axes(shape, axis + 1, shape.count));
    const int64_t first = index / step * step * length + index % step;
    *found = (line){first, step, first + length * step};
    return true;
}

ref_array ref_softmax(const kilnn_softmax_args *args, const ref_array *src) {
    ref_array dst = ref_zeros(src->shape);
    const double *x = src->values;
    line l;
    for (int64_t index = 0; find_line(src, &args->axis, index, &l); index++) {
        double peak = -INFINITY, sum = 0;
        bool gives_zeros = args->masked_gives_zeros;
        for (int64_t i = l.first; i < l.end; i += l.step) {
            peak = fmax(peak, x[i]);
            gives_zeros &= x[i] == -INFINITY;
        }
        for (int64_t i = l.first; i < l.end; i += l.step)
            sum += exp(x[i] - peak);
        for (int64_t i = l.first; i < l.end; i += l.step) {
            double logarithm = gives_zeros ? -INFINITY : x[i] - peak - log(sum);
            dst.values[i] = args->log ? logarithm : exp(logarithm);
            if (isfinite(logarithm))
                dst.errors[i] = (2 * REF_SUM_ERROR + 2e-7 * (peak - x[i])) *
                                (args->log ? 1 : fmax(dst.values[i], 1e-300));
        }
    }
    return dst;
}

ref_array ref_softmax_backward(const kilnn_softmax_backward_args *args, const ref_array *dst,
                               const ref_array *dst_grad) {
    ref_array src_grad = ref_zeros(dst->shape);
    const double *y = dst->values, *dy = dst_grad->values;
    line l;
    for (int64_t index = 0; find_line(dst, &args->axis, index, &l); index++) {
        double sum = 0, magnitude = 0;
        for (int64_t i = l.first; i < l.end; i += l.step) {
            double term = args->log ? dy[i] : dy[i] * y[i];
            sum += term;
            magnitude += fabs(term);
        }
        for (int64_t i = l.first; i < l.end; i += l.step) {
            double share = args->log ? exp(y[i]) : y[i], own = args->log ? dy[i] : dy[i] * y[i];
            src_grad.values[i] = own - share * sum;
            src_grad.errors[i] = REF_SUM_ERROR * (fabs(own) + fabs(share) * magnitude);
        }
    }
    return src_grad;
}
