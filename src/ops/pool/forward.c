#include "ops/pool/windows.h"
#include "ops/shared/tail.h"

enum {
    LARGE_WINDOW = 1024,
    EXACT_WINDOW = 32768, // up to which an average of bytes is rounded exactly
    MANY_CHANNELS = 256,  // which threads can share instead
    SMALL_IMAGE = 1 << 19 // elements
};

static bool is_plain_float(const kilnn_tensor *tensor) {
    return kn_is_in(tensor->type, KN_FLOATS) && !kn_is_scaled(tensor);
}

// Taps along the channels are the faster on one thread, and for 16-bit maxima many times so.
static bool suits_pixels(const kilnn_pool_args *args) {
    const kilnn_tensor *src = &args->src;
    const bool is_max = args->kind == KILNN_POOL_MAX;
    if (args->dst.type != src->type || src->strides[1] != 1 || args->dst.strides[1] != 1 ||
        src->shape[1] < KN_MOST_LANES ||
        !kn_takes_pixels(is_max ? KN_LARGEST : KN_AVERAGE, src->type, src->shape[1]))
        return false;
    return (is_max && src->type != KILNN_F32) || src->shape[1] >= MANY_CHANNELS ||
           (src->shape[1] >= MANY_CHANNELS / 4 &&
            kn_volume(src->rank - 1, src->shape + 1) <= SMALL_IMAGE);
}

// A reduction can share one large window between threads, and converts it a piece at a time.
static bool suits_reduction(const kilnn_pool_args *args, const kn_pool_windows *windows) {
    const int64_t window = kn_volume(args->src.rank - 2, args->src.shape + 2);
    const bool are_floats = is_plain_float(&args->src) && is_plain_float(&args->dst);
    const bool are_bytes = kn_is_in(args->src.type, KN_BYTES) && kn_is_in(args->dst.type, KN_BYTES);
    return kn_pool_is_global(windows) && !args->divisor && !args->post.count &&
           !kn_is_given(&args->indices) && !suits_pixels(args) &&
           (are_floats ? window >= LARGE_WINDOW : are_bytes && window > EXACT_WINDOW);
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
    } else if (args->kernel.count) {
        kn_fold_windows(&problem, &windows.geometry);
    }
    return kn_taps_plan(&problem, plan);
}

KN_DEFINE_CALL(pool)
