#include "kilnn/pool.h"

#include "ops/sliding/sliding.h"

static kilnn_status check_problem(const kilnn_pool_args *args, kn_geometry *g, kilnn_list *shape) {
    KN_REQUIRE_POINTER("pool", args);
    if (args->kind < KILNN_POOL_MAX || args->kind > KILNN_POOL_AVERAGE_PADDED)
        return KN_INVALID("pool", "kind is %d, which is not a kilnn_pool_kind", (int)args->kind);
    KN_TRY(kn_check_image("pool", &args->src));
    int rank = args->src.rank - 2, count = args->kernel.count;
    if (count != rank)
        return KN_INVALID("pool", "kernel has %d %s, but src %s has %d spatial %s", count,
                          kn_plural(count, "value", "values"), kn_shape_text(&args->src).text, rank,
                          kn_plural(rank, "axis", "axes"));
    kn_window_lists lists = {.kernel = args->kernel.values,
                             .stride = &args->stride,
                             .padding = &args->padding,
                             .dilation = &args->dilation,
                             .stride_defaults_to_kernel = true,
                             .round_up = args->round_up};
    KN_TRY(kn_geometry_init(g, "pool", &args->src, &lists));
    g->groups = args->src.shape[1];
    g->in_channels = g->out_channels = 1;
    return kn_geometry_output(g, "pool", shape);
}

static void plan_work(kn_sliding_plan *plan, kilnn_pool_kind kind) {
    plan->reduction = kind == KILNN_POOL_MAX       ? KN_MAXIMUM
                      : kind == KILNN_POOL_AVERAGE ? KN_AVERAGE
                                                   : KN_AVERAGE_PADDED;
    kn_geometry_simplify(&plan->geometry);
    double channelwise = kn_channelwise_cycles(&plan->geometry);
    double planar = kn_planar_cycles(&plan->geometry, plan->reduction);
    plan->base.cycles = planar < channelwise ? planar : channelwise;
    if (planar < channelwise)
        kn_planar_plan(plan);
    else
        kn_channelwise_plan(plan);
}

kilnn_status kilnn_pool_shape(const kilnn_pool_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("pool", shape);
    kn_geometry geometry;
    return check_problem(args, &geometry, shape);
}

kilnn_status kilnn_pool_plan(const kilnn_pool_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("pool", plan);
    kn_geometry geometry;
    kilnn_list shape;
    KN_TRY(check_problem(args, &geometry, &shape));
    KN_TRY(kn_check_shaped("pool", "dst", &args->dst, KN_F32, &shape));
    KN_TRY(kn_check_post("pool", &args->post, &shape));

    kn_sliding_plan *sliding;
    KN_TRY(kn_sliding_new("pool", &geometry, &args->src, &args->dst, args->post.count, false,
                          &sliding));
    kn_tail_init(&sliding->tail, &sliding->base, &args->post, KN_SLOT_DST, KN_NO_SLOT, 0);
    if (!kn_plan_is_empty(&sliding->base))
        plan_work(sliding, args->kind);
    return kn_plan_finish(&sliding->base, plan);
}

KN_DEFINE_CALL(pool)
