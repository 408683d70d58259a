#include "reference/lrn.h"

#include "support/memory.h"

#include <math.h>

static bool slides(const kilnn_lrn_window *window, int axis) {
    return window->within_channel ? axis >= 2 : axis == 1;
}

static double weight_of(const kilnn_lrn_window *window, int rank) {
    return window->alpha / pow((double)window->size, window->within_channel ? rank - 2 : 1);
}

// Lists the elements in the window of element `centre`, and returns their number.
static int64_t list_window(const kilnn_lrn_window *window, const ref_array *src, int64_t centre,
                           int64_t *members) {
    int64_t half = (window->size - 1) / 2, count = 1, stride = 1;
    int64_t before = window->extra == KILNN_LRN_EXTRA_BEFORE ? window->size / 2 : half;
    int64_t after = window->extra == KILNN_LRN_EXTRA_AFTER ? window->size / 2 : half;
    members[0] = centre;
    for (int axis = src->shape.count - 1; axis >= 0; stride *= src->shape.values[axis--]) {
        int64_t size = src->shape.values[axis], at = centre / stride % size, earlier = count;
        for (int64_t other = at > before ? at - before : 0;
             slides(window, axis) && other < size && other - at <= after; other++)
            for (int64_t i = 0; i < earlier && other != at; i++)
                members[count++] = members[i] + (other - at) * stride;
    }
    return count;
}

static double base_of(const kilnn_lrn_window *window, const ref_array *src, const int64_t *members,
                      int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += src->values[members[i]] * src->values[members[i]];
    return window->k + weight_of(window, src->shape.count) * sum;
}

static void add_term(const kilnn_lrn_window *window, ref_array *sums, int64_t index, double term) {
    sums->values[index] += term;
    sums->errors[index] += REF_SUM_ERROR * (1 + fabsf(window->beta)) * fabs(term);
}

ref_array ref_lrn(const kilnn_lrn_window *window, const ref_array *src) {
    ref_array dst = ref_zeros(src->shape);
    int64_t *members = zeroed_memory((size_t)(src->count + 1) * sizeof *members);
    for (int64_t i = 0; i < src->count; i++) {
        double base = base_of(window, src, members, list_window(window, src, i, members));
        add_term(window, &dst, i, src->values[i] * pow(base, -window->beta));
    }
    return dst;
}

ref_array ref_lrn_backward(const kilnn_lrn_window *window, const ref_array *src,
                           const ref_array *dst_grad) {
    ref_array grad = ref_zeros(src->shape);
    int64_t *members = zeroed_memory((size_t)(src->count + 1) * sizeof *members);
    for (int64_t i = 0; i < src->count; i++) {
        int64_t count = list_window(window, src, i, members);
        double base = base_of(window, src, members, count);
        double direct = dst_grad->values[i] * pow(base, -window->beta);
        double per_square =
            -window->beta * direct * src->values[i] / base * weight_of(window, src->shape.count);
        add_term(window, &grad, i, direct);
        for (int64_t j = 0; j < count; j++)
            add_term(window, &grad, members[j], per_square * 2 * src->values[members[j]]);
    }
    return grad;
}
