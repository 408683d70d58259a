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

static int first_long_axis(const kilnn_tensor *tensor) {
    int axis = 0;
    while (axis < tensor->rank && tensor->shape[axis] == 1)
        axis++;
    return axis;
}

bool kn_same_layout(const kilnn_tensor *a, const kilnn_tensor *b) {
    int i = first_long_axis(a), j = first_long_axis(b);
    if (a->rank - i != b->rank - j || a->packing != b->packing ||
        kilnn_type_bits(a->type) != kilnn_type_bits(b->type))
        return false;
    for (; i < a->rank; i++, j++)
        if (a->shape[i] != b->shape[j] || kn_stride(a, i) != kn_stride(b, j))
            return false;
    return true;
}

bool kn_steps_alike(const kilnn_tensor *part, const kilnn_tensor *whole) {
    for (int i = 0; i < part->rank; i++)
        if (part->shape[i] > 1 && part->strides[i] != whole->strides[i])
            return false;
    return true;
}

// Two tensors share a byte if some steps up from a's lowest element, and some steps down from b's
// highest, add up to the distance between those, give or take the elements' sizes.
typedef struct search {
    int count;
    struct step {
        int64_t bytes, most;
        int64_t reach, divisor;      // of this step and all smaller ones
    } steps[2 * KILNN_MAX_RANK + 1]; // largest first
    int64_t slack, tries_left;
} search;

static void add_step(search *s, int64_t bytes, int64_t most) {
    int place = 0;
    while (place < s->count && s->steps[place].bytes > bytes)
        place++;
    if (place == s->count || s->steps[place].bytes != bytes) {
        for (int i = s->count++; i > place; i--)
            s->steps[i] = s->steps[i - 1];
        s->steps[place] = (struct step){.bytes = bytes};
    }
    s->steps[place].most += most;
}

static void add_steps(search *s, const kilnn_tensor *tensor) {
    const int64_t size = kn_type_bytes(tensor->type);
    if (tensor->packing || size == 0) {
        const kn_extent extent = kn_extent_of(tensor);
        add_step(s, 1, extent.high - extent.low - 1);
        return;
    }
    s->slack += size - 1;
    for (int i = 0; i < tensor->rank; i++)
        if (kn_stride(tensor, i) != 0)
            add_step(s, kn_abs(tensor->strides[i]) * size, tensor->shape[i] - 1);
}

// Axes that nest leave only a few choices for each step. Others may use up the tries.
static bool may_reach(search *s, int first, int64_t distance) { // NOLINT(misc-no-recursion)
    if (first == s->count)
        return distance <= s->slack;
    const struct step *step = &s->steps[first];
    if (distance % step->divisor > s->slack)
        return false;
    const int64_t rest = step[1].reach + s->slack;
    for (int64_t n = kn_min(distance / step->bytes, step->most);
         n >= 0 && distance - n * step->bytes <= rest; n--)
        if (--s->tries_left < 0 || may_reach(s, first + 1, distance - n * step->bytes))
            return true;
    return false;
}

bool kn_only_interleave(const kilnn_tensor *a, const kilnn_tensor *b, int64_t distance) {
    search s = {.tries_left = 100000};
    add_steps(&s, a);
    add_steps(&s, b);
    for (int i = s.count - 1; i >= 0; i--) {
        struct step *step = &s.steps[i];
        step->reach = step[1].reach + step->bytes * step->most;
        step->divisor = kn_gcd(step->bytes, step[1].divisor);
    }
    return !may_reach(&s, 0, distance + kn_extent_of(b).high - 1 - kn_extent_of(a).low);
}
