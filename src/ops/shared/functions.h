// The functions that elementwise operations and tails apply: their checks, costs and kernels.
#ifndef KN_OPS_SHARED_FUNCTIONS_H
#define KN_OPS_SHARED_FUNCTIONS_H

#include "base/error.h"
#include "kernels/map.h"
#include "kilnn/post.h"

// `owner` is what the message blames, such as "post[1]".
kilnn_status kn_check_unary(const char *operation, const char *owner, int32_t function, float alpha,
                            float beta);
// Advice, if these are the zeros of a caller who set no parameters; or else null.
const char *kn_lacking_parameters(int32_t function, float alpha, float beta);
kilnn_status kn_check_binary(const char *operation, const char *owner, int32_t function);

// Roughly, for one element.
double kn_unary_cycles(kilnn_unary_function function);
double kn_binary_cycles(kilnn_binary_function function);

// One step of a tail, whose operand is b.
static inline void kn_apply_step(kilnn_post_kind kind, int32_t function, const kn_map *map) {
    if (kind == KILNN_POST_UNARY)
        kn_map_kernels()->unary((kilnn_unary_function)function, map);
    else if (kind == KILNN_POST_BINARY)
        kn_map_kernels()->binary((kilnn_binary_function)function, map);
    else
        kn_map_kernels()->add_scaled(map);
}

#endif
