#include "footprint.h"

static double share_at(const struct footprint *f, int axis, int64_t at) {
    if (axis < 2)
        return at == f->index[axis];
    return f->backward ? f->share(f->args, axis - 2, at, f->index[axis])
                       : f->share(f->args, axis - 2, f->index[axis], at);
}

struct footprint footprint_of(share_function *share, const void *args, bool backward,
                              const kilnn_tensor *tensor, const int64_t *index) {
    struct footprint f = {
        share, args, backward, tensor, index, .first = {index[0], index[1]}, .shape = {1, 1}};
    for (int axis = 2; axis < tensor->rank; axis++) {
        int64_t first = 0, last = tensor->shape[axis] - 1;
        while (first < last && share_at(&f, axis, first) == 0)
            first++;
        while (first < last && share_at(&f, axis, last) == 0)
            last--;
        f.first[axis] = first;
        f.shape[axis] = last - first + 1;
    }
    return f;
}

bool next_in_footprint(struct footprint *f) {
    do {
        if (f->has_begun && !next_index(f->step, f->shape, f->tensor->rank))
            return false;
        f->has_begun = true;
        f->weight = 1;
        for (int axis = 0; axis < f->tensor->rank; axis++) {
            f->at[axis] = f->first[axis] + f->step[axis];
            f->weight *= share_at(f, axis, f->at[axis]);
        }
    } while (f->weight == 0);
    return true;
}

double weighted_sum(struct footprint footprint) {
    double sum = 0;
    while (next_in_footprint(&footprint))
        sum += footprint.weight * *element_at(footprint.tensor, footprint.at);
    return sum;
}
