// The key `with`: the shape of an operand that is broadcast to `dims`.
#ifndef CLI_OPS_BROADCAST_H
#define CLI_OPS_BROADCAST_H

#include "elements.h"
#include "job.h"

#define WITH_KEY \
    { "with", KEY_LIST, "", 1, NULL }

static inline bool broadcast_shape(const struct problem *problem, kilnn_list *shape) {
    const kilnn_list dims = problem_list(problem, "dims"), with = problem_list(problem, "with");
    *shape = with.count ? with : dims;
    bool fits = shape->count == dims.count;
    for (int i = 0; fits && i < dims.count; i++)
        fits = shape->values[i] == 1 || shape->values[i] == dims.values[i];
    return fits || fail("with must have as many axes as dims, each of the same size or 1");
}

static inline double broadcast_element(const kilnn_tensor *tensor, const int64_t *index) {
    int64_t own[KILNN_MAX_RANK] = {0};
    for (int i = 0; i < tensor->rank; i++)
        own[i] = index[i] % tensor->shape[i];
    return *element_at(tensor, own);
}

#endif
