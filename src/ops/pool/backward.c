#include "base/overlap.h"
#include "ops/pool/windows.h"

enum {
    SHORT_ROW = 256
};

static const char operation[] = "pool_backward";

// Routing tests every tap of every window, a vector of channels at a time, where scattering visits
// each window once for each channel.
static bool suits_routing(const kilnn_pool_backward_args *args, const kn_geometry *g) {
    const kilnn_type type = args->dst_grad.type;
    if (args->dst_grad.strides[1] != 1 || args->src_grad.strides[1] != 1 ||
        !kn_steps_alike(&args->dst_grad, &args->indices) || !kn_element_count(&args->dst_grad) ||
        args->src_grad.type != type || !kn_takes_pixels(KN_ROUTED, type, g->groups))
        return false;
    const int64_t lanes = kn_tap_picks()->lanes;
    double taps = (double)kn_tap_count(g) * kn_output_pixels(g) / kn_input_pixels(g);
    return g->groups >= 4 && taps <= 4 + (double)kn_min(lanes, g->groups);
}

// Whether a channel is small, and its rows follow each other in memory.
static bool is_one_short_row(const kilnn_tensor *image) {
    int64_t length = 1;
    for (int i = image->rank - 1; i >= 2; length *= image->shape[i--])
        if (image->shape[i] > SHORT_ROW / length || kn_stride(image, i) != length)
            return false;
    return image->rank > 3;
}

// Rows such as 7 wide would leave most of each vector empty.
static kilnn_status plan_as_one_row(const kilnn_pool_backward_args *args, kilnn_plan **plan) {
    kilnn_pool_backward_args flat = {.kind = args->kind,
                                     .dst_grad = args->dst_grad,
                                     .src_grad = args->src_grad,
                                     .global = true,
                                     .divisor = args->divisor};
    flat.src_grad.shape[2] = kn_volume(args->src_grad.rank - 2, args->src_grad.shape + 2);
    flat.src_grad.strides[2] = 1;
    flat.src_grad.rank = flat.dst_grad.rank = 3;
    return kilnn_pool_backward_plan(&flat, plan);
}

kilnn_status kilnn_pool_backward_plan(const kilnn_pool_backward_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER(operation, plan);
    KN_REQUIRE_POINTER(operation, args);
    kn_pool_windows windows = KN_POOL_WINDOWS(operation, args);
    KN_TRY(kn_check_windows(&windows, "src_grad", &args->src_grad, KN_FLOATS));
    KN_TRY(kn_check_shaped(operation, "dst_grad", &args->dst_grad, KN_FLOATS, &windows.dst_shape));

    kn_tap_problem problem = kn_pool_taps(&windows);
    problem.kind = KN_TAP_SUM;
    problem.is_backward = true;
    problem.from = &args->dst_grad;
    problem.to = &args->src_grad;
    if (args->kind == KILNN_POOL_MAX || kn_is_given(&args->indices)) {
        KN_TRY(kn_check_pool_indices(&windows, &args->indices));
        if (kn_element_count(&args->src_grad) && !suits_routing(args, &windows.geometry))
            return kn_pool_scatter_plan(args, &windows.geometry, plan);
        problem.kind = KN_TAP_ROUTE;
        problem.indices = &args->indices;
    } else if (kn_pool_is_global(&windows) && is_one_short_row(&args->src_grad)) {
        return plan_as_one_row(args, plan);
    } else if (args->kernel.count) {
        kn_fold_windows(&problem, &windows.geometry);
    }
    return kn_taps_plan(&problem, plan);
}

KN_DEFINE_CALL(pool_backward)
