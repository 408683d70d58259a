#include "ops/pool/windows.h"
#include "ops/shared/tail.h"

enum {
    LARGE_WINDOW = 1024
};

static bool is_plain_float(const kilnn_tensor *tensor) {
    return kn_is_in(tensor->type, KN_FLOATS) && !kn_is_scaled(tensor);
}

// 16-bit floats are compared many times faster as they lie.
static bool has_narrow_maxima(const kilnn_pool_args *args) {
    return args->kind == KILNN_POOL_MAX && args->src.type != KILNN_F32 &&
           args->dst.type == args->src.type && args->src.strides[1] == 1 &&
           args->dst.strides[1] == 1 &&
           kn_takes_pixels(KN_LARGEST, args->src.type, args->src.shape[1]);
}

// A reduction can share one large window between threads.
static bool suits_reduction(const kilnn_pool_args *args, const kn_pool_windows *windows) {
    return kn_pool_is_global(windows) && !args->divisor && !args->post.count &&
           !kn_is_given(&args->indices) && is_plain_float(&args->src) &&
           is_plain_float(&args->dst) && !has_narrow_maxima(args) &&
           kn_volume(args->src.rank - 2, args->src.shape + 2) >= LARGE_WINDOW;
}

kilnn_status kilnn_pool_shape(const kilnn_pool_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("pool", shape);
    KN_REQUIRE_POINTER("pool", args);
    kn_pool_windows windows = KN_POOL_WINDOWS("pool", args);
    KN_TRY(kn_check_windows(&windows, "src", &args->src, KN_TAP_TYPES));
    *shape = windows.dst_shape;
    return KILNN_OK;
}

kilnn_status kilnn_pool_plan(const kilnn_pool_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("pool", plan);
    KN_REQUIRE_POINTER("pool", args);
    kn_pool_windows windows = KN_POOL_WINDOWS("pool", args);
    KN_TRY(kn_check_windows(&windows, "src", &args->src, KN_TAP_TYPES));
    KN_TRY(kn_check_shaped("pool", "dst", &args->dst, KN_TAP_TYPES, &windows.dst_shape));
    KN_TRY(kn_check_post("pool", &args->post, &windows.dst_shape));
    if (suits_reduction(args, &windows))
        return kn_pool_reduction_plan(args, plan);

    kn_tap_problem problem = kn_pool_taps(&windows);
    problem.kind = args->kind == KILNN_POOL_MAX ? KN_TAP_MAX : KN_TAP_SUM;
    problem.from = &args->src;
    problem.to = &args->dst;
    problem.post = &args->post;
    if (kn_is_given(&args->indices)) {
        KN_TRY(kn_check_pool_indices(&windows, &args->indices));
        problem.kind = KN_TAP_ARGMAX;
        problem.indices = &args->indices;
    }
    return kn_taps_plan(&problem, plan);
}

KN_DEFINE_CALL(pool)
