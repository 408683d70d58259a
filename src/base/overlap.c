#include "base/overlap.h"

bool kn_elements_are_distinct(const kilnn_tensor *tensor) {
    if (tensor->packing)
        return true;
    for (int i = 0; i < tensor->rank; i++) {
        if (tensor->shape[i] == 1)
            continue;
        int64_t stride = kn_abs(tensor->strides[i]), inner_reach = 0;
        for (int j = 0; j < tensor->rank; j++) {
            int64_t other = kn_abs(kn_stride(tensor, j));
            if (j != i && other <= stride)
                inner_reach += other * (tensor->shape[j] - 1);
        }
        if (stride <= inner_reach)
            return false;
    }
    return true;
}

bool kn_same_layout(const kilnn_tensor *a, const kilnn_tensor *b) {
    if (a->rank != b->rank || a->packing != b->packing ||
        kilnn_type_bits(a->type) != kilnn_type_bits(b->type))
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->shape[i] != b->shape[i] || kn_stride(a, i) != kn_stride(b, i))
            return false;
    return true;
}

bool kn_steps_alike(const kilnn_tensor *part, const kilnn_tensor *whole) {
    for (int i = 0; i < part->rank; i++)
        if (part->shape[i] > 1 && part->strides[i] != whole->strides[i])
            return false;
    return true;
}

// The extent of the axes that do not step by whole periods: the rest vanish modulo the period.
static kn_extent extent_within_period(const kilnn_tensor *tensor, int64_t period) {
    kilnn_tensor inner = *tensor;
    for (int i = 0; i < inner.rank && !inner.packing; i++)
        if (kn_stride(tensor, i) * kn_type_bytes(tensor->type) % period == 0)
            inner.shape[i] = 1;
    return kn_extent_of(&inner);
}

static bool apart_modulo(const kilnn_tensor *a, const kilnn_tensor *b, int64_t distance,
                         int64_t period) {
    if (period == 0)
        return false;
    kn_extent first = extent_within_period(a, period), second = extent_within_period(b, period);
    int64_t start = distance + second.low - first.low;
    start -= kn_floor_div(start, period) * period;
    return start >= first.high - first.low && start + second.high - second.low <= period;
}

bool kn_only_interleave(const kilnn_tensor *a, const kilnn_tensor *b, int64_t distance) {
    const kilnn_tensor *both[] = {a, b};
    for (int t = 0; t < 2; t++)
        for (int i = 0; i < both[t]->rank; i++)
            if (apart_modulo(a, b, distance,
                             kn_abs(kn_stride(both[t], i)) * kn_type_bytes(both[t]->type)))
                return true;
    return false;
}
