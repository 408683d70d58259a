#include "ops/pool/windows.h"
#include "ops/sliding/sliding.h"

enum {
    LARGE_WINDOW = 1024
};

static kilnn_status plan_sliding(const kilnn_pool_args *args, const kn_geometry *geometry,
                                 kilnn_plan **result) {
    kn_sliding_plan *plan;
    KN_TRY(
        kn_sliding_new("pool", geometry, &args->src, &args->dst, args->post.count, false, &plan));
    kn_tail_init(&plan->tail, &plan->base, &args->post, KN_SLOT_DST, KN_NO_SLOT, 0);
    plan->reduction = args->kind == KILNN_POOL_MAX       ? KN_MAXIMUM
                      : args->kind == KILNN_POOL_AVERAGE ? KN_AVERAGE
                                                         : KN_AVERAGE_PADDED;
    if (kn_plan_is_empty(&plan->base))
        return kn_plan_finish(&plan->base, result);
    kn_geometry_simplify(&plan->geometry);
    plan->base.cycles = kn_channelwise_cycles(&plan->geometry);
    kn_channelwise_plan(plan);
    return kn_plan_finish(&plan->base, result);
}

// The sliding engine is the faster for many windows with vectors along the channels. It keeps no
// indices, and its sums are in single precision throughout.
static bool suits_sliding(const kilnn_pool_args *args, const kn_geometry *g) {
    const int64_t lanes = kn_tap_channels()->lanes;
    if (!args->kernel.count || args->divisor || kn_is_given(&args->indices) ||
        g->groups <= lanes / 2 || kn_output_pixels(g) == (double)g->axes[KN_BATCH].output)
        return false;
    const bool is_small = kn_tap_count(g) <= KN_SHORT_SUM;
    if (kn_is_channels_last(g->src_strides))
        return is_small || args->kind == KILNN_POOL_MAX;
    return is_small && g->axes[KN_WIDTH].output <= lanes / 4;
}

// A reduction can share one large window between threads.
static bool suits_reduction(const kilnn_pool_args *args, const kn_pool_windows *windows) {
    return kn_pool_is_global(windows) && !args->divisor && !args->post.count &&
           !kn_is_given(&args->indices) &&
           kn_volume(args->src.rank - 2, args->src.shape + 2) >= LARGE_WINDOW;
}

kilnn_status kilnn_pool_shape(const kilnn_pool_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("pool", shape);
    KN_REQUIRE_POINTER("pool", args);
    kn_pool_windows windows = KN_POOL_WINDOWS("pool", args);
    KN_TRY(kn_check_windows(&windows, "src", &args->src));
    *shape = windows.dst_shape;
    return KILNN_OK;
}

kilnn_status kilnn_pool_plan(const kilnn_pool_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("pool", plan);
    KN_REQUIRE_POINTER("pool", args);
    kn_pool_windows windows = KN_POOL_WINDOWS("pool", args);
    KN_TRY(kn_check_windows(&windows, "src", &args->src));
    KN_TRY(kn_check_shaped("pool", "dst", &args->dst, KN_F32, &windows.dst_shape));
    KN_TRY(kn_check_post("pool", &args->post, &windows.dst_shape));
    if (0 && suits_sliding(args, &windows.geometry))
        return plan_sliding(args, &windows.geometry, plan);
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
