#include "reference/attention.h"

#include <math.h>

// The matrix of key or value that serves matrix `head` of query.
static const double *shared_matrix(const ref_array *array, kilnn_list heads, int64_t head) {
    kilnn_list at = ref_coordinates(heads, head);
    const int64_t *sizes = array->shape.values;
    int64_t index = 0;
    for (int axis = 0; axis < heads.count; axis++)
        index = index * sizes[axis] + at.values[axis] * sizes[axis] / heads.values[axis];
    return array->values + index * sizes[heads.count] * sizes[heads.count + 1];
}

// Turns scores into probabilities, and returns their log-sum-exp.
static double normalize(double *scores, int64_t count) {
    double max = -INFINITY, sum = 0;
    for (int64_t j = 0; j < count; j++)
        max = isnan(scores[j]) || scores[j] > max ? scores[j] : max;
    for (int64_t j = 0; j < count; j++)
        sum += exp(scores[j] - max);
    for (int64_t j = 0; j < count; j++)
        scores[j] = max == -INFINITY ? 0 : exp(scores[j] - max) / sum;
    return max == -INFINITY ? 0 : max + log(sum);
}

ref_attended ref_attention(const ref_array *query, const ref_array *key, const ref_array *value,
                           const ref_array *mask, kilnn_causal causal, double scale) {
    const int outer = query->shape.count - 2;
    const kilnn_list heads = ref_axes(query->shape, 0, outer),
                     rows = ref_axes(query->shape, 0, outer + 1);
    const int64_t queries = rows.values[outer], keys = key->shape.values[outer];
    const int64_t depth = key->shape.values[outer + 1], width = value->shape.values[outer + 1];
    const int64_t shift = causal == KILNN_CAUSAL_BOTTOM_RIGHT ? keys - queries : 0;
    ref_attended result = {ref_zeros(ref_append(rows, width)), ref_zeros(rows)};
    double *scores = ref_zeros(KILNN_LIST(keys)).values;
    for (int64_t row = 0; row < result.log_sum_exp.count; row++) {
        const double *k = shared_matrix(key, heads, row / queries),
                     *v = shared_matrix(value, heads, row / queries);
        for (int64_t j = 0; j < keys; j++) {
            scores[j] = mask ? mask->values[ref_broadcast_index(mask->shape, ref_append(rows, keys),
                                                                row * keys + j)]
                             : 0;
            for (int64_t d = 0; d < depth; d++)
                scores[j] += scale * query->values[row * depth + d] * k[j * depth + d];
            if (causal != KILNN_CAUSAL_NONE && j > row % queries + shift)
                scores[j] = -INFINITY;
        }
        result.log_sum_exp.values[row] = normalize(scores, keys);
        for (int64_t j = 0; j < keys; j++)
            for (int64_t d = 0; d < width; d++)
                result.dst.values[row * width + d] += scores[j] * v[j * width + d];
    }
    return result;
}
