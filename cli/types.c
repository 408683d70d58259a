#include "types.h"

#include <math.h>

kilnn_type problem_type(const struct problem *problem, const char *name) {
    for (kilnn_type type = KILNN_F32; type <= KILNN_U4; type++)
        if (problem_has(problem, name, kilnn_type_name(type)))
            return type;
    return problem_has(problem, name, "int8") ? KILNN_U8 : KILNN_NO_TYPE;
}

double relative_rounding(kilnn_type type) {
    return type == KILNN_BF16 ? 0x1p-8 : type == KILNN_F16 ? 0x1p-11 : 0;
}

bool is_integer(kilnn_type type) {
    return type != KILNN_F32 && type != KILNN_BF16 && type != KILNN_F16;
}

struct range range_of(kilnn_type type) {
    if (!is_integer(type))
        return (struct range){-INFINITY, INFINITY};
    const double count = ldexp(1, kilnn_type_bits(type));
    const double low = type == KILNN_U8 || type == KILNN_U4 ? 0 : -count / 2;
    return (struct range){low, low + count - 1};
}
